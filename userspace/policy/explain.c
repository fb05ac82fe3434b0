/* The rules for one target, found with the judge's own functions and a call that has no arguments.
 */
#include "policy/explain.h"

#include <errno.h>

#include "base/clock.h"
#include "base/glob.h"
#include "policy/effects.h"
#include "policy/explain_tree.h"
#include "policy/grammar.h"
#include "policy/judge_state.h"
#include "policy/preview_guard.h"
#include "policy/preview_rules.h"
#include "policy/result_rules.h"
#include "policy/review.h"
#include "policy/tools_file.h"

#define ORIGIN_COLUMN 44

struct explainer {
    const struct explain_request *request;
    struct call call;
    struct target_rules rules;
    struct candidates candidates; /* the tool's definitions */
    struct buf *out;
    size_t line_start;
    const char *heading; /* of a section that is printed only once it has a line */
    bool has_idle_roots;
};

static void begin_line(struct explainer *explainer, int indent)
{
    if (explainer->heading)
        buf_printf(explainer->out, "%s\n", MOVE(explainer->heading));
    explainer->line_start = explainer->out->len;
    buf_printf(explainer->out, "%*s", indent, "");
}

static void end_line_with(struct explainer *explainer, const char *origin)
{
    int used = (int)MIN(explainer->out->len - explainer->line_start, ORIGIN_COLUMN - 2);

    buf_printf(explainer->out, "%*s# ", ORIGIN_COLUMN - used, "");
    buf_add_printable(explainer->out, text_of(origin));
    buf_add_char(explainer->out, '\n');
}

static void end_line_at(struct explainer *explainer, const char *preset, unsigned line)
{
    AUTO(buf_free) struct buf origin = { 0 };

    if (line == 0)
        buf_add_string(&origin, "default");
    else if (preset)
        buf_printf(&origin, "preset %s:%u", preset, line);
    else
        buf_printf(&origin, "%s:%u", explainer->call.policy->path, line);
    end_line_with(explainer, buf_string(&origin));
}

static const char *preset_of(const struct policy_server *layer)
{
    return layer->is_preset ? layer->name : NULL;
}

static const char *noun_of(const struct target *target)
{
    static const char *const nouns[] = { "tool", "resource", "prompt" };
    return nouns[target->kind];
}

static void add_title(struct explainer *explainer)
{
    const struct call *call = &explainer->call;

    begin_line(explainer, 0);
    buf_printf(explainer->out, "%s ", noun_of(&call->target));
    buf_add_json_string(explainer->out, call->target.name);
    buf_add_string(explainer->out, " of server ");
    buf_add_json_string(explainer->out, text_of(call->server->name));
    end_line_at(explainer, NULL, call->server->line);
}

/* Puts the call to the rules that need no arguments, in the judge's order. */
static void find_objection(struct explainer *explainer)
{
    struct call *call = &explainer->call;
    const struct candidates *candidates = &explainer->candidates;

    call->finding = (struct finding){ 0 };
    if (call->rules->settings[SETTING_PERMISSION].value == PERMISSION_DENY)
        call_refuse_by_setting(call, SETTING_PERMISSION,
                               (struct objection){ .rule = call_permission_rule(call) });
    if (candidates->count)
        review_check(call, candidates, candidates->items[0]);
    else if (call->target.kind == TARGET_TOOL &&
             (call->policy->has_known_contracts || call->server->pinned))
        call_refuse(call, &(struct objection){ .rule = "contract.unknown_tool" });
}

