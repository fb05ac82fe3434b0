#include "supervisor/predecessors.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <poll.h>

#include "base/clock.h"
#include "base/directory.h"
#include "base/log.h"
#include "engine/slots.h"
#include "supervisor/contacts.h"
#include "supervisor/heirlooms.h"
#include "supervisor/held.h"
#include "supervisor/spawn.h"
#include "supervisor/targets.h"

#define MAX_PREDECESSORS 8
#define ATTACH_PATIENCE_NS (60 * NS_PER_S)
/* A thread that was stopped between their tracepoint and their gate has yet to reach the gate. */
#define QUIET_NS (5 * NS_PER_S)

/* One of their holds, or a read that they stopped for a first contact. */
struct debt {
    uint64_t their_ticket;
    uint64_t our_ticket; /* 0 until it has one */
    pid_t pid;
    bool paid;
    bool seen; /* in this round */
};

struct predecessor {
    struct remains remains;
    char build[32];
    struct table debts; /* by their ticket */
};

struct predecessors {
    struct predecessor items[MAX_PREDECESSORS];
    size_t count;
    uint64_t busy_ns;
    bool has_news; /* for the engine */
};

#define EACH_PREDECESSOR(one, all)                                                                 \
    for (struct predecessor * (one) = (all) ? (all)->items : NULL;                                 \
         (one) && (one) < (all)->items + (all)->count; (one)++)

static void each_closed_process(struct supervisor *supervisor, const struct remains *remains,
                                void (*visit)(struct supervisor *, pid_t, const struct process *))
{
    struct process theirs;
    pid_t pid = 0;

    for (size_t i = 0; i < GATE_PROCESSES &&
                       bpf_map_get_next_key(remains->processes_fd, pid ? &pid : NULL, &pid) == 0;
         i++)
        if (heirlooms_take_process(&supervisor->probes, remains, pid) && visit &&
            bpf_map_lookup_elem(remains->processes_fd, &pid, &theirs) == 0)
            visit(supervisor, pid, &theirs);
}

static int add(struct supervisor *supervisor, const char *build)
{
    struct predecessors *all = supervisor->predecessors ?: calloc(1, sizeof(*all));

    supervisor->predecessors = all;
    if (!all || all->count == MAX_PREDECESSORS)
        return all ? -E2BIG : -ENOMEM;
    struct predecessor *one = &all->items[all->count];
    int r = remains_open(supervisor->anchor.gate_fd, build, &one->remains);
    if (r < 0)
        return r;
    snprintf(one->build, sizeof(one->build), "%s", build);
    all->count++;
    remains_end_engine(&one->remains);
    heirlooms_reserve_ids(&supervisor->probes, &one->remains);
    return 0;
}

/* A supervisor that died while it was replacing probes leaves these. They are taken afresh. */
static void end_inherited_holds(struct probes *probes)
{
    for (const struct hold *hold = probes->holds->slots; hold < probes->holds->slots + GATE_SLOTS;
         hold++)
        if (hold->ticket && (hold->flags & EVENT_INHERITED))
            heirlooms_end_hold(probes, hold->ticket);
}

int predecessors_find(struct supervisor *supervisor)
{
    struct anchor *anchor = &supervisor->anchor;
    AUTO(buf_free) struct buf builds = { 0 };

    end_inherited_holds(&supervisor->probes);
    directory_remove(anchor->gate_fd, REMAINS_UNFINISHED);
    int r = directory_list(anchor->gate_fd, &builds);
    DIRECTORY_EACH(build, &builds)
        if (r == 0 && strcmp(build, anchor->build) != 0)
            r = add(supervisor, build);
    if (r == -EPROTO)
        return log_error(r, "a later callgate has left its probes pinned; start that one again, or "
                            "run its 'callgate cleanup'");
    if (r < 0)
        return log_errno(r, "cannot take over the pinned probes, which 'callgate cleanup' removes");
    if (!supervisor->predecessors)
        return 0;

    if (!anchor->inherited)
        probes_set_attendance(&supervisor->probes, RETIRED);
    r = probes_attach(&supervisor->probes);
    EACH_PREDECESSOR(one, supervisor->predecessors)
        if (r == 0)
            each_closed_process(supervisor, &one->remains, NULL);
    return r;
}

