#include "policy/call.h"

#include "base/spelling.h"
#include "policy/rewrite.h"

#define STRICT_FLAGS (SCHEMA_DEFAULTS_SATISFY_REQUIRED | SCHEMA_REFUSE_INVENTED)
#define RULE_UNKNOWN_ARGUMENT "schema.unknown_argument"

void call_checker_free(struct call_checker *checker)
{
    if (checker->validator)
        schema_validator_free(checker->validator);
    json_doc_free(&checker->stripped_doc);
    buf_free(&checker->stripped);
    buf_free(&checker->pointer);
    buf_free(&checker->reason);
    buf_free(&checker->mend);
}

static void deny(struct finding *finding, const char *rule, struct text reason, struct text mend)
{
    finding->verdict = VERDICT_DENY;
    finding->rule = rule;
    finding->reason = reason;
    finding->mend = mend;
}

/* The operator's contracts stand in until the server has published a whole list. */
static const struct contract_set *standby_contracts(const struct call *call)
{
    bool in_use = call->policy->has_known_contracts && !call->catalog->published;
    return in_use ? &call->policy->known_contracts : NULL;
}

static struct contract *find_contract(const struct call *call)
{
    struct contract *contract = contract_set_get(&call->catalog->contracts, call->tool);
    const struct contract_set *standby = standby_contracts(call);

    return contract || !standby ? contract : contract_set_get(standby, call->tool);
}

static void consider_permitted(const struct call *call, const struct contract_set *set,
                               struct spelling *spelling)
{
    /* A suggestion may cost no more than a validation; a comparison takes up to some 2,000 steps.
     */
    uint64_t candidates = call->max_steps / 2000 + 1;

    TABLE_EACH(entry, &set->by_name) {
        const struct contract *contract = entry->value;
        struct spelling trial = *spelling;
        struct tool_rules rules;

        if (candidates-- == 0)
            break;
        spelling_consider(&trial, contract->name);
        if (trial.nearest.ptr == spelling->nearest.ptr)
            continue;
        policy_tool_rules(call->server, contract->name, &rules);
        if (rules.settings[SETTING_PERMISSION].value == PERMISSION_ALLOW)
            *spelling = trial;
    }
}

/* `advice`, led by the nearest name that the client may call. */
static struct text suggest_tool(struct call_checker *checker, const struct call *call,
                                const char *advice)
{
    struct spelling spelling = { .wrong = call->tool };
    const struct contract_set *standby = standby_contracts(call);

    consider_permitted(call, &call->catalog->contracts, &spelling);
    if (standby)
        consider_permitted(call, standby, &spelling);
    if (spelling_is_close(&spelling))
        buf_printf(&checker->mend, "Did you mean '%.*s'? ", TEXT_ARGS(spelling.nearest));
    buf_add_string(&checker->mend, advice);
    return buf_text(&checker->mend);
}

static void deny_by_policy(struct call_checker *checker, const struct call *call, bool exists,
                           struct finding *finding)
{
    static const char advice[] = "Use another tool, or ask the operator to allow this one.";

    if (call->rules->unlisted)
        deny(finding, "policy.tool_unlisted", TEXT("the policy does not list this tool"),
             exists ? text_of(advice) : suggest_tool(checker, call, advice));
    else
        deny(finding, "policy.tool_denied", TEXT("the policy denies this tool"), text_of(advice));
    finding->policy_line = call->rules->settings[SETTING_PERMISSION].line;
}

static void check_without_contract(struct call_checker *checker, const struct call *call,
                                   struct finding *finding)
{
    if (call->catalog->current || standby_contracts(call)) {
        deny(finding, "contract.unknown_tool", TEXT("the server has no tool of this name"),
             suggest_tool(checker, call, "Call only tools that tools/list returns."));
        return;
    }
    finding->rule = "contract.unknown";
    finding->policy_line = call->server->unknown_contract.line;
    finding->reason =
        call->catalog->published || call->catalog->contracts.by_name.count
            ? TEXT("this tool is not in the server's list, which is incomplete or out of date")
            : TEXT("the server's list of tools has not been seen");
    if (call->server->unknown_contract.value == PERMISSION_DENY)
        deny(finding, finding->rule, finding->reason,
             suggest_tool(checker, call,
                          "Request tools/list, to its last page, and call again. The operator can "
                          "also supply contracts with --tools, or set unknown_contract: allow."));
}

static void deny_by_schema(struct call_checker *checker, const struct call *call,
                           const struct schema_result *result, struct finding *finding)
{
    buf_printf(&checker->mend, "To mend the call, %.*s.", TEXT_ARGS(result->mend));
    if (result->takes_no_arguments) {
        buf_add_string(&checker->mend,
                       " If the tool does take arguments that its schema leaves out, "
                       "the operator can put this under `tools` in the policy: ");
        buf_add_json_string(&checker->mend, text_clip(call->tool, 128));
        buf_add_string(&checker->mend, ": {unknown_arguments: allow}");
    }
    deny(finding, result->rule, result->reason, buf_text(&checker->mend));
    finding->pointer = result->pointer;
    if (strcmp(result->rule, RULE_UNKNOWN_ARGUMENT) == 0)
        finding->policy_line = call->rules->settings[SETTING_UNKNOWN_ARGUMENTS].line;
}

