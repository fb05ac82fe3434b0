#include "engine/inbound.h"

#include "base/clock.h"
#include "engine/channel.h"
#include "engine/lookahead.h"
#include "mcp/fault.h"
#include "policy/reply.h"
#include "policy/rewrite.h"

#define OVERTAKEN_WRITE_WAIT_NS (250 * NS_PER_MS)

static void forget_frame(struct channel *channel)
{
    struct inbound *inbound = &channel->inbound;

    channel->feed.engine->buffered -= inbound->frame.len;
    inquiry_end(&channel->feed, &inbound->frame);
    buf_clear(&inbound->frame);
    inbound->released = 0;
    inbound->overflowed = inbound->judged = inbound->blanking = inbound->inquiring = false;
}

void inbound_reset(struct channel *channel)
{
    forget_frame(channel);
    ahead_free(&channel->inbound.ahead);
    channel->inbound.framer = channel->inbound.scout = (struct framer){ 0 };
}

void inbound_free(struct channel *channel)
{
    inbound_reset(channel);
    buf_free(&channel->inbound.frame);
}

static void keep(struct channel *channel, struct text bytes)
{
    struct inbound *inbound = &channel->inbound;
    size_t limit = policy_limits(channel->feed.engine->setup.policy)->message_bytes;

    if (!inbound->overflowed)
        inbound->overflowed = !engine_keep(channel->feed.engine, &inbound->frame, bytes, limit);
}

static bool is_all_judged(const struct inbound *inbound, const struct piece *piece)
{
    struct text rest = text_skip(piece->bytes, piece->framed);
    return !inbound->framer.open && (rest.len == 0 || text_is(rest, "\n"));
}

static const struct wire_fault *find_fault(const struct channel *channel, const struct piece *piece,
                                           uint64_t now_ns)
{
    const struct frame_hints *hints = &channel->inbound.framer.hints;

    if (stdout_results_forbid_calls(channel))
        return wire_fault(WIRE_UNMASKED);
    if (piece_is_overdue(piece, now_ns) && hints->has_method && hints->id_len &&
        policy_server_fails_closed(channel->entry))
        return wire_fault(WIRE_TIMEOUT);
    return NULL;
}

static const struct ruling *ask_judge(struct channel *channel, const struct piece *piece,
                                      struct text bytes)
{
    struct inbound *inbound = &channel->inbound;
    struct moment now = engine_now();
    const struct judge_request request = {
        .server = channel->entry,
        .session = &channel->session,
        .facts = &channel->feed.inquiry.facts,
        .now = now,
        .frame = { bytes, inbound->framer.len, &inbound->framer.hints },
        .released = inbound->released,
        .not_held = !piece_is_held(piece) || !channel_is_gated(channel),
        .unproven = !channel->proven,
        .unplaced = choice_bars_calls(&channel->tenancy.choice),
        .fault = find_fault(channel, piece, now.monotonic_ns),
        .hurried = piece_is_late(piece, now.monotonic_ns),
        /* Junk, and what a stream ends with, are never put off. */
        .has_help = piece->started && !inbound->framer.ends_with_line,
    };

    if (inbound->framer.hints.has_method)
        conversation_note_glimpsed_request(channel->session.conversation);
    return judge_message(channel->feed.engine->judge, &request);
}

static void replace_with_nothing(struct channel *channel, struct piece *piece, size_t offset)
{
    AUTO(buf_free) struct buf harmless = { 0 };
    char *room = buf_extend(&harmless, channel->inbound.framer.len);

    if (room)
        rewrite_as_harmless(room, harmless.len, 0);
    edits_replace(channel, piece, offset, buf_text(&harmless));
    channel->feed.engine->edits.kill |= !room;
}

/* `offset` is where the frame's unreleased bytes start in the piece. Returns whether they change.
 */
