/* A message from a server is judged in steps: find the call that it answers, gather the complaints,
 * act on them, and record the one that says most about what the client got. */
#include "policy/results.h"

#include "policy/judge_state.h"
#include "policy/rewrite.h"

#define MAX_TASK_NOTICE (2 * KIB) /* a result that only names a task is shorter */
#define MAX_KEPT_NODES 65536
#define REFUSED_METHOD "callgate/refused"

/* Reading */

/* Several `data:` lines of one event. A line can end only between two tokens. */
static struct text without_framing(struct result_memory *memory, struct text whole)
{
    struct text field = TEXT("data:");

    buf_clear(&memory->unframed);
    buf_add_text(&memory->unframed, whole);
    char *copy = memory->unframed.ptr;
    for (size_t i = 1; i + field.len <= memory->unframed.len; i++)
        if ((copy[i - 1] == '\n' || copy[i - 1] == '\r') && !memcmp(copy + i, field.ptr, field.len))
            memset(copy + i, ' ', field.len);
    return buf_text(&memory->unframed);
}

static void parse(struct hearing *hearing)
{
    const struct mcp_limits *limits = &hearing->call.policy->limits;
    struct text whole = hearing->message->whole;
    size_t limit = result_checks_read(hearing->rules) ? limits->message_bytes : MAX_TASK_NOTICE;
    struct json_failure failure;

    if (whole.len == 0 || whole.len > limit)
        return;
    if (whole.len > hearing->message->len)
        whole = without_framing(hearing->memory, whole);
    hearing->root = json_scan(&hearing->memory->doc, whole, contract_nesting(limits), &failure);
}

/* NULL unless it is one that a record can hold. */
static const struct json_node *id_of(struct result_memory *memory,
                                     const struct mask_message *message)
{
    struct json_failure failure;
    const struct json_node *id =
        message->id.len ? json_scan(&memory->id, message->id, 1, &failure) : NULL;

    return json_is(id, JSON_KIND_STRING) || json_is(id, JSON_KIND_NUMBER) ? id : NULL;
}

static void find_output(struct hearing *hearing)
{
    struct result_calls *calls = hearing->call.session->calls;
    const struct json_node *result = json_member(hearing->root, "result");

    if (text_is(hearing->message->method, "notifications/tasks")) {
        const struct json_node *params = json_member(hearing->root, "params");
        hearing->asked = result_calls_task(calls, params);
        hearing->output = json_member(params, "result");
    } else if (hearing->asked.form == ANSWER_TASK_STATE) {
        hearing->output = json_member(result, "result");
    } else if (!result_calls_defer(calls, &hearing->asked, result, hearing->call.now) &&
               !json_decodes_to(json_member(result, "resultType"), TEXT("input_required"))) {
        hearing->output = result;
    }
}

static struct hearing begin(struct judge *judge, const struct result_request *request)
{
    arena_reset(&judge->results.texts);
    return (struct hearing){
        .call = { .policy = judge->policy,
                  .server = request->server,
                  .session = request->session,
                  .now = request->now,
                  .max_steps = judge->policy->limits.steps,
                  .host = &judge->host,
                  .registry = judge->registry,
                  .validator = judge->checker.validator },
        .rules = request->server->results,
        .message = request->message,
        .memory = &judge->results,
    };
}

static void examine(struct hearing *hearing, const struct result_request *request)
{
    const struct asked *asked = &hearing->asked;
    struct call *call = &hearing->call;

    call->target = (struct target){ asked->kind, { asked->name, asked->name_len }, asked->hints };
    call->definer =
        contracts_definer(call->session, request->lender, request->same_credential, &call->target);
    /* What was blanked before its kind was known has to be accounted for. */
    bool is_exempt = asked->form == ANSWER_PROTOCOL || request->message->role == MASK_ROLE_OTHER;
    if (!is_exempt || request->message->blanked)
        result_checks_run(hearing);
}

static void complain_of_findings(struct hearing *hearing)
{
    AUTO(buf_free) struct buf reason = { 0 };
    const struct mask_message *message = hearing->message;
    const struct result_rules *rules = hearing->rules;
    bool withholds = rules->withhold.value;

    if (message->findings == 0)
        return;
    buf_add_string(&reason, "it holds");
    for (size_t i = 0; i < message->kind_count; i++)
        buf_printf(&reason, "%s %s", i ? "," : "", message->counts[i].kind);
    hearing_complain(hearing,
                     (struct complaint){ .rule = withholds ? "mask.withheld" : "mask.found",
                                         .verdict = withholds ? VERDICT_DENY : VERDICT_MASK,
                                         .origin = rules->masking,
                                         .reason = buf_text(&reason) });
}

