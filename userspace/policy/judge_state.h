/* The inside of a judge. Private to this folder. */
#pragma once

#include "policy/call.h"
#include "policy/judge.h"
#include "policy/result_checks.h"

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
    struct result_memory results;

    const struct judge_request *request;
    struct labour_site site;
    bool is_batch;
    bool rehearsing; /* only to learn which facts are needed: nothing is used up */
    struct member members[MCP_MAX_BATCH];
    struct decision decisions[MCP_MAX_BATCH];
    struct buf replacement;
    struct ruling ruling;
};

static inline bool is_refused(const struct decision *decision)
{
    return decision->enforced && verdict_refuses(decision->verdict);
}

static inline size_t offset_of(const struct judge *judge, const struct json_node *node)
{
    return node->start - judge->request->frame.bytes.ptr;
}

/* How many of the message's leading bytes the server already has. */
static inline size_t released_of(const struct judge *judge, const struct json_node *message)
{
    size_t offset = offset_of(judge, message), released = judge->request->released;
    return released > offset ? MIN(released - offset, message->len) : 0;
}

static inline void deny_by_wire(struct judge *judge, size_t index, const struct wire_fault *fault)
{
    struct decision *decision = &judge->decisions[index];

    decision->verdict = VERDICT_DENY;
    decision->rule = fault->rule;
    decision->pointer = (struct text){ 0 };
    decision->reason = text_of(fault->reason);
    decision->policy_line = 0;
    decision->preset = NULL;
    decision->excused = false;
    judge->members[index].mend = text_of(fault->mend);
    judge->members[index].error_code = fault->code;
}
