#include "policy/yaml_tree.h"

#include <errno.h>
#include <stdarg.h>
#include <yaml.h>

#include "base/buf.h"
#include "base/log.h"
#include "base/table.h"
#include "json/json.h"

#define MAX_DEPTH 32
#define MAX_WEIGHT 500000

struct reader {
    const char *path;
    struct text source;
    struct arena *arena;
    yaml_parser_t parser;
    yaml_event_t event;
    struct table anchors;
    size_t weight; /* of all that has been read */

    const char *json_position;
    unsigned json_line;
};

struct builder {
    struct tree *tree;
    struct tree_item **tail;
    struct table keys;
};

static const struct tree nothing = { .kind = TREE_NULL, .line = 1, .text = "" };

int tree_error(const char *path, unsigned line, const char *format, ...)
{
    char message[1024];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    if (line)
        log_error(0, "%s:%u: %s", path, line, message);
    else
        log_error(0, "%s: %s", path, message);
    return -EINVAL;
}

static int out_of_memory(const struct reader *reader)
{
    log_errno(-ENOMEM, "cannot read %s", reader->path);
    return -ENOMEM;
}

static unsigned event_line(const struct reader *reader)
{
    return (unsigned)reader->event.start_mark.line + 1;
}

/* From 0. A key without its colon is noticed only on the line after. */
static size_t problem_line(const yaml_parser_t *parser)
{
    bool lacks_colon = parser->context && strstr(parser->context, "simple key");
    return lacks_colon ? parser->context_mark.line : parser->problem_mark.line;
}

/* For the mistakes that libyaml's words do not point to. */
static const char *syntax_hint(const struct reader *reader)
{
    const yaml_parser_t *parser = &reader->parser;
    struct text line = reader->source;

    if (parser->context && strstr(parser->context, "alias"))
        return "; quote a glob that starts with '*'";
    for (size_t skip = problem_line(parser); skip && line.len; line = text_skip(line, 1))
        skip -= line.ptr[0] == '\n';
    if (line.len == 0)
        return "";
    const char *end = memchr(line.ptr, '\n', line.len);
    if (end)
        line.len = end - line.ptr;
    if (memchr(line.ptr, '\t', line.len))
        return "; YAML is indented with spaces, not tabs";
    if (memmem(reader->source.ptr, line.ptr + line.len - reader->source.ptr, "\xc2\xa0", 2))
        return "; there is a no-break space on or above this line";
    return text_starts_with(line, TEXT("```")) ? "; remove the Markdown fence" : "";
}

static int report_syntax(const struct reader *reader)
{
    const yaml_parser_t *parser = &reader->parser;
    unsigned line = (unsigned)problem_line(parser) + 1;

    if (!parser->problem)
        return out_of_memory(reader);
    /* The decoder runs ahead of the scanner, and gives an offset instead of a line. */
    if (parser->error == YAML_READER_ERROR) {
        for (size_t i = 0; i < MIN(parser->problem_offset, reader->source.len); i++)
            line += reader->source.ptr[i] == '\n';
        return tree_error(reader->path, line, "%s; save the file as UTF-8 text", parser->problem);
    }
    return tree_error(reader->path, line, "%s%s%s%s", parser->problem, parser->context ? " " : "",
                      parser->context ? parser->context : "", syntax_hint(reader));
}

static int advance(struct reader *reader)
{
    yaml_event_delete(&reader->event);
    return yaml_parser_parse(&reader->parser, &reader->event) ? 0 : report_syntax(reader);
}

static int add_weight(struct reader *reader, size_t weight)
{
    reader->weight += weight;
    if (reader->weight > MAX_WEIGHT)
        return tree_error(reader->path, event_line(reader),
                          "the file has more than %d values, with its aliases expanded",
                          MAX_WEIGHT);
    return 0;
}

static int append(struct reader *reader, struct builder *builder, const struct tree *key,
                  const struct tree *value)
{
    struct tree_item *item = arena_alloc(reader->arena, 1, sizeof(*item));

    if (!item || (key && table_put(&builder->keys, text_of(key->text), item) < 0))
        return out_of_memory(reader);
    *item = (struct tree_item){ .key = key, .value = value };
    *builder->tail = item;
    builder->tail = &item->next;
    builder->tree->count++;
    return 0;
}

static int read_node(struct reader *reader, unsigned depth, const struct tree **ret);

static int read_sequence(struct reader *reader, unsigned depth, struct builder *builder)
{
    for (;;) {
        const struct tree *element = &nothing;
        int r = advance(reader);
        if (r < 0 || reader->event.type == YAML_SEQUENCE_END_EVENT)
            return r;
        r = read_node(reader, depth + 1, &element);
        if (r == 0)
            r = append(reader, builder, NULL, element);
        if (r < 0)
            return r;
    }
}