/* Acting */

static bool is_about_masks(const struct complaint *complaint)
{
    return text_starts_with(text_of(complaint->rule), TEXT("mask."));
}

static bool is_audited(const struct call *call)
{
    struct target_rules rules;

    if (call->target.name.len == 0)
        return call->server->settings[SETTING_MODE].value != MODE_ENFORCE;
    policy_target_rules(call->server, &call->target, &rules);
    return rules.settings[SETTING_MODE].value != MODE_ENFORCE;
}

struct outcome {
    const struct complaint *complaint;
    bool enforced;
    bool excused;
    bool has_exception;
};

/* What the policy wants, whether or not that can still be done. */
static struct outcome intend(const struct hearing *hearing, const struct result_request *request,
                             const struct complaint *complaint)
{
    const struct result_calls *calls = request->session->calls;
    struct call call = hearing->call;

    /* A client must not unmask one tool's result by passing it off as another's. */
    if (is_about_masks(complaint) && calls && call.now.monotonic_ns < calls->unsure_until_ns)
        call.target = (struct target){ 0 };
    bool enforces = !request->not_held && !is_audited(&call);
    bool excepted =
        complaint->verdict != VERDICT_ALLOW && call_is_excused_from(&call, complaint->rule);
    return (struct outcome){ complaint, enforces && !excepted, enforces && excepted, excepted };
}

/* The client answers an unknown method with an error, so the server does not wait. */
static bool refuse_request(char *out, const struct mask_message *message)
{
    AUTO(buf_free) struct buf request = { 0 };

    buf_printf(&request, "{\"jsonrpc\":\"2.0\",\"id\":%.*s,\"method\":\"" REFUSED_METHOD "\"",
               TEXT_ARGS(message->id));
    if (message->id.len == 0 || request.failed || request.len >= message->whole.len)
        return false;
    memset(mempcpy(out, request.ptr, request.len), ' ', message->whole.len - request.len - 1);
    return true;
}

static bool withhold(struct masker *masker, const struct complaint *complaint)
{
    AUTO(buf_free) struct buf text = { 0 };

    buf_printf(&text, "callgate withheld this result (%s): %.*s. The call itself has run.",
               complaint->rule, TEXT_ARGS(complaint->reason));
    return masker_withhold(masker, text.failed ? "callgate" : text.ptr) == 0;
}

/* Returns whether the client is spared the message. */
static bool stop(const struct result_request *request, const struct complaint *complaint,
                 bool *rewritten)
{
    const struct mask_message *message = request->message;
    char *out = (char *)message->whole.ptr;

    /* A request is still one, with whatever text it has left. */
    if (message->whole.len == 0 || message->role == MASK_ROLE_OTHER)
        return message->blanked &&
               (message->role != MASK_ROLE_REQUEST || is_about_masks(complaint));
    if (message->role == MASK_ROLE_RESPONSE)
        *rewritten = withhold(request->masker, complaint);
    else
        *rewritten = (message->role == MASK_ROLE_REQUEST && refuse_request(out, message)) ||
                     rewrite_as_harmless(out, message->whole.len, 0);
    return *rewritten || message->blanked;
}

static unsigned rank_of(struct outcome outcome)
{
    enum verdict verdict = outcome.complaint->verdict;
    return verdict + (outcome.enforced && verdict != VERDICT_ALLOW ? VERDICT_KILL : 0);
}

/* The masker has done its work before any of this was known. */
static struct outcome settle_masks(const struct result_request *request, struct outcome outcome)
{
    if (!outcome.enforced && !request->not_held && masker_restore(request->masker) < 0)
        return (struct outcome){ outcome.complaint, .enforced = true };
    return outcome;
}

/* Masks come first among the complaints, so that nothing is restored over a refusal. */
static struct outcome act(const struct hearing *hearing, const struct result_request *request,
                          bool *rewritten)
{
    const struct mask_message *message = request->message;
    struct outcome worst = { 0 };

    for (size_t i = 0; i < hearing->count; i++) {
        const struct complaint *complaint = &hearing->complaints[i];
        struct outcome outcome = intend(hearing, request, complaint);
        bool refuses = complaint->verdict == VERDICT_DENY;
        if (is_about_masks(complaint))
            outcome = settle_masks(request, outcome);
        else if (refuses && message->blanked && !message->whole.len && !request->not_held)
            outcome = (struct outcome){ complaint, .enforced = true };
        if (refuses && outcome.enforced && !*rewritten)
            outcome.enforced = stop(request, complaint, rewritten);
        if (!worst.complaint || rank_of(outcome) > rank_of(worst))
            worst = outcome;
    }
    return worst;
}

/* Recording */

