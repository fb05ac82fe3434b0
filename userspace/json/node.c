/* Finding, naming and respelling the nodes of a scanned document. */
#include "json/internal.h"
#include "json/plain.h"

#define KEYS_ON_STACK 16

const struct json_node json_empty_object = {
    .start = "{}", .len = 2, .span = 1, .kind = JSON_KIND_OBJECT
};

const struct json_node *json_member(const struct json_node *object, const char *name)
{
    if (!json_is(object, JSON_KIND_OBJECT))
        return NULL;
    struct text wanted = text_of(name);
    JSON_EACH_MEMBER(key, object)
        if (key->escaped ? json_decodes_to(key, wanted)
                         : json_names_equal(JSON_SPELLING(key), wanted))
            return key + 1;
    return NULL;
}

const char *json_kind_name(enum json_kind kind)
{
    static const char *const names[] = {
        [JSON_KIND_NULL] = "null",     [JSON_KIND_FALSE] = "boolean", [JSON_KIND_TRUE] = "boolean",
        [JSON_KIND_NUMBER] = "number", [JSON_KIND_STRING] = "string", [JSON_KIND_ARRAY] = "array",
        [JSON_KIND_OBJECT] = "object",
    };
    return names[kind];
}

void json_add_pointer_step(struct buf *out, struct text name)
{
    size_t added = 0;

    buf_add_char(out, '/');
    for (size_t i = 0; i < name.len; i++) {
        if (name.ptr[i] != '~' && name.ptr[i] != '/')
            continue;
        buf_add(out, name.ptr + added, i - added);
        buf_add_string(out, name.ptr[i] == '~' ? "~0" : "~1");
        added = i + 1;
    }
    buf_add_text(out, text_skip(name, added));
}

/* Each of these adds the step towards `node`, and returns the child that the step leads to. */
static const struct json_node *step_into_array(struct buf *out, const struct json_node *array,
                                               const struct json_node *node)
{
    const struct json_node *element = array + 1;
    size_t index = 0;

    for (; element + element->span <= node; element += element->span)
        index++;
    buf_add_char(out, '/');
    buf_add_uint(out, index);
    return element;
}

static const struct json_node *step_into_object(struct buf *out, const struct json_node *object,
                                                const struct json_node *node)
{
    AUTO(buf_free) struct buf scratch = { 0 };
    const struct json_node *key = object + 1;

    while (key + 1 + key[1].span <= node)
        key += 1 + key[1].span;
    json_add_pointer_step(out, json_decode(key, &scratch));
    out->failed |= scratch.failed;
    return key + 1;
}

void json_add_pointer(struct buf *out, const struct json_node *root, const struct json_node *node)
{
    while (root < node && node < root + root->span)
        root = root->kind == JSON_KIND_ARRAY ? step_into_array(out, root, node)
                                             : step_into_object(out, root, node);
}

static int compare_keys(const void *a, const void *b)
{
    return json_compare_strings(*(const struct json_node *const *)a,
                                *(const struct json_node *const *)b);
}

static void add_canonical_object(struct buf *out, const struct json_node *object)
{
    const struct json_node *few[KEYS_ON_STACK], **keys = few;
    AUTO(freep) const struct json_node **many = NULL;
    size_t count = 0;

    if (object->count > KEYS_ON_STACK)
        keys = many = calloc(object->count, sizeof(*many));
    if (!keys) {
        out->failed = true;
        return;
    }
    JSON_EACH_MEMBER(key, object)
        keys[count++] = key;
    qsort(keys, count, sizeof(*keys), compare_keys);

    buf_add_char(out, '{');
    for (size_t i = 0; i < count; i++) {
        if (i > 0)
            buf_add_char(out, ',');
        json_add_canonical_string(out, keys[i]);
        buf_add_char(out, ':');
        json_add_canonical(out, keys[i] + 1);
    }
    buf_add_char(out, '}');
}

static void add_canonical_array(struct buf *out, const struct json_node *array)
{
    buf_add_char(out, '[');
    JSON_EACH_ELEMENT(element, array) {
        if (element > array + 1)
            buf_add_char(out, ',');
        json_add_canonical(out, element);
    }
    buf_add_char(out, ']');
}

void json_add_canonical(struct buf *out, const struct json_node *node)
{
    switch (node->kind) {
    case JSON_KIND_NUMBER:
        json_add_canonical_number(out, node);
        break;
    case JSON_KIND_STRING:
        json_add_canonical_string(out, node);
        break;
    case JSON_KIND_ARRAY:
        add_canonical_array(out, node);
        break;
    case JSON_KIND_OBJECT:
        add_canonical_object(out, node);
        break;
    default:
        buf_add_text(out, json_source(node));
    }
}
