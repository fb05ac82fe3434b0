/* What describes pods, fleets and tools. Input: which of those below, then its text. */
#include <errno.h>
#include <inttypes.h>

#include "audit/fetch_transport.h"
#include "audit/locate.h"
#include "audit/merge.h"
#include "audit/report.h"
#include "policy/tools_file.h"
#include "test/fuzz/fuzz.h"
#include "workload/cgroup_path.h"
#include "workload/pod_feed.h"

#define assert_terminated(array) assert_non_null(memchr(array, '\0', sizeof(array)))

static void check_reports(const struct fleet *fleet)
{
    const struct report_options options = { .width = 80, .findings = true };
    AUTO(buf_free) struct buf text = { 0 }, json = { 0 }, sarif = { 0 };

    report_as_text(fleet, &options, &text);
    assert_printable(buf_text(&text));
    report_as_json(fleet, &options, &json);
    assert_json(buf_text(&json));
    report_as_sarif(fleet, &options, &sarif);
    assert_json(buf_text(&sarif));
}

/* Each part is one. */
static void check_inventories(struct text input)
{
    AUTO(fleet_free) struct fleet fleet = { 0 };
    bool any_read = false;

    while (input.len) {
        ISOLATED(inventory, take_part(&input));
        struct source *source = fleet_add_source(&fleet, SOURCE_AGENT, TEXT("agent"));
        merge_inventory(&fleet, source, inventory);
        assert_true(source->read || source->problem.len);
        any_read |= source->read;
    }
    assert_int_equal(fleet_finish(&fleet, &(struct bar){ .score = 70 }), 0);
    if (any_read)
        check_reports(&fleet);
}

static void check_lines(const struct grade *grade, struct text tools, struct text file)
{
    AUTO(locator_free) struct locator locator = { 0 };
    size_t lines = 1;

    /* YAML has line breaks beyond ASCII. */
    for (size_t i = 0; i < file.len; i++)
        lines += file.ptr[i] == '\n' || file.ptr[i] == '\r' || (uint8_t)file.ptr[i] >= 0x80;
    assert_int_equal(locator_init(&locator, tools), 0);
    for (size_t i = 0; i < grade->finding_count; i++)
        assert_in_range(locator_line(&locator, &grade->findings[i]), 1, lines);
}

static void check_grade(struct text file)
{
    AUTO(buf_free) struct buf array = { 0 }, why = { 0 };
    struct grade grade;

    if (tools_file_extract("tools", file, &array, &(bool){ false }) < 0)
        return;
    ISOLATED(tools, buf_text(&array));
    if (grade_definitions(tools, TEXT("2025-11-25"), &grade, &why) < 0) {
        assert_true(why.len > 0);
        return;
    }
    assert_true(grade.score <= 100 && grade.letter == grade_letter(grade.score));
    check_lines(&grade, tools, file);
    grade_free(&grade);
}

struct scripted_server {
    struct transport transport;
    struct text script;
};

static int check_sent(UNUSED struct transport *transport, struct text message,
                      UNUSED const char *method)
{
    assert_json(message);
    assert_null(memchr(message.ptr, '\n', message.len));
    return 0;
}

static int say_next(struct transport *transport, struct buf *message)
{
    struct scripted_server *server = (struct scripted_server *)transport;

    if (server->script.len == 0)
        return transport_fail(transport, -EPIPE, "the script has ended");
    buf_clear(message);
    buf_add_text(message, take_part(&server->script));
    return 0;
}

/* Each part is a message from a server to the audit's client. */
static void check_fetch(struct text script)
{
    AUTO(fetched_free) struct fetched fetched = { 0 };
    AUTO(buf_free) struct buf why = { 0 };
    struct scripted_server server = {
        transport_begin(&(struct fetch_options){ .timeout_ns = UINT64_MAX }, &why), script
    };

    server.transport.send = check_sent;
    server.transport.receive = say_next;
    if (fetch_over(&server.transport, &fetched) < 0)
        assert_true(why.len > 0);
    else
        assert_json(buf_text(&fetched.tools));
    assert_printable(buf_text(&why));
}

static void place(const struct atlas *atlas, struct text memberships, struct buf *out)
{
    char home[PLACEMENT_HOME_SIZE];
    struct placement placement;
    struct text label = { 0 };

    cgroup_path_parse(memberships, &placement);
    atlas_complete(atlas, &placement);
    assert_terminated(placement.container_id);
    assert_terminated(placement.pod_uid);
    assert_terminated(placement.labels);
    placement_format_home(&placement, home);
    placement_find_label(&placement, "app", &label);
    buf_printf(out, "%s %s %.*s %.*s %d", home, placement.container,
               TEXT_ARGS(image_repository(text_of(placement.image))), TEXT_ARGS(label),
               placement.spared);
}

/* The parts: a label selector, a process's cgroups, a page of a list, and a watch. */
static void describe_pods(struct text input, struct cutter cutter, struct buf *out)
{
    static struct atlas atlas;
    struct text selector = take_part(&input);
    AUTO(freep) char *labels = strndup(selector.ptr, selector.len);
    const struct selection selection = { .labels = *labels ? labels : NULL };
    AUTO(pod_feed_free) struct pod_feed feed = { .atlas = &atlas, .selection = &selection };
    ISOLATED(memberships, take_part(&input));
    ISOLATED(page, take_part(&input));

    if (selection_check(&selection) < 0)
        return;
    memset(&atlas, 0, offsetof(struct atlas, plates));
    int r = pod_feed_take_page(&feed, page);
    pod_feed_begin_watch(&feed);
    while (r == 0 && input.len) {
        ISOLATED(piece, take_piece(&input, &cutter));
        r = pod_feed_take_events(&feed, piece);
    }
    buf_printf(out, "%d %s %s %" PRIu64 " ", r, feed.version, feed.complaint, atlas.generation);
    place(&atlas, memberships, out);
}

static void check_pods(struct text input)
{
    AUTO(buf_free) struct buf whole = { 0 }, cut = { 0 };
    struct cutter cutter = take_cutter(&input);

    describe_pods(input, (struct cutter){ 0 }, &whole);
    describe_pods(input, cutter, &cut);
    assert_same_text(buf_text(&cut), buf_text(&whole));
}

void fuzz_cluster(struct text input)
{
    static void (*const checks[])(struct text) = { check_inventories, check_grade, check_pods,
                                                   check_fetch };
    unsigned check = take_choice(&input, ARRAY_SIZE(checks));

    checks[check](input);
}
