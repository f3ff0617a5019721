/* gmpd/errno.h: forced into every file by the pkg-config flags, so that errno is right after a goroutine
 * changes thread. glibc declares errno's address constant, which lets compilers keep the old thread's.
 * This file includes nothing: a libc header here would defeat the program's own _GNU_SOURCE.
 */
#if !defined(GMPD_ERRNO_H) && !defined(__ASSEMBLER__)
#define GMPD_ERRNO_H

#ifdef __cplusplus
extern "C"
#endif
    __attribute__((visibility("default"))) int *
    gmp_errno_location_(void);

/* glibc's declaration passes `void` and so declares a name that nobody uses; errno itself passes nothing. */
#define __errno_location(...) gmp_errno_location_##__VA_ARGS__(__VA_ARGS__)

#endif
