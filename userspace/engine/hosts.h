/* The processes that accept or read connections: which entry each gets, and so what the probes
 * hold.
 */
#pragma once

#include "engine/listener.h"
#include "engine/sieve.h"

#define HOST_MAX_LISTENERS 16

struct host {
    struct engine *engine;
    uint32_t id;
    size_t users; /* its connections, and the process until it exits */
    bool identified;
    bool proven;    /* one of its listeners is */
    bool dismissed; /* for the rest of the period */
    size_t unproven_bytes;
    uint64_t period_start_ns;
    struct write_guard guard;
    struct program program;
    struct listener *listeners[HOST_MAX_LISTENERS];
    size_t listener_count;
    struct flights flights;
    struct standing standing; /* gaps that belong to no one listener */
};

/* The reader of a connection, with one more user. NULL if memory has run out. */
struct host *host_take(struct engine *engine, const struct opening *opening, pid_t pid);
void host_put(struct host *host);

/* With one more user. NULL if memory has run out. */
struct listener *host_listener(struct host *host, const struct opening *opening);

/* If a read was `held` though it need not be, the plan is sent again. */
void host_note_traffic(struct host *host, size_t len, bool held);
void host_note_proof(struct host *host);

void hosts_take_event(struct engine *engine, const struct event *event);
void hosts_tick(struct engine *engine, uint64_t now_ns);

/* The engine has a new policy. */
void hosts_note_policy(struct engine *engine);

/* The atlas has changed. */
void hosts_note_pods(struct engine *engine);
