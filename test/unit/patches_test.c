#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "engine/patches.h"

#define SENT "0123456789abcdefghij"

/* What a server would get if it read SENT in pieces of `size`. */
static void expect_read(struct patches *patches, size_t size, const char *wanted)
{
    char got[] = SENT;

    for (size_t position = 0; position < strlen(SENT); position += size) {
        AUTO(buf_free) struct buf changed = { 0 };
        struct text read = { &SENT[position], MIN(size, strlen(SENT) - position) };
        size_t offset = patches_render(patches, 0, read, position, &changed);
        assert_true(offset + changed.len <= read.len);
        if (changed.len)
            memcpy(got + position + offset, changed.ptr, changed.len);
        patches_consume(patches, position + read.len);
    }
    assert_string_equal(got, wanted);
}

static void any_split_gets_the_same_changes(UNUSED void **state)
{
    for (size_t size = 1; size <= strlen(SENT); size++) {
        struct patches patches = { 0 };
        patches_replace(&patches, 12, TEXT("CDE"));
        patches_fill(&patches, 2, 4, '!');
        patches_replace(&patches, 5, TEXT("xy"));
        expect_read(&patches, size, "01!!!xy789abCDEfghij");
        assert_int_equal(patches.end, 0);
        assert_null(patches.list.ptr);
    }
}

static void a_fill_can_be_endless(UNUSED void **state)
{
    AUTO(patches_free) struct patches patches = { 0 };

    patches_fill(&patches, 17, UINT64_MAX / 2, '!');
    expect_read(&patches, 6, "0123456789abcdefg!!!");
    assert_int_not_equal(patches.end, 0);
}

static void a_mark_leaves_out_what_was_made_before(UNUSED void **state)
{
    AUTO(patches_free) struct patches patches = { 0 };
    AUTO(buf_free) struct buf changed = { 0 };

    patches_fill(&patches, 1, 1, '!');
    patches_fill(&patches, 6, 1, '?');
    size_t mark = patches_mark(&patches);
    patches_replace(&patches, 4, TEXT("x"));
    patches_replace(&patches, 8, TEXT("y"));
    assert_int_equal(patches_render(&patches, mark, TEXT(SENT), 0, &changed), 4);
    assert_string_equal(buf_string(&changed), "x5?7y");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_split_gets_the_same_changes),
        cmocka_unit_test(a_fill_can_be_endless),
        cmocka_unit_test(a_mark_leaves_out_what_was_made_before),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
