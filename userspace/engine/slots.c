#include "engine/slots.h"

void slots_release(struct board *board, struct link *link, uint64_t ticket)
{
    __u64 *slot = &board->verdicts[SLOT_OF(ticket)];
    __u64 word = __atomic_load_n(slot, __ATOMIC_RELAXED);

    while (SLOT_TICKET(word) == ticket) {
        if (__atomic_compare_exchange_n(slot, &word, SLOT_WORD(ticket, SLOT_ANSWERED), false,
                                        __ATOMIC_SEQ_CST, __ATOMIC_RELAXED)) {
            if (SLOT_STATE(word) == SLOT_PARKED)
                link_resume(link, ticket);
            return;
        }
    }
}

uint64_t slots_parked(const struct board *board, size_t slot)
{
    __u64 word = __atomic_load_n(&board->verdicts[slot], __ATOMIC_ACQUIRE);
    return SLOT_STATE(word) == SLOT_PARKED ? SLOT_TICKET(word) : 0;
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
