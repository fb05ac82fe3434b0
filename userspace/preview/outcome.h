/* Builds an outcome. */
#pragma once

#include <errno.h>

#include "preview/preview.h"

enum refusal {
    REFUSAL_MALFORMED,
    REFUSAL_ESCAPE,
    REFUSAL_CONFLICT,
    REFUSAL_PROTECTED,
    REFUSAL_ENTITLEMENT,
    REFUSAL_SIZE,
    REFUSAL_DELETION,
    REFUSAL_LICENCE,
    REFUSAL_SECRET,
    REFUSAL_COMMAND,
    REFUSAL_LIMIT,
    REFUSAL_UNAVAILABLE,
    REFUSAL_UNKNOWN,
    REFUSAL_UNAPPROVED,
    REFUSAL_REUSED,
    REFUSAL_STALE,
};

#define REFUSED (-EPERM)

/* Adds a line to the diagnostics. The first refusal gives the outcome its rule. */
PRINTF(3)
void outcome_add(struct preview_outcome *outcome, enum refusal refusal, const char *format, ...);

/* Both have the value REFUSED. The second ends the line with the text of a negative errno. */
#define refuse(...) (outcome_add(__VA_ARGS__), REFUSED)
#define refuse_errno(outcome, error, format, ...)                                                  \
    refuse(outcome, REFUSAL_UNAVAILABLE, format ": %s", ##__VA_ARGS__, strerror(-(error)))

static inline int refuse_for_memory(struct preview_outcome *outcome)
{
    return refuse(outcome, REFUSAL_UNAVAILABLE, "out of memory");
}

/* Adds a program's output under the last refusal. */
void outcome_quote(struct preview_outcome *outcome, struct text output);
