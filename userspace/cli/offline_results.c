#include "cli/offline_results.h"

#include <errno.h>

struct relay {
    struct judge *judge;
    struct result_request request;
    offline_result_fn *take;
    void *context;
};

static void take_message(struct masker *masker, const struct mask_message *message, void *context)
{
    struct relay *relay = context;
    bool rewritten;

    relay->request.masker = masker;
    relay->request.message = message;
    const struct decision *decision = judge_result(relay->judge, &relay->request, &rewritten);
    if (decision)
        relay->take(relay->context, decision);
}

int offline_judge_output(struct judge *judge, struct result_request request, struct buf *line,
                         offline_result_fn *take, void *context)
{
    struct relay relay = { judge, request, take, context };
    AUTO(buf_free) struct buf copy = { 0 };
    struct mask_change change;

    if (!policy_server_has_result_rules(request.server))
        return 0;
    struct mask_rules *rules = policy_server_result_rules(request.server);
    if (!rules)
        return -EINVAL;
    AUTO(masker_freep) struct masker *masker = masker_new(rules, MASK_SYNTAX_LINES);
    relay.request.not_held = !policy_server_holds_results(request.server);
    if (relay.request.not_held) {
        buf_add_text(&copy, buf_text(line));
        line = &copy;
    }
    if (!masker || line->failed)
        return -ENOMEM;
    return masker_feed(masker, line->ptr, line->len, take_message, &relay, &change);
}
