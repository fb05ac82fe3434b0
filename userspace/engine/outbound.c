#include "engine/outbound.h"

#include "engine/channel.h"

#define MAX_LINE_BYTES (64 * MIB)

void outbound_reset(struct channel *channel)
{
    engine_drop(channel->feed.engine, &channel->outbound.line);
    channel->outbound.skipping = false;
}

void outbound_free(struct channel *channel)
{
    outbound_reset(channel);
    buf_free(&channel->outbound.line);
}

static void note_missed_output(struct channel *channel)
{
    if (conversation_awaits_list(channel->session.conversation) && channel->proven)
        channel_report_gap(channel, "list.missed",
                           "output was lost while a list of tools was awaited", 0);
    conversation_note_loss(channel->session.conversation);
}

static void take_line(struct channel *channel, struct text line)
{
    unsigned news = judge_note_output(channel->feed.engine->judge, channel->entry,
                                      &channel->session, engine_now(), line);
    bool first_answer = (news & CONVERSATION_ANSWERED) && !channel->proven;

    if (first_answer) {
        channel_note_proof(channel);
        flights_note_server(&channel->flights, channel->feed.id, channel->feed.pid);
    }
    if (news & CONVERSATION_LIST_UNREADABLE)
        channel_report_gap(channel, "list.unreadable",
                           "a list of tools was malformed or over a limit", 0);
    if ((news & CONVERSATION_CONTRACTS_CHANGED) && channel->proven)
        judge_review(channel->feed.engine->judge, channel->entry, &channel->session);
    if (first_answer || (news & CONVERSATION_CONTRACTS_CHANGED))
        channel_save(channel);
}

static void take_part(struct channel *channel, struct text part, bool ends_line)
{
    struct outbound *outbound = &channel->outbound;
    bool wants_long = session_wants_long_lines(&channel->session);
    size_t limit = wants_long ? MAX_LINE_BYTES : CONVERSATION_SHORT_LINE;

    if (!outbound->skipping && ends_line && outbound->line.len == 0) {
        if (part.len <= limit)
            take_line(channel, part);
    } else if (!outbound->skipping) {
        outbound->skipping = !engine_keep(channel->feed.engine, &outbound->line, part, limit);
        if (outbound->skipping && wants_long)
            note_missed_output(channel);
        else if (!outbound->skipping && ends_line)
            take_line(channel, buf_text(&outbound->line));
    }
    if (ends_line)
        outbound_reset(channel);
}

void outbound_take_chunk(struct channel *channel, const struct event *event, struct text bytes)
{
    struct outbound *outbound = &channel->outbound;

    if ((int32_t)(event->losses - outbound->losses) > 0) {
        outbound->losses = event->losses;
        outbound_reset(channel);
        note_missed_output(channel);
        flights_note_lost_output(&channel->flights, event->time_ns);
    }
    flights_note_output(&channel->flights, bytes, event->time_ns);
    while (bytes.len) {
        const char *end = memchr(bytes.ptr, '\n', bytes.len);
        size_t len = end ? (size_t)(end - bytes.ptr) : bytes.len;
        take_part(channel, (struct text){ bytes.ptr, len }, end != NULL);
        bytes = text_skip(bytes, end ? len + 1 : len);
    }
    channel_note_traffic(channel, event->len);
}
