#include "ctl/output.h"

#include "base/protocol.h"
#include "base/text.h"
#include "ctl/print.h"

#include <string.h>
#include <unistd.h>

void output_init(struct output *output, bool json)
{
    *output = (struct output){
        .out.terminal = isatty(STDOUT_FILENO), .err.terminal = isatty(STDERR_FILENO), .json = json};
}

/* How many of the last bytes may be a character that is cut short. */
static size_t unfinished_tail(const struct buffer *text)
{
    for (size_t tail = 1; tail <= 3 && tail <= text->size; tail++) {
        const char *start = text->data + text->size - tail;
        uint32_t character;
        if ((unsigned char)*start >= 0xc0)
            return text_decode_utf8(start, tail, &character) == 0 ? tail : 0;
        if ((unsigned char)*start < 0x80)
            break;
    }
    return 0;
}

/* A carriage return passes: progress meters need it, and it can overwrite only the job's own line. */
static void write_inert(FILE *file, const char *data, size_t size)
{
    AUTO_BUFFER struct buffer inert = {0};

    for (const char *end = data + size; data < end;) {
        const char *cr = memchr(data, '\r', (size_t)(end - data));
        text_escape(&inert, data, (size_t)((cr ? cr : end) - data), TEXT_MULTILINE);
        buffer_append(&inert, "\r", cr ? 1 : 0);
        data = cr ? cr + 1 : end;
    }
    fwrite(buffer_string(&inert), 1, inert.size, file);
}

static void write_pending(struct output_stream *stream, FILE *file, size_t size)
{
    if (size == 0)
        return;
    if (stream->terminal)
        write_inert(file, stream->pending.data, size);
    else
        fwrite(stream->pending.data, 1, size, file);
    buffer_consume(&stream->pending, size);
}

int output_data(struct output *output, const json_t *event, struct error *error)
{
    bool is_error = strcmp(string_at(event, "stream"), "stderr") == 0;
    struct output_stream *stream = is_error ? &output->err : &output->out;

    int r = protocol_get_bytes(value_at(event, "data"), &stream->pending);
    if (r < 0)
        return error_set(error, r, "could not decode what the daemon sent: %s", strerror(-r));
    if (is_error)
        fflush(stdout); /* keeps the order where both go to one place */
    write_pending(stream, is_error ? stderr : stdout,
                  stream->pending.size - (stream->terminal ? unfinished_tail(&stream->pending) : 0));
    return 0;
}

int output_event(struct output *output, json_t *event, struct error *error)
{
    const char *kind = string_at(event, "event");
    long long id = integer_at(event, "id");

    if (output->json)
        print_json(event);
    else if (strcmp(kind, "output") == 0)
        return output_data(output, event, error);
    else if (strcmp(kind, "truncated") == 0)
        complain(
            0,
            "the output of job %lld is truncated: %lld more bytes were past max_output or retention_output",
            id, integer_at(event, "size"));
    else if (strcmp(kind, "restarted") == 0)
        complain(0, "job %lld starts over, as attempt %lld", id, integer_at(event, "attempt"));
    return 0;
}

void output_finish(struct output *output)
{
    write_pending(&output->out, stdout, output->out.pending.size);
    write_pending(&output->err, stderr, output->err.pending.size);
    buffer_free(&output->out.pending);
    buffer_free(&output->err.pending);
}
