/* SPDX-License-Identifier: GPL-2.0 OR Apache-2.0 */
/* Follows accepted sockets through their syscalls. A socket that connected is never looked at. */
#pragma once

#include "connections.h"

#define TLS_FIRST_TYPE 0x14
#define TLS_HANDSHAKE 0x16
#define TLS_LAST_TYPE 0x17
#define TLS_MAJOR_VERSION 3

static __always_inline struct connection_key socket_key(struct inode *inode)
{
    struct file_id id = file_id_of(inode);
    return (struct connection_key){ id.inode, id.number };
}

static __always_inline bool starts_tls_record(__u16 bytes)
{
    __u8 type = bytes, version = bytes >> 8;
    return type >= TLS_FIRST_TYPE && type <= TLS_LAST_TYPE &&
           (version == TLS_MAJOR_VERSION || !version);
}

static __always_inline void note_accept(__u32 fd)
{
    __u32 pid = current_pid();

    if (!in_scope(bpf_map_lookup_elem(&processes, &pid)) || !takes_reads() || in_32_bit_syscall())
        return;
    struct inode *inode = inode_of(fd);
    struct process *process = sock_of(inode) ? find_or_add_host(pid) : NULL;
    struct connection_key key = socket_key(inode);
    if (process)
        bpf_map_update_elem(&accepted, &key, &process->host, BPF_ANY);
}

/* A server that is only audited is not stopped for its TLS probes, so they need a head start. */
static __always_inline void note_listen(void)
{
    __u32 pid = current_pid();
    struct process *process = bpf_map_lookup_elem(&processes, &pid);

    if (process && process->root_pid && settings.named_plan == PLAN_WATCH &&
        process->tls == TLS_UNSEEN)
        make_contact(process, &(struct notice){ .contact = CONTACT_TLS_EARLY });
}

/* Others may have it open too, but its reader is done with it. */
static __always_inline void note_close(__u32 fd)
{
    __u32 pid = current_pid();
    struct process *process = bpf_map_lookup_elem(&processes, &pid);
    if (!process || !process->host || in_32_bit_syscall())
        return;

    struct connection_key key = socket_key(inode_of(fd));
    struct connection *connection = find_connection(key);
    if (connection && connection->host == process->host && connection->fd == (__s32)fd)
        close_connection(key);
}

static __noinline struct connection *adopt_socket(struct connection_key *key, __u32 host,
                                                  const struct user_buffer *first_read)
{
    __u32 *acceptor = bpf_map_lookup_elem(&accepted, key);
    struct connection connection = {
        .socket = { key->object, key->owner },
        .host = host,
        .acceptor = acceptor ? *acceptor : 0,
        .fresh = acceptor != NULL,
        .kind = starts_tls_record(first_bytes(first_read)) ? CONNECTION_CIPHER : CONNECTION_PLAIN,
    };

    if (acceptor)
        bpf_map_delete_elem(&accepted, key);
    return add_connection(*key, &connection);
}

/* Returns whether the TLS probes will see, or may yet see, what this socket carries. A process can
 * have OpenSSL loaded and serve with another library; then it answers a hello with no witness. */
static __always_inline bool note_ciphertext(struct connection *connection, struct process *process)
{
    struct stream *host = find_stream(process->host);

    if (process->tls == TLS_UNREADABLE ||
        (process->tls == TLS_PROBED && connection->shook_hands && !process->tls_witness))
        return false;
    if (host && process->tls != TLS_PROBED) {
        struct notice contact = { .contact = CONTACT_TLS, .stopped = host_may_hold(host) };
        contact.closed = contact.stopped && closure_flags(host);
        if ((contact.stopped || process->tls == TLS_UNSEEN) && make_contact(process, &contact))
            __sync_val_compare_and_swap(&process->tls, TLS_UNSEEN, TLS_ASKED);
        connection->fresh &= contact.stopped;
        if (!contact.stopped && connection->has_written)
            report_uncovered(connection->reader_pid, process->host, UNCOVERED_TLS_CALL);
    }
    struct thread *thread = find_or_add_thread();
    if (thread)
        thread->cipher_fd = connection->fd + 1;
    return true;
}

static __noinline enum treatment start_socket_read(__u32 fd, const struct user_buffer *buffer,
                                                   bool peeked)
{
    struct inode *inode = inode_of(fd);
    struct connection_key key = socket_key(inode);
    struct connection *connection = find_connection(key);
    __u32 pid = current_pid();

    if (!connection && !bpf_map_lookup_elem(&accepted, &key) && !is_accepted(inode))
        return TREAT_PASS;
    struct process *process = find_or_add_host(pid);
    if (!connection && process)
        connection = adopt_socket(&key, process->host, buffer);
    if (!connection || !process)
        return TREAT_PASS;

    note_reader(connection, process, pid);
    connection->fd = (__s32)fd;
    if (connection->kind == CONNECTION_CIPHER && note_ciphertext(connection, process))
        return TREAT_PASS;
    return start_connection_read(connection, process, buffer, peeked);
}

/* The server's first word settles what the client's only suggested: TLS may follow a PROXY header,
 * and the middle of an upload may look like TLS. */
static __always_inline void note_first_write(struct connection *connection,
                                             const struct process *process, __u16 bytes)
{
    bool was_cipher = connection->kind == CONNECTION_CIPHER;

    connection->has_written = true;
    if (bytes == (TLS_MAJOR_VERSION << 8 | TLS_HANDSHAKE)) {
        connection->shook_hands = was_cipher && connection->fresh && process->tls == TLS_PROBED;
        connection->kind = CONNECTION_CIPHER;
    } else if (was_cipher && bytes == ('T' << 8 | 'H')) {
        connection->kind = CONNECTION_PLAIN;
        connection->fresh = false;
    }
}

static __always_inline struct connection *written_socket(const struct process *process, __u32 fd)
{
    if (!process->host || process->outside || in_32_bit_syscall())
        return NULL;
    return find_connection(socket_key(inode_of(fd)));
}

static __always_inline void begin_socket_write(const struct process *process,
                                               const struct pt_regs *regs, enum layout layout)
{
    struct connection *connection = written_socket(process, SYSCALL_ARG1(regs));
    if (!connection)
        return;

    struct user_buffer offered = buffer_of(regs, layout, ~0U);
    if (!connection->has_written)
        note_first_write(connection, process, first_bytes(&offered));
    if (connection->kind == CONNECTION_PLAIN)
        begin_connection_write(connection, offered);
}

/* A file that was sent without passing through a buffer. The engine sees a gap. */
static __always_inline void skip_socket_write(__u32 fd, __u64 len)
{
    __u32 pid = current_pid();
    struct process *process = bpf_map_lookup_elem(&processes, &pid);
    struct connection *connection = process ? written_socket(process, fd) : NULL;

    if (connection)
        connection->write_position += len;
}
