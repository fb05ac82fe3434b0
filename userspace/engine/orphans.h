/* Holds that will not come through the ring: an earlier engine took their events, there was no room
 * for them, or they are another build's. The supervisor fetches them from the server's memory. */
#pragma once

#include "base/text.h"
#include "bpf/gate.h"

struct engine;

struct orphans {
    uint64_t suspects[GATE_SLOTS];
    size_t count;
    uint64_t recalled[GATE_SLOTS]; /* an event that is still being written can hide later ones */
};

/* Notes which holds await an answer. Those that the ring then fails to bring are orphans. */
void orphans_suspect(struct engine *engine);

/* Call whenever the ring has been emptied. */
void orphans_recall(struct engine *engine,
                    void (*take)(struct engine *, const struct event *, struct text bytes));
