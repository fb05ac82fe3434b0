/* The parts of the supervisor that need no kernel. This process plays the held server. */
#include "unit.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/uio.h>

#include "base/clock.h"
#include "supervisor/cheap_probes.h"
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

static struct supervisor *new_supervisor(void)
{
    static struct holds holds;
    static struct board board;
    static struct charter charter;
    static struct gate_settings settings = { .max_hold_ns = 5 * NS_PER_S };
    static struct exchange exchange;
    static struct supervisor supervisor;

    memset(&holds, 0, sizeof(holds));
    memset(&board, 0, sizeof(board));
    charter.attendance = ATTENDED;
    supervisor = (struct supervisor){
        .probes = { .holds = &holds, .board = &board, .charter = &charter, .settings = &settings },
        .exchange = &exchange,
        .pins_fd = -1,
    };
    return &supervisor;
}

static void only_a_live_hold_is_found(UNUSED void **state)
{
    struct probes *probes = &new_supervisor()->probes;
    struct hold *slot = &probes->holds->slots[SLOT_OF(TICKET)], found;

    assert_int_equal(held_find(probes, 0, &found), -ESTALE);
    assert_int_equal(held_find(probes, TICKET, &found), -ESTALE);
    *slot = hold_on(NULL, 0, 9);
    assert_int_equal(held_find(probes, TICKET, &found), 0);
    assert_int_equal(found.buffer.len, 9);
    assert_int_equal(held_find(probes, TICKET + GATE_SLOTS, &found), -ESTALE);

    probes->charter->attendance = UNATTENDED;
    assert_int_equal(held_find(probes, TICKET, &found), -ESTALE);
    slot->flags = EVENT_CLOSES;
    assert_int_equal(held_find(probes, TICKET, &found), 0);
    slot->deadline_ns = monotonic_ns() + NS_PER_MS;
    assert_int_equal(held_find(probes, TICKET, &found), -ETIME);
    probes->board->verdicts[SLOT_OF(TICKET)] = SLOT_WORD(TICKET, SLOT_ANSWERED);
    assert_int_equal(held_find(probes, TICKET, &found), -ESTALE);
}

static void only_what_is_held_is_touched(UNUSED void **state)
{
    static const enum link_operation touching[] = { LINK_ALTER, LINK_PEEK, LINK_RECALL,
                                                    LINK_ABANDON, LINK_RESUME };
    static const uint64_t wrong_tickets[] = { 0, TICKET - 1, TICKET + GATE_SLOTS };
    struct supervisor *supervisor = new_supervisor();
    struct link_request alter = {
        .operation = LINK_ALTER, .ticket = TICKET, .offset = 5, .len = 2
    };
    char buffer[] = "0123456789";

    supervisor->probes.holds->slots[SLOT_OF(TICKET)] = hold_on(buffer, 0, 6);
    memcpy(supervisor->exchange->payload, "ab", 2);
    for (size_t i = 0; i < ARRAY_SIZE(touching); i++) {
        for (size_t j = 0; j < ARRAY_SIZE(wrong_tickets); j++) {
            const struct link_request request = { .operation = touching[i],
                                                  .ticket = wrong_tickets[j],
                                                  .pid = getpid(),
                                                  .len = 2,
                                                  .kill = true };
            assert_int_equal(requests_perform(supervisor, &request), -ESTALE);
        }
    }
    assert_int_equal(requests_perform(supervisor, &alter), -ERANGE);
    assert_string_equal(buffer, "0123456789");
    alter.offset = 4;
    assert_int_equal(requests_perform(supervisor, &alter), 0);
    assert_string_equal(buffer, "0123ab6789");
}

static void a_hold_is_recalled_only_a_few_times(UNUSED void **state)
{
    struct supervisor *supervisor = new_supervisor();
    const struct link_request recall = { .operation = LINK_RECALL, .ticket = TICKET };

    supervisor->probes.holds->slots[SLOT_OF(TICKET)] = hold_on("held, and not held", 0, 4);
    for (int i = 0; i < 3; i++)
        assert_int_equal(requests_perform(supervisor, &recall), sizeof(struct event) + 4);
    assert_memory_equal(supervisor->exchange->payload + sizeof(struct event), "held", 4);
    assert_int_equal(requests_perform(supervisor, &recall), -EIO);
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
    struct supervisor *supervisor = new_supervisor();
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
        assert_int_equal(requests_perform(supervisor, &cases[i].request), cases[i].answer);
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

static void probes_move_to_emulated_instructions(UNUSED void **state)
{
#define COMPARE "\x48\x3d\x00\xf0\xff\xff"
#define CALL "\xe8\x00\x01\x00\x00"
    const struct {
        struct text code;
        bool guards_input;
        struct cheap_probes expected;
    } cases[] = {
        /* ja; a spill to the stack and a call, or a return */
        { TEXT(COMPARE "\x77\x0a\x48\x89\x44\x24\x08" CALL "\xc3"), true, { 6, { 13, 18 } } },
        /* not past a load, nor a store that another thread could see */
        { TEXT(COMPARE "\x77\x07\x8a\x06" CALL "\xc3"), true, { 6, { 8, 15 } } },
        { TEXT(COMPARE "\x77\x08\x48\x89\x03" CALL "\xc3"), true, { 6, { 8, 16 } } },
        /* cmpb $0,(%rsi) */
        { TEXT("\x80\x3e\x00\x74\x01\xc3\xc3"), true, { 0 } },
        { TEXT("\x80\x3e\x00\x74\x01\xc3\xc3"), false, { 3, { 5, 6 } } },
        /* no room for a confirming probe before the syscall */
        { TEXT(COMPARE "\x74\x02\x0f\x05\xc3"), false, { 0 } },
        { TEXT("\x48\x89\xc7\x74\x01\xc3\xc3"), true, { 0 } },
        { TEXT(COMPARE), true, { 0 } },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO(closep) int fd = memfd_create("code", MFD_CLOEXEC);
        struct cheap_probes found;
        assert_int_equal(write(fd, cases[i].code.ptr, cases[i].code.len), cases[i].code.len);
        bool moves = cheap_probes_find(fd, 0, cases[i].guards_input, &found);
        assert_int_equal(moves, cases[i].expected.gate != 0);
        if (moves)
            assert_memory_equal(&found, &cases[i].expected, sizeof(found));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_live_hold_is_found),
        cmocka_unit_test(only_what_is_held_is_touched),
        cmocka_unit_test(a_hold_is_recalled_only_a_few_times),
        cmocka_unit_test(probes_move_to_emulated_instructions),
        cmocka_unit_test(a_rewrite_stays_within_what_was_read),
        cmocka_unit_test(a_rewrite_follows_the_vector),
        cmocka_unit_test(the_engine_cannot_reach_past_its_requests),
        cmocka_unit_test(successors_follow_branches),
        cmocka_unit_test(some_instructions_cannot_be_gated),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
