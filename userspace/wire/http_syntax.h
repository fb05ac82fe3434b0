/* The small grammars that every version of HTTP shares. */
#pragma once

#include <ctype.h>
#include <strings.h>

#include "base/text.h"

static inline bool http_is_control(char byte)
{
    return (uint8_t)byte < ' ' || byte == 0x7f;
}

static inline bool http_is_space(char byte)
{
    return byte == ' ' || (byte >= '\t' && byte <= '\r');
}

/* Python's http.server also splits a request line at these. */
static inline bool http_is_exotic_space(char byte)
{
    return (byte >= 0x1c && byte <= 0x1f) || (uint8_t)byte == 0x85 || (uint8_t)byte == 0xa0;
}

static inline bool http_is_token_byte(char byte)
{
    return (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z') ||
           (byte >= '0' && byte <= '9') || (byte && strchr("-!#$%&'*+.^_`|~", byte));
}

/* The token that `text` begins with, which may be empty. */
static inline struct text http_leading_token(struct text text)
{
    size_t len = 0;

    while (len < text.len && http_is_token_byte(text.ptr[len]))
        len++;
    return (struct text){ text.ptr, len };
}

static inline bool http_is_token(struct text text)
{
    return text.len && http_leading_token(text).len == text.len;
}

static inline bool http_is_target(struct text text)
{
    for (size_t i = 0; i < text.len; i++)
        if (text.ptr[i] == ' ' || http_is_control(text.ptr[i]))
            return false;
    return text.len && !http_is_exotic_space(text.ptr[text.len - 1]);
}

/* Compares without regard to case. */
static inline bool http_is_word(struct text text, const char *word)
{
    return text.len == strlen(word) && strncasecmp(text.ptr, word, text.len) == 0;
}

/* Plain decimal digits, too few to overflow. */
static inline bool http_parse_number(struct text text, uint64_t *ret)
{
    uint64_t number = 0;

    if (text.len == 0 || text.len > 18)
        return false;
    for (size_t i = 0; i < text.len; i++) {
        if (!isdigit((uint8_t)text.ptr[i]))
            return false;
        number = number * 10 + (text.ptr[i] - '0');
    }
    *ret = number;
    return true;
}
