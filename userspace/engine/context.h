/* What the parts of the engine share. It has one thread, apart from labourers and those that
 * export. */
#pragma once

#include "base/table.h"
#include "engine/edits.h"
#include "engine/engine.h"
#include "engine/errands.h"
#include "engine/flights.h"
#include "engine/orphans.h"
#include "engine/roster.h"
#include "engine/visits.h"
#include "policy/judge.h"

/* For the unfinished messages of all streams together. */
#define ENGINE_BUFFER_BUDGET (512 * MIB)

/* A program that moves this much without ever answering is not worth copying any longer. */
#define UNPROVEN_BYTES (4 * MIB)

struct engine {
    struct engine_setup setup;
    struct judge *judge;
    struct orphans orphans;
    uint64_t attended_ns;            /* as in struct exchange */
    struct service_client *services; /* NULL until one is asked */
    struct table channels;           /* by stream id */
    struct table hosts;              /* likewise */
    struct table connections;        /* likewise */
    struct table listeners;
    struct table waiting; /* feeds with a read that is put off */
    struct visits visits;
    struct airspace airspace;
    struct roster roster;
    struct errands errands;
    uint64_t atlas_generation; /* that the servers have followed */
    size_t buffered;
    size_t http_memory;    /* apart from that, so that the network cannot starve stdio */
    uint64_t next_room_ns; /* see budget.c */
    struct edits edits;
    struct buf scratch; /* a write that is being masked */
};

struct moment engine_now(void);

/* Adds to an unfinished message. Over `limit` or the budget, frees it and returns false. */
bool engine_keep(struct engine *engine, struct buf *message, struct text bytes, size_t limit);
void engine_drop(struct engine *engine, struct buf *message);

/* Returns its span. */
struct trace_context engine_report_decision(struct engine *engine,
                                            const struct decision_report *report);
void engine_report_event(struct engine *engine, const struct event_report *report);

/* Reports that it is an MCP server, and which entry it got. */
void engine_announce_server(struct engine *engine, const struct policy_server *entry,
                            struct report_source source, bool named);

static inline const char *unless_empty(const char *string)
{
    return *string ? string : NULL;
}

/* Tells the exporters which policy is in force. */
void engine_note_policy(struct engine *engine);

struct judge_host engine_host(struct engine *engine);
