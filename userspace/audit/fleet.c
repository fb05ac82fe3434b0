#include "audit/fleet.h"

#include <stdarg.h>

#define MAX_TEXT_BYTES KIB
#define MAX_COUNTS 64
#define MAX_BYTES (512 * MIB) /* of the arena; the tables take about as much again */
#define MAX_TWINS 64

void fleet_free(struct fleet *fleet)
{
    toolsets_free(&fleet->toolsets);
    table_free(&fleet->texts);
    table_free(&fleet->by_place);
    table_free(&fleet->by_traits);
    table_free(&fleet->by_process);
    arena_free(&fleet->memory);
}

void *fleet_alloc(struct fleet *fleet, size_t count, size_t size)
{
    void *memory = arena_alloc(&fleet->memory, MAX(count, 1), size);

    fleet->failed |= !memory;
    return memory;
}

struct text fleet_keep(struct fleet *fleet, struct text text)
{
    if (text.len == 0)
        return (struct text){ 0 };
    text = text_clip(text, MAX_TEXT_BYTES);
    char *copy = table_get(&fleet->texts, text);
    if (!copy) {
        copy = arena_copy(&fleet->memory, text);
        fleet->failed |= !copy || table_put(&fleet->texts, text, copy) < 0;
    }
    return (struct text){ copy, copy ? text.len : 0 };
}

struct source *fleet_add_source(struct fleet *fleet, enum source_kind kind, struct text name)
{
    struct source *source = fleet_alloc(fleet, 1, sizeof(*source)), *last = fleet->last_source;

    if (!source)
        return NULL;
    *source = (struct source){ .index = last ? last->index + 1 : 0,
                               .kind = kind,
                               .name = fleet_keep(fleet, name) };
    *(last ? &last->next : &fleet->sources) = source;
    fleet->last_source = source;
    return source;
}

void fleet_note_problem(struct fleet *fleet, struct source *source, const char *format, ...)
{
    char problem[MAX_TEXT_BYTES];
    va_list arguments;

    if (source->problem.len)
        return;
    va_start(arguments, format);
    vsnprintf(problem, sizeof(problem), format, arguments);
    va_end(arguments);
    source->problem = fleet_keep(fleet, text_of(problem));
}

static struct count *find_count(struct count *list, struct text name, struct text kind,
                                size_t *length)
{
    for (*length = 0; list; list = list->next, ++*length)
        if (list->name.ptr == name.ptr && list->kind.ptr == kind.ptr)
            return list;
    return NULL;
}

static bool precedes(const struct count *item, struct text name, struct text kind)
{
    int order = text_order(item->name, name);

    return (order ? order : text_order(item->kind, kind)) < 0;
}

void fleet_count(struct fleet *fleet, struct count **list, struct text name, struct text kind,
                 uint64_t count)
{
    size_t length;
    struct count *item = find_count(*list, name, kind, &length);

    if (!item && length >= MAX_COUNTS) {
        name = fleet_keep(fleet, TEXT(COUNT_OTHERS));
        kind = (struct text){ 0 };
        item = find_count(*list, name, kind, &length);
    }
    if (!item) {
        item = fleet_alloc(fleet, 1, sizeof(*item));
        if (!item)
            return;
        while (*list && precedes(*list, name, kind))
            list = &(*list)->next;
        *item = (struct count){ .next = *list, .name = name, .kind = kind };
        *list = item;
    }
    item->count = add_saturating(item->count, count);
}

/* Kept texts are equal when their addresses are, so a key is a row of words. */
#define WORD(value) ((uintptr_t)(value))

static void *add_keyed(struct fleet *fleet, struct table *table, struct text key, size_t size)
{
    void *item = fleet_alloc(fleet, 1, size);

    fleet->failed |= item && table_put(table, key, item) < 0;
    return fleet->failed ? NULL : item;
}

static struct fleet_server *server_at(struct fleet *fleet, const struct place *place,
                                      struct text name)
{
    const uintptr_t key[] = { WORD(place->namespace.ptr),
                              WORD(place->owner.ptr),
                              WORD(place->container.ptr),
                              WORD(place->program.ptr),
                              WORD(place->transport.ptr),
                              WORD(place->source),
                              WORD(name.ptr) };
    struct fleet_server *server = table_get(&fleet->by_place, TABLE_KEY(key));

    if (server)
        return server;
    server = add_keyed(fleet, &fleet->by_place, TABLE_KEY(key), sizeof(*server));
    if (server)
        *server = (struct fleet_server){ .place = *place, .name = name };
    return server;
}

static struct variant *variant_of(struct fleet *fleet, struct fleet_server *server,
                                  const struct traits *traits)
{
    const uintptr_t key[] = {
        WORD(server),
        WORD(traits->toolset),
        WORD(traits->protocol_version.ptr),
        WORD(traits->image.ptr),
        WORD(traits->entry.ptr),
        WORD(traits->mode.ptr),
        traits->unnamed,
        traits->tls,
        traits->ended,
    };
    struct variant *variant = table_get(&fleet->by_traits, TABLE_KEY(key));

    if (variant)
        return variant;
    variant = add_keyed(fleet, &fleet->by_traits, TABLE_KEY(key), sizeof(*variant));
    if (variant) {
        *variant = (struct variant){ .next = server->variants, .traits = *traits };
        server->variants = variant;
    }
    return variant;
}

struct sighting {
    struct replica replica;
    const struct source *last_seen_by;
};

static bool is_newer(const struct source *a, const struct source *b)
{
    return a->time_ns != b->time_ns ? a->time_ns > b->time_ns : a->index < b->index;
}

/* The variant is part of the key, so two nodes of one name cannot hide each other's tools. */
static void add_sighting(struct fleet *fleet, struct variant *variant,
                         const struct replica *replica)
{
    const struct source *source = replica->source;
    uintptr_t key[] = { 0,
                        WORD(variant),
                        source->node.len ? WORD(source->node.ptr) : WORD(source),
                        replica->pid,
                        WORD(replica->pod.ptr),
                        WORD(replica->address.ptr) };
    struct sighting *seen;

    /* One process may serve several streams, and is then listed once for each. */
    while ((seen = table_get(&fleet->by_process, TABLE_KEY(key))) && seen->last_seen_by == source)
        key[0] = key[0] < MAX_TWINS ? key[0] + 1 : MAX_TWINS + fleet->by_process.count;
    if (!seen) {
        seen = add_keyed(fleet, &fleet->by_process, TABLE_KEY(key), sizeof(*seen));
        if (!seen)
            return;
        seen->replica.next = variant->replicas;
        variant->replicas = &seen->replica;
        variant->replica_count++;
    }
    seen->last_seen_by = source;
    if (!seen->replica.source || is_newer(source, seen->replica.source)) {
        struct replica *next = seen->replica.next;
        seen->replica = *replica;
        seen->replica.next = next;
    }
}

bool fleet_add_replica(struct fleet *fleet, const struct place *place, struct text name,
                       const struct traits *traits, const struct replica *replica)
{
    if (fleet->memory.total > MAX_BYTES)
        return false;
    struct fleet_server *server = server_at(fleet, place, name);
    struct variant *variant = server ? variant_of(fleet, server, traits) : NULL;

    if (variant)
        add_sighting(fleet, variant, replica);
    return !fleet->failed;
}
