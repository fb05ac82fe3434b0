/* What one gate has to say to `callgate status`. */
#pragma once

#include "engine/context.h"

/* Adds a JSON object that fits one reply on the control socket; docs/status.md has its members. */
void status_describe(const struct engine *engine, struct buf *out);
