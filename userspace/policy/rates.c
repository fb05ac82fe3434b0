/* What is kept is the calls, by who made them and to what, and not the rules. So every rule on a
 * tool reads the same tally, and a reload that changes the rules changes nothing here. */
#include "policy/rates.h"

#include <ctype.h>

#include "base/timespec.h"
#include "policy/clients.h"
#include "policy/ledger.h"
#include "policy/tally.h"

#define MAX_LIMIT 1000000000
#define MAX_TALLY_BYTES (64 * MIB)
#define SWEEP_TALLIES 4096

struct limit {
    const char *text;
    uint64_t calls;
    uint64_t window_ns; /* 0: one client's lifetime */
    bool per_server;
};

struct limits {
    bool is_budget;
    struct limit *items;
    size_t count;
};

/* The calls to one target. A client's lifetime needs only `tally.total`. */
struct usage {
    struct tally tally;
    uint64_t last_call; /* its number on this node, since several rules may commit one call */
};

/* Reading */

static bool parse_window(const char *text, uint64_t *ns)
{
    static const char *const words[][2] = { { "sec", "1s" },    { "second", "1s" },
                                            { "minute", "1m" }, { "hour", "1h" },
                                            { "day", "1d" },    { "week", "7d" } };
    char counted[32];

    for (size_t i = 0; i < ARRAY_SIZE(words); i++)
        if (strcmp(text, words[i][0]) == 0)
            return parse_duration(words[i][1], ns);
    snprintf(counted, sizeof(counted), "%s%s", isdigit((uint8_t)text[0]) ? "" : "1", text);
    return parse_duration(counted, ns);
}

static int read_amount(const struct field *field, void *target)
{
    struct limit *limit = target;
    char *rest;

    limit->text = field->value->text;
    limit->calls = strtoull(limit->text, &rest, 10);
    if (limit->text[0] >= '1' && limit->text[0] <= '9' && limit->calls <= MAX_LIMIT &&
        (!*rest || (*rest == '/' && parse_window(rest + 1, &limit->window_ns))))
        return 0;
    return field_error(field, "'%s' takes 1 to %d calls in a time, such as 10/min or 100/5min",
                       field->name, MAX_LIMIT);
}

static int read_per(const struct field *field, void *limit)
{
    static const char *const words[] = { "identity", "server", NULL };
    struct setting word = { 0 };

    int r = field_read_word(field, words, &word);
    ((struct limit *)limit)->per_server = word.value == 2;
    return r;
}

static int read_limit(const struct field *field, void *target)
{
    static const struct key keys[] = { { "limit", read_amount }, { "per", read_per }, { 0 } };
    struct limit *limit = target;

    int r = field->value->kind == TREE_MAPPING ? field_read_mapping(field, keys, limit)
                                               : read_amount(field, limit);
    if (r < 0)
        return r;
    if (!limit->text)
        return field_error(field, "this '%s' has no 'limit'", field->name);
    if (!limit->window_ns && (limit->per_server || strcmp(field->name, "rate") == 0))
        return field_error(field, "this '%s' needs a time, such as %s/min or %s/day", field->name,
                           limit->text, limit->text);
    return 0;
}

static int read_limits(const struct field *field, bool is_budget, void **ret)
{
    struct limits *limits = *ret = arena_alloc(field->arena, 1, sizeof(*limits));
    void *items = NULL;
    if (!limits)
        return field_error(field, "out of memory");

    int r = field_read_items(field, sizeof(struct limit), read_limit, &items);
    *limits = (struct limits){ is_budget, items, field_item_count(field) };
    return r;
}

int rate_read(const struct field *field, void **ret)
{
    return read_limits(field, false, ret);
}

int budget_read(const struct field *field, void **ret)
{
    return read_limits(field, true, ret);
}

/* Finding what to count in */

/* A client can spell a URI in endless ways, so resources are counted by the rule's selector. */
static struct text counted_name(const struct call *call)
{
    const struct policy_server *layer;

    if (call->target.kind != TARGET_RESOURCE)
        return call->target.name;
    for (size_t i = 0; (layer = server_layer(call->server, i)); i++) {
        const struct rule_set *set = &layer->sets[TARGET_RESOURCE];
        for (size_t j = 0; j < set->count; j++)
            for (const struct guard *guard = set->rules[j].guards; guard; guard = guard->next)
                if (guard == call->guard)
                    return text_of(set->rules[j].selector.text);
    }
    return TEXT("");
}

/* The value of `key`, made of `size` zero bytes if it is absent and `has_room`. */
static void *ensure(struct table *table, uint64_t key, size_t size, bool has_room)
{
    void *found = table_get(table, TABLE_KEY(key));
    if (found || !has_room)
        return found;

    AUTO(freep) void *made = calloc(1, size);
    return made && table_put(table, TABLE_KEY(key), made) == 0 ? MOVE(made) : NULL;
}

/* A table of struct usage, by target. */
static struct table *account_for(const struct limit *limit, struct call *call)
{
    struct table *accounts = &call->ledger->accounts.table;

    if (!limit->window_ns) {
        struct client *client = client_of(call->ledger, call->session, call->now);
        return client ? &client->usage : NULL;
    }
    uint64_t key = limit->per_server ? table_hash(text_of(call->server->name)) : identity_key(call);
    return ensure(accounts, key, sizeof(struct table), accounts->count < RATES_MAX_TALLIES);
}

