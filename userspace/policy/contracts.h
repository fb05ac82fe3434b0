/* Checks a tools/call against its contract. Private to this folder. */
#pragma once

#include "policy/guard.h"
#include "policy/review.h"

/* Working memory. Start with zeroes and a validator. */
struct call_checker {
    struct schema_validator *validator;
    struct candidates candidates; /* of the call in hand */
    struct json_doc stripped_doc;
    struct buf stripped;
    struct buf pointer;
    struct buf reason;
    struct buf mend;
};

void call_checker_free(struct call_checker *checker);

/* The hints of the call's target, which needs to be filled in no further than its name. */
unsigned call_hints(const struct call *call);

/* Looks up the contracts for contracts_check(), which must follow it, and returns those hints. */
unsigned contracts_find(struct call_checker *checker, const struct call *call);

/* Names the contract in the finding and, unless the call is refused already, checks it. */
void contracts_check(struct call_checker *checker, struct call *call);

/* Adds a sentence with a permitted tool whose name is close, if the call's tool does not exist. */
void contracts_suggest_tool(const struct call *call, struct buf *mend);

/* The session whose list a call to `target` is judged by. `lender` may be NULL. */
struct session *contracts_definer(struct session *own, struct session *lender, bool same_credential,
                                  const struct target *target);
