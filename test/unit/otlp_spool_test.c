#include "test/unit/unit.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/file.h"
#include "otlp/spool_files.h"

#define VERSION_AT 8
#define HEADER_LEN 48

/* "bb" and "ccc" wait; "a" has been removed. Every later callgate must be able to read this. */
static const char version_1[] = "cg-spool"
                                "\x01\x00\x00\x00\x81\xf8\xef\x8e"
                                "\x49\x00\x00\x00\x00\x00\x00\x00\x01\x00\x00\x00\x00\x00\x00\x00"
                                "\x7e\x00\x00\x00\x00\x00\x00\x00\x03\x00\x00\x00\x00\x00\x00\x00"
                                "\xff\xfe\xc0\xc1\xff\xfe\xc0\xc1\xc9\xce\x57\xe8"
                                "\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"
                                "a"
                                "\xff\xfe\xc0\xc1\xff\xfe\xc0\xc1\x05\xdf\x60\x2b"
                                "\x02\x00\x00\x00\x01\x00\x00\x00\x00\x00\x00\x00"
                                "bb"
                                "\xff\xfe\xc0\xc1\xff\xfe\xc0\xc1\xa0\xad\x38\x4e"
                                "\x03\x00\x00\x00\x02\x00\x00\x00\x00\x00\x00\x00"
                                "ccc";

static int file_holding(struct text content)
{
    int fd = memfd_create("spool", MFD_CLOEXEC);

    assert_int_equal(file_write_all(fd, content), 0);
    return fd;
}

static struct spool load(int fd)
{
    struct spool spool = { .fd = fd };

    assert_int_equal(spool_load(&spool), 0);
    return spool;
}

static void append(struct spool *spool, const char *item)
{
    assert_int_equal(spool_append(spool, text_of(item), MIB), 0);
}

/* Each item with a space after it, and "? " for one that is damaged. Valid until the next call. */
static const char *drain(int fd)
{
    static char told[256];
    AUTO(buf_free) struct buf item = { 0 };
    struct spool spool = load(fd);
    char *end = told;

    for (*end = '\0'; spool_count(&spool);) {
        struct spool_place at = spool.head;
        bool found = spool_read(&spool, &at, &item);
        assert_in_range(at.number - spool.head.number, 1, 8);
        for (uint64_t number = spool.head.number + found; number < at.number; number++)
            end = stpcpy(end, "? ");
        if (found)
            end = stpcpy(stpcpy(end, buf_string(&item)), " ");
        spool_remove(&spool, at);
    }
    return told;
}

static void test_first_version_is_read_and_written(UNUSED void **state)
{
    AUTO(closep) int old = file_holding((struct text){ version_1, sizeof(version_1) - 1 });
    AUTO(closep) int fd = file_holding(TEXT(""));
    AUTO(buf_free) struct buf bytes = { 0 };
    struct spool spool = load(fd);
    struct spool_place at = spool.head;

    append(&spool, "a");
    append(&spool, "bb");
    assert_true(spool_read(&spool, &at, &bytes));
    append(&spool, "ccc");
    spool_remove(&spool, at);
    buf_clear(&bytes);
    assert_int_equal(file_read_fd(fd, KIB, &bytes), 0);
    assert_int_equal(bytes.len, sizeof(version_1) - 1);
    assert_memory_equal(bytes.ptr, version_1, bytes.len);

    assert_string_equal(drain(old), "bb ccc ");
    assert_string_equal(drain(old), "");
}

static void test_any_damaged_byte_costs_one_item_at_most(UNUSED void **state)
{
    for (size_t at = 0; at < sizeof(version_1) - 1; at++) {
        AUTO(closep) int fd = file_holding((struct text){ version_1, sizeof(version_1) - 1 });

        assert_int_equal(pwrite(fd, &(char){ version_1[at] ^ 0x10 }, 1, (off_t)at), 1);
        if (at >= VERSION_AT && at < VERSION_AT + sizeof(uint32_t))
            assert_int_equal(spool_load(&(struct spool){ .fd = fd }), -EPROTONOSUPPORT);
        else if (at < HEADER_LEN)
            assert_string_equal(drain(fd), "a bb ccc ");
        else if (at < HEADER_LEN + 25)
            assert_string_equal(drain(fd), "bb ccc ");
        else
            assert_string_equal(drain(fd), at < HEADER_LEN + 25 + 26 ? "? ccc " : "bb ? ");
    }
}

static void test_file_cut_anywhere_is_counted_and_still_usable(UNUSED void **state)
{
    for (size_t len = 0; len < sizeof(version_1) - 1; len++) {
        AUTO(closep) int fd = file_holding((struct text){ version_1, len });
        struct spool spool = load(fd);

        append(&spool, "new");
        assert_string_equal(drain(fd), len < HEADER_LEN             ? "new "
                                       : len < HEADER_LEN + 25 + 26 ? "? ? new "
                                                                    : "bb ? new ");
    }
}

