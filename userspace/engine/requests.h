/* A connection's requests, from their heads to the moment when they are ready to be judged. */
#pragma once

#include "engine/connection.h"
#include "wire/answers.h"
#include "wire/body.h"

/* No parser takes it for the end of a JSON value, of a head, or for the start of a gzip stream. */
#define SPOILER '!'

/* Where a run of a body lies on the connection. */
struct body_span {
    uint64_t position;
    uint64_t offset; /* in the body */
    size_t len;
    size_t next; /* the same request's next, counting from 1 */
};

enum request_stage {
    STAGE_READING,
    STAGE_READY,
    STAGE_PASSING,  /* it is no message, and the rest of its body is of no interest */
    STAGE_JUDGED,   /* only white space may follow */
    STAGE_TRAILED,  /* more did, which has been reported and is blanked */
    STAGE_SPOILING, /* refused before its end */
};

struct request {
    struct connection *connection;
    LIST_ENTRY(request) siblings;
    STAILQ_ENTRY(request) next_ready;
    size_t charged;
    uint64_t inquiry_deadline_ns;
    enum request_stage stage;
    bool queued;
    bool done;      /* with, by the decoder */
    bool addressed; /* to MCP, by its fields or its path, so that other JSON is refused */
    bool is_mcp;

    struct http_head *head;
    size_t head_size;
    uint64_t position;

    struct body body;
    uint64_t begun_ns;
    uint64_t body_len;
    uint64_t value_end;
    const struct wire_fault *fault;
    size_t first_span, last_span; /* counting from 1 */
    bool has_trailer;
    bool dropped; /* its value, for want of memory */

    bool is_old_sse;
    struct remote remote;
    struct visit *visit;
    struct http_request context;

    /* Its response. */
    struct answers *answers;
    struct sieve sieve;
    struct buf runs; /* of struct run: the body in the write in hand */
    struct request *next_to_sift;
    enum mask_syntax syntax;
    bool is_compressed;
    bool answers_count; /* they are the server's MCP messages, and not just any events */
    bool wanted_long;
};

extern const struct http_handler requests_handler;

void request_make_ready(struct request *request);

/* Takes it off the head of the queue. It may be gone on return. */
void request_finish_judging(struct request *request, enum request_stage stage);
void requests_drop_ready(struct connection *connection);

/* Finds its caller and its visit. False if memory has run out. */
bool request_identify(struct request *request);

/* The id in the URL that HTTP+SSE has a client post to, or nothing. */
struct text session_id_of_url(struct text url);

/* The offset of the first byte of its body that can still be changed. */
uint64_t request_released(const struct request *request);

/* Changes what is not released of its body from `offset` on. */
void request_replace(struct request *request, uint64_t offset, struct text bytes);
void request_fill(struct request *request, uint64_t offset, char byte);

/* The read in hand has gone. */
void requests_release_spans(struct connection *connection);

/* Frees it if nothing needs it any more. */
void request_put(struct request *request);

void request_charge(struct request *request);
