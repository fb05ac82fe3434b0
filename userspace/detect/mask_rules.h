/* Compiled rules, and the working memory that their maskers share. */
#pragma once

#include <hs/hs.h>
#include <openssl/sha.h>

#include "detect/mask_search.h"

#define MASK_MAX_MARKS 160
#define MASK_MAX_NAME 40

/* Vectorscan filters by a literal's last bytes, and words end alike ("tion", "word") far more often
 * than they start alike. So it is given only this much of a mark that has any case. */
#define MASK_SOUGHT_LEN 5

struct mask_rules {
    size_t references;
    enum mask_style style;
    bool withhold;
    SHA256_CTX hash_inner, hash_outer;

    /* Expressions are numbered marks first, then patterns. NULL if there are none. */
    hs_database_t *database;
    hs_database_t *exceptions;
    hs_scratch_t *scratch;
    struct mask_mark marks[MASK_MAX_MARKS];
    size_t mark_count;
    char pattern_names[MASK_MAX_PATTERNS][MASK_MAX_NAME + 1];
    size_t pattern_count;
    unsigned pii;

    struct buf text, segments, waypoints, findings;
    struct buf originals; /* of what was painted over in this message and piece */
};
