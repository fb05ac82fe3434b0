/* A client carries a mark for each selector that one of its calls has matched. Marks are keyed by
 * the selector's text, so they hold across a reload. */
#include "policy/order.h"

#include "policy/clients.h"
#include "policy/grammar.h"

#define MAX_MARKS 4096

struct order {
    struct target_selector *selectors;
    size_t count;
};

/* A selector that calls are compared with as they pass. */
struct watch {
    struct watch *next;
    const struct target_selector *selector;
    const char *entry; /* for `after`, the only one whose tools count; NULL for `not_after` */
    uint64_t mark;
};

static uint64_t mark_of(const struct target_selector *selector, const char *entry)
{
    return key_with_text(table_hash(text_of(entry)), text_of(selector->text));
}

static int read_one_selector(const struct field *field, void *selector)
{
    int r = field_expect(field, TREE_SCALAR);
    return r < 0 ? r : read_target_selector(field, field->value->text, selector);
}

int order_read(const struct field *field, void **ret)
{
    struct order *order = *ret = arena_alloc(field->arena, 1, sizeof(*order));
    void *selectors = NULL;
    if (!order)
        return field_error(field, "out of memory");

    int r = field_read_items(field, sizeof(struct target_selector), read_one_selector, &selectors);
    *order = (struct order){ selectors, field_item_count(field) };
    return r;
}

static bool add_watch(struct policy *policy, const struct target_selector *selector,
                      const char *entry)
{
    struct history_settings *settings = history_settings_of(policy);
    uint64_t mark = mark_of(selector, entry);
    if (!settings)
        return false;

    for (const struct watch *watch = settings->watches; watch; watch = watch->next)
        if (watch->mark == mark)
            return true;
    struct watch *watch = arena_alloc(&policy->arena, 1, sizeof(*watch));
    if (!watch)
        return false;
    *watch = (struct watch){ settings->watches, selector, entry, mark };
    settings->watches = watch;
    return true;
}

static bool any_entry_defines(const struct policy *policy, const char *tag)
{
    for (size_t i = 0; i < policy->server_count; i++)
        if (server_defines_tag(&policy->servers[i], tag))
            return true;
    return false;
}

static int verify(const struct guard *guard, struct policy *policy,
                  const struct policy_server *server, const char *entry)
{
    const struct order *order = guard->data;

    for (size_t i = 0; i < order->count; i++) {
        const char *tag = order->selectors[i].tag;
        /* A preset may name a tag that it leaves for the operator to define. */
        if (tag && !guard->preset && !server_defines_tag(server, tag) &&
            (entry || !any_entry_defines(policy, tag)))
            return tree_error(guard->path, guard->line, "'tag:%s' can never match: %s", tag,
                              entry ? "this entry does not define it" : "no entry defines it");
        if (!add_watch(policy, &order->selectors[i], entry))
            return tree_error(guard->path, guard->line, "out of memory");
    }
    return clients_verify_affinity(guard, server, guard->kind->key);
}

int after_verify(const struct guard *guard, struct policy *policy, struct policy_server *server)
{
    return verify(guard, policy, server, server->name);
}

int not_after_verify(const struct guard *guard, struct policy *policy, struct policy_server *server)
{
    return verify(guard, policy, server, NULL);
}

static const struct target_selector *find_marked(const struct order *order, struct call *call,
                                                 const char *entry)
{
    const struct client *client = client_find(call->ledger, call->session);

    for (size_t i = 0; client && i < order->count; i++) {
        uint64_t mark = mark_of(&order->selectors[i], entry);
        if (table_get(&client->marks, TABLE_KEY(mark)))
            return &order->selectors[i];
    }
    return NULL;
}

void after_check(const void *data, struct call *call)
{
    AUTO(buf_free) struct buf reason = { 0 };
    const struct order *order = data;

    if (clients_check_affinity(call, "after") || find_marked(order, call, call->server->name))
        return;
    buf_add_string(&reason, "this client has not yet called");
    for (size_t i = 0; i < order->count; i++)
        buf_printf(&reason, "%s '%s'", i ? " or" : "", order->selectors[i].text);
    call_refuse(call, &(struct objection){ .rule = "order.missing",
                                           .reason = buf_text(&reason),
                                           .mend = TEXT("Make that call first, then this one.") });
}

void not_after_check(const void *data, struct call *call)
{
    AUTO(buf_free) struct buf reason = { 0 };
    const struct target_selector *earlier = find_marked(data, call, NULL);

    if (clients_check_affinity(call, "not_after") || !earlier)
        return;
    buf_printf(&reason, "it is not allowed after '%s', which this client has called",
               earlier->text);
    call_refuse(call, &(struct objection){
                          .rule = "order.forbidden",
                          .reason = buf_text(&reason),
                          .mend = TEXT("Do without this call, and tell the user; it stays refused "
                                       "for as long as this client runs.") });
}

static bool watch_sees(const struct watch *watch, const struct call *call)
{
    if (watch->entry &&
        (call->target.kind != TARGET_TOOL || strcmp(watch->entry, call->server->name) != 0))
        return false;
    return target_selector_rank(watch->selector, call->server, &call->target) > 0;
}

static bool set_mark(struct call *call, uint64_t mark)
{
    struct client *client = client_of(call->ledger, call->session, call->now);

    return client && (table_get(&client->marks, TABLE_KEY(mark)) ||
                      (client->marks.count < MAX_MARKS &&
                       table_put(&client->marks, TABLE_KEY(mark), client) == 0));
}

void order_note_call(struct call *call)
{
    const struct history_settings *settings = call->policy->history;

    for (const struct watch *watch = settings ? settings->watches : NULL; watch;
         watch = watch->next)
        if (watch_sees(watch, call) && !set_mark(call, watch->mark) && !watch->entry)
            call_refuse(call,
                        &(struct objection){
                            .rule = "order.forbidden",
                            .reason = TEXT("callgate has no room to remember this call"),
                            .mend = TEXT("Try again later, and tell the user if this lasts.") });
}
