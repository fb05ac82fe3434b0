/* Waking the engine costs more than judging a call. So while holds follow each other closely, it
 * watches the ring for a moment before it sleeps. But where many servers compete for the CPUs,
 * neither it nor they may spin. */
#pragma once

#include <stdbool.h>

#include "bpf/gate.h"
#include "engine/backlog.h"

struct vigil {
    bool has_spare_cpu;
    unsigned streak; /* of holds that came soon after the one before */
    unsigned lateness;
    uint32_t last_pid;
    uint64_t last_hold_ns;
    uint64_t last_rest_ns;
};

void vigil_begin(struct vigil *vigil, struct board *board);
void vigil_note_hold(struct vigil *vigil, struct board *board, const struct event *event,
                     uint64_t now_ns);

/* Returns true if there are events, and nothing else need be looked at yet. */
bool vigil_keep(struct vigil *vigil, const struct backlog *ring, struct board *board,
                uint64_t until_ns);
