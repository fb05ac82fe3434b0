#include "policy/policy.h"

#include <errno.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/spelling.h"
#include "policy/grammar.h"
#include "policy/result_rules.h"
#include "policy/roles.h"

#define MAX_POLICY_BYTES (4 * MIB)
#define DEFAULT_ENTRY "default"

struct cleanup {
    struct cleanup *next;
    void (*destroy)(void *object);
    void *object;
};

#define DEFAULT_MAX_HOLD_NS (5 * NS_PER_S)

static const struct mcp_limits default_limits = {
    .message_bytes = 16 * MIB,
    .nesting = JSON_DEFAULT_DEPTH,
    .schema_bytes = MIB,
    .tools = 10000,
    .steps = SCHEMA_DEFAULT_STEPS,
};

static int read_policy_file(struct policy *policy, const char *path)
{
    struct text content = { 0 };
    const struct tree *root = NULL;

    int r = path ? policy_files_read(policy->files, path, MAX_POLICY_BYTES, &content) : 0;
    if (r == 0)
        r = digest_of(content, &policy->hash);
    if (r < 0)
        return log_errno(r, "cannot read the policy %s", path ? path : "");
    if (!path)
        return 0;
    r = tree_parse(path, content, &policy->arena, &root);
    return r < 0 ? r : policy_read_tree(policy, path, root);
}

static int keep_named_entry(struct policy *policy, const struct policy_options *options)
{
    struct spelling spelling = { .wrong = text_of(options->server) };

    for (size_t i = 0; i < policy->server_count; i++) {
        struct policy_server *server = &policy->servers[i];
        if (text_is(spelling.wrong, server->name)) {
            server->match = (struct selector){ .source = server->match.source };
            server->exclude = (struct selector){ .source = server->exclude.source };
            policy->servers = server;
            policy->server_count = 1;
            return 0;
        }
        spelling_consider(&spelling, text_of(server->name));
    }
    if (!options->path)
        return log_error(-ENOENT, "--server %s names an entry of a policy, so it needs --policy",
                         options->server);
    return log_error(-ENOENT, "%s has no server named '%s'; the nearest is '%s'", options->path,
                     options->server, spelling.nearest.ptr);
}

static const struct policy_server *find_shadow(const struct policy *policy, size_t earlier_count,
                                               const struct policy_server *server)
{
    for (size_t i = 0; i < earlier_count; i++) {
        const struct policy_server *earlier = &policy->servers[i];
        if (!earlier->exclude.line && selector_covers(&earlier->match, &server->match))
            return earlier;
    }
    return NULL;
}

/* A `match` that can never apply is a mistake. An entry without one may be there for --server. */
static int keep_reachable_entries(struct policy *policy, const char *path)
{
    size_t kept = 0;

    for (size_t i = 0; i < policy->server_count; i++) {
        const struct policy_server *server = &policy->servers[i];
        const struct policy_server *shadow = find_shadow(policy, kept, server);
        if (!shadow)
            policy->servers[kept++] = *server;
        else if (server->match.line)
            return tree_error(path, server->line,
                              "'%s' can never match: '%s' on line %u comes first and matches all "
                              "that it does; swap them",
                              server->name, shadow->name, shadow->line);
        else
            log_warning("%s:%u: '%s' applies only with --server, since '%s' matches every server",
                        path, server->line, server->name, shadow->name);
    }
    policy->server_count = kept;
    return 0;
}

static void set_default(struct setting *setting, unsigned value)
{
    if (!setting->value)
        setting->value = value;
}

/* What an entry leaves unsaid comes from the strictest of its presets. */
static void inherit_from_presets(struct policy_server *server)
{
    for (size_t id = 0; id < SETTING_COUNT; id++) {
        struct setting *setting = &server->settings[id];
        bool own = setting->value;
        for (size_t i = 0; i < server->preset_count && !own; i++)
            if (server->presets[i]->settings[id].value > setting->value)
                *setting = server->presets[i]->settings[id];
    }
}