/* NULL if there is no room to count the call. */
static struct usage *usage_for(const struct limit *limit, struct call *call)
{
    struct ledger *ledger = call->ledger;
    struct table *account = account_for(limit, call);
    if (!account)
        return NULL;

    size_t before = account->count;
    uint64_t key = key_with_text(call->target.kind, text_of(call->server->name));
    struct usage *usage =
        ensure(account, key_with_text(key, counted_name(call)), sizeof(*usage),
               before < RATES_MAX_TARGETS && ledger->tally_count < RATES_MAX_TALLIES);
    ledger->tally_count += account->count - before;
    return usage;
}

/* Judging */

static bool reserve(struct ledger *ledger, struct tally *tally, struct moment now)
{
    size_t before = tally_bytes(tally);

    tally_reserve(tally, now.monotonic_ns, MAX_TALLY_BYTES - ledger->tally_bytes);
    ledger->tally_bytes += tally_bytes(tally) - before;
    return tally->capacity > 0;
}

#define NEVER UINT64_MAX

/* False if the call could not be counted. */
static bool find_wait(const struct limit *limit, struct call *call, uint64_t *wait_ns)
{
    struct usage *usage = usage_for(limit, call);

    if (!usage)
        return false;
    if (!limit->window_ns) {
        *wait_ns = usage->tally.total < limit->calls ? 0 : NEVER;
        return true;
    }
    *wait_ns = tally_wait_ns(&usage->tally, limit->calls, limit->window_ns, call->now.monotonic_ns);
    return usage->tally.capacity || reserve(call->ledger, &usage->tally, call->now);
}

static void refuse_over_limit(struct call *call, const char *rule, const struct limit *limit,
                              uint64_t wait_ns)
{
    AUTO(buf_free) struct buf reason = { 0 }, mend = { 0 };
    uint64_t wait_ms = 0;

    buf_printf(&reason, "the limit of %s %s is reached", limit->text,
               limit->per_server  ? "for all callers together"
               : limit->window_ns ? "for this caller"
                                  : "for one run of this client");
    if (wait_ns == NEVER)
        buf_add_string(&mend, "Waiting will not help. Do without this call, and tell the user.");
    else
        wait_ms = add_retry_advice(&mend, wait_ns);
    call_refuse(call, &(struct objection){ .rule = rule,
                                           .reason = buf_text(&reason),
                                           .mend = buf_text(&mend),
                                           .retry_after_ms = wait_ms });
}

void rates_check(const void *data, struct call *call)
{
    const struct limits *limits = data;
    const char *rule = limits->is_budget ? "rate.budget" : "rate.exceeded";
    const struct limit *slowest = NULL;
    uint64_t longest_ns = 0;
    bool countable = true;

    for (size_t i = 0; i < limits->count; i++) {
        uint64_t wait_ns = 0;
        countable &= find_wait(&limits->items[i], call, &wait_ns);
        if (wait_ns > longest_ns) {
            longest_ns = wait_ns;
            slowest = &limits->items[i];
        }
    }
    if (slowest)
        refuse_over_limit(call, rule, slowest, longest_ns);
    else if (!countable)
        call_refuse(call, &(struct objection){
                              .rule = rule,
                              .reason = TEXT("callgate has no room to count this call"),
                              .mend = TEXT("Try again later, and tell the user if this lasts.") });
}

void rates_commit(const void *data, struct call *call)
{
    const struct limits *limits = data;
    uint64_t number = call->ledger->calls_passed + 1;

    for (size_t i = 0; i < limits->count; i++) {
        struct usage *usage = usage_for(&limits->items[i], call);
        if (!usage || usage->last_call == number)
            continue;
        usage->last_call = number;
        if (!limits->items[i].window_ns)
            usage->tally.total++;
        else if (reserve(call->ledger, &usage->tally, call->now))
            tally_add(&usage->tally, call->now.monotonic_ns);
    }
}

/* Forgetting */

static void drop_usage(struct ledger *ledger, struct table *account, struct table_entry *entry)
{
    struct usage *usage = table_remove(account, key_of_entry(entry));

    ledger->tally_count--;
    ledger->tally_bytes -= tally_bytes(&usage->tally);
    tally_free(&usage->tally);
    free(usage);
}

void rates_empty_account(struct ledger *ledger, struct table *account)
{
    TABLE_EACH(entry, account)
        drop_usage(ledger, account, entry);
    table_free(account);
}

static void drop_account(struct ledger *ledger, struct table_entry *entry)
{
    rates_empty_account(ledger, entry->value);
    free(table_remove(&ledger->accounts.table, key_of_entry(entry)));
}

void rates_sweep(struct ledger *ledger, struct moment now)
{
    struct table_entry *owner;

    for (size_t work = 0; work < SWEEP_TALLIES && (owner = swept_table_next(&ledger->accounts));) {
        struct table *account = owner->value;
        work += 1 + account->count;
        TABLE_EACH(entry, account)
            if (tally_has_lapsed(&((struct usage *)entry->value)->tally, now.monotonic_ns))
                drop_usage(ledger, account, entry);
        if (account->count == 0)
            drop_account(ledger, owner);
    }
}

void rates_free(struct ledger *ledger)
{
    TABLE_EACH(entry, &ledger->accounts.table)
        drop_account(ledger, entry);
    table_free(&ledger->accounts.table);
}