static void add_verdict(struct explainer *explainer)
{
    const struct finding *finding = &explainer->call.finding;
    const struct setting *settings = explainer->rules.settings;
    bool kills = settings[SETTING_ON_VIOLATION].value == ON_VIOLATION_KILL;

    find_objection(explainer);
    begin_line(explainer, 2);
    if (finding->verdict == VERDICT_ALLOW) {
        buf_add_string(explainer->out, "verdict: allow, if the rest passes");
        if (finding->objection.rule)
            buf_printf(explainer->out, "; recorded as %s", finding->objection.rule);
        end_line_at(explainer, settings[SETTING_PERMISSION].preset,
                    settings[SETTING_PERMISSION].line);
        return;
    }
    buf_printf(explainer->out, "verdict: %s (%s)", kills ? "kill" : "deny",
               finding->objection.rule);
    if (finding->excused)
        buf_add_string(explainer->out, ", excused");
    else if (settings[SETTING_MODE].value == MODE_AUDIT)
        buf_add_string(explainer->out, ", only audited");
    end_line_at(explainer, finding->objection.preset, finding->objection.line);
}

static void add_settings(struct explainer *explainer)
{
    for (enum setting_id id = SETTING_MODE; id < SETTING_COUNT; id++) {
        const struct setting *setting = &explainer->rules.settings[id];
        if (explainer->call.target.kind != TARGET_TOOL && id != SETTING_MODE &&
            id != SETTING_ON_VIOLATION)
            continue;
        begin_line(explainer, 2);
        buf_printf(explainer->out, "%s: %s", setting_key(id), setting_word(id, setting->value));
        if (id == SETTING_MODE && explainer->request->mode_is_forced)
            end_line_with(explainer, "--mode");
        else
            end_line_at(explainer, setting->preset, setting->line);
    }
}

static void add_contract(struct explainer *explainer)
{
    const struct call *call = &explainer->call;
    const struct contract *contract =
        contract_set_get(&call->policy->known_contracts, call->target.name);

    if (!contract)
        return;
    begin_line(explainer, 2);
    buf_printf(explainer->out, "contract: %s", contract->hash.text);
    end_line_with(explainer, "--tools");
}

static void add_pinned(struct explainer *explainer)
{
    const struct call *call = &explainer->call;
    const struct versions *pinned = policy_server_contracts(call->server);
    const struct tool_versions *tool = versions_of(pinned, call->target.name);

    if (pinned)
        buf_printf(explainer->out, "  pinned by `contracts`:%s\n", tool ? "" : " no version");
    for (size_t i = 0; tool && i < tool->count; i++)
        buf_printf(explainer->out, "    %s\n", tool->items[i]->hash.text);
}

static void add_hints(struct explainer *explainer)
{
    const char *separator = "";

    begin_line(explainer, 2);
    buf_add_string(explainer->out, "hints: ");
    for (size_t i = 0; hint_words[i]; i++) {
        if (explainer->call.target.hints & 1U << i) {
            buf_printf(explainer->out, "%s%s", separator, hint_words[i]);
            separator = ", ";
        }
    }
    end_line_with(explainer,
                  explainer->candidates.count ? "its definition" : "assumed, without a definition");
}

static void add_tag(struct explainer *explainer, const struct policy_server *layer,
                    const struct tag *tag)
{
    for (size_t i = 0; i < tag->globs.count; i++) {
        if (!glob_matches(tag->globs.items[i], explainer->call.target.name))
            continue;
        begin_line(explainer, 4);
        buf_add_printable(explainer->out, text_of(tag->name));
        buf_add_string(explainer->out, ", by ");
        buf_add_json_string(explainer->out, text_of(tag->globs.items[i]));
        end_line_at(explainer, preset_of(layer), tag->line);
        return;
    }
}

static void add_tags(struct explainer *explainer)
{
    const struct policy_server *layer;

    explainer->heading = "  tags:";
    for (size_t i = 0; (layer = server_layer(explainer->call.server, i)); i++)
        for (size_t j = 0; j < layer->tag_count; j++)
            add_tag(explainer, layer, &layer->tags[j]);
}