static bool carry_out(struct channel *channel, struct piece *piece, size_t offset,
                      const struct ruling *ruling)
{
    struct inbound *inbound = &channel->inbound;
    struct edits *edits = &channel->feed.engine->edits;
    bool altering = ruling_changes_message(ruling);

    if (ruling->is_mcp_request && channel_is_gated(channel)) {
        channel_note_proof(channel);
        flights_note_server(&channel->flights, channel->feed.id, channel->feed.pid);
    }
    if (edits->waiting_count + ruling->count >= EDITS_MAX_DECISIONS)
        edits_flush(channel, piece);

    if (altering && ruling->replacement.len)
        edits_replace(channel, piece, offset, text_skip(ruling->replacement, inbound->released));
    else if (altering && !inbound->released && stdout_results_forbid_calls(channel))
        replace_with_nothing(channel, piece, offset);
    else if (altering)
        edits_fill(channel, piece, offset, inbound->released ? '!' : ' ',
                   inbound->framer.len - inbound->released);
    else if (!edits->any && is_all_judged(inbound, piece))
        piece_release(&channel->feed, piece); /* the usual read need not wait for its record */

    bool spoiled = ruling->spoiled || (inbound->released && !ruling->replacement.len);
    for (size_t i = 0; i < ruling->count; i++)
        edits_report(channel, piece, &ruling->decisions[i],
                     spoiled && decision_changes_message(&ruling->decisions[i]));
    if (ruling->kill)
        edits_flush(channel, piece);
    return altering;
}

/* Judges the frame that has ended: `bytes`, or if those are empty what was kept. */
static void decide(struct channel *channel, struct piece *piece, size_t offset, struct text bytes)
{
    struct inbound *inbound = &channel->inbound;
    struct text message = bytes.len ? bytes : buf_text(&inbound->frame);
    const struct ruling *ruling = ask_judge(channel, piece, message);

    if (!ruling->needs_facts) {
        carry_out(channel, piece, offset, ruling);
        flights_note_input(&channel->flights, NULL, ruling->decisions, ruling->count, message);
        forget_frame(channel);
        return;
    }
    keep(channel, bytes);
    if (!inbound->inquiring)
        inbound->inquiry_deadline_ns = piece_late_ns(piece);
    inbound->inquiring = true;
    inbound->inquiry_offset = offset;
}

/* Returns whether the frame that needed facts has been decided. */
static bool finish_inquiry(struct channel *channel, struct piece *piece, bool may_wait)
{
    struct inbound *inbound = &channel->inbound;

    while (inbound->inquiring) {
        if (!inquiry_advance(&channel->feed, piece, &inbound->frame,
                             may_wait ? inbound->inquiry_deadline_ns : 0))
            return false;
        decide(channel, piece, inbound->inquiry_offset, (struct text){ 0 });
    }
    return true;
}

/* Another reader took bytes that we had judged, so what this server holds is no longer the head of
 * anything we know. Pretending that junk began the line gets the rest of it refused. */
static void lose_track(struct channel *channel)
{
    inbound_reset(channel);
    framer_feed(&channel->inbound.framer, TEXT("!"));
    keep(channel, TEXT("!"));
    channel->inbound.released = 1;
}

/* What we cannot parse passes on an unproven stream, so a request spread over lines, which some
 * servers accept, has to count towards the proof by itself. */
static void scout(struct channel *channel, struct text bytes)
{
    struct framer *scout = &channel->inbound.scout;

    scout->lenient = true;
    while (bytes.len && !channel->proven) {
        struct framer_step step = framer_feed(scout, bytes);
        bytes = text_skip(bytes, step.skipped + step.taken);
        if (!scout->hints.has_method)
            continue;
        conversation_note_glimpsed_request(channel->session.conversation);
        if (scout->hints.has_jsonrpc && scout->spans_lines && channel_is_gated(channel))
            channel_note_proof(channel);
    }
}

