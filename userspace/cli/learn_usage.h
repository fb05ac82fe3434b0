/* What records show to have been used. A table's values are the structures named beside it. */
#pragma once

#include "base/arena.h"
#include "base/table.h"
#include "cli/learn_effects.h"
#include "json/json.h"

#define LEARN_MAX_SERVERS 1024

struct learn_tally {
    uint64_t count;
};

/* The directories and hosts that one pointer has led to. */
struct learn_argument {
    uint64_t calls;
    struct table roots; /* struct text: see learn_roots.h */
    struct table hosts; /* learn_tally */
    bool unusable;      /* it also had a value that no rule can be made from */
};

/* A tool, a prompt, or all resources. */
struct learn_target {
    uint64_t calls; /* that passed */
    bool stripped;
    struct table arguments; /* learn_argument, by pointer */
    struct table audited;   /* learn_tally, by the rule that would have refused the call */
};

enum learn_kind {
    LEARN_TOOLS,
    LEARN_PROMPTS,
    LEARN_RESOURCES,
    LEARN_KINDS,
};

enum learn_place {
    LEARN_NAMESPACE,
    LEARN_OWNER,
    LEARN_IMAGE,
    LEARN_PLACES,
};

/* The same in records and in `match`. */
extern const char *const learn_place_keys[LEARN_PLACES];

/* One workload in one place or, in records that name none, one entry. */
struct learn_server {
    struct text workload;
    struct text places[LEARN_PLACES];  /* any may be empty */
    struct table entries;              /* learn_tally, by the `server` of its records */
    struct table executables;          /* learn_tally */
    struct table targets[LEARN_KINDS]; /* learn_target, by name */
    struct learn_effects effects;
    bool lacked_contracts;
};

/* All zeroes is nothing. */
struct learn_usage {
    struct table servers;       /* learn_server */
    struct table used_by_entry; /* a table whose keys are tools, by the `server` of records */
    struct table gaps;          /* learn_tally, by kind */
    uint64_t calls;
    uint64_t refused;
    uint64_t other_lines;
    uint64_t cut_records;
    bool overflowed;

    struct arena memory;
    size_t table_bytes;
    struct learn_table_link *tables;
    struct json_doc doc;
    struct buf scratch;
};

void learn_usage_free(struct learn_usage *usage);
void learn_usage_take_line(struct learn_usage *usage, struct text line);

/* Finds the value of `key`, or adds `size` zeroes as that. NULL once the usage has overflowed. */
void *learn_usage_slot(struct learn_usage *usage, struct table *table, struct text key,
                       size_t size);

static inline struct text learn_key(const struct table_entry *entry)
{
    return (struct text){ entry->key, entry->key_len };
}
