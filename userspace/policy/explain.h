/* What a policy comes to, for people. All text that is added is safe on a terminal. */
#pragma once

#include "policy/judge.h"

enum explain_kind {
    EXPLAIN_TOOL,
    EXPLAIN_RESOURCE,
    EXPLAIN_PROMPT,
};

struct explain_request {
    const struct policy *policy;
    const struct policy_server *server;
    const struct judge_host *host; /* for pins */
    const char *workload;          /* likewise; may be empty */
    bool mode_is_forced;           /* by --mode */
    uint64_t now_unix_ns;
    enum explain_kind kind;
    struct text name; /* empty for every tool of --tools */
};

/* Returns 0 or -ENOMEM. */
int explain_target(const struct explain_request *request, struct buf *out);

/* Logs a warning for each tool that the entry names in full and --tools lacks. */
void explain_warn_of_unknown_tools(const struct policy *policy, const struct policy_server *server);

/* One line a preset. Logs the cause of a failure. */
int explain_list_presets(struct buf *out);

/* `line` is 0 for a tool of --tools that the entry allows without naming it. */
typedef void explain_grant_fn(void *context, struct text selector, unsigned line);

/* Visits what the entry allows and no key of `used` is a case of. */
void explain_unused_grants(const struct policy *policy, const struct policy_server *server,
                           const struct table *used, explain_grant_fn *visit, void *context);

/* The word in force for `unknown_arguments`. */
const char *explain_unknown_arguments(const struct policy *policy,
                                      const struct policy_server *server, struct text tool);

/* Both return NULL after the last. */
const char *explain_preset_at(const struct policy_server *server, size_t index);
const char *explain_root_at(const struct policy_server *server, size_t index);
