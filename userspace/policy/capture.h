/* The directories and hosts that a call's arguments name, from which `learn` drafts rules. */
#pragma once

#include "policy/guard.h"

/* For `decision.captured`: a JSON object in the call's memory, or empty if there are none. */
struct text capture_describe(struct call *call);
