#include "engine/orphans.h"

#include <errno.h>

#include "engine/context.h"
#include "engine/feed.h"
#include "engine/slots.h"

void orphans_suspect(struct engine *engine)
{
    struct orphans *orphans = &engine->orphans;

    orphans->count = 0;
    for (size_t slot = 0; slot < GATE_SLOTS; slot++) {
        uint64_t ticket = slots_awaited(engine->setup.board, slot);
        if (ticket)
            orphans->suspects[orphans->count++] = ticket;
    }
}

static bool is_orphan(const struct engine *engine, uint64_t ticket)
{
    if (slots_awaited(engine->setup.board, SLOT_OF(ticket)) != ticket)
        return false;
    TABLE_EACH(entry, &engine->waiting)
        if (reads_is_judging(entry->value, ticket))
            return false;
    return true;
}

void orphans_recall(struct engine *engine,
                    void (*take)(struct engine *, const struct event *, struct text bytes))
{
    struct engine_setup *setup = &engine->setup;

    while (engine->orphans.count) {
        uint64_t ticket = engine->orphans.suspects[--engine->orphans.count];
        AUTO(buf_free) struct buf copy = { 0 };
        struct event event;
        struct text bytes;

        int r =
            is_orphan(engine, ticket) ? link_recall(&setup->link, ticket, &event, &bytes) : -ESTALE;
        if (r == 0)
            buf_add_text(&copy, bytes); /* judging makes further requests */
        if (r == 0 && !copy.failed) {
            engine->orphans.recalled[SLOT_OF(ticket)] = ticket;
            take(engine, &event, buf_text(&copy));
        } else if (r != -ESTALE && link_abandon(&setup->link, ticket) == LINK_PASSED) {
            board_count_loss(setup->board, LOSS_ORPHANED, 1);
        }
    }
}
