#include "supervisor/heirlooms.h"

#include <bpf/bpf.h>
#include <poll.h>
#include <sys/pidfd.h>

#include "gate.skel.h"

#define ID_MARGIN (1U << 20) /* for those that they give out before they are retired */

static void reserve_beyond(int map_fd, size_t limit, __u32 *last)
{
    uint32_t id = 0;

    for (size_t i = 0; i < limit && bpf_map_get_next_key(map_fd, id ? &id : NULL, &id) == 0; i++)
        *last = MAX(*last, id % ID_HOST + ID_MARGIN);
    *last = MAX(*last, ID_MARGIN);
}

void heirlooms_reserve_ids(struct probes *probes, const struct remains *remains)
{
    reserve_beyond(remains->streams_fd, GATE_STREAMS, &probes->bpf->bss->last_stream);
    reserve_beyond(remains->openings_fd, GATE_CONNECTIONS, &probes->bpf->bss->last_connection);
}

static bool get_closed_stream(const struct remains *remains, uint32_t id, struct stream *ret)
{
    return id && bpf_map_lookup_elem(remains->streams_fd, &id, ret) == 0 && ret->awake &&
           ret->closure != CLOSURE_OPEN;
}

/* Returns whether it is new, and so has one user too many. */
static bool add_stream(struct probes *probes, uint32_t id, struct stream stream)
{
    stream.users = 1;
    stream.writers = stream.cleared = stream.rest.len = 0;
    return bpf_map_update_elem(bpf_map__fd(probes->bpf->maps.streams), &id, &stream, BPF_NOEXIST) ==
           0;
}

bool heirlooms_take_process(struct probes *probes, const struct remains *remains, pid_t pid)
{
    AUTO(closep) int pidfd = pidfd_open(pid, 0);
    struct process theirs, ours = { 0 };
    struct stream stream, host;

    if (pidfd < 0 || bpf_map_lookup_elem(remains->processes_fd, &pid, &theirs) < 0)
        return false;
    bool has_stream = get_closed_stream(remains, theirs.stream, &stream);
    bool has_host = get_closed_stream(remains, theirs.host, &host);
    if (!has_stream && !has_host)
        return false;

    bool is_known = probes_get_process(probes, pid, &ours) == 0;
    if (!is_known || (!ours.stream && !ours.host && !ours.root_pid)) {
        bool is_new = has_stream && add_stream(probes, theirs.stream, stream);
        probes_command(probes, COMMAND_FORGET, pid, 0, 0, 0);
        probes_command(probes, COMMAND_ENROL, pid, has_stream ? theirs.stream : 0, theirs.tracked,
                       theirs.root_pid);
        if (is_new)
            probes_command(probes, COMMAND_PUT, theirs.stream, 0, 0, 0);
    }
    if (has_host && !ours.host && add_stream(probes, theirs.host, host) &&
        !probes_command(probes, COMMAND_HOST, pid, theirs.host, 0, 0))
        probes_command(probes, COMMAND_PUT, theirs.host, 0, 0, 0);
    if (poll(&(struct pollfd){ .fd = pidfd, .events = POLLIN }, 1, 0) == 0)
        return true;
    /* Our probes may not have seen it exit, and its pid must not bring a stranger into scope. */
    probes_command(probes, COMMAND_FORGET, pid, 0, 0, 0);
    return false;
}

void heirlooms_take_ssl_calls(struct probes *probes, const struct remains *remains)
{
    const struct bpf_map *threads = probes->bpf->maps.threads;
    struct bpf_map_info info = { 0 };
    uint32_t key = 0, info_len = sizeof(info);

    if (bpf_obj_get_info_by_fd(remains->threads_fd, &info, &info_len) < 0)
        return;
    AUTO(freep) struct ssl_call *theirs = malloc(info.value_size);
    AUTO(freep) struct ssl_call *ours = calloc(1, bpf_map__value_size(threads));
    for (size_t i = 0; theirs && ours && i < info.max_entries &&
                       bpf_map_get_next_key(remains->threads_fd, key ? &key : NULL, &key) == 0;
         i++) {
        if (bpf_map_lookup_elem(remains->threads_fd, &key, theirs) < 0 || !theirs->stack_pointer)
            continue;
        *ours = *theirs;
        bpf_map_update_elem(bpf_map__fd(threads), &key, ours, BPF_NOEXIST);
    }
}

static uint64_t claim_slot(struct probes *probes)
{
    for (size_t i = 0; i < GATE_SLOTS; i++) {
        __u64 ticket = __atomic_add_fetch(&probes->bpf->bss->last_ticket, 1, __ATOMIC_SEQ_CST);
        __u64 free_slot = 0;
        if (__atomic_compare_exchange_n(&probes->holds->slots[SLOT_OF(ticket)].ticket, &free_slot,
                                        ticket, false, __ATOMIC_SEQ_CST, __ATOMIC_RELAXED))
            return ticket;
    }
    return 0;
}

uint64_t heirlooms_take_hold(struct probes *probes, const struct remains *remains,
                             const struct hold *theirs)
{
    struct hold ours = *theirs;
    struct opening opening;

    ours.ticket = claim_slot(probes);
    if (!ours.ticket)
        return 0;
    if (bpf_map_lookup_elem(remains->openings_fd, &ours.stream, &opening) == 0)
        bpf_map_update_elem(bpf_map__fd(probes->bpf->maps.openings), &ours.stream, &opening,
                            BPF_ANY);
    if (ours.is_write)
        probes_command(probes, COMMAND_ADJUST, ours.stream, 0, ours.buffer.len, 0);

    size_t slot = SLOT_OF(ours.ticket);
    ours.flags |= EVENT_HELD | EVENT_INHERITED;
    ours.deadline_ns = 0;
    probes->holds->slots[slot] = ours;
    probes->board->verdicts[slot] = SLOT_WORD(ours.ticket, SLOT_PARKED);
    __atomic_store_n(&probes->holds->slots[slot].deadline_ns, theirs->deadline_ns ?: HOLD_FOREVER,
                     __ATOMIC_SEQ_CST);
    __atomic_store_n(&probes->board->sent[slot], ours.ticket, __ATOMIC_SEQ_CST);
    return ours.ticket;
}

void heirlooms_end_hold(struct probes *probes, uint64_t ticket)
{
    struct hold *hold = &probes->holds->slots[SLOT_OF(ticket)];

    bpf_map_delete_elem(bpf_map__fd(probes->bpf->maps.openings), &hold->stream);
    __atomic_store_n(&hold->deadline_ns, 0, __ATOMIC_SEQ_CST);
    __atomic_store_n(&probes->board->verdicts[SLOT_OF(ticket)], 0, __ATOMIC_SEQ_CST);
    hold->flags = 0;
    __atomic_store_n(&hold->ticket, 0, __ATOMIC_SEQ_CST);
}
