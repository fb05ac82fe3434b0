/* What the grader can find, and what each finding costs. docs/grades.md lists the same. */
#pragma once

#include "audit/grade.h"

#define FULL_SCORE 100

/* Indexes into finding_kinds[]. */
enum flaw {
    FLAW_HIDDEN_TEXT,
    FLAW_INSTRUCTIONS,
    FLAW_INVALID_DEFINITION,
    FLAW_DUPLICATE_NAME,
    FLAW_TOOL_NAME,
    FLAW_NO_DESCRIPTION,
    FLAW_VAGUE_DESCRIPTION,
    FLAW_NO_PARAMETER_DESCRIPTION,
    FLAW_NO_INPUT_SCHEMA,
    FLAW_INVALID_SCHEMA,
    FLAW_COMPLEX_SCHEMA,
    FLAW_OPEN_SCHEMA,
    FLAW_UNTYPED_PARAMETER,
    FLAW_NO_OUTPUT_SCHEMA,
    FLAW_NO_PAGINATION,
    FLAW_UNBOUNDED_LIMIT,
    FLAW_NO_ANNOTATIONS,
    FLAW_DESTRUCTIVE_UNANNOTATED,
    FLAW_MISLEADING_ANNOTATION,
    FLAW_DESTRUCTIVE_UNGUARDED,
    FLAW_UNCONSTRAINED_PATH,
    FLAW_UNCONSTRAINED_URL,
    FLAW_UNCONSTRAINED_COMMAND,
    FLAW_WEAK_PATTERN,
    FLAW_OLD_PROTOCOL,
    FLAW_NO_TOOLS,
    FLAW_COUNT,
};

/* Points lost, once however often it is found in one tool. */
extern const unsigned flaw_costs[FLAW_COUNT];

static inline bool flaw_is_poison(enum flaw flaw)
{
    return flaw == FLAW_HIDDEN_TEXT || flaw == FLAW_INSTRUCTIONS;
}