static void add_guard(struct explainer *explainer, const struct guard *guard)
{
    bool by_member = guard->source->kind == TREE_MAPPING && guard->source->count > 0;

    begin_line(explainer, 6);
    buf_printf(explainer->out, "%s:%s", guard->kind->key, by_member ? "\n" : " ");
    if (!by_member) {
        explain_add_tree(explainer->out, guard->source);
        end_line_at(explainer, guard->preset, guard->line);
    }
    for (const struct tree_item *item = guard->source->items; item && by_member;
         item = item->next) {
        begin_line(explainer, 8);
        explain_add_tree(explainer->out, item->key);
        buf_add_string(explainer->out, ": ");
        explain_add_tree(explainer->out, item->value);
        end_line_at(explainer, guard->preset, item->key->line);
    }
    explainer->has_idle_roots |= guard->preset && explainer->call.server->roots.count == 0 &&
                                 explain_tree_has(guard->source, "within", "roots");
}

static bool is_shown(const struct explainer *explainer, const struct guard *guard)
{
    return !guard_is_preview(guard) || guard == preview_guard_of(&explainer->call);
}

/* Settings are shown even if they lost, so that it is plain what they lost to. */
static void add_rule(struct explainer *explainer, const struct policy_server *layer,
                     const struct target_rule *rule)
{
    begin_line(explainer, 4);
    buf_add_json_string(explainer->out, text_of(rule->selector.text));
    buf_add_char(explainer->out, ':');
    end_line_at(explainer, preset_of(layer), rule->line);
    for (enum setting_id id = 0; id < SETTING_COUNT; id++) {
        unsigned value = rule->settings[id].value;
        if (value)
            buf_printf(explainer->out, "      %s: %s%s\n", setting_key(id), setting_word(id, value),
                       value == explainer->rules.settings[id].value ? "" : " (overruled)");
    }
    for (const struct guard *guard = rule->guards; guard; guard = guard->next)
        if (is_shown(explainer, guard))
            add_guard(explainer, guard);
}

static bool has_only_idle_preview(const struct explainer *explainer, const struct target_rule *rule)
{
    for (enum setting_id id = 0; id < SETTING_COUNT; id++)
        if (rule->settings[id].value)
            return false;
    return rule->guards && !rule->guards->next && !is_shown(explainer, rule->guards);
}

static void add_rules(struct explainer *explainer)
{
    const struct call *call = &explainer->call;
    const struct policy_server *layer;

    explainer->heading = "  rules that match:";
    for (size_t i = 0; (layer = server_layer(call->server, i)); i++) {
        const struct rule_set *set = &layer->sets[call->target.kind];
        for (size_t j = 0; j < set->count; j++)
            if (target_selector_rank(&set->rules[j].selector, call->server, &call->target) &&
                !has_only_idle_preview(explainer, &set->rules[j]))
                add_rule(explainer, layer, &set->rules[j]);
    }
}

static void add_roots(struct explainer *explainer)
{
    const struct string_list *roots = &explainer->call.server->roots;

    explainer->heading = "  roots:";
    for (size_t i = 0; i < roots->count; i++) {
        begin_line(explainer, 4);
        buf_add_printable(explainer->out, text_of(roots->items[i]));
        buf_add_char(explainer->out, '\n');
    }
    if (explainer->has_idle_roots)
        buf_add_string(explainer->out, "  note: `within: roots` is idle, since the entry has no "
                                       "`roots`; add them to confine paths\n");
}

static void add_preview_checks(struct explainer *explainer, const struct preview_rules *rules)
{
    buf_printf(explainer->out, "    checks: limits%s%s%s%s",
               rules->protected.count ? ", protected" : "",
               rules->checks_licences ? ", licences" : "", rules->checks_secrets ? ", secrets" : "",
               rules->entitlement_count ? ", entitlements" : "");
    for (size_t i = 0; i < rules->command_count; i++) {
        buf_add_string(explainer->out, ", the command ");
        buf_add_json_string(explainer->out, text_of(rules->commands[i].name));
    }
    buf_add_char(explainer->out, '\n');
}

