#include "engine/vigil.h"

#include <sched.h>

#include "base/clock.h"

#define WINDOW_NS (400 * NS_PER_US)
#define STREAK 4
#define REST_NS (2 * NS_PER_MS) /* the other descriptors wait no longer than this */

void vigil_begin(struct vigil *vigil)
{
    cpu_set_t cpus;

    vigil->has_spare_cpu = sched_getaffinity(0, sizeof(cpus), &cpus) < 0 || CPU_COUNT(&cpus) > 1;
}

void vigil_note_hold(struct vigil *vigil, uint64_t now_ns)
{
    vigil->streak = now_ns - vigil->last_hold_ns < WINDOW_NS ? MIN(vigil->streak + 1, 2 * STREAK)
                                                             : vigil->streak / 2;
    vigil->last_hold_ns = now_ns;
}

bool vigil_keep(struct vigil *vigil, const struct backlog *ring, struct board *board,
                uint64_t until_ns)
{
    if (!vigil->has_spare_cpu || vigil->streak < STREAK)
        return false;

    uint64_t now_ns = monotonic_ns();
    until_ns = MIN(until_ns, vigil->last_hold_ns + WINDOW_NS);
    __atomic_store_n(&board->attention, ATTENTION_FULL, __ATOMIC_RELAXED);
    for (; now_ns < until_ns && backlog_bytes(ring) == 0; now_ns = monotonic_ns())
        sched_yield(); /* the server or its client may want this very CPU */
    if (now_ns < until_ns && now_ns < vigil->last_rest_ns + REST_NS)
        return true;
    vigil->last_rest_ns = now_ns;
    return false;
}
