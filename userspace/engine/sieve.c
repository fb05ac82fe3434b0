#include "engine/sieve.h"

#include <errno.h>

#include "engine/feed.h"

#define SLICE_BYTES (16 * MIB)
#define GUARD_POLL_NS (2 * NS_PER_MS)

static void widen(struct mask_change *change, size_t start, size_t end)
{
    if (start == end)
        return;
    change->start = change->end ? MIN(change->start, start) : start;
    change->end = MAX(change->end, end);
}

static void on_message(struct masker *masker, const struct mask_message *message, void *context)
{
    struct sifting *sifting = context;
    bool rewritten = false;

    sifting->request.masker = masker;
    sifting->request.message = message;
    const struct decision *decision =
        judge_result(sifting->engine->judge, &sifting->request, &rewritten);
    if (rewritten) {
        size_t start = message->whole.ptr - sifting->piece;
        widen(&sifting->change, start, start + message->whole.len);
    }
    if (!decision)
        return;
    if (sifting->decisions.len < SIEVE_MAX_FINDINGS * sizeof(*decision)) {
        struct decision copy = decision_copy(decision, &sifting->texts);
        buf_add(&sifting->decisions, &copy, sizeof(copy));
        if (!sifting->decisions.failed)
            return;
    }
    sifting->report(sifting->context, decision);
}

/* A message is masked by one policy alone. */
static void follow_policy(struct sieve *sieve, const struct sifting *sifting)
{
    struct mask_rules *rules = policy_server_result_rules(sifting->request.server);

    if (sieve->masker && (sieve->rules == rules || masker_unfinished(sieve->masker)))
        return;
    sieve_free(sieve);
    *sieve = (struct sieve){ rules ? masker_new(rules, sifting->syntax) : NULL, rules };
}

int sieve_pass(struct sieve *sieve, struct sifting *sifting, char *bytes, size_t len)
{
    struct mask_change change = { 0 };

    follow_policy(sieve, sifting);
    if (!sieve->masker)
        return sieve->rules ? -ENOMEM : 0;
    sifting->piece = bytes;
    sifting->request.now = engine_now();
    int r = masker_feed(sieve->masker, bytes, len, on_message, sifting, &change);
    widen(&sifting->change, change.start, change.end);
    if (r < 0) {
        sieve_free(sieve);
        return r;
    }
    sifting->request.masker = sieve->masker;
    sifting->request.message = masker_unfinished(sieve->masker);
    if (sifting->request.message)
        judge_unfinished_result(sifting->engine->judge, &sifting->request);
    return 0;
}

void sifting_finish(struct sifting *sifting, bool took_effect)
{
    struct decision *decisions = (struct decision *)sifting->decisions.ptr;

    for (size_t i = 0; i < sifting->decisions.len / sizeof(*decisions); i++) {
        decisions[i].enforced &= took_effect;
        sifting->report(sifting->context, &decisions[i]);
    }
    buf_free(&sifting->decisions);
    arena_free(&sifting->texts);
}

void sieve_free(struct sieve *sieve)
{
    masker_free(MOVE(sieve->masker));
}

int sieve_write_back(struct engine *engine, const struct piece *piece,
                     const struct patches *patches, size_t mark, bool or_kill)
{
    AUTO(buf_free) struct buf bytes = { 0 };
    size_t offset = patches_render(patches, mark, piece->bytes, piece->event.position, &bytes);
    uint64_t ticket = piece->event.ticket;
    int r = 0;

    if (bytes.failed)
        return or_kill
                   ? link_alter(&engine->setup.link, ticket, &(struct alteration){ .kill = true })
                   : -ENOMEM;
    for (size_t done = 0; r == 0 && done < bytes.len; done += SLICE_BYTES)
        r = link_alter(
            &engine->setup.link, ticket,
            &(struct alteration){ .offset = offset + done,
                                  .bytes = { bytes.ptr + done, MIN(bytes.len - done, SLICE_BYTES) },
                                  .may_fail = !or_kill });
    return r;
}

bool write_guard_raise(struct write_guard *guard, struct feed *feed, struct piece *piece,
                       bool may_wait)
{
    pid_t pid = (pid_t)piece->event.pid;
    uint64_t image = feed->id & ID_CONNECTION ? 0 : piece->event.position; /* a host has but one */

    if (guard->pid == pid && guard->image == image && guard->state != -EAGAIN)
        return true;
    guard->pid = pid;
    guard->image = image;
    guard->state = link_probe_writes(&feed->engine->setup.link, feed->stream, pid);
    uint64_t now_ns = monotonic_ns();
    piece->retry_ns = now_ns + GUARD_POLL_NS;
    return guard->state != -EAGAIN || !may_wait || piece_is_late(piece, now_ns);
}
