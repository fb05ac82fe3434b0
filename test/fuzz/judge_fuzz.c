/* The whole judge: envelopes, contracts, rules, the rewriter, and the checks on results. Input: the
 * transport, a cutter, how much of each frame has been released, and then parts that the client and
 * the server write in turn. */
#include <jansson.h>
#include <limits.h>

#include "base/log.h"
#include "policy/results.h"
#include "test/fuzz/sealed_policy.h"

#define POLICY                                                                                     \
    "version: 1\n"                                                                                 \
    "servers:\n"                                                                                   \
    "- name: a\n"                                                                                  \
    "  mask: {patterns: {badge: 'EMP-\\d{6}'}}\n"                                                  \
    "  results: {max_size: 1KiB, output_schema: deny, instructions: record, sampling: deny}\n"     \
    "  resources: {'file:///srv/*': allow}\n"                                                      \
    "  prompts: {greet: allow}\n"                                                                  \
    "  tools:\n"                                                                                   \
    "    '*': allow\n"                                                                             \
    "    wipe: {action: deny, on_violation: kill}\n"                                               \
    "    note: {unknown_arguments: strip}\n"                                                       \
    "    once: {budget: 1}\n"                                                                      \
    "    cancel: {arguments: {/order: {handle: {from: list, pointer: /orders/*/id}}}}\n"           \
    "    open:\n"                                                                                  \
    "      arguments:\n"                                                                           \
    "        /path: {within: [/srv], deny_paths: ['*.pem']}\n"                                     \
    "        /url: {url: public}\n"                                                                \
    "        /sql: {sql: read_only}\n"                                                             \
    "        /n: {range: {min: 0.5, max: 9}}\n"                                                    \
    "        /list/*: {no_shell: true, no_option: true, length: {max: 9}}\n"
#define TOOLS                                                                                      \
    "- {name: note, inputSchema: {required: [text], properties: {text: {type: string},"            \
    " place: {properties: {row: {}}}}}}\n"                                                         \
    "- {name: open, inputSchema: &any {additionalProperties: true}}\n"                             \
    "- {name: list, inputSchema: *any, outputSchema: {required: [orders]}}\n"                      \
    "- {name: cancel, inputSchema: *any}\n"                                                        \
    "- {name: once, inputSchema: *any}\n"                                                          \
    "- {name: wipe, inputSchema: *any}\n"

struct run {
    struct bench bench;
    bool over_http;
    struct cutter cutter;
    unsigned released_share; /* of 256 */
    struct buf verdicts;
};

static const struct policy *the_policy(void)
{
    static struct policy *policy;

    if (!policy)
        policy =
            load_sealed_policy((struct policy_texts){ .yaml = TEXT(POLICY), .tools = TEXT(TOOLS) });
    if (!policy)
        fail_msg("%s", log_last_error());
    return policy;
}

static bool is_decoy_text(const json_t *value)
{
    return json_is_string(value) && strncmp(json_string_value(value), "callgate", 8) == 0;
}

static bool is_from_client(const json_t *message)
{
    const json_t *method = json_object_get(message, "method");
    const json_t *params = json_object_get(message, "params");
    struct text name = text_of(json_string_value(method));

    /* A short decoy's method is as much of the word as fits. */
    if (name.len && text_starts_with(TEXT("callgate"), name))
        return false;
    return method && !is_decoy_text(method) && !text_is(name, "x") &&
           !text_is(name, "notifications/callgate") &&
           !is_decoy_text(json_object_get(params, "requestId")) &&
           !is_decoy_text(json_object_get(params, "name")) &&
           !is_decoy_text(json_object_get(params, "uri"));
}

/* As a forgiving server would find them, which takes repeated keys and acts on a first value. */
static size_t count_client_messages(struct text bytes)
{
    AUTO(json_decrefp)
    json_t *root =
        json_loadb(bytes.ptr, bytes.len,
                   JSON_DISABLE_EOF_CHECK | JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, NULL);
    size_t count = is_from_client(root);

    for (size_t i = 0; i < json_array_size(root); i++)
        count += is_from_client(json_array_get(root, i));
    return count;
}

static void check_reply(const struct decision *decision)
{
    struct text reply = decision->reply;

    assert_true(decision->enforced && verdict_refuses(decision->verdict));
    assert_true(reply.len <= PIPE_BUF);
    assert_json(reply);
    assert_ptr_equal(memchr(reply.ptr, '\n', reply.len), reply.ptr + reply.len - 1);
}

