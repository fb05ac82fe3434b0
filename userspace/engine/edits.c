#include "engine/edits.h"

#include <errno.h>

#include "engine/channel.h"

bool ruling_changes_message(const struct ruling *ruling)
{
    for (size_t i = 0; i < ruling->count; i++)
        if (decision_changes_message(&ruling->decisions[i]))
            return true;
    return false;
}

void decision_note_outcome(struct decision *decision, int outcome, bool kill_was_asked)
{
    if (outcome < 0)
        decision->enforced = false;
    else if (outcome == LINK_KILLED && !kill_was_asked && decision_changes_message(decision))
        decision->verdict = VERDICT_KILL;
}

void edits_replace(struct channel *channel, const struct piece *piece, size_t offset,
                   struct text bytes)
{
    struct edits *edits = &channel->feed.engine->edits;

    ahead_change(&channel->inbound.ahead, offset, bytes);
    if (!edits->any)
        edits->offset = offset;
    edits->any = true;

    size_t end = edits->offset + edits->bytes.len;
    if (offset > end)
        buf_add(&edits->bytes, piece->bytes.ptr + end, offset - end);
    buf_add(&edits->bytes, bytes.ptr, MIN(bytes.len, piece->bytes.len - offset));
}

void edits_fill(struct channel *channel, const struct piece *piece, size_t offset, char byte,
                size_t len)
{
    AUTO(buf_free) struct buf filler = { 0 };
    char *room = buf_extend(&filler, len);

    if (room)
        memset(room, byte, len);
    edits_replace(channel, piece, offset, buf_text(&filler));
    channel->feed.engine->edits.kill |= !room;
}

void edits_report(struct channel *channel, struct piece *piece, const struct decision *decision,
                  bool server_may_exit)
{
    struct edits *edits = &channel->feed.engine->edits;

    if (piece_awaits_successor(&channel->feed, piece))
        return;
    if (!edits->any) {
        channel_report_decision(channel, decision, piece->event.time_ns, server_may_exit);
        return;
    }
    buf_add_text(&edits->replies, decision->reply);
    edits->kill |= decision->enforced && decision->verdict == VERDICT_KILL;
    edits->waiting[edits->waiting_count].decision = decision_copy(decision, &edits->texts);
    edits->waiting[edits->waiting_count++].server_may_exit = server_may_exit;
}

void edits_flush(struct channel *channel, struct piece *piece)
{
    struct edits *edits = &channel->feed.engine->edits;
    const struct alteration alteration = { .offset = edits->offset,
                                           .bytes = buf_text(&edits->bytes),
                                           .replies = buf_text(&edits->replies),
                                           .kill = edits->kill || edits->bytes.failed };
    if (!edits->any)
        return;

    int r = piece_is_held(piece)
                ? link_alter(&channel->feed.engine->setup.link, piece->event.ticket, &alteration)
                : -ESTALE;
    if (r == LINK_KILLED)
        piece->framed = piece->bytes.len; /* nothing else in this read will run */
    if (r != 0)
        piece_release(&channel->feed, piece);

    if (r < 0 && piece_awaits_successor(&channel->feed, piece))
        edits->waiting_count = 0;
    for (size_t i = 0; i < edits->waiting_count; i++) {
        struct decision *decision = &edits->waiting[i].decision;
        decision_note_outcome(decision, r, edits->kill);
        channel_report_decision(channel, decision, piece->event.time_ns,
                                edits->waiting[i].server_may_exit && decision->enforced);
    }
    edits->any = edits->kill = false;
    edits->waiting_count = 0;
    buf_clear(&edits->bytes);
    buf_clear(&edits->replies);
    arena_reset(&edits->texts);
}
