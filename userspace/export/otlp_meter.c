#include "export/otlp_meter.h"

#include "base/clock.h"
#include "base/log.h"
#include "export/otlp_courier.h"
#include "export/otlp_metrics.h"
#include "export/worker.h"

struct meter {
    struct otlp_origin origin;
    struct otlp_losses *losses;
    struct courier courier; /* nothing enters its queue */
    uint64_t start_unix_ns;
    bool running;
    bool warned;
    pthread_t thread;
};

struct meter *meter_new(const struct otlp_target *target, struct otlp_origin origin,
                        struct otlp_losses *losses)
{
    struct meter *meter = malloc(sizeof(*meter));
    struct queue *queue = meter ? queue_new((struct queue_limits){ 1, 1 }, NULL) : NULL;

    if (!queue) {
        free(meter);
        return NULL;
    }
    *meter = (struct meter){
        .origin = origin,
        .losses = losses,
        .courier = { .target = target, .queue = queue },
        .start_unix_ns = unix_ns(),
    };
    return meter;
}

static void send_metrics(struct meter *meter, bool is_last)
{
    struct courier *courier = &meter->courier;
    AUTO(buf_free) struct buf items = { 0 }, request = { 0 };
    struct otlp_request builder = { .out = &request };
    size_t points = otlp_metrics_add(&items, meter->losses->metrics, meter->start_unix_ns);

    otlp_request_add(&builder, meter->origin, buf_text(&items));
    otlp_request_finish(&builder);
    if (items.failed || request.failed)
        return;
    enum otlp_outcome outcome =
        is_last ? courier_attempt(courier, buf_text(&request), courier_deadline(courier))
                : courier_deliver(courier, buf_text(&request));
    if (outcome == OTLP_DELIVERED) {
        otlp_losses_add(meter->losses, OTLP_METRICS, MIN(courier->reply.rejected, points),
                        courier->reply.message);
    } else if (outcome != OTLP_UNSUPPORTED && !meter->warned && worker_can_warn()) {
        log_warning("metrics are not reaching the collector: %s", courier->reply.message);
        meter->warned = true;
    }
}

static void *run(void *context)
{
    struct meter *meter = context;
    const struct courier *courier = &meter->courier;
    uint64_t interval_ns = courier->target->delay_ms * NS_PER_MS;
    uint64_t due_ns = monotonic_ns() + interval_ns;

    for (bool is_last = false; !is_last;) {
        queue_wait(courier->queue, 1, due_ns);
        if (!queue_pause(courier->queue, courier->next_attempt_ns))
            break;
        is_last = queue_close_deadline(courier->queue) != QUEUE_NO_DEADLINE;
        due_ns = monotonic_ns() + interval_ns;
        send_metrics(meter, is_last);
    }
    return NULL;
}

int meter_start(struct meter *meter)
{
    int r = courier_start(&meter->courier);
    if (r < 0)
        return r;
    r = worker_start(&meter->thread, run, meter);
    meter->running = r == 0;
    return r < 0 ? log_errno(r, "cannot start export") : 0;
}

void meter_close(struct meter *meter, uint64_t deadline_ns)
{
    queue_close(meter->courier.queue, deadline_ns);
}

void meter_join(struct meter *meter)
{
    if (meter->running)
        pthread_join(meter->thread, NULL);
    meter->running = false;
}

void meter_free(struct meter *meter)
{
    if (!meter)
        return;
    courier_free(&meter->courier);
    queue_free(meter->courier.queue);
    free(meter);
}
