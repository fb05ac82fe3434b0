#include "policy/contracts.h"

#include "base/spelling.h"
#include "mcp/catalog.h"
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

static const struct catalog *catalog_of(const struct call *call)
{
    return conversation_catalog(call->session->conversation);
}

/* The operator's contracts stand in until the server has published a whole list. */
static const struct contract_set *standby_contracts(const struct call *call)
{
    bool in_use = call->policy->has_known_contracts && !catalog_of(call)->published;
    return in_use ? &call->policy->known_contracts : NULL;
}

static struct contract *find_contract(const struct call *call)
{
    struct contract *contract = contract_set_get(&catalog_of(call)->contracts, call->target.name);
    const struct contract_set *standby = standby_contracts(call);

    return contract || !standby ? contract : contract_set_get(standby, call->target.name);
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
        struct target_rules rules;

        if (candidates-- == 0)
            break;
        spelling_consider(&trial, contract->name);
        if (trial.nearest.ptr == spelling->nearest.ptr)
            continue;
        policy_target_rules(
            call->server, &(struct target){ TARGET_TOOL, contract->name, contract->hints }, &rules);
        if (rules.settings[SETTING_PERMISSION].value == PERMISSION_ALLOW)
            *spelling = trial;
    }
}

unsigned call_hints(const struct call *call)
{
    const struct contract *contract = call->target.kind == TARGET_TOOL ? find_contract(call) : NULL;
    return contract ? contract->hints : call->target.kind == TARGET_TOOL ? HINTS_UNSTATED : 0;
}

void contracts_suggest_tool(const struct call *call, struct buf *mend)
{
    struct spelling spelling = { .wrong = call->target.name };
    const struct contract_set *standby = standby_contracts(call);

    if (find_contract(call))
        return;
    consider_permitted(call, &catalog_of(call)->contracts, &spelling);
    if (standby)
        consider_permitted(call, standby, &spelling);
    if (spelling_is_close(&spelling))
        buf_printf(mend, "Did you mean '%.*s'? ", TEXT_ARGS(spelling.nearest));
}

static void check_without_contract(struct call_checker *checker, struct call *call)
{
    const struct catalog *catalog = catalog_of(call);
    const struct setting *unknown = &call->rules->settings[SETTING_UNKNOWN_CONTRACT];
    bool list_is_whole = catalog->current || standby_contracts(call);
    struct objection objection = { .rule = "contract.unknown",
                                   .line = unknown->line,
                                   .preset = unknown->preset };

    if (list_is_whole)
        objection = (struct objection){ .rule = "contract.unknown_tool",
                                        .reason = TEXT("the server has no tool of this name") };
    else if (catalog->published || catalog->contracts.by_name.count)
        objection.reason =
            TEXT("this tool is not in the server's list, which is incomplete or out of date");
    else
        objection.reason = TEXT("the server's list of tools has not been seen");
    if (!list_is_whole && unknown->value == PERMISSION_ALLOW) {
        call_remark(call, &objection);
        return;
    }
    contracts_suggest_tool(call, &checker->mend);
    buf_add_string(&checker->mend,
                   list_is_whole
                       ? "Call only tools that tools/list returns."
                       : "Request tools/list, to its last page, and call again. The operator can "
                         "also supply contracts with --tools, or set unknown_contract: allow.");
    objection.mend = buf_text(&checker->mend);
    call_refuse(call, &objection);
}

