/* What the server reads instead of a frame that is not to reach it. Private to this folder. */
#pragma once

#include "policy/judge_state.h"

/* The copy of the frame that edits are made in. NULL if it cannot be had. */
char *replace_editable_frame(struct judge *judge);

/* Edits the refused members out of that copy. Where that cannot be done it refuses them all. */
void replace_refused(struct judge *judge);
