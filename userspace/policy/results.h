/* The rules on what a server writes. Whoever runs the judge feeds the output to a masker, and asks
 * here about each message that the masker finds. */
#pragma once

#include "detect/mask.h"
#include "policy/judge.h"

bool policy_server_has_result_rules(const struct policy_server *server);

/* NULL unless the entry has some rule on results. They last as long as the policy. One loaded from
 * sealed files has them compiled; any other does that here, and logs a failure. */
struct mask_rules *policy_server_result_rules(const struct policy_server *server);

/* Whether those rules are enforced, so that the server's writes have to be held. */
bool policy_server_holds_results(const struct policy_server *server);

struct result_request {
    const struct policy_server *server;
    struct session *session;
    struct session *lender; /* as in struct judge_request */
    bool same_credential;
    struct moment now;
    struct masker *masker;
    const struct mask_message *message;
    bool not_held; /* the client has it already, and the masker a copy */
};

/* For the masker's callback. It may overwrite `message->whole` at the same length, and then sets
 * `*rewritten`. Returns what to record, valid until the judge's next use, or NULL for nothing. */
const struct decision *judge_result(struct judge *judge, const struct result_request *request,
                                    bool *rewritten);

/* Call it after each piece that leaves a message unfinished, which it may have blanked from there.
 */
void judge_unfinished_result(struct judge *judge, const struct result_request *request);
