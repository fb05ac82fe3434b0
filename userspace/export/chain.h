/* The fields that chain a record to the one before it. They end the line:
 *
 *   …,"chain":"ID","chain_seq":N[,"after":"ID:N"][,"new_file":true],"prev_hash":"…","hash":"…"}
 *
 * `hash` is the SHA-256 of all that comes before its comma. Each writer has a chain of its own, so
 * gates that share a file need no lock; `after` ties a chain's start to an older chain. */
#pragma once

#include "base/buf.h"

#define CHAIN_HASH_BYTES ((size_t)32)
#define CHAIN_FIELDS_MAX 288
/* A head in metrics, or given to `verify`, has at least this much of its hash. */
#define CHAIN_SHORTEST_HASH_BYTES (CHAIN_HEAD_WORDS * sizeof(uint32_t))
#define CHAIN_HEAD_WORDS 4

/* Names a record, and through its hash all that came before. All zeroes names none. */
struct chain_head {
    uint64_t chain;
    uint64_t seq; /* from 1 */
    uint8_t hash[CHAIN_HASH_BYTES];
};

struct chain_link {
    struct chain_head self;
    struct chain_head previous;
    bool new_file; /* the previous record was written to another file */
};

/* Adds the fields to the record that fills `out` from `start`, and sets `link->self.hash`. */
void chain_seal(struct buf *out, size_t start, struct chain_link *link);

enum chain_state {
    CHAIN_ABSENT,
    CHAIN_BROKEN, /* the fields are there, but the hash is not that of the line */
    CHAIN_SOUND,
};

/* `line` has no LF. */
enum chain_state chain_read(struct text line, struct chain_link *ret);

void chain_add_hash(struct buf *out, const uint8_t *hash, size_t len);

/* A part of the hash that a metric's value can hold. As a label it would make a series a record. */
uint32_t chain_head_word(const struct chain_head *head, size_t index);

/* As ID:SEQ:HASH. */
void chain_add_head(struct buf *out, const struct chain_head *head);

/* Takes that form or a hash alone, either with a shortened hash; or the words, with commas. Returns
 * how many bytes of the hash were given, or 0 if `text` is no head. */
size_t chain_parse_head(struct text text, struct chain_head *ret);

/* A head that one thread sets and any reads, and that stays whole if its writer is killed. */
struct chain_cell {
    _Atomic uint64_t changes; /* its lowest bit picks the head in force */
    struct chain_head heads[2];
};

void chain_cell_set(struct chain_cell *cell, const struct chain_head *head);
struct chain_head chain_cell_get(const struct chain_cell *cell);
