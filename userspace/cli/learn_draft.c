#include "cli/learn_draft.h"

#include <inttypes.h>

#include "cli/learn_match.h"
#include "cli/learn_roots.h"
#include "cli/learn_yaml.h"
#include "policy/explain.h"

struct drafter {
    struct buf *out;
    const struct learn_usage *usage;
    const struct policy *current;
    const struct policy_server
        *entry; /* of `current`, that the server at hand ran under; or NULL */
    struct table names;
    struct arena memory;
};

static int compare_keys(const void *a, const void *b)
{
    const struct table_entry *left = *(struct table_entry *const *)a;
    const struct table_entry *right = *(struct table_entry *const *)b;
    int order = memcmp(left->key, right->key, MIN(left->key_len, right->key_len));

    return order ? order : (int)left->key_len - (int)right->key_len;
}

/* Ends with NULL. */
static struct table_entry **sort(struct drafter *drafter, const struct table *table,
                                 int (*compare)(const void *, const void *))
{
    static struct table_entry *none;
    struct table_entry **entries = arena_alloc(&drafter->memory, table->count + 1, sizeof(void *));
    size_t count = 0;

    if (!entries) {
        drafter->out->failed = true;
        return &none;
    }
    TABLE_EACH(entry, table)
        entries[count++] = entry;
    qsort(entries, count, sizeof(void *), compare);
    return entries;
}

static struct table_entry **by_key(struct drafter *drafter, const struct table *table)
{
    return sort(drafter, table, compare_keys);
}

static void add_calls(struct buf *out, uint64_t count)
{
    buf_printf(out, "%" PRIu64 " call%s", count, count == 1 ? "" : "s");
}

static void add_list_item(struct buf *out, struct text item)
{
    if (out->len && out->ptr[out->len - 1] != '[')
        buf_add_string(out, ", ");
    learn_add_quoted(out, item);
}

static void add_keys(struct drafter *drafter, const struct table *table)
{
    buf_add_char(drafter->out, '[');
    for (struct table_entry **entry = by_key(drafter, table); *entry; entry++)
        add_list_item(drafter->out, learn_key(*entry));
    buf_add_char(drafter->out, ']');
}

/* One rule cannot take both a path and a URL. */
static bool gives_rule(const struct learn_argument *argument)
{
    return !argument->unusable && (argument->roots.count > 0) != (argument->hosts.count > 0);
}

static void add_constraint(struct drafter *drafter, const struct learn_argument *argument)
{
    struct buf *out = drafter->out;

    if (argument->hosts.count) {
        buf_add_string(out, " {url: {hosts: ");
        add_keys(drafter, &argument->hosts);
        buf_add_string(out, "}}\n");
        return;
    }
    buf_add_string(out, " {within: [");
    for (struct table_entry **group = by_key(drafter, &argument->roots); *group; group++) {
        const struct text *root = (*group)->value;
        if (!learn_roots_cover(&argument->roots, *root))
            add_list_item(out, *root);
    }
    buf_add_string(out, "]}\n");
}

/* Where nothing was captured the argument may have been absent, or a value that the rule would
 * refuse, such as a relative path or plain prose. Only the operator can tell. */
static void suggest_argument(struct drafter *drafter, struct text pointer,
                             const struct learn_argument *argument)
{
    struct buf *out = drafter->out;

    if (gives_rule(argument)) {
        buf_printf(out, "        # Captured in only %" PRIu64 " of them: ", argument->calls);
        learn_add_quoted(out, pointer);
        buf_add_char(out, ':');
        add_constraint(drafter, argument);
    } else {
        buf_add_string(out, "        # No one rule fits the values of ");
        learn_add_quoted(out, pointer);
        buf_add_char(out, '\n');
    }
}