static void test_room_is_reused_and_old_items_stay_gone(UNUSED void **state)
{
    AUTO(closep) int fd = file_holding((struct text){ version_1, sizeof(version_1) - 1 });
    struct spool spool = load(fd);

    assert_int_equal(spool_append(&spool, TEXT("d"), sizeof(version_1)), -EFBIG);
    spool_remove(&spool, spool.tail);
    assert_int_equal(spool_append(&spool, TEXT("d"), sizeof(version_1)), 0);
    assert_int_equal(pwrite(fd, "x", 1, 0), 1);
    assert_string_equal(drain(fd), "d ");
}

static void test_write_that_is_cut_short_adds_nothing(UNUSED void **state)
{
    AUTO(closep) int fd = file_holding(TEXT(""));
    struct spool spool = load(fd);
    struct rlimit usual;

    append(&spool, "a");
    signal(SIGXFSZ, SIG_IGN);
    getrlimit(RLIMIT_FSIZE, &usual);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){ spool.tail.offset + 26, usual.rlim_max });
    int r = spool_append(&spool, TEXT("too long"), MIB);
    setrlimit(RLIMIT_FSIZE, &usual);
    assert_true(r < 0);
    append(&spool, "b");
    assert_string_equal(drain(fd), "a b ");
}

static int remove_one(const char *path, UNUSED const struct stat *file, UNUSED int type,
                      UNUSED struct FTW *walk)
{
    return remove(path);
}

static int make_state(void **state)
{
    *state = mkdtemp(strdup("/tmp/callgate-spool-XXXXXX"));
    return *state ? 0 : -1;
}

static int remove_state(void **state)
{
    AUTO(freep) char *path = *state;

    return nftw(path, remove_one, 4, FTW_DEPTH | FTW_PHYS);
}

static void test_killed_gates_file_is_claimed_before_its_engine_ends(void **state)
{
    int lifeline[2];

    assert_int_equal(pipe(lifeline), 0);
    pid_t gate = fork();
    if (gate == 0) {
        struct spool spool = { .fd = spool_files_claim(*state, "traces", MIB) };
        close(lifeline[1]);
        if (fork() == 0 && read(lifeline[0], &(char){ 0 }, 1) == 0 &&
            spool_files_begin(&spool) == 0)
            spool_append(&spool, TEXT("late"), MIB);
        _exit(0);
    }
    waitpid(gate, NULL, 0);

    AUTO(closep) int fd = spool_files_claim(*state, "traces", MIB);
    struct spool spool = { .fd = fd };
    assert_int_equal(spool_files_begin(&spool), -EWOULDBLOCK);
    close(lifeline[0]);
    close(lifeline[1]);
    while (spool_files_begin(&spool) == -EWOULDBLOCK)
        usleep(1000);
    assert_string_equal(drain(fd), "late ");
}

static void test_other_versions_and_links_are_left_alone(void **state)
{
    const struct text future = TEXT("cg-spool\2\0\0\0 and whatever a later version keeps here");
    AUTO(closep) int directory = file_open_directory(*state, "spool");
    AUTO(buf_free) struct buf content = { 0 };

    assert_int_equal(file_replace_at(directory, "logs.0", future, false), 0);
    assert_int_equal(file_replace_at(directory, "precious", TEXT("!"), false), 0);
    assert_int_equal(symlinkat("precious", directory, "logs.1"), 0);
    assert_int_equal(linkat(directory, "precious", directory, "logs.2", 0), 0);
    AUTO(closep) int fd = spool_files_claim(*state, "logs", MIB);
    struct spool spool = load(fd);
    append(&spool, "a");

    assert_int_equal(file_read_at(directory, "logs.0", KIB, &content), 0);
    assert_true(text_equal(buf_text(&content), future));
    buf_clear(&content);
    assert_int_equal(file_read_at(directory, "precious", KIB, &content), 0);
    assert_text(buf_text(&content), "!");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_first_version_is_read_and_written),
        cmocka_unit_test(test_any_damaged_byte_costs_one_item_at_most),
        cmocka_unit_test(test_file_cut_anywhere_is_counted_and_still_usable),
        cmocka_unit_test(test_room_is_reused_and_old_items_stay_gone),
        cmocka_unit_test(test_write_that_is_cut_short_adds_nothing),
        cmocka_unit_test_setup_teardown(test_killed_gates_file_is_claimed_before_its_engine_ends,
                                        make_state, remove_state),
        cmocka_unit_test_setup_teardown(test_other_versions_and_links_are_left_alone, make_state,
                                        remove_state),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
