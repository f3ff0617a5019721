/* decompress.h: read zstd data, to restore it or to check it. Goroutines only.
 *
 * Each call holds a permit of `streams`, which so bounds their memory, and returns 0 or a negative errno.
 * Damaged input gives -EBADMSG, with the reason left in `file`.
 */
#pragma once

#include "../tree/tree.h"

int decompress_file(gmp_semaphore *streams, int from, int to, struct tree_file *file);

/* -EEXIST if `compressed` does not hold exactly what `plain` does. */
int decompress_compare(gmp_semaphore *streams, int compressed, int plain, struct tree_file *file);
