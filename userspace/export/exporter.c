#include "export/exporter.h"

#include <errno.h>

#include "base/clock.h"
#include "base/log.h"
#include "export/otlp_http.h"
#include "export/span.h"
#include "export/trace.h"
#include "export/worker.h"
#include "otlp/message.h"

#define QUEUE_BYTES_PER_SPAN 256
#define QUEUE_BYTES_MIN MIB
#define FIRST_BACKOFF_NS (250 * NS_PER_MS)
#define MAX_BACKOFF_NS (8 * NS_PER_S)
#define MAX_RETRY_AFTER_S 300
#define FLUSH_NS (3 * NS_PER_S)

struct exporter {
    struct otlp_config config;
    struct record_log *log;
    struct queue *queue;
    bool lossless;
    bool running;
    pthread_t thread;

    /* The thread's own. */
    struct otlp_http *http;
    struct trace_random jitter;
    struct buf batch;
    struct buf request;
    struct otlp_reply last_reply;
    uint64_t next_attempt_ns;
    uint64_t backoff_ns;
    uint64_t unreported;
    bool warned_of_drops;
    bool warned_of_remark;
};

DEFINE_AUTO(struct exporter *, exporter_free)

int exporter_new(struct record_log *log, bool lossless, struct exporter **ret)
{
    AUTO(exporter_freep) struct exporter *exporter = malloc(sizeof(*exporter));
    if (!exporter)
        return log_errno(-ENOMEM, "cannot set up span export");
    *exporter = (struct exporter){ .log = log, .lossless = lossless };

    int r = otlp_config_load(&exporter->config);
    if (r < 0)
        return r;
    if (!exporter->config.url) {
        *ret = NULL;
        return 0;
    }

    size_t spans = exporter->config.queue_spans;
    struct queue_limits limits = { spans, MAX(spans * QUEUE_BYTES_PER_SPAN, QUEUE_BYTES_MIN) };
    exporter->queue = queue_new(limits, NULL);
    if (!exporter->queue)
        return log_errno(-ENOMEM, "cannot set up span export");
    *ret = MOVE(exporter);
    return 0;
}

void exporter_add(struct exporter *exporter, struct text packed_entry, enum queue_claim claim)
{
    queue_push(exporter->queue, packed_entry, claim);
}

static void report_drop(struct exporter *exporter, uint64_t count, const char *reason)
{
    if (count == 0)
        return;
    /* If the log has no room either, the next gap record carries this count too. */
    exporter->unreported += count;
    if (record_log_add_lost_spans(exporter->log, reason, exporter->unreported))
        exporter->unreported = 0;
    if (!exporter->warned_of_drops && worker_can_warn()) {
        log_warning("spans are being dropped: %s", reason);
        exporter->warned_of_drops = true;
    }
}

static void report_overflow(struct exporter *exporter)
{
    report_drop(exporter, queue_take_dropped(exporter->queue), "the export queue was full");
}

static bool is_out_of_time(void *context)
{
    const struct exporter *exporter = context;

    return monotonic_ns() >= queue_close_deadline(exporter->queue);
}

static uint64_t deadline_after(uint32_t timeout_ms)
{
    return timeout_ms ? monotonic_ns() + timeout_ms * NS_PER_MS : QUEUE_NO_DEADLINE;
}

/* The pause belongs to the collector, not the batch, so it also holds back the next batch. */
static void schedule_next_attempt(struct exporter *exporter, const struct otlp_reply *reply)
{
    if (reply->outcome != OTLP_RETRY) {
        exporter->backoff_ns = 0;
        return;
    }
    exporter->backoff_ns = MIN(MAX(2 * exporter->backoff_ns, FIRST_BACKOFF_NS), MAX_BACKOFF_NS);
    uint64_t half_ns = exporter->backoff_ns / 2;
    uint64_t pause_ns = half_ns + trace_random_next(&exporter->jitter) % half_ns;

    if (reply->retry_after_s)
        pause_ns = MIN(reply->retry_after_s, MAX_RETRY_AFTER_S) * NS_PER_S;
    exporter->next_attempt_ns = monotonic_ns() + pause_ns;
}

static void attempt(struct exporter *exporter, uint64_t batch_deadline_ns)
{
    uint64_t deadline_ns = deadline_after(exporter->config.request_timeout_ms);
    uint64_t now_ns = monotonic_ns();
    uint64_t timeout_ms = 0;

    deadline_ns = MIN(deadline_ns, batch_deadline_ns);
    if (deadline_ns != QUEUE_NO_DEADLINE)
        timeout_ms = (MAX(deadline_ns, now_ns) - now_ns) / NS_PER_MS + 1;
    exporter->last_reply = otlp_http_post(exporter->http, buf_text(&exporter->request), timeout_ms);
    schedule_next_attempt(exporter, &exporter->last_reply);
}

