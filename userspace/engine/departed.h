/* Servers that have ended, one for each workload. A stdio server often lives for seconds. */
#pragma once

#include "base/table.h"
#include "engine/standing.h"
#include "policy/policy.h"

#define DEPARTED_MAX 256

struct departure;
struct roster_server;

/* All zeroes to start with. */
struct departed {
    struct table by_workload; /* the one that ended longest ago comes first */
    size_t catalog_bytes;
    uint64_t forgotten; /* open would-be refusals of those that there was no room for */
};

void departed_add(struct departed *departed, const struct roster_server *server);

/* Fills in who it was, and returns how it fared. */
struct standing *departed_describe(struct departure *departure, struct roster_server *ret);

/* Chooses their entries again, so call it before the old policy is freed. */
void departed_note_reload(struct departed *departed, const struct policy *policy,
                          enum reload_kind kind);

/* Forgets those that ended a day ago, unless they have open would-be refusals. */
void departed_expire(struct departed *departed, uint64_t now_ns);

void departed_free(struct departed *departed);
