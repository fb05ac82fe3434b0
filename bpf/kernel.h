/* SPDX-License-Identifier: GPL-2.0 OR Apache-2.0 */
/* The few kernel types that we read. libbpf relocates each field by name when it loads us. */
#pragma once

#include <linux/bpf.h>
#include <linux/types.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#define SIGKILL 9
#define SIGCONT 18
#define SIGSTOP 19
#define STDERR_FILENO 2
#define EBUSY 16
#define ERESTARTSYS 512
#define MSG_PEEK 2
#define AF_UNIX 1
#define AF_INET 2
#define AF_INET6 10
#define SOCK_STREAM 1
#define S_IFMT 0170000
#define S_IFSOCK 0140000
#define S_IFIFO 0010000

#define UNUSED __attribute__((unused))
#define READ_ONCE(x) (*(volatile __typeof__(x) *)&(x))
#define WRITE_ONCE(x, value) (*(volatile __typeof__(x) *)&(x) = (value))

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct inode {
    unsigned short i_mode;
    unsigned long i_ino;
    __u32 i_rdev;
};

struct qstr {
    const unsigned char *name;
};

struct dentry {
    struct dentry *d_parent;
    struct qstr d_name;
    struct inode *d_inode;
};

struct vfsmount {
    struct dentry *mnt_root;
};

struct mount {
    struct mount *mnt_parent;
    struct dentry *mnt_mountpoint;
    struct vfsmount mnt;
    struct mnt_namespace *mnt_ns;
};

struct path {
    struct vfsmount *mnt;
    struct dentry *dentry;
};

struct file {
    struct inode *f_inode;
    struct path f_path;
    unsigned int f_flags;
    unsigned int f_mode;
};

struct linux_binprm {
    struct file *file;
};

struct fdtable {
    unsigned int max_fds;
    struct file **fd;
};

struct files_struct {
    struct fdtable *fdt;
};

struct mm_struct {
    unsigned long arg_start;
    unsigned long arg_end;
    struct file *exe_file;
};

struct upid {
    int nr;
    struct pid_namespace *ns;
};

struct pid {
    unsigned int level;
    struct upid numbers[1];
};

typedef struct {
    int counter;
} atomic_t;

typedef struct {
    unsigned long sig[1];
} sigset_t;

struct sigpending {
    sigset_t signal;
};

struct signal_struct {
    atomic_t live;
    int group_exit_code;
    struct sigpending shared_pending;
};

struct in6_addr {
    __u8 bytes[16];
};

typedef struct {
    struct net *net;
} possible_net_t;

struct sock_common {
    __u32 skc_daddr;
    __u32 skc_rcv_saddr;
    __u16 skc_dport;
    __u16 skc_num;
    unsigned short skc_family;
    possible_net_t skc_net;
    struct in6_addr skc_v6_daddr;
    struct in6_addr skc_v6_rcv_saddr;
};

typedef struct {
    __u32 val;
} kuid_t;

struct cred {
    kuid_t euid;
};

struct sock {
    struct sock_common __sk_common; /* NOLINT(bugprone-reserved-identifier) */
    __u32 sk_max_ack_backlog;
    const struct cred *sk_peer_cred;
};

struct socket {
    short type;
    struct sock *sk;
};

struct socket_alloc {
    struct socket socket;
    struct inode vfs_inode;
};

typedef struct refcount_struct {
    atomic_t refs;
} refcount_t;

struct unix_address {
    refcount_t refcnt;
    int len;
};

struct unix_sock {
    struct unix_address *addr;
};

struct kernfs_node {
    const char *name;
    __u64 id;
};

struct cgroup_subsys_state {
    struct cgroup *cgroup;
    struct cgroup_subsys_state *parent;
};

struct cgroup {
    struct cgroup_subsys_state self;
    struct kernfs_node *kn;
};

struct css_set {
    struct cgroup *dfl_cgrp;
};

struct thread_info {
    __u32 status;
};

struct task_struct {
    struct thread_info thread_info;
    struct mm_struct *mm;
    int pid;
    int tgid;
    struct task_struct *real_parent;
    struct task_struct *group_leader;
    struct pid *thread_pid;
    struct files_struct *files;
    struct css_set *cgroups;
    struct signal_struct *signal;
    struct sigpending pending;
};

#pragma clang attribute pop

/* User-space ABI, so these never move. */
struct user_iovec {
    __u64 base;
    __u64 len;
};

struct user_message {
    __u64 name;
    __u64 name_len;
    __u64 iov;
    __u64 iov_len;
};