/* Reads of a socket or pipe get their probes at first contact. TLS and writes have none. */
static void probe_tls(struct supervisor *supervisor, pid_t pid, const struct process *theirs)
{
    struct process ours;

    if (theirs->tls != TLS_UNSEEN && probes_get_process(&supervisor->probes, pid, &ours) == 0)
        targets_note_contact(
            supervisor, &(struct notice){
                            .image = ours.image, .pid = pid, .tid = pid, .contact = CONTACT_TLS });
}

static void probe_writes(struct supervisor *supervisor, const struct remains *remains)
{
    AUTO(buf_free) struct buf names = { 0 };
    struct contact_label label;

    directory_list(remains->directory_fd, &names);
    DIRECTORY_EACH(name, &names)
        if (contact_label_parse(name, &label) && label.kind == CONTACT_WRITES &&
            heirlooms_take_process(&supervisor->probes, remains, label.pid))
            targets_probe_writes(supervisor, label.pid);
}

void predecessors_prepare(struct supervisor *supervisor)
{
    struct pollfd attacher = { .fd = worker_fd(supervisor->attacher), .events = POLLIN };
    uint64_t until_ns = monotonic_ns() + ATTACH_PATIENCE_NS;

    EACH_PREDECESSOR(one, supervisor->predecessors) {
        each_closed_process(supervisor, &one->remains, probe_tls);
        probe_writes(supervisor, &one->remains);
    }
    while (supervisor->predecessors && supervisor->pending_contacts && monotonic_ns() < until_ns)
        if (poll(&attacher, 1, 100) > 0)
            worker_collect(supervisor->attacher);
    EACH_PREDECESSOR(one, supervisor->predecessors)
        heirlooms_take_ssl_calls(&supervisor->probes, &one->remains);
}

static void resume(struct supervisor *supervisor, pid_t pid)
{
    if (targets_adopt(supervisor, pid) == 0)
        targets_resume(supervisor, pid);
}

static bool is_parked(const struct probes *probes, pid_t pid)
{
    for (size_t slot = 0; slot < GATE_SLOTS; slot++) {
        const struct hold *hold = &probes->holds->slots[slot];
        if (__atomic_load_n(&hold->deadline_ns, __ATOMIC_ACQUIRE) && (pid_t)hold->pid == pid &&
            __atomic_load_n(&probes->board->verdicts[slot], __ATOMIC_SEQ_CST) ==
                SLOT_WORD(hold->ticket, SLOT_PARKED))
            return true;
    }
    return false;
}

/* One that our own probes have parked is continued by its verdict. Any sooner, it would spin. */
static void resume_if_stopped(struct supervisor *supervisor, pid_t pid,
                              const struct process *theirs)
{
    if (theirs->tracked && !is_parked(&supervisor->probes, pid))
        resume(supervisor, pid);
}

void predecessors_retire(struct supervisor *supervisor)
{
    EACH_PREDECESSOR(one, supervisor->predecessors) {
        __atomic_store_n(&one->remains.charter->attendance, RETIRED, __ATOMIC_SEQ_CST);
        each_closed_process(supervisor, &one->remains, resume_if_stopped);
        supervisor->predecessors->busy_ns = monotonic_ns();
    }
    predecessors_attend(supervisor);
}

static void pay(struct supervisor *supervisor, struct predecessor *one, struct debt *debt)
{
    slot_answer(&one->remains.verdicts[SLOT_OF(debt->their_ticket)], debt->their_ticket);
    if (debt->our_ticket)
        heirlooms_end_hold(&supervisor->probes, debt->our_ticket);
    debt->our_ticket = 0;
    debt->paid = true;
    resume(supervisor, debt->pid);
    supervisor->predecessors->busy_ns = monotonic_ns();
}

static struct debt *find_or_add_debt(struct predecessor *one, const struct hold *hold)
{
    struct debt *debt = table_get(&one->debts, TABLE_KEY(hold->ticket));

    if (debt)
        return debt;
    debt = malloc(sizeof(*debt));
    if (!debt || table_put(&one->debts, TABLE_KEY(hold->ticket), debt) < 0) {
        free(debt);
        return NULL;
    }
    *debt = (struct debt){ .their_ticket = hold->ticket, .pid = (pid_t)hold->pid };
    return debt;
}

