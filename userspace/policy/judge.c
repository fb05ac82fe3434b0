/* A frame is judged in steps: read its messages, decide on each, work out what the server must read
 * instead, and then answer the refused and tell the conversation of the rest. */
#include "policy/judge.h"

#include <stdarg.h>

#include "detect/secrets.h"
#include "policy/capture.h"
#include "policy/handles.h"
#include "policy/head_rules.h"
#include "policy/history.h"
#include "policy/preview_turns.h"
#include "policy/replace.h"
#include "policy/reply.h"

#define MAX_QUOTED 512 /* bytes of any one text in a decision */
#define MAX_VERSION 32
#define HURRIED_STEPS 100000

/* A copy that lasts as long as the ruling. Empty if there is no memory for it. */
static struct text keep(struct judge *judge, struct text text, size_t limit)
{
    text = text_clip(text, limit);
    const char *copy = text.len ? arena_copy(&judge->texts, text) : NULL;
    return (struct text){ copy, copy ? text.len : 0 };
}

static struct text keep_string(struct judge *judge, const struct json_node *node, size_t limit)
{
    if (!json_is(node, JSON_KIND_STRING))
        return (struct text){ 0 };
    return keep(judge, json_decode(node, &judge->scratch), limit);
}

/* Deciding */

static void describe_from_head(struct judge *judge, const struct http_head *head,
                               struct decision *decision)
{
    if (decision->traceparent.len == 0) {
        decision->traceparent = keep(judge, http_value(head, "traceparent"), MAX_QUOTED);
        decision->tracestate = keep(judge, http_value(head, "tracestate"), MAX_QUOTED);
    }
    if (decision->protocol_version.len == 0)
        decision->protocol_version =
            keep(judge, http_value(head, "mcp-protocol-version"), MAX_VERSION);
}

static void describe(struct judge *judge, const struct envelope *envelope,
                     struct decision *decision)
{
    const struct json_node *version = envelope_protocol_version(envelope);

    *decision = (struct decision){
        .method = keep_string(judge, envelope->method_name, MCP_MAX_NAME),
        .is_call = envelope->method == MCP_METHOD_TOOLS_CALL ||
                   envelope->method == MCP_METHOD_RESOURCES_READ ||
                   envelope->method == MCP_METHOD_PROMPTS_GET,
        .traceparent = keep_string(judge, json_member(envelope->meta, "traceparent"), MAX_QUOTED),
        .tracestate = keep_string(judge, json_member(envelope->meta, "tracestate"), MAX_QUOTED),
        .protocol_version =
            version
                ? keep_string(judge, version, MAX_VERSION)
                : keep(judge, conversation_protocol_version(judge->request->session->conversation),
                       MAX_VERSION),
    };
    if (envelope->method == MCP_METHOD_TOOLS_CALL)
        decision->tool = keep_string(judge, envelope->target, MCP_MAX_NAME);
    if (envelope->method == MCP_METHOD_PROMPTS_GET)
        decision->prompt = keep_string(judge, envelope->target, MCP_MAX_NAME);
    if (envelope->id)
        decision->id = keep(judge, json_source(envelope->id), WIRE_MAX_ID);
    if (judge->request->http)
        describe_from_head(judge, judge->request->http->head, decision);
}

static enum verdict refusal_under(const struct setting *settings)
{
    return settings[SETTING_ON_VIOLATION].value == ON_VIOLATION_KILL ? VERDICT_KILL : VERDICT_DENY;
}

static bool enforces(const struct judge *judge, const struct setting *settings)
{
    return settings[SETTING_MODE].value == MODE_ENFORCE && !judge->request->not_held;
}

/* What cannot be read might be a call to any tool, so it is refused if any tool is enforced. */
static void refuse_unreadable(struct judge *judge, size_t index, const struct wire_fault *fault)
{
    const struct policy_server *server = judge->request->server;

    deny_by_wire(judge, index, fault);
    judge->decisions[index].verdict = refusal_under(server->settings);
    judge->decisions[index].enforced = server->enforces && !judge->request->not_held;
}

