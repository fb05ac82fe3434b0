/* SPDX-License-Identifier: GPL-2.0 OR Apache-2.0 */
/* Whether a file or an address is on a domain's list. Files are known by inode and never by name,
 * so it makes no difference which links led to one. */
#pragma once

#include <bpf/bpf_endian.h>

#include "maps.h"

#define MAX_PATH_STEPS 4096

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, GATE_LISTED);
    __type(key, struct listed_file);
    __type(value, __u32); /* a set of EFFECT_BIT() */
} listed_files SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_LPM_TRIE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, GATE_LISTED);
    __type(key, struct destination);
    __type(value, struct reach);
} destinations SEC(".maps");

/* A point on the way from a file to the root of its mount namespace. */
struct place {
    struct mount *mount;
    struct dentry *dentry;
};

static __always_inline struct place place_of(const struct path *path)
{
    void *mount = BPF_CORE_READ(path, mnt);
    return (struct place){ mount - bpf_core_field_offset(struct mount, mnt),
                           BPF_CORE_READ(path, dentry) };
}

static __always_inline struct place place_of_file(const struct file *file)
{
    return place_of(__builtin_preserve_access_index(&file->f_path));
}

static __always_inline bool is_mount_root(const struct place *place)
{
    struct mount *mount = place->mount;
    return place->dentry == BPF_CORE_READ(mount, mnt.mnt_root);
}

/* False at the top. */
static __always_inline bool step_up(struct place *place)
{
    struct mount *mount = place->mount;
    struct dentry *dentry = place->dentry;

    if (!is_mount_root(place)) {
        place->dentry = BPF_CORE_READ(dentry, d_parent);
        return place->dentry != dentry;
    }
    place->dentry = BPF_CORE_READ(mount, mnt_mountpoint);
    place->mount = BPF_CORE_READ(mount, mnt_parent);
    return place->mount != mount;
}

struct file_search {
    struct place place;
    struct listed_file key;
    __u32 wanted;
    __u32 found;
};

static long search_turn(UNUSED __u32 turn, struct file_search *search)
{
    struct dentry *dentry = search->place.dentry;

    search->key.inode = (__u64)BPF_CORE_READ(dentry, d_inode);
    __u32 *granted = bpf_map_lookup_elem(&listed_files, &search->key);
    search->found = granted ? *granted & search->wanted : 0;
    return search->found || !step_up(&search->place);
}

/* Whether it is listed itself, or lies beneath a directory that is. */
static __always_inline bool lists_file(__u32 ruleset, enum effect_kind kind,
                                       const struct place *place)
{
    struct file_search search = { *place, { .ruleset = ruleset }, EFFECT_BIT(kind), false };

    bpf_loop(MAX_PATH_STEPS, search_turn, &search, 0);
    return search.found;
}

/* Aligned, so that it can be handled in words. */
struct endpoint {
    __u32 address[4];
    __u16 port;
    __u16 is_datagram;
};

static __always_inline void set_ipv4(__u32 address[4], __u32 ipv4)
{
    address[0] = address[1] = 0;
    address[2] = bpf_htonl(0xffff);
    address[3] = ipv4;
}

static __always_inline bool is_ipv4(const __u32 address[4])
{
    return !address[0] && !address[1] && address[2] == bpf_htonl(0xffff);
}

static __always_inline struct destination destination_of(const __u32 address[4])
{
    struct destination key = { .prefix_bits = DESTINATION_HEAD_BITS + 128,
                               .space = is_ipv4(address) ? SPACE_IPV4 : SPACE_IPV6 };

    __builtin_memcpy(key.address, address, sizeof(key.address));
    return key;
}

static __always_inline bool is_public(const __u32 address[4])
{
    struct destination key = destination_of(address);
    struct reach *reach = bpf_map_lookup_elem(&destinations, &key);

    if (reach && reach->is_public && reach->ipv4_offset) {
        __u32 ipv4 = 0, inner[4];
        bpf_probe_read_kernel(&ipv4, sizeof(ipv4), (void *)address + reach->ipv4_offset % 16);
        set_ipv4(inner, ipv4);
        key = destination_of(inner);
        reach = bpf_map_lookup_elem(&destinations, &key);
    }
    return reach && reach->is_public;
}

static __always_inline bool lists_port(struct destination *key, __u16 port)
{
    key->port = port;
    if (bpf_map_lookup_elem(&destinations, key))
        return true;
    key->port = 0;
    return bpf_map_lookup_elem(&destinations, key);
}

static __always_inline bool lists_endpoint(__u32 ruleset, const struct endpoint *to)
{
    struct destination key = destination_of(to->address);

    key.ruleset = ruleset;
    if (lists_port(&key, to->port))
        return true;
    key.space = SPACE_PUBLIC;
    return lists_port(&key, to->port) && is_public(to->address);
}
