/* What a rule needs to know that takes time to find out. The judge never waits: a rule asks, the
 * judge's caller finds the answers in its own way, and the message is judged again. */
#pragma once

#include "base/arena.h"
#include "base/table.h"

#define FACTS_MAX 4096 /* for one message */

enum fact_kind {
    FACT_PATH,       /* the answer is path_resolve() of the subject */
    FACT_CLEAN_PATH, /* the same, with `clean_first` */
    FACT_SERVICE,    /* the answer is the response to posting the subject to `url` */
    FACT_PREVIEW,    /* see preview_guard.h */
};

struct question {
    enum fact_kind kind;
    struct text subject;
    const char *url;
    unsigned timeout_ms;
};

struct fact {
    struct fact *next;
    struct question question;
    uint32_t number; /* from 0, in order of asking */
    bool sent;       /* for whoever finds the answer */
    bool answered;
    int error;          /* a negative errno, or 0 */
    struct text answer; /* with an error, empty or the reason */
};

/* Those of one message. All zeroes is none. */
struct facts {
    struct arena memory;
    struct table by_question;
    struct fact *first, *last;
    size_t unanswered;
    size_t waits; /* how often a rule has been told to wait */
    bool closed;  /* it is too late for new questions */

    struct labour *labour; /* see labour.h */
    bool awaits_labour;    /* which counts as one of `unanswered` */
    bool labour_failed;
};

/* NULL until it is answered. A question that cannot be taken is answered at once, with an error. */
const struct fact *facts_ask(struct facts *facts, struct question question);

void facts_answer(struct facts *facts, struct fact *fact, int error, struct text answer);

void facts_await_labour(struct facts *facts);
void facts_end_labour(struct facts *facts, bool done);

/* Answers all that is still open with `error`. */
void facts_fail(struct facts *facts, int error);

void facts_clear(struct facts *facts);
