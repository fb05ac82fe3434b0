#include "export/gap_stages.h"

#include "base/macro.h"

const char *const gap_stage_names[GAP_STAGES] = {
    [GAP_COVERAGE] = "coverage", [GAP_CAPTURE] = "capture",     [GAP_HOLD] = "hold",
    [GAP_ENGINE] = "engine",     [GAP_CONTRACTS] = "contracts", [GAP_REPLY] = "reply",
    [GAP_EFFECTS] = "effects",   [GAP_RECORD] = "record",       [GAP_EXPORT] = "export",
    [GAP_OTHER] = "other",
};

const char *const unjudged_gap_kinds[] = {
    "read.lost",        "read.unheld",
    "read.escaped",     "hold.expired",
    "hold.orphaned",    "stream.before_first_answer",
    "identity.unknown", NULL,
};

/* The first that a kind starts with. */
static const struct {
    const char *prefix;
    enum gap_stage stage;
} stages[] = {
    { "uncovered.", GAP_COVERAGE },
    { "connection.", GAP_COVERAGE },
    { "stream.", GAP_COVERAGE },
    { "scope.", GAP_COVERAGE },
    { "identity.", GAP_COVERAGE },
    { "pods.", GAP_COVERAGE },
    { "result.", GAP_COVERAGE },
    { "effect.unenforced", GAP_COVERAGE },
    { "effect.landlock", GAP_COVERAGE },
    { "read.unheld", GAP_HOLD },
    { "read.escaped", GAP_HOLD },
    { "hold.", GAP_HOLD },
    { "read.", GAP_CAPTURE },
    { "write.", GAP_CAPTURE },
    { "table.", GAP_CAPTURE },
    { "notice.", GAP_CAPTURE },
    { "probe.", GAP_CAPTURE },
    { "engine.", GAP_ENGINE },
    { "agent.", GAP_ENGINE },
    { "list.", GAP_CONTRACTS },
    { "response.", GAP_CONTRACTS },
    { "state.", GAP_CONTRACTS },
    { "pins.", GAP_CONTRACTS },
    { "reply.", GAP_REPLY },
    { "effect.", GAP_EFFECTS },
    { "flight.", GAP_EFFECTS },
    { "record.", GAP_RECORD },
    { "span.", GAP_EXPORT },
    { "log.", GAP_EXPORT },
    { "metric.", GAP_EXPORT },
};

enum gap_stage gap_stage_of(struct text kind)
{
    for (size_t i = 0; i < ARRAY_SIZE(stages); i++)
        if (text_starts_with(kind, text_of(stages[i].prefix)))
            return stages[i].stage;
    return GAP_OTHER;
}
