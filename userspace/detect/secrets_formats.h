/* The credentials that are recognised: each by a fixed mark, and then by what follows it. */
#pragma once

#include "base/text.h"

struct secret_format {
    const char *kind;
    const char *mark;
    /* Given all that follows the mark, returns the part that is secret, or nothing. Where it finds
     * nothing it has read a bounded number of bytes, which keeps a scan linear. */
    struct text (*find)(const struct secret_format *format, struct text rest);
    const char *punctuation; /* that the secret may have, besides letters and digits */
    unsigned least;          /* characters after the mark */
    bool is_label;           /* the mark is no part of the secret, and has any case */
};

extern const struct secret_format secret_formats[];
extern const size_t secret_format_count;

/* Whether a mark at `at` is more than the end of a longer word. */
bool secret_starts_word(struct text text, size_t at);
