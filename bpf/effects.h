/* SPDX-License-Identifier: GPL-2.0 OR Apache-2.0 */
/* What the tracepoints see of a server's effects. Of these they can stop only a new program; the
 * rest is for effects_guards.h. */
#pragma once

#include "effects_report.h"
#include "hold.h"

#define EPERM 1
#define EACCES 13
#define EINVAL 22
#define SOCK_DGRAM 2
#define O_ACCMODE 03
#define O_WRONLY 01
#define O_CREAT 0100
#define O_TRUNC 01000
#define O_PATH 010000000
#define S_IFCHR 0020000
#define MNT_NS_INTERNAL ((struct mnt_namespace *)-EINVAL)
#define DEV_NULL (1 << 20 | 3)

/* User-space ABI: sockaddr_in and sockaddr_in6, as far as we read them. */
struct user_address {
    __u16 family;
    __u16 port;
    __u32 ipv4;
    __u32 ipv6[4];
};

/* Some domain has a `read` list. Until then an open for reading costs nobody a look-up. */
__u32 reads_are_ruled;

/* A process whose effects count, and the terms that it is under at this moment. */
struct actor {
    __u32 domain;
    union terms terms;
};

static __always_inline bool member_of_domain(const struct process *process, struct actor *ret)
{
    ret->domain = process ? process->domain : 0;
    if (!ret->domain || !domain_at(ret->domain)->serving || charter.attendance != ATTENDED)
        return false;
    ret->terms.word = READ_ONCE(domain_at(ret->domain)->terms.word);
    return true;
}

static __always_inline bool actor_of(const struct process *process, struct actor *ret)
{
    return member_of_domain(process, ret) && in_scope(process);
}

static __always_inline bool current_actor(struct actor *ret)
{
    __u32 pid = current_pid();
    return actor_of(bpf_map_lookup_elem(&processes, &pid), ret);
}

/* Both return EFFECT_UNLISTED or 0. */

static __noinline __u32 judge_file(const struct actor *actor, enum effect_kind kind,
                                   const struct place *place)
{
    if (!(actor->terms.ruled & EFFECT_BIT(kind)))
        return 0;
    return lists_file(actor->terms.ruleset, kind, place) ? 0 : EFFECT_UNLISTED;
}

static __noinline __u32 judge_endpoint(const struct actor *actor, const struct endpoint *to)
{
    if (!(actor->terms.ruled & EFFECT_BIT(EFFECT_CONNECT)))
        return 0;
    return lists_endpoint(actor->terms.ruleset, to) ? 0 : EFFECT_UNLISTED;
}

/* On a mount of the kernel's own: a memfd, a pipe reopened through /dev/stdout, or a layer that
 * overlayfs opens in our name once the file above it has been judged. */
static __always_inline bool is_internal(const struct place *place)
{
    struct mount *mount = place->mount;
    return BPF_CORE_READ(mount, mnt_ns) == MNT_NS_INTERNAL;
}

static __always_inline bool is_exempt(const struct place *place)
{
    struct dentry *dentry = place->dentry;
    struct inode *inode = BPF_CORE_READ(dentry, d_inode);

    return is_internal(place) || ((BPF_CORE_READ(inode, i_mode) & S_IFMT) == S_IFCHR &&
                                  BPF_CORE_READ(inode, i_rdev) == DEV_NULL);
}

/* A named process's launchers have done their work once it reads a request. */
static __always_inline void note_request(const struct process *process, __u32 stream_id)
{
    struct domain *domain = domain_at(process->domain);
    struct stream *stream = process->domain && !domain->serving ? find_stream(stream_id) : NULL;

    if (stream && stream->root_pid)
        domain->serving = true;
}

/* The new image is in place and has yet to run. For a script, `file` is by now its interpreter. */
static __always_inline void note_program(const struct process *process,
                                         const struct linux_binprm *program)
{
    struct actor actor;
    if (!actor_of(process, &actor))
        return;

    struct place place = place_of_file(BPF_CORE_READ(program, file));
    __u32 flags = judge_file(&actor, EFFECT_EXEC, &place);
    if (flags && (actor.terms.enforced & EFFECT_BIT(EFFECT_EXEC)) && signal_self(SIGKILL))
        flags |= EFFECT_STOPPED;
    report_file(actor.domain, EFFECT_EXEC, flags, &place);
}

