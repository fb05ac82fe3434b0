#include "engine/vigil.h"

#include <sched.h>

#include "base/clock.h"

#define WINDOW_NS (400 * NS_PER_US)
#define STREAK 4
#define LATE_NS (100 * NS_PER_US)
/* A prompt hold takes 1 off, so a crowd lasts while a fifth of the holds are late. */
#define LATE_WEIGHT 4
#define CROWDED 32
#define REST_NS (2 * NS_PER_MS) /* the other descriptors wait no longer than this */

void vigil_begin(struct vigil *vigil, struct board *board)
{
    cpu_set_t cpus;

    __atomic_store_n(&board->crowded, false, __ATOMIC_RELAXED);
    vigil->has_spare_cpu = sched_getaffinity(0, sizeof(cpus), &cpus) < 0 || CPU_COUNT(&cpus) > 1;
}

static void set_lateness(struct vigil *vigil, struct board *board, unsigned lateness)
{
    if ((lateness > CROWDED) != (vigil->lateness > CROWDED))
        __atomic_store_n(&board->crowded, lateness > CROWDED, __ATOMIC_RELAXED);
    vigil->lateness = lateness;
}

void vigil_note_hold(struct vigil *vigil, struct board *board, const struct event *event,
                     uint64_t now_ns)
{
    bool is_late = now_ns - event->time_ns > LATE_NS && vigil->streak >= STREAK &&
                   event->pid != vigil->last_pid;

    set_lateness(vigil, board,
                 is_late ? MIN(vigil->lateness + LATE_WEIGHT, 4 * CROWDED)
                         : vigil->lateness - (vigil->lateness > 0));
    vigil->last_pid = event->pid;
    vigil->streak = now_ns - vigil->last_hold_ns < WINDOW_NS ? MIN(vigil->streak + 1, 2 * STREAK)
                                                             : vigil->streak / 2;
    vigil->last_hold_ns = now_ns;
}

bool vigil_keep(struct vigil *vigil, const struct backlog *ring, struct board *board,
                uint64_t until_ns)
{
    uint64_t now_ns = monotonic_ns();

    if (now_ns - vigil->last_hold_ns > REST_NS)
        set_lateness(vigil, board, 0);
    if (!vigil->has_spare_cpu || vigil->streak < STREAK || vigil->lateness > CROWDED)
        return false;
    until_ns = MIN(until_ns, vigil->last_hold_ns + WINDOW_NS);
    __atomic_store_n(&board->attention, ATTENTION_FULL, __ATOMIC_RELAXED);
    for (; now_ns < until_ns && backlog_bytes(ring) == 0; now_ns = monotonic_ns())
        sched_yield(); /* the server or its client may want this very CPU */
    if (now_ns < until_ns && now_ns < vigil->last_rest_ns + REST_NS)
        return true;
    vigil->last_rest_ns = now_ns;
    return false;
}
