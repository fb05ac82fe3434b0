#include "test/unit/unit.h"

#include <pthread.h>

#include "base/clock.h"
#include "export/queue.h"

#define ITEM_COUNT 20000

DEFINE_AUTO(struct queue *, queue_free)

static struct text item_for(uint64_t number)
{
    static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";

    return (struct text){ letters + number % 11, number % 37 };
}

static void *produce(void *queue)
{
    for (uint64_t number = 1; number <= ITEM_COUNT; number++)
        queue_push(queue, item_for(number), QUEUE_PATIENT);
    queue_close(queue, 0);
    return NULL;
}

static void test_items_survive_wrapping_at_any_offset(UNUSED void **state)
{
    AUTO(queue_freep) struct queue *queue = queue_new((struct queue_limits){ 100, 1009 }, NULL);
    AUTO(buf_free) struct buf batch = { 0 };
    uint64_t seen = 0;
    pthread_t producer;

    assert_int_equal(pthread_create(&producer, NULL, produce, queue), 0);
    /* No count this high is ever reached: being half full has to end the wait. */
    while (queue_wait(queue, 1000, QUEUE_NO_DEADLINE) > 0) {
        assert_in_range(queue_take(queue, 7, &batch), 1, 7);
        for (struct text rest = buf_text(&batch); rest.len;) {
            struct queue_item item = queue_next_item(&rest);
            assert_int_equal(item.number, ++seen);
            assert_true(text_equal(item.bytes, item_for(seen)));
        }
    }
    pthread_join(producer, NULL);
    assert_int_equal(seen, ITEM_COUNT);
}

static size_t count_accepted(struct queue *queue, struct text item, enum queue_claim claim)
{
    size_t accepted = 0;

    for (size_t i = 0; i < 100; i++)
        accepted += queue_push(queue, item, claim);
    return accepted;
}

static void test_last_eighth_is_for_important_items(UNUSED void **state)
{
    /* An item of 16 bytes takes 32. */
    const struct queue_limits limits[] = { { 16, MIB }, { 1000, 16 * 32 } };

    for (size_t i = 0; i < ARRAY_SIZE(limits); i++) {
        uint64_t counter = 0;
        AUTO(queue_freep) struct queue *queue = queue_new(limits[i], &counter);

        assert_int_equal(count_accepted(queue, TEXT("0123456789abcdef"), QUEUE_ROUTINE), 14);
        assert_int_equal(count_accepted(queue, TEXT("0123456789abcdef"), QUEUE_IMPORTANT), 2);
        assert_int_equal(queue_take_dropped(queue), 184);
        assert_int_equal(queue_take_dropped(queue), 0);
        assert_int_equal(counter, 200);
    }
}

static void test_nobody_waits_for_a_stuck_queue(UNUSED void **state)
{
    AUTO(queue_freep) struct queue *queue = queue_new((struct queue_limits){ 1, KIB }, NULL);

    queue_set_stuck(queue, true);
    assert_int_equal(count_accepted(queue, TEXT("x"), QUEUE_PATIENT), 1);
}

static void test_pause_past_the_closing_time_is_refused(UNUSED void **state)
{
    AUTO(queue_freep) struct queue *queue = queue_new((struct queue_limits){ 1, KIB }, NULL);
    uint64_t soon_ns = monotonic_ns() + NS_PER_MS;

    queue_close(queue, soon_ns + 1000 * NS_PER_S);
    assert_true(queue_pause(queue, soon_ns));
    assert_true(monotonic_ns() >= soon_ns);
    assert_false(queue_pause(queue, soon_ns + 2000 * NS_PER_S));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_items_survive_wrapping_at_any_offset),
        cmocka_unit_test(test_last_eighth_is_for_important_items),
        cmocka_unit_test(test_nobody_waits_for_a_stuck_queue),
        cmocka_unit_test(test_pause_past_the_closing_time_is_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
