/* `read` and `write` for the server that `run` starts, where BPF-LSM is not to be had. */
#pragma once

#include "supervisor/effects_ruleset.h"

/* Its version, or a negative errno if the kernel has none that will do. */
int landlock_version(void);

/* A ruleset for the kinds in `wanted`, a set of EFFECT_BIT(). Returns its descriptor, or a negative
 * errno. */
int landlock_build(const struct ruleset *ruleset, unsigned wanted);

/* For good, and for all that this process starts. Returns 0 or a negative errno. */
int landlock_enter(int ruleset_fd);
