/* Which of an entry's rules apply to a target, and which of their settings win. */
#include "base/glob.h"
#include "policy/rules.h"

static size_t tag_rank(const struct policy_server *server, const char *name, struct text target)
{
    const struct policy_server *layer;
    size_t rank = 0;

    for (size_t i = 0; (layer = server_layer(server, i)); i++)
        for (const struct tag *tag = layer->tags; tag && tag < layer->tags + layer->tag_count;
             tag++)
            for (size_t j = 0; j < tag->globs.count && strcmp(tag->name, name) == 0; j++)
                if (glob_matches(tag->globs.items[j], target))
                    rank = MAX(rank, glob_literal_count(tag->globs.items[j]) + 1);
    return rank;
}

size_t target_selector_rank(const struct target_selector *selector,
                            const struct policy_server *server, const struct target *target)
{
    if (selector->hint)
        return (target->hints & selector->hint) != 0;
    if (selector->tag)
        return tag_rank(server, selector->tag, target->name);
    return glob_matches(selector->text, target->name) ? selector->literal_count + 1 : 0;
}

bool server_defines_tag(const struct policy_server *server, const char *tag)
{
    const struct policy_server *layer;

    for (size_t i = 0; (layer = server_layer(server, i)); i++)
        for (size_t j = 0; j < layer->tag_count; j++)
            if (strcmp(layer->tags[j].name, tag) == 0)
                return true;
    return false;
}

struct choice {
    struct setting settings[SETTING_COUNT];
    size_t ranks[SETTING_COUNT];
    /* Adding a rule to a glob lists what it matches, but must not lift a ban that was laid on a
     * whole class of tools. Only an `allow` that is written out can. */
    size_t written_allow_rank;
    struct setting class_ban;
    size_t class_ban_rank;
};

/* Each setting comes from the most specific selector that has it, and in a tie from the stricter.
 */
static void offer(struct choice *choice, const struct target_rule *rule, size_t rank)
{
    const struct setting *permission = &rule->settings[SETTING_PERMISSION];

    if (permission->value == PERMISSION_ALLOW && !rule->allow_is_implied)
        choice->written_allow_rank = MAX(choice->written_allow_rank, rank);
    if (permission->value == PERMISSION_DENY && (rule->selector.tag || rule->selector.hint) &&
        rank > choice->class_ban_rank) {
        choice->class_ban = *permission;
        choice->class_ban_rank = rank;
    }
    for (size_t id = 0; id < SETTING_COUNT; id++) {
        unsigned value = rule->settings[id].value;
        /* A hint may only restrict, so it has to be stricter than the default too. */
        bool contested = rank == choice->ranks[id] || rule->selector.hint;
        if (!value || rank < choice->ranks[id] || (contested && value < choice->settings[id].value))
            continue;
        choice->settings[id] = rule->settings[id];
        choice->ranks[id] = rank;
    }
}

/* Returns whether any rule that matches has guards. */
static bool choose_within(const struct policy_server *server, const struct rule_set *set,
                          const struct target *target, struct choice *choice)
{
    bool has_guards = false;

    /* Hints go last, so that what they must be stricter than does not depend on the file's order.
     */
    for (int hints = 0; hints < 2; hints++) {
        for (size_t i = 0; i < set->count; i++) {
            const struct target_rule *rule = &set->rules[i];
            if ((rule->selector.hint != 0) != hints)
                continue;
            size_t rank = target_selector_rank(&rule->selector, server, target);
            has_guards |= rank && rule->guards;
            if (rank)
                offer(choice, rule, rank);
        }
    }
    return has_guards;
}

void policy_target_rules(const struct policy_server *server, const struct target *target,
                         struct target_rules *ret)
{
    const struct rule_set *own = &server->sets[target->kind];
    struct choice choice = { 0 };

    memcpy(choice.settings, server->settings, sizeof(choice.settings));
    choice.settings[SETTING_PERMISSION] =
        (struct setting){ own->line ? PERMISSION_DENY : PERMISSION_ALLOW, own->line, NULL };
    ret->has_guards = choose_within(server, own, target, &choice);
    ret->unlisted = own->line && choice.ranks[SETTING_PERMISSION] == 0;
    if (choice.settings[SETTING_PERMISSION].value == PERMISSION_ALLOW && choice.class_ban_rank &&
        choice.class_ban_rank >= choice.written_allow_rank)
        choice.settings[SETTING_PERMISSION] = choice.class_ban;
    choice.ranks[SETTING_PERMISSION] = choice.written_allow_rank;

    /* A preset only restricts, and gives way to an entry that is more specific. */
    for (size_t i = 0; i < server->preset_count; i++) {
        struct choice preset = { 0 };
        ret->has_guards |=
            choose_within(server, &server->presets[i]->sets[target->kind], target, &preset);
        for (size_t id = 0; id < SETTING_COUNT; id++)
            if (preset.settings[id].value > choice.settings[id].value &&
                preset.ranks[id] >= choice.ranks[id])
                choice.settings[id] = preset.settings[id];
    }
    memcpy(ret->settings, choice.settings, sizeof(ret->settings));
}
