#include "policy/views.h"

#define MAX_VIEWS 8192
#define MAX_TOOLS 262144 /* in all but the newest view */

struct view {
    struct table versions; /* from the hash of a name to that of its definition */
    bool complete;
};

static void *version_of(const struct contract *contract)
{
    return (void *)(uintptr_t)(table_hash(text_of(contract->hash.text)) | 1);
}

static void *version_in(const struct view *view, struct text name)
{
    uint64_t key = table_hash(name);
    return view ? table_get(&view->versions, TABLE_KEY(key)) : NULL;
}

static void drop_oldest(struct views *views)
{
    const struct table_entry *oldest = views->by_key.first;
    struct view *view = table_remove(&views->by_key, (struct text){ oldest->key, oldest->key_len });

    views->tool_count -= view->versions.count;
    table_free(&view->versions);
    free(view);
}

void views_free(struct views *views)
{
    while (views->by_key.first)
        drop_oldest(views);
    table_free(&views->by_key);
}

/* It becomes the newest. */
static struct view *take_view(struct views *views, uint64_t key)
{
    struct view *view = table_remove(&views->by_key, TABLE_KEY(key)) ?: calloc(1, sizeof(*view));

    while (views->by_key.first &&
           (views->by_key.count >= MAX_VIEWS || views->tool_count > MAX_TOOLS))
        drop_oldest(views);
    if (!view || table_put(&views->by_key, TABLE_KEY(key), view) == 0)
        return view;
    views->tool_count -= view->versions.count;
    table_free(&view->versions);
    free(view);
    return NULL;
}

void views_observe(struct views *views, uint64_t key, const struct catalog *catalog)
{
    if (!catalog->published && catalog->contracts.by_name.count == 0)
        return;
    struct view *view = take_view(views, key);
    if (!view || view->complete)
        return;
    TABLE_EACH(entry, &catalog->contracts.by_name) {
        const struct contract *contract = entry->value;
        uint64_t name = table_hash(contract->name);
        if (view->versions.count < MAX_TOOLS && !table_get(&view->versions, TABLE_KEY(name)))
            views->tool_count +=
                table_put(&view->versions, TABLE_KEY(name), version_of(contract)) == 0;
    }
    view->complete = catalog->published;
}

bool views_accept(const struct views *views, uint64_t key, const struct contract *contract)
{
    return version_in(table_get(&views->by_key, TABLE_KEY(key)), contract->name) ==
           version_of(contract);
}

bool views_rule_out(const struct views *views, uint64_t key, struct text name)
{
    const struct view *view = table_get(&views->by_key, TABLE_KEY(key));
    return view && view->complete && !version_in(view, name);
}
