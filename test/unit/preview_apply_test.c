/* An apply is all or nothing. Each call that changes the disk is replaced here, so that the process
 * can die, the call can fail, or somebody else can write, just before every one of them in turn. */
#include <errno.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "test/unit/preview_fixture.h"

#define CRASHED 42
#define THEIRS "somebody else's\n"

/* Replaces, deletes and adds files, and turns one into a directory and a directory into one. */
static const char proposal[] = "[{\"op\":\"edit\",\"path\":\"a\",\"old\":\"two\",\"new\":\"2\"},"
                               "{\"op\":\"delete\",\"path\":\"b\"},"
                               "{\"op\":\"move\",\"path\":\"d\",\"to\":\"b/e\"},"
                               "{\"op\":\"write\",\"path\":\"d\",\"content\":\"file\"},"
                               "{\"op\":\"delete\",\"path\":\"up\"}]";

static struct playground ground;
static int store;
static char id[PREVIEW_ID_LEN + 1];
static struct buf old_tree, new_tree;

static unsigned countdown;
static int (*mishap)(void);

static bool strikes(void)
{
    return countdown && --countdown == 0 && mishap() < 0;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved
int renameat2(int from, const char *old, int to, const char *new, unsigned flags)
{
    return strikes() ? -1 : (int)syscall(SYS_renameat2, from, old, to, new, flags);
}

int renameat(int from, const char *old, int to, const char *new)
{
    return renameat2(from, old, to, new, 0);
}

int unlinkat(int directory, const char *name, int flags)
{
    return strikes() ? -1 : (int)syscall(SYS_unlinkat, directory, name, flags);
}

int mkdirat(int directory, const char *name, mode_t mode)
{
    return strikes() ? -1 : (int)syscall(SYS_mkdirat, directory, name, mode);
}

int symlinkat(const char *target, int directory, const char *name)
{
    return strikes() ? -1 : (int)syscall(SYS_symlinkat, target, directory, name);
}

int fchmod(int fd, mode_t mode)
{
    return strikes() ? -1 : (int)syscall(SYS_fchmod, fd, mode);
}

int fsync(UNUSED int fd)
{
    return strikes() ? -1 : 0;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

static int crash(void)
{
    _exit(CRASHED);
}

static int break_down(void)
{
    errno = EIO;
    return -1;
}

static int write_theirs(void)
{
    put_file(ground.repository, "a", THEIRS);
    return 0;
}

static void describe(struct buf *out)
{
    static const char *const paths[] = {
        "a", "b", "b/e", "b/e/c", "d", "d/c", "up", REPOSITORY_JOURNAL,
    };

    buf_clear(out);
    for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
        struct fingerprint print = { "absent" };
        path_fingerprint(ground.repository, paths[i], &print);
        buf_printf(out, "%s: %s\n", paths[i], print.text);
    }
}

static void assert_tree(const struct buf *expected)
{
    AUTO(buf_free) struct buf tree = { 0 };

    describe(&tree);
    assert_string_equal(tree.ptr, expected->ptr);
}

static void begin(void)
{
    AUTO(preview_outcome_free) struct preview_outcome outcome = { 0 };

    playground_make(&ground);
    store = preview_open_store(ground.home);
    preview_propose(&(struct preview_request){ .rules = &preview_default_rules,
                                               .repository = ground.path,
                                               .proposal = text_of(proposal),
                                               .store = store },
                    &outcome);
    assert_true(outcome.allowed);
    memcpy(id, outcome.id, sizeof(id));
}

static void end(void)
{
    closep(&store);
    playground_remove(&ground);
}

/* Both return the rule, or "". */
static const char *apply(void)
{
    AUTO(preview_outcome_free) struct preview_outcome outcome = { 0 };

    preview_apply(&(struct preview_landing){ .store = store, .id = id }, &outcome);
    return outcome.rule ?: "";
}

static const char *recover(void)
{
    AUTO(preview_outcome_free) struct preview_outcome outcome = { 0 };

    preview_recover(ground.path, store, &outcome);
    return outcome.rule ?: "";
}

static bool crashes_at(unsigned step, const char *(*action)(void))
{
    int status;
    pid_t pid = fork();

    if (pid == 0) {
        mishap = crash;
        countdown = step;
        _exit(*action() ? EXIT_FAILURE : EXIT_SUCCESS);
    }
    assert_int_equal(waitpid(pid, &status, 0), pid);
    assert_true(WIFEXITED(status) && WEXITSTATUS(status) != EXIT_FAILURE);
    return WEXITSTATUS(status) == CRASHED;
}

/* Returns whether the mishap came before the apply was over. */
static bool apply_with(int (*what)(void), unsigned step, const char **rule)
{
    mishap = what;
    countdown = step;
    *rule = apply();
    bool struck = countdown == 0;
    countdown = 0;
    return struck;
}

static bool has_landed(void)
{
    AUTO(proposal_free) struct proposal kept = { 0 };

    assert_int_equal(proposals_load(store, id, &kept), 0);
    return kept.status == PROPOSAL_APPLIED;
}

static void assert_all_or_nothing_and_once(void)
{
    bool landed = has_landed();

    assert_tree(landed ? &new_tree : &old_tree);
    assert_string_equal(apply(), landed ? "preview.reused" : "");
    assert_tree(&new_tree);
}

static int learn_both_trees(UNUSED void **state)
{
    begin();
    describe(&old_tree);
    assert_string_equal(apply(), "");
    describe(&new_tree);
    assert_string_not_equal(old_tree.ptr, new_tree.ptr);
    end();
    return 0;
}

static void a_crash_at_any_step_is_undone_or_finished(UNUSED void **state)
{
    unsigned step = 0, landed = 0;

    for (bool crashed = true; crashed; end()) {
        begin();
        crashed = crashes_at(++step, apply);
        /* The recovery crashes too, a little later each time. */
        for (unsigned inner = 1; crashes_at(inner, recover); inner += 1 + inner / 3)
            continue;
        landed += has_landed();
        assert_all_or_nothing_and_once();
    }
    assert_in_range(landed, 5, step - 20);
}

static void a_failure_at_any_step_leaves_all_or_nothing(UNUSED void **state)
{
    unsigned step = 0, refused = 0;
    const char *rule;

    for (bool struck = true; struck; end()) {
        begin();
        struck = apply_with(break_down, ++step, &rule);
        assert_string_equal(rule, has_landed() ? "" : "preview.unavailable");
        refused += *rule != '\0';
        if (*rule)
            assert_tree(&old_tree);
        assert_string_equal(recover(), "");
        assert_all_or_nothing_and_once();
    }
    assert_true(refused >= 20);
}

static void assert_file(const char *path, const char *expected)
{
    AUTO(buf_free) struct buf content = { 0 };

    assert_int_equal(file_read_at(ground.repository, path, KIB, &content), 0);
    assert_text(buf_text(&content), expected);
}

static void a_write_during_the_apply_is_never_lost(UNUSED void **state)
{
    unsigned stale = 0;
    const char *rule;

    begin();
    for (unsigned step = 1; apply_with(write_theirs, step, &rule); step++) {
        assert_file("a", THEIRS);
        if (*rule) {
            assert_string_equal(rule, "preview.stale");
            put_file(ground.repository, "a", "one\ntwo\nthree\n");
            assert_tree(&old_tree);
            stale++;
        }
        end();
        begin();
    }
    end();
    assert_true(stale >= 10);
}

static void recovery_keeps_both_versions_of_a_file_that_changed_after_the_crash(UNUSED void **state)
{
    for (unsigned step = 1;; step++, end()) {
        begin();
        assert_true(crashes_at(step, apply));
        if (faccessat(ground.repository, "b/e", F_OK, 0) == 0)
            break;
    }
    write_theirs();
    assert_string_equal(recover(), "preview.unavailable");
    assert_file("a", THEIRS);
    assert_file(REPOSITORY_JOURNAL "/new-0", "one\ntwo\nthree\n");
    assert_file("b", "no end");
    end();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_crash_at_any_step_is_undone_or_finished),
        cmocka_unit_test(a_failure_at_any_step_leaves_all_or_nothing),
        cmocka_unit_test(a_write_during_the_apply_is_never_lost),
        cmocka_unit_test(recovery_keeps_both_versions_of_a_file_that_changed_after_the_crash),
    };

    return cmocka_run_group_tests(tests, learn_both_trees, NULL);
}
