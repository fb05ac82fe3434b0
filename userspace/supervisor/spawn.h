/* Starts an engine, giving it nothing that it does not need. */
#pragma once

#include "supervisor/context.h"

/* Returns once the engine is confined and ready. Logs the cause of a failure. */
int spawn_engine(struct supervisor *supervisor);

/* Call when it has been waited for. */
void spawn_forget_engine(struct supervisor *supervisor);
