#include "export/otlp_lane.h"

#include "base/clock.h"
#include "base/log.h"
#include "export/otlp_backlog.h"
#include "export/otlp_courier.h"
#include "export/otlp_log.h"
#include "export/span.h"
#include "export/worker.h"

#define QUEUE_BYTES_PER_ITEM 256
#define QUEUE_BYTES_MIN MIB
/* Either way a request stays under the 4 MiB that gRPC servers take, however long its texts. */
#define QUEUED_BATCH_BYTES (512 * KIB)
#define SPOOLED_BATCH_BYTES (2 * MIB)

struct lane {
    struct lane_setup setup;
    struct queue *queue;
    struct backlog backlog;
    struct courier courier;
    _Atomic uint64_t overflow;
    bool running;
    pthread_t thread;
    struct buf spooled; /* the feeder's own */

    /* The thread's own. */
    struct buf batch;
    struct buf items;
    struct buf request;
    bool warned_of_outage;
};

struct lane *lane_new(const struct lane_setup *setup)
{
    size_t items = setup->target->queue_items;
    struct queue_limits limits = { items, MAX(items * QUEUE_BYTES_PER_ITEM, QUEUE_BYTES_MIN) };
    struct lane *lane = malloc(sizeof(*lane));
    struct queue *queue = lane ? queue_new(limits, NULL) : NULL;

    if (!queue) {
        free(lane);
        return NULL;
    }
    *lane = (struct lane){
        .setup = *setup,
        .queue = queue,
        .backlog = { .signal = setup->target->signal,
                     .queue = queue,
                     .metrics = setup->losses->metrics },
        .courier = { .target = setup->target, .queue = queue },
    };
    backlog_open(&lane->backlog, setup->state_path, setup->spool_bytes);
    return lane;
}

int lane_spool_fd(const struct lane *lane)
{
    return lane->backlog.spool.fd;
}

static void report_loss(struct lane *lane, uint64_t count, const char *reason)
{
    otlp_losses_add(lane->setup.losses, lane->setup.target->signal, count, reason);
}

/* An event has no trace, and so no such flag. */
bool lane_carries(const struct lane *lane, const struct entry *entry)
{
    return lane->setup.target->signal == OTLP_LOGS || entry->facts.trace.flags & TRACE_FLAG_SAMPLED;
}

void lane_note_overflow(struct lane *lane, uint64_t count)
{
    lane->overflow += count;
}

void lane_report_overflow(struct lane *lane)
{
    report_loss(lane, queue_take_dropped(lane->queue) + atomic_exchange(&lane->overflow, 0),
                "the export queue was full");
}

static void encode(const struct lane *lane, const struct entry *entry, uint64_t seq,
                   struct buf *out)
{
    if (lane->setup.target->signal == OTLP_TRACES)
        span_add(out, entry);
    else
        otlp_log_add(out, entry, seq);
}

static bool is_routine(const struct entry *entry)
{
    return entry->facts.verdict == VERDICT_ALLOW &&
           (!entry_is_event(entry) || entry_is_effect(entry));
}

/* The feeder */

bool lane_begin_spooling(struct lane *lane)
{
    return backlog_begin(&lane->backlog);
}

/* Ahead of the first attempt, which may hang, and which a SIGKILL may not wait for. */
static bool spool(struct lane *lane, const struct entry *entry, uint64_t seq)
{
    if (!lane->backlog.usable)
        return false;
    buf_clear(&lane->spooled);
    encode(lane, entry, seq, &lane->spooled);
    return !lane->spooled.failed &&
           backlog_add(&lane->backlog, lane->setup.origin, buf_text(&lane->spooled),
                       verdict_refuses(entry->facts.verdict));
}

void lane_add(struct lane *lane, struct queue_item packed_entry, const struct entry *entry)
{
    enum queue_claim claim = is_routine(entry) ? QUEUE_ROUTINE : QUEUE_IMPORTANT;

    if (courier_is_unwanted(&lane->courier) ||
        (claim == QUEUE_IMPORTANT && spool(lane, entry, packed_entry.number)))
        return;
    queue_offer(lane->queue, packed_entry, lane->setup.lossless ? QUEUE_PATIENT : claim);
}

/* The thread */

static bool is_closed(const struct lane *lane)
{
    return queue_close_deadline(lane->queue) != QUEUE_NO_DEADLINE;
}

/* For a request of `count` items on which the collector has decided. */
static void settle(struct lane *lane, enum otlp_outcome outcome, size_t count)
{
    const struct otlp_reply *reply = &lane->courier.reply;

    if (outcome == OTLP_FAILED)
        report_loss(lane, count, reply->message);
    if (outcome != OTLP_DELIVERED)
        return;
    report_loss(lane, MIN(reply->rejected, count), reply->message);
    if (lane->setup.lossless && is_closed(lane))
        queue_close(lane->queue, monotonic_ns() + COURIER_FLUSH_NS);
}

