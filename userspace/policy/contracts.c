#include "policy/contracts.h"

#include "base/spelling.h"
#include "mcp/catalog.h"
#include "policy/agreement.h"
#include "policy/definitions.h"
#include "policy/review.h"
#include "policy/rewrite.h"
#include "policy/tools_file.h"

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

struct session *contracts_definer(struct session *own, struct session *lender, bool same_credential,
                                  const struct target *target)
{
    if (!lender || target->kind != TARGET_TOOL)
        return own;

    const struct catalog *owned = conversation_catalog(own->conversation);
    const struct catalog *lent = conversation_catalog(lender->conversation);
    if (owned->published || contract_set_get(&owned->contracts, target->name))
        return own;
    if (contract_set_get(&lent->contracts, target->name) || (same_credential && lent->published))
        return lender;
    return own;
}

static const struct catalog *catalog_of(const struct call *call)
{
    return conversation_catalog(call->definer->conversation);
}

/* The operator's contracts stand in until the server has published a whole list. */
static bool has_stand_ins(const struct call *call)
{
    return !catalog_of(call)->published && definitions_have_stand_ins(call->policy, call->server);
}

struct suggestion {
    struct spelling spelling;
    uint64_t tries_left;
};

static void consider_if_permitted(const struct call *call, const struct contract *contract,
                                  struct suggestion *suggestion)
{
    struct spelling trial = suggestion->spelling;
    struct target_rules rules;

    if (suggestion->tries_left == 0)
        return;
    suggestion->tries_left--;
    spelling_consider(&trial, contract->name);
    if (trial.nearest.ptr == suggestion->spelling.nearest.ptr)
        return;
    policy_target_rules(call->server,
                        &(struct target){ TARGET_TOOL, contract->name, contract->hints }, &rules);
    if (rules.settings[SETTING_PERMISSION].value == PERMISSION_ALLOW)
        suggestion->spelling = trial;
}

static unsigned find_hints(const struct call *call, struct candidates *candidates)
{
    unsigned hints = 0;

    if (call->target.kind != TARGET_TOOL)
        return 0;
    review_find(call, candidates);
    /* Hints only restrict, so where the version is not known, those of all versions apply. */
    for (size_t i = 0; i < candidates->count; i++)
        hints |= candidates->items[i]->hints;
    return candidates->count ? hints : HINTS_UNSTATED;
}

unsigned call_hints(const struct call *call)
{
    struct candidates candidates;

    return find_hints(call, &candidates);
}

unsigned contracts_find(struct call_checker *checker, const struct call *call)
{
    return find_hints(call, &checker->candidates);
}

void contracts_suggest_tool(const struct call *call, struct buf *mend)
{
    /* A suggestion may cost no more than a validation; a comparison takes some 2,000 steps. */
    struct suggestion suggestion = { { .wrong = call->target.name }, call->max_steps / 2000 + 1 };
    const struct versions *pinned = policy_server_contracts(call->server);
    struct candidates candidates;

    review_find(call, &candidates);
    if (candidates.count)
        return;
    TABLE_EACH(entry, &catalog_of(call)->contracts.by_name)
        consider_if_permitted(call, entry->value, &suggestion);
    if (has_stand_ins(call))
        TABLE_EACH(entry, &call->policy->known_contracts.by_name)
            consider_if_permitted(call, entry->value, &suggestion);
    if (has_stand_ins(call) && pinned)
        VERSIONS_EACH(contract, pinned)
            consider_if_permitted(call, contract, &suggestion);
    if (spelling_is_close(&suggestion.spelling))
        buf_printf(mend, "Did you mean '%.*s'? ", TEXT_ARGS(suggestion.spelling.nearest));
}

