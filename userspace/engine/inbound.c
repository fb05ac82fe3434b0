#include "engine/inbound.h"

#include <errno.h>

#include "base/clock.h"
#include "engine/channel.h"

/* How long the head of a message is held for the rest to arrive. A writer that has filled the pipe
 * or socket cannot go on until we let go, so a backlog that stops growing gets less patience. */
#define LOOK_AHEAD_NS (100 * NS_PER_MS)
#define FULL_BACKLOG_BYTES (128 * KIB)
#define FULL_BACKLOG_NS (4 * NS_PER_MS)
#define SHORTEST_POLL_NS (50 * NS_PER_US)
#define LONGEST_POLL_NS (2 * NS_PER_MS)

static void forget_frame(struct channel *channel)
{
    struct inbound *inbound = &channel->inbound;

    engine_drop(channel->engine, &inbound->frame);
    inbound->released = 0;
    inbound->overflowed = inbound->judged = inbound->blanking = false;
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
    size_t limit = policy_limits(channel->engine->setup.policy)->message_bytes;

    if (!inbound->overflowed)
        inbound->overflowed = !engine_keep(channel->engine, &inbound->frame, bytes, limit);
}

/* The alteration's bytes may reach past the piece; the rest is applied as the server reads it. */
static int alter(struct channel *channel, struct piece *piece, struct alteration alteration)
{
    ahead_change(&channel->inbound.ahead, alteration.offset, alteration.bytes);
    alteration.bytes.len = MIN(alteration.bytes.len, piece->bytes.len - alteration.offset);
    if (!piece_is_held(piece))
        return -ESTALE;

    int r = link_alter(&channel->engine->setup.link, piece->event.ticket, &alteration);
    if (r == LINK_KILLED)
        piece->framed = piece->bytes.len; /* nothing else in this read will run */
    if (r != 0)
        piece->event.flags &= ~EVENT_HELD;
    return r;
}

static void fill(struct engine *engine, struct alteration *alteration, char byte, size_t len)
{
    buf_clear(&engine->filler);
    char *room = buf_extend(&engine->filler, len);
    if (room)
        alteration->bytes = (struct text){ memset(room, byte, len), len };
    else
        alteration->kill = true;
}

static bool changes_message(const struct decision *decision)
{
    return decision->enforced && decision->verdict != VERDICT_ALLOW;
}

static int enforce(struct channel *channel, struct piece *piece, size_t offset,
                   const struct ruling *ruling)
{
    struct engine *engine = channel->engine;
    size_t released = channel->inbound.released;
    struct alteration alteration = { .offset = offset, .kill = ruling->kill };

    if (ruling->replacement.len)
        alteration.bytes = text_skip(ruling->replacement, released);
    else
        fill(engine, &alteration, released ? '!' : ' ', channel->inbound.framer.len - released);
    buf_clear(&engine->replies);
    for (size_t i = 0; i < ruling->count; i++)
        buf_add_text(&engine->replies, ruling->decisions[i].reply);
    alteration.replies = buf_text(&engine->replies);
    return alter(channel, piece, alteration);
}

static bool is_all_judged(const struct inbound *inbound, const struct piece *piece)
{
    struct text rest = text_skip(piece->bytes, piece->framed);
    return !inbound->framer.open && (rest.len == 0 || text_is(rest, "\n"));
}

/* Judges the current frame, whose unreleased bytes start at `offset` in the piece. Returns whether
 * it was altered. */
static bool decide(struct channel *channel, struct piece *piece, size_t offset, struct text bytes)
{
    struct inbound *inbound = &channel->inbound;
    const struct judge_request request = {
        .server = channel->entry,
        .session = &channel->session,
        .facts = &channel->facts,
        .frame = { bytes, inbound->framer.len, &inbound->framer.hints },
        .released = inbound->released,
        .not_held = !piece_is_held(piece) || !channel_is_gated(channel),
        .unproven = !channel->proven,
    };
    if (inbound->framer.hints.has_method)
        conversation_note_glimpsed_request(channel->session.conversation);
    const struct ruling *ruling = judge_message(channel->engine->judge, &request);
    if (ruling->is_mcp_request && channel_is_gated(channel))
        channel_note_proof(channel);

    bool altering = false;
    for (size_t i = 0; i < ruling->count; i++)
        altering |= changes_message(&ruling->decisions[i]);
    int r = altering ? enforce(channel, piece, offset, ruling) : 0;

    /* The usual read is one allowed message, and need not wait for its record. */
    if (!altering && is_all_judged(inbound, piece))
        piece_release(channel, piece);

    bool spoiled = ruling->spoiled || (inbound->released && !ruling->replacement.len);
    for (size_t i = 0; i < ruling->count; i++) {
        struct decision decision = ruling->decisions[i];
        if (r < 0)
            decision.enforced = false;
        else if (r == LINK_KILLED && changes_message(&decision) && !ruling->kill)
            decision.verdict = VERDICT_KILL;
        channel_report_decision(channel, &decision, piece->event.time_ns,
                                spoiled && changes_message(&decision));
    }
    return altering;
}

