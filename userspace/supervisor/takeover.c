#include "supervisor/takeover.h"

#include <bpf/bpf.h>
#include <errno.h>

#include "base/clock.h"
#include "base/directory.h"
#include "base/log.h"
#include "engine/closure.h"
#include "gate.skel.h"
#include "supervisor/anchor.h"
#include "supervisor/contacts.h"
#include "supervisor/effects_cordon.h"
#include "supervisor/predecessors.h"
#include "supervisor/remains.h"
#include "supervisor/targets.h"

static void empty_map(const struct bpf_map *map)
{
    union {
        struct listed_file file;
        struct destination destination;
    } key;

    for (size_t i = 0; i < GATE_LISTED && bpf_map_get_next_key(bpf_map__fd(map), NULL, &key) == 0;
         i++)
        bpf_map_delete_elem(bpf_map__fd(map), &key);
}

/* Their guards were not pinned, so each server's lists are put in force afresh. */
static void forget_effects(struct probes *probes)
{
    probes_command(probes, COMMAND_RELEASE, 0, 0, 0, 0);
    empty_map(probes->bpf->maps.listed_files);
    empty_map(probes->bpf->maps.destinations);
    probes->bpf->bss->file_guards_fire = false;
}

static int restore_contact(struct supervisor *supervisor, const char *name)
{
    struct contact_label label;
    struct process process;

    if (!contact_label_parse(name, &label))
        return 0;
    int r = probes_get_process(&supervisor->probes, label.pid, &process) == 0 &&
                    process.image == label.image
                ? targets_restore(supervisor, label.pid, label.image, name)
                : -ESRCH;
    if (r == 0 && label.kind != CONTACT_TLS && label.kind != CONTACT_TLS_EARLY)
        r = targets_adopt(supervisor, label.pid);
    if (r != -ESRCH)
        return r;
    probes_forget_site(&supervisor->probes, (struct site_key){ label.image, label.address });
    probes_forget_site(&supervisor->probes, (struct site_key){ label.image, label.caller });
    return directory_remove(supervisor->anchor.build_fd, name);
}

static int restore_contacts(struct supervisor *supervisor)
{
    AUTO(buf_free) struct buf names = { 0 };

    directory_remove(supervisor->anchor.build_fd, REMAINS_UNFINISHED);
    int r = directory_list(supervisor->anchor.build_fd, &names);
    DIRECTORY_EACH(name, &names)
        r = r ?: restore_contact(supervisor, name);
    return r;
}

static int inherit(struct supervisor *supervisor)
{
    struct remains remains;

    int r = remains_open(supervisor->anchor.gate_fd, supervisor->anchor.build, &remains);
    if (r < 0)
        return r;
    remains_end_engine(&remains);
    remains_close(&remains);
    forget_effects(&supervisor->probes);
    probes_command(&supervisor->probes, COMMAND_SWEEP, 0, 0, 0, 0);
    return restore_contacts(supervisor);
}

int takeover_begin(struct supervisor *supervisor)
{
    int r = supervisor->anchor.inherited ? inherit(supervisor) : 0;

    if (r < 0)
        return log_errno(r, "cannot take over the pinned probes, which 'callgate cleanup' removes");
    if (supervisor->options->state_path)
        cordons_clear(supervisor->options->state_path);
    return supervisor->anchor.gate_fd < 0 ? 0 : predecessors_find(supervisor);
}

/* Their notices may have died with the supervisor that took them. */
static void repeat_first_contacts(struct supervisor *supervisor)
{
    int map = bpf_map__fd(supervisor->probes.bpf->maps.contacts);
    struct first_contact contact;
    struct process process;
    uint32_t key = 0;

    for (size_t i = 0; i < GATE_SLOTS && bpf_map_get_next_key(map, key ? &key : NULL, &key) == 0;
         i++) {
        if (bpf_map_lookup_elem(map, &key, &contact) < 0 || !contact.read.ticket ||
            probes_get_process(&supervisor->probes, (pid_t)contact.read.pid, &process) < 0)
            continue;
        targets_note_contact(supervisor,
                             &(struct notice){
                                 .image = contact.image,
                                 .address = contact.address,
                                 .caller = contact.caller,
                                 .pid = contact.read.pid,
                                 .tid = process.leader_gone ? contact.read.tid : contact.read.pid,
                                 .stopped = true,
                                 .closed = (contact.read.flags & EVENT_CLOSES) != 0,
                             });
    }
}