static void warn_of_outage(struct lane *lane, const char *place)
{
    if (lane->warned_of_outage || !worker_can_warn())
        return;
    lane->warned_of_outage = true;
    log_warning("%s wait in %s: %s", otlp_items_name(lane->setup.target->signal), place,
                lane->courier.reply.message);
}

/* Returns false if they stay in the spool. */
static bool send_spooled(struct lane *lane)
{
    struct queue_limits limits = { lane->setup.target->batch_items, SPOOLED_BATCH_BYTES };
    struct backlog_parcel parcel = backlog_peek(&lane->backlog, limits, &lane->request);

    if (lane->request.failed) {
        report_loss(lane, parcel.count, "out of memory");
    } else if (parcel.count) {
        enum otlp_outcome outcome = courier_attempt(&lane->courier, buf_text(&lane->request),
                                                    courier_deadline(&lane->courier));
        if (courier_is_cut_off(&lane->courier)) {
            warn_of_outage(lane, "the spool");
            backlog_sync(&lane->backlog);
            return false;
        }
        settle(lane, outcome, parcel.count);
    }
    report_loss(lane, parcel.damaged, "the spool was damaged");
    backlog_remove(&lane->backlog, parcel);
    return true;
}

static bool encode_batch(struct lane *lane)
{
    struct otlp_request builder = { .out = &lane->request };

    buf_clear(&lane->items);
    for (struct text rest = buf_text(&lane->batch); rest.len;) {
        struct queue_item item = queue_next_item(&rest);
        struct entry entry = entry_unpack(item.bytes);
        encode(lane, &entry, item.number, &lane->items);
    }
    buf_clear(&lane->request);
    otlp_request_add(&builder, lane->setup.origin, buf_text(&lane->items));
    otlp_request_finish(&builder);
    return !lane->batch.failed && !lane->items.failed && !lane->request.failed;
}

static void give_up_routine(struct lane *lane)
{
    size_t dropped = 0;

    for (struct text rest = buf_text(&lane->batch); rest.len;) {
        struct queue_item item = queue_next_item(&rest);
        struct entry entry = entry_unpack(item.bytes);
        if (is_routine(&entry)) {
            dropped++;
        } else {
            queue_offer(lane->queue, item, QUEUE_IMPORTANT);
            warn_of_outage(lane, "memory");
        }
    }
    report_loss(lane, dropped, lane->courier.reply.message);
}

static void send_queued(struct lane *lane)
{
    struct queue_limits limits = { lane->setup.target->batch_items, QUEUED_BATCH_BYTES };
    size_t count = queue_take_within(lane->queue, limits, &lane->batch);

    if (count == 0)
        return;
    if (!encode_batch(lane)) {
        report_loss(lane, count, "out of memory");
        return;
    }
    settle(lane, courier_deliver(&lane->courier, buf_text(&lane->request)), count);
    bool is_cut_off = courier_is_cut_off(&lane->courier);
    if (is_cut_off)
        give_up_routine(lane);
    /* Even a lossless reporter stops waiting for a collector that stays away. */
    queue_set_stuck(lane->queue, is_cut_off);
}

static void *run(void *context)
{
    struct lane *lane = context;
    const struct otlp_target *target = lane->setup.target;
    const struct courier *courier = &lane->courier;

    while (queue_wait(lane->queue, 1, QUEUE_NO_DEADLINE) > 0) {
        bool is_cut_off = courier_is_cut_off(courier);
        if (!is_cut_off)
            queue_wait(lane->queue, target->batch_items,
                       monotonic_ns() + target->delay_ms * NS_PER_MS);
        /* What is in the spool need not delay an exit. */
        if ((is_cut_off && is_closed(lane) && queue_count(lane->queue) == 0) ||
            !queue_pause(lane->queue, courier->next_attempt_ns))
            break;
        if (backlog_count(&lane->backlog) == 0 || send_spooled(lane))
            send_queued(lane);
    }
    backlog_sync(&lane->backlog);
    return NULL;
}

/* The owner */

int lane_start(struct lane *lane)
{
    int r = courier_start(&lane->courier);
    if (r < 0)
        return r;
    r = worker_start(&lane->thread, run, lane);
    lane->running = r == 0;
    return r < 0 ? log_errno(r, "cannot start export") : 0;
}

void lane_close(struct lane *lane, uint64_t deadline_ns)
{
    queue_close(lane->queue, deadline_ns);
}

void lane_join(struct lane *lane)
{
    if (!lane->running)
        return;
    lane->running = false;
    pthread_join(lane->thread, NULL);
    lane_report_overflow(lane);
    report_loss(lane, queue_count(lane->queue),
                "the collector had not taken them by the time of exit");
}

void lane_free(struct lane *lane)
{
    if (!lane)
        return;
    courier_free(&lane->courier);
    backlog_close(&lane->backlog);
    queue_free(lane->queue);
    buf_free(&lane->spooled);
    buf_free(&lane->batch);
    buf_free(&lane->items);
    buf_free(&lane->request);
    free(lane);
}
