/* A child process that previews and applies, one request at a time. Previews fork and use state
 * that is for one thread, so they cannot share a process with the server's threads. */
#pragma once

#include <pthread.h>

#include "preview/preview.h"

/* Start with zeroes. */
struct previewer {
    pid_t pid; /* 0 until it is started */
    int fd;
    pthread_mutex_t turn;
};

/* `terms` is a request without its proposal, and with its repository. Call it before any thread is
 * started. Returns 0 or a negative errno. */
int previewer_start(struct previewer *previewer, const struct preview_request *terms);

/* Ends a preview in progress. An apply is finished first. */
void previewer_interrupt(const struct previewer *previewer);
void previewer_stop(struct previewer *previewer);

enum previewer_order {
    PREVIEWER_PROPOSE,
    PREVIEWER_APPLY,
    PREVIEWER_REHEARSE, /* a dry run of an apply */
};

/* `subject` is a proposal, or its id. Adds what preview_add_json() does. For any thread. */
int previewer_ask(struct previewer *previewer, enum previewer_order order, struct text subject,
                  struct buf *outcome);
