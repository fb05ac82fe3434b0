/* SPDX-License-Identifier: GPL-2.0 OR Apache-2.0 */
/* What the probes share with user space. Process and thread ids are those of the agent's own pid
 * namespace. docs/design.md explains the protocol. */
#pragma once

#include <linux/types.h>

#include "domain.h"

#define GATE_RING_BYTES (8U << 20)
#define GATE_CHUNK_BYTES 16384U
#define GATE_SLOTS 1024U
#define GATE_STREAMS 8192U
#define GATE_PROCESSES 16384U
#define GATE_CONNECTIONS 65536U
#define GATE_NEEDLES 32U
#define GATE_ADVICE 4096U

/* An id's top bits say what it names. A host is the stream that stands for all the connections of
 * one process; it has a plan, but no bytes of its own. */
#define ID_HOST (1U << 30)
#define ID_CONNECTION (1U << 31)
#define ID_NUMBER(count) ((count) % (ID_HOST - 1) + 1)

/* A closed hold that cannot park spins this much longer than an open one, and then kills. */
#define GATE_SPIN_GRACE_NS 30000000000ULL

/* The engine's side: the event ring and `struct board`. */

enum event_kind {
    EVENT_READ,
    EVENT_WROTE,     /* with no bytes, it says that all before `position` has gone */
    EVENT_CLOSED,    /* the stream's last process has exited, or the connection was closed */
    EVENT_UNCOVERED, /* `flags` is an enum uncovered, and `position` the stream's root_pid */
    EVENT_OFFERED,   /* a write that is held before it is made */
    EVENT_OPENED,    /* a struct opening follows; sent before a connection's first read */
    EVENT_EFFECT,    /* a struct effect follows, and `stream` is a domain */
};

enum event_flags {
    EVENT_HELD = 1 << 0,
    EVENT_PEEKED = 1 << 1,     /* MSG_PEEK: the same bytes will be read again */
    EVENT_OVERTAKING = 1 << 2, /* a write was under way, whose event may follow this one */
    EVENT_CIPHERTEXT = 1 << 3, /* TLS, of which we will never see the plaintext */
    EVENT_UNOFFERED = 1 << 4,  /* a write to stdout that should have been held, and was not */
    EVENT_MID_LINE = 1 << 5,   /* what goes before these bytes on stdout does not end in LF */
    EVENT_CLOSES = 1 << 6,     /* on_failure may be closed: its hold does not expire */
    EVENT_KILLS = 1 << 7,      /* it is, and this is a server: rather dead than unjudged */
    EVENT_INHERITED = 1 << 8,  /* another build's probes hold it */
};

enum uncovered {
    UNCOVERED_SYSCALL, /* splice and the like: the bytes never pass through a buffer we know */
    UNCOVERED_IO_URING,
    UNCOVERED_32_BIT,
    UNCOVERED_SITE,     /* no probe can be placed after this read */
    UNCOVERED_OUTPUT,   /* stdout is written by splice, io_uring or the like */
    UNCOVERED_SOCKET,   /* a connection is read by splice, io_uring or the like */
    UNCOVERED_TLS_CALL, /* a read of plaintext began before its probes were there */
    UNCOVERED_KINDS,
};

/* One read or write is one or more chunks. `len` bytes follow the header. */
struct event {
    __u64 ticket; /* names the read or write, and a hold's slot */
    __u64 time_ns;
    __u64 position; /* how many bytes came before; for a read of stdin, the reader's image */
    __u32 stream;
    __u32 pid;
    __u32 total_len;
    __u32 offset;
    __u32 len;
    __u32 losses; /* so far, on this stream and in this direction */
    __u32 kind;
    __u32 flags;
};
_Static_assert(sizeof(struct event) == 56, "event layout changed");

enum socket_family {
    SOCKET_UNKNOWN,
    SOCKET_IP,
    SOCKET_UNIX,
};

struct opening {
    __u64 place; /* with the port, names the listener */
    __u8 address[16];
    __u8 local_address[16];
    __u32 host;
    __u32 acceptor; /* the host that accepted it, or 0 */
    __u32 root_pid; /* as in struct stream */
    __u32 uid;
    __u16 port;
    __u16 local_port;
    __u8 family;
    __u8 tls;
    __u8 fresh; /* we have seen it from its first byte */
    __u8 padding;
    char path[112];
};

