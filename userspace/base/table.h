/* A hash table from byte strings to pointers; all zeroes is an empty one. It copies keys and
 * borrows values. The hash is keyed for each process, since keys come from the wire. Callers cap
 * `count`. */
#pragma once

#include "base/text.h"

struct table_entry {
    struct table_entry *chain;
    struct table_entry *previous, *next; /* in order of insertion */
    uint64_t hash;
    void *value;
    size_t key_len;
    char key[];
};

struct table {
    struct table_entry **buckets;
    struct table_entry *first, *last;
    size_t bucket_count;
    size_t count;
};

/* The bytes of an integer variable, as a key. */
#define TABLE_KEY(variable) ((struct text){ (const char *)&(variable), sizeof(variable) })

/* Visits entries in order of insertion. The body may remove the one it was given. */
#define TABLE_EACH(entry, table)                                                                   \
    for (struct table_entry * (entry) = (table)->first, *next_ = NULL;                             \
         (entry) && (next_ = (entry)->next, true); (entry) = next_)

void table_free(struct table *table);
void *table_get(const struct table *table, struct text key);

/* Adds or replaces. Returns 0 or -ENOMEM. */
int table_put(struct table *table, struct text key, void *value);

/* Returns the value that was there, or NULL. */
void *table_remove(struct table *table, struct text key);

/* SipHash-1-3 under this process's random key. */
uint64_t table_hash(struct text bytes);
