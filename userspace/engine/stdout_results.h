/* The rules on results, for a server on stdio. */
#pragma once

#include "engine/sieve.h"

struct channel;

struct stdout_results {
    struct sieve sieve;
    struct write_guard guard;
    /* What has been masked but may not have been taken yet, and so be offered again. */
    struct patches patches;
    uint64_t sifted; /* the position that the masker has reached */
    bool mid_line;   /* and whether that is within a line */
    bool holding;    /* the probes have been told to */
};

/* Before a held read goes, its answer must be one that we can hold. False if it has to wait. */
bool stdout_results_prepare(struct channel *channel, struct piece *piece, bool may_wait);

/* An earlier engine has had the probes hold this server's writes. */
void stdout_results_resume(struct stdout_results *results);

/* Whether results would go unmasked, and the entry then allows no calls. */
bool stdout_results_forbid_calls(const struct channel *channel);

void stdout_results_take_offer(struct channel *channel, struct piece *piece);

/* Output that has been written. What was not held is only recorded. */
void stdout_results_take_write(struct channel *channel, const struct event *event,
                               struct text bytes);

/* Stdout is written in a way that has no probe. */
void stdout_results_note_uncovered(struct channel *channel);

void stdout_results_free(struct stdout_results *results);
