/* What one client has said to a listener, over any number of connections: an MCP session, or where
 * there is none, all that comes from one caller with one credential. */
#pragma once

#include <sys/queue.h>

#include "export/report.h"
#include "policy/judge.h"

struct listener;

struct visit {
    struct session session; /* first, so that the judge's reports lead back here */
    struct listener *listener;
    size_t users;
    uint8_t key[32];
    bool listed; /* it can be found by that key */
    bool issued; /* the server gave the session its id */
    size_t weight;
    TAILQ_ENTRY(visit) by_age;
};

/* Clients choose session ids, so the least recently used give way, and issued ones last. */
struct visits {
    TAILQ_HEAD(visit_queue, visit) queues[2]; /* by `issued` */
    size_t count;
    size_t weight;
};

/* Borrowed, or NULL. */
struct visit *visit_find_session(struct listener *listener, struct text session_id);

/* With one more user. `session_id` may be empty. NULL if memory has run out. */
struct visit *visit_take(struct listener *listener, struct text session_id,
                         const struct remote *remote);
void visit_put(struct visit *visit);

void visit_note_issued(struct visit *visit);

/* Its session is over, but its contracts may go on being lent. */
void visit_end(struct visit *visit);

/* It has been shown tools, in a message of `len` bytes, and so is the one to lend contracts. */
void visit_note_list(struct visit *visit, size_t len);

/* As `lender` and `same_credential` in struct judge_request. */
struct session *visit_choose_lender(const struct visit *visit, bool *same_credential);

/* As conversation_save(), with the digest of the credential that the tools were shown to. */
void visit_save(const struct visit *visit, struct buf *out);

/* Makes a lender of that. */
int visit_restore(struct listener *listener, struct text saved, struct buf *why);

struct report_source visit_source(const struct visit *visit);

void visits_review_all(struct listener *listener);
void visits_end_all(struct listener *listener);
