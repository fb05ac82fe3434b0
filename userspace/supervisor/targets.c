#include "supervisor/targets.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/pidfd.h>

#include "base/clock.h"
#include "base/log.h"
#include "supervisor/contacts.h"
#include "supervisor/predecessors.h"

struct target {
    pid_t pid;
    int pidfd;
    int dead_man_pipe[2];
    struct contacts contacts;
    bool may_be_stopped;
    bool is_launcher; /* stopped by itself, and will continue its child when it is continued */
};

static struct target *find(struct supervisor *supervisor, pid_t pid)
{
    return table_get(&supervisor->targets, TABLE_KEY(pid));
}

static void close_dead_man(struct target *target)
{
    closep(&target->dead_man_pipe[0]);
    closep(&target->dead_man_pipe[1]);
}

static void free_target(struct supervisor *supervisor, struct target *target)
{
    table_remove(&supervisor->targets, TABLE_KEY(target->pid));
    table_remove(&supervisor->resuming, TABLE_KEY(target->pid));
    contacts_retire(&target->contacts);
    close_dead_man(target);
    closep(&target->pidfd);
    free(target);
}

/* Closing either end of a pipe signals the owner of the other, and however we die, the kernel
 * closes our files. */
static int arm_dead_man(struct target *target)
{
    if (pipe2(target->dead_man_pipe, O_CLOEXEC) < 0)
        return -errno;
    for (int i = 0; i < 2; i++) {
        int end = target->dead_man_pipe[i];
        if (fcntl(end, F_SETOWN, target->pid) < 0 || fcntl(end, F_SETSIG, SIGCONT) < 0 ||
            fcntl(end, F_SETFL, O_ASYNC) < 0)
            return -errno;
    }
    return 0;
}

static void disarm_dead_man(struct target *target)
{
    for (int i = 0; i < 2; i++)
        fcntl(target->dead_man_pipe[i], F_SETFL, 0);
    close_dead_man(target);
}

static bool is_closed_stream(const struct probes *probes, uint32_t id)
{
    struct stream stream;
    return id && probes_get_stream(probes, id, &stream) == 0 && stream.awake &&
           stream.closure != CLOSURE_OPEN;
}

/* A closed server stays stopped if we die. */
static int review(struct supervisor *supervisor, struct target *target)
{
    const struct probes *probes = &supervisor->probes;
    bool is_armed = target->dead_man_pipe[0] >= 0;
    struct process process;

    if (!target->may_be_stopped)
        return 0;
    bool closed =
        probes->charter->anchored && probes_get_process(probes, target->pid, &process) == 0 &&
        (is_closed_stream(probes, process.stream) || is_closed_stream(probes, process.host));
    if (closed && is_armed)
        disarm_dead_man(target);
    return closed || is_armed ? 0 : arm_dead_man(target);
}

void targets_review(struct supervisor *supervisor, pid_t pid)
{
    struct target *target = find(supervisor, pid);

    if (target)
        review(supervisor, target);
}

void targets_review_all(struct supervisor *supervisor)
{
    TABLE_EACH(entry, &supervisor->targets)
        review(supervisor, entry->value);
}

static bool has_exited(const struct target *target)
{
    return poll(&(struct pollfd){ .fd = target->pidfd, .events = POLLIN }, 1, 0) > 0;
}

static int follow(struct supervisor *supervisor, pid_t pid)
{
    struct target *target = find(supervisor, pid);
    if (target && !has_exited(target))
        return 0;
    if (target)
        free_target(supervisor, target);

    target = malloc(sizeof(*target));
    if (!target)
        return -ENOMEM;
    *target = (struct target){
        .pid = pid, .pidfd = pidfd_open(pid, 0), .dead_man_pipe = { -1, -1 }, .contacts.pid = pid
    };
    int r = target->pidfd < 0 ? -errno : table_put(&supervisor->targets, TABLE_KEY(pid), target);
    if (r < 0)
        free_target(supervisor, target);
    return r;
}

int targets_adopt(struct supervisor *supervisor, pid_t pid)
{
    int r = follow(supervisor, pid);
    if (r < 0)
        return r;

    struct target *target = find(supervisor, pid);
    target->may_be_stopped = true;
    return review(supervisor, target);
}

int targets_pidfd(struct supervisor *supervisor, pid_t pid)
{
    struct target *target = find(supervisor, pid);
    return target ? target->pidfd : -ESRCH;
}

void targets_note_contact(struct supervisor *supervisor, const struct notice *notice)
{
    pid_t pid = (pid_t)notice->pid;

    /* One that is only audited gets no signal, not even when we leave. */
    int r =
        notice->stopped || (notice->contact != CONTACT_TLS && notice->contact != CONTACT_TLS_EARLY)
            ? targets_adopt(supervisor, pid)
            : follow(supervisor, pid);
    if (r < 0) {
        if (r != -ESRCH)
            log_errno(r, "cannot gate process %d", pid);
        if (r != -ESRCH && notice->stopped && !notice->closed)
            kill(pid, SIGCONT);
        return;
    }
    targets_note_exec(supervisor, pid, notice->image);
    if (notice->stopped)
        targets_resume(supervisor, pid);
    contacts_note(supervisor, &find(supervisor, pid)->contacts, notice);
}

