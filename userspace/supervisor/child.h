/* The server that `run` starts. It is forked before we change anything that it would inherit, and
 * waits to be released. */
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "workload/identity.h"

struct child {
    pid_t pid;
    int release_fd;
    int landlock_fd; /* a ruleset for it to enter, or -1 */
    int sandbox_fd;  /* instead, bubblewrap's arguments, or -1 */
    uid_t uid;
    char home[PATH_MAX];
    bool exited;
    int wait_status;
};

/* `user` may be NULL. Logs the cause of a failure. */
int child_fork(struct child *child, char *const *command, const char *user);

/* Where PATH leads, with links left as they are. The caller frees it. NULL if there is none. */
char *child_find_program(const char *name);

/* Who it will be, for matching policy before it runs. */
void child_describe(const struct child *child, char *const *command, struct identity *ret);

int child_release(struct child *child);

/* If it was never released, it ends without running the command. */
void child_free(struct child *child);
