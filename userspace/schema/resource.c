/* Identifiers and anchors, and the references that lead to them. */
#include "schema/compiler.h"

#include "schema/uri.h"

#define MAX_URI_BYTES 2048

/* Resolves the part of `reference` before its fragment, and keeps the result. */
static bool resolve_uri(struct compiler *c, const struct json_node *where, struct text base,
                        struct text reference, struct text *ret)
{
    buf_clear(&c->scratch);
    schema_uri_resolve(&c->scratch, base, reference);
    if (c->scratch.failed)
        return schema_out_of_memory(c);
    if (c->scratch.len > MAX_URI_BYTES)
        return schema_reject(c, where, "the URI is over %d bytes long", MAX_URI_BYTES);
    return schema_keep_text(c, buf_text(&c->scratch), ret);
}

/* Generators that inline a named schema repeat its name with every copy, which is harmless. */
static bool check_same(struct compiler *c, const struct json_node *first,
                       const struct json_node *second)
{
    return first == second || text_equal(json_source(first), json_source(second)) ||
           schema_reject(c, second, "another subschema has the same identifier");
}

static bool name_resource(struct compiler *c, struct text uri, struct resource *resource)
{
    const struct resource *other = table_get(&c->resources_by_uri, uri);

    if (other)
        return check_same(c, other->root, resource->root);
    return table_put(&c->resources_by_uri, uri, resource) == 0 || schema_out_of_memory(c);
}

static struct resource *add_resource(struct compiler *c, struct resource model)
{
    struct resource *resource = schema_allocate(c, 1, sizeof(*resource));

    if (!resource)
        return NULL;
    *resource = model;
    bool added = schema_put_note(c, NOTE_RESOURCE, model.root, TEXT(""), resource) &&
                 name_resource(c, model.uri, resource);
    return added ? resource : NULL;
}

static bool add_anchor(struct compiler *c, const struct resource *resource, struct text name,
                       const struct json_node *node)
{
    const struct json_node *other = schema_get_note(c, NOTE_ANCHOR, resource->root, name);

    return other ? check_same(c, other, node)
                 : schema_put_note(c, NOTE_ANCHOR, resource->root, name, node);
}

/* Which of these a reference picks is known only while validating, so all are compiled. */
static bool add_dynamic_anchor(struct compiler *c, struct resource *resource, struct text name,
                               const struct json_node *node)
{
    struct dynamic_anchor *anchor = schema_allocate(c, 1, sizeof(*anchor));

    if (!anchor)
        return false;
    *anchor = (struct dynamic_anchor){ resource->dynamic_anchors, name,
                                       schema_subschema_at(c, node, resource) };
    resource->dynamic_anchors = anchor;
    return anchor->target && schema_put_note(c, NOTE_DYNAMIC_ANCHOR, resource->root, name, anchor);
}

static bool read_anchor_name(struct compiler *c, const struct json_node *value, struct text *ret)
{
    return schema_keep_string(c, value, ret) &&
           (ret->len > 0 || schema_reject(c, value, "an anchor needs a name"));
}

static bool index_anchors(struct compiler *c, const struct json_node *node,
                          struct resource *resource)
{
    enum schema_dialect draft = resource->dialect.draft;
    const struct json_node *plain = json_member(node, "$anchor");
    const struct json_node *dynamic = json_member(node, "$dynamicAnchor");
    struct text name;

    if (plain && draft != SCHEMA_DRAFT_07 &&
        !(read_anchor_name(c, plain, &name) && add_anchor(c, resource, name, node)))
        return false;
    if (dynamic && draft == SCHEMA_2020_12)
        return read_anchor_name(c, dynamic, &name) && add_anchor(c, resource, name, node) &&
               add_dynamic_anchor(c, resource, name, node);
    if (draft == SCHEMA_2019_09 && node == resource->root &&
        json_is(json_member(node, "$recursiveAnchor"), JSON_KIND_TRUE))
        return add_dynamic_anchor(c, resource, TEXT(""), node);
    return true;
}

/* The resource that `node` belongs to: a new one if it has an $id or is a document's root. */
static struct resource *enter_resource(struct compiler *c, const struct json_node *node,
                                       struct resource *enclosing)
{
    const struct json_node *id = json_member(node, "$id"), *dialect = json_member(node, "$schema");
    struct resource model = { .uri = enclosing->uri, .root = node, .dialect = enclosing->dialect };
    struct text reference = TEXT("");
    bool is_root = node == enclosing->root;

    if (dialect && (id || is_root) && !schema_read_dialect(c, dialect, &model.dialect))
        return NULL;
    bool is_draft_07 = model.dialect.draft == SCHEMA_DRAFT_07;
    if (id && !(is_draft_07 && json_member(node, "$ref")) && !schema_keep_string(c, id, &reference))
        return NULL;
    struct text anchor = schema_uri_take_fragment(&reference);
    if (anchor.len && !is_draft_07) {
        schema_reject(c, id, "since 2019-09 an $id has no fragment; use $anchor");
        return NULL;
    }
    if (reference.len && !resolve_uri(c, id, enclosing->uri, reference, &model.uri))
        return NULL;
    struct resource *resource = reference.len || is_root ? add_resource(c, model) : enclosing;
    return resource && (anchor.len == 0 || add_anchor(c, resource, anchor, node)) ? resource : NULL;
}

static struct resource *index_subschema(struct compiler *c, const struct json_node *node,
                                        struct resource *enclosing);

