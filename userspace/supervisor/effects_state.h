/* What the effects_*.c files share. */
#pragma once

#include "supervisor/context.h"
#include "supervisor/effects_cordon.h"
#include "supervisor/effects_ruleset.h"

/* Our side of a struct domain. */
struct confinement {
    uint32_t id;
    const struct named_stream *named; /* the process that it descends from, or NULL */
    bool has_server;                  /* rather than only a named process that may start one */
    struct identity server;
    struct placement placement;
    int root_fd; /* the server's root directory */
    struct ruleset *ruleset;
    struct cordon cordon;
    unsigned landlocked;       /* a set of EFFECT_BIT() */
    struct buf landlock_lists; /* that it was given, spelt out */
    unsigned reported;         /* the shortfall that was last made a gap */
};

struct effects {
    struct table confinements; /* by DOMAIN_OF() their id */
    uint32_t *named_domains;   /* one for each of supervisor->named */
    uint32_t last_domain;
    uint32_t last_ruleset;
    struct buf retired[2]; /* rulesets that a probe may still be reading, by age in ticks */
    struct guards guards;
    struct socket_links scope_links[GATE_CGROUPS];
    bool scope_is_covered;
};

/* effects_means.c */

/* The kinds that cannot be enforced, and why not. */
struct shortfall {
    unsigned kinds;
    char why[EFFECT_KINDS][160];
};

/* Sets up what enforces the entry's lists for one server or, if that is NULL, for those yet to be
 * found by their traffic. Returns the kinds that our programs will enforce. */
unsigned means_provide(struct supervisor *supervisor, struct confinement *confinement,
                       const struct policy_server *entry, struct shortfall *ret);

/* Has `run`'s child enter Landlock, if it needs to. Returns 0 or a negative errno. */
int means_landlock_child(struct supervisor *supervisor, struct confinement *confinement,
                         const struct policy_server *entry);

/* Whether Landlock restricts it by other lists than the entry asks for. */
bool means_landlock_is_stale(const struct confinement *confinement,
                             const struct policy_server *entry);

/* effects_members.c */

/* Both leave a process alone that is in another domain than `from`. */
bool members_join(struct probes *probes, pid_t pid, uint32_t from, uint32_t domain);
void members_gather_descendants(struct probes *probes, uint32_t from, uint32_t domain);

/* Moves the domain's members into its cordon. Returns 0 or a negative errno. */
int members_enclose(struct probes *probes, const struct confinement *confinement);
