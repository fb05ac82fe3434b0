#include "engine/reads.h"

#include "base/clock.h"
#include "engine/channel.h"
#include "engine/slots.h"

#define MAX_READ_BYTES (256 * MIB)
#define MAX_QUEUED 4096
#define OVERTAKEN_WRITE_WAIT_NS (250 * NS_PER_MS)

void piece_release(struct channel *channel, struct piece *piece)
{
    struct engine_setup *setup = &channel->engine->setup;

    if (piece_is_held(piece))
        slots_release(setup->board, &setup->link, piece->event.ticket);
    piece->event.flags &= ~EVENT_HELD;
}

static void free_piece(struct channel *channel, struct piece *piece)
{
    if (!piece->was_held)
        engine_drop(channel->engine, &piece->storage);
    buf_free(&piece->storage);
    free(piece);
}

static void lose(struct channel *channel, struct piece *piece)
{
    board_count_loss(channel->engine->setup.board, LOSS_READ, 1);
    piece_release(channel, piece);
    inbound_reset(channel);
}

/* A client can get an answer and call again before the answering thread has left the kernel. If
 * that answer may be the list of tools, or the proof that this is a server, it comes first. */
static bool awaits_overtaken_write(struct channel *channel, struct piece *piece)
{
    if (piece->started || !(piece->event.flags & EVENT_OVERTAKING) ||
        channel->outbound.writes != piece->writes_before)
        return false;
    if (!session_awaits_output(&channel->session) &&
        (channel_is_gated(channel) || !piece_is_held(piece)))
        return false;
    piece->retry_ns = piece->event.time_ns + OVERTAKEN_WRITE_WAIT_NS;
    return monotonic_ns() < piece->retry_ns;
}

/* Returns whether the piece is done with. `alone` says that no later read is known. */
static bool try_piece(struct channel *channel, struct piece *piece, bool hurry, bool alone)
{
    if (!hurry && awaits_overtaken_write(channel, piece))
        return false;
    if (!piece->started) {
        /* Concurrent reads may carry the count from just before a loss; it only goes up. */
        if ((int32_t)(piece->event.losses - channel->reads.losses) > 0) {
            channel->reads.losses = piece->event.losses;
            inbound_reset(channel);
        }
        channel_note_reader(channel, (pid_t)piece->event.pid, piece_is_held(piece));
    }
    if (!inbound_judge(channel, piece,
                       hurry   ? PATIENCE_NONE
                       : alone ? PATIENCE_LOOK_AHEAD
                               : PATIENCE_FACTS))
        return false;
    piece_release(channel, piece);
    channel_note_traffic(channel, piece->bytes.len);
    return true;
}

static void take_write(struct channel *channel, struct piece **link)
{
    struct reads *reads = &channel->reads;
    struct piece *piece = *link;

    *link = piece->next;
    if (reads->last == piece)
        reads->last = link == &reads->first ? NULL : (struct piece *)link; /* `next` comes first */
    reads->queued--;
    outbound_take_chunk(channel, &piece->event, piece->bytes);
    free_piece(channel, piece);
}

/* The write that the first read overtook, if that is what it waits for and it is in the queue. */
static struct piece **find_awaited_write(struct reads *reads)
{
    struct piece **link = &reads->first;

    while (*link && (*link)->event.kind != EVENT_WROTE)
        link = &(*link)->next;
    return *link && !reads->first->started ? link : NULL;
}

void reads_retry(struct channel *channel, bool hurry)
{
    struct reads *reads = &channel->reads;
    struct table *waiting = &channel->engine->waiting;

    if (!reads->first)
        return;
    hurry |= table_put(waiting, TABLE_KEY(channel->id), channel) < 0;
    while (reads->first) {
        struct piece *piece = reads->first;
        if (piece->event.kind == EVENT_WROTE) {
            take_write(channel, &reads->first);
        } else if (try_piece(channel, piece, hurry || reads->queued > MAX_QUEUED,
                             !piece->next && !reads->arriving)) {
            reads->first = piece->next;
            reads->queued--;
            free_piece(channel, piece);
        } else if (find_awaited_write(reads)) {
            take_write(channel, find_awaited_write(reads));
        } else {
            return;
        }
    }
    reads->last = NULL;
    table_remove(waiting, TABLE_KEY(channel->id));
}

