#include "supervisor/targets.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/pidfd.h>

#include "base/clock.h"
#include "base/log.h"
#include "supervisor/detacher.h"
#include "supervisor/site.h"

#define CONTACT_PATIENCE_NS (30 * NS_PER_S) /* many servers may start at once */
#define MAX_CONTACTS 64 /* of one address space; real runtimes make one to three */

/* A first contact: a job while it is pending, then the owner of its probes. */
struct contact {
    struct job job;
    struct supervisor *supervisor;
    struct contact *next;
    pid_t pid;
    uint64_t image;
    struct site site;
    int error;
    uint64_t since_ns;
    bool pending;
    bool stops;   /* the process waits for it */
    bool wanted;  /* since it was asked for early, TLS has come */
    bool retired; /* its address space went while it was pending */
};

struct target {
    pid_t pid;
    int pidfd;
    int dead_man_pipe[2];
    uint64_t image;
    struct contact *contacts;
    size_t contact_count;
    bool is_launcher; /* stopped by itself, and will continue its child when it is continued */
};

static struct target *find(struct supervisor *supervisor, pid_t pid)
{
    return table_get(&supervisor->targets, TABLE_KEY(pid));
}

static void free_contact(struct contact *contact)
{
    struct probes *probes = &contact->supervisor->probes;
    struct site *site = &contact->site;

    probes_forget_site(probes, (struct site_key){ contact->image, site->address });
    probes_forget_site(probes, (struct site_key){ contact->image, site->caller });
    while (site->links.count)
        detacher_add(site->links.fds[--site->links.count]);
    free(contact);
}

static void retire_contacts(struct target *target)
{
    while (target->contacts) {
        struct contact *contact = target->contacts;
        target->contacts = contact->next;
        if (contact->pending)
            contact->retired = true;
        else
            free_contact(contact);
    }
    target->contact_count = 0;
}

static void free_target(struct supervisor *supervisor, struct target *target)
{
    table_remove(&supervisor->targets, TABLE_KEY(target->pid));
    table_remove(&supervisor->resuming, TABLE_KEY(target->pid));
    retire_contacts(target);
    closep(&target->dead_man_pipe[0]);
    closep(&target->dead_man_pipe[1]);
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
    *target =
        (struct target){ .pid = pid, .pidfd = pidfd_open(pid, 0), .dead_man_pipe = { -1, -1 } };
    int r = target->pidfd < 0 ? -errno : table_put(&supervisor->targets, TABLE_KEY(pid), target);
    if (r < 0)
        free_target(supervisor, target);
    return r;
}

int targets_adopt(struct supervisor *supervisor, pid_t pid)
{
    int r = follow(supervisor, pid);
    struct target *target = find(supervisor, pid);

    return r < 0 || target->dead_man_pipe[0] >= 0 ? r : arm_dead_man(target);
}

int targets_pidfd(struct supervisor *supervisor, pid_t pid)
{
    struct target *target = find(supervisor, pid);
    return target ? target->pidfd : -ESRCH;
}

static void run_contact(struct job *job)
{
    struct contact *contact = (struct contact *)job;

    detacher_wait_for_room();
    contact->error = site_attach(&contact->site);
}

static bool is_about_tls(enum contact_kind kind)
{
    return kind == CONTACT_TLS || kind == CONTACT_TLS_EARLY;
}

static void publish_tls(struct probes *probes, const struct contact *contact)
{
    const struct site *site = &contact->site;

    if (site->kind == CONTACT_TLS_EARLY && contact->error == -ENOENT && !contact->wanted)
        return;
    probes_command(probes, COMMAND_TLS, contact->pid, contact->image,
                   contact->error < 0 ? TLS_UNREADABLE : TLS_PROBED, !site->has_witness);
    if (contact->error == -ENOENT && site->why)
        log_warning("cannot follow the TLS library of process %d: %s", contact->pid, site->why);
    else if (contact->error < 0 && contact->error != -ENOENT && contact->error != -ESRCH)
        log_errno(contact->error, "cannot probe the TLS library of process %d", contact->pid);
}

static int publish(struct probes *probes, const struct contact *contact)
{
    const struct site *site = &contact->site;
    struct site_key gate = { contact->image, site->address };
    struct site_key caller = { contact->image, site->caller };

    if (site->kind != CONTACT_READ)
        return probes_add_site_flags(probes, caller,
                                     contact->error < 0 ? SITE_UNPROBED : SITE_CONFIRM);
    if (contact->error < 0)
        return probes_add_site_flags(probes, site->has_gate ? caller : gate, SITE_UNPROBED);
    int r = site->returns ? probes_add_site_flags(probes, caller, SITE_CONFIRM) : 0;
    return r < 0 ? r
                 : probes_add_site_flags(probes, gate,
                                         SITE_GATE | (site->returns ? SITE_RETURNS : 0));
}

static void finish_contact(struct job *job)
{
    struct contact *contact = (struct contact *)job;

    contact->pending = false;
    contact->supervisor->pending_contacts--;
    if (contact->retired) {
        free_contact(contact);
        return;
    }
    if (contact->site.kind == CONTACT_WRITES)
        return;
    if (is_about_tls(contact->site.kind)) {
        publish_tls(&contact->supervisor->probes, contact);
        return;
    }
    int r = publish(&contact->supervisor->probes, contact);
    if (contact->error < 0)
        r = contact->error;
    if (r < 0 && r != -ESRCH && contact->site.kind == CONTACT_READ)
        log_errno(r, "cannot place a probe in process %d, whose calls will not be held",
                  contact->pid);
}

