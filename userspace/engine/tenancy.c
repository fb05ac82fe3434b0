#include "engine/tenancy.h"

#include "engine/channel.h"
#include "engine/hosts.h"
#include "workload/atlas.h"

#define POLL_NS (5 * NS_PER_MS)

void tenancy_settle(struct tenancy *tenancy, const struct engine *engine,
                    const struct placement *found)
{
    tenancy->placement = *found;
    tenancy->since_ns = tenancy->since_ns ?: monotonic_ns();
    atlas_complete(engine->setup.atlas, &tenancy->placement);
}

const struct policy_server *tenancy_choose(struct tenancy *tenancy, const struct engine *engine,
                                           const struct identity *reader,
                                           const struct named_stream *named)
{
    struct choice *choice = &tenancy->choice;

    *choice =
        choose(engine->setup.policy, reader, named ? &named->root : NULL, &tenancy->placement);
    return choice_bars_calls(choice) ? choice->doubted : choice->entry;
}

enum plan tenancy_plan(const struct tenancy *tenancy, bool gated)
{
    if (!tenancy->choice.may_enforce)
        return PLAN_WATCH;
    return gated || tenancy->choice.may_name_program ? PLAN_HOLD : PLAN_HOLD_AFTER_ANSWER;
}

/* Until when the read is worth keeping back, or 0. */
static uint64_t deadline_of(const struct tenancy *tenancy, const struct atlas *atlas,
                            const struct piece *piece)
{
    const struct choice *choice = &tenancy->choice;
    uint64_t wait_ns = piece->max_hold_ns / 2; /* so that it is not yet late when it is judged */

    if (!tenancy->placement.awaited || choice->spared || tenancy->has_waited)
        return 0;
    if (choice->doubted && choice->may_enforce && piece_is_held(piece))
        return piece->waiting_since_ns + wait_ns;
    /* Pins go by the pod. A container's name, if only records need it, holds no server up. */
    bool is_worth_it = (tenancy->placement.unknown & UNKNOWN_POD) || !choice->may_enforce;
    if (choice->doubted || (is_worth_it && atlas_health(atlas) != ATLAS_STALE))
        return MIN(tenancy->since_ns, piece->waiting_since_ns) + wait_ns;
    return 0;
}

bool tenancy_delays(struct tenancy *tenancy, struct feed *feed, struct piece *piece,
                    enum patience patience)
{
    tenancies_catch_up(feed->engine);
    uint64_t deadline_ns = deadline_of(tenancy, feed->engine->setup.atlas, piece);
    uint64_t now_ns = deadline_ns ? monotonic_ns() : 0;

    piece->unplaced = now_ns < deadline_ns && patience != PATIENCE_NONE;
    if (!piece->unplaced) {
        tenancy->has_waited |= deadline_ns && piece_is_held(piece) && tenancy->choice.doubted;
        return false;
    }
    /* The probes guessed wrongly, and only the record need wait. */
    if (!tenancy->choice.may_enforce)
        piece_release(feed, piece);
    piece->retry_ns = MIN(now_ns + POLL_NS, deadline_ns);
    return true;
}

void tenancies_catch_up(struct engine *engine)
{
    const struct atlas *atlas = engine->setup.atlas;
    uint64_t generation = atlas_generation(atlas);

    if (generation == engine->atlas_generation)
        return;
    engine->atlas_generation = generation;
    TABLE_EACH(entry, &engine->channels) {
        struct channel *channel = entry->value;
        if (channel->identified && atlas_complete(atlas, &channel->tenancy.placement))
            channel_note_policy(channel);
    }
    hosts_note_pods(engine);
}
