/* show.c: one job in full, and why it is not running. */
#include "base/cleanup.h"
#include "base/text.h"
#include "ctl/commands.h"
#include "ctl/connection.h"
#include "ctl/print.h"

#include <string.h>

enum { LABEL_WIDTH = 14 };

enum format {
    AS_TEXT,
    AS_WORDS,
    AS_INTEGER,
    AS_NUMBER,
    AS_IDS,
    AS_FLAG,
    AS_SIZE,
    AS_SECONDS,
    AS_TIME,
    AS_LINES
};

static const struct row {
    const char *label, *field;
    enum format format;
    bool always; /* even when zero */
} rows[] = {
    {"state", "state", AS_TEXT, false},
    {"exit code", "exit_code", AS_INTEGER, true},
    {"attempts", "attempts", AS_INTEGER, true},
    {"max attempts", "max_attempts", AS_INTEGER, false},
    {"queue", "queue", AS_TEXT, false},
    {"batch", "batch", AS_TEXT, false},
    {"priority", "priority", AS_INTEGER, false},
    {"after", "after", AS_IDS, false},
    {"unique", "unique", AS_TEXT, false},
    {"at most once", "at_most_once", AS_FLAG, false},
    {"timeout", "timeout", AS_SECONDS, false},
    {"cpus", "cpus", AS_NUMBER, false},
    {"memory limit", "memory", AS_SIZE, false},
    {"directory", "cwd", AS_TEXT, false},
    {"environment", "env", AS_WORDS, false},
    {"uid", "uid", AS_INTEGER, true},
    {"submitted", "submitted_at", AS_TIME, false},
    {"due", "due_at", AS_TIME, false},
    {"started", "started_at", AS_TIME, false},
    {"finished", "finished_at", AS_TIME, false},
    {"node", "node", AS_INTEGER, false},
    {"cpu time", "cpu_time", AS_SECONDS, false},
    {"peak memory", "peak_memory", AS_SIZE, false},
    {"output", "output_size", AS_SIZE, false},
    {"truncated by", "output_dropped", AS_SIZE, false},
    {"error", "error", AS_LINES, false},
};

static bool says_nothing(const json_t *value)
{
    return json_is_false(value) || (json_is_number(value) && json_number_value(value) == 0) ||
           (json_is_array(value) && json_array_size(value) == 0);
}

static void append_lines(struct buffer *out, const char *text)
{
    while (*text) {
        size_t length = strcspn(text, "\n");
        text_escape(out, text, length, TEXT_MULTILINE);
        text += length + (text[length] == '\n');
        if (*text)
            buffer_printf(out, "\n%*s", LABEL_WIDTH, "");
    }
}

static void append_value(struct buffer *out, const json_t *value, enum format format)
{
    switch (format) {
    case AS_TEXT:
        append_text(out, value);
        break;
    case AS_WORDS:
        append_words(out, value);
        break;
    case AS_INTEGER:
        buffer_printf(out, "%lld", json_integer_value(value));
        break;
    case AS_NUMBER:
        buffer_printf(out, "%g", json_number_value(value));
        break;
    case AS_IDS:
        for (size_t i = 0; i < json_array_size(value); i++)
            buffer_printf(out, "%s%lld", i > 0 ? " " : "", json_integer_value(json_array_get(value, i)));
        break;
    case AS_FLAG:
        buffer_append_string(out, "yes");
        break;
    case AS_SIZE:
        buffer_append_string(out, format_size((uint64_t)json_integer_value(value)).text);
        break;
    case AS_SECONDS:
        buffer_append_string(out, format_seconds(json_number_value(value)).text);
        break;
    case AS_TIME:
        buffer_append_string(out, format_time(json_number_value(value)).text);
        break;
    case AS_LINES:
        append_lines(out, json_is_string(value) ? json_string_value(value) : "");
        break;
    }
}

static void print_job(const json_t *job)
{
    AUTO_BUFFER struct buffer text = {0};

    buffer_printf(&text, "%-*s%lld\n%-*s", LABEL_WIDTH, "id", integer_at(job, "id"), LABEL_WIDTH, "job");
    append_command(&text, job);
    for (const struct row *row = rows; row < rows + ARRAY_SIZE(rows); row++) {
        const json_t *value = value_at(job, row->field);
        if (value && (row->always || !says_nothing(value))) {
            buffer_printf(&text, "\n%-*s", LABEL_WIDTH, row->label);
            append_value(&text, value, row->format);
        }
    }
    puts(buffer_string(&text));
}

static int look_up(const struct invocation *invocation, json_t **ret_reply)
{
    int status = cli_select_job(invocation);

    return status == STATUS_OK ? ask(invocation, QUERY_TIMEOUT_MS, ret_reply) : status;
}

int command_show(const struct invocation *invocation)
{
    json_auto_t *reply = NULL;
    int status = look_up(invocation, &reply);

    if (status == STATUS_OK && given(invocation, OPT_JSON))
        print_json(value_at(reply, "job"));
    else if (status == STATUS_OK)
        print_job(value_at(reply, "job"));
    return status;
}

int command_why(const struct invocation *invocation)
{
    json_auto_t *reply = NULL;
    int status = look_up(invocation, &reply);
    if (status != STATUS_OK)
        return status;

    if (given(invocation, OPT_JSON)) {
        json_auto_t *answer = json_pack("{sI ss ss}", "id", integer_at(reply, "job.id"), "state",
                                        string_at(reply, "job.state"), "reason", string_at(reply, "reason"));
        print_json(answer);
    } else {
        print_paragraph(stdout, string_at(reply, "reason"));
    }
    return STATUS_OK;
}
