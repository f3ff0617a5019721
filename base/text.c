#include "base/text.h"

#include <stdbool.h>
#include <string.h>

size_t text_decode_utf8(const char *data, size_t size, uint32_t *ret_character)
{
    static const uint32_t smallest[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    const unsigned char *bytes = (const unsigned char *)data;

    if (bytes[0] < 0x80) {
        *ret_character = bytes[0];
        return 1;
    }
    size_t length = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
    if (bytes[0] < 0xc0 || bytes[0] > 0xf4 || length > size)
        return 0;

    uint32_t character = bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        character = character << 6 | (bytes[i] & 0x3fU);
    }
    if (character < smallest[length] || character > 0x10ffff || (character >= 0xd800 && character <= 0xdfff))
        return 0;
    *ret_character = character;
    return length;
}

/* The length of the character that starts `data` if it only draws itself, or else 0. */
static size_t inert_length(const char *data, size_t size)
{
    uint32_t c = 0;
    size_t length = text_decode_utf8(data, size, &c);
    bool control = c < 0x20 || (c >= 0x7f && c < 0xa0);
    bool reorders = c == 0x61c || c == 0x200e || c == 0x200f || (c >= 0x2028 && c <= 0x202e) ||
                    (c >= 0x2066 && c <= 0x2069);

    return control || reorders ? 0 : length;
}

static void escape_byte(struct buffer *out, char byte)
{
    if (byte == '\n' || byte == '\t' || byte == '\r')
        buffer_append_string(out, byte == '\n' ? "\\n" : byte == '\t' ? "\\t" : "\\r");
    else
        buffer_printf(out, "\\x%02x", (unsigned char)byte);
}

/* The length of the longest prefix that needs no escape. */
static size_t inert_prefix(const char *data, size_t size)
{
    size_t at = 0;

    for (size_t length; at < size && (length = inert_length(data + at, size - at)) > 0;)
        at += length;
    return at;
}

void text_escape(struct buffer *out, const char *data, size_t size, enum text_mode mode)
{
    for (size_t at = 0; at < size; at++) {
        size_t length = inert_prefix(data + at, size - at);
        buffer_append(out, data + at, length);
        at += length;
        if (at == size)
            break;
        if (mode == TEXT_MULTILINE && (data[at] == '\n' || data[at] == '\t'))
            buffer_append(out, data + at, 1);
        else
            escape_byte(out, data[at]);
    }
}

static bool has_any(const char *data, size_t size, const char *set)
{
    for (size_t i = 0; i < size; i++)
        if (strchr(set, data[i]))
            return true;
    return false;
}

void text_quote(struct buffer *out, const char *data, size_t size)
{
    if (inert_prefix(data, size) == size && !has_any(data, size, "'")) {
        const char *quote = size == 0 || has_any(data, size, " !\"#$&()*;<>?[\\]^`{|}~") ? "'" : "";
        buffer_append_string(out, quote);
        buffer_append(out, data, size);
        buffer_append_string(out, quote);
        return;
    }
    buffer_append_string(out, "$'");
    for (size_t at = 0; at < size;) {
        size_t length = inert_length(data + at, size - at);
        if (data[at] == '\'' || data[at] == '\\')
            buffer_append_string(out, "\\");
        if (length > 0)
            buffer_append(out, data + at, length);
        else
            escape_byte(out, data[at]);
        at += length > 0 ? length : 1;
    }
    buffer_append_string(out, "'");
}
