/* SPDX-License-Identifier: GPL-2.0 OR Apache-2.0 */
/* Which of a connection's bytes are captured or held, be they from a socket or a TLS library. */
#pragma once

#include "contact.h"
#include "endpoints.h"
#include "sniff.h"

#define REQUEST_EDGE_BYTES 2048U
/* A write is captured as it is offered, so that the engine has an answer before the client does.
 * Beyond this much it can wait until it is taken. */
#define WRITE_LEAD_BYTES (1U << 20)

enum treatment {
    TREAT_PASS,
    TREAT_WATCH,
    TREAT_HOLD,
};

/* Only for tracepoints. NULL if there is no room. */
static __noinline struct process *find_or_add_host(__u32 pid)
{
    struct process *process = bpf_map_lookup_elem(&processes, &pid);

    if (!pid) {
        count_loss(LOSS_INVISIBLE);
        return NULL;
    }
    if (!process)
        process = add_process(pid);
    if (!process || process->host)
        return process;

    struct stream host = { .root_pid = process->root_pid, .reader_pid = pid, .awake = true };
    if (process->root_pid) {
        host.plan = settings.named_plan;
        host.closure = settings.named_closure;
    } else {
        enum screening screening = screen_name();
        if (screening != SCREENING_DONE || process->screening == SCREENING_CANDIDATE)
            plan_for_candidate(&host, screening);
        else
            plan_by_default(&host);
    }

    __u32 id = add_stream(&host, ID_HOST);
    if (id && __sync_val_compare_and_swap(&process->host, 0, id) != 0)
        put_stream(id);
    return process;
}

static __always_inline bool host_may_hold(const struct stream *host)
{
    return (host->plan == PLAN_HOLD || host->plan == PLAN_HOLD_AFTER_ANSWER) && may_be_held(host);
}

static __always_inline struct connection *find_connection(struct connection_key key)
{
    return bpf_map_lookup_elem(&connections, &key);
}

static __always_inline struct connection *add_connection(struct connection_key key,
                                                         const struct connection *connection)
{
    bpf_map_update_elem(&connections, &key, connection, BPF_NOEXIST);
    struct connection *added = find_connection(key);
    if (!added) {
        count_loss(LOSS_TABLE_FULL);
        fail_closed(closure_flags(find_stream(connection->host)));
    }
    return added;
}

static __always_inline void close_connection(struct connection_key key)
{
    struct connection *connection = find_connection(key);
    if (!connection)
        return;

    struct event event = { .kind = EVENT_CLOSED, .stream = connection->id };
    bpf_map_delete_elem(&openings, &connection->id);
    if (bpf_map_delete_elem(&connections, &key) == 0 && event.stream &&
        bpf_ringbuf_output(&events, &event, sizeof(event), wakeup_for(&event, 0)))
        count_loss(LOSS_NOTICE);
}

static long sweep_connection(void *map, struct connection_key *key, struct connection *connection,
                             UNUSED void *context)
{
    if (find_stream(connection->host))
        return 0;
    bpf_map_delete_elem(&openings, &connection->id);
    bpf_map_delete_elem(map, key);
    return 0;
}

static __always_inline void take_advice(struct connection *connection)
{
    struct board *shared = singleton(&board);
    if (!shared || !connection->id)
        return;

    struct advice *advice = &shared->advice[ADVICE_OF(connection->id)];
    if (READ_ONCE(advice->connection) != connection->id)
        return;
    __u64 read_from = READ_ONCE(advice->read_from), write_from = READ_ONCE(advice->write_from);
    bool hold = READ_ONCE(advice->hold);
    if (READ_ONCE(advice->connection) != connection->id)
        return;
    connection->read_from = read_from;
    connection->carries_mcp |= hold;
    connection->write_from = write_from;
    if (write_from > connection->captured)
        connection->captured = write_from;
}

/* In two steps, since Linux 6.1 takes no map value from a ring. */
static __always_inline void remember_opening(const struct connection *connection,
                                             const struct opening *opening)
{
    static const struct opening blank;

    bpf_map_update_elem(&openings, &connection->id, &blank, BPF_NOEXIST);
    struct opening *kept = bpf_map_lookup_elem(&openings, &connection->id);
    if (kept)
        bpf_probe_read_kernel(kept, sizeof(*kept), opening);
}

/* Tells the engine whose connection this is, unless it knows. */
static __noinline void announce(struct connection *connection, const struct process *process)
{
    struct board *shared = singleton(&board);
    __u32 era = shared ? READ_ONCE(shared->era) : 0;

    if (connection->id && connection->era == era)
        return;
    if (!connection->id)
        connection->id = ID_CONNECTION | ID_NUMBER(__sync_fetch_and_add(&last_connection, 1));
    struct event *event =
        bpf_ringbuf_reserve(&events, sizeof(struct event) + sizeof(struct opening), 0);
    if (!event)
        return;

    struct opening *opening = (void *)(event + 1);
    *event = (struct event){ .ticket = new_ticket(),
                             .kind = EVENT_OPENED,
                             .stream = connection->id,
                             .pid = connection->reader_pid,
                             .len = sizeof(*opening) };
    __builtin_memset(opening, 0, sizeof(*opening));
    opening->host = process->host;
    opening->acceptor = find_stream(connection->acceptor) ? connection->acceptor : 0;
    opening->root_pid = process->root_pid;
    opening->tls = connection->kind != CONNECTION_PLAIN;
    opening->fresh = connection->fresh;
    struct inode *inode = inode_of(connection->fd);
    if (is_file(inode, &connection->socket))
        describe_socket(inode, opening);
    if (settings.may_hold)
        remember_opening(connection, opening);
    bpf_ringbuf_submit(event, BPF_RB_NO_WAKEUP);
    connection->era = era;
}