static void check_without_contract(struct call_checker *checker, struct call *call)
{
    const struct catalog *catalog = catalog_of(call);
    const struct setting *unknown = &call->rules->settings[SETTING_UNKNOWN_CONTRACT];
    bool list_is_whole = catalog->current || has_stand_ins(call);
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
        /* A client that does not list again must not reach a tool that was added since. */
        if (review_bars_unseen(call))
            review_object_to_drift(call);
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

/* Returns whether the call is now refused. */
static bool deny_by_schema(struct call_checker *checker, struct call *call,
                           const struct schema_result *result)
{
    buf_clear(&checker->mend);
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
        return call_refuse_by_setting(call, SETTING_UNKNOWN_ARGUMENTS, objection);
    return call_refuse(call, &objection);
}

/* Tries with a few steps, and leaves what needs more to labour. NULL while that is awaited. */
static const struct schema_result *validate_once(struct call_checker *checker, struct call *call,
                                                 const struct contract *contract,
                                                 const struct json_node *arguments, unsigned flags,
                                                 uint64_t excuses)
{
    const struct validation validation = { contract, call->envelope->arguments, flags,
                                           call->max_steps, excuses };
    const struct schema_result *result = NULL;

    /* What is left after stripping is not in the message. */
    if (arguments == call->arguments) {
        enum labour_state state = labour_recall(call->site, &validation, &result);
        if (state != LABOUR_NONE)
            return state == LABOUR_DONE ? result : NULL;
        if (call->site->may_ask && call->quick_steps < call->max_steps) {
            result = schema_validate_excusing(checker->validator, contract->compiled, arguments,
                                              flags, call->quick_steps, excuses);
            if (!result->ran_short)
                return result;
            if (labour_ask(call->site, &validation))
                return NULL;
        }
    }
    return schema_validate_excusing(checker->validator, contract->compiled, arguments, flags,
                                    call->max_steps, excuses);
}

/* Looks again past each fault that an exception excuses. Returns the first result that is valid, or
 * whose fault is not excused or leaves nothing more to look at; NULL while one is awaited. With
 * `records`, tells the call. */
static const struct schema_result *validate(struct call_checker *checker, struct call *call,
                                            const struct contract *contract,
                                            const struct json_node *arguments, unsigned flags,
                                            bool records)
{
    for (uint64_t excuses = 0;;) {
        const struct schema_result *result =
            validate_once(checker, call, contract, arguments, flags, excuses);
        if (!result || result->valid)
            return result;
        bool excused = records ? !deny_by_schema(checker, call, result)
                               : call_is_excused_from(call, result->rule);
        uint64_t more = excused ? schema_excuse_for(result->rule) & ~excuses : 0;
        if (!more)
            return result;
        excuses |= more;
    }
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
static void strip(struct call_checker *checker, struct call *call, const struct contract *contract,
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
    if (!validate(checker, call, contract, arguments, STRICT_FLAGS, true)->valid)
        return;
    if (first_change < call->fixed) {
        deny_late_strip(checker, call);
    } else {
        note_strip(checker, call, count);
        call->arguments = arguments;
    }
}

static unsigned flags_of(const struct call *call)
{
    static const unsigned flags[] = {
        [UNKNOWN_ARGUMENTS_ALLOW] = SCHEMA_DEFAULTS_SATISFY_REQUIRED,
        [UNKNOWN_ARGUMENTS_STRIP] = STRICT_FLAGS | SCHEMA_COLLECT_UNKNOWN,
        [UNKNOWN_ARGUMENTS_DENY] = STRICT_FLAGS,
    };
    return flags[call->rules->settings[SETTING_UNKNOWN_ARGUMENTS].value];
}

static void check_arguments(struct call_checker *checker, struct call *call,
                            const struct contract *contract)
{
    const struct schema_result *result =
        validate(checker, call, contract, call->arguments, flags_of(call), true);

    if (result && result->valid && result->unknown_count)
        strip(checker, call, contract, result);
}

/* How much would have to be stripped for the call to pass; SIZE_MAX if it cannot. */
static size_t misfit(struct call_checker *checker, struct call *call, struct contract *contract)
{
    const struct mcp_limits *limits = &call->policy->limits;
    struct text why;

    if (labour_compile(call->site, contract, limits) == LABOUR_AWAITED ||
        !contract_schema(contract, limits, &why))
        return SIZE_MAX;
    const struct schema_result *result =
        validate(checker, call, contract, call->arguments, flags_of(call), false);
    if (!result)
        return SIZE_MAX;
    if (result->valid)
        return result->unknown_count;
    return call_is_excused_from(call, result->rule) ? SIZE_MAX - 1 : SIZE_MAX;
}

/* The version that the call fits best, and the latest among equals. They share the budget. */
static struct contract *choose_version(struct call_checker *checker, struct call *call,
                                       const struct candidates *candidates)
{
    struct contract *best = candidates->items[0];
    uint64_t max_steps = call->max_steps;
    size_t least = SIZE_MAX;

    if (candidates->count < 2 || call_is_refused(call))
        return best;
    call->max_steps /= candidates->count;
    for (size_t i = 0; i < candidates->count && least > 0; i++) {
        size_t lost = misfit(checker, call, candidates->items[i]);
        if (lost < least) {
            least = lost;
            best = candidates->items[i];
        }
    }
    call->max_steps = max_steps;
    return best;
}

static void check_contract(struct call_checker *checker, struct call *call,
                           struct contract *contract)
{
    const struct mcp_limits *limits = &call->policy->limits;
    struct text why;

    if (labour_compile(call->site, contract, limits) == LABOUR_AWAITED)
        return;
    if (contract_schema(contract, limits, &why)) {
        check_arguments(checker, call, contract);
        if (call->http)
            agreement_check_arguments(call, contract);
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
    const struct candidates *candidates = &checker->candidates;
    size_t waits = call->facts->waits;
    struct contract *contract = choose_version(checker, call, candidates);

    if (call->facts->waits != waits)
        return;
    call->finding.contract_hash = text_of(contract ? contract->hash.text : NULL);
    if (contract)
        review_check(call, candidates, contract);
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
