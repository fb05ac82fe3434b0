/* The work that one validation may still do. A step is some tens of nanoseconds at most. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define BYTES_PER_STEP 16

struct budget {
    uint64_t steps;
    const char *exhausted; /* what ran out; once set, nothing found afterwards means anything */
};

/* Always false, so that a check can give up and return in one statement. */
static inline bool budget_exhaust(struct budget *budget, const char *what)
{
    if (!budget->exhausted)
        budget->exhausted = what;
    budget->steps = 0;
    return false;
}

static inline bool budget_spend(struct budget *budget, uint64_t steps)
{
    if (steps > budget->steps)
        return budget_exhaust(budget, "steps");
    budget->steps -= steps;
    return true;
}