static struct text keep(struct result_memory *memory, struct text text)
{
    text.ptr = text.len ? arena_copy(&memory->texts, text) : NULL;
    return text.ptr ? text : TEXT("");
}

/* Kinds and rules have plain names, which need no escapes. */
static struct text list_kinds(const struct hearing *hearing)
{
    AUTO(buf_free) struct buf json = { 0 };
    const struct mask_message *message = hearing->message;

    for (size_t i = 0; i < message->kind_count; i++)
        buf_printf(&json, "%c\"%s\":%zu%s", i ? ',' : '{', message->counts[i].kind,
                   message->counts[i].count, i + 1 == message->kind_count ? "}" : "");
    return json.failed ? TEXT("") : keep(hearing->memory, buf_text(&json));
}

static struct text list_other_rules(const struct hearing *hearing, const struct complaint *named)
{
    AUTO(buf_free) struct buf rules = { 0 };

    for (size_t i = 0; i < hearing->count; i++)
        if (&hearing->complaints[i] != named)
            buf_printf(&rules, "%s%s", rules.len ? " " : "", hearing->complaints[i].rule);
    return keep(hearing->memory, buf_text(&rules));
}

static const struct decision *record(const struct hearing *hearing, struct outcome outcome,
                                     const struct json_node *id)
{
    static const char *const methods[TARGET_KINDS] = { [TARGET_TOOL] = "tools/call",
                                                       [TARGET_RESOURCE] = "resources/read",
                                                       [TARGET_PROMPT] = "prompts/get" };
    const struct mask_message *message = hearing->message;
    const struct complaint *complaint = outcome.complaint;
    const struct target *target = &hearing->call.target;
    struct result_memory *memory = hearing->memory;

    memory->decision = (struct decision){
        .verdict = complaint->verdict,
        .enforced = outcome.enforced,
        .excused = outcome.excused,
        .has_exception = outcome.has_exception,
        .rule = complaint->rule,
        .pointer = complaint->pointer,
        .reason = complaint->reason,
        .method = message->method.len ? keep(memory, message->method)
                                      : text_of(target->name.len ? methods[target->kind] : NULL),
        .tool = keep(memory, target->kind == TARGET_TOOL ? target->name : TEXT("")),
        .prompt = keep(memory, target->kind == TARGET_PROMPT ? target->name : TEXT("")),
        .id = keep(memory, id ? json_source(id) : TEXT("")),
        .traceparent = keep(memory, text_of(hearing->asked.traceparent)),
        .policy_line = complaint->origin.line,
        .preset = complaint->origin.preset,
        .is_call = complaint->verdict == VERDICT_ALLOW,
        .call_serial = hearing->asked.serial,
        .output = { .from_server = true,
                    .split = message->whole.len == 0,
                    .bytes = message->len,
                    .findings = message->findings,
                    .straddlers = message->straddlers },
        .kinds = list_kinds(hearing),
        .other_rules = list_other_rules(hearing, complaint),
    };
    return &memory->decision;
}

const struct decision *judge_result(struct judge *judge, const struct result_request *request,
                                    bool *rewritten)
{
    *rewritten = false;
    if (!request->server->results)
        return NULL;
    struct hearing hearing = begin(judge, request);
    const struct json_node *id = id_of(hearing.memory, request->message);

    if (request->message->role == MASK_ROLE_RESPONSE)
        hearing.asked = result_calls_close(request->session->calls, id);
    if (hearing.asked.form != ANSWER_PROTOCOL) {
        parse(&hearing);
        find_output(&hearing);
    }
    complain_of_findings(&hearing);
    examine(&hearing, request);
    /* One huge message must not cost its memory for good. */
    buf_clear(&hearing.memory->unframed);
    buf_clear(&hearing.memory->scratch);
    if (hearing.memory->doc.node_capacity > MAX_KEPT_NODES) {
        json_doc_free(&hearing.memory->doc);
        hearing.memory->doc = (struct json_doc){ 0 };
    }
    struct outcome outcome = act(&hearing, request, rewritten);
    return outcome.complaint ? record(&hearing, outcome, id) : NULL;
}

void judge_unfinished_result(struct judge *judge, const struct result_request *request)
{
    if (!request->server->results)
        return;
    struct hearing hearing = begin(judge, request);

    if (request->message->role == MASK_ROLE_RESPONSE)
        hearing.asked =
            result_calls_peek(request->session->calls, id_of(hearing.memory, request->message));
    examine(&hearing, request);
    for (size_t i = 0; i < hearing.count; i++)
        if (hearing.complaints[i].verdict == VERDICT_DENY &&
            intend(&hearing, request, &hearing.complaints[i]).enforced)
            masker_blank_rest(request->masker);
}
