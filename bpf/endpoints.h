/* SPDX-License-Identifier: GPL-2.0 OR Apache-2.0 */
/* What the kernel knows about a socket. */
#pragma once

#include <bpf/bpf_endian.h>

#include "scope.h"

/* NULL unless it is a stream socket. */
static __always_inline struct sock *sock_of(struct inode *inode)
{
    if (!is_socket(inode))
        return NULL;
    struct socket *socket = (void *)inode - bpf_core_field_offset(struct socket_alloc, vfs_inode);
    return BPF_CORE_READ(socket, type) == SOCK_STREAM ? BPF_CORE_READ(socket, sk) : NULL;
}

static __always_inline struct unix_address *unix_address_of(struct sock *sock)
{
    return BPF_CORE_READ((struct unix_sock *)sock, addr);
}

/* For a socket whose accept() we did not see. One that was accepted has inherited its listener's
 * backlog, or shares its listener's address; one that connected has done neither. */
static __noinline bool is_accepted(struct inode *inode)
{
    struct sock *sock = sock_of(inode);
    if (!sock)
        return false;

    unsigned family = BPF_CORE_READ(sock, __sk_common.skc_family);
    if (family == AF_UNIX) {
        struct unix_address *address = unix_address_of(sock);
        return address && BPF_CORE_READ(address, refcnt.refs.counter) > 1;
    }
    return (family == AF_INET || family == AF_INET6) && BPF_CORE_READ(sock, sk_max_ack_backlog);
}

static __always_inline void describe_unix(struct sock *sock, struct opening *opening)
{
    struct unix_address *address = unix_address_of(sock);
    __u64 len = BPF_CORE_READ(address, len) - sizeof(short);

    opening->family = SOCKET_UNIX;
    opening->place = (__u64)address;
    opening->uid = BPF_CORE_READ(sock, sk_peer_cred, euid.val);
    barrier_var(len);
    if (len < sizeof(opening->path))
        bpf_probe_read_kernel(opening->path, len,
                              (void *)address + bpf_core_type_size(struct unix_address) +
                                  sizeof(short));
}

static __always_inline void describe_socket(struct inode *inode, struct opening *opening)
{
    struct sock *sock = sock_of(inode);
    struct sock_common *common = (void *)sock;
    unsigned family = sock ? BPF_CORE_READ(common, skc_family) : 0;

    if (family == AF_UNIX) {
        describe_unix(sock, opening);
        return;
    }
    if (family == AF_INET) {
        opening->address[10] = opening->address[11] = 0xff;
        opening->local_address[10] = opening->local_address[11] = 0xff;
        bpf_core_read(opening->address + 12, 4, &common->skc_daddr);
        bpf_core_read(opening->local_address + 12, 4, &common->skc_rcv_saddr);
    } else if (family == AF_INET6 && bpf_core_field_exists(common->skc_v6_daddr)) {
        bpf_core_read(opening->address, 16, &common->skc_v6_daddr);
        bpf_core_read(opening->local_address, 16, &common->skc_v6_rcv_saddr);
    } else {
        return;
    }
    opening->family = SOCKET_IP;
    opening->place = (__u64)BPF_CORE_READ(common, skc_net.net);
    opening->port = bpf_ntohs(BPF_CORE_READ(common, skc_dport));
    opening->local_port = BPF_CORE_READ(common, skc_num);
}
