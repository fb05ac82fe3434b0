#include "policy/preview_mapping.h"

#include <errno.h>

#include "policy/argument_pointer.h"
#include "policy/preview_rules.h"

#define MAX_IGNORED 16

enum part {
    PART_PATH,
    PART_TO,
    PART_CONTENT,
    PART_OLD,
    PART_NEW,
    PART_DIFF,
    PARTS,
    POINTER_UNLESS = PARTS,
    POINTER_IGNORED,
    POINTERS = POINTER_IGNORED + MAX_IGNORED,
};

#define BIT(index) (1U << (index))

static const char *const part_names[PARTS] = { "path", "to", "content", "old", "new", "diff" };
static const char *const operations[] = {
    "write", "edit", "move", "delete", "mkdir", "patch", NULL
};
static const unsigned parts_of_operation[] = {
    BIT(PART_PATH) | BIT(PART_CONTENT),
    BIT(PART_PATH) | BIT(PART_OLD) | BIT(PART_NEW),
    BIT(PART_PATH) | BIT(PART_TO),
    BIT(PART_PATH),
    BIT(PART_PATH),
    BIT(PART_DIFF),
};

struct preview_mapping {
    struct setting operation;
    struct argument_pointer pointers[POINTERS];
    unsigned given;                  /* a set of those */
    const struct pointer_step *list; /* the steps to the array that a star stands in, or NULL */
    size_t list_depth;
};

/* Reading */

/* The number of steps, if it has none. */
static size_t find_star(const struct argument_pointer *pointer)
{
    size_t at = 0;

    while (at < pointer->step_count && pointer->steps[at].kind != STEP_ANY)
        at++;
    return at;
}

static int parse(const struct field *field, const char *text, struct preview_mapping *mapping,
                 size_t index)
{
    struct argument_pointer *pointer = &mapping->pointers[index];
    struct field named = *field;

    named.name = text;
    int r = argument_pointer_parse(&named, pointer);
    for (size_t i = 0; r == 0 && i < pointer->step_count; i++)
        if (pointer->steps[i].kind != STEP_NAME &&
            (index == POINTER_UNLESS || i != find_star(pointer)))
            r = field_error(field, "'%s' must name one value, or one for each element of a list",
                            text);
    mapping->given |= BIT(index);
    return r;
}

static bool leads_into_list(const struct preview_mapping *mapping,
                            const struct argument_pointer *pointer)
{
    bool same = find_star(pointer) == mapping->list_depth;

    for (size_t i = 0; same && i < mapping->list_depth; i++)
        same = text_equal(pointer->steps[i].name, mapping->list[i].name);
    return same;
}

static int read_part(const struct field *field, void *target)
{
    struct preview_mapping *mapping = target;
    enum part part = 0;

    while (part < PARTS - 1 && strcmp(part_names[part], field->name) != 0)
        part++;
    const struct argument_pointer *pointer = &mapping->pointers[part];
    int r = field_expect(field, TREE_SCALAR) ?: parse(field, field->value->text, mapping, part);
    if (r < 0 || find_star(pointer) == pointer->step_count)
        return r;
    if (mapping->list && !leads_into_list(mapping, pointer))
        return field_error(field, "the stars of one 'preview' must all stand in the same list");
    mapping->list = pointer->steps;
    mapping->list_depth = find_star(pointer);
    return 0;
}

static int read_operation(const struct field *field, void *mapping)
{
    return field_read_word(field, operations, &((struct preview_mapping *)mapping)->operation);
}

static int read_unless(const struct field *field, void *mapping)
{
    return field_expect(field, TREE_SCALAR)
               ?: parse(field, field->value->text, mapping, POINTER_UNLESS);
}

static int read_ignore(const struct field *field, void *mapping)
{
    struct string_list list = { 0 };

    int r = field_read_strings(field, &list);
    if (r == 0 && (list.count == 0 || list.count > MAX_IGNORED))
        return field_error(field, "'ignore' takes 1 to %d pointers", MAX_IGNORED);
    for (size_t i = 0; r == 0 && i < list.count; i++)
        r = parse(field, list.items[i], mapping, POINTER_IGNORED + i);
    return r;
}

static int check_parts(const struct field *field, const struct preview_mapping *mapping)
{
    if (!mapping->operation.value)
        return field_error(field, "'preview' needs an 'op'");
    unsigned wanted = parts_of_operation[mapping->operation.value - 1];
    for (enum part part = 0; part < PARTS; part++)
        if ((wanted ^ mapping->given) & BIT(part))
            return field_error(field, "'op: %s' %s '%s'", operations[mapping->operation.value - 1],
                               wanted & BIT(part) ? "needs" : "takes no", part_names[part]);
    return 0;
}

int preview_mapping_read(const struct field *field, void **ret)
{
    static const struct key keys[] = {
        { "op", read_operation },  { "path", read_part },
        { "to", read_part },       { "content", read_part },
        { "old", read_part },      { "new", read_part },
        { "diff", read_part },     { "unless", read_unless },
        { "ignore", read_ignore }, { 0 },
    };

    *ret = NULL;
    if (field->value->kind != TREE_MAPPING)
        return strcmp(field->value->text, "false") == 0
                   ? 0
                   : field_error(field, "'preview' takes false, or a mapping such as {op: write, "
                                        "path: /path, content: /content}");
    struct preview_mapping *mapping = *ret = arena_alloc(field->arena, 1, sizeof(*mapping));
    if (!mapping)
        return field_error(field, "out of memory");
    return field_read_mapping(field, keys, mapping) ?: check_parts(field, mapping);
}

