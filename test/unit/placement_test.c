/* From cgroup paths to a placement, and from that to a policy entry. */
#include "test/unit/policy_fixture.h"

#include "engine/choice.h"
#include "workload/cgroup_path.h"

#define ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define OTHER_ID "ffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff"
#define UID "8dbc5577-d0e2-4706-8787-57d52c03ddf2"
#define UID_ "8dbc5577_d0e2_4706_8787_57d52c03ddf2"
#define OTHER_UID "00000000-0000-0000-0000-000000000000"
#define HASH "9f1a6c2b7e3d4a5b8c9d0e1f2a3b4c5d"
#define SLICES "0::/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod" UID_ ".slice"

static const struct {
    const char *memberships, *runtime, *id, *uid;
} paths[] = {
    { SLICES "/cri-containerd-" ID ".scope\n", "containerd", ID, UID },
    { SLICES "/crio-" ID ".scope\n", "cri-o", ID, UID },
    { SLICES "/crio-" ID ".scope/container\n", "cri-o", ID, UID },
    { SLICES "/crio-conmon-" ID ".scope\n", "", "", UID },
    { SLICES "/docker-" ID ".scope\n", "docker", ID, UID },
    { "0::/kubepods.slice/kubepods-pod" UID_ ".slice/crio-" ID ".scope", "cri-o", ID, UID },
    { "0::/kubepods/besteffort/pod" UID "/" ID "\n", "", ID, UID },
    { "0::/kubepods/pod" UID "/crio-" ID "\n", "cri-o", ID, UID },
    { "0::/kubepods/burstable/pod" HASH "/" ID "\n", "", ID, HASH },
    { "0::/system.slice/containerd.service/kubepods-burstable-pod" UID_ ".slice:cri-containerd:" ID
      "\n",
      "containerd", ID, UID },

    /* From other cgroup namespaces. */
    { "0::/../../pod" UID "/" ID "\n", "", ID, UID },
    { "0::/../../../kubepods-besteffort.slice/kubepods-besteffort-pod" UID_
      ".slice/cri-containerd-" ID ".scope\n",
      "containerd", ID, UID },
    { "0::/../cri-containerd-" ID ".scope\n", "containerd", ID, "" },
    { "0::/../" ID "\n", "", ID, "" },
    { "0::/../../../../system.slice/ssh.service\n", "", "", "" },

    { "0::/system.slice/docker-" ID ".scope\n", "docker", ID, "" },
    { "0::/docker/" ID "\n", "docker", ID, "" },
    { "0::/system.slice/nerdctl-" ID ".scope\n", "containerd", ID, "" },
    { "0::/machine.slice/libpod-" ID ".scope/container\n", "podman", ID, "" },
    { "0::/libpod_parent/libpod-" ID "\n", "podman", ID, "" },
    { "0::/machine.slice/machine-libpod_pod_" OTHER_ID ".slice/libpod-" ID ".scope\n", "podman", ID,
      "" },
    { "0::/user.slice/user-1000.slice/user@1000.service/user.slice/libpod-" ID ".scope\n", "podman",
      ID, "" },
    { "0::/machine.slice/libpod-conmon-" ID ".scope\n", "", "", "" },

    /* Version 1, alone and beside version 2. */
    { "12:rdma:/\n5:cpu,cpuacct:/kubepods/pod" UID "/" ID "\n1:name=systemd:/\n", "", ID, UID },
    { "4:memory:/docker/" ID "\n0::/system.slice/containerd.service\n", "docker", ID, "" },

    /* A node that is itself a container, and cgroups that a container has made. */
    { "0::/system.slice/docker-" OTHER_ID ".scope/kubelet.slice/kubelet-kubepods-pod" UID_
      ".slice/cri-containerd-" ID ".scope\n",
      "containerd", ID, UID },
    { "0::/kubepods/pod" UID "/" ID "/pod" OTHER_UID "/" OTHER_ID "\n", "", ID, UID },
    { "0::/docker/" ID "/callgate-12-1\n", "docker", ID, "" },

    { "0::/\n", "", "", "" },
    { "", "", "", "" },
    { "0::/pod/pod8dbc5577/docker-0123.scope/" ID "0\n", "", "", "" },
};

