#include "unit.h"

#include <errno.h>
#include <sys/mman.h>

#include "base/arena.h"
#include "base/file.h"
#include "base/spelling.h"
#include "base/table.h"

static void hostile_text_stays_text(UNUSED void **state)
{
    // NOLINTNEXTLINE(misc-misleading-bidirectional): that is the point
    const struct text hostile = TEXT("a\n\x1b[2J\xe2\x80\xae\xff\"\\\xc3\xa9\xed\xa0\x80");
    AUTO(buf_free) struct buf printable = { 0 }, json = { 0 };

    buf_add_printable(&printable, hostile);
    assert_text(buf_text(&printable), "a\\u000a\\u001b[2J\\u202e\\xff\"\\\xc3\xa9\\xed\\xa0\\x80");
    buf_add_json_string(&json, hostile);
    assert_text(buf_text(&json),
                "\"a\\u000a\\u001b[2J\\u202e\\ufffd\\\"\\\\\xc3\xa9\\ufffd\\ufffd\\ufffd\"");
}

static void clipping_keeps_characters_whole(UNUSED void **state)
{
    assert_text(text_clip(TEXT("a\xe2\x82\xac"), 3), "a");
    assert_text(text_clip(TEXT("a\xe2\x82\xac"), 4), "a\xe2\x82\xac");
}

static void a_failed_buffer_stays_failed_until_cleared(UNUSED void **state)
{
    AUTO(buf_free) struct buf buf = { 0 };

    buf_add_uint(&buf, UINT64_MAX);
    assert_null(buf_extend(&buf, SIZE_MAX));
    buf_add_char(&buf, 'x');
    assert_true(buf.failed);
    assert_text(buf_text(&buf), "18446744073709551615");
    buf_clear(&buf);
    buf_add_char(&buf, 'x');
    assert_text(buf_text(&buf), "x");
}

static void an_arena_is_zeroed_again_after_a_reset(UNUSED void **state)
{
    AUTO(arena_free) struct arena arena = { 0 };

    assert_null(arena_alloc(&arena, SIZE_MAX / 2, 4));
    char *first = arena_copy(&arena, TEXT("abc"));
    arena_reset(&arena);
    char *second = arena_alloc(&arena, 4, 1);
    assert_ptr_equal(first, second);
    assert_memory_equal(second, "\0\0\0", 4);
}

static void a_table_keeps_order_through_growth_and_removal(UNUSED void **state)
{
    AUTO(table_free) struct table table = { 0 };
    static int values[1000];

    for (int i = 0; i < 1000; i++)
        assert_int_equal(table_put(&table, TABLE_KEY(i), &values[i]), 0);
    TABLE_EACH(entry, &table) {
        int key = (int)((int *)entry->value - values);
        if (key % 2)
            assert_ptr_equal(table_remove(&table, TABLE_KEY(key)), &values[key]);
    }
    int expected = 0;
    TABLE_EACH(entry, &table) {
        assert_ptr_equal(entry->value, &values[expected]);
        assert_ptr_equal(table_get(&table, TABLE_KEY(expected)), &values[expected]);
        expected += 2;
    }
    assert_int_equal(expected, 1000);
    assert_int_equal(table.count, 500);
}

static void reading_stops_at_the_limit(UNUSED void **state)
{
    AUTO(closep) int fd = memfd_create("content", MFD_CLOEXEC);
    AUTO(buf_free) struct buf whole = { 0 }, part = { 0 };

    assert_int_equal(file_write_all(fd, TEXT("12345")), 0);
    lseek(fd, 0, SEEK_SET);
    assert_int_equal(file_read_fd(fd, 5, &whole), 0);
    lseek(fd, 0, SEEK_SET);
    assert_int_equal(file_read_fd(fd, 4, &part), -EFBIG);
    assert_text(buf_text(&part), "1234");
}

static void only_a_near_spelling_is_suggested(UNUSED void **state)
{
    struct spelling near = { .wrong = TEXT("Sevrers") }, far = { .wrong = TEXT("delete_file") };

    spelling_consider(&near, TEXT("version"));
    spelling_consider(&near, TEXT("servers"));
    spelling_consider(&far, TEXT("write_file"));
    assert_text(near.nearest, "servers");
    assert_true(spelling_is_close(&near));
    assert_false(spelling_is_close(&far));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hostile_text_stays_text),
        cmocka_unit_test(clipping_keeps_characters_whole),
        cmocka_unit_test(a_failed_buffer_stays_failed_until_cleared),
        cmocka_unit_test(an_arena_is_zeroed_again_after_a_reset),
        cmocka_unit_test(a_table_keeps_order_through_growth_and_removal),
        cmocka_unit_test(reading_stops_at_the_limit),
        cmocka_unit_test(only_a_near_spelling_is_suggested),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
