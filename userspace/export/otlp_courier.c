#include "export/otlp_courier.h"

#include "base/clock.h"
#include "base/log.h"
#include "export/worker.h"

#define FIRST_BACKOFF_NS (250 * NS_PER_MS)
#define MAX_BACKOFF_NS (8 * NS_PER_S)
#define MAX_RETRY_AFTER_MS 300000
#define UNWANTED_NS (300 * NS_PER_S)

static bool is_out_of_time(void *context)
{
    const struct courier *courier = context;

    return monotonic_ns() >= queue_close_deadline(courier->queue);
}

int courier_start(struct courier *courier)
{
    int r = trace_random_seed(&courier->jitter);
    if (r < 0)
        return log_errno(r, "cannot start export");
    return otlp_client_new(courier->target, is_out_of_time, courier, &courier->client);
}

void courier_free(struct courier *courier)
{
    otlp_client_free(MOVE(courier->client));
}

static uint64_t deadline_after(uint32_t timeout_ms)
{
    return timeout_ms ? monotonic_ns() + timeout_ms * NS_PER_MS : QUEUE_NO_DEADLINE;
}

uint64_t courier_deadline(const struct courier *courier)
{
    return deadline_after(courier->target->export_timeout_ms);
}

bool courier_is_unwanted(const struct courier *courier)
{
    return monotonic_ns() < courier->unwanted_until_ns;
}

/* The pause belongs to the collector, not the batch, so it also holds back the next batch. */
static void schedule_next_attempt(struct courier *courier)
{
    if (!courier_is_cut_off(courier)) {
        courier->backoff_ns = 0;
        return;
    }
    courier->backoff_ns = MIN(MAX(2 * courier->backoff_ns, FIRST_BACKOFF_NS), MAX_BACKOFF_NS);
    uint64_t half_ns = courier->backoff_ns / 2;
    uint64_t pause_ns = half_ns + trace_random_next(&courier->jitter) % half_ns;

    if (courier->reply.retry_after_ms)
        pause_ns = MIN(courier->reply.retry_after_ms, MAX_RETRY_AFTER_MS) * NS_PER_MS;
    courier->next_attempt_ns = monotonic_ns() + pause_ns;
}

static void note_delivery(struct courier *courier)
{
    const struct otlp_reply *reply = &courier->reply;

    courier->has_delivered = true;
    if (!reply->rejected && reply->message[0] && !courier->warned_of_remark && worker_can_warn()) {
        log_warning("%s", reply->message);
        courier->warned_of_remark = true;
    }
}

/* Many backends, such as Tempo and Jaeger, take only traces. */
static void note_unsupported(struct courier *courier)
{
    enum otlp_signal signal = courier->target->signal;

    if (signal == OTLP_TRACES || courier->has_delivered) {
        courier->reply.outcome = OTLP_FAILED;
        return;
    }
    if (!courier->unwanted_until_ns && worker_can_warn())
        log_info("%s are not exported: %s", otlp_signal_name(signal), courier->reply.message);
    courier->unwanted_until_ns = monotonic_ns() + UNWANTED_NS;
}

enum otlp_outcome courier_attempt(struct courier *courier, struct text request,
                                  uint64_t deadline_ns)
{
    uint64_t request_deadline_ns = deadline_after(courier->target->request_timeout_ms);
    uint64_t now_ns = monotonic_ns();
    uint64_t timeout_ms = 0;

    if (courier_is_unwanted(courier))
        return OTLP_UNSUPPORTED;
    deadline_ns = MIN(deadline_ns, request_deadline_ns);
    if (deadline_ns != QUEUE_NO_DEADLINE)
        timeout_ms = (MAX(deadline_ns, now_ns) - now_ns) / NS_PER_MS + 1;
    courier->reply = otlp_client_post(courier->client, request, timeout_ms);
    schedule_next_attempt(courier);
    if (courier->reply.outcome == OTLP_DELIVERED)
        note_delivery(courier);
    else if (courier->reply.outcome == OTLP_UNSUPPORTED)
        note_unsupported(courier);
    return courier->reply.outcome;
}

enum otlp_outcome courier_deliver(struct courier *courier, struct text request)
{
    uint64_t deadline_ns = courier_deadline(courier);
    enum otlp_outcome outcome;

    do
        outcome = courier_attempt(courier, request, deadline_ns);
    while (outcome == OTLP_RETRY && courier->next_attempt_ns < deadline_ns &&
           queue_pause(courier->queue, courier->next_attempt_ns));
    return outcome;
}
