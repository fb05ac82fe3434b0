#include "policy/results.h"

#include "policy/judge_state.h"
#include "policy/result_rules.h"

const struct decision *judge_result(struct judge *judge, const struct result_request *request,
                                    bool *rewritten)
{
    const struct result_rules *rules = request->server->results;

    *rewritten = false;
    if (!rules || request->message->findings == 0)
        return NULL;
    judge->decisions[0] = (struct decision){
        .verdict = VERDICT_MASK,
        .enforced = !request->not_held,
        .rule = "mask.found",
        .id = request->message->id,
        .method = request->message->method,
        .policy_line = rules->masking.line,
        .preset = rules->masking.preset,
    };
    return &judge->decisions[0];
}

void judge_unfinished_result(UNUSED struct judge *judge, const struct result_request *request)
{
    const struct result_rules *rules = request->server->results;

    if (rules && rules->max_size.value && request->message->len > rules->max_size.value)
        masker_blank_rest(request->masker);
}
