/* From the API server's lists and events to the placement of a process. */
#include "test/unit/policy_fixture.h"

#include <errno.h>

#include "base/log.h"
#include "workload/pod_feed.h"

#define POD(uid, metadata, rest)                                                                   \
    "{'metadata':{'uid':'" uid "','name':'p','namespace':'shop','resourceVersion':'7'" metadata    \
    "}" rest "}"
#define EVENT(type, object) "{'type':'" type "','object':" object "}\n"
#define OWNER(kind, name)                                                                          \
    ",'ownerReferences':[{'kind':'" kind "','name':'" name "','controller':true}]"
#define SPEC(containers) ",'spec':{'serviceAccountName':'reader'," containers "}"
#define ONE "'containers':[{'name':'a','image':'x:1'}]"
#define INIT ",'initContainers':[{'name':'i','image':'y:1'}]"
#define INIT_DONE                                                                                  \
    ",'status':{'initContainerStatuses':[{'name':'i','state':{'terminated':{'exitCode':0}}}]}"

static struct selection selection;
static struct pod_feed feed;
static struct buf json;

static int begin(UNUSED void **state)
{
    selection = (struct selection){ 0 };
    feed = (struct pod_feed){ .atlas = calloc(1, sizeof(struct atlas)), .selection = &selection };
    return !feed.atlas;
}

static int end(UNUSED void **state)
{
    pod_feed_free(&feed);
    free(feed.atlas);
    return 0;
}

static int take(const char *events)
{
    return pod_feed_take_events(&feed, json_from_quotes(&json, events));
}

static int take_page(const char *page)
{
    return pod_feed_take_page(&feed, json_from_quotes(&json, page));
}

/* Of the container "c1". */
static struct placement placed(const char *uid)
{
    struct placement placement = { .container_id = "c1",
                                   .unknown = UNKNOWN_POD | UNKNOWN_CONTAINER | UNKNOWN_IMAGE };

    snprintf(placement.pod_uid, sizeof(placement.pod_uid), "%s", uid);
    atlas_complete(feed.atlas, &placement);
    return placement;
}

static void events_may_be_split_anywhere(UNUSED void **state)
{
    struct text events = json_from_quotes(
        &json, EVENT("ADDED", POD("u", ",'labels':{'app':'f\\u0069les'}", SPEC(ONE)))
                   EVENT("BOOKMARK", "{'metadata':{'resourceVersion':'9'}}"));

    for (size_t split = 0; split <= events.len; split++) {
        feed.atlas->editions[0] = 0;
        assert_int_equal(pod_feed_take_events(&feed, (struct text){ events.ptr, split }), 0);
        assert_int_equal(pod_feed_take_events(&feed, text_skip(events, split)), 0);
        struct placement found = placed("u");
        assert_string_equal(found.labels, "app=files\n");
        assert_string_equal(found.service_account, "reader");
        assert_string_equal(feed.version, "9");
    }
}

static void owners_are_followed_to_the_workload(UNUSED void **state)
{
    static const char *const cases[][2] = {
        { EVENT("ADDED",
                POD("u", ",'labels':{'pod-template-hash':'5d'}" OWNER("ReplicaSet", "a-b-5d"), "")),
          "Deployment/a-b" },
        { EVENT("ADDED", POD("u", OWNER("ReplicaSet", "a-5d"), "")), "ReplicaSet/a-5d" },
        { EVENT("ADDED", POD("u", OWNER("Job", "sync-29345678"), "")), "CronJob/sync" },
        { EVENT("ADDED", POD("u", OWNER("Job", "sync-2"), "")), "Job/sync-2" },
        { EVENT("ADDED", POD("u", OWNER("StatefulSet", "db"), "")), "StatefulSet/db" },
        { EVENT("ADDED", POD("u", OWNER("Node", "n1"), "")), "" },
    };
    char owner[POD_OWNER_SIZE];

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        assert_int_equal(take(cases[i][0]), 0);
        struct placement found = placed("u");
        placement_format_owner(&found, owner);
        assert_string_equal(owner, cases[i][1]);
    }
}

