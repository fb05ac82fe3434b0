/* A task is a container. Its labels say all that we know of it, so it outlives this process. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define TASK_ID_LEN 20 /* hex digits: the time, then random ones, so that ids sort by age */
#define TASK_MAX_IMAGE 255

#define TASK_CONTAINER "callgate-%s" /* its name, from the task's id */
#define TASK_LABEL_OWNER "callgate.owner"
#define TASK_LABEL_ID "callgate.task"
#define TASK_LABEL_IMAGE "callgate.image"
#define TASK_LABEL_NETWORK "callgate.network"
#define TASK_LABEL_CREATED "callgate.created"
#define TASK_LABEL_EXPIRES "callgate.expires"

#define TASK_USER "65532:65532"
/* A task's first process has the commands' user, so that it can kill them without a capability, and
 * another group, so that they can neither trace it nor change its limits. */
#define TASK_WARDEN_USER "65532:65533"
#define TASK_WARDEN_PROCESSES 2 /* a shell and its timer */

struct task {
    char id[TASK_ID_LEN + 1];
    char image[TASK_MAX_IMAGE + 1];
    bool has_network;
    bool is_running;
    uint64_t created_unix_ms;
    uint64_t expires_unix_ms;
};
