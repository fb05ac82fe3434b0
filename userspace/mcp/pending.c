#include "mcp/pending.h"

#include <float.h>
#include <math.h>

#include "mcp/catalog.h"

/* Ids that a server may not give back intact all share a key of their type. */
#define KEY_OF_FRAGILE_NUMBER 1
#define KEY_OF_FRAGILE_STRING 2
#define LARGEST_EXACT_DOUBLE 9007199254740991.0

struct waiters {
    uint64_t count;
    uint64_t page;
    bool given_up;
};

/* A lone surrogate, or the replacement character that many parsers turn one into. */
static bool is_fragile_string(struct text string)
{
    while (string.len) {
        uint32_t c;
        size_t len = utf8_decode(string, &c);
        if (len == 0 || c == 0xfffd)
            return true;
        string = text_skip(string, len);
    }
    return false;
}

/* Most ids are a few digits, for which strtod() costs as much as validating the call. */
static double read_number(struct text spelling, struct buf *scratch)
{
    int64_t value = 0;
    size_t len = 0;

    while (len < MIN(spelling.len, DBL_DIG) && spelling.ptr[len] >= '0' && spelling.ptr[len] <= '9')
        value = value * 10 + (spelling.ptr[len++] - '0');
    if (len == spelling.len)
        return (double)value;
    buf_clear(scratch);
    buf_add_text(scratch, spelling);
    return strtod(buf_string(scratch), NULL);
}

uint64_t pending_key(const struct json_node *id, struct buf *scratch)
{
    if (json_is(id, JSON_KIND_STRING)) {
        struct text string = json_decode(id, scratch);
        return is_fragile_string(string) ? KEY_OF_FRAGILE_STRING
                                         : table_hash(string) | UINT64_C(1) << 63;
    }
    /* JavaScript writes a number beyond its range as null. */
    if (!json_is(id, JSON_KIND_NUMBER))
        return KEY_OF_FRAGILE_NUMBER;

    double number = read_number(json_source(id), scratch);
    if (fabs(number) > LARGEST_EXACT_DOUBLE)
        return KEY_OF_FRAGILE_NUMBER;
    return (uint64_t)((int64_t)number + (INT64_C(1) << 62));
}

static void free_waiters(struct table *table)
{
    TABLE_EACH(entry, table)
        free(entry->value);
    table_free(table);
}

void pending_free(struct pending *pending)
{
    free_waiters(&pending->lists);
    free_waiters(&pending->foreign);
}

/* The key's entry, made if need be. NULL if there is no room. */
static struct waiters *ensure_waiters(struct table *table, uint64_t key)
{
    struct waiters *waiters = table_get(table, TABLE_KEY(key));

    if (waiters || table->count == PENDING_MAX_IDS)
        return waiters;
    waiters = calloc(1, sizeof(*waiters));
    if (waiters && table_put(table, TABLE_KEY(key), waiters) == 0)
        return waiters;
    free(waiters);
    return NULL;
}

void pending_add_ordinary(struct pending *pending, uint64_t key)
{
    pending->recent[pending->next_recent++ % PENDING_MAX_RECENT] = key;
}

void pending_add_foreign(struct pending *pending, uint64_t key)
{
    struct waiters *waiters = ensure_waiters(&pending->foreign, key);
    if (waiters)
        waiters->count++;
}

void pending_add_list(struct pending *pending, uint64_t key, uint64_t page)
{
    if (pending->lists.count == PENDING_MAX_IDS)
        pending_prune_lists(pending);
    struct waiters *waiters = ensure_waiters(&pending->lists, key);
    if (!waiters) {
        pending->untracked_lists++;
        return;
    }
    if (waiters->given_up)
        *waiters = (struct waiters){ 0 };
    /* With one id for two pages, there is no telling which answer is which. */
    waiters->page = waiters->count == 0 || waiters->page == page ? page : PAGE_UNKNOWN;
    pending->awaited_lists += waiters->count++ == 0;
}

bool pending_take_ordinary(struct pending *pending, uint64_t key)
{
    for (size_t age = 1; age <= PENDING_MAX_RECENT; age++) {
        uint64_t *slot = &pending->recent[(pending->next_recent - age) % PENDING_MAX_RECENT];
        if (*slot == key) {
            *slot = 0;
            return true;
        }
    }
    return false;
}

bool pending_take_foreign(struct pending *pending, uint64_t key)
{
    struct waiters *waiters = table_get(&pending->foreign, TABLE_KEY(key));

    if (!waiters)
        return false;
    if (--waiters->count == 0)
        free(table_remove(&pending->foreign, TABLE_KEY(key)));
    return true;
}

bool pending_take_list(struct pending *pending, uint64_t key, uint64_t *page)
{
    struct waiters *waiters = table_get(&pending->lists, TABLE_KEY(key));

    if (!waiters) {
        if (pending->untracked_lists == 0)
            return false;
        pending->untracked_lists--;
        *page = PAGE_UNKNOWN;
        return true;
    }
    *page = waiters->page;
    if (--waiters->count == 0) {
        pending->awaited_lists -= !waiters->given_up;
        free(table_remove(&pending->lists, TABLE_KEY(key)));
    }
    return true;
}

bool pending_has_ordinary(const struct pending *pending)
{
    for (size_t i = 0; i < PENDING_MAX_RECENT; i++)
        if (pending->recent[i])
            return true;
    return false;
}

bool pending_has_foreign(const struct pending *pending, uint64_t key)
{
    return table_get(&pending->foreign, TABLE_KEY(key)) != NULL;
}

bool pending_give_up_list(struct pending *pending, uint64_t key)
{
    struct waiters *waiters = table_get(&pending->lists, TABLE_KEY(key));

    if (!waiters || waiters->given_up)
        return false;
    waiters->given_up = true;
    pending->awaited_lists--;
    return true;
}

void pending_give_up_lists(struct pending *pending)
{
    TABLE_EACH(entry, &pending->lists)
        ((struct waiters *)entry->value)->given_up = true;
    pending->awaited_lists = 0;
}

void pending_prune_lists(struct pending *pending)
{
    if (pending->lists.count == pending->awaited_lists)
        return;
    TABLE_EACH(entry, &pending->lists)
        if (((struct waiters *)entry->value)->given_up)
            free(table_remove(&pending->lists, (struct text){ entry->key, entry->key_len }));
}
