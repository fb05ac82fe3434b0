/* How one server has fared, for `callgate status`. */
#pragma once

#include "policy/decision.h"

#define STANDING_GAPS 12

struct standing {
    uint64_t allowed;
    uint64_t refused;
    uint64_t would_refuse;
    struct {
        const char *kind; /* static */
        uint64_t count;
    } gaps[STANDING_GAPS];
};

void standing_note_decision(struct standing *standing, const struct decision *decision);

/* Returns whether it is the first of its kind. */
bool standing_note_gap(struct standing *standing, const char *kind);