/* A verdict word is a ticket and one of these, so that a late answer cannot reach a later hold. */
enum slot_state {
    SLOT_WAITING,
    SLOT_PARKING,
    SLOT_PARKED, /* whoever answers now must also have the process continued */
    SLOT_ANSWERED,
};
#define SLOT_WORD(ticket, state) ((__u64)(ticket) << 2 | (state))
#define SLOT_TICKET(word) ((word) >> 2)
#define SLOT_STATE(word) ((word) % 4)
#define SLOT_OF(ticket) ((ticket) % GATE_SLOTS)

enum loss {
    LOSS_READ,         /* not captured */
    LOSS_WRITE,        /* not captured */
    LOSS_UNHELD,       /* a read that was captured but could not be held */
    LOSS_ESCAPED,      /* a read that got past its probe */
    LOSS_EXPIRED,      /* a hold that ran out of time */
    LOSS_TABLE_FULL,   /* a process, thread or stream that could not be followed */
    LOSS_INVISIBLE,    /* a stdin read in scope but outside our pid namespace */
    LOSS_NOTICE,       /* an exit that user space was not told of */
    LOSS_PROBE_MISSED, /* a run of a probe that the kernel skipped */
    LOSS_REPLY,        /* a refusal that could not be delivered */
    LOSS_REPLY_LATE,   /* one that has waited long for a moment between two lines */
    LOSS_ENGINE,       /* an engine that died */
    LOSS_ORPHANED,     /* a hold that it left behind */
    LOSS_EFFECT,       /* not reported */
    LOSS_FLIGHT,       /* a call whose answer is no longer waited for */
    LOSS_ABANDONED,    /* a closed hold that was blanked, since no engine could judge it */
    LOSS_KILLED,       /* a closed server whose read could not be held */
    LOSS_KINDS,
};

/* What the engine has found out about a connection. An entry may give way to another's at any time,
 * and then more is captured than need be. */
struct advice {
    __u64 read_from; /* bytes before these positions are of no interest */
    __u64 write_from;
    __u32 connection; /* cleared first and written last */
    __u32 hold;       /* it carries MCP */
};
#define ADVICE_OF(id) ((id) % GATE_ADVICE)
#define ADVICE_NEVER (~0ULL)

/* For what the engine must be woken. */
enum attention {
    ATTENTION_ASLEEP,
    ATTENTION_NAPPING, /* a hold; it will look again shortly */
    ATTENTION_FULL,    /* nothing; it is watching the ring */
};

/* The only memory of the probes that the engine can write. It outlives the engine. */
struct board {
    __u64 verdicts[GATE_SLOTS];
    __u64 sent[GATE_SLOTS]; /* the ticket, once no more of that hold will come through the ring */
    __u64 losses[LOSS_KINDS];
    __u64 losses_reported[LOSS_KINDS];
    __u64 ticket_in_hand;
    __u32 attempts; /* engines that have taken that ticket up */
    __u32 beats;    /* turns of the engine's loop */
    __u32 attention;
    __u32 crowded; /* verdicts are late for want of CPU, so spinning would only make them later */
    __u32 era;     /* the engine raises it to be told of each connection again */
    struct advice advice[GATE_ADVICE];
};

/* The supervisor's side: everything below. */

/* Pinned probes are taken over by other builds, which read the charter, the verdict words, notices,
 * the maps of holds, contacts, streams, processes and openings, and each thread's `ssl`. A change
 * to any of those needs a new format, and a way to read the old one. */
#define HANDOVER_FORMAT 1

enum attendance {
    ATTENDED,
    UNATTENDED, /* closed streams wait for the next supervisor; the others are only watched */
    RETIRED,    /* other probes take new reads */
    DISARMED,   /* nothing is held and nobody is stopped */
};

struct charter {
    __u32 format;
    __u32 attendance;
    __u32 anchored; /* pinned, without which every stream is open */
    __u32 engine_pid;
    __u64 engine_start_ticks;
    __u64 pid_namespace; /* its inode number */
};

/* Where the bytes of a read or write lie. */
struct user_buffer {
    __u64 address; /* of the bytes, or of an array of struct iovec */
    __u32 vector_len;
    __u32 len;
};

struct hold {
    __u64 ticket;      /* 0: free */
    __u64 deadline_ns; /* written last and cleared first: 0 while the rest is not to be trusted */
    struct user_buffer buffer;
    __u64 since_ns;
    __u64 position;
    __u32 pid;
    __u32 tid;
    __u32 stream;
    __s32 fd;
    __u32 skip; /* leading bytes of a write that an earlier hold dealt with */
    __u32 is_write;
    __u32 flags; /* these, like `position`, as in its event */
    __u32 losses;
};
_Static_assert(sizeof(struct hold) == 80, "hold layout changed");
#define HOLD_FOREVER (~0ULL)

