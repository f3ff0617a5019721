/* fuzz.h: what the libFuzzer targets share. Besides not crashing, each checks what its parser promises. */
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define REQUIRE(promise)                                                          \
    do {                                                                          \
        if (!(promise)) {                                                         \
            fprintf(stderr, "%s:%d: broken: %s\n", __FILE__, __LINE__, #promise); \
            abort();                                                              \
        }                                                                         \
    } while (0)

/* The input up to its first NUL, as a string that the caller frees. */
static inline char *fuzz_string(const uint8_t *data, size_t size)
{
    char *text = strndup((const char *)data, size);

    REQUIRE(text);
    return text;
}
