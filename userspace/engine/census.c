#include "engine/census.h"

#include "base/clock.h"
#include "engine/context.h"

#define INTERVAL_NS NS_PER_S
#define SHARE_NS (50 * NS_PER_US)

static void count_server(void *metrics, const struct roster_server *server)
{
    const struct standing *standing = server->standing;
    const char *gaps[STANDING_GAPS];
    size_t gap_count = 0;

    if (server->ended)
        return;
    for (; gap_count < STANDING_GAPS && standing->gaps[gap_count].kind; gap_count++)
        gaps[gap_count] = standing->gaps[gap_count].kind;
    metrics_count_server(metrics, &(struct metrics_server){
                                      .source = &server->source,
                                      .enforces = server->enforces,
                                      .named = server->named,
                                      .has_contracts = server->has_contracts,
                                      .grade = server->grade,
                                      .tools = server->edition ? server->edition->count : 0,
                                      .drifted_tools = server->drift_count,
                                      .uncovered = gaps,
                                      .uncovered_count = gap_count,
                                  });
}

uint64_t census_advance(struct census_taker *taker, struct engine *engine, uint64_t now_ns)
{
    struct metrics *metrics = engine->setup.metrics;

    if (now_ns < taker->due_ns)
        return taker->due_ns;
    if (!taker->is_under_way)
        metrics_begin_census(metrics);
    taker->is_under_way = true;
    while (roster_step(engine, &taker->walk, count_server, metrics))
        if (monotonic_ns() >= now_ns + SHARE_NS)
            return now_ns;

    metrics_end_census(metrics);
    *taker = (struct census_taker){ .due_ns = now_ns + INTERVAL_NS };
    return taker->due_ns;
}
