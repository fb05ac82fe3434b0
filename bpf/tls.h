/* SPDX-License-Identifier: GPL-2.0 OR Apache-2.0 */
/* Follows plaintext through OpenSSL and Go's crypto/tls. A read is held at the function's return
 * instruction, and confirmed where that returns to. */
#pragma once

#include "goroutines.h"
#include "offers.h"

/* Offsets that have not moved since Go 1.0. */
#define GO_INTERFACE_DATA 8
#define GO_CONN_IS_CLIENT 16
#define GO_NETFD_SYSFD 16
#define GO_WRAPPERS 3 /* listeners that wrap a connection embed it first */

static __always_inline struct process *serving_process(void)
{
    __u32 pid = current_pid();
    struct process *process = bpf_map_lookup_elem(&processes, &pid);

    return process && process->host && !process->outside && takes_reads() ? process : NULL;
}

static __always_inline struct connection_key object_key(const struct process *process, __u64 object)
{
    return (struct connection_key){ object, process->host };
}

static __always_inline bool set_tls_state(__u32 pid, __u64 image, enum tls_state state,
                                          bool witness)
{
    struct process *process = bpf_map_lookup_elem(&processes, &pid);
    if (!process || process->image != image)
        return false;

    process->tls_witness |= witness;
    WRITE_ONCE(process->tls, state);
    return true;
}

/* The accepted socket at `fd`, if it carries TLS whose plaintext we do not follow yet. */
static __noinline struct connection *unclaimed_socket(__s32 fd)
{
    struct connection *socket = find_connection(socket_key(inode_of(fd)));
    return socket && socket->kind == CONNECTION_CIPHER && !socket->decrypted ? socket : NULL;
}

/* `socket` may be NULL: the plaintext is gated all the same, with no peer. */
static __noinline struct connection *adopt_object(struct process *process, __u64 object,
                                                  struct connection *socket)
{
    struct connection connection = { .kind = CONNECTION_DECRYPTED,
                                     .fd = -1,
                                     .host = process->host };

    process->tls_witness = true;
    if (socket) {
        socket->decrypted = true;
        connection.socket = socket->socket;
        connection.fd = socket->fd;
        connection.acceptor = socket->acceptor;
        connection.fresh = socket->fresh;
    }
    return add_connection(object_key(process, object), &connection);
}

/* Returns the thread if the read is to be held. */
static __always_inline struct thread *take_plaintext(struct connection *connection,
                                                     const struct process *process,
                                                     struct user_buffer buffer, bool peeked)
{
    note_reader(connection, process, current_pid());
    enum treatment treatment = start_connection_read(connection, process, &buffer, peeked);
    struct thread *thread = treatment == TREAT_PASS ? NULL : find_thread();
    if (!thread)
        return NULL;

    thread->in.event.flags |= peeked ? EVENT_PEEKED : 0;
    if (treatment == TREAT_WATCH) {
        if (!emit_all(&thread->in))
            count_loss(LOSS_READ);
        return NULL;
    }
    thread->fd = is_file(inode_of(connection->fd), &connection->socket) ? connection->fd : -1;
    thread->tid = visible_id(bpf_get_current_task_btf());
    return thread;
}

/* Until it is, a hold waits where it is and does not park. */
static __always_inline bool caller_is_probed(struct process *process, const struct pt_regs *regs,
                                             enum contact_kind kind)
{
    __u64 caller = return_address(regs);
    __u32 flags = site_flags(process->image, caller);

    if (!(flags & (SITE_CONFIRM | SITE_UNPROBED)))
        make_contact(process, &(struct notice){ .contact = kind, .caller = caller });
    return flags & SITE_CONFIRM;
}

/* No probe follows a function's entry, so this waits where it is. */
static __always_inline void hold_plaintext_write(struct connection *connection,
                                                 const struct user_buffer *offered)
{
    struct thread *thread = start_connection_offer(connection, offered);

    if (thread)
        hold_thread(thread, false);
}

/* OpenSSL */

static __always_inline bool is_ssl_client(__u64 object, __u64 cookie)
{
    return cookie >> 8 && (__u32)user_word(object + (cookie >> 8)) == 0;
}

