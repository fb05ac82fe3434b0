#include "engine/budget.h"

#include "engine/requests.h"

/* Making this much room at once keeps the passes over all connections rare. */
#define LOW_WATER (HTTP_MEMORY_BUDGET / 8 * 7)
#define ASSURED_BYTES (32 * KIB)
#define STALE_NS NS_PER_S
#define PASS_SPACING_NS (10 * NS_PER_MS)

static void drop_bodies(struct connection *connection, size_t least_bytes, uint64_t begun_before_ns)
{
    struct request *request;

    LIST_FOREACH(request, &connection->requests, siblings) {
        if (request->stage != STAGE_READING || request->body.value.len < least_bytes ||
            request->begun_ns > begun_before_ns)
            continue;
        body_drop_value(&request->body);
        request->dropped = true;
        request_charge(request);
    }
    connection_charge(connection);
}

static void drop_everywhere(struct engine *engine, size_t least_bytes, uint64_t begun_before_ns)
{
    TABLE_EACH(entry, &engine->connections)
        if (engine->http_memory > LOW_WATER && ((struct connection *)entry->value)->charged)
            drop_bodies(entry->value, least_bytes, begun_before_ns);
}

/* Those that have stalled go first, and then the largest. */
static void make_room(struct engine *engine, uint64_t now_ns)
{
    engine->next_room_ns = now_ns + PASS_SPACING_NS;
    drop_everywhere(engine, 1, now_ns - STALE_NS);
    for (size_t size = 16 * MIB; size >= 4 * KIB && engine->http_memory > LOW_WATER; size /= 4)
        drop_everywhere(engine, size, now_ns);
    if (engine->http_memory <= LOW_WATER)
        engine->next_room_ns = 0;
}

bool budget_admits(struct connection *connection)
{
    struct engine *engine = connection->feed.engine;

    connection_charge(connection);
    if (engine->http_memory > HTTP_MEMORY_BUDGET && monotonic_ns() >= engine->next_room_ns)
        make_room(engine, monotonic_ns());
    return engine->http_memory <= HTTP_MEMORY_BUDGET || connection->charged <= ASSURED_BYTES;
}
