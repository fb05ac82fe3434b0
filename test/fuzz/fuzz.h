/* The fuzz targets, and how they take an input apart. Each asserts with cmocka. */
#pragma once

#include "base/arena.h"
#include "base/buf.h"
#include "test/unit/unit.h"
#include "json/json.h"

// clang-format off
#define EACH_FUZZ_TARGET(X) \
    X(body) X(callers) X(cluster) X(elf) X(export) X(http) X(json) X(judge) X(mask) X(policy) \
    X(preview) X(schema) X(state) X(values)
// clang-format on

#define DECLARE_FUZZ_TARGET(name) void fuzz_##name(struct text input);
EACH_FUZZ_TARGET(DECLARE_FUZZ_TARGET)

#define PART_SEPARATOR "@@"

/* Takes one byte, in which the digits stand for themselves. */
static inline unsigned take_choice(struct text *input, unsigned count)
{
    if (input->len == 0)
        return 0;
    uint8_t choice = input->ptr[0] - '0';
    *input = text_skip(*input, 1);
    return choice % count;
}

static inline struct text take_until(struct text *input, struct text separator)
{
    const char *end =
        input->len ? memmem(input->ptr, input->len, separator.ptr, separator.len) : NULL;
    struct text part = { input->ptr, end ? (size_t)(end - input->ptr) : input->len };

    *input = text_skip(*input, part.len + (end ? separator.len : 0));
    return part;
}

static inline struct text take_part(struct text *input)
{
    return take_until(input, TEXT(PART_SEPARATOR));
}

static inline char *copy_exactly(struct text text)
{
    char *copy = malloc(text.len ?: 1);

    assert_non_null(copy);
    return text.len ? memcpy(copy, text.ptr, text.len) : copy;
}

/* Declares a copy in a block of its own, so that AddressSanitizer sees a read past either end. */
#define ISOLATED(name, source)                                                                     \
    struct text name = (source);                                                                   \
    AUTO(freep) char *name##_bytes = copy_exactly(name);                                           \
    (name).ptr = name##_bytes

/* Cuts a stream into pieces of random lengths. All zeroes leaves it whole. */
struct cutter {
    size_t longest;
    uint32_t seed;
};

static inline struct cutter take_cutter(struct text *input)
{
    unsigned choice = take_choice(input, 256);
    return (struct cutter){ .longest = 1 + choice % 64 * (1 + choice / 64), .seed = choice };
}

static inline struct text take_piece(struct text *stream, struct cutter *cutter)
{
    cutter->seed = cutter->seed * 1664525 + 1013904223;
    size_t len = cutter->longest ? 1 + (cutter->seed >> 8) % cutter->longest : SIZE_MAX;
    struct text piece = { stream->ptr, MIN(len, stream->len) };

    *stream = text_skip(*stream, piece.len);
    return piece;
}

static inline void assert_same_text(struct text actual, struct text expected)
{
    if (!text_equal(actual, expected))
        fail_msg("got %zu bytes:\n%.*s\nexpected %zu:\n%.*s", actual.len, TEXT_ARGS(actual),
                 expected.len, TEXT_ARGS(expected));
}

static inline void assert_json(struct text text)
{
    AUTO(json_doc_free) struct json_doc doc = { 0 };
    struct json_failure failure;

    if (!json_scan(&doc, text, JSON_MAX_DEPTH, &failure))
        fail_msg("%s at byte %zu of %.*s", failure.reason, failure.offset, TEXT_ARGS(text));
}

/* Nothing in it can steer a terminal. */
static inline void assert_printable(struct text text)
{
    for (size_t len; text.len; text = text_skip(text, len)) {
        uint32_t code = 0;
        len = utf8_decode(text, &code);
        if (len == 0 || (code < ' ' && code != '\n') || (code >= 0x7f && code < 0xa0))
            fail_msg("byte 0x%02x is not printable", (uint8_t)text.ptr[0]);
    }
}
