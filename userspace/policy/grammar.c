/* The keys of a policy file. A new key is a row in one of these tables and a function. */
#include <errno.h>

#include "base/clock.h"
#include "policy/callers.h"
#include "policy/definitions.h"
#include "policy/effects.h"
#include "policy/grammar.h"
#include "policy/head_rules.h"
#include "policy/history.h"
#include "policy/preview_rules.h"
#include "policy/result_rules.h"

#define MAX_MESSAGE_BYTES (64 * MIB)
#define MAX_NESTING 1024
#define MAX_TOOLS 1000000
#define MAX_STEPS UINT64_C(10000000000)
#define MAX_SERVERS 4096
#define MAX_SERVER_NAME 128

static int read_on_failure(const struct field *field, void *server)
{
    static const char *const words[] = { "open", "closed", NULL }; /* as in enum on_failure */

    return field_read_word(field, words, &((struct policy_server *)server)->on_failure);
}

/* Servers */

static int read_name(const struct field *field, void *server)
{
    size_t len = strlen(field->value->text);

    if (field->value->kind != TREE_SCALAR || len == 0 || len > MAX_SERVER_NAME)
        return field_error(field, "'name' takes 1 to %d bytes of text", MAX_SERVER_NAME);
    ((struct policy_server *)server)->name = field->value->text;
    return 0;
}

static int read_match(const struct field *field, void *server)
{
    return read_selector(field, &((struct policy_server *)server)->match);
}

static int read_exclude(const struct field *field, void *server)
{
    return read_selector(field, &((struct policy_server *)server)->exclude);
}

static int read_roots(const struct field *field, void *server)
{
    struct string_list *roots = &((struct policy_server *)server)->roots;
    int r = field_read_strings(field, roots);

    if (r == 0 && roots->count == 0)
        return field_error(field, "'roots' is empty, so no path could be within it");
    for (size_t i = 0; r == 0 && i < roots->count; i++)
        if (roots->items[i][0] != '/' && roots->items[i][0] != '~')
            r = field_error(field, "the root '%s' is not an absolute path", roots->items[i]);
    return r;
}

static int read_affinity(const struct field *field, void *server)
{
    static const char *const words[] = { "none", "session", NULL };
    struct setting word = { 0 };

    int r = field_read_word(field, words, &word);
    ((struct policy_server *)server)->session_affinity = word.value == 2;
    return r;
}

static const struct key server_keys[] = {
    { "name", read_name },
    { "match", read_match },
    { "exclude", read_exclude },
    { "mode", read_server_setting },
    { "on_failure", read_on_failure },
    { "presets", read_presets },
    { "contracts", read_contracts },
    { "unknown_arguments", read_server_setting },
    { "unknown_contract", read_server_setting },
    { "on_violation", read_server_setting },
    { "on_drift", read_server_setting },
    { "on_poisoned", read_server_setting },
    { "roots", read_roots },
    { "affinity", read_affinity },
    { "callers", read_callers },
    { "http", read_http },
    { "tags", read_tags },
    { "tools", read_tools },
    { "resources", read_resources },
    { "prompts", read_prompts },
    { "mask", read_mask },
    { "results", read_results },
    { "effects", read_effects },
    { "preview", read_preview_rules },
    { NULL, NULL },
};

static int read_server(const struct field *field, struct policy *policy)
{
    struct policy_server *server = &policy->servers[policy->server_count++];

    if (field->value->kind != TREE_MAPPING)
        return field_error(field, "each entry of 'servers' is a mapping, with at least a 'name'");
    server->line = field->line;
    int r = field_read_mapping(field, server_keys, server);
    if (r < 0)
        return r;
    if (!server->name)
        return field_error(field, "this entry of 'servers' has no 'name'");
    if (server->exclude.line && selector_covers(&server->exclude, &server->match))
        return tree_error(field->path, server->exclude.line,
                          "'%s' can never match: it excludes all that it matches", server->name);
    for (const struct policy_server *earlier = policy->servers; earlier < server; earlier++)
        if (strcmp(earlier->name, server->name) == 0)
            return field_error(field, "the name '%s' is taken by the entry on line %u",
                               server->name, earlier->line);
    return 0;
}

static int read_servers(const struct field *field, void *target)
{
    struct policy *policy = target;

    int r = field_expect(field, TREE_SEQUENCE);
    if (r < 0)
        return r;
    if (field->value->count == 0 || field->value->count > MAX_SERVERS)
        return field_error(field, "'servers' takes 1 to %d entries; leave it out to match all",
                           MAX_SERVERS);
    policy->servers = arena_alloc(field->arena, field->value->count, sizeof(*policy->servers));
    if (!policy->servers)
        return field_error(field, "out of memory");
    for (const struct tree_item *item = field->value->items; item && r == 0; item = item->next) {
        struct field entry = field_of_item(field, item);
        r = read_server(&entry, policy);
    }
    return r;
}