/* Applying */

static const struct json_node *follow(const struct json_node *node,
                                      const struct pointer_step *steps, size_t count)
{
    for (size_t i = 0; i < count; i++)
        node = json_member(node, steps[i].name.ptr);
    return node;
}

bool preview_mapping_is_dry_run(const struct preview_mapping *mapping,
                                const struct json_node *arguments)
{
    const struct argument_pointer *unless = &mapping->pointers[POINTER_UNLESS];

    return unless->step_count &&
           json_is(follow(arguments, unless->steps, unless->step_count), JSON_KIND_TRUE);
}

/* Of the `live` pointers, those that take that step. A NULL `key` is an element of an array. */
static unsigned narrow(const struct preview_mapping *mapping, unsigned live, size_t depth,
                       const struct json_node *key)
{
    for (size_t i = 0; i < POINTERS; i++) {
        if (!(live & BIT(i)))
            continue;
        const struct pointer_step *step = &mapping->pointers[i].steps[depth];
        if (step->kind == STEP_ANY ? key != NULL : !json_decodes_to(key, step->name))
            live &= ~BIT(i);
    }
    return live;
}

/* The first value that no pointer accounts for, or NULL. It goes no deeper than they do. */
static const struct json_node *find_stranger(const struct preview_mapping *mapping, unsigned live,
                                             size_t depth, const struct json_node *node)
{
    const struct json_node *stranger = NULL;

    if (!live)
        return node;
    for (size_t i = 0; i < POINTERS; i++)
        if ((live & BIT(i)) && mapping->pointers[i].step_count == depth)
            return NULL;
    if (json_is(node, JSON_KIND_OBJECT)) {
        JSON_EACH_MEMBER(key, node)
            stranger = stranger
                           ?: find_stranger(mapping, narrow(mapping, live, depth, key), depth + 1,
                                            key + 1);
        return stranger;
    }
    if (!json_is(node, JSON_KIND_ARRAY))
        return node;
    live = narrow(mapping, live, depth, NULL);
    JSON_EACH_ELEMENT(element, node)
        stranger = stranger ?: find_stranger(mapping, live, depth + 1, element);
    return stranger;
}

static bool fail(struct mapping_fault *fault, const struct json_node *where, const char *reason,
                 const char *mend)
{
    *fault = (struct mapping_fault){ reason, mend, where };
    return false;
}

static bool add_operation(const struct preview_mapping *mapping, const struct json_node *arguments,
                          const struct json_node *element, struct buf *out,
                          struct mapping_fault *fault)
{
    buf_printf(out, "{\"op\":\"%s\"", operations[mapping->operation.value - 1]);
    for (enum part part = 0; part < PARTS; part++) {
        if (!(mapping->given & BIT(part)))
            continue;
        const struct argument_pointer *pointer = &mapping->pointers[part];
        size_t skipped = find_star(pointer) < pointer->step_count ? mapping->list_depth + 1 : 0;
        const struct json_node *from = skipped ? element : arguments;
        const struct json_node *value =
            follow(from, pointer->steps + skipped, pointer->step_count - skipped);
        if (!json_is(value, JSON_KIND_STRING))
            return fail(fault, value ?: from, "a string that the preview needs is missing",
                        "Give every path and text of the change as a string.");
        buf_printf(out, ",\"%s\":", part_names[part]);
        buf_add_text(out, json_source(value));
    }
    buf_add_char(out, '}');
    return out->len <= PREVIEW_MAX_BYTES ||
           fail(fault, arguments, "the change is too large to preview", "Make it in parts.");
}

bool preview_mapping_apply(const struct preview_mapping *mapping, const struct json_node *arguments,
                           struct buf *out, struct mapping_fault *fault)
{
    const struct json_node *stranger = find_stranger(mapping, mapping->given, 0, arguments);
    const struct json_node *list = follow(arguments, mapping->list, mapping->list_depth);
    bool complete = true;

    if (stranger)
        return fail(fault, stranger,
                    "the policy does not say what this argument does to the change",
                    "Call again without it.");
    /* With no edits to make, the official server still rewrites the file's line endings. */
    if (mapping->list &&
        (!json_is(list, JSON_KIND_ARRAY) || list->count == 0 || list->count > PREVIEW_MAX_FILES))
        return fail(fault, list ?: arguments, "the list of changes is missing, empty or too long",
                    "Send a list with at least one change, and no more than a few thousand.");
    buf_add_char(out, '[');
    if (!mapping->list) {
        complete = add_operation(mapping, arguments, arguments, out, fault);
    } else {
        JSON_EACH_ELEMENT(element, list) {
            buf_add_string(out, element == list + 1 ? "" : ",");
            complete = complete && add_operation(mapping, arguments, element, out, fault);
        }
    }
    buf_add_char(out, ']');
    return complete;
}
