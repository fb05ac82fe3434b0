/* The engine's end of the verdict slots. */
#pragma once

#include "engine/link.h"

/* Lets a held read go on. Does nothing if that hold has ended already. */
void slots_release(struct board *board, struct link *link, uint64_t ticket);

/* Ends a hold that will not be judged, as its `on_failure` says. */
void slots_forsake(struct board *board, struct link *link, uint64_t ticket);

/* The ticket of the hold in `slot` if the probes have sent all that they will of it, and it has no
 * answer; or 0. */
uint64_t slots_awaited(const struct board *board, size_t slot);

/* Returns whether the process must now be continued. */
bool slot_answer(__u64 *word, uint64_t ticket);

static inline void board_count_loss(struct board *board, enum loss loss, uint64_t count)
{
    __atomic_fetch_add(&board->losses[loss], count, __ATOMIC_RELAXED);
}

/* The probes will introduce each connection again. */
static inline void board_begin_era(struct board *board)
{
    __atomic_fetch_add(&board->era, 1, __ATOMIC_SEQ_CST);
}

void board_advise(struct board *board, const struct advice *advice);
