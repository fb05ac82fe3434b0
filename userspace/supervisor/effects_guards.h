/* The optional programs that refuse connections and uses of files. Each set is loaded when it is
 * first asked for, and a failure is remembered. Functions return 0 or a negative errno. */
#pragma once

#include "supervisor/probes.h"

#define GUARD_SOCKET_HOOKS 4
#define GUARD_FILE_HOOKS 16

struct guard_set {
    struct gate_bpf *bpf;
    int error;
};

/* All zeroes is nothing loaded. */
struct guards {
    struct guard_set sockets;
    struct guard_set files;
    struct bpf_link *file_links[GUARD_FILE_HOOKS];
};

/* The socket programs on one cgroup. */
struct socket_links {
    struct bpf_link *links[GUARD_SOCKET_HOOKS];
};

/* Attaches the LSM programs, and checks that they run. */
int guards_cover_files(struct guards *guards, struct probes *probes);

int guards_cover_sockets(struct guards *guards, struct probes *probes, int cgroup_fd,
                         struct socket_links *ret);
void socket_links_free(struct socket_links *links);

void guards_free(struct guards *guards);
