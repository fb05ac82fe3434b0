/* Which request each of a session's responses answers. Private to this folder.
 *
 * The client chooses the ids. Where open requests share one and differ, it stands for none. */
#pragma once

#include "policy/guard.h"

#define RESULT_CALLS_MAX 1024        /* of one session, as requests and again as tasks */
#define RESULT_CALLS_MAX_TOTAL 32768 /* of all */
#define RESULT_TRACEPARENT_MAX 56    /* more decides nothing */

enum answer_form {
    ANSWER_UNKNOWN,
    ANSWER_PROTOCOL,   /* such as a list: it is for the client, and holds no tool's output */
    ANSWER_DIRECT,     /* `result` is the call's */
    ANSWER_TASK_STATE, /* `result.result` is, once there is one */
};

struct asked {
    enum answer_form form;
    enum target_kind kind;
    unsigned hints;
    uint64_t serial; /* 0 if several calls are alike */
    uint64_t since_ns;
    uint64_t open;
    char traceparent[RESULT_TRACEPARENT_MAX + 1];
    size_t name_len;
    char name[MCP_MAX_NAME];
};

struct result_calls {
    struct table requests;
    struct table tasks;
    struct buf scratch;
    size_t *total;
    uint64_t unsure_until_ns; /* an open request was dropped, and its id may be in use again */
    bool is_stateless;        /* so its results may ask for input */
};

/* Takes a request that the server will read. `total` counts for all sessions, and outlives them. */
void result_calls_note(struct session *session, size_t *total, const struct envelope *request,
                       const struct target *target, const struct decision *decision,
                       struct moment now);

/* Each gives ANSWER_UNKNOWN if nothing is known. `calls` and the node may be NULL. */
struct asked result_calls_peek(struct result_calls *calls, const struct json_node *id);
struct asked result_calls_close(struct result_calls *calls, const struct json_node *id);
struct asked result_calls_task(struct result_calls *calls, const struct json_node *holder);

/* Returns whether `result` only names a task, and if so remembers the call that it stands for. */
bool result_calls_defer(struct result_calls *calls, const struct asked *asked,
                        const struct json_node *result, struct moment now);

void result_calls_free(struct result_calls *calls);
