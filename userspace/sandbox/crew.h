/* The calls in progress, each on a thread of its own. Only one thread may use these functions. */
#pragma once

#include "sandbox/toolbox.h"

#define CREW_MAX_CALLS 32

struct crew_call {
    struct job job;
    int status;    /* 0 or TROUBLE */
    struct buf id; /* of the request, as written */
    bool is_stateless;

    const struct toolbox_tool *tool;
    struct buf arguments;
    struct json_doc doc;
    pthread_t thread;
    int done_fd;
    atomic_bool is_done;
};

/* Copies `arguments`, which may be NULL. NULL if there is no memory. */
struct crew_call *crew_call_new(struct workshop *workshop, const struct json_node *id,
                                const struct json_node *arguments);
void crew_call_free(struct crew_call *call);
DEFINE_AUTO(struct crew_call *, crew_call_free)

/* Start with zeroes and an eventfd, which gets readable as calls finish. */
struct crew {
    int done_fd;
    struct crew_call *calls[CREW_MAX_CALLS];
    size_t count;
};

/* Takes the call over, unless it returns TROUBLE. */
int crew_start(struct crew *crew, const struct toolbox_tool *tool, struct crew_call *call);

/* Cancels the call with that id, or with NULL all of them. */
void crew_cancel(struct crew *crew, const struct json_node *id);

/* Hands over a finished call, or NULL. */
struct crew_call *crew_collect(struct crew *crew);
