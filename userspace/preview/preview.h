/* Previewed writes: tries a change on a throwaway view of a repository, and lands it later.
 *
 * Everything here blocks, acts as the calling user, starts and reaps children of its own (so
 * SIGCHLD must not be ignored), and is for one thread of a process. Whatever goes wrong is a
 * refusal. */
#pragma once

#include "policy/preview_rules.h"

#define PREVIEW_ID_LEN 32

struct preview_caller {
    const char *name;  /* for the record; may be NULL */
    struct text roles; /* a JSON array of names, as roles_add_held() writes; may be empty */
};

/* A proposal is a unified diff or, if it starts with `[`, a JSON list of operations:
 *
 *     {"op": "write",  "path": P, "content": TEXT}
 *     {"op": "edit",   "path": P, "old": TEXT, "new": TEXT}     `old` must occur exactly once
 *     {"op": "move",   "path": P, "to": P}                      `to` must not exist
 *     {"op": "delete", "path": P}                               a directory with all that is in it
 *     {"op": "mkdir",  "path": P}
 *     {"op": "patch",  "diff": TEXT}
 *
 * Each sees the result of those before it. P is relative to the repository, or absolute and in it.
 */
struct preview_request {
    const struct preview_rules *rules;
    const char *repository; /* NULL: that of the rules */
    struct preview_caller caller;
    struct text proposal;
    int store;         /* from preview_open_store(), or -1 to keep nothing and give no id */
    const char *state; /* or NULL; protected if it lies in the repository */
    /* A server will make the change, not preview_apply(). So the proposal is kept only for review,
     * and an edit that servers carry out in different ways is refused. */
    bool by_server;
};

/* Start with zeroes. */
struct preview_outcome {
    bool allowed;
    /* Static: "preview.*" of the first failure, or NULL. Later checks may not have run, so no
     * exception can name it. */
    const char *rule;
    char id[PREVIEW_ID_LEN + 1]; /* empty if no proposal was kept */
    /* Lines of printable UTF-8, with secrets masked. They name paths and quote the commands'
     * output, so they are for the caller and not for records. */
    struct buf diagnostics;
    const char *summary; /* static, and free of values: the rule in words; NULL if allowed */
    struct buf changes;  /* a JSON array of {"path", "before", "after"}; for preview_is_current() */
};

void preview_outcome_free(struct preview_outcome *outcome);

/* Opens STATE/proposals, making it if need be. Returns the descriptor, or logs the cause and
 * returns a negative errno. */
int preview_open_store(const char *state);

/* Runs every check, and changes nothing in the repository except to undo an apply that crashed. */
void preview_propose(const struct preview_request *request, struct preview_outcome *outcome);

/* Whether the paths in an outcome's `changes` are still as the preview found them. */
bool preview_is_current(const char *path, struct text json);

struct preview_landing {
    int store;
    const char *id;         /* untrusted */
    const char *repository; /* a proposal for any other is unknown; NULL: any */
    bool dry_run;           /* only say whether it would land */
};

/* Lands an approved proposal: once, all or nothing, and only if its files are unchanged. `allowed`
 * says that it landed. A second try is refused as "preview.reused". */
void preview_apply(const struct preview_landing *landing, struct preview_outcome *outcome);

/* Undoes an apply that crashed, as the two above do before anything else. `allowed` says that none
 * is left half done. */
void preview_recover(const char *path, int store, struct preview_outcome *outcome);

/* Adds {"allowed", "rule", "proposal", "diagnostics", "changes"}; `rule` and `proposal` may be
 * null. */
void preview_add_json(struct buf *out, const struct preview_outcome *outcome);
