/* Brings in the processes that were there before their domain or its cordon. Later ones inherit
 * both. */
#include <errno.h>
#include <poll.h>
#include <sys/pidfd.h>

#include "supervisor/effects_state.h"

#define MAX_ROUNDS 16

bool members_join(struct probes *probes, pid_t pid, uint32_t from, uint32_t domain)
{
    AUTO(closep) int pidfd = pidfd_open(pid, 0);

    if (pidfd < 0 || !probes_command(probes, COMMAND_JOIN, pid, from, domain, 0))
        return false;
    if (poll(&(struct pollfd){ .fd = pidfd, .events = POLLIN }, 1, 0) == 0)
        return true;
    /* The probes may not have seen it exit, and its pid must not confine a stranger. */
    probes_command(probes, COMMAND_FORGET, pid, 0, 0, 0);
    return false;
}

static bool is_member(const struct probes *probes, pid_t pid, uint32_t domain)
{
    struct process process;
    return probes_get_process(probes, pid, &process) == 0 && process.domain == domain;
}

static bool gather_children(struct probes *probes, uint32_t from, uint32_t domain)
{
    AUTO(closedirp) DIR *proc = opendir("/proc");
    bool found = false;

    for (struct dirent *entry; proc && (entry = readdir(proc));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        struct identity identity;

        if (pid > 0 && pid != getpid() && identity_read_stat(pid, &identity) == 0 &&
            is_member(probes, identity.parent_pid, domain) && !is_member(probes, pid, domain))
            found |= members_join(probes, pid, from, domain);
    }
    return found;
}

void members_gather_descendants(struct probes *probes, uint32_t from, uint32_t domain)
{
    for (int round = 0; round < MAX_ROUNDS && gather_children(probes, from, domain); round++)
        continue;
}

int members_enclose(struct probes *probes, const struct confinement *confinement)
{
    /* One that forks before it is moved leaves a child for the next round. */
    for (int round = 0; round < MAX_ROUNDS; round++) {
        int moved = 0;
        pid_t pid = 0;

        for (size_t seen = 0; seen < GATE_PROCESSES && probes_next_process(probes, &pid); seen++) {
            int r = is_member(probes, pid, confinement->id)
                        ? cordon_admit(&confinement->cordon, pid)
                        : 0;
            if (r < 0)
                return r;
            moved += r;
        }
        if (moved == 0)
            return 0;
    }
    return -EAGAIN;
}