static void cgroup_paths_give_the_runtime_and_the_ids(UNUSED void **state)
{
    struct placement found;

    for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
        struct text text = text_of(paths[i].memberships);
        cgroup_path_parse(text, &found);
        if (strcmp(found.runtime, paths[i].runtime) != 0 ||
            strcmp(found.container_id, paths[i].id) != 0 ||
            strcmp(found.pod_uid, paths[i].uid) != 0)
            fail_msg("%s gave '%s', '%s' and '%s'", text.ptr, found.runtime, found.container_id,
                     found.pod_uid);
        assert_int_equal(!!(found.unknown & UNKNOWN_POD), *paths[i].uid != '\0');

        /* Each on the heap, so that a read beyond it is caught. */
        for (size_t len = 1; len < text.len; len++) {
            AUTO(freep) char *head = malloc(len);
            cgroup_path_parse((struct text){ memcpy(head, text.ptr, len), len }, &found);
        }
    }
}

static const struct identity node = { .cmdline = "node server.js" };
static const struct placement outside;
static const struct placement nameless = { .container_id = ID,
                                           .pod_uid = UID,
                                           .unknown =
                                               UNKNOWN_POD | UNKNOWN_CONTAINER | UNKNOWN_IMAGE,
                                           .awaited = true };
static const struct placement files = {
    .container_id = ID,
    .container = "server",
    .image = "registry.example:5000/team/files:1.2",
    .pod_uid = UID,
    .pod = "files-5d8f7b-x2x9z",
    .namespace = "shop",
    .owner_kind = "Deployment",
    .owner = "files",
    .service_account = "reader",
    .labels = "app=files\napp.kubernetes.io/part-of=shop\nempty=\n",
};

static struct buf logged;

static struct policy *policy_with(const char *entries)
{
    char yaml[1024];

    snprintf(yaml, sizeof(yaml), "{version: 1, servers: [%s]}", entries);
    return load_policy(yaml, NULL, (struct policy_options){ 0 }, &logged);
}

static void each_key_says_yes_no_or_unknown(UNUSED void **state)
{
    static const struct {
        const char *conditions;
        const char *answers; /* for `files`, `nameless` and `outside` */
    } cases[] = {
        { "match: {namespace: shop}", "y?n" },
        { "match: {namespace: [lab, 'sh*']}", "y?n" },
        { "match: {namespace: '*'}", "y?n" },
        { "match: {namespace: lab}", "n?n" },
        { "match: {namespace: shop, cmdline: 'python*'}", "nnn" },
        { "match: {image: 'registry.example:5000/team/files'}", "y?n" },
        { "match: {image: '*/files:1.*'}", "y?n" },
        { "match: {image: '*/files:2.*'}", "n?n" },
        { "match: {image: 'registry.example'}", "n?n" },
        { "match: {container: server}", "y?n" },
        { "match: {container: 0123456789ab}", "yyn" },
        { "match: {container: " OTHER_ID "}", "nnn" },
        { "match: {container: '0123*'}", "n?n" },
        { "match: {pod: 'files-*'}", "y?n" },
        { "match: {owner: Deployment/files}", "y?n" },
        { "match: {owner: 'StatefulSet/*'}", "n?n" },
        { "match: {service_account: reader}", "y?n" },
        { "match: {node: 'gpu-*'}", "yyy" },
        { "match: {node: 'cpu-*'}", "nnn" },
        { "match: {labels: {app: [git, files], app.kubernetes.io/part-of: shop}}", "y?n" },
        { "match: {labels: {app: files, tier: '*'}}", "n?n" },
        { "match: {labels: {empty: '*'}}", "y?n" },
        { "match: {labels: {ap: '*'}}", "n?n" },
        { "exclude: {namespace: shop}", "n?y" },
        { "exclude: {namespace: shop, cmdline: 'python*'}", "yyy" },
        { "match: {namespace: shop}, exclude: {labels: {app: git}}", "y?n" },
    };
    const struct placement *placements[] = { &files, &nameless, &outside };

    setenv("NODE_NAME", "gpu-7", true);
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        char entry[256], answers[ARRAY_SIZE(placements) + 1] = "";
        snprintf(entry, sizeof(entry), "{name: a, %s}", cases[i].conditions);
        AUTO(policy_freep) struct policy *policy = policy_with(entry);
        assert_non_null(policy);
        for (size_t j = 0; j < ARRAY_SIZE(placements); j++)
            answers[j] =
                "n?y"[policy_server_match(policy_server_at(policy, 0), &node, placements[j])];
        if (strcmp(answers, cases[i].answers) != 0)
            fail_msg("%s: %s", cases[i].conditions, answers);
    }
}

