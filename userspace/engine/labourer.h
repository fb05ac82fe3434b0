/* Has the labour on one feed's message done by a thread of its own, so that the engine goes on with
 * other feeds. Only a few messages have one at a time, which also bounds their memory. */
#pragma once

#include "base/buf.h"
#include "policy/facts.h"

#define MAX_LABOURERS 4

struct labourer;

/* Call it until `facts` no longer awaits labour. `*labourer` is NULL at first. */
void labourer_attend(struct labourer **labourer, struct facts *facts, struct text message);

/* Takes the labour from `facts` and the memory from `message`, which a thread may still be reading.
 * Both are freed in the background. */
void labourer_dismiss(struct labourer *labourer, struct facts *facts, struct buf *message);
