/* Whether this process, on this kernel, can run the gate, and what to change if not. */
#pragma once

#include "base/buf.h"

struct requirement {
    const char *name;
    bool only_to_enforce;
    /* Describes what it found or, returning false, what is wrong and how to mend it. */
    bool (*is_met)(struct buf *detail);
};

/* Ends with an entry that has no name. */
extern const struct requirement fitness_requirements[];

/* Logs each requirement that is not met. Returns 0 or -ENOTSUP. */
int fitness_check(bool enforce);
