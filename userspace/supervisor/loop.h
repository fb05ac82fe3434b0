/* The supervisor's event loop. */
#pragma once

#include "supervisor/context.h"

/* Call before any thread is started. Logs the cause of a failure. */
int loop_take_signals(struct supervisor *supervisor);

void loop_on_notice(void *context, const struct notice *notice);

/* Returns when the command has ended or, without one, on a signal to stop. */
void loop_run(struct supervisor *supervisor);

/* Serves the engine while it finishes and flushes, and kills it if that takes too long. */
void loop_stop_engine(struct supervisor *supervisor);

void loop_send_last_replies(struct supervisor *supervisor);
