/* A cgroup of our own making for a named server, so that the socket programs are attached to
 * nothing that is shared. It lies beneath the server's own, whose limits go on applying. */
#pragma once

#include "base/buf.h"
#include "supervisor/effects_guards.h"

/* All zeroes is none. */
struct cordon {
    struct buf home; /* the directory of the cgroup that the server was in */
    struct buf path;
    struct socket_links links;
    struct buf note; /* the path of a link to it, or empty */
    int lock_fd;     /* valid with `note` */
};

/* Makes the cgroup beneath that of `pid` and attaches to it, but moves nobody. Returns 0 or a
 * negative errno. */
int cordon_open(struct cordon *cordon, struct guards *guards, struct probes *probes, pid_t pid,
                uint32_t number);

/* Leaves a link to it in STATE/cgroups, by which it can be removed if we die. */
void cordon_leave_note(struct cordon *cordon, const char *state_path);

/* Removes those whose gate has died, and returns how many. */
size_t cordons_clear(const char *state_path);

/* Moves the process in if it is at home. Returns 1 if it did, 0 if not, or a negative errno. */
int cordon_admit(const struct cordon *cordon, pid_t pid);
bool cordon_holds(const struct cordon *cordon, pid_t pid);

/* Whether another cgroup lies in it, so that it cannot go yet. */
bool cordon_has_inner(const struct cordon *cordon);

/* Sends everybody home and removes the cgroup. */
void cordon_close(struct cordon *cordon);

/* Adds the directory of the process's cgroup, or with `pid` 0 of the highest that we can see.
 * Returns 0 or a negative errno. */
int cgroup_directory(pid_t pid, struct buf *out);

/* Whether the highest that we can see is the root of them all. */
bool cgroup_root_is_mounted(void);
