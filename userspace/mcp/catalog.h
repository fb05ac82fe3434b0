/* The contracts that one server has published, put together from pages of tools/list. */
#pragma once

#include "mcp/contract.h"

/* Which page a tools/list asked for. Any other value is the hash of a cursor. */
#define PAGE_FIRST UINT64_C(0)
#define PAGE_UNKNOWN UINT64_C(1)

/* `cursor` may be NULL. */
uint64_t page_of_cursor(const struct json_node *cursor, struct buf *scratch);

/* All zeroes is a server that has published nothing. */
struct catalog {
    struct contract_set contracts;
    bool published; /* a listing has been followed from its first page to its last */
    bool current;   /* and nothing since suggests that the server has other tools */

    struct {
        bool open;
        bool outdated; /* the tools changed between two of its pages */
        uint64_t next_page;
        struct table names; /* of its tools so far, while it is open */
    } listing;
};

void catalog_free(struct catalog *catalog);

enum {
    CATALOG_CHANGED = 1 << 0,
    CATALOG_PAGE_UNREADABLE = 1 << 1, /* in part or whole */
};

/* Takes the result of a tools/list, whose `tools` is an array. Returns a set of the above. */
unsigned catalog_take_page(struct catalog *catalog, uint64_t page, const struct json_node *result,
                           const struct mcp_limits *limits);

/* The server may now have tools that we do not know. Returns CATALOG_CHANGED or 0. */
unsigned catalog_outdate(struct catalog *catalog);

/* Adds the members of a JSON object that catalog_restore() reads. */
void catalog_save(const struct catalog *catalog, struct buf *out);

/* Returns 0, or a negative errno with nothing changed. */
int catalog_restore(struct catalog *catalog, const struct json_node *saved,
                    const struct mcp_limits *limits);
