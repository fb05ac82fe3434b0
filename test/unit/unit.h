/* cmocka, the headers that it expects first, and assertions on our own types. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/text.h"

#define assert_text(actual, expected)                                                              \
    do {                                                                                           \
        struct text actual_ = (actual);                                                            \
        if (!text_is(actual_, expected))                                                           \
            fail_msg("got \"%.*s\", expected \"%s\"", TEXT_ARGS(actual_), expected);               \
    } while (0)

#define assert_text_contains(actual, part)                                                         \
    do {                                                                                           \
        struct text actual_ = (actual);                                                            \
        if (!actual_.len || !memmem(actual_.ptr, actual_.len, part, strlen(part)))                 \
            fail_msg("\"%.*s\" lacks \"%s\"", TEXT_ARGS(actual_), part);                           \
    } while (0)
