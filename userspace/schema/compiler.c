/* Drives a compilation. Subschemas are compiled from a queue as they are discovered, so chains of
 * references use no stack and definitions that nothing uses cost nothing. */
#include "schema/compiler.h"

#include <errno.h>
#include <stdarg.h>

#include "schema/outline.h"

#define MAX_PROGRAM_BYTES (64 * MIB)
#define MAX_CHAIN 256
#define BEING_MEASURED UINT32_MAX

static void add_location(struct compiler *c, const struct json_node *where)
{
    AUTO(buf_free) struct buf location = { 0 };

    for (const struct document *d = c->schema->documents; d; d = d->next) {
        if ((uintptr_t)where - (uintptr_t)d->json.nodes >= d->json.node_count * sizeof(*where))
            continue;
        buf_printf(&location, "%.*s#", TEXT_ARGS(d->uri));
        json_add_pointer(&location, d->json.nodes, where);
        buf_add_printable(c->why, text_clip(buf_text(&location), MAX_QUOTED_BYTES));
        buf_add_string(c->why, ": ");
    }
}

bool schema_reject(struct compiler *c, const struct json_node *where, const char *format, ...)
{
    char message[2 * MAX_QUOTED_BYTES];
    va_list arguments;

    if (c->error)
        return false;
    c->error = -EINVAL;
    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    add_location(c, where);
    buf_add_printable(c->why, text_of(message));
    return false;
}

bool schema_out_of_memory(struct compiler *c)
{
    if (!c->error) {
        buf_add_string(c->why, "out of memory");
        c->error = -ENOMEM;
    }
    return false;
}

bool schema_account(struct compiler *c, size_t bytes)
{
    c->program_bytes += bytes;
    return c->program_bytes <= MAX_PROGRAM_BYTES ||
           schema_reject(c, NULL, "the schema needs over %zu MiB once compiled",
                         MAX_PROGRAM_BYTES / MIB);
}

void *schema_allocate(struct compiler *c, size_t count, size_t size)
{
    if (!schema_account(c, count * size))
        return NULL;
    void *memory = arena_alloc(&c->schema->arena, count, size);
    if (!memory)
        schema_out_of_memory(c);
    return memory;
}

bool schema_keep_text(struct compiler *c, struct text text, struct text *ret)
{
    char *copy = schema_allocate(c, text.len + 1, 1);

    if (!copy)
        return false;
    if (text.len)
        memcpy(copy, text.ptr, text.len);
    *ret = (struct text){ copy, text.len };
    return true;
}

bool schema_keep_string(struct compiler *c, const struct json_node *string, struct text *ret)
{
    if (string->kind != JSON_KIND_STRING)
        return schema_reject(c, string, "expected a string");
    *ret = json_decode(string, &c->scratch);
    if (!string->escaped)
        return true;
    return c->scratch.failed ? schema_out_of_memory(c) : schema_keep_text(c, *ret, ret);
}

static bool make_note_key(struct compiler *c, enum note note, const struct json_node *node,
                          struct text name)
{
    buf_clear(&c->note_key);
    buf_add_char(&c->note_key, (char)note);
    buf_add_text(&c->note_key, TABLE_KEY(node));
    buf_add_text(&c->note_key, name);
    return !c->note_key.failed || schema_out_of_memory(c);
}

bool schema_put_note(struct compiler *c, enum note note, const struct json_node *node,
                     struct text name, const void *value)
{
    if (!make_note_key(c, note, node, name))
        return false;
    return table_put(&c->notes, buf_text(&c->note_key), (void *)value) == 0 ||
           schema_out_of_memory(c);
}

void *schema_get_note(struct compiler *c, enum note note, const struct json_node *node,
                      struct text name)
{
    return make_note_key(c, note, node, name) ? table_get(&c->notes, buf_text(&c->note_key)) : NULL;
}

