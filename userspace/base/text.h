/* A borrowed run of bytes. It may hold NUL and need not end in one. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct text {
    const char *ptr;
    size_t len;
};

#define TEXT(literal) ((struct text){ "" literal, sizeof(literal) - 1 })
#define TEXT_ARGS(text) (int)(text).len, (text).len ? (text).ptr : "" /* for "%.*s" */
#define UTF8_BOM "\xef\xbb\xbf"

static inline struct text text_of(const char *string)
{
    return (struct text){ string, string ? strlen(string) : 0 };
}

static inline bool text_equal(struct text a, struct text b)
{
    return a.len == b.len && (a.len == 0 || memcmp(a.ptr, b.ptr, a.len) == 0);
}

static inline bool text_is(struct text text, const char *string)
{
    return text_equal(text, text_of(string));
}

static inline bool text_starts_with(struct text text, struct text prefix)
{
    return text.len >= prefix.len && text_equal((struct text){ text.ptr, prefix.len }, prefix);
}

/* What follows the first `count` bytes, which must exist. */
static inline struct text text_skip(struct text text, size_t count)
{
    return (struct text){ count ? text.ptr + count : text.ptr, text.len - count };
}

static inline struct text text_skip_bom(struct text text)
{
    return text_starts_with(text, TEXT(UTF8_BOM)) ? text_skip(text, 3) : text;
}

/* Takes up to `max_digits` leading digits, 19 at most, off `text`. False if there is none. */
bool text_take_number(struct text *text, size_t max_digits, uint64_t *ret);

/* At most `limit` leading bytes, cut between UTF-8 characters. */
struct text text_clip(struct text text, size_t limit);

/* Length of the well-formed UTF-8 character that `text` starts with, or 0 if there is none. */
size_t utf8_decode(struct text text, uint32_t *code_point);

bool text_is_utf8(struct text text);
