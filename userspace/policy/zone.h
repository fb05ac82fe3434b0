/* Time zones from TZif data (RFC 8536). The C library's own would need files and a global. */
#pragma once

#include "base/arena.h"

#define SECONDS_PER_DAY INT64_C(86400)

struct zone;

/* Copies what it needs into `arena`. Returns 0, -EBADMSG or -ENOMEM. */
int zone_parse(struct text tzif, struct arena *arena, const struct zone **ret);

struct zone_period {
    int64_t offset_s; /* local time less UTC */
    int64_t until_s;  /* the offset holds at least up to this Unix time, which is later */
};

/* A NULL zone is UTC. `unix_s` is not negative. */
struct zone_period zone_period_at(const struct zone *zone, int64_t unix_s);

/* Of a count of days since 1970; Sunday is 0. */
static inline int weekday_of(int64_t day)
{
    return (int)((day % 7 + 11) % 7);
}
