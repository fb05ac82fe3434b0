/* The few things that the engine may ask of the supervisor. Requests have a fixed size, and the
 * supervisor never looks inside a payload. */
#pragma once

#include "base/macro.h"
#include "base/text.h"
#include "bpf/gate.h"
#include "workload/party.h"
#include "workload/placement.h"

#define LINK_PAYLOAD_BYTES (96 * MIB)
#define LINK_PEEK_BYTES MIB

enum link_operation {
    LINK_RESUME, /* not answered */
    LINK_PLAN,
    LINK_IDENTIFY,
    LINK_PEEK,
    LINK_ALTER,
    LINK_SAVE,
    LINK_LOAD,
    LINK_SAVE_PINS,
    LINK_LOAD_PINS,
    LINK_RESOLVE,
    LINK_ADOPT,
    LINK_PROBE_WRITES,
    LINK_ATTEND,
    LINK_RECALL,
    LINK_INTRODUCE,
    LINK_ABANDON,
    LINK_PREVIEW,
};

struct link_request {
    uint64_t ticket;
    uint32_t operation;
    uint32_t stream;
    uint32_t pid;
    uint32_t offset;
    uint32_t len;
    uint32_t replies_len; /* they follow the `len` bytes in the payload */
    uint32_t plan;
    uint8_t plan_flags;
    uint8_t closure;
    uint8_t kill;
    uint8_t restart; /* the helper */
    uint8_t hang_up;
    uint8_t may_fail;
    uint8_t padding[6];
    char name[104];
};

/* An answer is one int64_t: a negative errno, or what the function below says. */

/* Mapped by both processes. It outlives an engine, so the next can carry on. */
struct exchange {
    uint64_t last_seq;
    uint64_t attended_ns; /* the wait for this supervisor does not count against a hold */
    char payload[LINK_PAYLOAD_BYTES];
};

struct link {
    int fd;
    struct exchange *exchange;
    size_t payload_used;
    bool broken; /* the supervisor has gone */
};

/* Returns once the supervisor has started, and `attended_ns` is set. */
void link_attend(struct link *link);

/* Continues the process that parked for this hold. */
void link_resume(struct link *link, uint64_t ticket);

void link_plan(struct link *link, uint32_t stream, enum plan plan, enum plan_flags flags,
               enum closure closure);

/* 0 once that process can be held before it writes, and -EAGAIN while that is being seen to. */
int link_probe_writes(struct link *link, uint32_t stream, pid_t pid);

struct introduction {
    struct identity reader;
    struct party party;
    struct placement placement; /* without what the atlas knows */
    enum plan_flags plan_flags; /* as an earlier engine left them */
};

int link_identify(struct link *link, uint32_t stream, pid_t pid, struct introduction *ret);

/* Says that the process is a server. Returns its domain, which is then under its `effects`. */
int link_adopt(struct link *link, uint32_t stream, pid_t pid);

/* What waits to be read on the held descriptor, valid until the next request. -EAGAIN if that is
 * still `known_len` bytes, and -EPIPE if no more can come either. */
int link_peek(struct link *link, uint64_t ticket, size_t known_len, struct text *ret);

struct alteration {
    size_t offset; /* in the held read */
    struct text bytes;
    struct text replies; /* whole lines for the client */
    bool kill;
    bool may_fail; /* rather than kill a server whose memory cannot be written */
    bool hang_up;  /* end the connection */
};

/* -ESTALE if the read is no longer held. LINK_KILLED if the server was killed: as asked, or
 * because its memory could not be written. */
int link_alter(struct link *link, uint64_t ticket, const struct alteration *alteration);
#define LINK_KILLED 1

/* A hold as one event, with its bytes as they are now, valid until the next request. -EIO if it has
 * been asked for so often that it may be what kills engines. */
int link_recall(struct link *link, uint64_t ticket, struct event *event, struct text *bytes);

/* What an earlier engine was told of that connection. */
int link_introduce(struct link *link, uint32_t connection, struct opening *ret);

/* Ends a hold unjudged. If it is closed, its bytes are blanked first. */
int link_abandon(struct link *link, uint64_t ticket);
#define LINK_PASSED 2 /* it was open */

/* What is saved for a stream outlives the engine and, with --state, the agent. */
int link_save(struct link *link, uint32_t stream, struct text saved);
int link_load(struct link *link, uint32_t stream, struct text *ret);

/* As in struct judge_host. */
int link_save_pins(struct link *link, const char *name, struct text content);
int link_load_pins(struct link *link, const char *name, struct text *ret);

/* Passes struct resolver_items to that process's resolver, a new one if `restart`. */
int link_resolve(struct link *link, uint32_t stream, pid_t pid, struct text items, bool restart);

/* Passes `head` and the question to that process's previewer, likewise. */
int link_preview(struct link *link, uint32_t stream, pid_t pid, struct text head,
                 struct text question, bool restart);

/* Gives back the pages of a large payload. */
void link_trim(struct link *link);