static bool has_hold(const struct probes *probes, pid_t pid)
{
    for (const struct hold *hold = probes->holds->slots; hold < probes->holds->slots + GATE_SLOTS;
         hold++)
        if (hold->deadline_ns && (pid_t)hold->pid == pid)
            return true;
    return false;
}

static void repeat_tls_contacts(struct supervisor *supervisor)
{
    struct probes *probes = &supervisor->probes;
    struct process process;
    struct stream host;
    pid_t pid = 0;

    for (size_t i = 0; i < GATE_PROCESSES && probes_next_process(probes, &pid); i++) {
        if (probes_get_process(probes, pid, &process) < 0 || process.tls == TLS_UNSEEN ||
            probes_get_stream(probes, process.host, &host) < 0)
            continue;
        bool may_be_stopped = (host.plan == PLAN_HOLD || host.plan == PLAN_HOLD_AFTER_ANSWER) &&
                              (process.tls == TLS_ASKED || !has_hold(probes, pid));
        targets_note_contact(supervisor,
                             &(struct notice){ .image = process.image,
                                               .pid = pid,
                                               .tid = pid,
                                               .contact = CONTACT_TLS,
                                               .stopped = may_be_stopped,
                                               .closed = host.closure != CLOSURE_OPEN });
    }
}

static void adopt_held(struct supervisor *supervisor)
{
    for (size_t slot = 0; slot < GATE_SLOTS; slot++) {
        const struct hold *hold = &supervisor->probes.holds->slots[slot];
        if (__atomic_load_n(&hold->deadline_ns, __ATOMIC_ACQUIRE))
            targets_adopt(supervisor, (pid_t)hold->pid);
    }
}

int takeover_finish(struct supervisor *supervisor)
{
    bool closed = closure_is_possible(supervisor->rulebook.policy);

    int r = closed ? anchor_drop(supervisor) : 0;
    if (r < 0)
        return r;
    if (supervisor->anchor.inherited) {
        probes_take_notices(&supervisor->probes);
        adopt_held(supervisor);
        repeat_first_contacts(supervisor);
        repeat_tls_contacts(supervisor);
    }
    predecessors_prepare(supervisor);
    probes_set_attendance(&supervisor->probes, ATTENDED);
    predecessors_retire(supervisor);
    if (!closed)
        anchor_weigh(supervisor);
    supervisor->exchange->attended_ns = monotonic_ns();
    return 0;
}

static bool has_anything_to_guard(struct supervisor *supervisor)
{
    const struct supervisor_options *options = supervisor->options;
    pid_t pid = 0;

    if (options->command)
        return !supervisor->child.exited;
    return options->all || options->cgroup_count || probes_next_process(&supervisor->probes, &pid);
}

void takeover_leave(struct supervisor *supervisor)
{
    struct anchor *anchor = &supervisor->anchor;
    bool has_served = supervisor->exchange && supervisor->exchange->attended_ns;

    /* A start that fails leaves them as it found them. */
    anchor->stays = anchor_is_down(supervisor) &&
                    (has_served ? has_anything_to_guard(supervisor) : anchor->inherited);
    if (!anchor->stays) {
        probes_set_attendance(&supervisor->probes, DISARMED);
        anchor_weigh(supervisor);
        if (has_served)
            predecessors_let_go(supervisor);
    } else if (has_served) {
        probes_set_attendance(&supervisor->probes, UNATTENDED);
        log_info("closed servers now wait for the next agent; 'callgate cleanup' lets them go");
    }
}