static void apply_strip(struct judge *judge, size_t index, struct text stripped)
{
    char *frame = replace_editable_frame(judge);

    if (frame)
        memcpy(frame + offset_of(judge, judge->members[index].envelope.message), stripped.ptr,
               stripped.len);
    else
        deny_by_wire(judge, index, wire_fault(WIRE_NO_MEMORY));
}

/* These quote member names, and a client can put a credential in one. */
static struct text without_secrets(struct judge *judge, struct text text)
{
    if (text.len == 0 || !secrets_find(text))
        return text_clip(text, MAX_QUOTED);
    buf_clear(&judge->scratch);
    secrets_add_masked(&judge->scratch, text);
    return keep(judge, buf_text(&judge->scratch), MAX_QUOTED);
}

static void take_finding(struct judge *judge, size_t index, const struct call *call)
{
    const struct finding *finding = &call->finding;
    const struct objection *objection = &finding->objection;
    struct member *member = &judge->members[index];
    struct decision *decision = &judge->decisions[index];

    decision->verdict =
        call_is_violation(call) ? refusal_under(call->rules->settings) : finding->verdict;
    decision->excused = finding->excused && decision->enforced;
    decision->has_exception = finding->excused;
    decision->enforced &= !finding->excused;
    decision->rule = objection->rule;
    decision->pointer = without_secrets(judge, objection->pointer);
    decision->reason = without_secrets(judge, objection->reason);
    decision->policy_line = objection->line;
    decision->preset = objection->preset;
    decision->retry_after_ms = objection->retry_after_ms;
    decision->approval_id = objection->approval_id;
    decision->preview_id = finding->preview_id;
    decision->proposal_id = finding->proposal_id;
    decision->contract_hash = keep(judge, finding->contract_hash, MAX_QUOTED);
    member->mend = objection->mend;
    /* Only a tool's result can say that it is an error. */
    member->error_code = call->target.kind == TARGET_TOOL ? 0 : JSONRPC_INVALID_PARAMS;
    if (decision->verdict == VERDICT_STRIP && decision->enforced)
        apply_strip(judge, index, finding->stripped);
}

static struct call call_of(struct judge *judge, size_t index, const struct target_rules *rules)
{
    const struct judge_request *request = judge->request;
    const struct member *member = &judge->members[index];

    return (struct call){
        .policy = judge->policy,
        .server = request->server,
        .session = request->session,
        .definer = contracts_definer(request->session, request->lender, request->same_credential,
                                     &member->target),
        .http = request->http,
        .envelope = &member->envelope,
        .target = member->target,
        .rules = rules,
        .now = request->now,
        .unplaced = request->unplaced,
        .not_held = request->not_held,
        /* A batch must not hold up other servers for longer than one call can. */
        .max_steps =
            MAX(MIN(judge->policy->limits.steps, request->hurried ? HURRIED_STEPS : UINT64_MAX) /
                    judge->ruling.count,
                1),
        .quick_steps = LABOUR_STEPS / judge->ruling.count,
        .host = &judge->host,
        .ledger = judge->ledger,
        .registry = judge->registry,
        .facts = request->facts,
        .site = &judge->site,
        .validator = judge->checker.validator,
        .memory = &judge->texts,
    };
}

static void decide_other(struct judge *judge, size_t index)
{
    struct target_rules rules = { 0 };

    judge->decisions[index].enforced = enforces(judge, judge->request->server->settings);
    if (!judge->request->http)
        return;
    struct call call = call_of(judge, index, &rules);
    memcpy(rules.settings, judge->request->server->settings, sizeof(rules.settings));
    head_rules_check(&call);
    take_finding(judge, index, &call);
}

