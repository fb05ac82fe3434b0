/* The chain's fields, its writer across engines, and its check on damaged logs. */
#include "test/unit/unit.h"

#include <sys/mman.h>

#include "base/file.h"
#include "export/chain_check.h"
#include "export/chain_writer.h"

#define RECORD "{\"time\":\"2026-01-02T03:04:05Z\",\"reason\":\"a \\\" and a }\",\"kinds\":{}}\n"

struct outcome {
    uint64_t faults, notes, records, anchored;
};

static struct outcome check_log(struct text log, struct chain_head head)
{
    struct chain_anchor anchor = { .head = head, .hash_bytes = CHAIN_HASH_BYTES };
    AUTO(chain_check_free) struct chain_check check = { .anchors = &anchor, .anchor_count = 1 };

    chain_check_begin_file(&check, "log");
    while (log.len) {
        const char *newline = memchr(log.ptr, '\n', log.len);
        size_t len = newline ? (size_t)(newline - log.ptr) : log.len;
        AUTO(freep) char *exact = malloc(MAX(len, 1)); /* so that ASan sees a read past it */

        memcpy(exact, log.ptr, len);
        chain_check_line(&check, (struct text){ exact, len });
        log = text_skip(log, len + (newline != NULL));
    }
    chain_check_end(&check);
    return (struct outcome){ check.faults.count, check.notes.count, check.records,
                             check.anchored_records };
}

static struct chain_head seal(struct chain_writer *writer, const struct log_file *file,
                              struct buf *log)
{
    size_t start = log->len;

    chain_writer_rewind(writer, file);
    buf_add_text(log, TEXT(RECORD));
    return chain_writer_seal(writer, log, start);
}

static struct chain_head append(struct chain_writer *writer, const struct log_file *file,
                                struct buf *log)
{
    struct chain_head head = seal(writer, file, log);

    chain_writer_begin_write(writer);
    chain_writer_end_write(writer, &head, file);
    return head;
}

static int set_up(void **state)
{
    *state = chain_writer_new();
    chain_writer_resume(*state);
    return 0;
}

static int tear_down(void **state)
{
    chain_writer_free(*state);
    return 0;
}

static void test_any_changed_bit_or_cut_is_a_fault(void **state)
{
    AUTO(buf_free) struct buf log = { 0 };
    struct chain_head head;

    for (int i = 0; i < 3; i++)
        head = append(*state, NULL, &log);
    assert_int_equal(check_log(buf_text(&log), head).faults, 0);
    for (size_t bit = 0; bit < 8 * log.len; bit++) {
        ((uint8_t *)log.ptr)[bit / 8] ^= 1 << bit % 8;
        assert_int_not_equal(check_log(buf_text(&log), head).faults, 0);
        ((uint8_t *)log.ptr)[bit / 8] ^= 1 << bit % 8;
    }
    for (size_t len = 0; len < log.len - 1; len++)
        assert_int_equal(check_log((struct text){ log.ptr, len }, head).faults, 1);
}

static void test_record_torn_anywhere_is_only_a_note(void **state)
{
    AUTO(buf_free) struct buf log = { 0 }, lost = { 0 };
    size_t cut = 1;

    do {
        buf_clear(&lost);
        seal(*state, NULL, &lost);
        buf_printf(&log, "%.*s\n", (int)cut, lost.ptr);
        append(*state, NULL, &log);
    } while (++cut < lost.len - 1);

    struct outcome outcome = check_log(buf_text(&log), chain_writer_head(*state));
    assert_int_equal(outcome.faults, 0);
    assert_int_equal(outcome.anchored, cut - 1);
    assert_int_equal(outcome.notes, cut - 1);
}

static void die_in_a_write(struct chain_writer *writer, bool reached_log, bool log_is_readable)
{
    AUTO(buf_free) struct buf log = { 0 }, nowhere = { 0 };
    AUTO(log_file_close) struct log_file file = log_file_of(-1, false);

    append(writer, NULL, &log);
    seal(writer, NULL, reached_log ? &log : &nowhere);
    chain_writer_begin_write(writer);

    file.fd = memfd_create("log", MFD_CLOEXEC);
    assert_int_equal(file_write_all(file.fd, buf_text(&log)), 0);
    assert_int_equal(fstat(file.fd, &file.status), 0);
    chain_writer_resume(writer);
    struct chain_head head = append(writer, log_is_readable ? &file : NULL, &log);

    struct outcome outcome = check_log(buf_text(&log), head);
    assert_int_equal(outcome.faults, 0);
    assert_int_equal(outcome.records, 2 + reached_log);
    assert_int_equal(outcome.anchored, 2 + (reached_log && log_is_readable));
}

static void test_engine_that_dies_in_a_write_breaks_nothing(UNUSED void **state)
{
    for (unsigned way = 0; way < 4; way++) {
        void *writer;

        set_up(&writer);
        die_in_a_write(writer, way & 1, way & 2);
        tear_down(&writer);
    }
}

static void test_longest_fields_fit_their_room(UNUSED void **state)
{
    AUTO(buf_free) struct buf line = { 0 };
    struct chain_link link = { .self.seq = 1, .previous.seq = UINT64_MAX, .new_file = true };

    buf_add_text(&line, TEXT(RECORD));
    chain_seal(&line, 0, &link);
    assert_in_range(line.len - strlen(RECORD), 1, CHAIN_FIELDS_MAX - strlen("}\n"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(test_any_changed_bit_or_cut_is_a_fault, set_up, tear_down),
        cmocka_unit_test_setup_teardown(test_record_torn_anywhere_is_only_a_note, set_up,
                                        tear_down),
        cmocka_unit_test(test_engine_that_dies_in_a_write_breaks_nothing),
        cmocka_unit_test(test_longest_fields_fit_their_room),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