/* A read whose thread is stopped until its site has probes. Kept only while anchored. */
struct first_contact {
    struct hold read;
    __u64 image;
    __u64 address;
    __u64 caller;
};

struct holds {
    struct hold slots[GATE_SLOTS];
};

/* An inode's address can be reused and its number can wrap, but not both at once. */
struct file_id {
    __u64 inode;
    __u64 number;
};

enum plan {
    PLAN_WATCH,
    PLAN_HOLD_AFTER_ANSWER, /* for a host: each connection from its first MCP request */
    PLAN_HOLD,
    PLAN_DISMISS, /* not a server, until it writes something like an answer */
};

/* What `on_failure` is for a stream. */
enum closure {
    CLOSURE_OPEN,
    CLOSURE_GUESSED, /* closed, if it turns out to be a server that a closed entry matches */
    CLOSURE_SURE,
};

/* What a short write has left in a buffer that the engine has dealt with. */
struct write_rest {
    __u64 address;
    __u64 len;
};

/* A server's stdin and the stdout that goes with it. */
struct stream {
    struct file_id in;
    struct file_id out;
    __u64 users;   /* processes that inherited it */
    __u64 writers; /* writes under way, plus STREAM_REPLYING while the supervisor's is */
    /* While `holds_writes`. */
    __u64 written;
    __u64 cleared; /* bytes that have been held and let go, and are on their way to the kernel */
    struct write_rest rest;
    __u32 read_losses;
    __u32 write_losses;
    __u32 root_pid; /* the process that `run` or --pid named, or 0 */
    __u32 reader_pid;
    __u32 writer_pid;
    __s32 writer_fd;
    __u8 plan;
    __u8 awake;     /* it has shown JSON, so its traffic is captured */
    __u8 answered;  /* it has written what looks like an answer */
    __u8 settled;   /* user space knows what it is: stop guessing */
    __u8 mid_line;  /* its output so far does not end in LF */
    __u8 uncovered; /* a bit for each enum uncovered already reported */
    __u8 relays;    /* its reader writes to some other pipe or socket */
    __u8 holds_writes;
    __u8 closure;
    __u8 padding[7];
};
_Static_assert(sizeof(struct stream) == 120, "stream layout changed");
#define STREAM_REPLYING (1ULL << 32)

struct process {
    __u64 image; /* names its address space: new after fork and exec */
    struct file_id stdin_at_exec;
    struct file_id stdout_at_exec;
    __u32 stream;
    __u32 host;     /* 0 until it has a connection */
    __u32 root_pid; /* the process that `run` or --pid named, if it is that or its descendant */
    __u32 tls;      /* enum tls_state */
    __u32 domain;   /* or 0 */
    __u8 tracked;   /* the supervisor wants to hear of its exec and exit */
    __u8 screening; /* enum screening */
    __u8 leader_gone;
    __u8 outside;     /* it has been moved out of scope */
    __u8 tls_witness; /* the probed library has been seen to serve a client */
    __u8 padding[7];
};
_Static_assert(sizeof(struct process) == 72, "process layout changed");

enum tls_state {
    TLS_UNSEEN,
    TLS_ASKED,
    TLS_PROBED,
    TLS_UNREADABLE,
};

/* A TLS probe's cookie is one of these, and above it where an SSL object says that it serves. */
enum tls_hook {
    HOOK_READ = 1 << 0,
    HOOK_WRITE = 1 << 1,
    HOOK_HELLO = 1 << 2,
    HOOK_CLOSE = 1 << 3,
    HOOK_PEEKS = 1 << 4,
    HOOK_COUNTS_APART = 1 << 5, /* the length comes back through the fourth argument */
};
#define HOOK_COOKIE(hook, server_flag_offset) ((__u64)(server_flag_offset) << 8 | (hook))

/* A call into OpenSSL that has yet to return. */
struct ssl_call {
    __u64 object;
    __u64 buffer;
    __u64 len;
    __u64 count_address;
    __u64 stack_pointer;
};

enum screening {
    SCREENING_DUE,
    SCREENING_CANDIDATE, /* its name may match a policy entry */
    SCREENING_SUSPECT,   /* and that may be a closed one */
    SCREENING_DONE,
};

struct site_key {
    __u64 image;
    __u64 address;
};

