/* One stream, as the judge knows it, and what the judge needs of whoever runs it. */
#pragma once

#include "mcp/conversation.h"
#include "workload/party.h"
#include "workload/placement.h"

struct session {
    struct conversation *conversation;
    struct party party;
    const struct placement *placement; /* the server's, or NULL */
    bool over_http;
    struct awaited_results *awaited; /* see handles.h; NULL until needed */
    struct review *review;           /* see definitions.h; likewise */
    struct result_calls *calls;      /* see result_calls.h; likewise */
};

/* Something for the records other than a decision. */
struct policy_event {
    const char *event;
    const char *kind;
    const char *reason;
    const char *server;
    struct text tool;
    struct text contract_hash;
};

/* The functions may be NULL. A name is of up to 100 lower-case letters, digits and dots. */
struct judge_host {
    void *context;
    /* `session` is NULL if the event is about none. */
    void (*report)(void *context, const struct session *session, const struct policy_event *event);
    /* The files of STATE/pins/. Both return 0 or a negative errno; -ENOENT means that there is no
     * such file, or no state directory. Only a name that ends in ".seen.json" can be saved. */
    int (*load)(void *context, const char *name, struct buf *content);
    int (*save)(void *context, const char *name, struct text content);
    bool runs_calls; /* those that pass reach a server, which answers them */
};

struct moment {
    uint64_t unix_ns;      /* for dates and hours */
    uint64_t monotonic_ns; /* for rates and lifetimes, which a clock jump must not touch */
};
