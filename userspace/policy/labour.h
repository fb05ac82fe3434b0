/* The work on one message that would keep other servers waiting: scanning a long text, compiling a
 * long schema, a costly validation. The judge asks for it as for a fact. It reads nothing of the
 * judge's but the message, so any thread can do it. If nobody does, the judge does it itself. */
#pragma once

#include "mcp/contract.h"
#include "policy/facts.h"

/* Less than this takes the judge a millisecond or two. */
#define LABOUR_MESSAGE_BYTES (128 * KIB)
#define LABOUR_SCHEMA_BYTES (32 * KIB)
#define LABOUR_STEPS 50000

/* For the judge's caller, while `facts->awaits_labour`. `message` is the frame's bytes, which must
 * stay in place for as long as the labour is used. Follow with facts_end_labour(). */
void labour_do(struct labour *labour, struct text message);
void labour_free(struct labour *labour);

/* The rest is for the judge. */

enum labour_state {
    LABOUR_NONE, /* nobody else will do it */
    LABOUR_AWAITED,
    LABOUR_DONE,
};

/* One message, as the judge has it in hand. All zeroes asks for nothing. */
struct labour_site {
    struct facts *facts;
    unsigned nesting;
    bool may_ask;
    const struct json_node *root;
};

/* Once done, sets `root` or `*failure` as json_scan() would. */
enum labour_state labour_scan(struct labour_site *site, struct text message,
                              struct json_failure *failure);

/* Once done, contract_schema() has nothing left to compile. */
enum labour_state labour_compile(const struct labour_site *site, struct contract *contract,
                                 const struct mcp_limits *limits);

struct validation {
    const struct contract *contract;
    const struct json_node *arguments; /* in the message; NULL for those that it leaves out */
    unsigned flags;
    uint64_t max_steps;
    uint64_t excuses;
};

/* What became of a validation that was asked for before. */
enum labour_state labour_recall(const struct labour_site *site, const struct validation *validation,
                                const struct schema_result **ret);

/* Returns false if nobody else will do it. */
bool labour_ask(const struct labour_site *site, const struct validation *validation);
