/* The keys of `tools`, `resources` and `prompts`. */
#include <errno.h>

#include "base/glob.h"
#include "policy/grammar.h"
#include "policy/guard.h"
#include "policy/preview_rules.h"

#define MAX_KEYS 32

/* Words are in the order of their enums. */
static const struct {
    const char *key;
    const char *words[4];
} setting_syntax[SETTING_COUNT] = {
    [SETTING_PERMISSION] = { "action", { "allow", "deny" } },
    [SETTING_MODE] = { "mode", { "audit", "enforce" } },
    [SETTING_UNKNOWN_ARGUMENTS] = { "unknown_arguments", { "allow", "strip", "deny" } },
    [SETTING_ON_VIOLATION] = { "on_violation", { "deny", "kill" } },
    [SETTING_ON_DRIFT] = { "on_drift", { "record", "deny" } },
    [SETTING_ON_POISONED] = { "on_poisoned", { "record", "deny" } },
    [SETTING_UNKNOWN_CONTRACT] = { "unknown_contract", { "allow", "deny" } },
};

const char *const hint_words[] = { "read_only", "writes", "destructive", "open_world", NULL };

static const struct guard_kind *const guard_lists[] = { argument_guards, history_guards };

const char *setting_word(enum setting_id id, unsigned value)
{
    return setting_syntax[id].words[value - 1];
}

const char *setting_key(enum setting_id id)
{
    return setting_syntax[id].key;
}

int read_setting(const struct field *field, void *settings)
{
    for (size_t id = 0; id < SETTING_COUNT; id++)
        if (strcmp(field->name, setting_syntax[id].key) == 0)
            return field_read_word(field, setting_syntax[id].words,
                                   (struct setting *)settings + id);
    return -EINVAL;
}

int read_server_setting(const struct field *field, void *server)
{
    return read_setting(field, ((struct policy_server *)server)->settings);
}

static int read_rule_setting(const struct field *field, void *rule)
{
    return read_setting(field, ((struct target_rule *)rule)->settings);
}

static const struct guard_kind *find_guard_kind(const char *key)
{
    for (size_t i = 0; i < ARRAY_SIZE(guard_lists); i++)
        for (const struct guard_kind *kind = guard_lists[i]; kind->key; kind++)
            if (strcmp(kind->key, key) == 0)
                return kind;
    return NULL;
}

static int read_guard(const struct field *field, void *rule)
{
    const struct guard_kind *kind = find_guard_kind(field->name);
    struct guard **last = &((struct target_rule *)rule)->guards;
    struct guard *guard = arena_alloc(field->arena, 1, sizeof(*guard));

    if (!kind)
        return -EINVAL; /* list_keys() offers only those that exist */
    if (!guard)
        return field_error(field, "out of memory");
    *guard = (struct guard){ .kind = kind,
                             .source = field->value,
                             .path = field->path,
                             .preset = field->preset,
                             .line = field->line };
    while (*last)
        last = &(*last)->next;
    *last = guard;
    return guard->kind->read(field, &guard->data);
}

static void list_keys(const struct field *field, enum target_kind kind, struct key keys[MAX_KEYS])
{
    for (size_t id = 0; id < SETTING_UNKNOWN_CONTRACT; id++) {
        bool about_contracts =
            id == SETTING_UNKNOWN_ARGUMENTS || id == SETTING_ON_DRIFT || id == SETTING_ON_POISONED;
        if ((kind == TARGET_TOOL || !about_contracts) && !(field->preset && id == SETTING_MODE))
            *keys++ = (struct key){ setting_syntax[id].key, read_rule_setting };
    }
    for (size_t i = 0; i < ARRAY_SIZE(guard_lists); i++)
        for (const struct guard_kind *guard = guard_lists[i]; guard->key; guard++)
            if (kind == TARGET_TOOL || guard->stage != STAGE_PREVIEW)
                *keys++ = (struct key){ guard->key, read_guard };
    *keys = (struct key){ 0 };
}

int read_target_selector(const struct field *field, const char *text, struct target_selector *ret)
{
    *ret = (struct target_selector){ .text = text };
    if (text_starts_with(text_of(text), TEXT("tag:"))) {
        ret->tag = text + strlen("tag:");
        return 0;
    }
    if (text_starts_with(text_of(text), TEXT("hint:"))) {
        struct tree word = { .kind = TREE_SCALAR, .text = text + strlen("hint:") };
        struct field hint = *field;
        struct setting position = { 0 };
        hint.name = "hint:";
        hint.value = &word;
        int r = field_read_word(&hint, hint_words, &position);
        ret->hint = r < 0 ? 0 : 1U << (position.value - 1);
        return r;
    }
    ret->literal_count = glob_literal_count(text);
    return field_check_glob(field, text);
}

