/* Takes one signal's requests to its collector, and knows when to try again. For one thread. */
#pragma once

#include <stdatomic.h>

#include "export/queue.h"
#include "export/trace.h"
#include "otlp/client.h"

/* How long an exit waits for the collector. */
#define COURIER_FLUSH_NS (3 * NS_PER_S)

struct courier {
    /* Set by the owner. Closing the queue limits every wait. */
    const struct otlp_target *target;
    struct queue *queue;

    struct otlp_reply reply; /* the latest */
    uint64_t next_attempt_ns;
    uint64_t backoff_ns;
    _Atomic uint64_t unwanted_until_ns;
    struct otlp_client *client;
    struct trace_random jitter;
    bool has_delivered;
    bool warned_of_remark;
};

/* Logs the cause of a failure. */
int courier_start(struct courier *courier);
void courier_free(struct courier *courier);

/* When the retries of a request that begins now must end. */
uint64_t courier_deadline(const struct courier *courier);

/* The outcome is OTLP_UNSUPPORTED only for logs or metrics that the collector has never taken. That
 * is mentioned once, and is no loss. */
enum otlp_outcome courier_attempt(struct courier *courier, struct text request,
                                  uint64_t deadline_ns);

/* Attempts again and again, as long as that may help. */
enum otlp_outcome courier_deliver(struct courier *courier, struct text request);

/* Whether the latest attempt found no collector to decide on its request. */
static inline bool courier_is_cut_off(const struct courier *courier)
{
    return courier->reply.outcome == OTLP_RETRY || courier->reply.outcome == OTLP_UNSENT;
}

/* For any thread: whether the outcome would be OTLP_UNSUPPORTED, without a request. */
bool courier_is_unwanted(const struct courier *courier);