/* For a process that is not known to be a server. Returns whether the read is worth capturing. */
static __noinline bool sniff_request(struct stream *host, struct connection *connection,
                                     const struct user_buffer *buffer)
{
    bool dismissed = host->plan == PLAN_DISMISS;
    __u16 first = first_bytes(buffer);

    if (dismissed ? first != ('O' << 8 | 'P') && first != ('"' << 8 | '{') : !host_may_hold(host))
        return !dismissed;
    __u32 sightings = sniff_buffer(buffer, REQUEST_EDGE_BYTES);
    connection->carries_mcp |= (sightings & SAW_MCP) && (sightings & SAW_METHOD);
    if (dismissed && (connection->carries_mcp || (sightings & SAW_EVENTS))) {
        plan_by_default(host);
        host->awake = true;
    }
    return host->plan != PLAN_DISMISS;
}

/* Another process may take a connection over, and the engine must hear of that. */
static __always_inline void note_reader(struct connection *connection,
                                        const struct process *process, __u32 pid)
{
    if (connection->host != process->host)
        connection->era = 0;
    connection->host = process->host;
    connection->reader_pid = pid;
}

/* Unless it passes, leaves the read ready for capture in the current thread. */
static __always_inline enum treatment start_connection_read(struct connection *connection,
                                                            const struct process *process,
                                                            const struct user_buffer *buffer,
                                                            bool peeked)
{
    struct stream *host = find_stream(process->host);
    __u64 position = connection->read_position;

    if (!peeked)
        connection->read_position += buffer->len;
    take_advice(connection);
    if (!host || position + buffer->len <= connection->read_from)
        return TREAT_PASS;
    if (host->plan != PLAN_HOLD && !connection->carries_mcp &&
        !sniff_request(host, connection, buffer))
        return TREAT_PASS;

    announce(connection, process);
    struct thread *thread =
        start_read(buffer, connection->reader_pid, connection->id, closure_flags(host));
    if (!thread)
        return TREAT_PASS;
    thread->in.event.position = position;
    thread->in.event.flags |= connection->kind == CONNECTION_CIPHER ? EVENT_CIPHERTEXT : 0;
    return host_may_hold(host) && (host->plan == PLAN_HOLD || connection->carries_mcp)
               ? TREAT_HOLD
               : TREAT_WATCH;
}

static __always_inline __u64 lead_over_write(const struct connection *connection, __u64 position)
{
    return position > connection->write_position ? position - connection->write_position : 0;
}

/* Captures what is new in `buffer`, which starts at the connection's write position. A write that
 * was taken in part offers the rest again, and so each byte is copied once. */
static __noinline void offer_write(struct connection *connection, const struct user_buffer *buffer)
{
    struct stream *host = find_stream(connection->host);
    __u64 position = connection->write_position;

    take_advice(connection);
    if (!connection->id || !host || connection->captured >= position + buffer->len)
        return;
    if (host->plan == PLAN_DISMISS && !connection->carries_mcp) {
        connection->captured = position + buffer->len;
        return;
    }
    struct thread *thread = find_or_add_thread();
    if (!thread)
        return;

    struct capture *capture = &thread->out;
    capture_start(capture, buffer, EVENT_WROTE, connection->reader_pid, connection->id);
    capture->event.position = position;
    if (!capture_skip(capture, lead_over_write(connection, connection->captured)))
        return;
    emit_all(capture);
    connection->captured = capture->event.position + capture->event.offset;
}

static __always_inline void begin_connection_write(struct connection *connection,
                                                   struct user_buffer offered)
{
    if (offered.len > WRITE_LEAD_BYTES)
        offered.len = WRITE_LEAD_BYTES;
    offer_write(connection, &offered);
}

static __always_inline void end_connection_write(struct connection *connection,
                                                 const struct user_buffer *taken)
{
    offer_write(connection, taken);
    connection->write_position += taken->len;
    if (connection->id && connection->captured < connection->write_position)
        count_loss(LOSS_WRITE);
    if (connection->owes_receipt && connection->captured <= connection->write_position) {
        struct event receipt = { .kind = EVENT_WROTE,
                                 .stream = connection->id,
                                 .position = connection->write_position };
        connection->owes_receipt =
            bpf_ringbuf_output(&events, &receipt, sizeof(receipt), BPF_RB_NO_WAKEUP) != 0;
    }
}
