/* What the parts of the engine share. It has one thread, apart from the reporter's. */
#pragma once

#include "base/table.h"
#include "engine/engine.h"
#include "policy/judge.h"

/* For the unfinished messages of all streams together. */
#define ENGINE_BUFFER_BUDGET (512 * MIB)

struct engine {
    struct engine_setup setup;
    struct judge *judge;
    struct table channels; /* by stream id */
    struct table waiting;  /* those with a read that is put off */
    size_t buffered;
    struct buf filler;
    struct buf replies;
};

/* Adds to an unfinished message. Over `limit` or the budget, frees it and returns false. */
static inline bool engine_keep(struct engine *engine, struct buf *message, struct text bytes,
                               size_t limit)
{
    size_t kept = message->len;

    if (kept + bytes.len <= limit && engine->buffered + bytes.len <= ENGINE_BUFFER_BUDGET) {
        buf_add_text(message, bytes);
        if (!message->failed) {
            engine->buffered += bytes.len;
            return true;
        }
    }
    engine->buffered -= kept;
    buf_free(message);
    return false;
}

static inline void engine_drop(struct engine *engine, struct buf *message)
{
    engine->buffered -= message->len;
    buf_clear(message);
}