/* Limits */

static int read_message_size(const struct field *field, void *limits)
{
    return field_read_size(field, MAX_MESSAGE_BYTES, &((struct mcp_limits *)limits)->message_bytes);
}

static int read_schema_size(const struct field *field, void *limits)
{
    return field_read_size(field, MAX_MESSAGE_BYTES, &((struct mcp_limits *)limits)->schema_bytes);
}

static int read_nesting(const struct field *field, void *limits)
{
    uint64_t nesting = 0;

    /* The arguments of a call are three deep already. */
    int r = field_read_number(field, 3, MAX_NESTING, &nesting);
    ((struct mcp_limits *)limits)->nesting = (unsigned)nesting;
    return r;
}

static int read_tool_limit(const struct field *field, void *limits)
{
    uint64_t tools = 0;

    int r = field_read_number(field, 1, MAX_TOOLS, &tools);
    ((struct mcp_limits *)limits)->tools = tools;
    return r;
}

static int read_steps(const struct field *field, void *limits)
{
    return field_read_number(field, 1, MAX_STEPS, &((struct mcp_limits *)limits)->steps);
}

static const struct key limit_keys[] = {
    { "message_size", read_message_size },
    { "nesting", read_nesting },
    { "schema_size", read_schema_size },
    { "tools", read_tool_limit },
    { "steps", read_steps },
    { NULL, NULL },
};

/* The file */

static int read_version(const struct field *field, UNUSED void *policy)
{
    if (strcmp(field->value->text, "1") == 0)
        return 0;
    return field_error(field, "this callgate reads only policies with 'version: 1'");
}

static int read_file_mode(const struct field *field, void *policy)
{
    return read_server_setting(field, &((struct policy *)policy)->common);
}

static int read_file_on_failure(const struct field *field, void *policy)
{
    return read_on_failure(field, &((struct policy *)policy)->common);
}

static int read_max_hold(const struct field *field, void *policy)
{
    uint64_t *ns = &((struct policy *)policy)->max_hold_ns;

    int r = field_read_duration(field, ns);
    if (r == 0 && (*ns < NS_PER_S || *ns > 60 * NS_PER_S))
        return field_error(field, "'max_hold' is from 1s to 60s");
    return r;
}

static int read_file_presets(const struct field *field, void *policy)
{
    return read_presets(field, &((struct policy *)policy)->common);
}

static int read_file_callers(const struct field *field, void *policy)
{
    return read_callers(field, &((struct policy *)policy)->common);
}

static int read_file_http(const struct field *field, void *policy)
{
    return read_http(field, &((struct policy *)policy)->common);
}

static int read_capture(const struct field *field, void *policy)
{
    static const char *const words[] = { "directories", "hosts", NULL }; /* as in enum capture */
    int r = field_expect(field, TREE_SEQUENCE);

    for (const struct tree_item *item = field->value->items; item && r == 0; item = item->next) {
        struct field element = field_of_item(field, item);
        struct setting word = { 0 };
        r = field_read_word(&element, words, &word);
        ((struct policy *)policy)->capture |= r == 0 ? 1U << (word.value - 1) : 0;
    }
    return r;
}

static int read_limits(const struct field *field, void *policy)
{
    return field_read_mapping(field, limit_keys, &((struct policy *)policy)->limits);
}

static const struct key file_keys[] = {
    { "version", read_version },
    { "mode", read_file_mode },
    { "on_failure", read_file_on_failure },
    { "max_hold", read_max_hold },
    { "limits", read_limits },
    { "servers", read_servers },
    { "presets", read_file_presets },
    { "exceptions", read_exceptions },
    { "callers", read_file_callers },
    { "http", read_file_http },
    { "roles", read_roles },
    { "approvers", read_approvers },
    { "grants", read_grants },
    { "decision_service", read_decision_service },
    { "capture", read_capture },
    { NULL, NULL },
};

int policy_read_tree(struct policy *policy, const char *path, const struct tree *root)
{
    struct field file = { path, &policy->arena, "policy", root->line, root, policy, NULL };
    const struct tree_item *version = root->items;

    if (root->kind != TREE_MAPPING)
        return field_error(&file, "a policy is a mapping that starts with 'version: 1'");
    while (version && strcmp(version->key->text, "version") != 0)
        version = version->next;
    /* First, since another version would explain every other error. */
    if (version) {
        struct field field = field_of_item(&file, version);
        if (read_version(&field, policy) < 0)
            return -EINVAL;
    }
    int r = field_read_mapping(&file, file_keys, policy);
    if (r == 0 && !version)
        return field_error(&file, "'version' is missing; start the file with 'version: 1'");
    return r;
}
