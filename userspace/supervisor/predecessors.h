/* Replaces the pinned probes of other builds, with no moment in which neither holds a closed
 * server. What those hold is judged as a hold of our own, whose answer is passed back. */
#pragma once

#include "supervisor/context.h"

/* If there are any, attaches our probes, as yet idle, and has them follow the closed servers. Logs
 * the cause of a failure. */
int predecessors_find(struct supervisor *supervisor);

/* Call these just before and just after our probes begin to hold. */
void predecessors_prepare(struct supervisor *supervisor);
void predecessors_retire(struct supervisor *supervisor);

/* Call often. Unpins them once they have been quiet for a while. */
void predecessors_attend(struct supervisor *supervisor);

/* Unpins them now, and continues what they hold. */
void predecessors_let_go(struct supervisor *supervisor);

/* Whether they have stopped that process for a read that has no answer yet. */
bool predecessors_detain(const struct supervisor *supervisor, pid_t pid);

void predecessors_free(struct supervisor *supervisor);
