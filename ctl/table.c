#include "ctl/table.h"

#include "ctl/print.h"

#include <stdarg.h>
#include <string.h>
#include <unistd.h>

enum { GAP = 2, MIN_LAST_WIDTH = 12 };

void table_end_cell(struct table *table)
{
    buffer_append(&table->cells, "", 1);
}

void table_cell(struct table *table, const char *format, ...)
{
    char text[256];
    va_list args;

    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    buffer_append(&table->cells, text, strlen(text) + 1);
}

void table_integer(struct table *table, const json_t *integer_or_null)
{
    if (json_is_integer(integer_or_null))
        table_cell(table, "%lld", json_integer_value(integer_or_null));
    else
        table_cell(table, "-");
}

void table_text(struct table *table, const json_t *protocol_text)
{
    append_text(&table->cells, protocol_text);
    table_end_cell(table);
}

static bool aligns_right(const struct table *table, size_t column)
{
    return table->headings[column] && table->headings[column][0] == '>';
}

static size_t next_column(const struct table *table, size_t column)
{
    return table->headings[column + 1] ? column + 1 : 0;
}

static void widen(struct table *table, size_t column, const char *text)
{
    int width = text_columns(text, strlen(text));

    if (width > table->widths[column])
        table->widths[column] = width;
}

static void print_last_cell(const struct table *table, size_t column, const char *text, int screen_width)
{
    int room = screen_width;
    size_t size = strlen(text);

    for (size_t i = 0; i < column; i++)
        room -= table->widths[i] + GAP;
    if (room < MIN_LAST_WIDTH)
        room = MIN_LAST_WIDTH;
    if (screen_width > 0 && text_fit(text, size, room) < size)
        printf("%.*s...\n", (int)text_fit(text, size, room - 3), text);
    else
        puts(text);
}

static void print_cell(const struct table *table, size_t column, const char *text, int screen_width)
{
    int padding = table->widths[column] - text_columns(text, strlen(text));
    int before = aligns_right(table, column) ? padding : 0;

    printf("%*s", before, "");
    if (next_column(table, column) == 0)
        print_last_cell(table, column, text, screen_width);
    else
        printf("%s%*s", text, padding - before + GAP, "");
}

void table_print(struct table *table)
{
    const char *cells = buffer_string(&table->cells), *end = cells + table->cells.size;
    int screen_width = terminal_width(STDOUT_FILENO);
    size_t column = 0;

    for (const char *cell = cells; cell < end; cell += strlen(cell) + 1, column = next_column(table, column))
        widen(table, column, cell);
    for (column = 0; !table->started && table->headings[column]; column++) {
        const char *heading = table->headings[column] + aligns_right(table, column);
        widen(table, column, heading);
        print_cell(table, column, heading, screen_width);
    }
    table->started = true;

    column = 0;
    for (const char *cell = cells; cell < end; cell += strlen(cell) + 1, column = next_column(table, column))
        print_cell(table, column, cell, screen_width);
    buffer_free(&table->cells);
}
