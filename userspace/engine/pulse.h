/* How the whole gate has fared, and its latest refusals, for `callgate top`. */
#pragma once

#include "engine/standing.h"

#define PULSE_RECENT 32
#define PULSE_HOLD_BUCKETS 24

struct recent_refusal {
    uint64_t unix_ns;
    const char *rule; /* static */
    pid_t pid;
    bool enforced;
    char server[64];
    char tool[STANDING_TOOL_BYTES + 1];
    char pointer[96];
};

/* All zeroes to start with. */
struct pulse {
    uint64_t allowed, refused, would_refuse;
    uint64_t holds[PULSE_HOLD_BUCKETS]; /* bucket n has those under 2^n µs; the last, the rest */
    struct recent_refusal recent[PULSE_RECENT];
};

void pulse_note_decision(struct pulse *pulse, const struct decision_report *report);
void pulse_note_effect(struct pulse *pulse, const struct effect_report *report);

/* The latest has age 0. NULL beyond the oldest that is kept. */
const struct recent_refusal *pulse_recent(const struct pulse *pulse, size_t age);

static inline uint64_t pulse_count_decisions(const struct pulse *pulse)
{
    return pulse->allowed + pulse->refused + pulse->would_refuse;
}
