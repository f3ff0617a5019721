/* buffer.h: a growable run of bytes, added at the back and consumed from the front.
 *
 * A zeroed buffer is empty. A failed allocation sets `failed` and drops that addition and all later ones, so
 * a series of additions needs one check at its end.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#define AUTO_BUFFER __attribute__((cleanup(buffer_free)))

struct buffer {
    char *data; /* the first unconsumed byte; NULL until something is added */
    size_t size;
    char *block; /* the allocation that `data` points into */
    size_t capacity;
    bool failed;
};

/* Releases the memory and leaves an empty buffer. */
void buffer_free(struct buffer *buffer);

/* Room for `size` more bytes and a NUL, or NULL. Add to buffer->size what you write there. */
char *buffer_reserve(struct buffer *buffer, size_t size);

void buffer_append(struct buffer *buffer, const void *data, size_t size);
void buffer_append_string(struct buffer *buffer, const char *string);
void buffer_printf(struct buffer *buffer, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* The contents with a NUL after them, valid until the next change. */
const char *buffer_string(struct buffer *buffer);

/* Drops the first `size` bytes in constant time. They stay readable until the next addition. */
void buffer_consume(struct buffer *buffer, size_t size);
void buffer_clear(struct buffer *buffer);

/* One read() of at most `size` bytes. Returns the count, 0 at the end of the file, or a negative errno. */
ssize_t buffer_read(struct buffer *buffer, int fd, size_t size);

/* Sends and consumes as much as the socket takes without blocking. Returns 0 or a negative errno. */
int buffer_send(struct buffer *buffer, int socket_fd);
