/* Puts a fleet in an order that does not depend on which agent answered first, and sums it up. */
#include <errno.h>

#include "audit/fleet.h"

#define QUALIFIERS 5
#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))
#define ITEM(type, slot) (*(const type *const *)(slot))

const char *const difference_names[] = {
    "tools", "protocol_version", "image", "entry", "mode", "tls", NULL,
};

static int first_difference(const int *orders, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (orders[i])
            return orders[i];
    return 0;
}

static int compare_replicas(const void *left, const void *right)
{
    const struct replica *a = ITEM(struct replica, left), *b = ITEM(struct replica, right);
    const int orders[] = {
        strverscmp(a->source->node.ptr ?: "", b->source->node.ptr ?: ""),
        ORDER(a->source->index, b->source->index),
        text_order(a->pod, b->pod),
        ORDER(a->pid, b->pid),
        text_order(a->address, b->address),
    };

    return first_difference(orders, ARRAY_SIZE(orders));
}

static size_t toolset_rank(const struct traits *traits)
{
    return traits->toolset ? traits->toolset->index : SIZE_MAX;
}

static int compare_variants(const void *left, const void *right)
{
    const struct variant *a = ITEM(struct variant, left), *b = ITEM(struct variant, right);
    const int orders[] = {
        ORDER(a->traits.ended, b->traits.ended),
        ORDER(b->replica_count, a->replica_count),
        ORDER(toolset_rank(&a->traits), toolset_rank(&b->traits)),
        text_order(a->traits.protocol_version, b->traits.protocol_version),
        text_order(a->traits.image, b->traits.image),
        text_order(a->traits.entry, b->traits.entry),
        text_order(a->traits.mode, b->traits.mode),
        ORDER(a->traits.unnamed, b->traits.unnamed),
        ORDER(a->traits.tls, b->traits.tls),
    };

    return first_difference(orders, ARRAY_SIZE(orders));
}

static int score_of(const struct fleet_server *server)
{
    return server->worst ? (int)server->worst->grade.score : -1;
}

static size_t source_rank(const struct place *place)
{
    return place->source ? place->source->index : SIZE_MAX;
}

static int compare_servers(const void *left, const void *right)
{
    const struct fleet_server *a = ITEM(struct fleet_server, left);
    const struct fleet_server *b = ITEM(struct fleet_server, right);
    const int orders[] = {
        ORDER(!a->worst, !b->worst),
        ORDER(score_of(a), score_of(b)),
        text_order(a->name, b->name),
        text_order(a->place.namespace, b->place.namespace),
        text_order(a->place.owner, b->place.owner),
        text_order(a->place.container, b->place.container),
        text_order(a->place.program, b->place.program),
        text_order(a->place.transport, b->place.transport),
        ORDER(source_rank(&a->place), source_rank(&b->place)),
    };

    return first_difference(orders, ARRAY_SIZE(orders));
}

#define SORT_LIST(fleet, head, compare)                                                            \
    do {                                                                                           \
        size_t count_ = 0;                                                                         \
        for (__auto_type item_ = (head); item_; item_ = item_->next)                               \
            count_++;                                                                              \
        __typeof__(head) *items_ = fleet_alloc(fleet, count_, sizeof(*items_));                    \
        for (size_t i_ = 0; items_ && (head); (head) = (head)->next)                               \
            items_[i_++] = (head);                                                                 \
        if (items_)                                                                                \
            qsort(items_, count_, sizeof(*items_), compare);                                       \
        while (items_ && count_--) {                                                               \
            items_[count_]->next = (head);                                                         \
            (head) = items_[count_];                                                               \
        }                                                                                          \
    } while (0)

static void add_counts(struct fleet *fleet, struct count **sum, const struct count *list)
{
    for (; list; list = list->next)
        fleet_count(fleet, sum, list->name, list->kind, list->count);
}