static void decide_call(struct judge *judge, size_t index)
{
    const struct judge_request *request = judge->request;
    struct member *member = &judge->members[index];
    struct decision *decision = &judge->decisions[index];
    struct target_rules rules = { 0 };
    struct call call = call_of(judge, index, &rules);

    call.target.hints = member->target.hints = contracts_find(&judge->checker, &call);
    policy_target_rules(request->server, &call.target, &rules);
    decision->enforced = enforces(judge, rules.settings);
    if (member->envelope.fault) {
        deny_by_wire(judge, index, member->envelope.fault);
        decision->verdict = refusal_under(rules.settings);
        return;
    }
    call.fixed = decision->enforced ? released_of(judge, member->envelope.message) : 0;
    call_check(&judge->checker, &call);
    if (request->facts->unanswered)
        return;
    if (!judge->rehearsing && !call_is_refused(&call))
        call_commit(&call);
    else if (!judge->rehearsing && !decision->enforced)
        history_note_call(&call); /* it runs all the same, and may read what must not get out */
    if (!judge->rehearsing && judge->policy->capture)
        decision->captured = capture_describe(&call);
    take_finding(judge, index, &call);
}

static struct target target_of(struct judge *judge, const struct envelope *envelope,
                               const struct decision *decision)
{
    if (envelope->method == MCP_METHOD_TOOLS_CALL)
        return (struct target){ .kind = TARGET_TOOL, .name = decision->tool };
    if (envelope->method == MCP_METHOD_PROMPTS_GET)
        return (struct target){ .kind = TARGET_PROMPT, .name = decision->prompt };
    return (struct target){ .kind = TARGET_RESOURCE,
                            .name = keep_string(judge, envelope->target, SIZE_MAX) };
}

static void decide(struct judge *judge, size_t index)
{
    struct member *member = &judge->members[index];
    const struct envelope *envelope = &member->envelope;
    const struct judge_request *request = judge->request;
    struct decision *decision = &judge->decisions[index];

    describe(judge, envelope, decision);
    if (decision->is_call)
        member->target = target_of(judge, envelope, decision);
    if (request->frame.hints && request->frame.hints->trailing)
        refuse_unreadable(judge, index, wire_fault(WIRE_TRAILING));
    else if (envelope->fault && envelope->fault != wire_fault(WIRE_ARGUMENTS))
        refuse_unreadable(judge, index, envelope->fault);
    else if (!decision->is_call)
        decide_other(judge, index);
    else if (member->target.name.len == 0)
        refuse_unreadable(judge, index, wire_fault(WIRE_NO_MEMORY));
    else
        decide_call(judge, index);
}

/* A member that passes uses up rates and approvals, so a batch must know all of its facts before
 * the first does. */
static void decide_all(struct judge *judge)
{
    struct facts *facts = judge->request->facts;

    if (judge->ruling.count > 1) {
        judge->rehearsing = true;
        for (size_t i = 0; i < judge->ruling.count; i++)
            decide(judge, i);
        judge->rehearsing = false;
        buf_clear(&judge->replacement);
        facts->closed |= facts->unanswered == 0;
    }
    for (size_t i = 0; i < judge->ruling.count && !facts->unanswered; i++)
        decide(judge, i);
}

/* Reading */

/* A reply repeats the id, so it must be valid JSON even though the rest was not. */
static struct text hinted_id(struct judge *judge, const struct frame_hints *hints)
{
    struct json_failure failure;

    if (!hints || hints->id_len == 0)
        return (struct text){ 0 };
    const struct json_node *id =
        json_scan(&judge->doc, (struct text){ hints->id, hints->id_len }, 1, &failure);
    if (!json_is(id, JSON_KIND_STRING) && !json_is(id, JSON_KIND_NUMBER))
        return (struct text){ 0 };
    return keep(judge, json_source(id), WIRE_MAX_ID);
}

/* For a frame that cannot be parsed. Lax servers do not insist on `jsonrpc`. */
static bool resembles_mcp_request(const struct judge_request *request)
{
    const struct frame *frame = &request->frame;
    struct text call = TEXT("tools/call");

    if (!frame->hints || !frame->hints->has_method)
        return false;
    return request->http || frame->hints->has_jsonrpc ||
           (frame->bytes.len && memmem(frame->bytes.ptr, frame->bytes.len, call.ptr, call.len));
}

