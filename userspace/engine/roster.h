/* The MCP servers of this node: those that run, and a memory of those that have ended. Status, the
 * inventory and the fleet's gauges all read it. For the thread that judges. */
#pragma once

#include "bpf/gate.h"
#include "engine/departed.h"
#include "engine/editions.h"
#include "engine/pulse.h"

struct channel;
struct engine;
struct host;
struct listener;

/* Valid until the visit returns. */
struct roster_server {
    struct report_source source;
    const struct policy_server *entry;
    const struct standing *standing;
    const char *address;    /* or NULL */
    uint64_t ended;         /* 0 if it runs; else how many of its workload this one stands for */
    uint64_t ended_unix_ns; /* when the last of them did */
    bool reloaded_since;    /* it ended before the policy was last read */
    bool named;             /* an entry of the policy matches it */
    bool enforces;          /* else it is audited */
    bool proven;            /* else all that is known of it is a gap */
    bool tls;

    bool has_contracts;      /* its own, or the operator's in their place */
    char grade;              /* 'A' to 'F', or 0 if it has none, or not yet */
    struct edition *edition; /* its tools, or NULL if no whole list was seen */
    struct text protocol_version;
    size_t drift_count; /* definitions that are not accepted */

    /* What its entry was chosen by. Either may be NULL. */
    const struct identity *process, *root;
};

struct roster {
    struct editions editions;
    struct departed departed;
    struct pulse pulse;
    char node[NODE_NAME_SIZE];

    /* As they were when this engine started, or the policy was last read. */
    struct {
        uint64_t monotonic_ns;
        uint64_t decisions;
        uint64_t losses[LOSS_KINDS];
    } baseline;
};

typedef void roster_visit_fn(void *context, const struct roster_server *server);

/* Cheap, but for the first look at a server's tools after they or the policy changed. */
void roster_each(struct engine *engine, roster_visit_fn *visit, void *context);

/* The same a few at a time, while servers come and go. All zeroes is the start. */
struct roster_walk {
    size_t stage;
    struct buf keys; /* of those that were there when the stage began */
    size_t at, previous;
};

/* Visits at most one. Returns false at the end, with nothing left to free. */
bool roster_step(struct engine *engine, struct roster_walk *walk, roster_visit_fn *visit,
                 void *context);

/* Has the next step visit the same server again. */
static inline void roster_step_back(struct roster_walk *walk)
{
    walk->at = walk->previous;
}

void roster_start(struct engine *engine);

/* Call each before anything of it is freed. They free its standing. */
void roster_note_channel_end(struct channel *channel);
void roster_note_listener_end(struct listener *listener);
void roster_note_host_end(struct host *host);

void roster_note_reload(struct engine *engine, enum reload_kind kind);

/* Call about once a second. */
void roster_tick(struct engine *engine);