static void check_stripped(struct text replacement)
{
    BENCH(fresh, the_policy());
    const struct ruling *ruling = bench_judge(
        &fresh, (struct judge_request){ .frame = { replacement, replacement.len, NULL } });

    assert_int_equal(ruling->decisions[0].verdict, VERDICT_ALLOW);
}

static void check_ruling(const struct ruling *ruling, const struct judge_request *request)
{
    size_t refused = 0, stripped = 0;

    assert_true(ruling->count > 0);
    for (const struct decision *d = ruling->decisions; d < ruling->decisions + ruling->count; d++) {
        refused += d->enforced && verdict_refuses(d->verdict);
        stripped += d->enforced && d->verdict == VERDICT_STRIP;
        if (d->reply.len)
            check_reply(d);
    }
    assert_int_equal(ruling->replacement.len, refused + stripped ? request->frame.len : 0);
    if (ruling->replacement.len == 0)
        return;
    assert_memory_equal(ruling->replacement.ptr, request->frame.bytes.ptr, request->released);
    if (count_client_messages(ruling->replacement) > ruling->count - refused)
        fail_msg("a refused message lives on in %.*s", TEXT_ARGS(ruling->replacement));
    if (refused < ruling->count)
        assert_json(ruling->replacement);
    if (stripped && ruling->count == 1)
        check_stripped(ruling->replacement);
}

static void judge_frame(struct run *run, const struct framer *framer, struct buf *kept)
{
    ISOLATED(bytes, buf_text(kept));
    const struct judge_request request = {
        .frame = { bytes, bytes.len, &framer->hints },
        /* The engine refuses what is no container at its first byte. */
        .released = framer->ends_with_line ? 0 : bytes.len * run->released_share / 256,
        .http = run->over_http ? plain_post() : NULL,
    };
    const struct ruling *ruling = bench_judge(&run->bench, request);

    check_ruling(ruling, &request);
    for (size_t i = 0; i < ruling->count; i++)
        buf_printf(&run->verdicts, "%s %s %.*s\n", verdict_name(ruling->decisions[i].verdict),
                   ruling->decisions[i].rule ?: "", TEXT_ARGS(ruling->decisions[i].id));
    buf_clear(kept);
}

static void client_writes(struct run *run, struct text stream)
{
    AUTO(buf_free) struct buf kept = { 0 };
    struct framer framer = { .whole_values = run->over_http };

    while (stream.len) {
        for (struct text piece = take_piece(&stream, &run->cutter); piece.len;) {
            struct framer_step step = framer_feed(&framer, piece);
            buf_add(&kept, piece.ptr + step.skipped, step.taken);
            piece = text_skip(piece, step.skipped + step.taken);
            if (step.ended)
                judge_frame(run, &framer, &kept);
        }
    }
    if (framer_finish(&framer))
        judge_frame(run, &framer, &kept);
}

static void hear_result(struct masker *masker, const struct mask_message *message, void *context)
{
    struct bench *bench = context;
    bool rewritten = false;

    judge_result(bench->judge,
                 &(struct result_request){ .server = bench->server,
                                           .session = &bench->session,
                                           .now = SOME_MOMENT,
                                           .masker = masker,
                                           .message = message },
                 &rewritten);
}

static void server_writes(struct bench *bench, struct text part)
{
    AUTO(masker_freep)
    struct masker *masker =
        masker_new(policy_server_result_rules(bench->server), MASK_SYNTAX_LINES);
    struct mask_change change;
    ISOLATED(line, part);

    if (judge_note_output(bench->judge, bench->server, &bench->session, SOME_MOMENT, line) &
        CONVERSATION_CONTRACTS_CHANGED)
        judge_review(bench->judge, bench->server, &bench->session);
    assert_int_equal(masker_feed(masker, line_bytes, line.len, hear_result, bench, &change), 0);
}

static void play(struct run *run, struct text script)
{
    bench_open(&run->bench, the_policy());
    run->bench.session.over_http = run->over_http;
    while (script.len) {
        client_writes(run, take_part(&script));
        if (script.len)
            server_writes(&run->bench, take_part(&script));
    }
    bench_close(&run->bench);
}

void fuzz_judge(struct text input)
{
    bool over_http = take_choice(&input, 2);
    struct run whole = { .over_http = over_http }, cut = whole, late = whole;

    cut.cutter = take_cutter(&input);
    late.released_share = take_choice(&input, 256);
    play(&whole, input);
    play(&cut, input);
    play(&late, input);
    assert_same_text(buf_text(&cut.verdicts), buf_text(&whole.verdicts));
    buf_free(&whole.verdicts);
    buf_free(&cut.verdicts);
    buf_free(&late.verdicts);
}