static void add_calls(struct fleet *fleet, struct calls *sum, const struct calls *calls,
                      bool superseded)
{
    sum->allowed = add_saturating(sum->allowed, calls->allowed);
    sum->refused = add_saturating(sum->refused, calls->refused);
    sum->would_refuse = add_saturating(sum->would_refuse, calls->would_refuse);
    add_counts(fleet, &sum->rules, calls->rules);
    add_counts(fleet, &sum->not_covered, calls->not_covered);
    if (!superseded)
        add_counts(fleet, &sum->drift, calls->drift);
}

/* What is unknown differs from nothing. `known` takes the first value that is known. */
static bool conflicts(struct text *known, struct text value)
{
    if (!known->len)
        *known = value;
    return value.len && value.ptr != known->ptr;
}

struct comparison {
    struct fleet *fleet;
    struct variant *variant;
};

static void note_change(void *context, struct text tool, const char *change)
{
    struct comparison *comparison = context;
    struct fleet *fleet = comparison->fleet;

    fleet_count(fleet, &comparison->variant->changes, fleet_keep(fleet, tool),
                fleet_keep(fleet, text_of(change)), 1);
}

static unsigned find_differences(struct fleet *fleet, struct traits *usual, struct variant *variant)
{
    const struct traits *traits = &variant->traits;
    unsigned differences = 0;

    if (!usual->toolset)
        usual->toolset = traits->toolset;
    if (traits->toolset && traits->toolset->list != usual->toolset->list) {
        differences |= DIFFERS_IN_TOOLS;
        tool_list_compare(usual->toolset->list, traits->toolset->list, note_change,
                          &(struct comparison){ fleet, variant });
    }
    if (conflicts(&usual->protocol_version, traits->protocol_version))
        differences |= DIFFERS_IN_PROTOCOL;
    if (conflicts(&usual->image, traits->image))
        differences |= DIFFERS_IN_IMAGE;
    if (conflicts(&usual->entry, traits->entry) || usual->unnamed != traits->unnamed)
        differences |= DIFFERS_IN_ENTRY;
    if (conflicts(&usual->mode, traits->mode))
        differences |= DIFFERS_IN_MODE;
    if (usual->tls != traits->tls)
        differences |= DIFFERS_IN_TLS;
    return differences;
}

static void finish_server(struct fleet *fleet, struct fleet_server *server)
{
    SORT_LIST(fleet, server->variants, compare_variants);
    if (!server->variants)
        return;
    struct traits usual = server->variants->traits;

    for (struct variant *variant = server->variants; variant; variant = variant->next) {
        const struct traits *traits = &variant->traits;
        variant->superseded = traits->ended && !usual.ended;
        SORT_LIST(fleet, variant->replicas, compare_replicas);
        for (const struct replica *replica = variant->replicas; replica; replica = replica->next) {
            server->running += !replica->ended;
            server->ended = add_saturating(server->ended, replica->ended);
            add_calls(fleet, &server->calls, &replica->calls, variant->superseded);
        }
        if (variant->superseded)
            continue;
        server->differences |= find_differences(fleet, &usual, variant);
        server->unnamed += traits->unnamed ? variant->replica_count : 0;
        if (!variant_is_graded(variant))
            server->ungraded += variant->replica_count;
        else if (!server->worst || traits->toolset->grade.score < server->worst->grade.score)
            server->worst = traits->toolset;
    }
}

static struct text qualifier_of(const struct fleet_server *server, size_t level)
{
    const struct place *place = &server->place;
    const struct text qualifiers[QUALIFIERS] = {
        place->container,
        place->program,
        place->transport,
        place->owner,
        place->source ? place->source->name : (struct text){ 0 },
    };

    return qualifiers[level];
}