static __always_inline void note_ssl_entry(const struct pt_regs *regs, __u64 cookie)
{
    struct process *process = serving_process();
    __u64 object = C_ARG1(regs);
    if (!process)
        return;

    if (cookie & HOOK_CLOSE) {
        close_connection(object_key(process, object));
        return;
    }
    bool is_client = is_ssl_client(object, cookie);
    if (cookie & HOOK_HELLO) {
        process->tls_witness |= !is_client;
        return;
    }
    struct thread *thread = find_or_add_thread();
    if (!thread)
        return;
    thread->ssl = (struct ssl_call){ is_client ? 0 : object, C_ARG2(regs), (__u32)C_ARG3(regs),
                                     C_ARG4(regs), STACK_POINTER(regs) };

    struct connection *connection = find_connection(object_key(process, object));
    __u32 len = C_ARG3(regs);
    if (!connection || !(cookie & HOOK_WRITE) || (__s32)len <= 0)
        return;
    struct user_buffer offered = { C_ARG2(regs), 0, len };
    hold_plaintext_write(connection, &offered);
    begin_connection_write(connection, offered);
}

static __always_inline void note_ssl_return(const struct pt_regs *regs, __u64 cookie)
{
    struct process *process = serving_process();
    struct thread *thread = process ? find_thread() : NULL;
    if (!process || !thread)
        return;

    struct ssl_call call = thread->ssl;
    __s32 result = (__s32)C_RESULT(regs), fd = thread->cipher_fd - 1;
    thread->ssl.stack_pointer = 0;
    if (result <= 0)
        return;
    if (call.stack_pointer != STACK_POINTER(regs)) {
        struct connection *socket = cookie & HOOK_READ ? unclaimed_socket(fd) : NULL;
        if (socket) {
            socket->fresh = false;
            report_uncovered(current_pid(), process->host, UNCOVERED_TLS_CALL);
        }
        return;
    }
    __u32 len = cookie & HOOK_COUNTS_APART ? user_word(call.count_address) : result;
    if (!call.object || !len)
        return;

    struct user_buffer buffer = { call.buffer, 0, len };
    struct connection *connection = find_connection(object_key(process, call.object));
    if (cookie & HOOK_WRITE) {
        if (!connection)
            return;
        end_connection_offer(connection, &(struct user_buffer){ call.buffer, 0, call.len }, len);
        end_connection_write(connection, &buffer);
        return;
    }
    /* Runtimes decrypt what they have just read, whether or not OpenSSL has the descriptor. */
    struct connection *socket = connection ? NULL : unclaimed_socket(fd);
    if (!connection && (socket || cookie >> 8))
        connection = adopt_object(process, call.object, socket);
    thread = connection ? take_plaintext(connection, process, buffer, cookie & HOOK_PEEKS) : NULL;
    if (thread)
        hold_thread(thread, caller_is_probed(process, regs, CONTACT_CALLER));
}

/* Go */

static __always_inline void note_go_entry(const struct pt_regs *regs, __u64 cookie)
{
    struct process *process = serving_process();
    __u64 object = GO_ARG1(regs);
    if (!process)
        return;

    if (cookie & HOOK_HELLO) {
        process->tls_witness = true;
        object = user_word(object); /* one that was never closed may have had this address */
    }
    if (cookie & (HOOK_HELLO | HOOK_CLOSE)) {
        close_connection(object_key(process, object));
        return;
    }
    /* Write takes all of it, or ends the connection. */
    struct connection *connection = find_connection(object_key(process, object));
    if (!connection)
        return;
    struct user_buffer offered = { GO_ARG2(regs), 0, GO_ARG3(regs) };
    hold_plaintext_write(connection, &offered);
    end_connection_write(connection, &offered);
}

static __always_inline struct connection *adopt_go_object(struct process *process, __u64 object)
{
    struct connection *socket = NULL;
    __u64 inner = object;

    if ((__u8)user_word(object + GO_CONN_IS_CLIENT))
        return NULL;
    for (int depth = 0; depth < GO_WRAPPERS && !socket; depth++) {
        inner = user_word(inner + GO_INTERFACE_DATA);
        __s32 fd = (__s32)user_word(user_word(inner) + GO_NETFD_SYSFD);
        if (fd == -1)
            return NULL; /* closed, with some plaintext left over */
        socket = fd > 0 ? unclaimed_socket(fd) : NULL;
    }
    return adopt_object(process, object, socket);
}

/* The arguments are read from the stack, so a Read that began before we came is held too. */
static __always_inline void note_go_return(const struct pt_regs *regs)
{
    struct process *process = serving_process();
    if (!process || (long)GO_RESULT(regs) <= 0)
        return;

    __u64 object = user_word(GO_SPILLED_ARG(regs, 1));
    struct user_buffer buffer = { user_word(GO_SPILLED_ARG(regs, 2)), 0, GO_RESULT(regs) };
    struct connection *connection = find_connection(object_key(process, object));
    if (!connection)
        connection = adopt_go_object(process, object);
    struct thread *thread = connection ? take_plaintext(connection, process, buffer, false) : NULL;
    if (!thread)
        return;

    hold_goroutine(thread, regs, caller_is_probed(process, regs, CONTACT_GO_CALLER));
}
