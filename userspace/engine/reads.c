#include "engine/reads.h"

#include "engine/feed.h"
#include "engine/slots.h"

#define MAX_READ_BYTES (256 * MIB)
#define MAX_QUEUED 4096

void piece_release(struct feed *feed, struct piece *piece)
{
    struct engine_setup *setup = &feed->engine->setup;

    if (!piece_is_held(piece))
        return;
    slots_release(setup->board, &setup->link, piece->event.ticket);
    if (setup->metrics)
        metrics_count_hold(setup->metrics, piece->event.kind == EVENT_OFFERED,
                           monotonic_ns() - piece->event.time_ns);
    piece->event.flags &= ~EVENT_HELD;
}

bool piece_awaits_successor(const struct feed *feed, const struct piece *piece)
{
    const struct engine_setup *setup = &feed->engine->setup;
    uint64_t ticket = piece->event.ticket;

    return setup->link.broken && (piece->event.flags & EVENT_CLOSES) &&
           slots_awaited(setup->board, SLOT_OF(ticket)) == ticket;
}

static void free_piece(struct feed *feed, struct piece *piece)
{
    if (!piece->was_held)
        engine_drop(feed->engine, &piece->storage);
    buf_free(&piece->storage);
    free(piece);
}

static void lose(struct feed *feed, struct piece *piece)
{
    struct engine_setup *setup = &feed->engine->setup;

    if (!piece_is_held(piece) || !(piece->event.flags & EVENT_CLOSES))
        board_count_loss(setup->board, LOSS_READ, 1);
    if (piece_is_held(piece))
        slots_forsake(setup->board, &setup->link, piece->event.ticket);
    if (feed->kind->note_loss && piece->event.kind == EVENT_READ)
        feed->kind->note_loss(feed);
}

/* Returns whether the piece is done with. `alone` says that no later read is known. */
static bool try_piece(struct feed *feed, struct piece *piece, bool hurry, bool alone)
{
    if (!feed->kind->judge(feed, piece,
                           hurry   ? PATIENCE_NONE
                           : alone ? PATIENCE_LOOK_AHEAD
                                   : PATIENCE_FACTS))
        return false;
    piece_release(feed, piece);
    return true;
}

static void deliver_write(struct feed *feed, const struct event *event, struct text bytes)
{
    feed->kind->take_write(feed, event, bytes);
    if (event->offset + event->len == event->total_len)
        feed->reads.writes++;
}

static void take_write(struct feed *feed, struct piece **link)
{
    struct reads *reads = &feed->reads;
    struct piece *piece = *link;

    *link = piece->next;
    if (reads->last == piece)
        reads->last = link == &reads->first ? NULL : (struct piece *)link; /* `next` comes first */
    reads->queued--;
    deliver_write(feed, &piece->event, piece->bytes);
    free_piece(feed, piece);
}

/* The write that the first read overtook, if that is what it waits for and it is in the queue. */
static struct piece **find_awaited_write(struct reads *reads)
{
    struct piece **link = &reads->first;

    while (*link && (*link)->event.kind != EVENT_WROTE)
        link = &(*link)->next;
    return *link && !reads->first->started && !reads->first->unplaced ? link : NULL;
}

void reads_retry(struct feed *feed, bool hurry)
{
    struct reads *reads = &feed->reads;
    struct table *waiting = &feed->engine->waiting;

    if (!reads->first)
        return;
    hurry |= table_put(waiting, TABLE_KEY(feed->id), feed) < 0;
    while (reads->first) {
        struct piece *piece = reads->first;
        if (piece->event.kind == EVENT_WROTE) {
            take_write(feed, &reads->first);
        } else if (try_piece(feed, piece, hurry || reads->queued > MAX_QUEUED,
                             !piece->next && !reads->arriving)) {
            reads->first = piece->next;
            reads->queued--;
            free_piece(feed, piece);
        } else if (find_awaited_write(reads)) {
            take_write(feed, find_awaited_write(reads));
        } else {
            return;
        }
    }
    reads->last = NULL;
    table_remove(waiting, TABLE_KEY(feed->id));
}

static struct piece **find_arriving(struct reads *reads, uint64_t ticket)
{
    struct piece **link = &reads->arriving;

    while (*link && (*link)->event.ticket != ticket)
        link = &(*link)->next;
    return link;
}