static void a_container_without_an_id_is_known_if_it_can_be_no_other(UNUSED void **state)
{
    static const char *const cases[][3] = {
        { EVENT("ADDED", POD("u", "", SPEC(ONE))), "a", "x:1" },
        { EVENT("ADDED", POD("u", "", SPEC(ONE INIT))), "", "" },
        { EVENT("ADDED", POD("u", "", SPEC(ONE INIT) INIT_DONE)), "a", "x:1" },
        { EVENT("ADDED", POD("u", "",
                             SPEC(ONE ",'initContainers':[{'name':'i','image':'x:1',"
                                      "'restartPolicy':'Always'}]") INIT_DONE)),
          "", "x:1" },
        { EVENT("ADDED",
                POD("u", "",
                    SPEC(ONE INIT) ",'status':{'containerStatuses':[{'name':'a',"
                                   "'lastState':{'terminated':{'containerID':'cri-o://c1'}}}]}")),
          "a", "x:1" },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        assert_int_equal(take(cases[i][0]), 0);
        struct placement found = placed("u");
        assert_string_equal(found.container, cases[i][1]);
        assert_string_equal(found.image, cases[i][2]);
        assert_int_equal(found.awaited, !*cases[i][1]);
    }
    /* As from inside the pod's own cgroup namespace. */
    assert_string_equal(placed("").pod_uid, "u");
}

static void a_placement_follows_its_pod_and_outlasts_it(UNUSED void **state)
{
    feed.atlas->is_selective = true;
    selection.labels = "gate";
    struct placement found = placed("u");
    assert_true(found.awaited && (found.unknown & UNKNOWN_SELECTION));

    take(EVENT("ADDED", POD("u", "", SPEC(ONE))));
    assert_true(atlas_complete(feed.atlas, &found) && found.spared && !found.unknown);
    uint64_t generation = atlas_generation(feed.atlas);
    take(EVENT("MODIFIED", POD("u", ",'annotations':{'a':'b'}", SPEC(ONE))));
    assert_int_equal(atlas_generation(feed.atlas), generation);
    take(EVENT("DELETED", POD("u", ",'labels':{'gate':''}", SPEC(ONE))));
    assert_true(atlas_complete(feed.atlas, &found) && !found.spared);

    /* Its slot is the last to be taken, and then the table is full. */
    for (int i = 0; i <= ATLAS_PODS; i++) {
        char event[256];
        assert_int_equal(placed("u").pod[0] != '\0', i < ATLAS_PODS);
        snprintf(event, sizeof(event), EVENT("ADDED", POD("v%d", "", "")), i);
        take(event);
    }
    assert_int_equal(feed.atlas->losses[ATLAS_LOSS_FULL], 1);
    assert_false(atlas_complete(feed.atlas, &found));
    assert_string_equal(found.namespace, "shop");
}

static void a_list_comes_in_pages_and_ends_the_pods_that_it_lacks(UNUSED void **state)
{
    take(EVENT("ADDED", POD("a", "", "")) EVENT("ADDED", POD("b", "", "")));
    feed.version[0] = '\0';

    assert_int_equal(take_page("{'metadata':{'continue':'more','resourceVersion':'8'},"
                               "'items':[" POD("b", "", "") "]}"),
                     0);
    assert_string_equal(feed.next_page, "more");
    assert_false(feed.version[0] || feed.atlas->gone_ns[0]);
    assert_int_equal(take_page("{'metadata':{'resourceVersion':'8'},'items':null}"), 0);
    assert_string_equal(feed.version, "8");
    assert_true(feed.atlas->gone_ns[0] && !feed.atlas->gone_ns[1]);

    assert_int_equal(take_page("<html>"), -EBADMSG);
    assert_int_equal(take_page("{'items':[]}"), -EBADMSG);
}

static void a_mirror_speaks_only_for_a_static_pod(UNUSED void **state)
{
#define MIRROR(of)                                                                                 \
    EVENT("ADDED", POD("u", ",'annotations':{'kubernetes.io/config.mirror':'" of "'}", ""))
    take(MIRROR("9f1a6c2b7e3d4a5b8c9d0e1f2a3b4c5d") MIRROR("8dbc5577-d0e2-4706-8787-57d52c03ddf2"));
    assert_string_equal(placed("9f1a6c2b7e3d4a5b8c9d0e1f2a3b4c5d").pod, "p");
    assert_string_equal(placed("8dbc5577-d0e2-4706-8787-57d52c03ddf2").pod, "");
}

static void bad_events_ask_for_a_new_list(UNUSED void **state)
{
    static const struct {
        const char *event;
        int result;
    } cases[] = {
        { EVENT("ERROR", "{'code':410}"), -ESTALE },
        { EVENT("ERROR", "{'code':504,'message':'too new'}"), -EREMOTEIO },
        { EVENT("ADDED", "[]"), -EBADMSG },
        { "{'type':\n", -EBADMSG },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        assert_int_equal(take(EVENT("ADDED", POD("u", ",'labels':7,'ownerReferences':{}",
                                                 SPEC("'containers':[1,{'name':[]}]")))),
                         0);
        assert_int_equal(take(cases[i].event), cases[i].result);
        assert_string_equal(feed.version, "");
    }
}

