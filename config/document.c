/* document.c: builds the tree from libyaml's events.
 *
 * libyaml's own loader accepts duplicate keys and cyclic aliases, and reads any depth before it can be asked
 * about it. Taking one event at a time lets each be refused where it stands.
 */
#include "config/document.h"

#include <errno.h>
#include <search.h>
#include <string.h>
#include <sys/param.h>
#include <yaml.h>

#include "base/cleanup.h"

struct reader {
    yaml_parser_t parser;
    yaml_event_t event; /* the next one to be used */
    struct arena *arena;
    const char *file;
    const char *text;
    size_t size;
    struct error *error;
};

int position_blame(const struct position *position, int code, struct error *error)
{
    return error_prefix(error, code, "%s:%zu:%zu", position->file, position->line, position->column);
}

static struct position position_of(const struct reader *reader, yaml_mark_t mark)
{
    return (struct position){reader->file, mark.line + 1, mark.column + 1};
}

/* libyaml gives only a byte offset for text that it cannot decode. */
static struct position position_after(const char *file, const char *text, size_t size)
{
    struct position position = {file, 1, 1};

    for (size_t i = 0; i < size; i++) {
        if (text[i] == '\n')
            position = (struct position){file, position.line + 1, 1};
        else if ((text[i] & 0xc0) != 0x80)
            position.column++;
    }
    return position;
}

void document_hint_odd_space(const char *text, size_t size, struct error *error)
{
    static const char *const spaces[] = {"\u00a0", "\u200b", "\u202f", "\u3000"};

    for (size_t i = 0; i < ARRAY_SIZE(spaces); i++) {
        const char *found = memmem(text, size, spaces[i], strlen(spaces[i]));
        if (!found)
            continue;
        struct position position = position_after(NULL, text, (size_t)(found - text));
        char *end = error->hint + strlen(error->hint);
        snprintf(end, sizeof error->hint - strlen(error->hint),
                 "%sLine %zu, column %zu has a special space, such as a no-break one: retype it.",
                 error->hint[0] ? " " : "", position.line, position.column);
        return;
    }
}

static int refuse_syntax(struct reader *reader)
{
    const yaml_parser_t *parser = &reader->parser;
    struct position position = position_of(reader, parser->problem_mark);

    if (parser->error == YAML_MEMORY_ERROR)
        return error_set(reader->error, -ENOMEM, "out of memory");
    if (parser->context)
        error_set(reader->error, 0, "%s, %s that starts on line %zu", parser->problem, parser->context,
                  parser->context_mark.line + 1);
    else
        error_set(reader->error, 0, "%s", parser->problem);

    if (parser->error == YAML_READER_ERROR) {
        position = position_after(reader->file, reader->text, MIN(parser->problem_offset, reader->size));
        error_hint(reader->error, "Save the file as UTF-8 text.");
    } else if (strstr(parser->problem, "cannot start any token") || strstr(reader->error->message, "alias")) {
        error_hint(reader->error, "Indent with spaces, not tabs, and quote a value that starts with * or @.");
    } else {
        error_hint(reader->error, "Check the indentation, and quote a value that has \": \" in it.");
    }
    return position_blame(&position, -EINVAL, reader->error);
}

static int advance(struct reader *reader)
{
    yaml_event_delete(&reader->event);
    return yaml_parser_parse(&reader->parser, &reader->event) ? 0 : refuse_syntax(reader);
}

static int read_scalar(struct reader *reader, struct node *node)
{
    const yaml_event_t *event = &reader->event;
    const char *text = (const char *)event->data.scalar.value;

    if (strlen(text) != event->data.scalar.length)
        return node_refuse(node, reader->error, "a value cannot contain a NUL character");
    node->kind = NODE_SCALAR;
    node->is_null = event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE && !event->data.scalar.tag &&
                    (!text[0] || strcmp(text, "~") == 0 || strcasecmp(text, "null") == 0);
    node->text = arena_printf(reader->arena, "%s", text);
    return node->text ? 0 : error_set(reader->error, -ENOMEM, "out of memory");
}

static int compare_keys(const void *a, const void *b)
{
    return strcmp(((const struct node *)a)->text, ((const struct node *)b)->text);
}

static void keep_key(void *key)
{
    (void)key;
}

static void forget_keys(void **keys)
{
    tdestroy(*keys, keep_key);
}

static int admit_key(struct reader *reader, const struct node *key, void **keys)
{
    if (!key->text || !key->text[0])
        return node_refuse(key, reader->error, "expected a name as the key");
    if (strlen(key->text) > DOCUMENT_MAX_KEY_BYTES)
        return node_refuse(key, reader->error, "a key can have at most %d bytes", DOCUMENT_MAX_KEY_BYTES);

    const struct node *const *found = tsearch(key, keys, compare_keys);
    if (!found)
        return error_set(reader->error, -ENOMEM, "out of memory");
    if (*found != key)
        return node_refuse(key, reader->error, "duplicate key \"%s\", first given on line %zu", key->text,
                           (*found)->position.line);
    return 0;
}

