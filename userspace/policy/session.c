/* What a judge keeps from one message to the next. */
#include <errno.h>

#include "policy/definitions.h"
#include "policy/handles.h"
#include "policy/history.h"
#include "policy/judge_state.h"
#include "policy/ledger.h"
#include "policy/preview_turns.h"

#define MAX_KEPT_NODES 65536

struct judge *judge_new(const struct policy *policy, const struct judge_host *host)
{
    AUTO(judge_freep) struct judge *judge = calloc(1, sizeof(*judge));
    if (!judge)
        return NULL;
    judge->policy = policy;
    judge->host = *host;
    judge->checker.validator = schema_validator_new();
    judge->ledger = ledger_new();
    judge->registry = registry_new();
    return judge->checker.validator && judge->ledger && judge->registry ? MOVE(judge) : NULL;
}

void judge_free(struct judge *judge)
{
    if (!judge)
        return;
    ledger_free(judge->ledger);
    registry_free(judge->registry);
    call_checker_free(&judge->checker);
    json_doc_free(&judge->doc);
    buf_free(&judge->scratch);
    arena_free(&judge->texts);
    buf_free(&judge->replacement);
    result_memory_free(&judge->results);
    free(judge);
}

void judge_set_policy(struct judge *judge, const struct policy *policy)
{
    judge->policy = policy;
    jwt_cache_empty(&judge->ledger->tokens);
    output_schemas_free(&judge->results.schemas);
    registry_refresh(judge->registry);
}

int judge_begin_session(struct judge *judge, struct session *session)
{
    session->conversation = conversation_new(&judge->policy->limits);
    return session->conversation ? 0 : -ENOMEM;
}

void judge_end_session(struct judge *judge, struct session *session)
{
    definitions_forget(judge->registry, session);
    turns_forget_session(judge->ledger, session);
    result_calls_free(MOVE(session->calls));
    awaited_results_free(MOVE(session->awaited));
    conversation_free(MOVE(session->conversation));
}

unsigned judge_note_output(struct judge *judge, const struct policy_server *server,
                           struct session *session, struct moment now, struct text line)
{
    handles_note_output(judge->ledger, session, server, now, line);
    return conversation_note_output(session->conversation, line);
}

bool session_awaits_output(const struct session *session)
{
    return conversation_awaits_list(session->conversation) || handles_await_output(session);
}

bool session_wants_long_lines(const struct session *session)
{
    return conversation_wants_long_lines(session->conversation) || handles_await_output(session);
}

void judge_review(struct judge *judge, const struct policy_server *server, struct session *session)
{
    conversation_set_limits(session->conversation, &judge->policy->limits);
    definitions_review(judge->registry, &judge->host, session, judge->policy, server);
}

/* One huge message must not cost its memory for good. */
static void shrink(struct json_doc *doc)
{
    if (doc->node_capacity > MAX_KEPT_NODES)
        json_doc_free(doc);
}

void judge_sweep(struct judge *judge, struct moment now)
{
    shrink(&judge->doc);
    shrink(&judge->checker.stripped_doc);
    ledger_sweep(judge->ledger, now);
}

void judge_serve_approvals(struct judge *judge, struct moment now, struct text request,
                           struct buf *reply)
{
    history_serve_approvals(judge->ledger, &judge->host, now, request, reply);
}