/* Deals with the part of the piece that was judged before it was read. */
static void start_piece(struct channel *channel, struct piece *piece)
{
    struct ahead *ahead = &channel->inbound.ahead;
    struct text known = { piece->bytes.ptr, MIN(piece->bytes.len, ahead_len(ahead)) };
    struct text wanted = { 0 };

    piece->started = true;
    scout(channel, piece->bytes);
    if (known.len && !ahead_match(ahead, known, &wanted)) {
        lose_track(channel);
    } else {
        piece->framed = known.len;
        if (wanted.len)
            edits_replace(channel, piece, 0, wanted);
    }
    if (piece->event.flags & EVENT_PEEKED)
        ahead_cover(ahead, piece->bytes);
}

/* A streaming parser would find the call in `1 {"method":...}` without waiting for the line to end,
 * so junk is refused at once and blanked as it comes. */
static void take_junk(struct channel *channel, struct piece *piece, size_t offset,
                      struct text bytes)
{
    struct inbound *inbound = &channel->inbound;

    if (!inbound->judged) {
        keep(channel, bytes);
        inbound->blanking =
            carry_out(channel, piece, offset, ask_judge(channel, piece, buf_text(&inbound->frame)));
        inbound->judged = true;
    } else if (inbound->blanking && bytes.len) {
        edits_fill(channel, piece, offset, ' ', bytes.len);
    }
    if (!inbound->framer.open)
        forget_frame(channel);
}

static void take_frame(struct channel *channel, struct piece *piece)
{
    struct inbound *inbound = &channel->inbound;
    struct text rest = text_skip(piece->bytes, piece->framed);
    struct framer_step step = framer_feed(&inbound->framer, rest);
    struct text bytes = { rest.ptr + step.skipped, step.taken };
    size_t offset = piece->framed + step.skipped;

    piece->framed = offset + step.taken;
    if (!step.ended && !inbound->framer.open)
        return;
    if (inbound->framer.ends_with_line) {
        take_junk(channel, piece, offset, bytes);
    } else if (step.ended && inbound->framer.len == bytes.len) {
        decide(channel, piece, offset, bytes);
    } else {
        keep(channel, bytes);
        if (step.ended)
            decide(channel, piece, offset, (struct text){ 0 });
    }
}

/* Blanks, unread, every frame that ends in what is left of the piece, and answers each request that
 * shows its id. */
static void shed_frames(struct channel *channel, struct piece *piece)
{
    AUTO(buf_free) struct buf blanked = { 0 }, replies = { 0 };
    struct framer *framer = &channel->inbound.framer;
    struct text rest = text_skip(piece->bytes, piece->framed);
    struct decision decision = {
        .verdict = VERDICT_DENY,
        .enforced = true,
        .rule = "wire.overload",
        .reason = TEXT("it came with more than could be judged while the server was held"),
    };

    for (struct framer_step step; (step = framer_feed(framer, rest)).ended;) {
        buf_add(&blanked, rest.ptr, step.skipped + step.taken);
        if (!blanked.failed)
            memset(blanked.ptr + blanked.len - step.taken, ' ', step.taken);
        rest = text_skip(rest, step.skipped + step.taken);
        decision.id = (struct text){ framer->hints.id, framer->hints.id_len };
        if (decision.id.len && framer->hints.has_method)
            reply_add(&replies, &decision, TEXT("Send it again, with fewer at once."),
                      JSONRPC_INTERNAL_ERROR);
    }
    /* The frame that goes on into the next read is started afresh, in the usual way. */
    *framer = (struct framer){ 0 };
    if (blanked.len == 0 && !blanked.failed)
        return;
    edits_replace(channel, piece, piece->framed, buf_text(&blanked));
    piece->framed = piece->bytes.len - rest.len;
    channel->feed.engine->edits.kill |= blanked.failed;
    decision.id = (struct text){ 0 };
    decision.reply = buf_text(&replies);
    edits_report(channel, piece, &decision, false);
}