static int read_node(struct reader *reader, int depth, struct node *node);

/* Reads a value, and before it its key if `keys` is not NULL. */
static int read_child(struct reader *reader, int depth, void **keys, struct node **link)
{
    struct node *child = arena_alloc(reader->arena, keys ? 2 : 1, sizeof *child);
    int r = 0;

    if (!child)
        return error_set(reader->error, -ENOMEM, "out of memory");
    *link = child;
    if (keys) {
        child->key = child + 1;
        r = read_node(reader, depth, child + 1);
        if (r == 0)
            r = admit_key(reader, child->key, keys);
    }
    return r < 0 ? r : read_node(reader, depth, child);
}

static int read_children(struct reader *reader, int depth, struct node *node)
{
    bool is_map = reader->event.type == YAML_MAPPING_START_EVENT;
    AUTO(forget_keys) void *keys = NULL;
    struct node **link = &node->first;

    if (depth >= DOCUMENT_MAX_DEPTH)
        return node_refuse(node, reader->error, "nested more than %d levels deep", DOCUMENT_MAX_DEPTH);
    node->kind = is_map ? NODE_MAP : NODE_LIST;

    int r = advance(reader);
    while (r == 0 && reader->event.type != (is_map ? YAML_MAPPING_END_EVENT : YAML_SEQUENCE_END_EVENT)) {
        r = read_child(reader, depth + 1, is_map ? &keys : NULL, link);
        if (!*link)
            break;
        link = &(*link)->next;
        node->count++;
    }
    return r;
}

static const char *tag_of(const yaml_event_t *event)
{
    if (event->type == YAML_SCALAR_EVENT)
        return (const char *)event->data.scalar.tag;
    return (const char *)(event->type == YAML_MAPPING_START_EVENT ? event->data.mapping_start.tag
                                                                  : event->data.sequence_start.tag);
}

/* Reads the node that starts at the current event, and moves past it. */
static int read_node(struct reader *reader, int depth, struct node *node)
{
    static const char standard[] = "tag:yaml.org,2002:";

    node->position = position_of(reader, reader->event.start_mark);
    if (reader->event.type == YAML_ALIAS_EVENT) {
        node_refuse(node, reader->error, "aliases are not supported");
        error_hint(reader->error, "Write the value out, or quote it if it really starts with *.");
        return -EINVAL;
    }

    /* Dropping a tag such as !env or !include would silently change what the file says. */
    const char *tag = tag_of(&reader->event);
    if (tag && (strncmp(tag, standard, sizeof standard - 1) != 0 || strstr(tag, ":binary")))
        return node_refuse(node, reader->error, "the tag \"%.64s\" is not supported", tag);

    int r = reader->event.type == YAML_SCALAR_EVENT ? read_scalar(reader, node)
                                                    : read_children(reader, depth, node);
    return r < 0 ? r : advance(reader);
}

/* Empty documents, as a stray "---" makes, do not count. */
static int read_stream(struct reader *reader, struct node *root)
{
    int r;

    while ((r = advance(reader)) == 0 && reader->event.type != YAML_STREAM_END_EVENT) {
        if (reader->event.type != YAML_DOCUMENT_START_EVENT)
            continue;
        struct node document = {0};
        r = advance(reader);
        if (r == 0)
            r = read_node(reader, 0, &document);
        if (r < 0)
            return r;
        if (document.is_null)
            continue;
        if (!root->is_null)
            return node_refuse(&document, reader->error, "a second document starts here; expected only one");
        *root = document;
    }
    return r;
}

int document_parse(struct arena *arena, const char *file, const char *text, size_t size,
                   const struct node **ret_root, struct error *error)
{
    struct reader reader = {.arena = arena, .file = file, .text = text, .size = size, .error = error};
    struct node *root = arena_alloc(arena, 1, sizeof *root);

    if (size > DOCUMENT_MAX_BYTES)
        return error_set(error, -EFBIG, "%s: larger than the limit of %d MiB", file,
                         DOCUMENT_MAX_BYTES >> 20);
    if (!root || !yaml_parser_initialize(&reader.parser))
        return error_set(error, -ENOMEM, "out of memory");
    *root = (struct node){.position = {file, 1, 1}, .is_null = true, .text = ""};
    yaml_parser_set_input_string(&reader.parser, (const unsigned char *)text, size);

    int r = read_stream(&reader, root);
    yaml_event_delete(&reader.event);
    yaml_parser_delete(&reader.parser);
    if (r == 0)
        *ret_root = root;
    return r;
}
