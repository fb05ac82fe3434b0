/* Finds what to mask in decoded text. Vectorscan looks for short marks, and a detector reads the
 * bytes around each. */
#pragma once

#include <ctype.h>

#include "detect/mask.h"

/* The text holds many strings, with one of these after each. UTF-8 has no such bytes, and the line
 * ends let `^` and `$` match. Text that ends in neither was cut by the end of a piece. */
#define MASK_AFTER_VALUE "\n\xff\n"
#define MASK_AFTER_KEY "\n\xfe\n"
#define MASK_JOINT_LEN 3

struct mask_finding {
    const char *kind;
    uint32_t context; /* where a search has to start to find it again */
    uint32_t start;
    uint32_t end;
    bool is_open;   /* it may go on in text to come */
    bool is_opaque; /* no style shows any of it */
    bool is_vague;  /* known by its name only, so a format names the kind better */
};

/* Detectors of one family skip the marks in what one of them has read. */
enum mask_family {
    MASK_FAMILY_TOKEN,
    MASK_FAMILY_PRIVATE_KEY,
    MASK_FAMILY_ASSIGNMENT,
    MASK_FAMILY_ADDRESS,

    MASK_FAMILY_IBAN,
    MASK_FAMILY_PAN,
    MASK_FAMILY_IP,
    MASK_FAMILY_COUNT,
};

struct mask_search {
    struct mask_rules *rules;
    struct text text;
    bool more;    /* the message goes on */
    unsigned pii; /* the enum pii_kind bits that are wanted */
    struct buf *findings;
    size_t resume[MASK_FAMILY_COUNT];
};

struct mask_mark {
    const char *kind;
    const char *text;
    /* `at` is the mark's end. Returns where the family resumes, and reads a bounded number of bytes
     * beyond that, which keeps a search linear. */
    size_t (*detect)(struct mask_search *search, const struct mask_mark *mark, size_t at);
    enum mask_family family;
    bool is_regex;
    bool any_case;
    const void *detail;
};

/* Replaces the content of `findings` with struct mask_finding, in order and disjoint. */
int mask_search_run(struct mask_rules *rules, struct text text, bool more, struct buf *findings);

/* For detectors. Returns the finding's end. */
size_t mask_search_add(struct mask_search *search, struct mask_finding finding);

/* 0 outside the text, which includes an offset that wrapped below zero. */
static inline uint8_t mask_byte(const struct mask_search *search, size_t at)
{
    return at < search->text.len ? search->text.ptr[at] : 0;
}

static inline bool mask_is_one_of(uint8_t byte, const char *set)
{
    while (*set && (uint8_t)*set != byte)
        set++;
    return *set;
}

static inline bool mask_has_at(const struct mask_search *search, size_t at, struct text expected)
{
    return at <= search->text.len && text_starts_with(text_skip(search->text, at), expected);
}

/* The end of at most `limit` letters, digits and bytes of `punctuation`. */
static inline size_t mask_run_end(const struct mask_search *search, size_t at,
                                  const char *punctuation, size_t limit)
{
    for (; limit > 0; limit--, at++)
        if (!isalnum(mask_byte(search, at)) && !mask_is_one_of(mask_byte(search, at), punctuation))
            break;
    return at;
}

/* Whether `text` holds, or is, one of `words`, which are in lower case and end with NULL. */
bool mask_mentions(struct text text, const char *const *words);
bool mask_is_word(struct text text, const char *const *words);