static int check_only_restricts(const struct field *field, const struct target_rule *rule)
{
    const struct setting *settings = rule->settings;

    if (settings[SETTING_PERMISSION].value == PERMISSION_ALLOW ||
        settings[SETTING_MODE].value == MODE_AUDIT)
        return field_error(field,
                           "'%s' cannot allow or audit: a server's own hints may restrict, "
                           "never permit. Name the tools instead",
                           field->name);
    return 0;
}

static int read_rule(const struct field *field, enum target_kind kind, struct target_rule *rule)
{
    struct target_selector *selector = &rule->selector;
    struct key keys[MAX_KEYS];

    rule->line = field->line;
    int r = read_target_selector(field, field->name, selector);
    if (r < 0)
        return r;
    if (kind != TARGET_TOOL && selector->hint)
        return field_error(field, "'%s' can never match: only tools have hints", field->name);
    if (kind != TARGET_RESOURCE && selector->literal_count > MCP_MAX_NAME)
        return field_error(field, "this glob can never match: no name is over %d bytes",
                           MCP_MAX_NAME);

    if (field->value->kind != TREE_MAPPING) {
        r = field_read_word(field, setting_syntax[SETTING_PERMISSION].words,
                            &rule->settings[SETTING_PERMISSION]);
    } else {
        list_keys(field, kind, keys);
        r = field_read_mapping(field, keys, rule);
        /* Naming a tool to say more about it lists it. Presets, tags and hints reach too widely. */
        rule->allow_is_implied = !rule->settings[SETTING_PERMISSION].value && !field->preset &&
                                 !selector->tag && !selector->hint;
        if (rule->allow_is_implied)
            rule->settings[SETTING_PERMISSION] =
                (struct setting){ PERMISSION_ALLOW, field->line, NULL };
    }
    return r == 0 && selector->hint ? check_only_restricts(field, rule) : r;
}

static int read_rule_set(const struct field *field, struct policy_server *server,
                         enum target_kind kind)
{
    struct rule_set *set = &server->sets[kind];

    int r = field_expect(field, TREE_MAPPING);
    if (r < 0)
        return r;
    set->line = field->line;
    set->rules = arena_alloc(field->arena, field->value->count, sizeof(*set->rules));
    if (!set->rules)
        return field_error(field, "out of memory");
    for (const struct tree_item *item = field->value->items; item && r == 0; item = item->next) {
        struct field member = field_of_item(field, item);
        r = read_rule(&member, kind, &set->rules[set->count++]);
    }
    return r;
}

int read_tools(const struct field *field, void *server)
{
    return read_rule_set(field, server, TARGET_TOOL);
}

int read_resources(const struct field *field, void *server)
{
    return read_rule_set(field, server, TARGET_RESOURCE);
}

int read_prompts(const struct field *field, void *server)
{
    return read_rule_set(field, server, TARGET_PROMPT);
}

int read_tags(const struct field *field, void *target)
{
    struct policy_server *server = target;

    int r = field_expect(field, TREE_MAPPING);
    if (r < 0)
        return r;
    server->tags = arena_alloc(field->arena, field->value->count, sizeof(*server->tags));
    if (!server->tags)
        return field_error(field, "out of memory");
    for (const struct tree_item *item = field->value->items; item && r == 0; item = item->next) {
        struct field member = field_of_item(field, item);
        struct tag *tag = &server->tags[server->tag_count++];
        tag->name = member.name;
        tag->line = member.line;
        r = field_read_globs(&member, &tag->globs);
    }
    return r;
}

static int verify_rule(struct policy *policy, struct policy_server *server,
                       const struct policy_server *layer, const struct target_rule *rule)
{
    const char *tag = rule->selector.tag;
    int r = 0;

    if (tag && !layer->is_preset && !server_defines_tag(server, tag))
        return tree_error(policy->path, rule->line,
                          "'tag:%s' can never match: neither the entry's 'tags' nor its presets "
                          "define it",
                          tag);
    for (const struct guard *guard = rule->guards; guard && r == 0; guard = guard->next)
        if (guard->kind->verify)
            r = guard->kind->verify(guard, policy, server);
    return r;
}

int verify_server(struct policy *policy, struct policy_server *server)
{
    const struct policy_server *layer;
    int r = 0;

    for (size_t i = 0; (layer = server_layer(server, i)); i++)
        for (const struct rule_set *set = layer->sets; set < layer->sets + TARGET_KINDS; set++)
            for (size_t j = 0; j < set->count && r == 0; j++)
                r = verify_rule(policy, server, layer, &set->rules[j]);
    return r ?: verify_preview_rules(policy, server);
}