/* Retries until the export timeout or the end of the flush. Returns whether the request arrived. */
static bool deliver(struct exporter *exporter)
{
    uint64_t deadline_ns = deadline_after(exporter->config.export_timeout_ms);

    do {
        attempt(exporter, deadline_ns);
        report_overflow(exporter);
    } while (exporter->last_reply.outcome == OTLP_RETRY &&
             exporter->next_attempt_ns < deadline_ns &&
             queue_pause(exporter->queue, exporter->next_attempt_ns));
    return exporter->last_reply.outcome == OTLP_DELIVERED;
}

static void note_delivery(struct exporter *exporter, size_t count)
{
    const struct otlp_reply *reply = &exporter->last_reply;

    if (reply->rejected_spans) {
        report_drop(exporter, MIN(reply->rejected_spans, count), reply->message);
    } else if (reply->message[0] && !exporter->warned_of_remark && worker_can_warn()) {
        log_warning("%s", reply->message);
        exporter->warned_of_remark = true;
    }
    /* A lossless flush lasts as long as the collector keeps taking spans. */
    if (exporter->lossless && queue_close_deadline(exporter->queue) != QUEUE_NO_DEADLINE)
        queue_close(exporter->queue, monotonic_ns() + FLUSH_NS);
}

static void export_batch(struct exporter *exporter)
{
    size_t count = queue_take(exporter->queue, exporter->config.batch_spans, &exporter->batch);

    buf_clear(&exporter->request);
    AUTO(buf_free) struct buf resource = { 0 }, scope = { 0 }, spans = { 0 };
    struct otlp_request request = { .out = &exporter->request };
    otlp_add_resource(&resource, &exporter->config.resource);
    otlp_add_scope(&scope);
    for (struct text items = buf_text(&exporter->batch); items.len;) {
        struct entry entry = entry_unpack(queue_next_item(&items).bytes);
        span_add(&spans, &entry);
    }
    otlp_request_add(&request, (struct otlp_origin){ buf_text(&resource), buf_text(&scope) },
                     buf_text(&spans));
    otlp_request_finish(&request);
    if (exporter->batch.failed || exporter->request.failed) {
        report_drop(exporter, count, "out of memory");
        return;
    }
    bool delivered = deliver(exporter);
    if (delivered)
        note_delivery(exporter, count);
    else
        report_drop(exporter, count, exporter->last_reply.message);
    /* Even a lossless reporter stops waiting for a collector that stays away. */
    queue_set_stuck(exporter->queue, exporter->last_reply.outcome == OTLP_RETRY);
}

static void *run(void *context)
{
    struct exporter *exporter = context;
    const struct otlp_config *config = &exporter->config;

    while (queue_wait(exporter->queue, 1, QUEUE_NO_DEADLINE) > 0) {
        uint64_t due_ns = monotonic_ns() + config->schedule_delay_ms * NS_PER_MS;
        queue_wait(exporter->queue, config->batch_spans, due_ns);
        if (!queue_pause(exporter->queue, exporter->next_attempt_ns))
            break;
        export_batch(exporter);
    }
    report_overflow(exporter);
    report_drop(exporter, queue_wait(exporter->queue, 1, 0),
                "the collector had not taken them by the time of exit");
    return NULL;
}

int exporter_start(struct exporter *exporter)
{
    int r = otlp_http_new(&exporter->config, is_out_of_time, exporter, &exporter->http);
    if (r < 0)
        return r;
    r = trace_random_seed(&exporter->jitter);
    if (r == 0)
        r = worker_start(&exporter->thread, run, exporter);
    if (r < 0)
        return log_errno(r, "cannot start span export");
    exporter->running = true;
    return 0;
}

void exporter_stop(struct exporter *exporter)
{
    if (!exporter->running)
        return;
    exporter->running = false;
    queue_close(exporter->queue, monotonic_ns() + FLUSH_NS);
    pthread_join(exporter->thread, NULL);
}

void exporter_free(struct exporter *exporter)
{
    if (!exporter)
        return;
    exporter_stop(exporter);
    otlp_http_free(exporter->http);
    queue_free(exporter->queue);
    otlp_config_free(&exporter->config);
    buf_free(&exporter->batch);
    buf_free(&exporter->request);
    free(exporter);
}
