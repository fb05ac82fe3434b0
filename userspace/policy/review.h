/* What the review of a session's definitions means for a call. Private to this folder. */
#pragma once

#include "policy/guard.h"
#include "policy/pin.h"

/* The definitions that a call may be judged by: one, unless pinned versions are standing in. */
struct candidates {
    struct contract *items[PIN_MAX_ACCEPTED];
    size_t count;
    bool drifted;
    bool shadows;
};

/* Allocates nothing, unless the session's review is out of date and must be made first. */
void review_find(const struct call *call, struct candidates *ret);

/* Refuses or remarks on the call for all that is wrong with `contract`, one of the candidates. */
void review_check(struct call *call, const struct candidates *candidates,
                  const struct contract *contract);

/* Whether the tools are pinned, or have a whole baseline, and none by the call's name is accepted.
 */
bool review_bars_unseen(const struct call *call);

void review_object_to_drift(struct call *call);
