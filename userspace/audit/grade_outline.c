#include "audit/grade_outline.h"

#include <ctype.h>

#include "schema/uri.h"

#define MAX_PARAMETERS 4096
#define MAX_NESTING 256
#define MAX_INDIRECTIONS 32 /* references and combinators around one value */
#define MAX_REFERENCE_BYTES KIB
#define MAX_LABEL_BYTES 120
#define MAX_TYPES 7
#define BLANK_BYTES_READ 256
#define BASE_STEPS 20000
#define STEPS_PER_NODE 200

static const char *const combinators[] = { "allOf", "anyOf", "oneOf" };

static bool give_up(struct outline *outline)
{
    outline->incomplete = true;
    outline->steps_left = 0;
    return false;
}

static bool spend(struct outline *outline, uint64_t steps)
{
    if (steps >= outline->steps_left)
        return give_up(outline);
    outline->steps_left -= steps;
    return true;
}

/* Looking up a keyword takes a step for each member. */
static bool enter(struct outline *outline, const struct json_node *schema, unsigned depth_left)
{
    return depth_left ? spend(outline, 1 + schema->count) : give_up(outline);
}

static const struct json_node *child_named(const struct json_node *parent, const char *name)
{
    if (parent->kind != JSON_KIND_ARRAY)
        return json_member(parent, name);

    unsigned long index = strtoul(name, NULL, 10);
    JSON_EACH_ELEMENT(element, parent)
        if (index-- == 0)
            return element;
    return NULL;
}

static void unescape_step(char *step)
{
    char *out = step;

    for (; *step; step++)
        *out++ = (char)(*step == '~' && step[1] ? (*++step == '1' ? '/' : '~') : *step);
    *out = '\0';
}

static const struct json_node *follow_pointer(struct outline *outline, char *steps)
{
    const struct json_node *node = outline->root;

    for (char *step; node && (step = strsep(&steps, "/"));) {
        unescape_step(step);
        node = spend(outline, 1 + node->count / 8) ? child_named(node, step) : NULL;
    }
    return node;
}

static const struct json_node *find_named(struct outline *outline, const char *keyword,
                                          struct text name)
{
    const struct json_node *root = outline->root;

    if (!spend(outline, root->span))
        return NULL;
    for (const struct json_node *node = root; node < root + root->span; node++)
        if (json_decodes_to(json_member(node, keyword), name))
            return node;
    return NULL;
}

static const struct json_node *resolve(struct outline *outline, const struct json_node *reference)
{
    AUTO(buf_free) struct buf scratch = { 0 }, fragment = { 0 };

    if (!json_is(reference, JSON_KIND_STRING) || reference->len > MAX_REFERENCE_BYTES)
        return NULL;
    struct text uri = json_decode(reference, &scratch);
    if (!text_starts_with(uri, TEXT("#")))
        return find_named(outline, "$id", uri);
    schema_uri_decode(&fragment, text_skip(uri, 1));
    outline->failed |= scratch.failed || fragment.failed;
    if (fragment.len == 0)
        return outline->root;
    if (fragment.ptr[0] == '/')
        return follow_pointer(outline, fragment.ptr + 1);
    return find_named(outline, "$anchor", buf_text(&fragment));
}

static const struct json_node *array_member(const struct json_node *schema, const char *keyword)
{
    const struct json_node *value = json_member(schema, keyword);

    return json_is(value, JSON_KIND_ARRAY) ? value : NULL;
}

static bool ensures(struct outline *outline, const struct json_node *schema, keyword_test *test,
                    void *context, unsigned depth_left)
{
    if (!schema || !enter(outline, schema, depth_left) || schema->kind == JSON_KIND_FALSE ||
        test(outline, schema, context))
        return true;

    const struct json_node *reference = json_member(schema, "$ref");
    if (reference && ensures(outline, resolve(outline, reference), test, context, depth_left - 1))
        return true;
    for (size_t i = 0; i < ARRAY_SIZE(combinators); i++) {
        const struct json_node *branches = array_member(schema, combinators[i]);
        size_t passed = 0;
        if (!branches)
            continue;
        JSON_EACH_ELEMENT(branch, branches)
            passed += ensures(outline, branch, test, context, depth_left - 1);
        if (passed && (passed == branches->count || !strcmp(combinators[i], "allOf")))
            return true;
    }
    return false;
}

