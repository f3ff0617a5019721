/* decompress.c: one stream for each file, since a frame's length is not known until it has been read. */
#include "decompress.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <zstd.h>

enum { STREAM_SIZE = 128 << 10 };

struct decompression {
    int from, plain;
    struct tree_file *file;
    /* Takes the next bytes of output, or none at the end. STREAM_SIZE spare bytes follow them. */
    int (*take)(int plain, char *bytes, size_t size);
};

static int stream(const struct decompression *decompression, ZSTD_DCtx *decompressor, char *memory)
{
    char *output = memory + STREAM_SIZE;
    size_t frame_left = 1;
    ssize_t length;

    while ((length = gmp_read(decompression->from, memory, STREAM_SIZE)) > 0) {
        /* libzstd keeps back the last byte of a frame until it has given out all of the frame. */
        for (ZSTD_inBuffer in = {memory, (size_t)length, 0}; in.pos < in.size;) {
            ZSTD_outBuffer out = {output, STREAM_SIZE, 0};

            frame_left = ZSTD_decompressStream(decompressor, &out, &in);
            if (ZSTD_isError(frame_left))
                return tree_file_fail(decompression->file, -EBADMSG, "not valid zstd data: %s",
                                      ZSTD_getErrorName(frame_left));

            int r = out.pos ? decompression->take(decompression->plain, output, out.pos) : 0;
            if (r < 0)
                return r;
        }
    }
    if (length < 0)
        return (int)length;
    if (frame_left)
        return tree_file_fail(decompression->file, -EBADMSG, "not valid zstd data: it is cut short");
    return decompression->take(decompression->plain, output, 0);
}

static int decompress(gmp_semaphore *streams, const struct decompression *decompression)
{
    int r = gmp_semaphore_acquire(streams);

    if (r < 0)
        return r;

    ZSTD_DCtx *decompressor = ZSTD_createDCtx();
    char *memory = malloc(3 * (size_t)STREAM_SIZE);

    r = decompressor && memory ? stream(decompression, decompressor, memory) : -ENOMEM;
    free(memory);
    ZSTD_freeDCtx(decompressor);
    gmp_semaphore_release(streams, 1);
    return r;
}

static int write_out(int plain, char *bytes, size_t size)
{
    return gmp_write_all(plain, bytes, size);
}

int decompress_file(gmp_semaphore *streams, int from, int to, struct tree_file *file)
{
    return decompress(streams, &(struct decompression){from, to, file, write_out});
}

static int compare_with(int plain, char *bytes, size_t size)
{
    char *spare = bytes + size;
    ssize_t length = gmp_read_full(plain, spare, size ? size : 1);

    if (length < 0)
        return (int)length;
    return (size_t)length == size && memcmp(bytes, spare, size) == 0 ? 0 : -EEXIST;
}

int decompress_compare(gmp_semaphore *streams, int compressed, int plain, struct tree_file *file)
{
    return decompress(streams, &(struct decompression){compressed, plain, file, compare_with});
}
