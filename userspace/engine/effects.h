/* Turns what the probes saw a server do into records and spans, under the calls in flight. */
#pragma once

#include "engine/context.h"

void effects_take_event(struct engine *engine, const struct event *event, struct text bytes);

/* A server that is not held acts on calls that we have yet to judge, and its effects wait for
 * those. The first reports a server's up to that time, and the second all that need wait no more.
 */
void effects_catch_up(const struct flights *flights, uint64_t until_ns);
void effects_retry(struct engine *engine);
