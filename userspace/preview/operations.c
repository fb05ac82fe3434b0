#include "preview/operations.h"

#include "preview/diff.h"

#define MAX_FIELDS 3
#define MAX_OPERATIONS (4 * PREVIEW_MAX_FILES)
#define MAX_NESTING 8

static int run_write(struct draft *draft, const struct text *fields)
{
    struct change *change = NULL;

    return draft_touch(draft, fields[0], &change) ?: draft_write(draft, change, fields[1]);
}

static int run_edit(struct draft *draft, const struct text *fields)
{
    struct change *change = NULL;

    return draft_touch(draft, fields[0], &change)
               ?: draft_edit(draft, change, fields[1], fields[2]);
}

static int run_move(struct draft *draft, const struct text *fields)
{
    struct change *from = NULL, *to = NULL;

    int r = draft_touch(draft, fields[0], &from) ?: draft_touch(draft, fields[1], &to);
    return r ?: draft_move(draft, from, to);
}

static int run_delete(struct draft *draft, const struct text *fields)
{
    struct change *change = NULL;

    return draft_touch(draft, fields[0], &change) ?: draft_delete(draft, change);
}

static int run_mkdir(struct draft *draft, const struct text *fields)
{
    return draft_make_directory(draft, fields[0]);
}

static int run_patch(struct draft *draft, const struct text *fields)
{
    return diff_apply(draft, fields[0]);
}

static const struct operation {
    const char *name;
    int (*run)(struct draft *draft, const struct text *fields);
    const char *fields[MAX_FIELDS];
} operations[] = {
    { "write", run_write, { "path", "content" } },
    { "edit", run_edit, { "path", "old", "new" } },
    { "move", run_move, { "path", "to" } },
    { "delete", run_delete, { "path" } },
    { "mkdir", run_mkdir, { "path" } },
    { "patch", run_patch, { "diff" } },
};

struct scratches {
    struct buf bufs[MAX_FIELDS];
};

static void scratches_free(struct scratches *scratches)
{
    for (size_t i = 0; i < MAX_FIELDS; i++)
        buf_free(&scratches->bufs[i]);
}

/* The scanner has checked the rest, so only an escape can have made one. */
static bool has_lone_surrogate(struct text text)
{
    for (size_t i = 0; i + 1 < text.len; i++)
        if ((uint8_t)text.ptr[i] == 0xed && (uint8_t)text.ptr[i + 1] >= 0xa0)
            return true;
    return false;
}

static int run(struct draft *draft, const struct operation *operation,
               const struct json_node *object, size_t number)
{
    AUTO(scratches_free) struct scratches scratches = { 0 };
    struct text fields[MAX_FIELDS] = { 0 };
    size_t count = 0;

    for (; count < MAX_FIELDS && operation->fields[count]; count++) {
        const char *name = operation->fields[count];
        const struct json_node *value = json_member(object, name);
        if (!json_is(value, JSON_KIND_STRING))
            return refuse(draft->outcome, REFUSAL_MALFORMED,
                          "operation %zu (%s) needs the string '%s'", number, operation->name,
                          name);
        fields[count] = json_decode(value, &scratches.bufs[count]);
        if (scratches.bufs[count].failed)
            return refuse_for_memory(draft->outcome);
        if (has_lone_surrogate(fields[count]))
            return refuse(draft->outcome, REFUSAL_MALFORMED,
                          "'%s' of operation %zu has a lone surrogate", name, number);
    }
    if (object->count != count + 1)
        return refuse(draft->outcome, REFUSAL_MALFORMED,
                      "operation %zu has a member that '%s' does not take", number,
                      operation->name);
    return operation->run(draft, fields);
}

static int run_one(struct draft *draft, const struct json_node *object, size_t number)
{
    for (size_t i = 0; i < ARRAY_SIZE(operations); i++)
        if (json_decodes_to(json_member(object, "op"), text_of(operations[i].name)))
            return run(draft, &operations[i], object, number);
    return refuse(draft->outcome, REFUSAL_MALFORMED,
                  "operation %zu needs an 'op' of write, edit, move, delete, mkdir or patch",
                  number);
}

static int run_list(struct draft *draft, struct text text)
{
    AUTO(json_doc_free) struct json_doc doc = { 0 };
    struct json_failure failure;
    size_t number = 0;

    const struct json_node *list = json_scan(&doc, text, MAX_NESTING, &failure);
    if (!list)
        return refuse(draft->outcome, REFUSAL_MALFORMED, "the list is not JSON: %s at byte %zu",
                      failure.reason, failure.offset);
    if (list->kind != JSON_KIND_ARRAY || list->count == 0 || list->count > MAX_OPERATIONS)
        return refuse(draft->outcome, REFUSAL_MALFORMED, "expected a list of 1 to %d operations",
                      MAX_OPERATIONS);
    JSON_EACH_ELEMENT(object, list)
        if (run_one(draft, object, ++number) < 0)
            return REFUSED;
    return 0;
}

int operations_apply(struct draft *draft, struct text proposal)
{
    struct text rest = text_skip_bom(proposal);

    if (proposal.len > PREVIEW_MAX_BYTES)
        return refuse(draft->outcome, REFUSAL_SIZE, "the proposal is over %zu MiB",
                      PREVIEW_MAX_BYTES / MIB);
    proposal = rest;
    while (rest.len && rest.ptr[0] && strchr(" \t\r\n", rest.ptr[0]))
        rest = text_skip(rest, 1);
    if (rest.len && (rest.ptr[0] == '[' || rest.ptr[0] == '{'))
        return run_list(draft, proposal);
    return diff_apply(draft, proposal);
}