static __noinline void note_open(enum effect_kind kind, long result)
{
    struct actor actor;
    if (!current_actor(&actor) || in_32_bit_syscall())
        return;

    if (result == -EACCES && (actor.terms.landlocked & EFFECT_BIT(kind)))
        report_file(actor.domain, kind, EFFECT_UNLISTED | EFFECT_STOPPED | EFFECT_PRESUMED, NULL);
    struct file *file = result < 0 ? NULL : file_of(result);
    if (!file)
        return;
    struct place place = place_of_file(file);
    if (is_exempt(&place))
        return;
    __u32 flags = judge_file(&actor, kind, &place);
    if (flags || kind == EFFECT_WRITE)
        report_file(actor.domain, kind, flags, &place);
}

static __always_inline void note_open_with(__u64 flags, long result)
{
    bool writes = flags & (O_ACCMODE | O_CREAT | O_TRUNC);

    if ((writes || reads_are_ruled) && !(flags & O_PATH) && (result >= 0 || result == -EACCES))
        note_open(writes ? EFFECT_WRITE : EFFECT_READ, result);
}

static __always_inline bool read_endpoint(__u64 address, struct endpoint *ret)
{
    struct user_address given = { 0 };

    bpf_probe_read_user(&given, __builtin_offsetof(struct user_address, ipv6), (void *)address);
    ret->port = bpf_ntohs(given.port);
    set_ipv4(ret->address, given.ipv4);
    if (given.family != AF_INET6)
        return given.family == AF_INET;
    address += __builtin_offsetof(struct user_address, ipv6);
    return bpf_probe_read_user(ret->address, sizeof(ret->address), (void *)address) == 0;
}

/* After connect(), or a send that may name an address. An attempt counts, whatever came of it. */
static __noinline void note_addressed(const struct pt_regs *regs, long result)
{
    long number = SYSCALL_NUMBER(regs);
    struct endpoint to = { 0 };
    struct actor actor;
    __u64 address = SYSCALL_ARG2(regs), fifth = SYSCALL_ARG5(regs);

    if (number == __NR_sendto)
        address = fifth;
    else if (number == __NR_sendmsg || number == __NR_sendmmsg)
        address = user_word(address);
    else if (number != __NR_connect)
        return;
    if (!address || !current_actor(&actor) || in_32_bit_syscall() || !read_endpoint(address, &to))
        return;
    /* The guard has reported it. */
    if (result == -EPERM && (actor.terms.enforced & EFFECT_BIT(EFFECT_CONNECT)))
        return;

    struct inode *inode = inode_of(SYSCALL_ARG1(regs));
    if (!is_socket(inode))
        return;
    struct socket *socket = (void *)inode - bpf_core_field_offset(struct socket_alloc, vfs_inode);
    to.is_datagram = BPF_CORE_READ(socket, type) == SOCK_DGRAM;
    if (to.is_datagram || number == __NR_connect)
        report_endpoint(actor.domain, judge_endpoint(&actor, &to), &to);
}

/* For any syscall but a write. Returns whether there is no more to it. */
static __always_inline bool note_effect(const struct pt_regs *regs, long number, long result)
{
    __u64 flags = O_WRONLY;

    switch (number) {
    case __NR_connect:
    case __NR_sendmmsg:
        note_addressed(regs, result);
        return number == __NR_connect;
    case __NR_creat:
        break;
    case __NR_open:
        flags = SYSCALL_ARG2(regs);
        barrier_var(flags); /* or clang merges the loads, and with them their relocations */
        break;
    case __NR_openat:
        flags = SYSCALL_ARG3(regs);
        break;
    case __NR_openat2:
        flags = user_word(SYSCALL_ARG3(regs));
        break;
    default:
        return false;
    }
    note_open_with(flags, result);
    return true;
}

/* Takes a process that is in no domain, or in `from`. */
static __always_inline bool join_domain(__u32 pid, __u32 from, __u32 id)
{
    struct process *process = bpf_map_lookup_elem(&processes, &pid) ?: add_process(pid);
    if (!process)
        return false;

    __u32 old = process->domain;
    if (old && old != from)
        return old == id;
    count_member(id, 1);
    bool won = __sync_val_compare_and_swap(&process->domain, old, id) == old;
    count_member(won ? old : id, -1);
    return won;
}
