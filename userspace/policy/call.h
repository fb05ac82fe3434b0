/* The rules for one well-formed tools/call: permission, then contract, then schema. Private to this
 * folder. */
#pragma once

#include "mcp/catalog.h"
#include "mcp/envelope.h"
#include "policy/decision.h"
#include "policy/rules.h"

struct call {
    const struct policy *policy;
    const struct policy_server *server;
    const struct catalog *catalog;
    const struct envelope *envelope;
    struct text tool;
    const struct tool_rules *rules;
    uint64_t max_steps;
    size_t fixed; /* leading bytes of the message that can no longer be changed */
};

/* Valid until the checker's next use. */
struct finding {
    enum verdict verdict; /* never VERDICT_KILL */
    const char *rule;
    struct text pointer;
    struct text reason;
    struct text mend;
    unsigned policy_line;
    struct text contract_hash;
    struct text stripped;   /* for VERDICT_STRIP, what the whole message becomes */
    bool too_late_to_strip; /* denied only because of `fixed` */
};

/* Working memory. Start with zeroes and a validator. */
struct call_checker {
    struct schema_validator *validator;
    struct json_doc stripped_doc;
    struct buf stripped;
    struct buf pointer;
    struct buf reason;
    struct buf mend;
};

void call_checker_free(struct call_checker *checker);
void call_check(struct call_checker *checker, const struct call *call, struct finding *ret);
