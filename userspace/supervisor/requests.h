/* Checks and carries out what the engine asks. The engine is not trusted. */
#pragma once

#include "supervisor/context.h"

/* Returns the answer; engine/link.h says what each means. */
int requests_perform(struct supervisor *supervisor, const struct link_request *request);

/* Deals with what has arrived on the link. */
void requests_serve(struct supervisor *supervisor);
