/* SPDX-License-Identifier: GPL-2.0 OR Apache-2.0 */
/* Keeps the pods that the agent is to leave alone out of scope. They are known by their cgroups'
 * names, which the supervisor can list before those cgroups exist. */
#pragma once

#include "maps.h"
#include "pod_key.h"

#define POD_CGROUP_DEPTH 16
#define SLICE_SUFFIX_LEN 6
/* A name that has a pod's uid and a container's id in it, which only user space takes apart. */
#define JOINED_NAME_LEN (POD_NAME_LEN + 64)

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, GATE_SPARED_PODS);
    __type(key, struct pod_key);
    __type(value, __u8);
} spared_pods SEC(".maps");

/* By the cgroup's id, so that names are read only once. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 2048);
    __type(key, __u64);
    __type(value, struct pod_key);
} pod_of_cgroup SEC(".maps");

char cgroup_name_sink[JOINED_NAME_LEN + 1]; /* written to learn a length, and never read */

/* Whether the kernel's memory has these `len` bytes there, the first of them lowest. */
static __always_inline bool has_bytes(const char *address, __u64 bytes, __u32 len)
{
    __u64 found = 0;

    bpf_probe_read_kernel(&found, len, address);
    return found == bytes;
}

/* Overwrites `key` if the name is a pod's, or may be. */
static __noinline void take_cgroup_name(const char *name, struct pod_key *key)
{
    const __u64 pod = 'p' | 'o' << 8 | 'd' << 16;
    const __u64 slice = '.' | 's' << 8 | 'l' << 16 | 'i' << 24 | (__u64)('c' | 'e' << 8) << 32;
    long len = bpf_probe_read_kernel_str(cgroup_name_sink, sizeof(cgroup_name_sink), name) - 1;

    if (len < 0 || len >= JOINED_NAME_LEN) {
        key->name[0] = '?';
        return;
    }
    if (len > SLICE_SUFFIX_LEN && has_bytes(name + len - SLICE_SUFFIX_LEN, slice, SLICE_SUFFIX_LEN))
        len -= SLICE_SUFFIX_LEN;
    if (len >= POD_NAME_LEN && has_bytes(name + len - POD_NAME_LEN, pod, 3)) {
        bpf_probe_read_kernel(key->name, POD_NAME_LEN, name + len - POD_NAME_LEN);
    } else if (len >= STATIC_POD_NAME_LEN && has_bytes(name + len - STATIC_POD_NAME_LEN, pod, 3)) {
        *key = (struct pod_key){ 0 };
        bpf_probe_read_kernel(key->name, STATIC_POD_NAME_LEN, name + len - STATIC_POD_NAME_LEN);
    }
}

/* Goes upwards, so the outermost pod is the one that is left in the key. */
static __noinline bool in_spared_pod(void)
{
    __u64 id = bpf_get_current_cgroup_id();
    struct pod_key *known = bpf_map_lookup_elem(&pod_of_cgroup, &id);
    if (known)
        return bpf_map_lookup_elem(&spared_pods, known) != NULL;

    struct task_struct *task = bpf_get_current_task_btf();
    struct cgroup *cgroup = BPF_CORE_READ(task, cgroups, dfl_cgrp);
    struct pod_key key = { 0 };

    id = BPF_CORE_READ(cgroup, kn, id); /* it may just have been moved */
    for (int depth = 0; depth < POD_CGROUP_DEPTH && cgroup; depth++) {
        take_cgroup_name(BPF_CORE_READ(cgroup, kn, name), &key);
        cgroup = BPF_CORE_READ(cgroup, self.parent, cgroup);
    }
    if (cgroup)
        key.name[0] = '?';
    bpf_map_update_elem(&pod_of_cgroup, &id, &key, BPF_ANY);
    return bpf_map_lookup_elem(&spared_pods, &key) != NULL;
}
