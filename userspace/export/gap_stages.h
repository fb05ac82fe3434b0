/* Sorts the kinds of gap by where, on a call's way, something was lost. */
#pragma once

#include "base/text.h"

enum gap_stage {
    GAP_COVERAGE,
    GAP_CAPTURE,
    GAP_HOLD,
    GAP_ENGINE,
    GAP_CONTRACTS,
    GAP_REPLY,
    GAP_EFFECTS,
    GAP_RECORD,
    GAP_EXPORT,
    GAP_OTHER,
    GAP_STAGES,
};

extern const char *const gap_stage_names[GAP_STAGES];

enum gap_stage gap_stage_of(struct text kind);

/* The kinds that count reads or calls which ran before any verdict. Ends with NULL. */
extern const char *const unjudged_gap_kinds[];