static void what_can_never_match_is_an_error(UNUSED void **state)
{
    static const char *const cases[][2] = {
        { "{name: a, match: {namespace: Shop}}", "lower-case" },
        { "{name: a, match: {namespace: []}}", "is empty" },
        { "{name: a, match: {labels: {}}}", "is empty" },
        { "{name: a, match: {labels: 'a=b'}}", "takes a mapping" },
        { "{name: a, match: {labels: {'a=b': c}}}", "not the name of a label" },
        { "{name: a, match: {namespaces: a}}", "the nearest is 'namespace'" },
        { "{name: a, match: {pod: a}, exclude: {pod: [b, '*']}}", "excludes all" },
        { "{name: a, match: {namespace: [a, 'b*']}}, {name: b, match: {namespace: [a, bb], pod: "
          "c}}",
          "comes first" },
        { "{name: a, match: {labels: {a: '*'}}}, {name: b, match: {labels: {a: b, c: d}}}",
          "comes first" },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        assert_null(policy_with(cases[i][0]));
        assert_text_contains(buf_text(&logged), cases[i][1]);
    }
    AUTO(policy_freep)
    struct policy *sound =
        policy_with("{name: a, match: {namespace: '*'}}, {name: b, match: {uid: 0}},"
                    "{name: c, match: {image: a}}, {name: d, match: {image: [a, b]}}");
    assert_non_null(sound);
}

static void doubt_leaves_the_entry_that_is_certain(UNUSED void **state)
{
    AUTO(policy_freep)
    struct policy *policy = policy_with("{name: open, match: {namespace: shop}},"
                                        "{name: rest, match: {cmdline: 'node*'}, mode: audit},"
                                        "{name: late, match: {pod: a}, on_failure: closed}");
    struct placement lost = nameless;
    struct choice choice = choose(policy, &node, NULL, &nameless);

    assert_string_equal(policy_server_name(choice.entry), "rest");
    assert_string_equal(policy_server_name(choice.doubted), "open");
    assert_true(choice.may_enforce && !choice_bars_calls(&choice));

    lost.awaited = false;
    assert_false(choose(policy, &node, NULL, &lost).may_enforce);
    choice = choose(policy, &(struct identity){ 0 }, NULL, &lost);
    assert_true(choice.may_enforce && choice_bars_calls(&choice));

    choice = choose(policy, &node, NULL, &files);
    assert_string_equal(policy_server_name(choice.entry), "open");
    assert_null(choice.doubted);
}

static void selection_does_not_apply_to_a_named_process(UNUSED void **state)
{
    AUTO(policy_freep) struct policy *policy = policy_with("{name: all}");
    const struct placement spared = { .spared = true }, unsure = { .unknown = UNKNOWN_SELECTION };

    assert_true(choose(policy, &node, NULL, &spared).spared);
    assert_false(choose(policy, &node, NULL, &spared).may_enforce);
    assert_true(choose(policy, &node, &node, &spared).may_enforce);
    assert_non_null(choose(policy, &node, NULL, &unsure).doubted);
    assert_null(choose(policy, &node, &node, &unsure).doubted);
}

static void replicas_have_one_home(UNUSED void **state)
{
    struct placement bare = files;
    char home[PLACEMENT_HOME_SIZE];

    placement_format_home(&files, home);
    assert_string_equal(home, "shop/Deployment/files");
    bare.owner[0] = '\0';
    placement_format_home(&bare, home);
    assert_string_equal(home, "shop/registry.example:5000/team/files");
    placement_format_home(&nameless, home);
    assert_string_equal(home, UID);
    placement_format_home(&outside, home);
    assert_string_equal(home, "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cgroup_paths_give_the_runtime_and_the_ids),
        cmocka_unit_test(each_key_says_yes_no_or_unknown),
        cmocka_unit_test(what_can_never_match_is_an_error),
        cmocka_unit_test(doubt_leaves_the_entry_that_is_certain),
        cmocka_unit_test(selection_does_not_apply_to_a_named_process),
        cmocka_unit_test(replicas_have_one_home),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
