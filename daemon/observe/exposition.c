#include "daemon/observe/exposition.h"

#include "base/text.h"

#include <string.h>

/* Bytes that are not UTF-8 would make Prometheus refuse the whole scrape. */
static void write_label(FILE *out, char separator, const char *name, const char *value)
{
    fprintf(out, "%c%s=\"", separator, name);
    for (size_t left = strlen(value), length; left > 0; value += length, left -= length) {
        uint32_t character;

        length = text_decode_utf8(value, left, &character);
        if (length == 0) {
            fprintf(out, "\\\\x%02x", (unsigned char)*value);
            length = 1;
        } else if (character == '"' || character == '\\' || character == '\n') {
            fprintf(out, "\\%c", character == '\n' ? 'n' : *value);
        } else {
            fwrite(value, 1, length, out);
        }
    }
    fputc('"', out);
}

static void write_line(FILE *out, const char *name, const char *suffix, const char *const *labels,
                       const char *bound, double value)
{
    char separator = '{';

    fprintf(out, "gmpd_%s%s", name, suffix);
    for (; labels && labels[0]; labels += 2, separator = ',')
        write_label(out, separator, labels[0], labels[1]);
    if (bound)
        write_label(out, separator, "le", bound);
    fprintf(out, "%s %.15g\n", bound || separator == ',' ? "}" : "", value);
}

void expose_family(FILE *out, const char *name, const char *type, const char *help)
{
    fprintf(out, "# HELP gmpd_%s %s\n# TYPE gmpd_%s %s\n", name, help, name, type);
}

void expose_sample(FILE *out, const char *name, const char *const *labels, double value)
{
    write_line(out, name, "", labels, NULL, value);
}

void expose_one(FILE *out, const char *name, const char *help, double value)
{
    const char *last_word = strrchr(name, '_');

    expose_family(out, name, last_word && strcmp(last_word, "_total") == 0 ? "counter" : "gauge", help);
    expose_sample(out, name, NULL, value);
}

void expose_histogram(FILE *out, const char *name, const char *const *labels, const double *bounds,
                      size_t bound_count, const uint64_t *counts, double sum)
{
    uint64_t so_far = 0;

    for (size_t i = 0; i <= bound_count; i++) {
        char bound[32] = "+Inf";

        if (i < bound_count)
            snprintf(bound, sizeof bound, "%.9g", bounds[i]);
        so_far += counts[i];
        write_line(out, name, "_bucket", labels, bound, (double)so_far);
    }
    write_line(out, name, "_sum", labels, NULL, sum);
    write_line(out, name, "_count", labels, NULL, (double)so_far);
}
