#include "mcp/catalog.h"

#include <errno.h>

uint64_t page_of_cursor(const struct json_node *cursor, struct buf *scratch)
{
    if (!cursor || json_is(cursor, JSON_KIND_NULL))
        return PAGE_FIRST;
    if (!json_is(cursor, JSON_KIND_STRING))
        return PAGE_UNKNOWN;
    return table_hash(json_decode(cursor, scratch)) | UINT64_C(1) << 63;
}

/* Until a listing ends, its tools are kept beside those of the one before. */
static size_t max_contracts(const struct mcp_limits *limits)
{
    return 2 * limits->tools;
}

void catalog_free(struct catalog *catalog)
{
    contract_set_free(&catalog->contracts);
    table_free(&catalog->listing.names);
}

static void open_listing(struct catalog *catalog)
{
    catalog->listing.open = true;
    catalog->listing.outdated = false;
    catalog->listing.next_page = PAGE_FIRST;
    table_free(&catalog->listing.names);
}

static unsigned finish_listing(struct catalog *catalog)
{
    bool current = !catalog->listing.outdated;
    bool changed = !catalog->published || catalog->current != current;

    TABLE_EACH(entry, &catalog->contracts.by_name) {
        struct contract *contract = entry->value;
        if (!table_get(&catalog->listing.names, contract->name)) {
            contract_set_remove(&catalog->contracts, contract);
            changed = true;
        }
    }
    table_free(&catalog->listing.names);
    catalog->listing.open = false;
    catalog->published = true;
    catalog->current = current;
    return changed ? CATALOG_CHANGED : 0;
}

static unsigned take_tools(struct catalog *catalog, const struct json_node *tools, bool in_listing,
                           const struct mcp_limits *limits)
{
    size_t stray_count = 0;
    struct table *listed = &catalog->listing.names;
    unsigned news = 0;

    JSON_EACH_ELEMENT(definition, tools) {
        if ((in_listing ? listed->count : stray_count) == limits->tools)
            return news | CATALOG_PAGE_UNREADABLE;
        struct contract *contract;
        int r = contract_set_put(&catalog->contracts, definition, max_contracts(limits), &contract);
        if (r < 0) {
            news |= CATALOG_PAGE_UNREADABLE;
            continue;
        }
        if (r != CONTRACT_SAME)
            news |= CATALOG_CHANGED;
        if (!in_listing)
            stray_count++;
        else if (table_put(listed, contract->name, catalog) < 0)
            news |= CATALOG_PAGE_UNREADABLE;
    }
    return news;
}

unsigned catalog_take_page(struct catalog *catalog, uint64_t page, const struct json_node *result,
                           const struct mcp_limits *limits)
{
    AUTO(buf_free) struct buf scratch = { 0 };
    uint64_t next_page = page_of_cursor(json_member(result, "nextCursor"), &scratch);

    if (page == PAGE_FIRST)
        open_listing(catalog);
    bool in_listing =
        catalog->listing.open && page != PAGE_UNKNOWN && page == catalog->listing.next_page;

    unsigned news = take_tools(catalog, json_member(result, "tools"), in_listing, limits);
    if (next_page == PAGE_UNKNOWN)
        news |= CATALOG_PAGE_UNREADABLE;
    if (news & CATALOG_PAGE_UNREADABLE)
        news |= catalog_outdate(catalog);
    if (!in_listing)
        return news;
    catalog->listing.next_page = next_page;
    return next_page == PAGE_FIRST ? news | finish_listing(catalog) : news;
}

unsigned catalog_outdate(struct catalog *catalog)
{
    bool changed = catalog->current;

    catalog->current = false;
    catalog->listing.outdated = true;
    return changed ? CATALOG_CHANGED : 0;
}

void catalog_save(const struct catalog *catalog, struct buf *out)
{
    buf_printf(out, "\"published\":%s,\"current\":%s,\"tools\":[",
               catalog->published ? "true" : "false", catalog->current ? "true" : "false");
    TABLE_EACH(entry, &catalog->contracts.by_name) {
        const struct contract *contract = entry->value;
        buf_add_text(out, contract->definition);
        if (entry->next)
            buf_add_char(out, ',');
    }
    buf_add_char(out, ']');
}

int catalog_restore(struct catalog *catalog, const struct json_node *saved,
                    const struct mcp_limits *limits)
{
    const struct json_node *tools = json_member(saved, "tools");
    struct catalog restored = { 0 };

    if (!json_is(tools, JSON_KIND_ARRAY))
        return -EINVAL;
    JSON_EACH_ELEMENT(definition, tools) {
        struct contract *contract;
        int r = contract_set_put(&restored.contracts, definition, max_contracts(limits), &contract);
        if (r < 0) {
            contract_set_free(&restored.contracts);
            return r;
        }
    }
    restored.published = json_is(json_member(saved, "published"), JSON_KIND_TRUE);
    restored.current = restored.published && json_is(json_member(saved, "current"), JSON_KIND_TRUE);
    catalog_free(catalog);
    *catalog = restored;
    return 0;
}
