/* Credentials are made up as the tests run, so that no scanner finds one in these files. */
#pragma once

#include <jansson.h>

#include "detect/mask.h"
#include "test/unit/unit.h"

#define HASH_KEY "a key for the tests only"
#define NAMES(...)                                                                                 \
    .detectors = (const char *const[]){ __VA_ARGS__ },                                             \
    .detector_count = sizeof((const char *const[]){ __VA_ARGS__ }) / sizeof(char *)

static uint64_t random_state = 1;

static inline size_t random_below(size_t limit)
{
    random_state = random_state * 6364136223846793005 + 1442695040888963407;
    return (random_state >> 33) % limit;
}

/* In `pattern`, %N; is N characters that look random, and %^N; the same in capitals. */
static inline void expand(struct buf *out, const char *pattern)
{
    for (char *end; *pattern; pattern++) {
        bool capitals = pattern[0] == '%' && pattern[1] == '^';
        const char *alphabet = capitals ? "7QZ2" : "7qZ2k";
        size_t count = *pattern == '%' ? strtoul(pattern + 1 + capitals, &end, 10) : 0;
        if (*pattern != '%' || *end != ';') {
            buf_add_char(out, *pattern);
            continue;
        }
        for (size_t i = 0; i < count; i++)
            buf_add_char(out, alphabet[i % strlen(alphabet)]);
        pattern = end;
    }
}

static inline struct mask_rules *compile(struct mask_config config)
{
    AUTO(buf_free) struct buf why = { 0 };
    struct mask_rules *rules = NULL;

    config.hash_key = TEXT(HASH_KEY);
    if (mask_rules_new(&config, &rules, &why) < 0)
        fail_msg("%s", buf_string(&why));
    return rules;
}

struct run {
    enum mask_syntax syntax;
    size_t first_len; /* of the first piece; 0 for the same as the others */
    size_t piece_len; /* 0 for all that is left */
    bool withhold;
    const char *withhold_text;

    struct buf stream;
    struct buf reports; /* "role id method length kind=count;" for each message */
    size_t findings;
    size_t straddlers;
    int withheld;
};

static inline void run_free(struct run *run)
{
    buf_free(&run->stream);
    buf_free(&run->reports);
}

static inline void note_message(struct masker *masker, const struct mask_message *message,
                                void *context)
{
    static const char *const roles[] = { "other", "response", "request", "notification" };
    struct run *run = context;

    buf_printf(&run->reports, "%s %.*s %.*s %zu", roles[message->role], TEXT_ARGS(message->id),
               TEXT_ARGS(message->method), message->len);
    for (size_t i = 0; i < message->kind_count; i++)
        buf_printf(&run->reports, " %s=%zu", message->counts[i].kind, message->counts[i].count);
    buf_add_char(&run->reports, ';');
    run->findings += message->findings;
    run->straddlers += message->straddlers;
    if (run->withhold)
        run->withheld = masker_withhold(masker, run->withhold_text);
}

/* Each piece is a block of its own for the sanitizer, and only the reported change is copied back.
 */
static inline void feed_stream(struct mask_rules *rules, struct run *run)
{
    AUTO(masker_freep) struct masker *masker = masker_new(rules, run->syntax);
    struct mask_change change;

    for (size_t at = 0, len; at < run->stream.len; at += len) {
        len = (at == 0 ? run->first_len : 0) ?: run->piece_len ?: SIZE_MAX;
        len = MIN(len, run->stream.len - at);
        AUTO(freep) char *piece = memcpy(malloc(len), run->stream.ptr + at, len);
        assert_int_equal(masker_feed(masker, piece, len, note_message, run, &change), 0);
        assert_true(change.start <= change.end && change.end <= len);
        memcpy(run->stream.ptr + at + change.start, piece + change.start,
               change.end - change.start);
        assert_true(memcmp(run->stream.ptr + at, piece, len) == 0);
    }
}

static inline void feed(struct mask_rules *rules, struct run *run, const char *pattern)
{
    expand(&run->stream, pattern);
    feed_stream(rules, run);
}

static inline json_t *parse(struct text text)
{
    json_error_t error;
    json_t *value = json_loadb(text.ptr, text.len, JSON_DECODE_ANY, &error);

    if (!value)
        fail_msg("%s in %.*s", error.text, TEXT_ARGS(text_clip(text, 4000)));
    return value;
}

static inline bool holds(struct text text, const char *part)
{
    return text.len && memmem(text.ptr, text.len, part, strlen(part));
}

/* Takes over `text` and `structured`, which may be NULL. */
static inline void add_result(struct buf *out, json_t *text, json_t *structured, size_t flags)
{
    AUTO(json_decrefp)
    json_t *message =
        json_pack("{s:{s:[{s:s,s:o}],s:o*},s:s,s:i}", "result", "content", "type", "text", "text",
                  text, "structuredContent", structured, "jsonrpc", "2.0", "id", 7);
    AUTO(freep) char *written = json_dumps(message, flags);

    assert_non_null(written);
    buf_add_string(out, written);
}

static inline struct text text_block(const json_t *message)
{
    const json_t *content = json_object_get(json_object_get(message, "result"), "content");

    return text_of(json_string_value(json_object_get(json_array_get(content, 0), "text")) ?: "");
}
