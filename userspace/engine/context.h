/* What the parts of the engine share. It has one thread, apart from those that export. */
#pragma once

#include "base/table.h"
#include "engine/edits.h"
#include "engine/engine.h"
#include "policy/judge.h"

/* For the unfinished messages of all streams together. */
#define ENGINE_BUFFER_BUDGET (512 * MIB)

struct engine {
    struct engine_setup setup;
    struct judge *judge;
    struct service_client *services; /* NULL until one is asked */
    struct table channels;           /* by stream id */
    struct table waiting;            /* those with a read that is put off */
    size_t buffered;
    struct edits edits;
};

struct moment engine_now(void);

/* Adds to an unfinished message. Over `limit` or the budget, frees it and returns false. */
bool engine_keep(struct engine *engine, struct buf *message, struct text bytes, size_t limit);
void engine_drop(struct engine *engine, struct buf *message);

void engine_report_decision(struct engine *engine, const struct decision_report *report);
void engine_report_event(struct engine *engine, const struct event_report *report);

/* Tells the exporters which policy is in force. */
void engine_note_policy(struct engine *engine);

struct judge_host engine_host(struct engine *engine);