static void add_arguments(struct drafter *drafter, const struct learn_target *target)
{
    const char *heading = "        arguments:\n";

    for (struct table_entry **entry = by_key(drafter, &target->arguments); *entry; entry++) {
        const struct learn_argument *argument = (*entry)->value;
        if (!gives_rule(argument) || argument->calls < target->calls) {
            suggest_argument(drafter, learn_key(*entry), argument);
            continue;
        }
        buf_add_string(drafter->out, heading);
        heading = "";
        learn_add_key(drafter->out, 10, learn_key(*entry));
        add_constraint(drafter, argument);
    }
}

/* NULL if the default will do. A record does not show that `allow` was needed. */
static const char *unknown_arguments_for(const struct drafter *drafter, struct text tool,
                                         const struct learn_target *target)
{
    if (drafter->entry &&
        strcmp(explain_unknown_arguments(drafter->current, drafter->entry, tool), "allow") == 0)
        return "allow";
    return target->stripped ? "strip" : NULL;
}

static void add_target(struct drafter *drafter, enum learn_kind kind, struct text name,
                       const struct learn_target *target)
{
    AUTO(buf_free) struct buf glob = { 0 };
    struct buf *out = drafter->out;
    const char *unknown = kind == LEARN_TOOLS ? unknown_arguments_for(drafter, name, target) : NULL;
    bool has_details = unknown || target->arguments.count;

    learn_add_literal_glob(&glob, name);
    out->failed |= glob.failed;
    learn_add_key(out, 6, kind == LEARN_RESOURCES ? name : buf_text(&glob));
    buf_add_string(out, has_details ? "  # " : " allow  # ");
    add_calls(out, target->calls);
    buf_add_string(out, kind == LEARN_RESOURCES ? "; records do not say of which\n" : "\n");
    if (has_details)
        buf_add_string(out, "        action: allow\n");
    if (unknown)
        buf_printf(out, "        unknown_arguments: %s\n", unknown);
    if (target->arguments.count)
        add_arguments(drafter, target);
}

static void add_audited(struct drafter *drafter, struct text name,
                        const struct learn_target *target)
{
    for (struct table_entry **rule = by_key(drafter, &target->audited); *rule; rule++) {
        buf_add_string(drafter->out, "      # Audited, and not evidence: ");
        learn_add_quoted(drafter->out, learn_key(*rule));
        buf_add_string(drafter->out, " would refuse ");
        add_calls(drafter->out, ((const struct learn_tally *)(*rule)->value)->count);
        buf_add_string(drafter->out, " to ");
        learn_add_quoted(drafter->out, name);
        buf_add_char(drafter->out, '\n');
    }
}

static void add_targets(struct drafter *drafter, enum learn_kind kind, const struct table *targets)
{
    static const char *const keys[] = { "tools", "prompts", "resources" };
    bool any_passed = false;

    TABLE_EACH(entry, targets)
        any_passed |= ((const struct learn_target *)entry->value)->calls > 0;
    buf_printf(drafter->out, "    %s:%s\n", keys[kind], any_passed ? "" : " {}");
    for (struct table_entry **entry = by_key(drafter, targets); *entry; entry++) {
        const struct learn_target *target = (*entry)->value;
        if (target->calls)
            add_target(drafter, kind, learn_key(*entry), target);
        add_audited(drafter, learn_key(*entry), target);
    }
}

static const struct policy_server *find_entry(const struct policy *policy, struct text name)
{
    for (size_t i = 0; i < policy_server_count(policy); i++)
        if (text_is(name, policy_server_name(policy_server_at(policy, i))))
            return policy_server_at(policy, i);
    const struct policy_server *fallback = policy_fallback(policy, true);
    return text_is(name, policy_server_name(fallback)) ? fallback : NULL;
}

static void carry_over(struct drafter *drafter, const char *key,
                       const char *(*item_at)(const struct policy_server *, size_t))
{
    if (!drafter->entry || !item_at(drafter->entry, 0))
        return;
    buf_printf(drafter->out, "    %s: [", key);
    for (size_t i = 0; item_at(drafter->entry, i); i++)
        add_list_item(drafter->out, text_of(item_at(drafter->entry, i)));
    buf_add_string(drafter->out, "]\n");
}

