#include "engine/stdout_results.h"

#include <errno.h>

#include "engine/channel.h"
#include "engine/requests.h"

struct output {
    struct channel *channel;
    uint64_t time_ns;
};

/* With the supervisor gone every request fails, but a closed server's holds wait. */
static bool is_left_to_next_agent(const struct channel *channel)
{
    return channel->feed.engine->setup.link.broken && policy_server_fails_closed(channel->entry);
}

static void report_unmasked(struct channel *channel, const char *reason)
{
    if (standing_note_gap(&channel->standing, GAP_UNMASKED))
        engine_report_event(channel->feed.engine,
                            &(struct event_report){ .event = "gap",
                                                    .kind = GAP_UNMASKED,
                                                    .reason = reason,
                                                    .source = channel_source(channel) });
}

bool stdout_results_prepare(struct channel *channel, struct piece *piece, bool may_wait)
{
    struct stdout_results *results = &channel->results;

    if (!piece_is_held(piece) || !policy_server_holds_results(channel->entry) ||
        !channel_is_gated(channel))
        return true;
    if (!write_guard_raise(&results->guard, &channel->feed, piece, may_wait))
        return false;
    if (!write_guard_is_up(&results->guard)) {
        if (!is_left_to_next_agent(channel))
            report_unmasked(channel, "no probe can be placed where this server writes");
    } else if (!results->holding) {
        results->holding = true;
        channel_send_plan(channel);
    }
    return true;
}

void stdout_results_resume(struct stdout_results *results)
{
    /* Output that was left in the ring may have led the masker to a place that the server is past.
     */
    sieve_free(&results->sieve);
    results->holding = true;
}

bool stdout_results_forbid_calls(const struct channel *channel)
{
    const struct write_guard *guard = &channel->results.guard;

    return guard->pid && guard->state < 0 && policy_server_holds_results(channel->entry) &&
           policy_server_fails_closed(channel->entry);
}

static void report(void *context, const struct decision *decision)
{
    const struct output *output = context;
    channel_report_decision(output->channel, decision, output->time_ns, false);
}

static struct sifting sifting_for(struct output *output, bool held)
{
    struct channel *channel = output->channel;

    return (struct sifting){
        .engine = channel->feed.engine,
        .request = { .server = channel->entry, .session = &channel->session, .not_held = !held },
        .syntax = MASK_SYNTAX_LINES,
        .report = report,
        .context = output,
    };
}

/* How many of its leading bytes the masker has had before. Threads may offer whole lines at once,
 * or give one up, so between lines positions mean nothing and all is new. */
static size_t repeated_len(struct stdout_results *results, const struct piece *piece)
{
    uint64_t position = piece->event.position;

    if ((!results->mid_line && !(piece->event.flags & EVENT_MID_LINE)) ||
        position >= results->sifted) {
        patches_free(&results->patches);
        return 0;
    }
    return MIN(results->sifted - position, piece->bytes.len);
}

/* The rest of a line that an earlier engine began is not JSON by itself, so no masker can follow
 * it. Returns its length. */
static size_t pass_headless_line(struct channel *channel, struct text bytes, uint64_t position)
{
    const char *line_feed = memchr(bytes.ptr, '\n', bytes.len);
    size_t len = line_feed ? (size_t)(line_feed - bytes.ptr) : bytes.len;

    if (len == 0 || text_is(text_clip(bytes, len), "\r"))
        return 0;
    report_unmasked(channel, "a message was half written when this engine met it");
    if (policy_server_fails_closed(channel->entry))
        patches_fill(&channel->results.patches, position, len, SPOILER);
    return len;
}

static int sift_new_bytes(struct channel *channel, struct sifting *sifting,
                          const struct piece *piece, size_t repeated)
{
    struct stdout_results *results = &channel->results;
    struct buf *copy = &channel->feed.engine->scratch;
    const struct mask_change *change = &sifting->change;
    struct text bytes = text_skip(piece->bytes, repeated);
    uint64_t position = piece->event.position + repeated;

    if (bytes.len == 0)
        return 0;
    results->sifted = position + bytes.len;
    results->mid_line = bytes.ptr[bytes.len - 1] != '\n';
    if (!results->sieve.masker && (piece->event.flags & EVENT_MID_LINE) &&
        !sifting->request.not_held) {
        size_t len = pass_headless_line(channel, bytes, position);
        if (len == bytes.len)
            return 0;
        bytes = text_skip(bytes, len);
        position += len;
    }
    buf_clear(copy);
    buf_add_text(copy, bytes);
    int r = copy->failed ? -ENOMEM : sieve_pass(&results->sieve, sifting, copy->ptr, copy->len);
    if (r == 0 && change->end && !sifting->request.not_held)
        patches_replace(&results->patches, position + change->start,
                        (struct text){ copy->ptr + change->start, change->end - change->start });
    return r;
}

void stdout_results_take_offer(struct channel *channel, struct piece *piece)
{
    struct engine *engine = channel->feed.engine;
    struct output output = { channel, piece->event.time_ns };
    bool held = piece_is_held(piece) && policy_server_holds_results(channel->entry);
    bool closed = policy_server_fails_closed(channel->entry);
    struct sifting sifting = sifting_for(&output, held);

    int r = sift_new_bytes(channel, &sifting, piece, repeated_len(&channel->results, piece));
    if (held && r < 0 && closed)
        r = link_alter(&engine->setup.link, piece->event.ticket,
                       &(struct alteration){ .kill = true });
    else if (held && r == 0)
        r = sieve_write_back(engine, piece, &channel->results.patches, 0, closed);
    piece_release(&channel->feed, piece);
    if (held && is_left_to_next_agent(channel))
        buf_clear(&sifting.decisions);
    else if (r != 0)
        report_unmasked(channel, r == LINK_KILLED
                                     ? "a write could not be masked, so the server was killed"
                                     : "a write could not be masked in time, or where it lay");
    sifting_finish(&sifting, r >= 0);
}

void stdout_results_note_uncovered(struct channel *channel)
{
    if (!channel->results.holding)
        return;
    report_unmasked(channel, "stdout is written by splice, io_uring or the like");
    channel->results.guard.state = -ENOENT;
}

void stdout_results_free(struct stdout_results *results)
{
    sieve_free(&results->sieve);
    patches_free(&results->patches);
}

/* Some other process has the server's stdout, or it writes in a way that has no probe. */
static void note_unoffered(struct channel *channel, pid_t writer)
{
    report_unmasked(channel, "a write to stdout passed no probe");
    if (link_probe_writes(&channel->feed.engine->setup.link, channel->feed.id, writer) != -EAGAIN &&
        policy_server_fails_closed(channel->entry))
        channel->results.guard.state = -ENOENT;
}

void stdout_results_take_write(struct channel *channel, const struct event *event,
                               struct text bytes)
{
    struct buf *copy = &channel->feed.engine->scratch;
    struct output output = { channel, event->time_ns };

    patches_consume(&channel->results.patches, event->position + event->offset + bytes.len);
    if (!policy_server_result_rules(channel->entry) ||
        (channel->results.holding && !(event->flags & EVENT_UNOFFERED)))
        return;
    if (channel->results.holding && event->offset == 0)
        note_unoffered(channel, (pid_t)event->pid);

    struct sifting sifting = sifting_for(&output, false);
    buf_clear(copy);
    buf_add_text(copy, bytes);
    if (!copy->failed)
        sieve_pass(&channel->results.sieve, &sifting, copy->ptr, copy->len);
    sifting_finish(&sifting, false);
}
