/* What a policy is made of. Private to this folder. */
#pragma once

#include "base/arena.h"
#include "mcp/contract.h"
#include "policy/policy.h"
#include "policy/selector.h"
#include "policy/yaml_tree.h"

/* In each of these, as in `enum mode`, 0 is unset and a greater value is stricter. */
enum unknown_arguments {
    UNKNOWN_ARGUMENTS_ALLOW = 1,
    UNKNOWN_ARGUMENTS_STRIP,
    UNKNOWN_ARGUMENTS_DENY,
};

enum permission {
    PERMISSION_ALLOW = 1,
    PERMISSION_DENY,
};

enum on_violation {
    ON_VIOLATION_DENY = 1,
    ON_VIOLATION_KILL,
};

enum on_finding {
    ON_FINDING_RECORD = 1,
    ON_FINDING_DENY,
};

enum on_failure {
    ON_FAILURE_OPEN = 1,
    ON_FAILURE_CLOSED,
};

enum setting_id {
    /* What can be said for a server and again for a tool. */
    SETTING_PERMISSION,
    SETTING_MODE,
    SETTING_UNKNOWN_ARGUMENTS,
    SETTING_ON_VIOLATION,
    SETTING_ON_DRIFT,
    SETTING_ON_POISONED,
    /* And for a server alone. */
    SETTING_UNKNOWN_CONTRACT, /* an enum permission */
    SETTING_COUNT,
};

struct setting {
    unsigned value;
    unsigned line;      /* 0 for a default */
    const char *preset; /* that the line is in, or NULL for the policy file */
};

enum target_kind {
    TARGET_TOOL,
    TARGET_RESOURCE,
    TARGET_PROMPT,
    TARGET_KINDS,
};

/* What a call is to. */
struct target {
    enum target_kind kind;
    struct text name; /* for a resource its URI, which is a value and must not be recorded */
    unsigned hints;   /* a set of contract_hints */
};

/* Picks targets: by a glob over names, by `tag:NAME` or by `hint:NAME`. */
struct target_selector {
    const char *text; /* as written */
    const char *tag;
    unsigned hint;
    size_t literal_count;
};

struct guard {
    struct guard *next;
    const struct guard_kind *kind;
    void *data;
    const struct tree *source;
    const char *path; /* of its file, for errors */
    const char *preset;
    unsigned line;
};

struct target_rule {
    struct target_selector selector;
    struct setting settings[SETTING_COUNT];
    bool allow_is_implied; /* by a mapping without `action` */
    struct guard *guards;
    unsigned line;
};

struct rule_set {
    unsigned line; /* 0 if the entry has no such key */
    struct target_rule *rules;
    size_t count;
};

struct tag {
    const char *name;
    struct string_list globs;
    unsigned line;
};

#define MAX_PRESETS 32

/* An entry of `servers`, or a preset, which has some of the same keys. */
struct policy_server {
    const char *name;
    const char *description; /* of a preset */
    bool is_preset;
    unsigned line;
    struct selector match;
    struct selector exclude;
    struct setting settings[SETTING_COUNT]; /* in an entry, all set once the policy is loaded */
    struct setting on_failure;
    struct rule_set sets[TARGET_KINDS];
    struct tag *tags;
    size_t tag_count;
    struct string_list roots;              /* the directories that `within: roots` stands for */
    struct pinned *pinned;                 /* `contracts`, or NULL; see definitions.h */
    struct handle_sources *handle_sources; /* see handles.h */
    const struct effect_rules *effects;    /* or NULL; see effects.h */
    const struct preview_rules *preview;   /* or NULL; see preview_rules.h */
    bool session_affinity;
    bool is_for_http;              /* it has one of the next two of its own */
    const struct callers *callers; /* the entry's or else the file's, or NULL; see callers.h */
    const struct head_rules *http; /* or NULL; see head_rules.h */
    const struct tree *callers_source, *http_source;
    const struct tree *mask_source;
    struct result_rules *results; /* or NULL; see result_rules.h */

    /* Every preset that applies, with those that they include. */
    const struct policy_server *presets[MAX_PRESETS];
    size_t preset_count;
    bool enforces;
};

struct exception {
    const char *server; /* NULL: any, as for `tool` */
    const char *tool;
    const char *rule;
    const char *reason;
    uint64_t until_unix_ns;
    unsigned line;
};

/* Whether it is about that target, whatever its rule and date. */
bool exception_covers(const struct exception *exception, const struct policy_server *server,
                      const struct target *target);

enum capture {
    CAPTURE_DIRECTORIES = 1 << 0,
    CAPTURE_HOSTS = 1 << 1,
};

struct policy {
    struct arena arena;
    struct cleanup *cleanups;
    struct policy_files *files; /* only while it is being loaded */
    const char *path;
    struct digest hash;
    struct mcp_limits limits;
    uint64_t max_hold_ns;
    enum override override;
    unsigned capture;
    bool asks_approval;

    struct policy_server common; /* what the file says for every entry: its mode and presets */
    struct policy_server *servers;
    size_t server_count;
    struct policy_server named_fallback;
    struct policy_server unnamed_fallback;
    struct table presets; /* those that have been read, by name */
    struct exception *exceptions;
    size_t exception_count;
    struct history_settings *history; /* roles, approvers and the like, or NULL; see history.h */
    struct scanner *scanners;         /* see result_rules.h */

    bool has_known_contracts; /* --tools was given, though its files may list nothing */
    struct contract_set known_contracts;
};

/* Has `destroy(object)` called when the policy is freed. On failure calls it now: -ENOMEM. */
int policy_own(struct policy *policy, void (*destroy)(void *object), void *object);

/* Layer 0 is the entry itself, and the rest are its presets. NULL after the last. */
static inline const struct policy_server *server_layer(const struct policy_server *server,
                                                       size_t index)
{
    return index == 0 ? server : index <= server->preset_count ? server->presets[index - 1] : NULL;
}

/* The same with the file as layer 1, in the order in which `http` is looked for. */
static inline const struct policy_server *
http_layer(const struct policy *policy, const struct policy_server *server, size_t index)
{
    return index == 1 ? &policy->common : server_layer(server, index ? index - 1 : 0);
}

/* 0 if it does not pick the target, and otherwise higher the more specific it is. */
size_t target_selector_rank(const struct target_selector *selector,
                            const struct policy_server *server, const struct target *target);

/* Whether the entry or one of its presets defines that tag. */
bool server_defines_tag(const struct policy_server *server, const char *tag);

/* The settings that hold for calls to one target. */
struct target_rules {
    struct setting settings[SETTING_COUNT];
    bool unlisted; /* denied because no selector matches it */
    bool has_guards;
};

void policy_target_rules(const struct policy_server *server, const struct target *target,
                         struct target_rules *ret);

/* Both log the cause and return a negative errno on failure. */
int policy_read_tree(struct policy *policy, const char *path, const struct tree *root);
int policy_read_tools_file(struct policy *policy, const char *path);

/* Ends with NULL. */
extern const char *const policy_rule_ids[];