static void add_preview(struct explainer *explainer)
{
    const struct call *call = &explainer->call;
    const struct preview_rules *rules = policy_server_preview(call->server);
    const struct guard *guard = preview_guard_of(call);

    if (!rules->repository || call->target.kind != TARGET_TOOL)
        return;
    explainer->heading = NULL;
    begin_line(explainer, 2);
    if (!guard || !guard->data) {
        buf_add_string(explainer->out, "not previewed: any write is unchecked");
    } else if (explainer->rules.settings[SETTING_MODE].value == MODE_AUDIT) {
        buf_add_string(explainer->out, "not previewed: it is only audited");
    } else {
        buf_add_string(explainer->out, "previewed for ");
        buf_add_json_string(explainer->out, text_of(rules->repository));
        end_line_at(explainer, NULL, rules->line);
        add_preview_checks(explainer, rules);
        return;
    }
    end_line_at(explainer, guard ? guard->preset : NULL, guard ? guard->line : 0);
}

static void add_members(struct explainer *explainer, const struct tree *mapping, const char *preset)
{
    for (const struct tree_item *item = mapping ? mapping->items : NULL; item; item = item->next) {
        begin_line(explainer, 4);
        explain_add_tree(explainer->out, item->key);
        buf_add_string(explainer->out, ": ");
        explain_add_tree(explainer->out, item->value);
        end_line_at(explainer, preset, item->key->line);
    }
}

static void add_selectors(struct explainer *explainer)
{
    const struct policy_server *server = explainer->call.server;

    explainer->heading = "  for servers that have all of:";
    add_members(explainer, server->match.source, NULL);
    explainer->heading = "  but not for those that have all of:";
    add_members(explainer, server->exclude.source, NULL);
}

static void add_http(struct explainer *explainer)
{
    const struct call *call = &explainer->call;
    const struct policy_server *layer;

    explainer->heading = "  callers, over HTTP:";
    add_members(explainer, call->server->callers_source, NULL);
    explainer->heading = "  http, where the first of each key counts and `headers` add up:";
    for (size_t i = 0; (layer = http_layer(call->policy, call->server, i)); i++)
        add_members(explainer, layer->http_source, preset_of(layer));
}

static void add_masks(struct explainer *explainer)
{
    const struct policy_server *layer;

    explainer->heading = "  mask, where lists add up:";
    for (size_t i = 0; (layer = server_layer(explainer->call.server, i)); i++) {
        const struct tree *mask = layer->mask_source;
        if (!mask || mask->kind == TREE_MAPPING) {
            add_members(explainer, mask, preset_of(layer));
            continue;
        }
        begin_line(explainer, 4);
        buf_add_string(explainer->out, "detectors: ");
        explain_add_tree(explainer->out, mask);
        end_line_at(explainer, preset_of(layer), mask->line);
    }
}

static void add_results(struct explainer *explainer)
{
    const struct result_rules *rules = explainer->call.server->results;

    explainer->heading = "  results:";
    if (rules && rules->max_size.value) {
        begin_line(explainer, 4);
        buf_printf(explainer->out, "max_size: %u", rules->max_size.value);
        end_line_at(explainer, rules->max_size.preset, rules->max_size.line);
    }
    for (size_t i = 0; rules && i < RESULT_CHECKS; i++) {
        const struct setting *check = &rules->checks[i];
        if (!check->value)
            continue;
        begin_line(explainer, 4);
        buf_printf(explainer->out, "%s: %s", result_check_keys[i],
                   result_action_words[check->value - 1]);
        end_line_at(explainer, check->preset, check->line);
    }
}

static void add_effects(struct explainer *explainer)
{
    const struct policy_server *server = explainer->call.server;
    const struct effect_rules *rules = policy_server_effects(server);

    explainer->heading = !policy_server_enforced_effects(server)
                             ? "  effects of the whole server, only audited:"
                         : rules->best_effort ? "  effects of the whole server, best effort:"
                                              : "  effects of the whole server:";
    for (enum effect_kind kind = 0; kind < EFFECT_KINDS; kind++) {
        const struct effect_list *list = &rules->lists[kind];
        if (!list->line)
            continue;
        begin_line(explainer, 4);
        buf_printf(explainer->out, "%s: [", effect_name(kind));
        for (size_t i = 0; i < list->count; i++) {
            buf_add_string(explainer->out, i ? ", " : "");
            buf_add_json_string(explainer->out, text_of(list->items[i]));
        }
        buf_add_char(explainer->out, ']');
        end_line_at(explainer, NULL, list->line);
    }
}

