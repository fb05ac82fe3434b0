/* The operator's policy, merged with the command line. Immutable once loaded. */
#pragma once

#include "base/macro.h"
#include "base/text.h"
#include "mcp/bounds.h"
#include "policy/files.h"
#include "workload/identity.h"
#include "workload/placement.h"

enum mode {
    MODE_UNSET,
    MODE_AUDIT,
    MODE_ENFORCE,
};

/* What `callgate mode` has put in force. It beats everything else. */
enum override {
    OVERRIDE_NONE,
    OVERRIDE_AUDIT,
    OVERRIDE_LOCKDOWN,
};

enum match {
    MATCH_NO,
    MATCH_UNKNOWN, /* it turns on a fact that we lack */
    MATCH_YES,
};

static inline enum match match_both(enum match a, enum match b)
{
    return MIN(a, b);
}

static inline enum match match_either(enum match a, enum match b)
{
    return MAX(a, b);
}

struct policy_options {
    const char *path;               /* --policy, or NULL */
    const char *server;             /* --server, or NULL */
    const char *const *tools_paths; /* --tools */
    size_t tools_path_count;
    const char *const *presets; /* --preset */
    size_t preset_count;
    struct policy_files *files; /* keeps or supplies what is read; may be NULL */
    enum override override;
    enum mode forced_mode; /* --mode */
    enum mode default_mode;
    bool allow_unknown_contracts; /* the default of `unknown_contract` */
};

struct policy;
struct policy_server; /* one entry; lives as long as its policy */

/* Logs the cause and returns a negative errno on failure. */
int policy_load(const struct policy_options *options, struct policy **ret);
void policy_free(struct policy *policy);
DEFINE_AUTO(struct policy *, policy_free)

const char *policy_hash(const struct policy *policy);
enum override policy_override(const struct policy *policy);
bool policy_asks_approval(const struct policy *policy);
const struct mcp_limits *policy_limits(const struct policy *policy);
uint64_t policy_max_hold_ns(const struct policy *policy);

/* The entries that can match, in order. With --server, that one alone, and it matches anything. */
size_t policy_server_count(const struct policy *policy);
const struct policy_server *policy_server_at(const struct policy *policy, size_t index);

/* For a server that no entry matches: contracts only. The entry for one that `run` or --pid
 * `named` takes the file's mode; the other always audits. */
const struct policy_server *policy_fallback(const struct policy *policy, bool named);

const char *policy_server_name(const struct policy_server *server);
bool policy_server_has_match(const struct policy_server *server);
enum match policy_server_match(const struct policy_server *server, const struct identity *process,
                               const struct placement *placement);

/* Whether it matches that process wherever it may run. */
bool policy_server_matches(const struct policy_server *server, const struct identity *process);

/* Whether its `match` or `exclude` asks what only the API server can tell. */
bool policy_server_needs_pod(const struct policy_server *server);

/* The globs of `match`, or NULL. In them `*` is any run of bytes, `?` any one character, and a
 * backslash makes the next byte literal. */
const char *policy_server_cmdline_glob(const struct policy_server *server);
const char *policy_server_exe_glob(const struct policy_server *server);

/* `on_failure: closed`, in an entry that enforces: audit mode stops nothing. */
bool policy_server_fails_closed(const struct policy_server *server);

/* Whether the entry, or any tool of it, is in enforce mode. If not, nothing is ever held. */
bool policy_server_enforces(const struct policy_server *server);