/* Another thread, or this one after a foreign SIGCONT, may have asked first. */
static bool is_provided_for(struct probes *probes, const struct target *target,
                            const struct notice *notice, uint32_t flags)
{
    struct process process;

    /* Contacts about TLS have neither address. */
    for (struct contact *contact = target->contacts; contact; contact = contact->next) {
        if (contact->pending && contact->site.kind != CONTACT_WRITES &&
            contact->site.address == notice->address && contact->site.caller == notice->caller) {
            contact->stops |= notice->stopped;
            contact->wanted |= notice->contact == CONTACT_TLS;
            return true;
        }
    }
    if (is_about_tls(notice->contact))
        return probes_get_process(probes, target->pid, &process) < 0 || process.tls >= TLS_PROBED;
    if ((flags & SITE_RETURNS) || notice->contact != CONTACT_READ)
        return probes_site_flags(probes, (struct site_key){ notice->image, notice->caller }) &
               (SITE_CONFIRM | SITE_UNPROBED);
    return flags & (SITE_GATE | SITE_UNPROBED);
}

static bool begin_contact(struct supervisor *supervisor, struct target *target,
                          const struct notice *notice, bool has_gate)
{
    struct contact *contact =
        target->contact_count < MAX_CONTACTS ? malloc(sizeof(*contact)) : NULL;
    if (!contact)
        return false;
    *contact = (struct contact){
        .job = { .run = run_contact, .finish = finish_contact },
        .supervisor = supervisor,
        .next = target->contacts,
        .pid = target->pid,
        .image = notice->image,
        .site = { .probes = &supervisor->probes,
                  .kind = notice->contact,
                  .tid = (pid_t)notice->tid,
                  .address = notice->address,
                  .caller = notice->caller,
                  .has_gate = has_gate },
        .since_ns = monotonic_ns(),
        .pending = true,
        .stops = notice->stopped,
    };
    target->contacts = contact;
    target->contact_count++;
    supervisor->pending_contacts++;
    worker_submit(supervisor->attacher, &contact->job);
    return true;
}

void targets_note_contact(struct supervisor *supervisor, const struct notice *notice)
{
    pid_t pid = (pid_t)notice->pid;

    /* One that is only audited gets no signal, not even when we leave. */
    int r = notice->stopped || !is_about_tls(notice->contact) ? targets_adopt(supervisor, pid)
                                                              : follow(supervisor, pid);
    if (r < 0) {
        if (r != -ESRCH)
            log_errno(r, "cannot gate process %d", pid);
        if (r != -ESRCH && notice->stopped)
            kill(pid, SIGCONT);
        return;
    }
    struct target *target = find(supervisor, pid);
    uint32_t flags =
        probes_site_flags(&supervisor->probes, (struct site_key){ notice->image, notice->address });
    targets_note_exec(supervisor, pid, notice->image);
    if (notice->stopped)
        targets_resume(supervisor, pid);
    if (is_provided_for(&supervisor->probes, target, notice, flags))
        return;

    /* With no room, the thread goes on, and the probes count its read as escaped. */
    begin_contact(supervisor, target, notice, flags & SITE_GATE);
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

    struct target *target = find(supervisor, pid);
    for (const struct contact *contact = target->contacts; contact; contact = contact->next)
        if (contact->site.kind == CONTACT_WRITES)
            return contact->pending ? -EAGAIN : contact->error;
    struct notice request = { .contact = CONTACT_WRITES, .image = process.image, .tid = pid };
    return begin_contact(supervisor, target, &request, false) ? -EAGAIN : -ENOSPC;
}

void targets_note_exec(struct supervisor *supervisor, pid_t pid, uint64_t image)
{
    struct target *target = find(supervisor, pid);

    if (target && image > target->image) {
        retire_contacts(target);
        target->image = image;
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

/* Not for ever: attaching can hang with a file system, and the read then counts as escaped. */
static bool is_contacting(const struct target *target, uint64_t now_ns)
{
    for (const struct contact *contact = target->contacts; contact; contact = contact->next)
        if (contact->pending && contact->stops && now_ns - contact->since_ns < CONTACT_PATIENCE_NS)
            return true;
    return false;
}

static bool must_stay_stopped(struct supervisor *supervisor, const struct target *target)
{
    uint64_t now_ns = monotonic_ns();

    if (target->is_launcher && supervisor->pending_contacts)
        TABLE_EACH(entry, &supervisor->targets)
            if (is_contacting(entry->value, now_ns))
                return true;
    return is_contacting(target, now_ns);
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

void targets_free(struct supervisor *supervisor)
{
    /* A process that stopped just before the probes were disarmed may not be a target yet. */
    if (supervisor->probes.notices && supervisor->attacher)
        probes_take_notices(&supervisor->probes);
    TABLE_EACH(entry, &supervisor->targets)
        free_target(supervisor, entry->value); /* closing its pipe continues it */
    table_free(&supervisor->targets);
    table_free(&supervisor->resuming);
}
