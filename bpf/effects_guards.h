/* SPDX-License-Identifier: GPL-2.0 OR Apache-2.0 */
/* The entry points that refuse a connection or the use of a file. Not every kernel takes them, so
 * they are loaded only when a policy needs them. They pass all but the members of a domain. */
#pragma once

#include "effects.h"

#define FMODE_WRITE 2

/* Returns whether to let it through. These programs are attached within the scope alone, and Linux
 * 6.1 would not let them ask. */
static __always_inline bool guard_endpoint(const struct bpf_sock_addr *context, struct endpoint *to)
{
    __u32 pid = current_pid();
    struct actor actor;

    to->port = bpf_ntohs(context->user_port);
    to->is_datagram = context->type == SOCK_DGRAM;
    if (!member_of_domain(bpf_map_lookup_elem(&processes, &pid), &actor) ||
        !(actor.terms.enforced & EFFECT_BIT(EFFECT_CONNECT)) || !judge_endpoint(&actor, to))
        return true;
    report_endpoint(actor.domain, EFFECT_UNLISTED | EFFECT_STOPPED, to);
    return false;
}

static __always_inline bool guard_ipv4(const struct bpf_sock_addr *context)
{
    struct endpoint to;

    set_ipv4(to.address, context->user_ip4);
    return guard_endpoint(context, &to);
}

static __always_inline bool guard_ipv6(const struct bpf_sock_addr *context)
{
    struct endpoint to = { .address = { context->user_ip6[0], context->user_ip6[1],
                                        context->user_ip6[2], context->user_ip6[3] } };

    return guard_endpoint(context, &to);
}

SEC("?cgroup/connect4")
int guard_connect4(struct bpf_sock_addr *context)
{
    return guard_ipv4(context);
}

SEC("?cgroup/connect6")
int guard_connect6(struct bpf_sock_addr *context)
{
    return guard_ipv6(context);
}

SEC("?cgroup/sendmsg4")
int guard_sendmsg4(struct bpf_sock_addr *context)
{
    return guard_ipv4(context);
}

SEC("?cgroup/sendmsg6")
int guard_sendmsg6(struct bpf_sock_addr *context)
{
    return guard_ipv6(context);
}

/* An LSM program can attach and never run, so the supervisor opens a file and looks here. */
__u32 file_guards_fire;

/* A hook gets the file that the path led to, so there is no moment at which to swap a link. */
static __noinline bool refuses_file(enum effect_kind kind, __u32 flags, const struct place *place)
{
    struct actor actor;

    if (!current_actor(&actor) || !(actor.terms.enforced & EFFECT_BIT(kind)) ||
        !judge_file(&actor, kind, place))
        return false;
    report_file(actor.domain, kind, flags | EFFECT_UNLISTED | EFFECT_STOPPED, place);
    return true;
}

static __always_inline bool refuses_change(__u64 path, __u32 flags)
{
    struct place place = place_of((struct path *)path);
    return refuses_file(EFFECT_WRITE, flags, &place);
}

/* As a branch, since the verifier cannot bound what clang would compute instead. */
static __always_inline int verdict(bool refused)
{
    int error = -EACCES;

    if (!refused)
        return 0;
    barrier_var(error);
    return error;
}

SEC("?lsm/file_open")
int guard_open(__u64 *arguments)
{
    const struct file *file = (struct file *)arguments[0];
    struct actor actor;

    if (bpf_get_current_pid_tgid() >> 32 == supervisor_tgid)
        file_guards_fire = true;
    if (!current_actor(&actor))
        return 0;
    struct place place = place_of_file(file);
    if (is_exempt(&place))
        return 0;
    bool writes =
        (BPF_CORE_READ(file, f_mode) & FMODE_WRITE) || (BPF_CORE_READ(file, f_flags) & O_TRUNC);
    return verdict((writes && refuses_file(EFFECT_WRITE, 0, &place)) ||
                   ((BPF_CORE_READ(file, f_flags) & O_ACCMODE) != O_WRONLY &&
                    refuses_file(EFFECT_READ, 0, &place)));
}

/* For the hooks whose first argument is the path of what they change. */
#define GUARD_PATH(hook, flags)                                                                    \
    SEC("?lsm/path_" #hook)                                                                        \
    int guard_##hook(__u64 *arguments)                                                             \
    {                                                                                              \
        return verdict(refuses_change(arguments[0], flags));                                       \
    }

GUARD_PATH(mknod, EFFECT_DIRECTORY)
GUARD_PATH(mkdir, EFFECT_DIRECTORY)
GUARD_PATH(symlink, EFFECT_DIRECTORY)
GUARD_PATH(unlink, EFFECT_DIRECTORY)
GUARD_PATH(rmdir, EFFECT_DIRECTORY)
GUARD_PATH(chmod, 0)
GUARD_PATH(chown, 0)

/* Before Linux 6.2 ftruncate() comes here too, also for a memfd. */
SEC("?lsm/path_truncate")
int guard_truncate(__u64 *arguments)
{
    struct place place = place_of((struct path *)arguments[0]);

    return verdict(!is_exempt(&place) && refuses_file(EFFECT_WRITE, 0, &place));
}

/* A new name must not bring a file within reach that was not. */
static __always_inline bool refuses_new_name(__u64 old_dentry, __u64 new_directory)
{
    struct place to = place_of((struct path *)new_directory);
    struct place from = { to.mount, (struct dentry *)old_dentry }; /* never across a mount */
    struct actor actor;

    return refuses_file(EFFECT_WRITE, EFFECT_DIRECTORY, &to) ||
           refuses_file(EFFECT_WRITE, 0, &from) ||
           (current_actor(&actor) && !judge_file(&actor, EFFECT_READ, &to) &&
            refuses_file(EFFECT_READ, 0, &from));
}

SEC("?lsm/path_link")
int guard_link(__u64 *arguments)
{
    return verdict(refuses_new_name(arguments[0], arguments[1]));
}

SEC("?lsm/path_rename")
int guard_rename(__u64 *arguments)
{
    return verdict(refuses_change(arguments[0], EFFECT_DIRECTORY) ||
                   refuses_new_name(arguments[1], arguments[2]));
}
