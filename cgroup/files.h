/* files.h: reads files of /proc and cgroupfs without allocating or locking. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Reads DIR/NAME into `text`, without trailing blanks. Fails with -EFBIG if it does not fit. */
int cgroup_file_read(const char *dir, const char *name, char *text, size_t size);

/* Reads a decimal number and moves `*cursor` past it and any blanks. */
bool cgroup_take_u64(const char **cursor, uint64_t *ret_value);

/* Calls `visit` with each line of DIR/NAME, without its end. Lines over 8 KiB are skipped. */
int cgroup_file_each_line(const char *dir, const char *name, void (*visit)(char *line, void *arg), void *arg);

/* Reads a file that holds one number. */
bool cgroup_file_number(const char *dir, const char *name, uint64_t *ret_value);

/* Adds up the lines "KEY NUMBER" for the NULL-terminated `keys`. What is missing counts as 0. */
uint64_t cgroup_file_sum(const char *dir, const char *name, const char *const *keys);