static void what_is_too_large_is_passed_over_and_known_to_be_missing(UNUSED void **state)
{
    AUTO(buf_free) struct buf event = { 0 };

    memset(buf_extend(&event, POD_FEED_MAX_LINE + 1), ' ', POD_FEED_MAX_LINE + 1);
    buf_add_string(&event, "\n{'type':'ADDED','object':{'metadata':{'uid':'u','name':'p',"
                           "'namespace':'n','resourceVersion':'1','labels':{'a':'b\\nforged=c'");
    for (int i = 0; i < POD_LABELS_SIZE; i++)
        buf_printf(&event, ",'k%d':'v'", i);
    buf_add_string(&event, "}},'spec':{'containers':[{}");
    for (int i = 0; i < POD_CONTAINERS; i++)
        buf_add_string(&event, ",{'image':'x'}");
    buf_add_string(&event, "]}}}\n");
    selection.labels = "k2047=v";

    assert_int_equal(take(buf_string(&event)), 0);
    struct placement found = placed("u");
    assert_int_equal(feed.atlas->losses[ATLAS_LOSS_UNREADABLE], 1);
    assert_int_equal(found.unknown, UNKNOWN_LABELS | UNKNOWN_CONTAINER | UNKNOWN_IMAGE);
    assert_false(found.spared || strstr(found.labels, "forged"));
}

static void readers_trust_nothing_in_the_atlas(UNUSED void **state)
{
    memset(feed.atlas->plates[0], 'x', sizeof(feed.atlas->plates[0]));
    feed.atlas->editions[0] = 1;
    strcpy(feed.atlas->plates[0][1].uid, "u");

    struct placement found = placed("u");
    assert_int_equal(strlen(found.namespace), sizeof(found.namespace) - 1);
    assert_int_equal(strlen(found.labels), sizeof(found.labels) - 1);
}

static void selectors_mean_what_they_do_to_kubectl(UNUSED void **state)
{
    static const char *const yes[] = { "",
                                       "app",
                                       "!tier",
                                       "app=files",
                                       "app == files",
                                       "tier!=a",
                                       "app in (git, files)",
                                       "app notin (git),tier notin (a)",
                                       "a.io/b=",
                                       "app,!tier" };
    static const char *const no[] = { "tier",  "!app",        "app=file",          "app!=files",
                                      "tier=", "tier in (a)", "app notin (files)", "app,tier" };
    static const char *const bad[] = { ",",         "app,", "=a",     "app in", "app in (a",
                                       "app files", "!a=b", "app=a*", "a>1" };
    AUTO(json_doc_free) struct json_doc doc = { 0 };
    struct json_failure failure;
    const struct json_node *labels =
        json_scan(&doc, json_from_quotes(&json, "{'app':'files','a.io/b':''}"), 2, &failure);

    for (size_t i = 0; i < ARRAY_SIZE(yes) + ARRAY_SIZE(no); i++) {
        selection.labels = i < ARRAY_SIZE(yes) ? yes[i] : no[i - ARRAY_SIZE(yes)];
        if (selection_check(&selection) < 0 ||
            selection_includes(&selection, "shop", labels) != (i < ARRAY_SIZE(yes)))
            fail_msg("%s", selection.labels);
    }
    log_quiet = true;
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
        if (selection_check(&(struct selection){ .labels = bad[i] }) == 0)
            fail_msg("%s", bad[i]);
    log_quiet = false;
}

static void namespaces_are_included_and_then_excluded(UNUSED void **state)
{
    selection.excluded_namespaces = (struct glob_list){ { "*-test" }, 1 };
    assert_true(selection_includes(&selection, NULL, NULL));

    selection.namespaces = (struct glob_list){ { "lab", "shop*" }, 2 };
    assert_true(selection_includes(&selection, "shop-eu", NULL));
    assert_false(selection_includes(&selection, "shop-test", NULL));
    assert_false(selection_includes(&selection, "kube-system", NULL));
    assert_false(selection_includes(&selection, NULL, NULL));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, begin, end)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(events_may_be_split_anywhere),
        TEST(owners_are_followed_to_the_workload),
        TEST(a_container_without_an_id_is_known_if_it_can_be_no_other),
        TEST(a_placement_follows_its_pod_and_outlasts_it),
        TEST(a_list_comes_in_pages_and_ends_the_pods_that_it_lacks),
        TEST(a_mirror_speaks_only_for_a_static_pod),
        TEST(bad_events_ask_for_a_new_list),
        TEST(what_is_too_large_is_passed_over_and_known_to_be_missing),
        TEST(readers_trust_nothing_in_the_atlas),
        TEST(selectors_mean_what_they_do_to_kubectl),
        TEST(namespaces_are_included_and_then_excluded),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
