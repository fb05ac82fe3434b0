/* The parts of the supervisor that need no kernel. This process plays the held server. */
#include "unit.h"

#include <errno.h>
#include <sys/uio.h>

#include "base/clock.h"
#include "supervisor/held.h"
#include "supervisor/instruction.h"
#include "supervisor/requests.h"

#define TICKET 4711

static struct hold hold_on(const void *address, uint32_t vector_len, uint32_t len)
{
    return (struct hold){
        .ticket = TICKET,
        .deadline_ns = monotonic_ns() + 600 * NS_PER_S,
        .buffer = { (uintptr_t)address, vector_len, len },
        .pid = getpid(),
        .tid = getpid(),
    };
}

static void only_a_live_hold_is_found(UNUSED void **state)
{
    static struct holds holds;
    const struct probes probes = { .holds = &holds };
    struct hold *slot = &holds.slots[SLOT_OF(TICKET)], found;

    assert_int_equal(held_find(&probes, 0, &found), -ESTALE);
    assert_int_equal(held_find(&probes, TICKET, &found), -ESTALE);
    *slot = hold_on(NULL, 0, 9);
    assert_int_equal(held_find(&probes, TICKET, &found), 0);
    assert_int_equal(found.buffer.len, 9);
    assert_int_equal(held_find(&probes, TICKET + GATE_SLOTS, &found), -ESTALE);
    slot->deadline_ns = monotonic_ns() + NS_PER_MS;
    assert_int_equal(held_find(&probes, TICKET, &found), -ESTALE);
}

static void a_rewrite_stays_within_what_was_read(UNUSED void **state)
{
    char buffer[] = "0123456789";
    struct hold hold = hold_on(buffer, 0, 6);

    assert_int_equal(held_rewrite(&hold, 4, TEXT("abc")), -ERANGE);
    assert_int_equal(held_rewrite(&hold, 7, TEXT("")), -ERANGE);
    assert_int_equal(held_rewrite(&hold, SIZE_MAX, TEXT("ab")), -ERANGE);
    assert_int_equal(held_rewrite(&hold, 4, TEXT("ab")), 0);
    assert_string_equal(buffer, "0123ab6789");
}

static void a_rewrite_follows_the_vector(UNUSED void **state)
{
    char first[] = "012", second[] = "3456", third[] = "789";
    struct iovec vector[] = { { first, 3 }, { NULL, 0 }, { second, 4 }, { third, 3 } };
    struct hold hold = hold_on(vector, ARRAY_SIZE(vector), 9);

    assert_int_equal(held_rewrite(&hold, 4, TEXT("abcd")), 0);
    assert_string_equal(first, "012");
    assert_string_equal(second, "3abc");
    assert_string_equal(third, "d89");
}

static void the_engine_cannot_reach_past_its_requests(UNUSED void **state)
{
    static struct holds holds;
    static struct exchange exchange;
    struct supervisor supervisor = { .probes.holds = &holds, .exchange = &exchange, .pins_fd = -1 };
    static const struct {
        struct link_request request;
        int answer;
    } cases[] = {
        { { .operation = 99 }, -EOPNOTSUPP },
        { { .operation = LINK_RESUME, .ticket = TICKET }, -ESTALE },
        { { .operation = LINK_ALTER, .len = UINT32_MAX, .replies_len = 2 }, -EMSGSIZE },
        { { .operation = LINK_PLAN, .plan = 99 }, -EINVAL },
        { { .operation = LINK_SAVE, .stream = 1 }, -ENOENT },
        { { .operation = LINK_LOAD_PINS, .name = "../mode.json" }, -EINVAL },
        { { .operation = LINK_LOAD_PINS, .name = "a/b" }, -EINVAL },
        { { .operation = LINK_SAVE_PINS, .name = "a.accepted.json" }, -EINVAL },
        { { .operation = LINK_SAVE_PINS, .name = "a.seen.json" }, -ENOENT },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        assert_int_equal(requests_perform(&supervisor, &cases[i].request), cases[i].answer);
}

static void successors_follow_branches(UNUSED void **state)
{
    static const struct {
        struct text code;
        struct successors expected;
    } cases[] = {
        { { "\x48\x3d\x00\xf0\xff\xff", 6 }, { false, 1, { 0x1006 } } }, /* cmp */
        { { "\xc3", 1 }, { true, 0, { 0 } } },                           /* ret */
        { { "\x72\x10", 2 }, { false, 2, { 0x1002, 0x1012 } } },         /* jb */
        { { "\xeb\xf0", 2 }, { false, 1, { 0xff2 } } },                  /* jmp */
        { { "\xe8\x00\x01\x00\x00", 5 }, { false, 1, { 0x1105 } } },     /* call */
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct successors found;
        assert_int_equal(instruction_successors(cases[i].code, 0x1000, &found), 0);
        assert_int_equal(found.returns, cases[i].expected.returns);
        assert_int_equal(found.count, cases[i].expected.count);
        assert_memory_equal(found.addresses, cases[i].expected.addresses, sizeof(found.addresses));
    }
}

static void some_instructions_cannot_be_gated(UNUSED void **state)
{
    struct successors found;

    assert_int_equal(instruction_successors(TEXT("\xff\xe0"), 0, &found), -ENOTSUP); /* jmp rax */
    assert_int_equal(instruction_successors(TEXT("\x0f\x05"), 0, &found), -ENOTSUP); /* syscall */
    assert_int_equal(instruction_successors(TEXT("\x48"), 0, &found), -ENOTSUP);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_live_hold_is_found),
        cmocka_unit_test(a_rewrite_stays_within_what_was_read),
        cmocka_unit_test(a_rewrite_follows_the_vector),
        cmocka_unit_test(the_engine_cannot_reach_past_its_requests),
        cmocka_unit_test(successors_follow_branches),
        cmocka_unit_test(some_instructions_cannot_be_gated),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