static int merge_mapping(struct reader *reader, struct builder *builder, const struct tree *source)
{
    if (source->kind != TREE_MAPPING)
        return tree_error(reader->path, source->line, "'<<' can merge only mappings");
    for (const struct tree_item *item = source->items; item; item = item->next) {
        if (table_get(&builder->keys, text_of(item->key->text)))
            continue;
        int r = append(reader, builder, item->key, item->value);
        if (r < 0)
            return r;
    }
    return 0;
}

/* Runs last and skips the keys that are there, so a mapping's own win, then the earlier source's.
 */
static int merge(struct reader *reader, struct builder *builder, const struct tree *sources)
{
    if (sources->kind != TREE_SEQUENCE)
        return merge_mapping(reader, builder, sources);
    for (const struct tree_item *item = sources->items; item; item = item->next) {
        int r = merge_mapping(reader, builder, item->value);
        if (r < 0)
            return r;
    }
    return 0;
}

static int read_member(struct reader *reader, unsigned depth, struct builder *builder,
                       struct tree_item *merged)
{
    unsigned line = event_line(reader);
    const struct tree *key = &nothing, *value = &nothing;

    int r = read_node(reader, depth + 1, &key);
    if (r == 0)
        r = advance(reader);
    if (r == 0)
        r = read_node(reader, depth + 1, &value);
    if (r < 0)
        return r;
    if (key->kind != TREE_SCALAR && key->kind != TREE_NULL)
        return tree_error(reader->path, line, "a key must be a word or a quoted string");

    bool merges = key->plain && strcmp(key->text, "<<") == 0;
    const struct tree_item *twin = table_get(&builder->keys, text_of(key->text));
    const struct tree *first = merges ? merged->key : twin ? twin->key : NULL;
    if (first)
        return tree_error(reader->path, line, "the key '%s' is repeated; it is first on line %u",
                          key->text, first->line);
    if (!merges)
        return append(reader, builder, key, value);
    *merged = (struct tree_item){ .key = key, .value = value };
    return 0;
}

static int read_mapping(struct reader *reader, unsigned depth, struct builder *builder)
{
    struct tree_item merged = { 0 };

    for (;;) {
        int r = advance(reader);
        if (r < 0)
            return r;
        if (reader->event.type == YAML_MAPPING_END_EVENT)
            return merged.value ? merge(reader, builder, merged.value) : 0;
        r = read_member(reader, depth, builder, &merged);
        if (r < 0)
            return r;
    }
}

static int set_text(struct reader *reader, struct tree *tree, struct text text)
{
    if (text.len && memchr(text.ptr, '\0', text.len))
        return tree_error(reader->path, tree->line, "a string holds a NUL character");
    const char *copy = arena_copy(reader->arena, text);
    if (!copy)
        return out_of_memory(reader);
    tree->text = copy;
    return 0;
}

static int read_scalar(struct reader *reader, struct tree *tree)
{
    static const char *const nulls[] = { "", "~", "null", "Null", "NULL" };
    struct text text = { (const char *)reader->event.data.scalar.value,
                         reader->event.data.scalar.length };

    tree->kind = TREE_SCALAR;
    tree->plain = reader->event.data.scalar.plain_implicit;
    for (size_t i = 0; i < ARRAY_SIZE(nulls); i++)
        if (tree->plain && text_is(text, nulls[i]))
            tree->kind = TREE_NULL;
    return set_text(reader, tree, text);
}

static int read_content(struct reader *reader, unsigned depth, struct tree *tree)
{
    if (reader->event.type == YAML_SCALAR_EVENT)
        return read_scalar(reader, tree);

    struct builder builder = { .tree = tree, .tail = &tree->items };
    tree->kind = reader->event.type == YAML_SEQUENCE_START_EVENT ? TREE_SEQUENCE : TREE_MAPPING;
    int r = tree->kind == TREE_SEQUENCE ? read_sequence(reader, depth, &builder)
                                        : read_mapping(reader, depth, &builder);
    table_free(&builder.keys);
    return r;
}

/* An anchor is known only once its node has ended, so no tree can contain itself. */
static int read_alias(struct reader *reader, const struct tree **ret)
{
    const char *name = (const char *)reader->event.data.alias.anchor;
    const struct tree *target = table_get(&reader->anchors, text_of(name));

    if (!target)
        return tree_error(reader->path, event_line(reader),
                          "no anchor '&%s' ends before this; quote a glob that starts with '*'",
                          name);
    *ret = target;
    return add_weight(reader, target->weight);
}

static void event_properties(const yaml_event_t *event, const char **anchor, const char **tag)
{
    if (event->type == YAML_SCALAR_EVENT) {
        *anchor = (const char *)event->data.scalar.anchor;
        *tag = (const char *)event->data.scalar.tag;
    } else if (event->type == YAML_SEQUENCE_START_EVENT) {
        *anchor = (const char *)event->data.sequence_start.anchor;
        *tag = (const char *)event->data.sequence_start.tag;
    } else {
        *anchor = (const char *)event->data.mapping_start.anchor;
        *tag = (const char *)event->data.mapping_start.tag;
    }
}