bool outline_ensures(struct outline *outline, const struct json_node *schema, keyword_test *test,
                     void *context)
{
    return ensures(outline, schema, test, context, MAX_INDIRECTIONS);
}

bool parameter_ensures(struct outline *outline, const struct parameter *parameter,
                       keyword_test *test, void *context)
{
    for (size_t i = 0; i < parameter->declaration_count; i++)
        if (outline_ensures(outline, parameter->declarations[i], test, context))
            return true;
    return false;
}

static const struct json_node *find(struct outline *outline, const struct json_node *schema,
                                    const char *keyword, unsigned depth_left)
{
    if (!schema || !enter(outline, schema, depth_left))
        return NULL;

    const struct json_node *found = json_member(schema, keyword);
    if (!found)
        found =
            find(outline, resolve(outline, json_member(schema, "$ref")), keyword, depth_left - 1);
    for (size_t i = 0; !found && i < ARRAY_SIZE(combinators); i++) {
        const struct json_node *branches = array_member(schema, combinators[i]);
        if (!branches)
            continue;
        JSON_EACH_ELEMENT(branch, branches)
            if ((found = find(outline, branch, keyword, depth_left - 1)) || !outline->steps_left)
                break;
    }
    return found;
}

const struct json_node *outline_find(struct outline *outline, const struct json_node *schema,
                                     const char *keyword)
{
    return find(outline, schema, keyword, MAX_INDIRECTIONS);
}

const struct json_node *parameter_find(struct outline *outline, const struct parameter *parameter,
                                       const char *keyword)
{
    const struct json_node *found = NULL;

    for (size_t i = 0; !found && i < parameter->declaration_count; i++)
        found = outline_find(outline, parameter->declarations[i], keyword);
    return found;
}

bool subschema_settles(const struct json_node *schema, const char *type)
{
    const struct json_node *types = json_member(schema, "type");

    if (json_member(schema, "enum") || json_member(schema, "const"))
        return true;
    if (!json_is(types, JSON_KIND_ARRAY))
        return types && !json_decodes_to(types, text_of(type));
    for (size_t i = 1; i <= MIN(types->count, MAX_TYPES); i++)
        if (json_decodes_to(types + i, text_of(type)))
            return false;
    return true;
}

static bool settles(UNUSED struct outline *outline, const struct json_node *schema, void *type)
{
    return subschema_settles(schema, type);
}

bool parameter_takes(struct outline *outline, const struct parameter *parameter, const char *type)
{
    return !parameter_ensures(outline, parameter, settles, (void *)type);
}

bool is_prose(const struct json_node *node)
{
    AUTO(buf_free) struct buf scratch = { 0 };

    if (!json_is(node, JSON_KIND_STRING))
        return false;
    if (node->len > BLANK_BYTES_READ)
        return true;
    struct text text = json_decode(node, &scratch);
    while (text.len && isspace((unsigned char)text.ptr[0]))
        text = text_skip(text, 1);
    return text.len;
}

/* Where the walk is. */
struct place {
    struct parameter *parent;
    bool in_array;
    bool in_branch;
    unsigned depth_left;
};

static struct parameter *add_parameter(struct outline *outline, struct text name,
                                       struct place place)
{
    AUTO(buf_free) struct buf label = { 0 };
    struct parameter *parameter = arena_alloc(&outline->memory, 1, sizeof(*parameter));
    const char *copy = arena_copy(&outline->memory, name);

    if (place.parent)
        buf_printf(&label, "%s%s.", place.parent->label, place.in_array ? "[]" : "");
    buf_add_text(&label, text_clip(name, MAX_LABEL_BYTES));
    if (!parameter || !copy || label.failed)
        return NULL;
    *parameter = (struct parameter){
        .parent = place.parent,
        .name = { copy, name.len },
        .label = arena_copy(&outline->memory, text_clip(buf_text(&label), MAX_LABEL_BYTES)),
        .in_branch = place.in_branch,
    };
    if (!parameter->label)
        return NULL;
    outline->count++;
    *outline->tail = parameter;
    outline->tail = &parameter->next;
    return parameter;
}

