#include "supervisor/leftovers.h"

#include <errno.h>
#include <poll.h>

#include "base/clock.h"
#include "base/log.h"
#include "supervisor/anchor.h"
#include "supervisor/bpffs.h"
#include "supervisor/effects_cordon.h"
#include "supervisor/remains.h"

#define POLL_MS 50

static bool is_idle(int gate_fd)
{
    AUTO(buf_free) struct buf builds = { 0 };
    bool idle = directory_list(gate_fd, &builds) == 0;
    struct remains remains;

    DIRECTORY_EACH(build, &builds) {
        if (strcmp(build, REMAINS_UNFINISHED) == 0)
            continue;
        if (remains_open(gate_fd, build, &remains) < 0)
            return false;
        idle &= remains_are_idle(&remains);
        remains_close(&remains);
    }
    return idle;
}

void leftovers_survey(int root_fd, const char *own_gate, bool warn)
{
    AUTO(buf_free) struct buf gates = { 0 };
    size_t others = 0;

    directory_list(root_fd, &gates);
    DIRECTORY_EACH(gate, &gates) {
        AUTO(closep) int fd = strcmp(gate, own_gate) == 0 ? -1 : directory_lock(root_fd, gate);
        if (fd >= 0 && anchor_names_pids(gate) && is_idle(fd))
            directory_remove(root_fd, gate);
        else
            others += fd >= 0;
    }
    if (others && warn)
        log_warning("a gate with another scope or --state has ended and left its probes, so its "
                    "closed servers wait; start it again, or run 'callgate cleanup'");
}

static int let_go(int gate_fd, const char *build)
{
    struct remains remains;

    int r = remains_open(gate_fd, build, &remains);
    if (r == -EPROTO)
        return log_error(r, "some probes were pinned by a later callgate, which must remove them");
    if (r < 0)
        return r == -ENOENT || r == -ENOTDIR ? 0 : log_errno(r, "cannot open pinned probes");
    r = remains_let_go(&remains);
    remains_close(&remains);
    return r < 0 ? log_error(r, "some probes hold processes of another pid namespace; run this "
                                "in the gate's own")
                 : r;
}

static int clear_gate(int root_fd, const char *gate, uint64_t until_ns, struct clearance *clearance)
{
    AUTO(buf_free) struct buf builds = { 0 };
    AUTO(closep) int fd = -1;

    while ((fd = directory_lock(root_fd, gate)) == -EWOULDBLOCK && monotonic_ns() < until_ns)
        poll(NULL, 0, POLL_MS);
    clearance->running += fd == -EWOULDBLOCK;
    if (fd == -EWOULDBLOCK || fd == -ENOENT)
        return 0;
    int r = fd < 0 ? fd : directory_list(fd, &builds);
    if (r < 0)
        return log_errno(r, "cannot read the pins of %s", gate);

    DIRECTORY_EACH(build, &builds) {
        r = let_go(fd, build);
        if (r < 0)
            return r;
        clearance->waiting += r;
    }
    r = directory_remove(root_fd, gate);
    clearance->gates += r == 0;
    return r < 0 ? log_errno(r, "cannot remove the pins of %s", gate) : 0;
}

struct clearance leftovers_clear(const char *bpffs, const char *state_path, uint64_t wait_ns)
{
    AUTO(closep) int root_fd = bpffs_open(bpffs, false);
    AUTO(buf_free) struct buf gates = { 0 };
    char state[ANCHOR_STATE_CHARS + 1] = "";
    uint64_t until_ns = monotonic_ns() + wait_ns;
    struct clearance clearance = { 0 };

    int r = root_fd < 0 ? root_fd : directory_list(root_fd, &gates);
    if (r < 0 && r != -ENOENT)
        clearance.failures += log_errno(r, "cannot look for pinned probes in %s", bpffs) < 0;
    if (state_path)
        anchor_name_state(state_path, state);
    DIRECTORY_EACH(gate, &gates)
        if (text_starts_with(text_of(gate), text_of(state)))
            clearance.failures += clear_gate(root_fd, gate, until_ns, &clearance) < 0;
    clearance.cgroups = state_path ? cordons_clear(state_path) : 0;
    return clearance;
}