static void apply_modes(struct policy_server *server, enum mode forced)
{
    if (forced)
        server->settings[SETTING_MODE] = (struct setting){ .value = forced };
    server->enforces = server->settings[SETTING_MODE].value == MODE_ENFORCE;
    for (struct rule_set *set = server->sets; set < server->sets + TARGET_KINDS; set++) {
        for (size_t i = 0; i < set->count; i++) {
            struct setting *mode = &set->rules[i].settings[SETTING_MODE];
            if (forced)
                *mode = (struct setting){ 0 };
            server->enforces |= mode->value == MODE_ENFORCE;
        }
    }
}

static int settle_entry(struct policy *policy, struct policy_server *server,
                        const struct policy_options *options, enum mode forced)
{
    const struct field command_line = { .path = "--preset",
                                        .arena = &policy->arena,
                                        .policy = policy };
    struct setting *settings = server->settings;
    int r = 0;

    for (size_t i = 0; i < policy->common.preset_count && r == 0; i++)
        r = server_add_preset(&command_line, server, policy->common.presets[i]->name);
    for (size_t i = 0; i < options->preset_count && r == 0; i++)
        r = server_add_preset(&command_line, server, options->presets[i]);
    inherit_from_presets(server);

    if (!settings[SETTING_MODE].value)
        settings[SETTING_MODE] = policy->common.settings[SETTING_MODE];
    if (!server->callers) {
        server->callers = policy->common.callers;
        server->callers_source = policy->common.callers_source;
    }
    if (!server->on_failure.value)
        server->on_failure = policy->common.on_failure;
    set_default(&settings[SETTING_MODE], options->default_mode);
    set_default(&settings[SETTING_MODE], MODE_ENFORCE);
    set_default(&settings[SETTING_UNKNOWN_ARGUMENTS], UNKNOWN_ARGUMENTS_DENY);
    set_default(&settings[SETTING_ON_VIOLATION], ON_VIOLATION_DENY);
    set_default(&settings[SETTING_ON_DRIFT], server->pinned ? ON_FINDING_DENY : ON_FINDING_RECORD);
    set_default(&settings[SETTING_ON_POISONED], ON_FINDING_RECORD);
    set_default(&settings[SETTING_UNKNOWN_CONTRACT],
                options->allow_unknown_contracts ? PERMISSION_ALLOW : PERMISSION_DENY);
    apply_modes(server, forced);
    return r ?: result_rules_settle(policy, server);
}

static int settle_entries(struct policy *policy, const struct policy_options *options)
{
    static const enum mode overriding[] = {
        [OVERRIDE_AUDIT] = MODE_AUDIT, [OVERRIDE_LOCKDOWN] = MODE_ENFORCE
    };
    enum mode forced = options->override ? overriding[options->override] : options->forced_mode;

    policy->named_fallback.name = policy->unnamed_fallback.name = DEFAULT_ENTRY;
    int r = settle_entry(policy, &policy->unnamed_fallback, options, MODE_AUDIT);
    if (r == 0)
        r = settle_entry(policy, &policy->named_fallback, options, forced);
    for (size_t i = 0; i < policy->server_count && r == 0; i++)
        r = settle_entry(policy, &policy->servers[i], options, forced);

    if (r == 0)
        r = verify_server(policy, &policy->unnamed_fallback);
    if (r == 0)
        r = verify_server(policy, &policy->named_fallback);
    for (size_t i = 0; i < policy->server_count && r == 0; i++)
        r = verify_server(policy, &policy->servers[i]);
    if (policy->server_count == 0) {
        policy->servers = &policy->named_fallback;
        policy->server_count = 1;
    }
    if (r == 0)
        r = verify_exceptions(policy) ?: roles_verify_holders(policy);
    if (r < 0)
        return r;
    return options->server ? keep_named_entry(policy, options)
                           : keep_reachable_entries(policy, options->path);
}

