#include "engine/lookahead.h"

#include <errno.h>

#include "base/clock.h"
#include "engine/channel.h"

/* A writer that has filled the pipe or socket cannot go on until we let go, so a backlog that stops
 * growing gets less patience. */
#define LOOK_AHEAD_NS (100 * NS_PER_MS)
#define FULL_BACKLOG_BYTES (128 * KIB)
#define FULL_BACKLOG_NS (4 * NS_PER_MS)
#define SHORTEST_POLL_NS (50 * NS_PER_US)
#define LONGEST_POLL_NS (2 * NS_PER_MS)

static bool complete_with(struct inbound *inbound, const struct piece *piece, struct text upcoming,
                          struct text *rest)
{
    struct framer trial = inbound->framer;
    struct framer_step step = framer_feed(&trial, upcoming);

    *rest = (struct text){ upcoming.ptr, step.taken };
    if (!step.ended || !ahead_cover(&inbound->ahead, piece->bytes) ||
        !ahead_add(&inbound->ahead, *rest))
        return false;
    inbound->framer = trial;
    return true;
}

enum look look_ahead(struct channel *channel, struct piece *piece, struct text *rest)
{
    size_t own_len = piece->event.flags & EVENT_PEEKED ? piece->bytes.len : 0;
    uint64_t now_ns = monotonic_ns();
    struct text backlog;

    if (!piece->first_look_ns)
        piece->first_look_ns = now_ns;
    int r = link_peek(&channel->feed.engine->setup.link, piece->event.ticket, piece->peeked_len,
                      &backlog);
    if (r == 0) {
        if (backlog.len > own_len &&
            complete_with(&channel->inbound, piece, text_skip(backlog, own_len), rest))
            return LOOK_COMPLETE;
        piece->peeked_len = backlog.len;
        piece->last_growth_ns = now_ns;
    } else if (r != -EAGAIN) {
        return LOOK_HOPELESS;
    }

    uint64_t waited_ns = now_ns - piece->first_look_ns;
    bool is_full =
        piece->peeked_len >= LINK_PEEK_BYTES || (piece->peeked_len >= FULL_BACKLOG_BYTES &&
                                                 now_ns - piece->last_growth_ns > FULL_BACKLOG_NS);
    piece->retry_ns = now_ns + MIN(SHORTEST_POLL_NS + waited_ns / 2, LONGEST_POLL_NS);
    return is_full || waited_ns >= LOOK_AHEAD_NS ? LOOK_HOPELESS : LOOK_WAITING;
}