static struct piece **find_arriving(struct reads *reads, uint64_t ticket)
{
    struct piece **link = &reads->arriving;

    while (*link && (*link)->event.ticket != ticket)
        link = &(*link)->next;
    return link;
}

static void enqueue(struct channel *channel, struct piece *piece)
{
    struct reads *reads = &channel->reads;

    piece->bytes = buf_text(&piece->storage);
    *(reads->last ? &reads->last->next : &reads->first) = piece;
    reads->last = piece;
    /* A read that gave way to others is retried in its turn, not by each event behind it. */
    if (++reads->queued > MAX_QUEUED || !reads->first->started || reads->first == piece)
        reads_retry(channel, false);
}

static void store_chunk(struct channel *channel, struct piece **link, struct text bytes)
{
    struct piece *piece = *link;
    bool kept = piece->event.total_len <= MAX_READ_BYTES;

    /* To drop a held read is to let it pass, so other clients' use of the budget must not count. */
    if (kept && piece->was_held) {
        buf_add_text(&piece->storage, bytes);
        kept = !piece->storage.failed;
    } else if (kept) {
        kept = engine_keep(channel->engine, &piece->storage, bytes, MAX_READ_BYTES);
    }

    if (kept && piece->storage.len < piece->event.total_len)
        return;
    *link = MOVE(piece->next);
    if (!kept) {
        lose(channel, piece);
        free_piece(channel, piece);
        return;
    }
    enqueue(channel, piece);
}

void reads_take_chunk(struct channel *channel, const struct event *event, struct text bytes)
{
    struct reads *reads = &channel->reads;
    struct piece **link = find_arriving(reads, event->ticket);

    if (event->offset == 0 && !*link) {
        struct piece piece = { .event = *event,
                               .bytes = bytes,
                               .was_held = event->flags & EVENT_HELD,
                               .writes_before = channel->outbound.writes };
        /* The usual read is judged where it lies in the ring. */
        if (event->len == event->total_len && !reads->first &&
            try_piece(channel, &piece, false, !reads->arriving))
            return;
        *link = malloc(sizeof(piece));
        if (!*link) {
            lose(channel, &piece);
            return;
        }
        **link = piece;
    }
    if (*link && (*link)->storage.len == event->offset)
        store_chunk(channel, link, bytes);
}

void reads_take_write(struct channel *channel, const struct event *event, struct text bytes)
{
    const struct piece *first = channel->reads.first;
    /* A server that is not held answers requests that we have yet to judge. */
    struct piece *piece =
        first && first->started && !first->was_held ? malloc(sizeof(*piece)) : NULL;

    if (piece) {
        *piece = (struct piece){ .event = *event };
        if (engine_keep(channel->engine, &piece->storage, bytes, GATE_CHUNK_BYTES)) {
            enqueue(channel, piece);
            return;
        }
        free(piece);
    }
    outbound_take_chunk(channel, event, bytes);
    if (first && !first->started)
        reads_retry(channel, false);
}

void reads_expire(struct channel *channel, uint64_t now_ns)
{
    for (struct piece **link = &channel->reads.arriving; *link;) {
        struct piece *piece = *link;
        /* The probe that gave up has counted the loss. */
        if (now_ns > piece->event.time_ns + 2 * GATE_MAX_HOLD_NS) {
            *link = piece->next;
            free_piece(channel, piece);
        } else {
            link = &piece->next;
        }
    }
}

static bool list_has_ticket(const struct piece *piece, uint64_t ticket)
{
    while (piece && piece->event.ticket != ticket)
        piece = piece->next;
    return piece != NULL;
}

bool reads_has_ticket(const struct channel *channel, uint64_t ticket)
{
    return list_has_ticket(channel->reads.first, ticket) ||
           list_has_ticket(channel->reads.arriving, ticket);
}

static void free_list(struct channel *channel, struct piece *piece)
{
    while (piece) {
        struct piece *next = piece->next;
        free_piece(channel, piece);
        piece = next;
    }
}

void reads_free(struct channel *channel)
{
    table_remove(&channel->engine->waiting, TABLE_KEY(channel->id));
    free_list(channel, channel->reads.first);
    free_list(channel, channel->reads.arriving);
    channel->reads = (struct reads){ 0 };
}
