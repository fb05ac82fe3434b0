#include "supervisor/rehearsal.h"

#include <errno.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <sys/uio.h>

#include "base/log.h"
#include "supervisor/detacher.h"
#include "supervisor/fitness.h"
#include "supervisor/site.h"

/* Not in a takeover: detaching would wait for a server that spins, and so would our death. */
static int try_uprobe(const struct supervisor *supervisor)
{
    if (supervisor->anchor.inherited || supervisor->predecessors)
        return 0;
    int link = site_try(&supervisor->probes);
    if (link >= 0)
        detacher_add(link);
    return MIN(link, 0);
}

static int try_each_step(struct supervisor *supervisor)
{
    int r = try_uprobe(supervisor);
    if (r < 0)
        return log_errno(r, "cannot enforce: attaching a uprobe failed");

    pid_t engine = supervisor->engine.pid;
    struct iovec byte = { supervisor->exchange->payload + LINK_PAYLOAD_BYTES - 1, 1 };
    AUTO(closep) int pidfd = pidfd_open(engine, 0);
    AUTO(closep) int borrowed = pidfd < 0 ? -1 : pidfd_getfd(pidfd, STDIN_FILENO, 0);
    if (borrowed < 0)
        return log_errno(-errno, "cannot enforce: borrowing a descriptor (pidfd_getfd) failed");
    if (process_vm_writev(engine, &byte, 1, &byte, 1, 0) < 0)
        return log_errno(-errno, "cannot enforce: writing to a process (process_vm_writev) failed");
    if (pidfd_send_signal(pidfd, SIGCONT, NULL, 0) < 0)
        return log_errno(-errno, "cannot enforce: signalling a process failed");
    return 0;
}

int rehearse(struct supervisor *supervisor)
{
    int r = supervisor->rehearsed ? 0 : fitness_check(true);

    if (r == 0 && !supervisor->rehearsed)
        r = try_each_step(supervisor);
    supervisor->rehearsed = r == 0;
    return r < 0 ? -ENOTSUP : 0;
}
