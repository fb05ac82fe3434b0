/* `effects`: what a server may start, reach, read and write. The kernel enforces it. */
#pragma once

#include "bpf/domain.h"
#include "policy/policy.h"

#define EFFECTS_MAX_ITEMS 256 /* of one list */

struct effect_list {
    unsigned line;      /* 0: no list, so anything goes */
    const char **items; /* as written */
    size_t count;
};

struct effect_rules {
    struct effect_list lists[EFFECT_KINDS];
    struct destination *destinations; /* one for each item of `connect`, with no ruleset */
    bool best_effort;
};

/* Its key in the policy, and the id of the rule that refuses it. */
const char *effect_name(enum effect_kind kind);
const char *effect_rule(enum effect_kind kind);

/* Never NULL. */
const struct effect_rules *policy_server_effects(const struct policy_server *server);

/* Sets of EFFECT_BIT(): the kinds that have a list, and those of them that are not just audited. */
unsigned policy_server_ruled_effects(const struct policy_server *server);
unsigned policy_server_enforced_effects(const struct policy_server *server);

bool policy_captures_directories(const struct policy *policy);

/* Whether `callgate mode` has overruled its modes. */
bool policy_is_overridden(const struct policy *policy);

struct field;
int read_effects(const struct field *field, void *server);