/* A name that comes again narrows the first, unless that was only one branch's. */
static struct parameter *parameter_for(struct outline *outline, const struct json_node *key,
                                       struct place place)
{
    AUTO(buf_free) struct buf scratch = { 0 }, identity = { 0 };
    struct text name = json_decode(key, &scratch);

    buf_add_text(&identity, TABLE_KEY(place.parent));
    buf_add_text(&identity, name);
    if (scratch.failed || identity.failed)
        return NULL;

    struct parameter *parameter = table_get(&outline->by_name, buf_text(&identity));
    if (parameter && !parameter->in_branch)
        return parameter;
    parameter = add_parameter(outline, name, place);
    if (!parameter || table_put(&outline->by_name, buf_text(&identity), parameter) < 0)
        return NULL;
    return parameter;
}

static void describe(struct outline *outline, struct parameter *parameter,
                     const struct json_node *schema)
{
    const struct json_node *description = outline_find(outline, schema, "description");

    if (!is_prose(description))
        description = outline_find(outline, outline_find(outline, schema, "items"), "description");
    if (parameter->description || !is_prose(description))
        return;
    parameter->description = description;
    while ((parameter = parameter->parent))
        parameter->has_described_member = true;
}

static void walk(struct outline *outline, const struct json_node *schema, struct place place);

static void walk_property(struct outline *outline, const struct json_node *key, struct place place)
{
    if (outline->count == MAX_PARAMETERS) {
        give_up(outline);
        return;
    }
    struct parameter *parameter = parameter_for(outline, key, place);
    if (!parameter) {
        outline->failed = true;
        return;
    }
    if (parameter->declaration_count < MAX_DECLARATIONS)
        parameter->declarations[parameter->declaration_count++] = key + 1;
    describe(outline, parameter, key + 1);
    walk(outline, key + 1, (struct place){ .parent = parameter, .depth_left = place.depth_left });
}

/* `schemas` is one, or an array of them. */
static void walk_each(struct outline *outline, const struct json_node *schemas, struct place place)
{
    if (!json_is(schemas, JSON_KIND_ARRAY)) {
        walk(outline, schemas, place);
        return;
    }
    JSON_EACH_ELEMENT(schema, schemas)
        walk(outline, schema, place);
}

/* Each subschema is walked once, so a shared or recursive one has its findings once. */
static void walk(struct outline *outline, const struct json_node *schema, struct place place)
{
    if (!json_is(schema, JSON_KIND_OBJECT) || outline->visited[schema - outline->root] ||
        !enter(outline, schema, place.depth_left--))
        return;
    outline->visited[schema - outline->root] = true;

    const struct json_node *properties = json_member(schema, "properties");
    if (json_is(properties, JSON_KIND_OBJECT))
        JSON_EACH_MEMBER(key, properties)
            walk_property(outline, key, place);
    walk(outline, resolve(outline, json_member(schema, "$ref")), place);
    walk_each(outline, json_member(schema, "allOf"), place);

    struct place branch = place, element = place;
    branch.in_branch = element.in_array = true;
    walk_each(outline, json_member(schema, "anyOf"), branch);
    walk_each(outline, json_member(schema, "oneOf"), branch);
    walk(outline, json_member(schema, "then"), branch);
    walk(outline, json_member(schema, "else"), branch);
    walk_each(outline, json_member(schema, "prefixItems"), element);
    walk_each(outline, json_member(schema, "items"), element);
    walk(outline, json_member(schema, "additionalProperties"), element);
}

void outline_read(const struct json_node *schema, struct outline *ret)
{
    *ret = (struct outline){
        .root = schema,
        .tail = &ret->parameters,
        .steps_left = BASE_STEPS + (uint64_t)STEPS_PER_NODE * schema->span,
    };
    ret->visited = arena_alloc(&ret->memory, schema->span, sizeof(*ret->visited));
    ret->failed = !ret->visited;
    if (ret->visited)
        walk(ret, schema, (struct place){ .depth_left = MAX_NESTING });
}

void outline_free(struct outline *outline)
{
    table_free(&outline->by_name);
    arena_free(&outline->memory);
}
