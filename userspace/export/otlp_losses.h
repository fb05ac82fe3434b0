/* Accounts for what export loses: in a gap record, in the metrics, and once on stderr. */
#pragma once

#include <stdatomic.h>

#include "export/record_log.h"
#include "otlp/message.h"

struct otlp_losses {
    struct record_log *log;
    struct metrics *metrics; /* or NULL */
    struct queue *inbox;     /* where records to export go, or NULL */
    _Atomic uint64_t unreported[OTLP_SIGNAL_COUNT];
    atomic_bool warned[OTLP_SIGNAL_COUNT];
};

/* For any thread. Never waits. */
void otlp_losses_add(struct otlp_losses *losses, enum otlp_signal signal, uint64_t count,
                     const char *reason);

/* "spans", "logs" or "data points". */
const char *otlp_items_name(enum otlp_signal signal);