static void decide_kept(struct channel *channel, struct piece *piece, size_t offset)
{
    decide(channel, piece, offset, buf_text(&channel->inbound.frame));
    forget_frame(channel);
}

/* Makes `ahead` cover the whole piece, so that more can be added behind it. */
static bool cover_piece(struct ahead *ahead, const struct piece *piece)
{
    return ahead_len(ahead) >= piece->bytes.len ||
           ahead_add(ahead, text_skip(piece->bytes, ahead_len(ahead)));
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
            alter(channel, piece, (struct alteration){ .bytes = wanted });
    }
    if (piece->event.flags & EVENT_PEEKED)
        cover_piece(ahead, piece);
}

/* A streaming parser would find the call in `1 {"method":...}` without waiting for the line to end,
 * so junk is refused at once and blanked as it comes. */
static void take_junk(struct channel *channel, struct piece *piece, size_t offset,
                      struct text bytes)
{
    struct inbound *inbound = &channel->inbound;

    if (!inbound->judged) {
        keep(channel, bytes);
        inbound->blanking = decide(channel, piece, offset, buf_text(&inbound->frame));
        inbound->judged = true;
    } else if (inbound->blanking && bytes.len) {
        struct alteration alteration = { .offset = offset };
        fill(channel->engine, &alteration, ' ', bytes.len);
        alter(channel, piece, alteration);
    }
    if (!inbound->framer.open)
        forget_frame(channel);
}

static void take_frames(struct channel *channel, struct piece *piece)
{
    struct inbound *inbound = &channel->inbound;

    while (piece->framed < piece->bytes.len) {
        struct text rest = text_skip(piece->bytes, piece->framed);
        struct framer_step step = framer_feed(&inbound->framer, rest);
        struct text bytes = { rest.ptr + step.skipped, step.taken };
        size_t offset = piece->framed + step.skipped;

        piece->framed = offset + step.taken;
        if (!step.ended && !inbound->framer.open)
            break;
        if (inbound->framer.ends_with_line) {
            take_junk(channel, piece, offset, bytes);
        } else if (step.ended && inbound->framer.len == bytes.len) {
            decide(channel, piece, offset, bytes);
        } else {
            keep(channel, bytes);
            if (step.ended)
                decide_kept(channel, piece, offset);
        }
    }
}

/* Judges the open frame if `upcoming` completes it. */
static bool complete_with(struct channel *channel, struct piece *piece, struct text upcoming)
{
    struct inbound *inbound = &channel->inbound;
    struct framer trial = inbound->framer;
    struct framer_step step = framer_feed(&trial, upcoming);
    struct text rest = { upcoming.ptr, step.taken };

    if (!step.ended || !cover_piece(&inbound->ahead, piece) || !ahead_add(&inbound->ahead, rest))
        return false;
    size_t offset = piece->bytes.len - inbound->framer.len;
    inbound->framer = trial;
    keep(channel, rest);
    decide_kept(channel, piece, offset);
    return true;
}

/* Returns whether to go on waiting for the rest of the frame that this piece begins. */
static bool look_ahead(struct channel *channel, struct piece *piece)
{
    size_t own_len = piece->event.flags & EVENT_PEEKED ? piece->bytes.len : 0;
    uint64_t now_ns = monotonic_ns();
    struct text backlog;

    if (!piece->first_look_ns)
        piece->first_look_ns = now_ns;
    int r =
        link_peek(&channel->engine->setup.link, piece->event.ticket, piece->peeked_len, &backlog);
    if (r == 0) {
        if (backlog.len > own_len && complete_with(channel, piece, text_skip(backlog, own_len)))
            return false;
        piece->peeked_len = backlog.len;
        piece->last_growth_ns = now_ns;
    } else if (r != -EAGAIN) {
        return false;
    }

    uint64_t waited_ns = now_ns - piece->first_look_ns;
    piece->retry_ns = now_ns + MIN(SHORTEST_POLL_NS + waited_ns / 2, LONGEST_POLL_NS);
    if (piece->peeked_len >= FULL_BACKLOG_BYTES && now_ns - piece->last_growth_ns > FULL_BACKLOG_NS)
        return false;
    return waited_ns < LOOK_AHEAD_NS && piece->peeked_len < LINK_PEEK_BYTES;
}

bool inbound_judge(struct channel *channel, struct piece *piece, bool may_look_ahead)
{
    struct inbound *inbound = &channel->inbound;

    if (!piece->started)
        start_piece(channel, piece);
    take_frames(channel, piece);

    bool holds_head = inbound->framer.open && !inbound->released && !inbound->judged;
    if (holds_head && may_look_ahead && piece_is_held(piece) && look_ahead(channel, piece))
        return false;
    if (inbound->framer.open)
        inbound->released = inbound->framer.len;
    if (!(piece->event.flags & EVENT_PEEKED))
        ahead_consume(&inbound->ahead, piece->bytes.len);
    return true;
}

void inbound_finish(struct channel *channel)
{
    struct piece end = { .event.time_ns = monotonic_ns() };

    if (framer_finish(&channel->inbound.framer) && !channel->inbound.judged)
        decide_kept(channel, &end, 0);
}
