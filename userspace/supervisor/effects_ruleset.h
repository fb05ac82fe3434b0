/* One server's lists, as the probes look them up. */
#pragma once

#include "policy/effects.h"
#include "supervisor/probes.h"

struct ruleset;

/* Follows each path under `root_fd`, now. One that is not there allows nothing, with a warning.
 * Returns 0 or a negative errno. */
int ruleset_new(struct probes *probes, uint32_t id, const struct effect_rules *rules, int root_fd,
                struct ruleset **ret);
void ruleset_free(struct ruleset *ruleset);
DEFINE_AUTO(struct ruleset *, ruleset_free)

/* `granted` is a set of EFFECT_BIT(), and `fd` an O_PATH descriptor. */
struct ruleset_file {
    int fd;
    uint32_t granted;
    struct listed_file key;
};

/* NULL after the last. */
const struct ruleset_file *ruleset_file_at(const struct ruleset *ruleset, size_t index);

/* Tells the probes which addresses are public. */
int ruleset_define_public(struct probes *probes);
