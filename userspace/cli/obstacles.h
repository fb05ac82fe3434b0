/* What stands between the gates of a node and enforce mode, and what to do about each. */
#pragma once

#include "cli/survey.h"

enum obstacle_kind {
    OBSTACLE_CONTRACTS,
    OBSTACLE_REFUSAL,
    OBSTACLE_DRIFT,
    OBSTACLE_UNNAMED,
    OBSTACLE_GAP,
    OBSTACLE_LOSS,
    OBSTACLE_EARLIER, /* a remark, which does not count against readiness */
    OBSTACLE_KINDS,
};

struct obstacle {
    enum obstacle_kind kind;
    pid_t gate;
    const struct json_node *server; /* NULL for a loss */
    const struct json_node *tool;   /* a string, or NULL */
    struct text rule;               /* or the kind of a gap, a loss or drift */
    const struct json_node *charge; /* of a refusal, or NULL */
    uint64_t count;
    const char *advice; /* static */
};

/* Visits those of one kind. `survey` is of the document "survey". */
void obstacles_each(const struct survey *survey, enum obstacle_kind kind,
                    void (*visit)(void *context, const struct obstacle *obstacle), void *context);
