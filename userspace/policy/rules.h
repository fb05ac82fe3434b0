/* What a policy is made of. Private to this folder. */
#pragma once

#include "base/arena.h"
#include "mcp/contract.h"
#include "policy/policy.h"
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

/* What can be said for a server and again for a tool. */
enum setting_id {
    SETTING_PERMISSION,
    SETTING_MODE,
    SETTING_UNKNOWN_ARGUMENTS,
    SETTING_ON_VIOLATION,
    SETTING_COUNT,
};

struct setting {
    unsigned value;
    unsigned line; /* 0 for a default */
};

struct tool_rule {
    const char *glob;
    size_t literal_count;
    struct setting settings[SETTING_COUNT];
};

/* Conditions on a process, all of which must hold. */
struct selector {
    unsigned line; /* 0 if the entry has no such key */
    const char *cmdline;
    const char *exe;
    bool has_uid;
    uid_t uid;
};

struct policy_server {
    const char *name;
    unsigned line;
    struct selector match;
    struct selector exclude;
    struct setting settings[SETTING_COUNT]; /* all set, once the policy is loaded */
    struct setting unknown_contract;
    unsigned tools_line; /* 0 if the entry has no `tools` */
    struct tool_rule *tools;
    size_t tool_count;
    bool enforces;
};

struct policy {
    struct arena arena;
    struct digest hash;
    struct mcp_limits limits;
    struct setting mode;
    struct policy_server *servers;
    size_t server_count;
    struct policy_server named_fallback;
    struct policy_server unnamed_fallback;
    bool has_known_contracts; /* --tools was given, though its files may list nothing */
    struct contract_set known_contracts;
};

/* All that the policy says about calls to one tool. */
struct tool_rules {
    struct setting settings[SETTING_COUNT];
    bool unlisted; /* denied because no glob matches it */
};

void policy_tool_rules(const struct policy_server *server, struct text tool,
                       struct tool_rules *ret);

/* Whether `wide` holds for every process that `narrow` holds for, as far as their text shows. */
bool selector_covers(const struct selector *wide, const struct selector *narrow);

/* Both log the cause and return a negative errno on failure. */
int policy_read_tree(struct policy *policy, const char *path, const struct tree *root);
int policy_read_tools_file(struct policy *policy, const char *path);