static void consider(struct supervisor *supervisor, struct predecessor *one,
                     const struct hold *hold)
{
    struct probes *probes = &supervisor->probes;
    struct debt *debt = find_or_add_debt(one, hold);
    uint64_t word = one->remains.verdicts[SLOT_OF(hold->ticket)];

    if (!debt)
        return;
    debt->seen = true;
    /* A first contact that we have answered may still pass a gate of theirs. */
    if (debt->paid) {
        if (SLOT_TICKET(word) == hold->ticket && SLOT_STATE(word) != SLOT_ANSWERED)
            pay(supervisor, one, debt);
    } else if (debt->our_ticket) {
        if (SLOT_STATE(probes->board->verdicts[SLOT_OF(debt->our_ticket)]) == SLOT_ANSWERED)
            pay(supervisor, one, debt);
    } else if (!(hold->flags & EVENT_CLOSES) || word == SLOT_WORD(hold->ticket, SLOT_ANSWERED)) {
        pay(supervisor, one, debt);
    } else {
        heirlooms_take_process(probes, &one->remains, debt->pid);
        targets_adopt(supervisor, debt->pid);
        debt->our_ticket = heirlooms_take_hold(probes, &one->remains, hold);
        supervisor->predecessors->has_news = true;
    }
    if (!debt->paid)
        supervisor->predecessors->busy_ns = monotonic_ns();
}

static void settle(struct supervisor *supervisor, struct predecessor *one)
{
    const struct remains *remains = &one->remains;
    struct first_contact contact;
    struct hold hold;
    uint32_t key = 0;

    for (size_t i = 0;
         i < GATE_SLOTS && bpf_map_get_next_key(remains->contacts_fd, key ? &key : NULL, &key) == 0;
         i++)
        if (bpf_map_lookup_elem(remains->contacts_fd, &key, &contact) == 0 && contact.read.ticket)
            consider(supervisor, one, &contact.read);
    for (size_t slot = 0; slot < GATE_SLOTS; slot++)
        if (held_copy(remains->holds, remains->holds->slots[slot].ticket, &hold) == 0 &&
            !(hold.flags & EVENT_INHERITED))
            consider(supervisor, one, &hold);
    /* Its thread has died, so its buffer must not be touched. It is taken again if it comes back.
     */
    TABLE_EACH(entry, &one->debts) {
        struct debt *debt = entry->value;
        if (!debt->seen && !debt->paid) {
            if (debt->our_ticket)
                heirlooms_end_hold(&supervisor->probes, debt->our_ticket);
            free(table_remove(&one->debts, (struct text){ entry->key, entry->key_len }));
        } else {
            debt->seen = false;
        }
    }
}

static void dismiss(struct supervisor *supervisor)
{
    EACH_PREDECESSOR(one, supervisor->predecessors) {
        __atomic_store_n(&one->remains.charter->attendance, DISARMED, __ATOMIC_SEQ_CST);
        int r = remains_remove(supervisor->anchor.gate_fd, one->build);
        if (r < 0)
            log_errno(r, "cannot unpin the probes of an earlier build");
    }
    predecessors_free(supervisor);
}

void predecessors_let_go(struct supervisor *supervisor)
{
    EACH_PREDECESSOR(one, supervisor->predecessors)
        remains_let_go(&one->remains);
    dismiss(supervisor);
}

void predecessors_attend(struct supervisor *supervisor)
{
    struct predecessors *all = supervisor->predecessors;

    if (!all)
        return;
    EACH_PREDECESSOR(one, all)
        settle(supervisor, one);
    if (all->has_news)
        spawn_order(supervisor, &(struct order){ .kind = ORDER_RECALL }, -1, -1);
    all->has_news = false;
    if (monotonic_ns() > all->busy_ns + QUIET_NS)
        dismiss(supervisor);
}

bool predecessors_detain(const struct supervisor *supervisor, pid_t pid)
{
    EACH_PREDECESSOR(one, supervisor->predecessors)
        TABLE_EACH(entry, &one->debts) {
            const struct debt *debt = entry->value;
            if (debt->pid == pid && !debt->paid)
                return true;
        }
    return false;
}

void predecessors_free(struct supervisor *supervisor)
{
    EACH_PREDECESSOR(one, supervisor->predecessors) {
        TABLE_EACH(entry, &one->debts)
            free(entry->value);
        table_free(&one->debts);
        remains_close(&one->remains);
    }
    free(MOVE(supervisor->predecessors));
}
