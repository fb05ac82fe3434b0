/* Lists this node's pods and then watches them, for as long as its lifeline lasts. */
#pragma once

#include "workload/atlas.h"
#include "workload/selection.h"

struct pod_watch_setup {
    const char *api_url;
    const char *node;
    const struct selection *selection;
    struct atlas *atlas;
    /* Brings credentials, as in kube_client.h. A byte is sent on it when the atlas has changed. */
    int lifeline_fd;
};

/* Returns 0, or -ENOMEM if it cannot start. */
int pod_watch_run(const struct pod_watch_setup *setup);
