#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <sys/stat.h>

#include "test/unit/unit.h"
#include "workload/resolve.h"

static char root[] = "/tmp/callgate-resolve-XXXXXX";
static struct path_view view = { .cwd = "/data/sub", .home = "/home" };

static int make_tree(UNUSED void **state)
{
    static const char *const directories[] = { "data", "data/sub", "home", "far", "far/deep" };
    static const char *const links[][2] = {
        { "data/absolute", "/far/deep" },
        { "data/relative", "../far" },
        { "data/above", "../../../../.." },
        { "data/dangling", "/far/new/file" },
        { "data/loop", "loop" },
        { "data/chain", "relative/deep" },
    };

    assert_non_null(mkdtemp(root));
    view.root_fd = open(root, O_PATH | O_CLOEXEC);
    for (size_t i = 0; i < ARRAY_SIZE(directories); i++)
        assert_int_equal(mkdirat(view.root_fd, directories[i], 0700), 0);
    for (size_t i = 0; i < ARRAY_SIZE(links); i++)
        assert_int_equal(symlinkat(links[i][1], view.root_fd, links[i][0]), 0);
    return mknodat(view.root_fd, "data/file", S_IFREG | 0600, 0);
}

static int remove_one(const char *path, UNUSED const struct stat *status, UNUSED int type,
                      UNUSED struct FTW *position)
{
    return remove(path);
}

static int remove_tree(UNUSED void **state)
{
    close(view.root_fd);
    return nftw(root, remove_one, 8, FTW_DEPTH | FTW_PHYS);
}

static void assert_resolves(const char *path, bool clean_first, const char *expected)
{
    AUTO(buf_free) struct buf out = { 0 };

    assert_int_equal(path_resolve(&view, text_of(path), clean_first, &out), 0);
    assert_text(buf_text(&out), expected);
}

static void assert_fails(const struct path_view *through, struct text path, int error)
{
    AUTO(buf_free) struct buf out = { 0 };

    assert_int_equal(path_resolve(through, path, false, &out), error);
    assert_int_equal(out.len, 0);
}

static void test_paths_that_cleaning_does_not_change(UNUSED void **state)
{
    static const char *const cases[][2] = {
        { "/", "/" },
        { "", "/data/sub" },
        { "//data/./sub//", "/data/sub" },
        { "../file", "/data/file" },
        { "~", "/home" },
        { "~/notes", "/home/notes" },
        { "./~/notes", "/data/sub/~/notes" },
        { "/data/absolute/x", "/far/deep/x" },
        { "/data/chain", "/far/deep" },
        { "/data/dangling", "/far/new/file" },
        { "/data/file/below", "/data/file/below" },
        { "/data/new/newer/../../relative", "/far" },
        /* The host has these, and the root does not. */
        { "/../../proc/self", "/proc/self" },
        { "/data/above/proc/self", "/proc/self" },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        assert_resolves(cases[i][0], false, cases[i][1]);
        assert_resolves(cases[i][0], true, cases[i][1]);
    }
}

static void test_dots_after_a_link_have_two_meanings(UNUSED void **state)
{
    assert_resolves("/data/absolute/../x", false, "/far/x");
    assert_resolves("/data/absolute/../x", true, "/data/x");
}

static void test_what_cannot_be_resolved(UNUSED void **state)
{
    const struct path_view homeless = { .root_fd = view.root_fd };

    assert_fails(&view, TEXT("/data/loop"), -ELOOP);
    assert_fails(&view, TEXT("~root/x"), -EINVAL);
    assert_fails(&view, TEXT("/data/a\0b"), -EINVAL);
    assert_fails(&homeless, TEXT("~/x"), -ENOENT);
    assert_fails(&homeless, TEXT("x"), -ENOENT);
}

static void test_work_is_bounded(UNUSED void **state)
{
    AUTO(buf_free) struct buf path = { 0 };

    buf_printf(&path, "/%0*d", NAME_MAX + 1, 0);
    assert_fails(&view, buf_text(&path), -ENAMETOOLONG);
    buf_clear(&path);
    for (int i = 0; i < 1000; i++)
        buf_add_string(&path, i < 500 ? "/a" : "/..");
    assert_fails(&view, buf_text(&path), -ELOOP);
    buf_printf(&path, "%*s", PATH_MAX, "");
    assert_fails(&view, buf_text(&path), -ENAMETOOLONG);
}

static void test_links_in_proc_are_not_followed(UNUSED void **state)
{
    AUTO(closep) int host_fd = open("/", O_PATH | O_CLOEXEC);
    const struct path_view host = { .root_fd = host_fd };

    assert_fails(&host, TEXT("/proc/self/cwd"), -EXDEV);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_paths_that_cleaning_does_not_change),
        cmocka_unit_test(test_dots_after_a_link_have_two_meanings),
        cmocka_unit_test(test_what_cannot_be_resolved),
        cmocka_unit_test(test_work_is_bounded),
        cmocka_unit_test(test_links_in_proc_are_not_followed),
    };

    return cmocka_run_group_tests(tests, make_tree, remove_tree);
}
