#include "engine/slots.h"

bool slot_answer(__u64 *word, uint64_t ticket)
{
    __u64 seen = __atomic_load_n(word, __ATOMIC_RELAXED);

    while (ticket && SLOT_TICKET(seen) == ticket)
        if (__atomic_compare_exchange_n(word, &seen, SLOT_WORD(ticket, SLOT_ANSWERED), false,
                                        __ATOMIC_SEQ_CST, __ATOMIC_RELAXED))
            return SLOT_STATE(seen) == SLOT_PARKED;
    return false;
}

void slots_release(struct board *board, struct link *link, uint64_t ticket)
{
    /* A refusal may not have been carried out. Open holds end with the supervisor in any case. */
    if (!link->broken && slot_answer(&board->verdicts[SLOT_OF(ticket)], ticket))
        link_resume(link, ticket);
}

static uint64_t unanswered(const struct board *board, size_t slot)
{
    __u64 word = __atomic_load_n(&board->verdicts[slot], __ATOMIC_ACQUIRE);
    return SLOT_STATE(word) == SLOT_ANSWERED ? 0 : SLOT_TICKET(word);
}

void slots_forsake(struct board *board, struct link *link, uint64_t ticket)
{
    if (ticket && unanswered(board, SLOT_OF(ticket)) == ticket)
        link_abandon(link, ticket);
}

uint64_t slots_awaited(const struct board *board, size_t slot)
{
    uint64_t ticket = unanswered(board, slot);
    return ticket && __atomic_load_n(&board->sent[slot], __ATOMIC_ACQUIRE) == ticket ? ticket : 0;
}

void board_advise(struct board *board, const struct advice *advice)
{
    struct advice *entry = &board->advice[ADVICE_OF(advice->connection)];

    __atomic_store_n(&entry->connection, 0, __ATOMIC_SEQ_CST);
    __atomic_store_n(&entry->read_from, advice->read_from, __ATOMIC_RELAXED);
    __atomic_store_n(&entry->write_from, advice->write_from, __ATOMIC_RELAXED);
    __atomic_store_n(&entry->hold, advice->hold, __ATOMIC_RELAXED);
    __atomic_store_n(&entry->connection, advice->connection, __ATOMIC_RELEASE);
}