/* Returns false if the piece must be put off. */
static bool take_frames(struct channel *channel, struct piece *piece, bool may_wait)
{
    uint64_t slice_end_ns = monotonic_ns() + SLICE_NS;

    while (finish_inquiry(channel, piece, may_wait)) {
        if (piece->framed == piece->bytes.len)
            return true;
        uint64_t now_ns = monotonic_ns();
        bool late = piece_is_late(piece, now_ns);
        if (!late && may_wait && now_ns > slice_end_ns &&
            !is_all_judged(&channel->inbound, piece)) {
            piece->retry_ns = now_ns;
            return false;
        }
        if (late && piece->late_frames++ >= LATE_FRAMES && channel->proven &&
            policy_server_enforces(channel->entry))
            shed_frames(channel, piece);
        take_frame(channel, piece);
    }
    return false;
}

/* Returns false if the piece must be put off. */
static bool take_rest_of_frame(struct channel *channel, struct piece *piece)
{
    struct inbound *inbound = &channel->inbound;
    size_t offset = piece->bytes.len - inbound->framer.len;
    struct text rest;

    enum look look = look_ahead(channel, piece, &rest);
    if (look != LOOK_COMPLETE)
        return look == LOOK_HOPELESS;
    keep(channel, rest);
    decide(channel, piece, offset, (struct text){ 0 });
    return finish_inquiry(channel, piece, true);
}

static bool judge_piece(struct channel *channel, struct piece *piece, enum patience patience)
{
    struct inbound *inbound = &channel->inbound;

    if (!piece->started)
        start_piece(channel, piece);
    bool done = take_frames(channel, piece, patience != PATIENCE_NONE);
    bool holds_head = inbound->framer.open && !inbound->released && !inbound->judged;
    if (done && holds_head && patience == PATIENCE_LOOK_AHEAD && piece_is_held(piece) &&
        !piece_is_late(piece, monotonic_ns()))
        done = take_rest_of_frame(channel, piece);
    edits_flush(channel, piece);
    if (!done)
        return false;

    if (inbound->framer.open)
        inbound->released = inbound->framer.len;
    if (!(piece->event.flags & EVENT_PEEKED))
        ahead_consume(&inbound->ahead, piece->bytes.len);
    return true;
}

/* A client can get an answer and call again before the answering thread has left the kernel. If
 * that answer may be the list of tools, or the proof that this is a server, it comes first. */
static bool awaits_overtaken_write(struct channel *channel, struct piece *piece)
{
    if (piece->started || !(piece->event.flags & EVENT_OVERTAKING) ||
        channel->feed.reads.writes > piece->writes_before)
        return false;
    if (!session_awaits_output(&channel->session) &&
        (channel_is_gated(channel) || !piece_is_held(piece)))
        return false;
    piece->retry_ns = piece->event.time_ns + OVERTAKEN_WRITE_WAIT_NS;
    return monotonic_ns() < piece->retry_ns;
}

bool inbound_judge(struct channel *channel, struct piece *piece, enum patience patience)
{
    struct reads *reads = &channel->feed.reads;

    if (patience != PATIENCE_NONE && awaits_overtaken_write(channel, piece))
        return false;
    if (!piece->started) {
        /* Concurrent reads may carry the count from just before a loss; it only goes up. */
        if ((int32_t)(piece->event.losses - reads->losses) > 0) {
            reads->losses = piece->event.losses;
            inbound_reset(channel);
        }
    }
    if (!piece->started && !stdout_results_prepare(channel, piece, patience != PATIENCE_NONE))
        return false;
    if (!judge_piece(channel, piece, patience))
        return false;
    piece_release(&channel->feed, piece);
    channel_note_traffic(channel, piece->bytes.len);
    return true;
}

void inbound_finish(struct channel *channel)
{
    struct piece end = { .event.time_ns = monotonic_ns() };

    if (framer_finish(&channel->inbound.framer) && !channel->inbound.judged)
        decide(channel, &end, 0, (struct text){ 0 });
}
