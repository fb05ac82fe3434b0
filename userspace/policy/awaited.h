/* Pairs a session's answers with the calls that may issue handles.
 *
 * The client chooses the ids. So every request is followed, and an answer is believed only if no
 * other request has had its id while it was open. */
#pragma once

#include "mcp/envelope.h"
#include "policy/harvest.h"
#include "policy/session.h"

#define AWAITED_MAX_REQUESTS 4096

/* A call to a tool that issues handles. */
struct producer {
    struct echoes echoes;
    size_t tool_len;
    char tool[];
};

struct awaited_results {
    struct client *client; /* see clients.h */
    struct table requests;
    struct table tasks; /* producers whose results were put off, by task id */
    size_t expected;    /* ids that are open and not cancelled */
    size_t producer_bytes;
    uint8_t *forgotten; /* a Bloom filter of the open ids that there was no room for */
    bool confused;      /* memory ran out, so no id can be trusted */
    /* Some servers answer a stray response with an error that has its id. */
    bool errors_prove_nothing;
    struct json_doc doc;
    struct buf scratch;
};

/* One value for all the spellings that a server may answer an id with. */
uint64_t awaited_key_of_id(const struct json_node *id, struct buf *scratch);

/* The session's, made if need be. NULL if memory has run out. */
struct awaited_results *awaited_results_of(struct session *session);

/* `tool` is empty unless the request is a call that may issue handles. */
void awaited_note_request(struct awaited_results *awaited, const struct envelope *request,
                          struct text tool);

/* Whether a request whose id has that key may be unanswered. */
bool awaited_may_be_open(const struct awaited_results *awaited, uint64_t key);

/* Calls `take` if `answer` holds a producer's final result. */
void awaited_note_answer(struct awaited_results *awaited, const struct json_node *answer,
                         void (*take)(void *context, const struct producer *producer,
                                      const struct json_node *result),
                         void *context);