static void deny_by_schema(struct call_checker *checker, struct call *call,
                           const struct schema_result *result)
{
    buf_printf(&checker->mend, "To mend the call, %.*s.", TEXT_ARGS(result->mend));
    if (result->takes_no_arguments) {
        buf_add_string(&checker->mend,
                       " If the tool does take arguments that its schema leaves out, "
                       "the operator can put this under `tools` in the policy: ");
        buf_add_json_string(&checker->mend, text_clip(call->target.name, 128));
        buf_add_string(&checker->mend, ": {unknown_arguments: allow}");
    }
    const struct objection objection = { .rule = result->rule,
                                         .pointer = result->pointer,
                                         .reason = result->reason,
                                         .mend = buf_text(&checker->mend) };
    if (strcmp(result->rule, RULE_UNKNOWN_ARGUMENT) == 0)
        call_refuse_by_setting(call, SETTING_UNKNOWN_ARGUMENTS, objection);
    else
        call_refuse(call, &objection);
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

static void deny_late_strip(struct call_checker *checker, struct call *call)
{
    call->finding.too_late_to_strip = call_refuse_by_setting(
        call, SETTING_UNKNOWN_ARGUMENTS,
        (struct objection){
            .rule = RULE_UNKNOWN_ARGUMENT,
            .pointer = buf_text(&checker->pointer),
            .reason = TEXT("the tool has no such argument, and the server had read it before it "
                           "could be stripped"),
            .mend =
                TEXT("Call again with only the arguments that the tool's inputSchema declares.") });
}

static void note_strip(struct call_checker *checker, struct call *call, size_t count)
{
    const struct setting *setting = &call->rules->settings[SETTING_UNKNOWN_ARGUMENTS];

    buf_printf(&checker->reason, "stripped %zu unknown argument%s", count, count == 1 ? "" : "s");
    call->finding = (struct finding){ .contract_hash = call->finding.contract_hash,
                                      .stripped = buf_text(&checker->stripped) };
    call_remark(call, &(struct objection){ .rule = RULE_UNKNOWN_ARGUMENT,
                                           .line = setting->line,
                                           .preset = setting->preset,
                                           .pointer = buf_text(&checker->pointer),
                                           .reason = buf_text(&checker->reason) });
    call->finding.verdict = VERDICT_STRIP;
}

/* What is left is judged as the server will read it, since a member's absence can matter too. */
static void strip(struct call_checker *checker, struct call *call, const struct schema *schema,
                  const struct schema_result *result)
{
    const struct json_node *message = call->envelope->message, *root = NULL;
    size_t count = result->unknown_count, first_change = 0;
    struct json_failure failure;

    json_add_pointer(&checker->pointer, call->arguments, result->unknown[0]);
    buf_add_text(&checker->stripped, json_source(message));
    if (!checker->stripped.failed) {
        first_change = blank_members(checker->stripped.ptr, message, result);
        root = json_scan(&checker->stripped_doc, buf_text(&checker->stripped),
                         call->policy->limits.nesting, &failure);
    }
    const struct json_node *arguments = json_member(json_member(root, "params"), "arguments");
    if (!arguments) {
        const struct wire_fault *fault = wire_fault(WIRE_NO_MEMORY);
        call_refuse(call, &(struct objection){ .rule = fault->rule,
                                               .reason = text_of(fault->reason),
                                               .mend = text_of(fault->mend) });
        return;
    }
    result = schema_validate(checker->validator, schema, arguments, STRICT_FLAGS, call->max_steps);
    if (!result->valid) {
        deny_by_schema(checker, call, result);
    } else if (first_change < call->fixed) {
        deny_late_strip(checker, call);
    } else {
        note_strip(checker, call, count);
        call->arguments = arguments;
    }
}

static void check_arguments(struct call_checker *checker, struct call *call,
                            const struct schema *schema)
{
    static const unsigned flags[] = {
        [UNKNOWN_ARGUMENTS_ALLOW] = SCHEMA_DEFAULTS_SATISFY_REQUIRED,
        [UNKNOWN_ARGUMENTS_STRIP] = STRICT_FLAGS | SCHEMA_COLLECT_UNKNOWN,
        [UNKNOWN_ARGUMENTS_DENY] = STRICT_FLAGS,
    };
    const struct schema_result *result = schema_validate(
        checker->validator, schema, call->arguments,
        flags[call->rules->settings[SETTING_UNKNOWN_ARGUMENTS].value], call->max_steps);

    if (!result->valid)
        deny_by_schema(checker, call, result);
    else if (result->unknown_count)
        strip(checker, call, schema, result);
}

static void check_contract(struct call_checker *checker, struct call *call,
                           struct contract *contract)
{
    struct text why;
    const struct schema *schema = contract_schema(contract, &call->policy->limits, &why);

    if (schema) {
        check_arguments(checker, call, schema);
        return;
    }
    buf_printf(&checker->reason, "the tool's contract cannot be used: %.*s", TEXT_ARGS(why));
    call_refuse(
        call,
        &(struct objection){
            .rule = "contract.invalid",
            .reason = buf_text(&checker->reason),
            .mend = TEXT(
                "No call to this tool can pass until its definition is mended; use another.") });
}

void contracts_check(struct call_checker *checker, struct call *call)
{
    struct contract *contract = find_contract(call);

    call->finding.contract_hash = text_of(contract ? contract->hash.text : NULL);
    if (call_is_refused(call))
        return;
    buf_clear(&checker->stripped);
    buf_clear(&checker->pointer);
    buf_clear(&checker->reason);
    buf_clear(&checker->mend);
    if (contract)
        check_contract(checker, call, contract);
    else
        check_without_contract(checker, call);
}
