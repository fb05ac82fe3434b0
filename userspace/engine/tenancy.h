/* Where a server runs, and which entry that gives it. A new pod's processes can start before the
 * API server has told us of it, so their first reads wait. */
#pragma once

#include "engine/choice.h"
#include "engine/feed.h"

#define TENANCY_GAP "identity.unknown"
#define TENANCY_GAP_REASON                                                                         \
    "a call was not judged by an entry that may match its server, whose pod or container is "      \
    "unknown"

/* All zeroes is a process outside any container, for which no entry has been chosen. */
struct tenancy {
    struct placement placement;
    struct choice choice;
    uint64_t since_ns;
    bool has_waited; /* a held read has, in vain */
};

/* Takes what the supervisor found, and adds what the atlas knows. */
void tenancy_settle(struct tenancy *tenancy, const struct engine *engine,
                    const struct placement *found);

/* Returns the entry to judge by. */
const struct policy_server *tenancy_choose(struct tenancy *tenancy, const struct engine *engine,
                                           const struct identity *reader,
                                           const struct named_stream *named);

/* `gated` says whether it is known to be a server. */
enum plan tenancy_plan(const struct tenancy *tenancy, bool gated);

/* Call it before a read is started on. If so, the read must be put off. The entry may change. */
bool tenancy_delays(struct tenancy *tenancy, struct feed *feed, struct piece *piece,
                    enum patience patience);

/* Whether this decision goes to show TENANCY_GAP. */
static inline bool tenancy_is_gap(const struct tenancy *tenancy, const struct decision *decision)
{
    return tenancy->choice.doubted && decision->is_call && !decision->output.from_server &&
           !choice_bars_calls(&tenancy->choice);
}

/* Has each server follow what has changed in the atlas. One comparison if nothing has. */
void tenancies_catch_up(struct engine *engine);