/* Gives the frame a single decision. `detail` follows the fault's own reason. */
PRINTF(3)
static void refuse_frame(struct judge *judge, const struct wire_fault *fault, const char *detail,
                         ...)
{
    const struct frame_hints *hints = judge->request->frame.hints;
    char reason[MAX_QUOTED];
    va_list arguments;

    judge->ruling.is_mcp_request |= resembles_mcp_request(judge->request);
    if (judge->request->unproven && !judge->ruling.is_mcp_request)
        return;
    judge->ruling.count = 1;
    judge->members[0] = (struct member){ .envelope.fault = fault };
    describe(judge, &judge->members[0].envelope, &judge->decisions[0]);
    refuse_unreadable(judge, 0, fault);
    judge->decisions[0].id = hinted_id(judge, hints);

    int len = snprintf(reason, sizeof(reason), "%s", fault->reason);
    va_start(arguments, detail);
    vsnprintf(reason + len, sizeof(reason) - len, detail, arguments);
    va_end(arguments);
    judge->decisions[0].reason = keep(judge, text_of(reason), MAX_QUOTED);
}

static void refuse_unparsed(struct judge *judge, const struct json_failure *failure)
{
    const struct frame_hints *hints = judge->request->frame.hints;
    const struct wire_fault *fault = wire_fault_of_json(failure->fault);

    if (hints && hints->trailing)
        refuse_frame(judge, wire_fault(WIRE_TRAILING), ", and cannot be read");
    else if (failure->fault == JSON_FAULT_DEPTH)
        refuse_frame(judge, fault, " (the limit is %u)", judge->policy->limits.nesting);
    else if (failure->fault == JSON_FAULT_SYNTAX || failure->fault == JSON_FAULT_SIZE)
        refuse_frame(judge, fault, " (%s, at byte %zu)", failure->reason, failure->offset);
    else
        refuse_frame(judge, fault, " (at byte %zu)", failure->offset);
}

static void refuse_batch(struct judge *judge, const struct json_node *batch)
{
    JSON_EACH_ELEMENT(element, batch) {
        struct envelope envelope;
        envelope_read(element, &judge->scratch, &envelope);
        judge->ruling.is_mcp_request |= envelope.is_mcp_request;
    }
    refuse_frame(judge, wire_fault(batch->count ? WIRE_BATCH_LONG : WIRE_BATCH_EMPTY),
                 " (a batch has 1 to %d)", MCP_MAX_BATCH);
}

static void add_member(struct judge *judge, const struct json_node *message)
{
    struct member *member = &judge->members[judge->ruling.count++];

    *member = (struct member){ 0 };
    envelope_read(message, &judge->scratch, &member->envelope);
    judge->ruling.is_mcp_request |= member->envelope.is_mcp_request;
}

/* The conversation still needs the responses, to tell an answer from a copy of one. */
static void pass_undecided(struct judge *judge)
{
    for (size_t i = 0; i < judge->ruling.count; i++)
        if (judge->members[i].envelope.is_response)
            conversation_note_input(judge->request->session->conversation,
                                    &judge->members[i].envelope);
    judge->ruling.count = 0;
}

static void decide_members(struct judge *judge, const struct json_node *root)
{
    judge->is_batch = json_is(root, JSON_KIND_ARRAY);
    if (judge->is_batch)
        JSON_EACH_ELEMENT(element, root)
            add_member(judge, element);
    else
        add_member(judge, root);

    if (judge->request->unproven && !judge->ruling.is_mcp_request)
        pass_undecided(judge);
    decide_all(judge);
}

/* What can be parsed all the same goes into the record. */
static void refuse_for_transport(struct judge *judge)
{
    const struct judge_request *request = judge->request;
    struct json_failure failure;
    const struct json_node *root =
        json_scan(&judge->doc, request->frame.bytes, judge->policy->limits.nesting, &failure);

    judge->members[0] = (struct member){ 0 };
    if (json_is(root, JSON_KIND_OBJECT))
        add_member(judge, root);
    else
        judge->ruling.is_mcp_request = resembles_mcp_request(request);
    judge->ruling.count = 1;
    describe(judge, &judge->members[0].envelope, &judge->decisions[0]);
    if (!judge->members[0].envelope.message)
        judge->decisions[0].id = hinted_id(judge, request->frame.hints);
    refuse_unreadable(judge, 0, request->fault);
}

