/* compress.h: compress on all Ps, in memory that does not grow with the files or the jobs. Goroutines only.
 */
#pragma once

#include <sys/types.h>

/* A job brackets its calls with these. The last to end frees the memory. */
void compress_begin(void);
void compress_end(void);

/* Compresses the first `size` bytes of `from`. Returns 0 or a negative errno. */
int compress_file(int from, off_t size, int to, int level);
