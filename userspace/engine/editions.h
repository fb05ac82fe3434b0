/* Catalogs as they were at one moment, which any thread may read, and their grades. Servers with
 * the same tools share one, and it shares its definitions with them, so nothing is copied. */
#pragma once

#include <semaphore.h>

#include "mcp/catalog.h"

struct edition {
    unsigned users;    /* atomic */
    struct digest key; /* of the tools alone */
    char protocol_version[32];
    size_t bytes;
    struct edition *next_to_grade;
    int score; /* atomic; see edition_score() */
    size_t count;
    struct contract *tools[];
};

/* All zeroes to start with. For the thread that judges; it must last as long as the process. */
struct editions {
    struct table by_content;
    struct edition *to_grade; /* atomic: a stack */
    size_t ungraded_bytes;    /* atomic: of those */
    sem_t work;
    bool has_grader;
};

/* With one more user, or NULL without memory. */
struct edition *editions_take(struct editions *editions, const struct catalog *catalog,
                              struct text protocol_version);

/* Starts that on another thread, unless it is done or too many wait. `edition` may be NULL. */
void editions_have_graded(struct editions *editions, struct edition *edition);

/* Frees those that have no user. */
void editions_sweep(struct editions *editions);

/* The rest is for any thread. These two accept NULL. */
struct edition *edition_share(struct edition *edition);
void edition_release(struct edition *edition);

enum {
    SCORE_AWAITED = -1,
    SCORE_UNAVAILABLE = -2,
    SCORE_UNGRADED = -3,
};

/* 0 to 100, or one of the above. */
static inline int edition_score(const struct edition *edition)
{
    return edition ? __atomic_load_n(&edition->score, __ATOMIC_RELAXED) : SCORE_UNAVAILABLE;
}

/* 'A' to 'F', or 0 if there is no score. */
char edition_grade(const struct edition *edition);
