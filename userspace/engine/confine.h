/* How our helpers give up their privileges. Call these before any thread is started. Both log the
 * cause of a failure. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#define CREDENTIALS_MAX_GROUPS 256

struct credentials {
    uid_t uid;
    gid_t gid;
    gid_t groups[CREDENTIALS_MAX_GROUPS];
    size_t group_count;
};

/* Becomes a user that owns nothing, where we may, drops every capability, and installs a seccomp
 * filter that leaves no way to run a program, write a file, signal a process or use BPF. */
int confine_engine(void);

/* Becomes that user, and keeps only the means to look up names and to answer. */
int confine_resolver(const struct credentials *credentials);

/* User 0 owns the device files, and could change their modes from a sandbox that it starts. This
 * prevents that. It logs nothing. */
int confine_devices(void);

/* Becomes that user for good. There is no filter, since it has to start sandboxes. */
int confine_previewer(const struct credentials *credentials);

/* Keeps only the means to send SIGCONT. */
int confine_waker(int supervisor_pidfd);