static void decide_head(struct judge *judge)
{
    judge->ruling.count = 1;
    judge->members[0] = (struct member){ 0 };
    decide(judge, 0);
}

/* Returns false if that is put off, or the frame is refused for lack of time. */
static bool scan_frame(struct judge *judge, struct json_failure *failure)
{
    const struct judge_request *request = judge->request;
    struct labour_site *site = &judge->site;

    *site = (struct labour_site){ .facts = request->facts,
                                  .nesting = judge->policy->limits.nesting,
                                  .may_ask = request->has_help && !request->hurried };
    enum labour_state state = labour_scan(site, request->frame.bytes, failure);
    if (state != LABOUR_NONE)
        return state == LABOUR_DONE;
    /* To begin again now might run out the hold. */
    if (request->hurried && request->facts->labour_failed && !request->unproven &&
        request->frame.len > LABOUR_MESSAGE_BYTES) {
        refuse_frame(judge, wire_fault(WIRE_OVERLOAD), " (%zu bytes)", request->frame.len);
        return false;
    }
    site->root = json_scan(&judge->doc, request->frame.bytes, site->nesting, failure);
    return true;
}

static void decide_frame(struct judge *judge)
{
    const struct mcp_limits *limits = &judge->policy->limits;
    const struct frame *frame = &judge->request->frame;
    struct json_failure failure;

    if (frame->len > limits->message_bytes || frame->bytes.len != frame->len) {
        refuse_frame(judge, wire_fault(WIRE_TOO_LARGE), " (%zu bytes; the limit is %zu)",
                     frame->len, limits->message_bytes);
        return;
    }
    if (!scan_frame(judge, &failure))
        return;
    const struct json_node *root = judge->site.root;
    if (!root)
        refuse_unparsed(judge, &failure);
    else if (json_is(root, JSON_KIND_ARRAY) && (root->count == 0 || root->count > MCP_MAX_BATCH))
        refuse_batch(judge, root);
    else
        decide_members(judge, root);
}

/* Concluding */

static bool expects_reply(const struct envelope *envelope)
{
    return envelope->fault || (envelope->id && !envelope->is_response);
}

static void conclude(struct judge *judge, size_t index)
{
    const struct member *member = &judge->members[index];
    struct decision *decision = &judge->decisions[index];

    if (!is_refused(decision)) {
        const struct judge_request *request = judge->request;
        if (member->envelope.message) {
            conversation_note_input(request->session->conversation, &member->envelope);
            handles_note_request(request->session, request->server, &member->envelope,
                                 member->target.name.len ? &member->target : NULL);
            turns_note_request(judge->ledger, request->server);
        }
        if (member->envelope.message && request->server->results) {
            decision->call_serial = ++judge->results.last_serial;
            result_calls_note(request->session, &judge->results.open_calls, &member->envelope,
                              &member->target, decision, request->now);
        }
        return;
    }
    judge->ruling.kill |= decision->verdict == VERDICT_KILL;
    if (judge->request->http || !expects_reply(&member->envelope))
        return;
    buf_clear(&judge->scratch);
    reply_add(&judge->scratch, decision, member->mend, member->error_code);
    if (!judge->scratch.failed)
        decision->reply = keep(judge, buf_text(&judge->scratch), SIZE_MAX);
}

const struct ruling *judge_message(struct judge *judge, const struct judge_request *request)
{
    arena_reset(&judge->texts);
    buf_clear(&judge->replacement);
    judge->request = request;
    judge->is_batch = false;
    judge->ruling = (struct ruling){ .decisions = judge->decisions };

    if (request->fault)
        refuse_for_transport(judge);
    else if (request->http && request->frame.len == 0)
        decide_head(judge);
    else
        decide_frame(judge);
    if (request->facts->unanswered) {
        judge->ruling.needs_facts = true;
        judge->ruling.count = 0;
        buf_clear(&judge->replacement);
    }
    replace_refused(judge);
    for (size_t i = 0; i < judge->ruling.count; i++)
        conclude(judge, i);
    judge->ruling.replacement = buf_text(&judge->replacement);

    judge->request = NULL;
    return &judge->ruling;
}