static void enqueue(struct feed *feed, struct piece *piece)
{
    struct reads *reads = &feed->reads;

    piece->bytes = buf_text(&piece->storage);
    *(reads->last ? &reads->last->next : &reads->first) = piece;
    reads->last = piece;
    /* A read that gave way to others is retried in its turn, not by each event behind it. */
    if (++reads->queued > MAX_QUEUED || !reads->first->started || reads->first == piece)
        reads_retry(feed, false);
}

static void store_chunk(struct feed *feed, struct piece **link, struct text bytes)
{
    struct piece *piece = *link;
    bool kept = piece->event.total_len <= MAX_READ_BYTES;

    /* To drop a held read is to let it pass, so other clients' use of the budget must not count. */
    if (kept && piece->was_held) {
        buf_add_text(&piece->storage, bytes);
        kept = !piece->storage.failed;
    } else if (kept) {
        kept = engine_keep(feed->engine, &piece->storage, bytes, MAX_READ_BYTES);
    }

    if (kept && piece->storage.len < piece->event.total_len)
        return;
    *link = MOVE(piece->next);
    if (!kept) {
        lose(feed, piece);
        free_piece(feed, piece);
        return;
    }
    enqueue(feed, piece);
}

void reads_take_chunk(struct feed *feed, const struct event *event, struct text bytes)
{
    struct reads *reads = &feed->reads;
    struct piece **link = find_arriving(reads, event->ticket);

    /* The ring had no room for all of it, and now it comes whole. */
    if (event->offset == 0 && *link) {
        struct piece *stump = *link;
        *link = stump->next;
        free_piece(feed, stump);
        link = find_arriving(reads, event->ticket);
    }
    if (event->offset == 0) {
        const struct engine *engine = feed->engine;
        struct piece piece = { .event = *event,
                               .waiting_since_ns = MAX(event->time_ns, engine->attended_ns),
                               .max_hold_ns = policy_max_hold_ns(engine->setup.policy),
                               .bytes = bytes,
                               .was_held = event->flags & EVENT_HELD,
                               .writes_before = reads->writes_seen };
        /* The usual read is judged where it lies in the ring. */
        if (event->len == event->total_len && !reads->first &&
            try_piece(feed, &piece, false, !reads->arriving))
            return;
        *link = malloc(sizeof(piece));
        if (!*link) {
            lose(feed, &piece);
            return;
        }
        **link = piece;
    }
    if (*link && (*link)->storage.len == event->offset)
        store_chunk(feed, link, bytes);
}

void reads_take_write(struct feed *feed, const struct event *event, struct text bytes)
{
    const struct piece *first = feed->reads.first;
    /* A server that is not held answers requests that we have yet to judge. */
    bool must_queue = first && (first->unplaced || (first->started && !first->was_held));
    struct piece *piece = must_queue ? malloc(sizeof(*piece)) : NULL;

    feed->reads.writes_seen += event->offset + event->len == event->total_len;
    if (piece) {
        *piece = (struct piece){ .event = *event };
        if (engine_keep(feed->engine, &piece->storage, bytes, GATE_CHUNK_BYTES)) {
            enqueue(feed, piece);
            return;
        }
        free(piece);
    }
    deliver_write(feed, event, bytes);
    if (first && !first->started)
        reads_retry(feed, false);
}

void reads_expire(struct feed *feed, uint64_t now_ns)
{
    for (struct piece **link = &feed->reads.arriving; *link;) {
        struct piece *piece = *link;
        /* The probe that gave up has counted the loss. */
        if (now_ns > piece->waiting_since_ns + 2 * piece->max_hold_ns) {
            *link = piece->next;
            free_piece(feed, piece);
        } else {
            link = &piece->next;
        }
    }
}

bool reads_is_judging(const struct feed *feed, uint64_t ticket)
{
    const struct piece *piece = feed->reads.first;

    while (piece && piece->event.ticket != ticket)
        piece = piece->next;
    return piece != NULL;
}

static void free_list(struct feed *feed, struct piece *piece)
{
    while (piece) {
        struct piece *next = piece->next;
        free_piece(feed, piece);
        piece = next;
    }
}

void reads_free(struct feed *feed)
{
    table_remove(&feed->engine->waiting, TABLE_KEY(feed->id));
    free_list(feed, feed->reads.first);
    free_list(feed, feed->reads.arriving);
    feed->reads = (struct reads){ 0 };
}
