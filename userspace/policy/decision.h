/* The outcome for one message, or one member of a batch. */
#pragma once

#include "base/arena.h"

/* In order of severity. */
enum verdict {
    VERDICT_ALLOW,
    VERDICT_STRIP,
    VERDICT_MASK,
    VERDICT_DENY,
    VERDICT_KILL,
};

static inline const char *verdict_name(enum verdict verdict)
{
    static const char *const names[] = { "allow", "strip", "mask", "deny", "kill" };
    return names[verdict];
}

static inline bool verdict_refuses(enum verdict verdict)
{
    return verdict >= VERDICT_DENY;
}

/* Of a message that the server wrote. All zeroes for one that it read. */
struct output_facts {
    bool from_server;
    bool split; /* over several writes */
    uint64_t bytes;
    uint64_t findings;
    uint64_t straddlers;
};

/* Texts are empty where they do not apply. Those from the wire are clipped to a few hundred bytes
 * and may hold any byte. None holds an argument's value. */
struct decision {
    enum verdict verdict;
    bool enforced;    /* false: the verdict is only what `enforce` would have done */
    const char *rule; /* static; NULL for a plain allow */
    struct text pointer;
    struct text reason;

    struct text method;
    struct text tool;
    struct text prompt;
    struct text id; /* as written: a valid JSON number or string */
    struct text protocol_version;
    struct text traceparent;
    struct text tracestate;

    unsigned policy_line; /* of the rule that decided, or 0 */
    const char *preset;   /* static: the one that the line is in, or NULL for the policy file */
    bool excused;         /* `enforced` is false only because of an exception */
    bool has_exception;   /* it would be excused in enforce mode too */
    bool is_call;         /* a call, or a remark on a result: recorded even if allowed */
    struct text contract_hash;
    uint64_t retry_after_ms;
    struct text approval_id;
    struct text preview_id;
    struct text proposal_id;
    /* With `capture` in the policy, a JSON object of the directories and hosts that the arguments
     * name. This alone is made from values. */
    struct text captured;

    uint64_t call_serial; /* the same for a call and its result, which so share a trace; or 0 */
    struct output_facts output;
    struct text kinds;       /* a JSON object: how many findings there are of each */
    struct text other_rules; /* that the message broke too, with spaces between them */

    /* The client's answer to an enforced refusal: one line with its LF, at most PIPE_BUF bytes.
     * Empty for a notification or a response, which are never answered. */
    struct text reply;
};

/* A copy, without the reply, whose texts live in `arena`. Those that do not fit become empty. */
struct decision decision_copy(const struct decision *decision, struct arena *arena);
