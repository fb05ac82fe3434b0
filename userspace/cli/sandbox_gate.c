#include "cli/sandbox_gate.h"

#include <errno.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/log.h"
#include "cli/offline_results.h"
#include "mcp/envelope.h"

#define WORKLOAD "callgate-sandbox"
#define OWN_REQUEST "{\"jsonrpc\":\"2.0\",\"id\":0,"

static struct moment this_moment(void)
{
    return (struct moment){ unix_ns(), monotonic_ns() };
}

static void report(void *context, const struct decision *decision)
{
    const struct sandbox_gate *gate = context;

    if (!decision->is_call && !decision->rule)
        return;
    reporter_decision(gate->reporter,
                      &(struct decision_report){
                          .decision = decision,
                          .source = { .server = policy_server_name(gate->server),
                                      .transport = "stdio",
                                      .workload = WORKLOAD,
                                      .caller = gate->caller[0] ? gate->caller : NULL,
                                      .pid = getpid() },
                          .start_unix_ns = gate->start_unix_ns,
                          .end_unix_ns = unix_ns(),
                      });
}

static struct admission admit(void *context, struct frame frame, struct buf *replies)
{
    AUTO(facts_clear) struct facts facts = { 0 };
    struct sandbox_gate *gate = context;
    const struct judge_request request = { gate->server, &gate->session, &facts, this_moment(),
                                           .frame = frame };
    const struct ruling *ruling;

    gate->start_unix_ns = request.now.unix_ns;
    judge_sweep(gate->judge, request.now);
    while ((ruling = judge_message(gate->judge, &request))->needs_facts)
        offline_answer(&gate->offline, &facts);

    struct admission admission = { true, ruling->kill,
                                   ruling->replacement.len ? ruling->replacement : frame.bytes };
    for (size_t i = 0; i < ruling->count; i++) {
        const struct decision *decision = &ruling->decisions[i];
        report(gate, decision);
        buf_add_text(replies, decision->reply);
        admission.is_admitted &= !(decision->enforced && verdict_refuses(decision->verdict));
    }
    return admission;
}

static void note_output(struct sandbox_gate *gate, struct text line)
{
    if (judge_note_output(gate->judge, gate->server, &gate->session, this_moment(), line) &
        CONVERSATION_CONTRACTS_CHANGED)
        judge_review(gate->judge, gate->server, &gate->session);
}

static int release(void *context, struct buf *response)
{
    struct sandbox_gate *gate = context;
    const struct result_request request = { .server = gate->server,
                                            .session = &gate->session,
                                            .now = this_moment() };

    gate->start_unix_ns = request.now.unix_ns;
    int r = offline_judge_output(gate->judge, request, response, report, gate);
    note_output(gate, buf_text(response));
    return r;
}

/* A client need not list the tools before it calls one, so the judge is shown a list of our own. */
static int teach_contracts(struct sandbox_gate *gate, struct text definitions)
{
    AUTO(json_doc_free) struct json_doc doc = { 0 };
    AUTO(buf_free) struct buf scratch = { 0 }, answer = { 0 };
    struct json_failure failure;
    struct envelope request;

    const struct json_node *root =
        json_scan(&doc, TEXT(OWN_REQUEST "\"method\":\"tools/list\"}"), 2, &failure);
    buf_printf(&answer, OWN_REQUEST "\"result\":{\"tools\":%.*s}}", TEXT_ARGS(definitions));
    if (!root || answer.failed)
        return -ENOMEM;
    envelope_read(root, &scratch, &request);
    conversation_note_input(gate->session.conversation, &request);
    note_output(gate, buf_text(&answer));
    return 0;
}

int sandbox_gate_prepare(struct sandbox_gate *gate, const struct policy *policy, const char *path)
{
    struct party *party = &gate->session.party;
    struct stat input = { 0 };

    gate->policy = policy;
    gate->server = offline_choose_entry(policy, path);
    if (!gate->server ||
        (policy_server_has_result_rules(gate->server) && !policy_server_result_rules(gate->server)))
        return -EINVAL;
    snprintf(party->workload, sizeof(party->workload), WORKLOAD);
    fstat(STDIN_FILENO, &input);
    party_find_caller(party, getppid(), input.st_ino);
    if (party->caller.pid)
        snprintf(gate->caller, sizeof(gate->caller), "%s[%d]", party->caller.name,
                 party->caller.pid);
    return 0;
}

int sandbox_gate_start(struct sandbox_gate *gate, const struct common_options *options,
                       struct text definitions, struct serve_gate *ret)
{
    const struct judge_host host = offline_host(&gate->offline);

    if (offline_open_state(&gate->offline, options->state_path) < 0)
        return -EINVAL;
    gate->judge = judge_new(gate->policy, &host);
    if (!gate->judge || judge_begin_session(gate->judge, &gate->session) < 0 ||
        teach_contracts(gate, definitions) < 0)
        return log_errno(-ENOMEM, "cannot start");
    gate->log_fd = log_options_open(&options->log, STDERR_FILENO, &gate->keeper);
    if (gate->log_fd < 0)
        return -EINVAL;

    const struct reporter_options reporting = { .log_fd = gate->log_fd,
                                                .log_is_kept = gate->keeper != NULL,
                                                .policy_hash = policy_hash(gate->policy) };
    *ret = (struct serve_gate){ gate, policy_limits(gate->policy)->message_bytes, admit, release };
    return reporter_new(&reporting, &gate->reporter) ?: reporter_start(gate->reporter);
}

void sandbox_gate_free(struct sandbox_gate *gate)
{
    reporter_free(gate->reporter);
    closep(&gate->log_fd);
    log_keeper_freep(&gate->keeper);
    if (gate->judge)
        judge_end_session(gate->judge, &gate->session);
    judge_free(gate->judge);
    offline_free(&gate->offline);
}
