#include "audit/toolsets.h"

#include <errno.h>

#define MAX_BYTES (1024 * MIB)
#define MAX_VERSIONS 16 /* of the protocol, for one list */
#define DESCRIPTION_BYTES 400

int text_order(struct text a, struct text b)
{
    int order = a.len && b.len ? memcmp(a.ptr, b.ptr, MIN(a.len, b.len)) : 0;

    return order ? order : (a.len > b.len) - (a.len < b.len);
}

void toolsets_free(struct toolsets *sets)
{
    for (size_t i = 0; sets->all && i < sets->count; i++)
        if (!sets->all[i]->failure)
            grade_free(&sets->all[i]->grade);
    table_free(&sets->by_spelling);
    table_free(&sets->by_digest);
    arena_free(&sets->memory);
}

static bool keep(struct toolsets *sets, struct text text, struct text *ret)
{
    *ret = (struct text){ arena_copy(&sets->memory, text), text.len };
    return ret->ptr;
}

static struct text string_member(const struct json_node *object, const char *name,
                                 struct buf *scratch)
{
    const struct json_node *value = json_member(object, name);

    return json_is(value, JSON_KIND_STRING) ? json_decode(value, scratch) : TEXT("");
}

static int describe_tool(struct toolsets *sets, const struct json_node *definition,
                         struct listed_tool *tool)
{
    AUTO(buf_free) struct buf scratch = { 0 }, shortened = { 0 };

    if (!keep(sets, string_member(definition, "name", &scratch), &tool->name))
        return -ENOMEM;
    struct text description = string_member(definition, "description", &scratch);
    buf_add_text(&shortened, text_clip(description, DESCRIPTION_BYTES));
    buf_add_string(&shortened, shortened.len < description.len ? "\xe2\x80\xa6" : "");
    buf_clear(&scratch);
    json_add_canonical(&scratch, definition);
    if (scratch.failed || !keep(sets, buf_text(&shortened), &tool->description))
        return -ENOMEM;
    return digest_of(buf_text(&scratch), &tool->digest);
}

static int compare_tools(const void *left, const void *right)
{
    const struct listed_tool *a = left, *b = right;
    int order = text_order(a->name, b->name);

    return order ? order : strcmp(a->digest.text, b->digest.text);
}

static int describe_list(struct toolsets *sets, const struct json_node *array,
                         struct tool_list *list)
{
    AUTO(buf_free) struct buf digests = { 0 };

    list->tools = arena_alloc(&sets->memory, array->count + 1, sizeof(*list->tools));
    if (!list->tools)
        return -ENOMEM;
    JSON_EACH_ELEMENT(definition, array)
        if (describe_tool(sets, definition, &list->tools[list->count++]) < 0)
            return -ENOMEM;
    qsort(list->tools, list->count, sizeof(*list->tools), compare_tools);
    for (size_t i = 0; i < list->count; i++)
        buf_add_string(&digests, list->tools[i].digest.text);
    return digests.failed ? -ENOMEM : digest_of(buf_text(&digests), &list->digest);
}

int toolsets_find_list(struct toolsets *sets, const struct json_node *array, struct tool_list **ret)
{
    struct text spelling = json_source(array);
    struct tool_list *list = table_get(&sets->by_spelling, spelling);

    if (list) {
        *ret = list;
        return 0;
    }
    if (sets->bytes + sets->memory.total + spelling.len > MAX_BYTES)
        return -E2BIG;
    list = arena_alloc(&sets->memory, 1, sizeof(*list));
    if (!list || describe_list(sets, array, list) < 0)
        return -ENOMEM;

    struct tool_list *same = table_get(&sets->by_digest, text_of(list->digest.text));
    if (table_put(&sets->by_spelling, spelling, same ? same : list) < 0 ||
        (!same && table_put(&sets->by_digest, text_of(list->digest.text), list) < 0))
        return -ENOMEM;
    sets->bytes += spelling.len;
    *ret = same ? same : list;
    /* Which spelling is graded must not depend on which agent answered first. */
    if (!same || text_order(spelling, same->json) < 0)
        (*ret)->json = (struct text){ sets->by_spelling.last->key, spelling.len };
    return 0;
}

int toolsets_find(struct toolsets *sets, struct tool_list *list, struct text protocol_version,
                  struct toolset **ret)
{
    struct toolset *set = list->toolsets;
    size_t versions = 0;

    for (; set && !text_equal(set->protocol_version, protocol_version); set = set->next)
        versions++;
    if (!set) {
        if (versions == MAX_VERSIONS)
            return -E2BIG;
        set = arena_alloc(&sets->memory, 1, sizeof(*set));
        if (!set || !keep(sets, protocol_version, &set->protocol_version))
            return -ENOMEM;
        set->list = list;
        set->failure = "not graded yet";
        set->next = list->toolsets;
        list->toolsets = set;
        sets->count++;
    }
    *ret = set;
    return 0;
}

static int compare_toolsets(const void *left, const void *right)
{
    const struct toolset *a = *(struct toolset *const *)left, *b = *(struct toolset *const *)right;
    int order = strcmp(a->list->digest.text, b->list->digest.text);

    return order ? order : text_order(a->protocol_version, b->protocol_version);
}

int toolsets_grade(struct toolsets *sets)
{
    size_t count = 0;

    sets->all = arena_alloc(&sets->memory, sets->count + 1, sizeof(*sets->all));
    if (!sets->all)
        return -ENOMEM;
    TABLE_EACH(entry, &sets->by_digest)
        for (struct toolset *set = ((struct tool_list *)entry->value)->toolsets; set;
             set = set->next)
            sets->all[count++] = set;
    qsort(sets->all, count, sizeof(*sets->all), compare_toolsets);

    for (size_t i = 0; i < count; i++) {
        AUTO(buf_free) struct buf why = { 0 };
        struct toolset *set = sets->all[i];
        set->index = i;
        if (grade_definitions(set->list->json, set->protocol_version, &set->grade, &why) == 0) {
            set->failure = NULL;
            continue;
        }
        const char *failure = arena_copy(&sets->memory, buf_text(&why));
        if (!failure)
            return -ENOMEM;
        set->failure = failure;
        set->grade = (struct grade){ 0 };
    }
    return 0;
}

const struct listed_tool *tool_list_find(const struct tool_list *list, struct text name)
{
    size_t low = 0;

    for (size_t high = list->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (text_order(list->tools[middle].name, name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low < list->count && text_equal(list->tools[low].name, name) ? &list->tools[low] : NULL;
}

void tool_list_compare(const struct tool_list *base, const struct tool_list *list,
                       void (*visit)(void *context, struct text tool, const char *change),
                       void *context)
{
    const struct listed_tool *old = base->tools, *old_end = old + base->count;
    const struct listed_tool *new = list->tools, *new_end = new + list->count;

    while (old < old_end || new < new_end) {
        int order = old == old_end ? 1 : new == new_end ? -1 : text_order(old->name, new->name);
        if (order < 0)
            visit(context, old->name, "removed");
        else if (order > 0)
            visit(context, new->name, "added");
        else if (strcmp(old->digest.text, new->digest.text) != 0)
            visit(context, new->name, "changed");
        old += order <= 0;
        new += order >= 0;
    }
}