/* Values of the wrong shape are passed over here, and refused if they are ever compiled. */
static bool index_nested(struct compiler *c, const struct json_node *value, enum nesting nesting,
                         struct resource *resource)
{
    if (nesting == NESTS_SCHEMAS && value->kind == JSON_KIND_ARRAY) {
        JSON_EACH_ELEMENT(element, value)
            if (!index_subschema(c, element, resource))
                return false;
    } else if (nesting == NESTS_NAMED_SCHEMAS && value->kind == JSON_KIND_OBJECT) {
        JSON_EACH_MEMBER(key, value)
            if (!index_subschema(c, key + 1, resource))
                return false;
    } else if (nesting == NESTS_SCHEMAS) {
        return index_subschema(c, value, resource) != NULL;
    }
    return true;
}

static struct resource *index_subschema(struct compiler *c, const struct json_node *node,
                                        struct resource *enclosing)
{
    const struct json_node *values[KEYWORD_COUNT] = { 0 };
    struct resource *resource = enter_resource(c, node, enclosing);

    if (!resource || node->kind != JSON_KIND_OBJECT)
        return resource;
    if (!index_anchors(c, node, resource))
        return NULL;
    schema_find_keywords(node, resource->dialect, values);
    for (size_t i = 0; i < KEYWORD_COUNT; i++)
        if (values[i] && !index_nested(c, values[i], schema_keywords[i].nesting, resource))
            return NULL;
    return resource;
}

const struct resource *schema_index_document(struct compiler *c, struct text uri,
                                             const struct json_node *root, struct dialect dialect)
{
    struct resource origin = { .uri = uri, .root = root, .dialect = dialect };
    struct resource *resource = index_subschema(c, root, &origin);

    return resource && name_resource(c, uri, resource) ? resource : NULL;
}

static const struct resource *find_resource(struct compiler *c, const struct json_node *where,
                                            const struct resource *base, struct text reference)
{
    struct text uri = { 0 };

    if (reference.len == 0)
        return base;
    if (!resolve_uri(c, where, base->uri, reference, &uri))
        return NULL;
    const struct resource *known = table_get(&c->resources_by_uri, uri);
    if (known)
        return known;
    const struct json_node *root = schema_load_document(c, uri);
    if (root)
        return schema_index_document(c, uri, root, base->dialect);
    schema_reject(c, where, "cannot resolve \"%.*s\": no such schema is known, and none is fetched",
                  TEXT_ARGS(text_clip(uri, MAX_QUOTED_BYTES)));
    return NULL;
}

/* Notes each child under the pointer step that leads to it. Searching the container for every
 * reference instead would be quadratic in the size of $defs. */
static bool note_children(struct compiler *c, const struct json_node *container)
{
    AUTO(buf_free) struct buf step = { 0 };
    const struct json_node *child = container + 1;

    for (size_t i = 0; i < container->count; i++, child += child->span) {
        buf_clear(&step);
        if (container->kind == JSON_KIND_ARRAY)
            buf_printf(&step, "/%zu", i);
        else
            json_add_pointer_step(&step, json_decode(child++, &c->scratch));
        if (step.failed || c->scratch.failed)
            return schema_out_of_memory(c);
        if (!schema_put_note(c, NOTE_CHILD, container, buf_text(&step), child))
            return false;
    }
    return schema_put_note(c, NOTE_CHILDREN_NOTED, container, TEXT(""), container);
}

/* Moves `resource` along, since a pointer may lead into an embedded one. */
static const struct json_node *follow_pointer(struct compiler *c, const struct resource **resource,
                                              struct text pointer)
{
    const struct json_node *node = (*resource)->root;

    while (node && pointer.len) {
        const char *slash = memchr(pointer.ptr + 1, '/', pointer.len - 1);
        struct text step = { pointer.ptr, slash ? (size_t)(slash - pointer.ptr) : pointer.len };
        pointer = text_skip(pointer, step.len);
        if (!schema_get_note(c, NOTE_CHILDREN_NOTED, node, TEXT("")) && !note_children(c, node))
            return NULL;
        node = schema_get_note(c, NOTE_CHILD, node, step);
        const struct resource *embedded = schema_get_note(c, NOTE_RESOURCE, node, TEXT(""));
        if (embedded)
            *resource = embedded;
    }
    return node;
}

struct subschema *schema_resolve(struct compiler *c, const struct resource *base, struct op *op)
{
    AUTO(buf_free) struct buf decoded = { 0 };
    struct text reference;

    if (!schema_keep_string(c, op->value, &reference))
        return NULL;
    schema_uri_decode(&decoded, schema_uri_take_fragment(&reference));
    const struct resource *resource = find_resource(c, op->value, base, reference);
    if (!resource || (decoded.failed && !schema_out_of_memory(c)))
        return NULL;

    struct text fragment = buf_text(&decoded);
    if (op->keyword == (fragment.len ? KEYWORD_DYNAMIC_REF : KEYWORD_RECURSIVE_REF))
        op->anchor = schema_get_note(c, NOTE_DYNAMIC_ANCHOR, resource->root, fragment);
    const struct json_node *target = fragment.len && fragment.ptr[0] != '/'
                                         ? schema_get_note(c, NOTE_ANCHOR, resource->root, fragment)
                                         : follow_pointer(c, &resource, fragment);
    if (target)
        return schema_subschema_at(c, target, resource);
    schema_reject(c, op->value, "cannot resolve %.*s: nothing is there",
                  TEXT_ARGS(text_clip(json_source(op->value), MAX_QUOTED_BYTES)));
    return NULL;
}
