/* The files that a policy was loaded from. */
#include "test/unit/unit.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/file.h"
#include "policy/policy.h"

static char directory[32];
static struct policy_files files, later;

static int enter_directory(UNUSED void **state)
{
    strcpy(directory, "/tmp/callgate-files-XXXXXX");
    return mkdtemp(directory) ? chdir(directory) : -1;
}

static int remove_directory(UNUSED void **state)
{
    policy_files_free(&files);
    policy_files_free(&later);
    unlink("a");
    unlink("b");
    unlink("link");
    return rmdir(directory);
}

static void put(const char *name, const char *content)
{
    assert_int_equal(file_replace_at(AT_FDCWD, name, text_of(content), false), 0);
}

static void assert_reads(struct policy_files *set, const char *path, int error,
                         const char *expected)
{
    struct text content = { 0 };

    assert_int_equal(policy_files_read(set, path, 16, &content), error);
    assert_text(content, expected);
}

static void file_is_read_once_and_its_change_is_noticed(UNUSED void **state)
{
    put("a", "one");
    assert_reads(&files, "a", 0, "one");
    assert_false(policy_files_are_stale(&files));
    put("a", "two");
    assert_reads(&files, "a", 0, "one");
    assert_true(policy_files_are_stale(&files));
}

static void swapped_link_is_a_change(UNUSED void **state)
{
    put("a", "one");
    put("b", "two");
    assert_int_equal(symlink("a", "link"), 0);
    assert_reads(&files, "link", 0, "one");
    assert_int_equal(unlink("link") | symlink("b", "link"), 0);
    assert_true(policy_files_are_stale(&files));
}

static void file_that_was_missing_is_watched_for(UNUSED void **state)
{
    assert_reads(&files, "a", -ENOENT, "");
    assert_false(policy_files_are_stale(&files));
    put("a", "one");
    assert_true(policy_files_are_stale(&files));
}

static void pipe_is_remembered_and_never_waited_for(UNUSED void **state)
{
    char path[32];
    int ends[2];

    assert_int_equal(pipe(ends), 0);
    assert_int_equal(file_write_all(ends[1], TEXT("piped")), 0);
    close(ends[1]);
    snprintf(path, sizeof(path), "/proc/self/fd/%d", ends[0]);
    assert_reads(&files, path, 0, "piped");
    close(ends[0]);
    assert_false(policy_files_are_stale(&files));

    later.previous = &files;
    assert_reads(&later, path, 0, "piped");
    assert_int_equal(mkfifo("a", 0600), 0);
    assert_reads(&later, "a", -EINVAL, "");
}

static void packed_set_stands_in_for_the_disk(UNUSED void **state)
{
    AUTO(buf_free) struct buf packed = { 0 };

    put("a", "one");
    put("b", "more than sixteen bytes");
    assert_reads(&files, "a", 0, "one");
    assert_reads(&files, "b", -EFBIG, "");
    policy_files_pack(&files, &packed);
    put("a", "two");
    put("link", "new");

    assert_int_equal(policy_files_unpack(&later, buf_text(&packed)), 0);
    assert_reads(&later, "a", 0, "one");
    assert_reads(&later, "b", -EFBIG, "");
    assert_reads(&later, "link", -ENOENT, "");
}

static void truncated_pack_is_refused(UNUSED void **state)
{
    AUTO(buf_free) struct buf packed = { 0 };

    put("a", "one");
    assert_reads(&files, "a", 0, "one");
    policy_files_pack(&files, &packed);
    for (size_t len = 1; len < packed.len; len++) {
        assert_int_equal(policy_files_unpack(&later, (struct text){ packed.ptr, len }), -EBADMSG);
        policy_files_free(&later);
    }
}

static void policy_loads_again_without_its_files(UNUSED void **state)
{
    AUTO(policy_freep) struct policy *first = NULL, *second = NULL;
    AUTO(buf_free) struct buf packed = { 0 };
    const char *const tools[] = { "b" };
    struct policy_options options = {
        .path = "a", .tools_paths = tools, .tools_path_count = 1, .files = &files
    };

    put("a", "version: 1");
    put("b", "[]");
    assert_int_equal(policy_load(&options, &first), 0);
    policy_files_pack(&files, &packed);
    assert_int_equal(unlink("a") | unlink("b"), 0);
    assert_int_equal(policy_files_unpack(&later, buf_text(&packed)), 0);
    options.files = &later;
    assert_int_equal(policy_load(&options, &second), 0);
    assert_string_equal(policy_hash(first), policy_hash(second));
}

#define in_directory(test) cmocka_unit_test_setup_teardown(test, enter_directory, remove_directory)

int main(void)
{
    const struct CMUnitTest tests[] = {
        in_directory(file_is_read_once_and_its_change_is_noticed),
        in_directory(swapped_link_is_a_change),
        in_directory(file_that_was_missing_is_watched_for),
        in_directory(pipe_is_remembered_and_never_waited_for),
        in_directory(packed_set_stands_in_for_the_disk),
        in_directory(truncated_pack_is_refused),
        in_directory(policy_loads_again_without_its_files),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
