#include "engine/engine.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <malloc.h>
#include <poll.h>
#include <sys/prctl.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/priority.h"
#include "engine/backlog.h"
#include "engine/census.h"
#include "engine/confine.h"
#include "engine/connection.h"
#include "engine/effects.h"
#include "engine/gaps.h"
#include "engine/orders.h"
#include "engine/slots.h"
#include "engine/vigil.h"
#include "export/metrics.h"
#include "export/service_client.h"

#define TICK_NS NS_PER_S
/* After an event, those that hold nobody up are collected in a batch rather than woken for. A nap
 * shorter than the kernel's tick would reprogram the timer twice a call, which is dear in a VM. */
#define NAP_NS (20 * NS_PER_MS)
/* So that a busy ring cannot starve reads that were put off. */
#define TURN_NS (2 * NS_PER_MS)
#define LAST_WORK_NS (5 * NS_PER_S)

struct loop {
    struct engine engine;
    struct ring_buffer *ring;
    struct backlog backlog;
    struct census_taker census;
    struct vigil vigil;
    unsigned events;
    uint64_t turn_end_ns;
};

/* Not before its reads are done: a server that is only audited can be gone while they wait. */
static void free_if_closed(struct channel *channel)
{
    if (!channel->feed.closed || channel->feed.reads.first)
        return;
    inbound_finish(channel);
    channel_free(channel);
}

static void dispatch_stdio(struct engine *engine, const struct event *event, struct text bytes)
{
    if (event->kind == EVENT_CLOSED) {
        struct channel *closed = table_get(&engine->channels, TABLE_KEY(event->stream));
        if (closed) {
            closed->feed.closed = true;
            free_if_closed(closed);
        }
        return;
    }

    struct channel *channel = channel_find_or_add(engine, event->stream);
    if (!channel) {
        board_count_loss(engine->setup.board, LOSS_TABLE_FULL, 1);
        slots_forsake(engine->setup.board, &engine->setup.link, event->ticket);
    } else if (event->kind == EVENT_READ || event->kind == EVENT_OFFERED) {
        reads_take_chunk(&channel->feed, event, bytes);
    } else if (event->kind == EVENT_WROTE) {
        reads_take_write(&channel->feed, event, bytes);
    } else {
        channel_note_reader(channel, (pid_t)event->pid, false);
        gaps_report_uncovered(channel, event->flags);
    }
}

static void dispatch(struct engine *engine, const struct event *event, struct text bytes)
{
    if (event->kind == EVENT_EFFECT)
        effects_take_event(engine, event, bytes);
    else if (event->stream & ID_CONNECTION)
        connections_take_event(engine, event, bytes);
    else if (event->stream & ID_HOST)
        hosts_take_event(engine, event);
    else
        dispatch_stdio(engine, event, bytes);
}

/* An event stays in the ring until it is dealt with, so the next engine retries the one that its
 * predecessor died on, and skips it after two deaths. A hold's bytes may have been changed by then,
 * so it is left to be recalled. So is one that only the next supervisor could refuse. */
static bool is_to_be_skipped(const struct engine *engine, const struct event *event)
{
    const struct engine_setup *setup = &engine->setup;

    if (event->kind == EVENT_UNCOVERED || !(event->flags & EVENT_HELD))
        return setup->board->attempts > 2;
    /* Before our time, and over: another build judged it, or its server has died. */
    if ((event->flags & EVENT_CLOSES) && event->time_ns < engine->attended_ns &&
        SLOT_TICKET(__atomic_load_n(&setup->board->verdicts[SLOT_OF(event->ticket)],
                                    __ATOMIC_ACQUIRE)) != event->ticket)
        return true;
    return engine->orphans.recalled[SLOT_OF(event->ticket)] == event->ticket ||
           setup->board->attempts > 1 || (setup->link.broken && (event->flags & EVENT_CLOSES));
}

