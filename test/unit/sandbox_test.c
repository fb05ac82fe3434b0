#include "unit.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/directory.h"
#include "base/file.h"
#include "sandbox/blueprint.h"
#include "sandbox/replays.h"
#include "sandbox/streams.h"
#include "sandbox/task_events.h"

#define TASK_A "0000000000000000000a"
#define TASK_B "0000000000000000000b"
#define TASK_C "0000000000000000000c"

static char state[32];
static struct premises premises;

static int open_premises(UNUSED void **unused)
{
    snprintf(state, sizeof(state), "/tmp/callgate-sandbox-XXXXXX");
    return mkdtemp(state) ? premises_open(&premises, state) : -1;
}

static int remove_premises(UNUSED void **unused)
{
    premises_close(&premises);
    return directory_remove(AT_FDCWD, state);
}

static void assert_kept(const struct streams *streams, const struct excerpt *excerpt,
                        const char *expected)
{
    AUTO(buf_free) struct buf kept = { 0 };

    assert_int_equal(streams_add_excerpt(&kept, streams, excerpt), strchr(expected, '[') != NULL);
    assert_text(buf_text(&kept), expected);
}

static void streams_are_the_same_however_they_are_split(UNUSED void **unused)
{
    const struct text input = TEXT("\1\0\0\0\0\0\0\5"
                                   "start"
                                   "\2\0\0\0\0\0\0\0"
                                   "\2\0\0\0\0\0\0\11"
                                   "just fits"
                                   "\1\0\0\0\0\0\0\36"
                                   "-------------------------: end");

    for (size_t step = 1; step <= input.len; step++) {
        AUTO(streams_free) struct streams streams = { .limit = 9 };
        for (size_t at = 0; at < input.len; at += step)
            streams_feed(&streams, (struct text){ input.ptr + at, MIN(step, input.len - at) });
        assert_kept(&streams, &streams.out, "star\n[26 bytes left out]\n: end");
        assert_kept(&streams, &streams.err, "just fits");
    }
}

static void a_torn_event_costs_only_itself(UNUSED void **unused)
{
    AUTO(buf_free) struct buf events = { 0 };
    uint64_t position = 0;

    assert_int_equal(task_events_add(premises.events, TASK_A, "created", TEXT("")), 0);
    AUTO(closep) int fd = openat(premises.events, TASK_A ".jsonl", O_WRONLY | O_APPEND);
    assert_int_equal(file_write_all(fd, TEXT("{\"version\":1,\"event\":\"torn")), 0);
    assert_int_equal(task_events_add(premises.events, TASK_A, "deleted", TEXT("")), 0);

    assert_int_equal(task_events_read(premises.events, TASK_A, &position, 1, &events), 0);
    assert_int_not_equal(position, 0);
    assert_int_equal(task_events_read(premises.events, TASK_A, &position, 1, &events), 0);
    assert_int_equal(position, 0);
    assert_text_contains(buf_text(&events), "{}},{\"event\":\"deleted\"");
    assert_null(strstr(events.ptr, "torn"));

    assert_false(task_events_are_full(premises.events, TASK_A));
    assert_int_equal(ftruncate(fd, TASK_EVENTS_MAX_BYTES), 0);
    assert_true(task_events_are_full(premises.events, TASK_A));
}

static void the_oldest_task_that_is_gone_is_forgotten(UNUSED void **unused)
{
    const char *const ids[] = { TASK_C, TASK_A, TASK_B };
    const struct task_list existing = { &(struct task){ .id = TASK_A }, 1 };

    for (size_t i = 0; i < ARRAY_SIZE(ids); i++)
        assert_int_equal(task_events_add(premises.events, ids[i], "created", TEXT("")), 0);
    task_events_prune(premises.events, &existing, 3);
    assert_true(task_events_exist(premises.events, TASK_A));
    assert_false(task_events_exist(premises.events, TASK_B));
    assert_true(task_events_exist(premises.events, TASK_C));
}

static void locks_exclude_by_name(UNUSED void **unused)
{
    int held = premises_lock(&premises, "one", 0, NULL);
    AUTO(closep) int other = premises_lock(&premises, "two", 0, NULL);

    assert_true(held >= 0 && other >= 0);
    assert_int_equal(premises_lock(&premises, "one", 0, NULL), -EWOULDBLOCK);
    closep(&held);
    AUTO(closep) int again = premises_lock(&premises, "one", 0, NULL);
    assert_true(again >= 0);
}

static int begin_and_keep(const char *key, const char *arguments)
{
    AUTO(replay_end) struct replay replay = { .premises = &premises, .lock = -1 };
    AUTO(json_doc_free) struct json_doc doc = { 0 };
    AUTO(buf_free) struct buf result = { 0 };
    struct json_failure failure;
    struct trouble trouble;

    int r = replay_begin(&replay, "tool", key, json_scan(&doc, text_of(arguments), 2, &failure),
                         &result, &trouble);
    if (r == 0)
        replay_keep(&replay, TEXT("{}"));
    return r;
}

static void keys_ignore_spelling_and_expire(UNUSED void **unused)
{
    AUTO(buf_free) struct buf names = { 0 };

    assert_int_equal(begin_and_keep("key", "{\"a\":1,\"b\":2}"), 0);
    assert_int_equal(begin_and_keep("key", "{\"b\":2.0, \"a\":1}"), 1);
    assert_int_equal(begin_and_keep("key", "{}"), TROUBLE);

    assert_int_equal(directory_list(premises.replays, &names), 0);
    assert_int_equal(utimensat(premises.replays, names.ptr, (struct timespec[2]){ 0 }, 0), 0);
    assert_int_equal(begin_and_keep("another", "{}"), 0);
    assert_int_equal(begin_and_keep("key", "{}"), 0);
}

static void each_dropped_setting_is_noticed(UNUSED void **unused)
{
    const struct sandbox_settings settings = { .memory_bytes = 7, .millicpus = 1, .pids = 9 };
    const char whole[] = "{\"HostConfig\":{\"Memory\":7,\"CpuQuota\":100,\"PidsLimit\":9,"
                         "\"ReadonlyRootfs\":true},\"Mounts\":[{\"Type\":\"tmpfs\"}]}";
    const char *const spoiled[] = { "Memory", "CpuQuota", "PidsLimit", "Readonly", "tmpfs" };
    AUTO(json_doc_free) struct json_doc doc = { 0 };
    struct json_failure failure;

    assert_null(blueprint_find_lapse(&settings, json_scan(&doc, text_of(whole), 8, &failure)));
    for (size_t i = 0; i < ARRAY_SIZE(spoiled); i++) {
        AUTO(freep) char *copy = strdup(whole);
        *strstr(copy, spoiled[i]) = '_';
        assert_non_null(
            blueprint_find_lapse(&settings, json_scan(&doc, text_of(copy), 8, &failure)));
    }
}

#define WITH_PREMISES(test) cmocka_unit_test_setup_teardown(test, open_premises, remove_premises)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(streams_are_the_same_however_they_are_split),
        WITH_PREMISES(a_torn_event_costs_only_itself),
        WITH_PREMISES(the_oldest_task_that_is_gone_is_forgotten),
        WITH_PREMISES(locks_exclude_by_name),
        WITH_PREMISES(keys_ignore_spelling_and_expire),
        cmocka_unit_test(each_dropped_setting_is_noticed),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
