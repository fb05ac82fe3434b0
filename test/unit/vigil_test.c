/* When the engine tells held threads not to spin. */
#include "unit.h"

#include "base/clock.h"
#include "engine/vigil.h"

static struct board board;

struct traffic {
    unsigned servers;
    unsigned gap_us;
    unsigned delay_us;
};

static bool crowds(struct vigil *vigil, struct traffic traffic)
{
    for (unsigned i = 0; i < 200; i++) {
        uint64_t now_ns = MAX(vigil->last_hold_ns, NS_PER_S) + traffic.gap_us * NS_PER_US;
        const struct event event = { .pid = 1 + i % traffic.servers,
                                     .time_ns = now_ns - traffic.delay_us * NS_PER_US };
        vigil_note_hold(vigil, &board, &event, now_ns);
    }
    return board.crowded;
}

static void a_crowd_is_several_busy_servers_whose_holds_are_taken_late(UNUSED void **state)
{
    static const struct {
        struct traffic traffic;
        bool is_crowd;
    } cases[] = {
        { { .servers = 64, .gap_us = 50, .delay_us = 500 }, true },
        { { .servers = 64, .gap_us = 50, .delay_us = 20 }, false },
        { { .servers = 64, .gap_us = 5000, .delay_us = 500 }, false },
        { { .servers = 1, .gap_us = 50, .delay_us = 500 }, false },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct vigil vigil = { 0 };
        vigil_begin(&vigil, &board);
        assert_int_equal(crowds(&vigil, cases[i].traffic), cases[i].is_crowd);
    }
}

static void a_crowd_ends_with_prompt_holds_or_none(UNUSED void **state)
{
    const struct traffic crowd = { .servers = 8, .gap_us = 50, .delay_us = 500 };
    struct vigil vigil = { 0 };

    vigil_begin(&vigil, &board);
    assert_true(crowds(&vigil, crowd));
    assert_false(crowds(&vigil, (struct traffic){ .servers = 8, .gap_us = 50, .delay_us = 20 }));

    assert_true(crowds(&vigil, crowd));
    vigil.last_hold_ns = monotonic_ns() - NS_PER_S;
    assert_false(vigil_keep(&vigil, NULL, &board, 0));
    assert_false(board.crowded);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_crowd_is_several_busy_servers_whose_holds_are_taken_late),
        cmocka_unit_test(a_crowd_ends_with_prompt_holds_or_none),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
