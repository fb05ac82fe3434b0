/* SPDX-License-Identifier: GPL-2.0 OR Apache-2.0 */
/* What the probes share with user space about effects. A domain is a server with all that it has
 * started; a process inherits its domain, and only the supervisor can give it another. */
#pragma once

#include <linux/types.h>

#define GATE_DOMAINS 4096U
#define GATE_LISTED 65536U /* files, and again destinations, of all domains */
#define DOMAIN_OF(id) ((id) % GATE_DOMAINS)

/* Of allowed effects, and again of refused ones, so that neither can hide the other. */
#define DOMAIN_REPORTS_PER_SECOND 1024U

enum effect_kind {
    EFFECT_EXEC,
    EFFECT_CONNECT,
    EFFECT_READ,
    EFFECT_WRITE,
    EFFECT_KINDS,
};
#define EFFECT_BIT(kind) (1U << (kind))
#define EFFECT_FILE_BITS (EFFECT_BIT(EFFECT_READ) | EFFECT_BIT(EFFECT_WRITE))

enum effect_flags {
    EFFECT_UNLISTED = 1 << 0,
    EFFECT_STOPPED = 1 << 1,
    EFFECT_PRESUMED = 1 << 2, /* EACCES under Landlock, which does not say that it was the cause */
    EFFECT_DATAGRAM = 1 << 3,
    EFFECT_NAMED = 1 << 4,     /* `names` reaches the root */
    EFFECT_DIRECTORY = 1 << 5, /* and starts with the file's directory, not with the file */
};

#define EFFECT_NAME_BYTES 256U
#define EFFECT_PATH_BYTES 1024U

/* Follows an EVENT_EFFECT, whose `stream` is the domain. */
struct effect {
    __u8 kind;
    __u8 flags;
    __u16 port;
    __u32 names_len;
    __u8 address[16];              /* IPv4 as mapped into IPv6 */
    char names[EFFECT_PATH_BYTES]; /* a path's components, the last first, each with its NUL */
};
_Static_assert(sizeof(struct effect) == 1048, "effect layout changed");

/* One word, so that a reload replaces it whole. The sets are of EFFECT_BIT(). */
union terms {
    __u64 word;
    struct {
        __u32 ruleset;   /* in the keys of what is listed */
        __u8 ruled;      /* there is a list */
        __u8 enforced;   /* by our programs */
        __u8 landlocked; /* by Landlock, from the lists that the server was started with */
        __u8 padding;
    };
};

struct domain {
    union terms terms;
    __u64 members;
    __u64 second;     /* in which `reports` were made */
    __u32 reports[2]; /* by EFFECT_UNLISTED */
    __u32 serving;    /* it has had a request; until then it is a launcher, and left alone */
    __u32 padding;
};
_Static_assert(sizeof(struct domain) == 40, "domain layout changed");

/* The supervisor keeps the file open, so its inode's address is not reused. */
struct listed_file {
    __u64 inode;
    __u64 ruleset;
};

enum address_space {
    SPACE_IPV4,
    SPACE_IPV6,
    SPACE_PUBLIC, /* stands for each public address of both */
};

/* The key of a prefix trie, in which all before the address must match in full. */
struct destination {
    __u32 prefix_bits;
    __u32 ruleset;
    __u16 port; /* 0: any */
    __u16 space;
    __u8 address[16];
};
#define DESTINATION_HEAD_BITS 64U

/* Under ruleset 0 the trie says instead which addresses are public. */
struct reach {
    __u8 is_public;
    __u8 ipv4_offset; /* if not 0, the IPv4 address there must be public too */
};