static int on_event(void *context, void *data, size_t size)
{
    struct loop *loop = context;
    struct board *board = loop->engine.setup.board;
    const struct event *event = data;

    if (size < sizeof(*event) || event->len > size - sizeof(*event))
        return 0;
    board->attempts = board->ticket_in_hand == event->ticket ? board->attempts + 1 : 1;
    board->ticket_in_hand = event->ticket;
    if (!is_to_be_skipped(&loop->engine, event))
        dispatch(&loop->engine, event, (struct text){ (const char *)(event + 1), event->len });
    board->attempts = 0;
    loop->events++;
    uint64_t now_ns = monotonic_ns();
    if (event->flags & EVENT_HELD)
        vigil_note_hold(&loop->vigil, board, event, now_ns);
    return now_ns < loop->turn_end_ns ? 0 : -EAGAIN;
}

/* Returns how many events there were. */
static unsigned take_events(struct loop *loop, uint64_t limit_ns)
{
    loop->events = 0;
    loop->turn_end_ns = monotonic_ns() + limit_ns;
    backlog_sample(&loop->backlog);
    if (ring_buffer__consume(loop->ring) >= 0)
        orphans_recall(&loop->engine, dispatch);
    return loop->events;
}

/* Returns when to try again, at the latest `limit_ns`. */
static uint64_t retry_waiting(struct engine *engine, uint64_t now_ns, uint64_t limit_ns)
{
    TABLE_EACH(entry, &engine->waiting) {
        struct feed *feed = entry->value;
        if (feed->reads.first->retry_ns <= now_ns)
            reads_retry(feed, false);
        if (feed->reads.first)
            limit_ns = MIN(limit_ns, feed->reads.first->retry_ns);
    }
    return limit_ns;
}

static void tick(struct engine *engine, uint64_t now_ns)
{
    orphans_suspect(engine);
    gaps_report_losses(engine);
    judge_sweep(engine->judge, engine_now());
    link_trim(&engine->setup.link);
    TABLE_EACH(entry, &engine->channels) {
        reads_expire(entry->value, now_ns);
        free_if_closed(entry->value);
    }
    connections_tick(engine, now_ns);
    tenancies_catch_up(engine);
    hosts_tick(engine, now_ns);
    flights_tick(engine, now_ns);
    roster_tick(engine);
}

static void show_health(struct loop *loop, uint64_t now_ns)
{
    struct metrics *metrics = loop->engine.setup.metrics;

    metrics_note_heartbeat(metrics, now_ns);
    metrics_set_ring(metrics, backlog_recent_peak(&loop->backlog, now_ns), GATE_RING_BYTES);
}