enum site_flags {
    SITE_GATE = 1 << 0,
    SITE_CONFIRM = 1 << 1,
    SITE_RETURNS = 1 << 2, /* the gate is on a return, so each caller needs a confirming probe */
    SITE_UNPROBED = 1 << 3,
};

/* Where a write's probe finds the number of the coming syscall, and its first three arguments. */
struct write_operand {
    __s64 constant;
    __u32 register_offset; /* in struct pt_regs, of what is added to it */
    __u16 has_register;
    __u16 is_int;
};

struct write_shape {
    struct write_operand operands[4];
};

enum notice_kind {
    NOTICE_CONTACT, /* probes are missing */
    NOTICE_RESUME,  /* parked just as its verdict came */
    NOTICE_MIRROR,  /* a launcher has stopped itself because we stopped its child */
    NOTICE_EXEC,
    NOTICE_EXIT,
    NOTICE_CLOSED,
};

enum contact_kind {
    CONTACT_READ,      /* after a read, at `address` */
    CONTACT_TLS,       /* in the TLS library */
    CONTACT_TLS_EARLY, /* likewise, if there is one yet */
    CONTACT_CALLER,    /* where a read of plaintext returns to */
    CONTACT_GO_CALLER,
    CONTACT_WRITES, /* only the engine asks for these */
};

struct notice {
    __u64 image;
    __u64 address;
    __u64 caller; /* where a return at `address` would go */
    __u32 kind;
    __u32 pid;
    __u32 tid; /* a live thread to attach through: the leader, unless that has exited */
    __u32 stream;
    __u32 mid_line;
    __u16 contact; /* enum contact_kind */
    __u8 stopped;  /* until the probes are there */
    __u8 closed;   /* even if the supervisor dies */
};
_Static_assert(sizeof(struct notice) == 48, "notice layout changed");

/* Up to eight bytes that every name matching some policy glob must contain, last byte lowest. */
struct needle {
    __u64 bytes;
    __u64 mask;
};

struct needles {
    struct needle items[GATE_NEEDLES];
    __u32 count;
    __u32 closed_count; /* the first so many come from closed entries */
};

#define GATE_CGROUPS 16U

/* Fixed when the probes are loaded. */
struct gate_scope {
    __u32 all;
    __u32 cgroup_count;
    __u32 spares_pods; /* see pods.h */
};

/* These follow the policy. */
struct gate_settings {
    struct needles cmdline_needles;
    struct needles exe_needles;
    __u64 spin_ns;
    __u64 max_hold_ns;
    __u32 may_hold;     /* if not, no process is ever stopped, whatever the engine asks */
    __u32 default_plan; /* of a stream found by its traffic */
    __u32 named_plan;   /* of a named process's host */
    __u16 default_closure;
    __u16 named_closure;
};

/* The supervisor runs these in the kernel, where they are atomic with respect to the probes. */
enum command {
    COMMAND_CALIBRATE,
    COMMAND_DESCRIBE, /* fd; the result is in `described` */
    COMMAND_OPEN,     /* stdin fd, stdout fd, root pid, plan; returns a stream with one user */
    COMMAND_ENROL,    /* pid, stream, tracked, root pid */
    COMMAND_EXPECT,   /* pid: a known server, to be held from its next request if it is in scope */
    COMMAND_FORGET,   /* pid */
    COMMAND_PUT,      /* stream: drops the user that COMMAND_OPEN made */
    COMMAND_PLAN,     /* stream, plan, enum plan_flags, closure */
    COMMAND_TRACK,    /* pid */
    COMMAND_TLS,      /* pid, image, enum tls_state, whether to do without a witness */
    COMMAND_JOIN,     /* pid, the domain that it may leave, the domain to join */
    COMMAND_SWEEP,    /* forgets what dead processes have left */
    COMMAND_ADJUST,   /* stream, reads to count as lost, bytes to count as cleared */
    COMMAND_HOST,     /* pid, a host with one user for it to take */
    COMMAND_RELEASE,  /* takes every process out of its domain */
};

enum plan_flags {
    PLAN_SETTLED = 1 << 0,
    PLAN_WITH_WRITES = 1 << 1,
};

/* A write by the supervisor that happens only between two of the server's lines. The probe on its
 * entry copies `wanted_len` to the iovec if the moment is right; otherwise it writes nothing. */
struct reply_write {
    __u64 iov_base;
    __u64 iov_len;
    __u64 wanted_len;
    __u32 stream;
    __u32 locked;
};
