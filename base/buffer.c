#include "base/buffer.h"

#include <errno.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { MIN_CAPACITY = 128 };

void buffer_free(struct buffer *buffer)
{
    free(buffer->block);
    *buffer = (struct buffer){0};
}

static bool make_room(struct buffer *buffer, size_t needed)
{
    size_t consumed = (size_t)(buffer->data - buffer->block);

    if (consumed > 0) {
        memmove(buffer->block, buffer->data, buffer->size);
        buffer->data = buffer->block;
    }
    /* Sliding alone must gain at least what it moved, or a nearly full buffer would slide on every addition.
     */
    if (needed <= buffer->capacity && consumed >= buffer->size)
        return true;

    size_t capacity = buffer->capacity * 2 > needed ? buffer->capacity * 2 : needed;
    if (capacity < MIN_CAPACITY)
        capacity = MIN_CAPACITY;
    char *block = realloc(buffer->block, capacity);
    if (!block)
        return false;
    buffer->block = buffer->data = block;
    buffer->capacity = capacity;
    return true;
}

char *buffer_reserve(struct buffer *buffer, size_t size)
{
    if (buffer->failed || size > SIZE_MAX / 4) {
        buffer->failed = true;
        return NULL;
    }
    size_t needed = buffer->size + size + 1;
    if ((size_t)(buffer->data - buffer->block) + needed > buffer->capacity && !make_room(buffer, needed)) {
        buffer->failed = true;
        return NULL;
    }
    return buffer->data + buffer->size;
}

void buffer_append(struct buffer *buffer, const void *data, size_t size)
{
    char *room = size > 0 ? buffer_reserve(buffer, size) : NULL;

    if (room) {
        memcpy(room, data, size);
        buffer->size += size;
    }
}

void buffer_append_string(struct buffer *buffer, const char *string)
{
    buffer_append(buffer, string, strlen(string));
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    size_t guess = MIN_CAPACITY - 1;

    for (char *room; (room = buffer_reserve(buffer, guess));) {
        va_list args;
        va_start(args, format);
        int size = vsnprintf(room, guess + 1, format, args);
        va_end(args);

        if (size >= 0 && (size_t)size <= guess) {
            buffer->size += (size_t)size;
            return;
        }
        guess = size < 0 ? SIZE_MAX : (size_t)size;
    }
}

const char *buffer_string(struct buffer *buffer)
{
    char *end = buffer_reserve(buffer, 0);

    if (!end)
        return "";
    *end = '\0';
    return buffer->data;
}

void buffer_consume(struct buffer *buffer, size_t size)
{
    buffer->size -= size;
    buffer->data = buffer->size > 0 ? buffer->data + size : buffer->block;
}

void buffer_clear(struct buffer *buffer)
{
    buffer_consume(buffer, buffer->size);
}

ssize_t buffer_read(struct buffer *buffer, int fd, size_t size)
{
    char *room = buffer_reserve(buffer, size);
    if (!room)
        return -ENOMEM;

    ssize_t count = read(fd, room, size);
    if (count < 0)
        return -errno;
    buffer->size += (size_t)count;
    return count;
}

int buffer_send(struct buffer *buffer, int socket_fd)
{
    if (buffer->failed)
        return -ENOMEM;
    if (buffer->size == 0)
        return 0;

    ssize_t count = send(socket_fd, buffer->data, buffer->size, MSG_NOSIGNAL | MSG_DONTWAIT);
    if (count < 0)
        return errno == EAGAIN || errno == EINTR ? 0 : -errno;
    buffer_consume(buffer, (size_t)count);
    return 0;
}