/* Returns the offset of the first byte that changed. */
static size_t blank_members(char *copy, const struct json_node *message,
                            const struct schema_result *result)
{
    size_t first_change = SIZE_MAX, blanked_until = 0;

    for (size_t i = 0; i < result->unknown_count; i++) {
        const struct json_node *key = result->unknown[i], *value = key + 1;
        size_t start = key->start - message->start;
        if (start < blanked_until)
            continue;
        blanked_until = value->start + value->len - message->start;
        size_t change = rewrite_blank_item(copy, start, blanked_until);
        first_change = MIN(first_change, change);
    }
    return first_change;
}

static void deny_late_strip(struct call_checker *checker, struct finding *finding)
{
    deny(finding, RULE_UNKNOWN_ARGUMENT,
         TEXT("the tool has no such argument, and the server had read it before it could be "
              "stripped"),
         TEXT("Call again with only the arguments that the tool's inputSchema declares."));
    finding->pointer = buf_text(&checker->pointer);
    finding->too_late_to_strip = true;
}

/* What is left is judged as the server will read it, since a member's absence can matter too. */
static void strip(struct call_checker *checker, const struct call *call,
                  const struct schema *schema, const struct schema_result *result,
                  struct finding *finding)
{
    const struct json_node *message = call->envelope->message, *root = NULL;
    size_t count = result->unknown_count, first_change = 0;
    struct json_failure failure;

    json_add_pointer(&checker->pointer, call->envelope->arguments, result->unknown[0]);
    buf_add_text(&checker->stripped, json_source(message));
    if (!checker->stripped.failed) {
        first_change = blank_members(checker->stripped.ptr, message, result);
        root = json_scan(&checker->stripped_doc, buf_text(&checker->stripped),
                         call->policy->limits.nesting, &failure);
    }
    const struct json_node *arguments = json_member(json_member(root, "params"), "arguments");
    if (!arguments) {
        const struct wire_fault *fault = wire_fault(WIRE_NO_MEMORY);
        deny(finding, fault->rule, text_of(fault->reason), text_of(fault->mend));
        return;
    }
    result = schema_validate(checker->validator, schema, arguments, STRICT_FLAGS, call->max_steps);
    if (!result->valid) {
        deny_by_schema(checker, call, result, finding);
        return;
    }

    finding->policy_line = call->rules->settings[SETTING_UNKNOWN_ARGUMENTS].line;
    if (first_change < call->fixed) {
        deny_late_strip(checker, finding);
        return;
    }
    buf_printf(&checker->reason, "stripped %zu unknown argument%s", count, count == 1 ? "" : "s");
    finding->verdict = VERDICT_STRIP;
    finding->rule = RULE_UNKNOWN_ARGUMENT;
    finding->pointer = buf_text(&checker->pointer);
    finding->reason = buf_text(&checker->reason);
    finding->stripped = buf_text(&checker->stripped);
}

static void check_arguments(struct call_checker *checker, const struct call *call,
                            const struct schema *schema, struct finding *finding)
{
    static const struct json_node no_arguments = {
        .start = "{}", .len = 2, .span = 1, .kind = JSON_KIND_OBJECT
    };
    static const unsigned flags[] = {
        [UNKNOWN_ARGUMENTS_ALLOW] = SCHEMA_DEFAULTS_SATISFY_REQUIRED,
        [UNKNOWN_ARGUMENTS_STRIP] = STRICT_FLAGS | SCHEMA_COLLECT_UNKNOWN,
        [UNKNOWN_ARGUMENTS_DENY] = STRICT_FLAGS,
    };
    const struct json_node *arguments = call->envelope->arguments;
    const struct schema_result *result = schema_validate(
        checker->validator, schema, arguments ? arguments : &no_arguments,
        flags[call->rules->settings[SETTING_UNKNOWN_ARGUMENTS].value], call->max_steps);

    if (!result->valid)
        deny_by_schema(checker, call, result, finding);
    else if (result->unknown_count)
        strip(checker, call, schema, result, finding);
}

static void check_contract(struct call_checker *checker, const struct call *call,
                           struct contract *contract, struct finding *finding)
{
    struct text why;
    const struct schema *schema = contract_schema(contract, &call->policy->limits, &why);

    if (schema) {
        check_arguments(checker, call, schema, finding);
        return;
    }
    buf_printf(&checker->reason, "the tool's contract cannot be used: %.*s", TEXT_ARGS(why));
    deny(finding, "contract.invalid", buf_text(&checker->reason),
         TEXT("No call to this tool can pass until its definition is mended; use another."));
}

void call_check(struct call_checker *checker, const struct call *call, struct finding *ret)
{
    struct contract *contract = find_contract(call);

    buf_clear(&checker->stripped);
    buf_clear(&checker->pointer);
    buf_clear(&checker->reason);
    buf_clear(&checker->mend);
    *ret = (struct finding){ .contract_hash = text_of(contract ? contract->hash.text : NULL) };

    if (call->rules->settings[SETTING_PERMISSION].value == PERMISSION_DENY)
        deny_by_policy(checker, call, contract != NULL, ret);
    else if (!contract)
        check_without_contract(checker, call, ret);
    else
        check_contract(checker, call, contract, ret);
    if (!ret->rule)
        ret->policy_line = call->rules->settings[SETTING_PERMISSION].line;
}
