/* How one server has fared, for `callgate status`. */
#pragma once

#include "base/buf.h"
#include "export/report.h"

#define SHOWING_DRIFT 32
#define STANDING_GAPS 16
#define STANDING_TOOL_BYTES 95

/* The calls to one tool that one rule objected to. */
struct charge {
    const char *rule; /* static */
    uint64_t refused;
    uint64_t would_refuse;
    uint64_t open;    /* would-be refusals that no exception covers */
    uint64_t earlier; /* those that were open at a reload, which may have mended them */
    uint64_t last_unix_ns;
    const char *preset; /* static, or NULL */
    unsigned policy_line;
    uint8_t tool_len; /* 0 for no tool, and for all those that there was no room for */
    char tool[STANDING_TOOL_BYTES];
};

/* What was last worked out from its definitions; see roster.c. */
struct showing {
    uint64_t review;
    struct edition *edition; /* NULL if its tools were never seen */
    size_t drift_count;
    bool drift_is_refused;
    struct buf drift; /* JSON objects with commas between them; up to SHOWING_DRIFT */
};

/* All zeroes to start with. */
struct standing {
    uint64_t allowed;
    uint64_t refused;
    uint64_t would_refuse;
    uint64_t unchecked; /* calls that were allowed for want of a contract */
    uint64_t holds;     /* decisions that the server waited for */
    uint64_t held_ns;   /* for them all */
    struct {
        const char *kind; /* static */
        uint64_t count;
    } gaps[STANDING_GAPS];
    struct charge *charges;
    size_t charge_count;
    struct showing showing;
};

enum reload_kind {
    RELOAD_OF_PINS, /* or of the mode */
    RELOAD_OF_POLICY,
};

void standing_free(struct standing *standing);
void showing_free(struct showing *showing);

void standing_note_decision(struct standing *standing, const struct decision_report *report);
void standing_note_effect(struct standing *standing, const struct effect_report *report);

/* Returns whether it is the first of its kind. */
bool standing_note_gap(struct standing *standing, const char *kind);

/* Closes the would-be refusals that it may have mended. */
void standing_note_reload(struct standing *standing, enum reload_kind kind);

/* Adds the counts of `other`. */
void standing_merge(struct standing *standing, const struct standing *other);

/* How many would-be refusals are open. */
uint64_t standing_count_open(const struct standing *standing);

static inline struct text charge_tool(const struct charge *charge)
{
    return (struct text){ charge->tool, charge->tool_len };
}