int targets_pin(struct supervisor *supervisor)
{
    int r = 0;

    TABLE_EACH(entry, &supervisor->targets)
        r = r ?: contacts_pin(&((struct target *)entry->value)->contacts);
    return r;
}

int targets_restore(struct supervisor *supervisor, pid_t pid, uint64_t image, const char *name)
{
    int r = follow(supervisor, pid);
    if (r < 0)
        return r;

    targets_note_exec(supervisor, pid, image);
    return contacts_restore(supervisor, &find(supervisor, pid)->contacts, name);
}

int targets_probe_writes(struct supervisor *supervisor, pid_t pid)
{
    struct process process;

    int r = probes_get_process(&supervisor->probes, pid, &process);
    if (r == 0)
        r = targets_adopt(supervisor, pid);
    if (r < 0)
        return r;
    targets_note_exec(supervisor, pid, process.image);
    probes_command(&supervisor->probes, COMMAND_TRACK, pid, 0, 0, 0);
    return contacts_probe_writes(supervisor, &find(supervisor, pid)->contacts);
}

void targets_note_exec(struct supervisor *supervisor, pid_t pid, uint64_t image)
{
    struct target *target = find(supervisor, pid);

    if (target && image > target->contacts.image) {
        contacts_retire(&target->contacts);
        target->contacts.image = image;
    }
}

void targets_note_exit(struct supervisor *supervisor, pid_t pid)
{
    struct target *target = find(supervisor, pid);

    if (target)
        free_target(supervisor, target);
}

void targets_note_mirror(struct supervisor *supervisor, pid_t pid)
{
    if (targets_adopt(supervisor, pid) < 0) {
        kill(pid, SIGCONT);
        return;
    }
    find(supervisor, pid)->is_launcher = true;
    targets_resume(supervisor, pid);
}

static bool must_stay_stopped(struct supervisor *supervisor, const struct target *target)
{
    uint64_t now_ns = monotonic_ns();

    if (target->is_launcher && supervisor->pending_contacts)
        TABLE_EACH(entry, &supervisor->targets)
            if (contacts_are_awaited(&((struct target *)entry->value)->contacts, now_ns))
                return true;
    return contacts_are_awaited(&target->contacts, now_ns) ||
           predecessors_detain(supervisor, target->pid);
}

void targets_resume(struct supervisor *supervisor, pid_t pid)
{
    struct target *target = find(supervisor, pid);

    if (target && table_put(&supervisor->resuming, TABLE_KEY(pid), target) < 0)
        pidfd_send_signal(target->pidfd, SIGCONT, NULL, 0);
}

void targets_flush(struct supervisor *supervisor)
{
    /* SIGCONT wakes every thread, and one may just have stopped for a first contact. */
    probes_take_notices(&supervisor->probes);
    TABLE_EACH(entry, &supervisor->resuming) {
        struct target *target = entry->value;
        if (must_stay_stopped(supervisor, target))
            continue;
        pidfd_send_signal(target->pidfd, SIGCONT, NULL, 0);
        table_remove(&supervisor->resuming, TABLE_KEY(target->pid));
    }
}

void targets_sweep(struct supervisor *supervisor)
{
    const struct probes *probes = &supervisor->probes;
    uint64_t now_ns = monotonic_ns();

    for (size_t slot = 0; slot < GATE_SLOTS; slot++) {
        const struct hold *hold = &probes->holds->slots[slot];
        uint64_t deadline_ns = __atomic_load_n(&hold->deadline_ns, __ATOMIC_ACQUIRE);
        if (!deadline_ns)
            continue;
        /* An engine can die between answering and asking us to continue the process. */
        uint64_t word = __atomic_load_n(&probes->board->verdicts[slot], __ATOMIC_RELAXED);
        if (deadline_ns < now_ns || SLOT_STATE(word) == SLOT_ANSWERED)
            targets_resume(supervisor, (pid_t)hold->pid);
    }
    if (supervisor->stream_has_gone || probes->board->losses[LOSS_NOTICE])
        probes_command(&supervisor->probes, COMMAND_SWEEP, 0, 0, 0, 0);
    supervisor->stream_has_gone = false;
    if (probes->board->losses[LOSS_NOTICE])
        TABLE_EACH(entry, &supervisor->targets)
            if (has_exited(entry->value))
                free_target(supervisor, entry->value);
}

void targets_let_go(struct supervisor *supervisor)
{
    /* A process that stopped just before we began to leave may not be a target yet. */
    if (supervisor->probes.notices && supervisor->attacher)
        probes_take_notices(&supervisor->probes);
    TABLE_EACH(entry, &supervisor->targets)
        close_dead_man(entry->value);
}

void targets_free(struct supervisor *supervisor)
{
    targets_let_go(supervisor);
    TABLE_EACH(entry, &supervisor->targets)
        free_target(supervisor, entry->value);
    table_free(&supervisor->targets);
    table_free(&supervisor->resuming);
}
