/* The masker. Input: the syntax, the rules, what to do with each message, a cutter, the stream. */
#include <jansson.h>

#include "detect/mask.h"
#include "test/fuzz/fuzz.h"

enum action {
    LEAVE,
    RESTORE,
    WITHHOLD,
    ACTIONS
};

struct run {
    enum action action;
    bool all_restored;
    struct buf stream;
    struct buf messages;
};

/* Compiling is slow, so only the first has the detectors of secrets. */
static struct mask_rules *rules_at(size_t index)
{
    static const char *const detectors[] = { "pii", "ip", "aadhaar", "pan", "upi", "secrets" };
    static const struct mask_pattern badge = { "badge", "EMP-\\d{6}" };
    static const struct mask_exception help = { "help@corp.example", false };
    static struct mask_rules *compiled[MASK_STYLE_HASH + 1];
    const struct mask_config config = {
        .detectors = detectors,
        .detector_count = ARRAY_SIZE(detectors) - (index != 0),
        .patterns = &badge,
        .pattern_count = 1,
        .exceptions = &help,
        .exception_count = 1,
        .style = MASK_STYLE_HASH - index,
        .hash_key = TEXT("a key for the tests only"),
        .withhold = index == MASK_STYLE_HASH,
    };
    AUTO(buf_free) struct buf why = { 0 };

    if (!compiled[index] && mask_rules_new(&config, &compiled[index], &why) < 0)
        fail_msg("%s", buf_string(&why));
    return compiled[index];
}

static void note_message(struct masker *masker, const struct mask_message *message, void *context)
{
    struct run *run = context;

    buf_printf(&run->messages, "<%d %.*s %.*s %zu>", message->role, TEXT_ARGS(message->id),
               TEXT_ARGS(message->method), message->len);
    assert_true(message->straddlers <= message->findings);
    run->all_restored = run->action == RESTORE && masker_restore(masker) == 0;
    if (run->action == WITHHOLD && message->findings)
        masker_withhold(masker, NULL);
}

static void mask(struct run *run, struct mask_rules *rules, enum mask_syntax syntax,
                 struct text stream, struct cutter cutter)
{
    AUTO(masker_freep) struct masker *masker = masker_new(rules, syntax);
    struct mask_change change;

    while (stream.len) {
        struct text before = take_piece(&stream, &cutter);
        ISOLATED(piece, before);
        assert_int_equal(masker_feed(masker, piece_bytes, piece.len, note_message, run, &change),
                         0);
        assert_true(change.start <= change.end && change.end <= piece.len);
        assert_memory_equal(piece.ptr, before.ptr, change.start);
        assert_same_text(text_skip(piece, change.end), text_skip(before, change.end));
        masker_unfinished(masker);
        buf_add_text(&run->stream, piece);
    }
}

/* Two keys may be masked alike, so only jansson, which lets a key repeat, can tell. */
static bool is_json(struct text text)
{
    json_error_t error;
    AUTO(json_decrefp)
    json_t *value =
        json_loadb(text.ptr, text.len, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, &error);

    return value || json_error_code(&error) == json_error_numeric_overflow;
}

static bool is_one_message(struct text text)
{
    AUTO(json_doc_free) struct json_doc doc = { 0 };
    AUTO(json_decrefp) json_t *value = json_loadb(text.ptr, text.len, JSON_ALLOW_NUL, NULL);

    return value && json_is(json_scan(&doc, text, JSON_DEFAULT_DEPTH, NULL), JSON_KIND_OBJECT) &&
           !memchr(text.ptr, '\n', text.len) && !memchr(text.ptr, '\r', text.len);
}

void fuzz_mask(struct text input)
{
    enum mask_syntax syntax = take_choice(&input, MASK_SYNTAX_SSE + 1);
    struct mask_rules *rules = rules_at(take_choice(&input, MASK_STYLE_HASH + 1));
    struct run runs[2] = { { .action = take_choice(&input, ACTIONS) }, { .action = LEAVE } };
    struct cutter cutter = take_cutter(&input);
    bool is_message = syntax != MASK_SYNTAX_SSE && is_one_message(input);

    mask(&runs[0], rules, syntax, input, (struct cutter){ 0 });
    mask(&runs[1], rules, syntax, input, cutter);
    assert_same_text(buf_text(&runs[1].messages), buf_text(&runs[0].messages));
    if (is_message && runs[0].all_restored)
        assert_same_text(buf_text(&runs[0].stream), input);
    for (struct run *run = runs; run < runs + ARRAY_SIZE(runs); run++) {
        if (is_message && !is_json(buf_text(&run->stream)))
            fail_msg("no longer JSON: %s", run->stream.ptr);
        buf_free(&run->stream);
        buf_free(&run->messages);
    }
}
