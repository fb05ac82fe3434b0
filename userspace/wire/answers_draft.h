/* An answer that is still arriving. It is copied only if it comes in several pieces, and is not
 * kept at all once it is over the limit. */
#pragma once

#include "base/buf.h"
#include "wire/answers.h"

struct answers_draft {
    struct answers_handler handler;
    void *context;
    struct text borrowed; /* its only piece so far */
    struct buf copy;
    bool missed;
};

/* `piece` must last until the draft is next copied, delivered or discarded. */
void answers_draft_add(struct answers_draft *draft, struct text piece);
void answers_draft_copy_borrowed(struct answers_draft *draft);

/* Hands it to the handler, unless it is empty, and starts afresh. */
void answers_draft_deliver(struct answers_draft *draft, enum answer_kind kind);

/* Starts afresh, holding no memory. */
void answers_draft_discard(struct answers_draft *draft);
