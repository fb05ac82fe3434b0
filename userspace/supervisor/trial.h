/* Proves the whole gate on this node, by refusing a call to a small server of our own. */
#pragma once

#include "base/buf.h"

/* Describes what happened. Returns whether the refused call was answered and never ran. */
bool trial_run(struct buf *detail);
