/* One look at a node's gates, and the rates since the look before. */
#pragma once

#include "base/table.h"
#include "cli/survey.h"

struct traffic {
    uint64_t allowed, refused, would_refuse;
};

struct rates {
    bool known;
    double allowed, refused, would_refuse; /* a second */
};

struct top_row {
    const struct json_node *server;
    struct traffic traffic;
    struct rates rates;
    uint64_t mean_hold_ns; /* in the last interval that had a hold, or 0 */
};

/* All zeroes is the one before the first. */
struct top_sample {
    struct survey survey;
    uint64_t taken_ns;
    struct buf trouble; /* why a gate is missing */

    struct top_row *rows;
    size_t row_count, running_count;
    struct table running; /* those rows, by who they are */

    struct traffic traffic;
    struct rates rates;
    uint64_t median_hold_ns, p99_hold_ns; /* upper bounds; likewise */
};

/* Replaces `sample` with the next. Says nothing of a failure but in `trouble`. */
void top_sample_advance(struct top_sample *sample, const char *state_path);
void top_sample_free(struct top_sample *sample);
