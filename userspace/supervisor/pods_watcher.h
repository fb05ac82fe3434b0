/* The unprivileged process that talks to the API server, and the memory that it writes. */
#pragma once

#include <sys/stat.h>

#include "supervisor/context.h"
#include "workload/atlas.h"

struct watcher {
    const struct kubernetes_options *options;
    struct buf api_url;
    int atlas_fd;
    const struct atlas *atlas;
    int pidfd;       /* -1 while there is no process */
    int lifeline_fd; /* likewise */
    uint64_t started_ns;
    struct stat sent[2]; /* the token and certificates that it has */
};

/* Checks the set-up and makes the atlas. Logs the cause of a failure. Close it in any case. */
int watcher_open(struct watcher *watcher, const struct kubernetes_options *options);
void watcher_close(struct watcher *watcher);

/* Logs the cause of a failure. */
int watcher_start(struct watcher *watcher, const struct supervisor *supervisor);
void watcher_stop(struct watcher *watcher);

/* Passes on the token and certificates if either has changed. Their files may be for root alone. */
void watcher_renew_credentials(struct watcher *watcher);
