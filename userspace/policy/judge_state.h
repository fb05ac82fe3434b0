/* The inside of a judge. Private to this folder. */
#pragma once

#include "policy/call.h"
#include "policy/judge.h"

/* What goes with a decision until the ruling is complete. */
struct member {
    struct envelope envelope; /* its `message` is NULL if the frame could not be read */
    struct target target;
    struct text mend;
    int error_code; /* 0 unless refused by a wire rule */
};

struct judge {
    const struct policy *policy;
    struct judge_host host;
    struct ledger *ledger;
    struct registry *registry;
    struct call_checker checker;
    struct json_doc doc;
    struct buf scratch;
    struct arena texts;

    const struct judge_request *request;
    bool is_batch;
    bool rehearsing; /* only to learn which facts are needed: nothing is used up */
    struct member members[MCP_MAX_BATCH];
    struct decision decisions[MCP_MAX_BATCH];
    struct buf replacement;
    struct ruling ruling;
};
