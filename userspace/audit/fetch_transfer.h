/* HTTP requests to one origin, whose replies are read as they arrive. Nothing is ever sent to
 * another origin, so neither a redirect nor an `endpoint` event can draw credentials away. */
#pragma once

#include <curl/curl.h>

#include "audit/fetch_transport.h"
#include "wire/sse.h"

#define MAX_EVENT_ID_BYTES 512

struct site {
    struct transport *transport;
    const struct fetch_options *options;
    CURLM *multi;
    CURLU *home;
    struct buf inbox; /* messages, each after its length as a uint32_t */
    size_t inbox_read;
    int error; /* of a callback, which has explained it */
};

struct http_ask {
    const char *method;
    struct text body;
    const struct buf *fields; /* lines that end in '\n' */
};

/* All zeroes is one that has not started. */
struct transfer {
    struct site *site;
    CURL *curl;
    struct curl_slist *fields;
    char curl_error[CURL_ERROR_SIZE];

    long status; /* 0 until the head is whole */
    bool has_events;
    bool is_done;
    CURLcode outcome;
    struct buf body;     /* unless it has events, which go to the inbox */
    struct buf endpoint; /* of the first such event */
    struct buf last_event_id;
    uint64_t retry_ms;

    struct sse sse;
    struct answers_draft draft;
    struct buf line;     /* its start */
    struct buf event_id; /* becomes the last once its event is whole */
    bool after_cr;
};

/* Close it even if this fails. */
int site_open(struct site *site, const char *url);
void site_close(struct site *site);

/* Moves `url` to `reference`, unless that is at another origin. `what` names it in the error. */
int site_follow(struct site *site, CURLU *url, struct text reference, const char *what);

/* Waits until some transfer has made progress. */
int site_advance(struct site *site);

void site_deliver(struct site *site, struct text message);
bool site_take(struct site *site, struct buf *message);

/* Ends what `transfer` was doing, asks, and waits for the head of the reply. Redirects move `url`.
 */
int transfer_start(struct transfer *transfer, struct site *site, CURLU *url,
                   const struct http_ask *ask);

/* Waits for the end of the reply. */
int transfer_finish(struct transfer *transfer);

/* A field of the reply, or NULL. */
const char *transfer_field(const struct transfer *transfer, const char *name);

void transfer_free(struct transfer *transfer);