int policy_load(const struct policy_options *options, struct policy **ret)
{
    AUTO(policy_files_free) struct policy_files own_files = { 0 };
    AUTO(policy_freep) struct policy *policy = calloc(1, sizeof(*policy));
    if (!policy)
        return log_errno(-ENOMEM, "cannot load the policy");

    policy->limits = default_limits;
    policy->max_hold_ns = DEFAULT_MAX_HOLD_NS;
    policy->path = options->path;
    policy->override = options->override;
    policy->files = options->files ? options->files : &own_files;
    int r = read_policy_file(policy, options->path);
    if (r == 0)
        r = settle_entries(policy, options);
    for (size_t i = 0; i < options->tools_path_count && r == 0; i++)
        r = policy_read_tools_file(policy, options->tools_paths[i]);
    policy->files = NULL;
    if (r < 0)
        return r;
    *ret = MOVE(policy);
    return 0;
}

int policy_own(struct policy *policy, void (*destroy)(void *object), void *object)
{
    struct cleanup *cleanup = arena_alloc(&policy->arena, 1, sizeof(*cleanup));

    if (!cleanup) {
        destroy(object);
        return -ENOMEM;
    }
    *cleanup = (struct cleanup){ policy->cleanups, destroy, object };
    policy->cleanups = cleanup;
    return 0;
}

void policy_free(struct policy *policy)
{
    if (!policy)
        return;
    for (const struct cleanup *cleanup = policy->cleanups; cleanup; cleanup = cleanup->next)
        cleanup->destroy(cleanup->object);
    table_free(&policy->presets);
    contract_set_free(&policy->known_contracts);
    arena_free(&policy->arena);
    free(policy);
}

const char *policy_hash(const struct policy *policy)
{
    return policy->hash.text;
}

enum override policy_override(const struct policy *policy)
{
    return policy->override;
}

bool policy_asks_approval(const struct policy *policy)
{
    return policy->asks_approval;
}

uint64_t policy_max_hold_ns(const struct policy *policy)
{
    return policy->max_hold_ns;
}

const struct mcp_limits *policy_limits(const struct policy *policy)
{
    return &policy->limits;
}

size_t policy_server_count(const struct policy *policy)
{
    return policy->server_count;
}

const struct policy_server *policy_server_at(const struct policy *policy, size_t index)
{
    return &policy->servers[index];
}

const struct policy_server *policy_fallback(const struct policy *policy, bool named)
{
    return named ? &policy->named_fallback : &policy->unnamed_fallback;
}

const char *policy_server_name(const struct policy_server *server)
{
    return server->name;
}

bool policy_server_has_match(const struct policy_server *server)
{
    return server->match.line != 0;
}

enum match policy_server_match(const struct policy_server *server, const struct identity *process,
                               const struct placement *placement)
{
    enum match excluded =
        server->exclude.line ? selector_match(&server->exclude, process, placement) : MATCH_NO;

    return match_both(selector_match(&server->match, process, placement), MATCH_YES - excluded);
}

bool policy_server_matches(const struct policy_server *server, const struct identity *process)
{
    return policy_server_match(server, process, NULL) == MATCH_YES;
}

bool policy_server_needs_pod(const struct policy_server *server)
{
    return selector_needs_pod(&server->match) || selector_needs_pod(&server->exclude);
}

const char *policy_server_cmdline_glob(const struct policy_server *server)
{
    return server->match.cmdline;
}

const char *policy_server_exe_glob(const struct policy_server *server)
{
    return server->match.exe;
}

bool policy_server_fails_closed(const struct policy_server *server)
{
    return server->enforces && server->on_failure.value == ON_FAILURE_CLOSED;
}

bool policy_server_enforces(const struct policy_server *server)
{
    return server->enforces;
}