struct subschema *schema_subschema_at(struct compiler *c, const struct json_node *node,
                                      const struct resource *enclosing)
{
    struct subschema *subschema = schema_get_note(c, NOTE_SUBSCHEMA, node, TEXT(""));

    if (subschema)
        return subschema;
    if (!(1U << node->kind & (TYPE_OBJECT | TYPE_BOOLEAN))) {
        schema_reject(c, node, "expected a schema, got %s", json_kind_name(node->kind));
        return NULL;
    }
    subschema = schema_allocate(c, 1, sizeof(*subschema));
    if (!subschema || !schema_put_note(c, NOTE_SUBSCHEMA, node, TEXT(""), subschema))
        return NULL;
    const struct resource *own = schema_get_note(c, NOTE_RESOURCE, node, TEXT(""));
    subschema->resource = own ? own : enclosing;
    subschema->source = node;
    *c->queue_end = subschema;
    c->queue_end = &subschema->next;
    return subschema;
}

/* How many children may be applied to the same value as the operation, statically. */
static size_t in_place_count(const struct op *op)
{
    if (op->keyword >= KEYWORD_REF && op->keyword <= KEYWORD_ALL_OF)
        return op_conjunct_count(op);
    return op->keyword >= KEYWORD_DEPENDENT_REQUIRED && op->keyword <= KEYWORD_IF ? op->child_count
                                                                                  : 0;
}

/* Refuses subschemas that apply themselves to the same value without end, and bounds the chains
 * of those that do end, so that later walks may recurse along them. */
static bool measure_chains(struct compiler *c, struct subschema *subschema, unsigned depth)
{
    unsigned height = 1;

    if (subschema->height == BEING_MEASURED)
        return schema_reject(c, subschema->source, "its references lead back to it in a loop");
    if (depth + MAX(subschema->height, 1) > MAX_CHAIN)
        return schema_reject(c, subschema->source, "over %d subschemas in a chain", MAX_CHAIN);
    if (subschema->height)
        return true;
    subschema->height = BEING_MEASURED;
    for (const struct op *op = subschema->ops; op < ops_end(subschema); op++) {
        for (size_t i = 0; i < in_place_count(op); i++) {
            struct subschema *child = op->children[i];
            if (!child)
                continue;
            if (!measure_chains(c, child, depth + 1))
                return false;
            height = MAX(height, child->height + 1);
            subschema->has_default |= child->has_default && op_conjunct_count(op) > 0;
        }
    }
    subschema->height = height;
    return true;
}

static bool compile_all(struct compiler *c, struct text source)
{
    struct dialect dialect = { c->options->dialect, VOCABULARY_ALL, c->options->old_tuples };
    const struct json_node *root = schema_add_document(c, TEXT(""), source);
    const struct resource *resource =
        root ? schema_index_document(c, TEXT(""), root, dialect) : NULL;

    c->schema->root = resource ? schema_subschema_at(c, root, resource) : NULL;
    if (!c->schema->root)
        return false;
    for (struct subschema *each = c->queue; each; each = each->next)
        if (!schema_compile_subschema(c, each))
            return false;
    for (struct subschema *each = c->queue; each; each = each->next)
        if (!measure_chains(c, each, 0))
            return false;
    schema_draw_outlines(c);
    return true;
}

static void compiler_free(struct compiler *c)
{
    schema_free(c->schema);
    table_free(&c->resources_by_uri);
    table_free(&c->documents_by_uri);
    table_free(&c->regexes_by_source);
    table_free(&c->notes);
    buf_free(&c->note_key);
    buf_free(&c->scratch);
}

int schema_compile(struct text source, const struct schema_options *options, struct schema **ret,
                   struct buf *why)
{
    static const struct schema_options defaults;
    AUTO(compiler_free)
    struct compiler c = { .options = options ? options : &defaults, .why = why };

    c.queue_end = &c.queue;
    c.schema = calloc(1, sizeof(*c.schema));
    if (!c.schema)
        schema_out_of_memory(&c);
    else if (compile_all(&c, source) && !c.error)
        *ret = MOVE(c.schema);
    return c.error;
}

void schema_free(struct schema *schema)
{
    if (!schema)
        return;
    for (struct document *document = schema->documents; document; document = document->next)
        json_doc_free(&document->json);
    schema_regex_free_list(schema->regexes);
    arena_free(&schema->arena);
    free(schema);
}