static void add_server(struct drafter *drafter, const struct learn_server *server)
{
    struct buf *out = drafter->out;

    drafter->entry = drafter->current && server->entries.count == 1
                         ? find_entry(drafter->current, learn_key(server->entries.first))
                         : NULL;
    buf_add_string(out, "  - name: ");
    learn_add_name(out, server, &drafter->names);
    buf_add_char(out, '\n');
    if (server->entries.count > 1) {
        buf_add_string(out, "    # One workload under several entries; split it if they differ: ");
        add_keys(drafter, &server->entries);
        buf_add_char(out, '\n');
    }
    learn_add_match(out, server);
    carry_over(drafter, "presets", explain_preset_at);
    carry_over(drafter, "roots", explain_root_at);
    if (server->lacked_contracts)
        buf_add_string(out,
                       "    unknown_contract: allow  # some calls came before any list of tools\n");
    learn_add_effects(out, &server->effects);
    for (enum learn_kind kind = 0; kind < LEARN_KINDS; kind++)
        add_targets(drafter, kind, &server->targets[kind]);
}

static void add_unused_grant(void *context, struct text selector, unsigned line)
{
    struct drafter *drafter = context;

    buf_add_string(drafter->out, "#   ");
    learn_add_quoted(drafter->out, text_of(policy_server_name(drafter->entry)));
    buf_add_string(drafter->out, ": ");
    learn_add_quoted(drafter->out, selector);
    if (line)
        buf_printf(drafter->out, " (line %u)", line);
    buf_add_char(drafter->out, '\n');
}

static void add_unused_grants(struct drafter *drafter)
{
    static const struct table nothing;
    struct buf *out = drafter->out;

    buf_add_string(out, "\n# Granted by the current policy, and never used:\n");
    size_t start = out->len;
    for (size_t i = 0; i < policy_server_count(drafter->current); i++) {
        drafter->entry = policy_server_at(drafter->current, i);
        const struct table *used =
            table_get(&drafter->usage->used_by_entry, text_of(policy_server_name(drafter->entry)));
        explain_unused_grants(drafter->current, drafter->entry, used ? used : &nothing,
                              add_unused_grant, drafter);
    }
    if (out->len == start)
        buf_add_string(out, "#   nothing that it names; --tools shows what its globs take in\n");
}

static void add_preamble(struct drafter *drafter)
{
    struct buf *out = drafter->out;

    buf_add_string(out, "# Drafted by `callgate learn` from ");
    add_calls(out, drafter->usage->calls);
    buf_add_string(
        out, ". It allows whatever passed, wanted or not,\n# so read it before you enforce it.\n");
    if (drafter->current)
        buf_add_string(out, "# Of the current policy it keeps presets, roots and "
                            "`unknown_arguments: allow`. Copy over\n"
                            "# any other rule that you want to keep.\n");
    for (struct table_entry **gap = by_key(drafter, &drafter->usage->gaps); *gap; gap++) {
        buf_add_string(out, "# Calls may be missing: the records show the gap ");
        learn_add_quoted(out, learn_key(*gap));
        buf_printf(out, " (%" PRIu64 ")\n", ((const struct learn_tally *)(*gap)->value)->count);
    }
    buf_add_string(out, "version: 1\nservers:\n");
}

void learn_add_draft(struct buf *out, const struct learn_usage *usage, const struct policy *current)
{
    struct drafter drafter = { .out = out, .usage = usage, .current = current };

    add_preamble(&drafter);
    for (struct table_entry **at = sort(&drafter, &usage->servers, learn_compare_servers); *at;
         at++)
        add_server(&drafter, (*at)->value);
    if (current)
        add_unused_grants(&drafter);
    table_free(&drafter.names);
    arena_free(&drafter.memory);
}