/* Starts at the node's first event and stops at its last. */
static int read_node(struct reader *reader, unsigned depth, const struct tree **ret)
{
    const char *anchor, *tag;
    size_t weight_before = reader->weight;

    if (reader->event.type == YAML_ALIAS_EVENT)
        return read_alias(reader, ret);
    if (depth > MAX_DEPTH)
        return tree_error(reader->path, event_line(reader), "nested more than %d deep", MAX_DEPTH);
    event_properties(&reader->event, &anchor, &tag);
    if (tag && !text_starts_with(text_of(tag), TEXT("tag:yaml.org,2002:")))
        return tree_error(reader->path, event_line(reader), "the tag '%s' means nothing here", tag);

    struct tree *tree = arena_alloc(reader->arena, 1, sizeof(*tree));
    const char *kept_anchor = anchor ? arena_copy(reader->arena, text_of(anchor)) : "";
    if (!tree || !kept_anchor)
        return out_of_memory(reader);
    *tree = (struct tree){ .line = event_line(reader), .text = "" };
    int r = add_weight(reader, 1);
    if (r == 0)
        r = read_content(reader, depth, tree);
    if (r < 0)
        return r;
    tree->weight = reader->weight - weight_before;
    if (*kept_anchor && table_put(&reader->anchors, text_of(kept_anchor), tree) < 0)
        return out_of_memory(reader);
    *ret = tree;
    return 0;
}

/* Tools that join YAML files leave empty documents before and after the real one. */
static int read_stream(struct reader *reader, const struct tree **ret)
{
    const struct tree *root = &nothing;

    for (;;) {
        const struct tree *document = &nothing;
        int r = advance(reader);
        if (r < 0)
            return r;
        if (reader->event.type == YAML_STREAM_END_EVENT)
            break;
        if (reader->event.type != YAML_DOCUMENT_START_EVENT)
            continue;
        r = advance(reader);
        if (r == 0)
            r = read_node(reader, 0, &document);
        if (r < 0)
            return r;
        if (document->kind == TREE_NULL)
            continue;
        if (root != &nothing)
            return tree_error(reader->path, document->line,
                              "a second document starts here, and a policy is only one");
        root = document;
    }
    *ret = root;
    return 0;
}

static int convert_json(struct reader *reader, const struct json_node *node,
                        const struct tree **ret);

static int convert_json_children(struct reader *reader, const struct json_node *node,
                                 struct tree *tree)
{
    struct builder builder = { .tree = tree, .tail = &tree->items };
    const struct tree *key = NULL;
    int r = 0;

    tree->kind = json_is(node, JSON_KIND_OBJECT) ? TREE_MAPPING : TREE_SEQUENCE;
    JSON_EACH_ELEMENT(child, node) {
        const struct tree *converted = &nothing;
        r = convert_json(reader, child, &converted);
        if (r == 0 && tree->kind == TREE_MAPPING && !key)
            key = converted;
        else if (r == 0)
            r = append(reader, &builder, MOVE(key), converted);
        if (r < 0)
            break;
    }
    table_free(&builder.keys);
    return r;
}

static int convert_json(struct reader *reader, const struct json_node *node,
                        const struct tree **ret)
{
    AUTO(buf_free) struct buf scratch = { 0 };
    struct tree *tree = arena_alloc(reader->arena, 1, sizeof(*tree));

    if (!tree)
        return out_of_memory(reader);
    for (; reader->json_position < node->start; reader->json_position++)
        reader->json_line += *reader->json_position == '\n';
    *tree = (struct tree){ .line = reader->json_line, .text = "" };
    *ret = tree;
    if (json_is(node, JSON_KIND_OBJECT) || json_is(node, JSON_KIND_ARRAY))
        return convert_json_children(reader, node, tree);
    tree->kind = json_is(node, JSON_KIND_NULL) ? TREE_NULL : TREE_SCALAR;
    tree->plain = !json_is(node, JSON_KIND_STRING);
    return set_text(reader, tree,
                    json_is(node, JSON_KIND_STRING) ? json_decode(node, &scratch)
                                                    : json_source(node));
}

int tree_parse(const char *path, struct text source, struct arena *arena, const struct tree **ret)
{
    AUTO(json_doc_free) struct json_doc doc = { 0 };
    struct json_failure failure;
    struct reader reader = {
        .path = path, .source = source, .arena = arena, .json_position = source.ptr, .json_line = 1
    };

    /* libyaml reads most JSON, but not escaped surrogate pairs, which Python writes by default. */
    const struct json_node *json = json_scan(&doc, text_skip_bom(source), MAX_DEPTH, &failure);
    if (json && doc.node_count <= MAX_WEIGHT)
        return convert_json(&reader, json, ret);

    if (!yaml_parser_initialize(&reader.parser))
        return out_of_memory(&reader);
    yaml_parser_set_input_string(&reader.parser,
                                 (const unsigned char *)(source.len ? source.ptr : ""), source.len);
    int r = read_stream(&reader, ret);
    yaml_event_delete(&reader.event);
    yaml_parser_delete(&reader.parser);
    table_free(&reader.anchors);
    return r;
}
