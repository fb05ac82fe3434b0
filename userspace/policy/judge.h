/* The one function from message to decision, shared by `check`, `run` and `agent`. */
#pragma once

#include "mcp/conversation.h"
#include "policy/decision.h"
#include "policy/policy.h"
#include "wire/framer.h"

struct judge_request {
    const struct policy_server *server;
    struct conversation *conversation; /* told of each request that will reach the server */
    struct frame frame;
    size_t released; /* leading bytes that the server already has, which cannot be changed */
    bool not_held;   /* it has run already: judge it, but enforce nothing */
    bool unproven;   /* perhaps not a server: pass whatever is not an MCP request, undecided */
};

/* Valid until the judge's next use. */
struct ruling {
    const struct decision *decisions; /* one, or one for each member of a batch */
    size_t count;                     /* 0 only under `unproven` */
    bool is_mcp_request;              /* even if malformed, it was meant as one */
    bool kill;                        /* an enforced verdict is to kill the server */
    /* What the server must read instead, as long as the frame; the first `released` bytes do not
     * count. Empty if nothing is enforced, or the frame's bytes were not kept. */
    struct text replacement;
    bool spoiled; /* refused too late for a well-formed replacement: a strict server may exit */
};

/* Working memory for one thread, reused so that an allowed call costs no allocation. */
struct judge;
struct judge *judge_new(const struct policy *policy);
void judge_free(struct judge *judge);
DEFINE_AUTO(struct judge *, judge_free)

/* Never fails: a message that cannot be judged is refused. */
const struct ruling *judge_message(struct judge *judge, const struct judge_request *request);
