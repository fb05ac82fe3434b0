/* Names and prose as lower-case words, so that `listFiles` has "list" and `playlist` has not.
 * A `vocabulary` is words with one space between them. */
#pragma once

#include "json/json.h"

#define MAX_WORDS 64
#define MAX_WORD_BYTES 23

/* The first MAX_WORDS words. All zeroes is none. */
struct words {
    size_t count;
    char list[MAX_WORDS][MAX_WORD_BYTES + 1];
    size_t first_sentence; /* how many of them it has */
};

/* Splits at what is not a letter, and where the case changes. */
void words_of_name(struct text name, struct words *ret);

/* Leaves "JavaScript" whole. */
void words_of_prose(struct text prose, struct words *ret);

/* Whether there is a word at `index`, and it is in the vocabulary. An index that has wrapped
 * below zero is simply absent. */
bool word_is(const struct words *words, size_t index, const char *vocabulary);

/* The index of the first word that is in the vocabulary, or `count`. */
size_t words_find(const struct words *words, const char *vocabulary);

/* Whether a word of `first` comes straight before one of `second`. */
bool words_have_pair(const struct words *words, const char *first, const char *second);

/* Whether the words, run together, are in the vocabulary: `dry_run` and `dryRun` spell "dryrun". */
bool words_spell(const struct words *words, const char *vocabulary);

static inline bool words_have(const struct words *words, const char *vocabulary)
{
    return words_find(words, vocabulary) < words->count;
}

static inline bool words_open_with(const struct words *words, const char *vocabulary)
{
    return words_find(words, vocabulary) < words->first_sentence;
}

static inline bool words_end_in(const struct words *words, const char *vocabulary)
{
    return word_is(words, words->count - 1, vocabulary);
}