static void add_exception(struct explainer *explainer, const struct exception *exception)
{
    time_t until = (time_t)(exception->until_unix_ns / NS_PER_S);
    bool expired = exception->until_unix_ns <= explainer->call.now.unix_ns;
    struct tm utc = { 0 };
    char time[32];

    strftime(time, sizeof(time), "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&until, &utc));
    begin_line(explainer, 4);
    buf_printf(explainer->out, "%s: %s %s", exception->rule,
               expired ? "expired at" : "in force until", time);
    if (exception->reason) {
        buf_add_string(explainer->out, ", for ");
        buf_add_json_string(explainer->out, text_of(exception->reason));
    }
    end_line_at(explainer, NULL, exception->line);
}

static void add_exceptions(struct explainer *explainer)
{
    const struct call *call = &explainer->call;

    explainer->heading = "  exceptions:";
    for (size_t i = 0; i < call->policy->exception_count; i++)
        if (exception_covers(&call->policy->exceptions[i], call->server, &call->target))
            add_exception(explainer, &call->policy->exceptions[i]);
}

static void add_target(struct explainer *explainer, struct text name)
{
    struct call *call = &explainer->call;

    call->target.name = name;
    call->target.hints = call_hints(call);
    explainer->candidates.count = 0;
    if (call->target.kind == TARGET_TOOL)
        review_find(call, &explainer->candidates);
    call->rules = &explainer->rules;
    policy_target_rules(call->server, &call->target, &explainer->rules);
    explainer->heading = NULL;
    explainer->has_idle_roots = false;

    add_title(explainer);
    add_verdict(explainer);
    add_settings(explainer);
    if (call->target.kind == TARGET_TOOL) {
        add_hints(explainer);
        add_contract(explainer);
        add_pinned(explainer);
    }
    add_tags(explainer);
    add_rules(explainer);
    add_roots(explainer);
    add_preview(explainer);
    add_http(explainer);
    add_masks(explainer);
    add_results(explainer);
    add_effects(explainer);
    add_exceptions(explainer);
    add_selectors(explainer);
}

int explain_target(const struct explain_request *request, struct buf *out)
{
    static const enum target_kind kinds[] = { [EXPLAIN_TOOL] = TARGET_TOOL,
                                              [EXPLAIN_RESOURCE] = TARGET_RESOURCE,
                                              [EXPLAIN_PROMPT] = TARGET_PROMPT };
    AUTO(judge_freep) struct judge *judge = judge_new(request->policy, request->host);
    struct session session = { 0 };

    if (!judge || judge_begin_session(judge, &session) < 0)
        return -ENOMEM;
    snprintf(session.party.workload, sizeof(session.party.workload), "%s", request->workload);
    struct explainer explainer = {
        .request = request,
        .call = { .policy = request->policy,
                  .server = request->server,
                  .session = &session,
                  .definer = &session,
                  .target.kind = kinds[request->kind],
                  .now.unix_ns = request->now_unix_ns,
                  .host = &judge->host,
                  .registry = judge->registry,
                  .memory = &judge->texts },
        .out = out,
    };
    if (request->name.len) {
        add_target(&explainer, request->name);
    } else {
        TABLE_EACH(entry, &request->policy->known_contracts.by_name) {
            buf_add_string(out, entry->previous ? "\n" : "");
            add_target(&explainer, (struct text){ entry->key, entry->key_len });
        }
    }
    judge_end_session(judge, &session);
    return out->failed ? -ENOMEM : 0;
}
