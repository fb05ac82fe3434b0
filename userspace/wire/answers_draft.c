#include "wire/answers_draft.h"

static void miss(struct answers_draft *draft)
{
    answers_draft_discard(draft);
    draft->missed = true;
}

static void copy(struct answers_draft *draft, struct text piece)
{
    if (piece.len == 0 || draft->missed)
        return;
    buf_add_text(&draft->copy, piece);
    if (draft->copy.failed)
        miss(draft);
}

void answers_draft_add(struct answers_draft *draft, struct text piece)
{
    size_t len = draft->borrowed.len + draft->copy.len;

    if (piece.len == 0 || draft->missed)
        return;
    if (len + piece.len > draft->handler.limit(draft->context)) {
        miss(draft);
    } else if (len == 0) {
        draft->borrowed = piece;
    } else {
        answers_draft_copy_borrowed(draft);
        copy(draft, piece);
    }
}

void answers_draft_copy_borrowed(struct answers_draft *draft)
{
    copy(draft, draft->borrowed);
    draft->borrowed = (struct text){ 0 };
}

void answers_draft_deliver(struct answers_draft *draft, enum answer_kind kind)
{
    struct text bytes = draft->borrowed.len ? draft->borrowed : buf_text(&draft->copy);

    if (draft->missed)
        draft->handler.take(draft->context, ANSWER_MISSED, TEXT(""));
    else if (bytes.len)
        draft->handler.take(draft->context, kind, bytes);
    answers_draft_discard(draft);
}

void answers_draft_discard(struct answers_draft *draft)
{
    buf_free(&draft->copy);
    draft->borrowed = (struct text){ 0 };
    draft->missed = false;
}
