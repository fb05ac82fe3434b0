/* Compares what an entry says about tools with the tools that exist, and those that were used. */
#include "base/glob.h"
#include "base/log.h"
#include "base/spelling.h"
#include "policy/explain.h"
#include "policy/grammar.h"
#include "policy/guard.h"

static struct target tool_named(const struct policy *policy, struct text name)
{
    const struct contract *contract = contract_set_get(&policy->known_contracts, name);

    return (struct target){ TARGET_TOOL, name, contract ? contract->hints : HINTS_UNSTATED };
}

static struct setting setting_for(const struct policy *policy, const struct policy_server *server,
                                  struct text tool, enum setting_id id)
{
    struct target target = tool_named(policy, tool);
    struct target_rules rules;

    policy_target_rules(server, &target, &rules);
    return rules.settings[id];
}

static void warn_if_unknown(const struct policy *policy, const char *glob, unsigned line)
{
    struct spelling spelling = { .wrong = text_of(glob) };

    if (!glob_is_literal(glob))
        return;
    TABLE_EACH(entry, &policy->known_contracts.by_name)
        if (glob_matches(glob, (struct text){ entry->key, entry->key_len }))
            return;
    TABLE_EACH(entry, &policy->known_contracts.by_name)
        spelling_consider(&spelling, (struct text){ entry->key, entry->key_len });
    if (spelling_is_close(&spelling))
        log_warning("%s:%u: no known tool is named '%s'; did you mean '%.*s'?", policy->path, line,
                    glob, TEXT_ARGS(spelling.nearest));
    else
        log_warning("%s:%u: no known tool is named '%s'", policy->path, line, glob);
}

static void warn_if_undeclared(const struct policy *policy, const struct contract *contract,
                               const struct json_node *properties, const struct tree *pointer)
{
    AUTO(buf_free) struct buf scratch = { 0 };
    const char *first = pointer->text + (pointer->text[0] == '/');
    struct text step = { first, strcspn(first, "/") };

    if (step.len == 0 || strcspn(first, "*~") < step.len)
        return;
    JSON_EACH_MEMBER(key, properties)
        if (text_equal(json_decode(key, &scratch), step))
            return;
    log_warning("%s:%u: '%.*s' declares no argument '%.*s', so this rule may never apply",
                policy->path, pointer->line, TEXT_ARGS(contract->name), TEXT_ARGS(step));
}

/* A rule on an argument that is absent passes, so a misspelt pointer guards nothing. */
static void warn_of_unknown_arguments(const struct policy *policy, const struct target_rule *rule)
{
    const struct contract *contract =
        contract_set_get(&policy->known_contracts, text_of(rule->selector.text));
    AUTO(json_doc_free) struct json_doc doc = { 0 };
    struct json_failure failure;

    if (!contract)
        return;
    const struct json_node *properties = json_member(
        json_scan(&doc, contract->input_schema, contract_nesting(&policy->limits), &failure),
        "properties");
    for (const struct guard *guard = rule->guards; guard; guard = guard->next)
        if (strcmp(guard->kind->key, "arguments") == 0 && json_is(properties, JSON_KIND_OBJECT))
            for (const struct tree_item *item = guard->source->items; item; item = item->next)
                warn_if_undeclared(policy, contract, properties, item->key);
}

void explain_warn_of_unknown_tools(const struct policy *policy, const struct policy_server *server)
{
    const struct rule_set *set = &server->sets[TARGET_TOOL];

    if (!policy->has_known_contracts)
        return;
    for (size_t i = 0; i < set->count; i++) {
        const struct target_selector *selector = &set->rules[i].selector;
        if (!selector->tag && !selector->hint)
            warn_if_unknown(policy, selector->text, set->rules[i].line);
        warn_of_unknown_arguments(policy, &set->rules[i]);
    }
    for (size_t i = 0; i < server->tag_count; i++)
        for (size_t j = 0; j < server->tags[i].globs.count; j++)
            warn_if_unknown(policy, server->tags[i].globs.items[j], server->tags[i].line);
    for (size_t i = 0; i < policy->exception_count; i++) {
        const struct exception *exception = &policy->exceptions[i];
        bool about_tools =
            !strstr(exception->rule, ".resource_") && !strstr(exception->rule, ".prompt_");
        if (about_tools && exception->tool && text_is(text_of(exception->server), server->name))
            warn_if_unknown(policy, exception->tool, exception->line);
    }
}

static bool picks_any(const struct policy *policy, const struct policy_server *server,
                      const struct target_selector *selector, const struct table *tools)
{
    TABLE_EACH(entry, tools) {
        struct target tool = tool_named(policy, (struct text){ entry->key, entry->key_len });
        if (target_selector_rank(selector, server, &tool))
            return true;
    }
    return false;
}

static bool names_in_full(const struct rule_set *set, struct text tool)
{
    for (size_t i = 0; i < set->count; i++) {
        const char *glob = set->rules[i].selector.text;
        if (glob_is_literal(glob) && glob_matches(glob, tool))
            return true;
    }
    return false;
}

void explain_unused_grants(const struct policy *policy, const struct policy_server *server,
                           const struct table *used, explain_grant_fn *visit, void *context)
{
    const struct rule_set *set = &server->sets[TARGET_TOOL];

    for (size_t i = 0; i < set->count; i++) {
        const struct target_rule *rule = &set->rules[i];
        if (rule->settings[SETTING_PERMISSION].value == PERMISSION_ALLOW &&
            !picks_any(policy, server, &rule->selector, used))
            visit(context, text_of(rule->selector.text), rule->line);
    }
    TABLE_EACH(entry, &policy->known_contracts.by_name) {
        struct text tool = { entry->key, entry->key_len };
        if (!table_get(used, tool) && !names_in_full(set, tool) &&
            setting_for(policy, server, tool, SETTING_PERMISSION).value == PERMISSION_ALLOW)
            visit(context, tool, 0);
    }
}

const char *explain_unknown_arguments(const struct policy *policy,
                                      const struct policy_server *server, struct text tool)
{
    return setting_word(SETTING_UNKNOWN_ARGUMENTS,
                        setting_for(policy, server, tool, SETTING_UNKNOWN_ARGUMENTS).value);
}

const char *explain_preset_at(const struct policy_server *server, size_t index)
{
    return index < server->preset_count ? server->presets[index]->name : NULL;
}

const char *explain_root_at(const struct policy_server *server, size_t index)
{
    return index < server->roots.count ? server->roots.items[index] : NULL;
}