/* Adds one qualifier to the names that several servers have, if they differ in it. */
static void qualify_names(struct fleet *fleet, size_t level)
{
    AUTO(table_free) struct table first = { 0 }, ambiguous = { 0 };
    AUTO(buf_free) struct buf name = { 0 };

    for (size_t i = 0; i < fleet->server_count; i++) {
        struct fleet_server *server = fleet->servers[i], *other = table_get(&first, server->name);
        if (!other || qualifier_of(other, level).ptr != qualifier_of(server, level).ptr)
            fleet->failed |= table_put(other ? &ambiguous : &first, server->name, server) < 0;
    }
    for (size_t i = 0; i < fleet->server_count; i++) {
        struct fleet_server *server = fleet->servers[i];
        struct text qualifier = qualifier_of(server, level);
        if (!qualifier.len || !table_get(&ambiguous, server->name))
            continue;
        buf_clear(&name);
        buf_add_text(&name, server->name);
        buf_add_string(&name, " (");
        buf_add_text(&name, qualifier);
        buf_add_char(&name, ')');
        server->name = fleet_keep(fleet, buf_text(&name));
        fleet->failed |= name.failed;
    }
}

static void sum_up_server(struct fleet *fleet, const struct fleet_server *server)
{
    struct fleet_summary *summary = &fleet->summary;

    for (size_t i = 0; server->worst && i < ARRAY_SIZE(summary->by_letter); i++)
        summary->by_letter[i] += server->worst->grade.letter == GRADE_LETTERS[i];
    summary->below += server->worst && score_of(server) < fleet->bar.score;
    summary->ungraded += server->ungraded > 0;
    summary->unnamed += server->unnamed > 0;
    summary->drifted += server->calls.drift != NULL;
    summary->differing += server->differences != 0;
    summary->uncovered += server->calls.not_covered != NULL;
    summary->running += server->running;
    summary->ended = add_saturating(summary->ended, server->ended);
    summary->refused = add_saturating(summary->refused, server->calls.refused);
    summary->would_refuse = add_saturating(summary->would_refuse, server->calls.would_refuse);
}

static void sum_up_sources(struct fleet *fleet)
{
    AUTO(table_free) struct table nodes = { 0 }, policies = { 0 };
    struct fleet_summary *summary = &fleet->summary;

    for (struct source *source = fleet->sources; source; source = source->next) {
        summary->sources_read += source->read;
        summary->sources_incomplete += source->problem.len > 0;
        fleet->has_inventories |= source_is_inventory(source);
        if (!source->read || !source_is_inventory(source))
            continue;
        fleet->failed |=
            table_put(&nodes, source->node.len ? source->node : source->name, NULL) < 0;
        if (source->time_ns && (!summary->oldest || source->time_ns < summary->oldest->time_ns))
            summary->oldest = source;
        if (source->policy_hash.len)
            fleet->failed |= table_put(&policies, source->policy_hash, NULL) < 0;
    }
    summary->nodes = nodes.count;
    summary->policies = policies.count;
}

int fleet_finish(struct fleet *fleet, const struct bar *bar)
{
    struct fleet_summary *summary = &fleet->summary;

    fleet->bar = *bar;
    fleet->servers = fleet_alloc(fleet, fleet->by_place.count, sizeof(*fleet->servers));
    if (fleet->failed || toolsets_grade(&fleet->toolsets) < 0)
        return -ENOMEM;
    TABLE_EACH(entry, &fleet->by_place) {
        finish_server(fleet, entry->value);
        sum_up_server(fleet, entry->value);
        fleet->servers[fleet->server_count++] = entry->value;
    }
    for (size_t level = 0; level < QUALIFIERS; level++)
        qualify_names(fleet, level);
    qsort(fleet->servers, fleet->server_count, sizeof(*fleet->servers), compare_servers);
    sum_up_sources(fleet);
    summary->passed =
        bar->score < 0 || (!summary->below && (bar->allow_ungraded || !summary->ungraded) &&
                           (bar->allow_unread || !summary->sources_incomplete));
    return fleet->failed ? -ENOMEM : 0;
}