static void work(struct loop *loop)
{
    struct engine *engine = &loop->engine;
    enum {
        RING,
        LIFELINE,
        DOOR,
        PATHS,
        SERVICES
    };
    struct pollfd sources[] = { [RING] = { .fd = engine->setup.ring_fd, .events = POLLIN },
                                [LIFELINE] = { .fd = engine->setup.lifeline_fd, .events = POLLIN },
                                [DOOR] = { .fd = engine->errands.door_fd, .events = POLLIN },
                                [PATHS] = { .events = POLLIN },
                                [SERVICES] = { .events = POLLIN } };

    for (uint64_t tick_ns = 0; !sources[LIFELINE].revents || orders_take(engine);) {
        if (sources[PATHS].revents || sources[SERVICES].revents)
            inquiry_collect(engine);
        if (sources[DOOR].revents)
            errands_answer_door(&engine->errands);
        bool napping = take_events(loop, TURN_NS) > 0 && engine->waiting.count == 0;
        uint64_t now_ns = monotonic_ns();
        if (now_ns >= tick_ns) {
            tick(engine, now_ns);
            show_health(loop, now_ns);
            tick_ns = now_ns + TICK_NS;
        }
        uint64_t wake_ns = retry_waiting(engine, now_ns, napping ? now_ns + NAP_NS : tick_ns);
        uint64_t census_ns = census_advance(&loop->census, engine, now_ns);
        wake_ns = MIN(wake_ns, census_ns);
        if (engine->orphans.count)
            wake_ns = now_ns;
        engine->setup.board->beats++;
        effects_retry(engine);
        if (engine->errands.count) {
            wake_ns = errands_work(engine, wake_ns);
            now_ns = monotonic_ns();
        }
        bool inquiring = engine->waiting.count > 0;
        if (!inquiring && vigil_keep(&loop->vigil, &loop->backlog, engine->setup.board, wake_ns)) {
            for (size_t i = 0; i < ARRAY_SIZE(sources); i++)
                sources[i].revents = 0;
            continue;
        }
        struct timespec timeout = timespec_of(wake_ns > now_ns ? wake_ns - now_ns : 0);
        sources[PATHS].fd = inquiring ? engine->setup.answers_fd : -1;
        sources[SERVICES].fd =
            inquiring && engine->services ? service_client_fd(engine->services) : -1;
        __atomic_store_n(&engine->setup.board->attention,
                         napping ? ATTENTION_NAPPING : ATTENTION_ASLEEP, __ATOMIC_SEQ_CST);
        ppoll(sources, ARRAY_SIZE(sources), &timeout, NULL);
    }
}

/* Reads that wait for facts get them, so that a server's last calls are recorded truly. */
static void finish_waiting(struct engine *engine)
{
    uint64_t deadline_ns = monotonic_ns() + LAST_WORK_NS;

    for (uint64_t now_ns; engine->waiting.count && (now_ns = monotonic_ns()) < deadline_ns;) {
        inquiry_collect(engine);
        retry_waiting(engine, now_ns, 0);
        poll(NULL, 0, 1);
    }
    TABLE_EACH(entry, &engine->waiting)
        reads_retry(entry->value, true);
}

static int start(struct loop *loop)
{
    struct engine *engine = &loop->engine;
    const struct engine_setup *setup = &engine->setup;
    const struct judge_host host = engine_host(engine);

    prctl(PR_SET_NAME, "callgate-engine");
    loop->ring = ring_buffer__new(setup->ring_fd, on_event, loop, NULL);
    if (!loop->ring || backlog_watch(&loop->backlog, setup->ring_fd) < 0)
        return log_errno(-errno, "the engine cannot map the event ring");
    engine->judge = judge_new(setup->policy, &host);
    if (!engine->judge)
        return log_error(-ENOMEM, "the engine is out of memory");

    /* Left to itself the threshold rises, and the memory of large messages is then never returned.
     */
    mallopt(M_MMAP_THRESHOLD, 512 * KIB);
    priority_prefer_latency();
    vigil_begin(&loop->vigil, setup->board);
    int r = confine_engine();
    if (r == 0)
        r = reporter_start(setup->reporter);
    if (r < 0)
        return r;
    metrics_note_start(setup->metrics);
    engine_note_policy(engine);
    roster_start(engine);
    r = errands_start(engine);
    if (r < 0)
        return log_errno(r, "cannot serve --listen");
    return write(setup->lifeline_fd, "", 1) == 1 ? 0 : -EPIPE;
}

int engine_run(const struct engine_setup *setup)
{
    static struct loop loop;
    struct engine *engine = &loop.engine;

    engine->setup = *setup;
    board_begin_era(setup->board);
    if (start(&loop) < 0)
        return EXIT_FAILURE;
    link_attend(&engine->setup.link);
    engine->attended_ns = setup->link.exchange->attended_ns;
    orphans_suspect(engine);
    work(&loop);
    link_attend(&engine->setup.link); /* to learn whether it has died */
    take_events(&loop, LAST_WORK_NS);
    finish_waiting(engine);
    effects_retry(engine);
    gaps_report_losses(engine);
    return reporter_stop(setup->reporter) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
