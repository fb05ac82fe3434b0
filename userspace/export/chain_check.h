/* Follows the chains through the lines of a log, oldest first, and says where they break. */
#pragma once

#include "base/table.h"
#include "export/chain.h"

#define CHAIN_FINDINGS_KEPT 20

struct chain_place {
    const char *file; /* NULL for the log as a whole */
    uint64_t line;
};

struct chain_finding {
    struct chain_place place;
    struct buf text;
    /* The records that were due here, in case they turn up later. */
    uint64_t chain, first_due, last_due;
    bool turned_up;
};

struct chain_findings {
    struct chain_finding kept[CHAIN_FINDINGS_KEPT];
    uint64_t count;
};

/* A head that was kept elsewhere, which the log must contain. */
struct chain_anchor {
    struct chain_head head; /* `seq` is 0 if only the hash is known, until it is found */
    size_t hash_bytes;
    struct chain_place found;
};

/* Start with zeroes and the settings. Memory grows by 16 bytes a record. */
struct chain_check {
    bool mixed; /* other output shares the log */
    struct chain_anchor *anchors;
    size_t anchor_count;

    struct chain_findings faults;
    struct chain_findings notes; /* on what is harmless, but proves nothing */
    uint64_t records;            /* chained ones */
    uint64_t anchored_records;   /* those that an anchor's hash depends on */
    uint64_t older_records;      /* unchained, and before all that are */
    uint64_t other_lines;        /* passed over because of `mixed` */
    struct chain_head last;
    bool out_of_memory;

    struct table chains;
    struct chain_place place, first_older;
    uint64_t records_in_file;
};

/* `name` must outlive the check. */
void chain_check_begin_file(struct chain_check *check, const char *name);

/* `line` has no LF. */
void chain_check_line(struct chain_check *check, struct text line);

void chain_check_end(struct chain_check *check);
void chain_check_free(struct chain_check *check);
