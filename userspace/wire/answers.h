/* Finds the messages in the body of a response: one JSON object or array, or the events of an SSE
 * stream, compressed or not. Any split of the input yields the same messages, except for where
 * ANSWER_MISSED begins if br or zstd data is corrupt, or if one piece decodes to more than
 * ANSWERS_MAX_DECODED_PER_FEED. */
#pragma once

#include "wire/http_head.h"

#define ANSWERS_MAX_DECODED_PER_FEED (32 * MIB)

enum answer_kind {
    ANSWER_MESSAGE,  /* a JSON body, or the data of an event that is a `message` */
    ANSWER_ENDPOINT, /* HTTP+SSE: the URL that the client is to post to */
    ANSWER_MISSED,   /* one that was over the limit, or all from here on if it does not decode */
};

struct answers_handler {
    /* `bytes` last only for the call, which must not feed or free the `answers`. */
    void (*take)(void *context, enum answer_kind kind, struct text bytes);
    /* The longest message that is wanted now. Asked whenever one grows. */
    size_t (*limit)(void *context);
};

struct answers;

/* NULL if it is neither JSON nor an event stream, or memory has run out. */
struct answers *answers_new(const struct http_head *response, const struct answers_handler *handler,
                            void *context);
void answers_free(struct answers *answers);

/* A JSON value is taken as soon as it closes, since a client need not wait for the body's end. */
void answers_feed(struct answers *answers, struct text bytes);

/* A message that is cut short is dropped, as clients drop it. */
void answers_end(struct answers *answers);

bool answers_are_events(const struct answers *answers);

/* Bytes that it holds, a decompressor's included. */
size_t answers_memory(const struct answers *answers);
