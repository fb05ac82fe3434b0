#include "export/otlp_losses.h"

#include "base/log.h"
#include "export/worker.h"

static const struct {
    const char *gap_kind, *items;
    void (*count)(struct metrics *metrics, uint64_t count);
} signals[OTLP_SIGNAL_COUNT] = {
    [OTLP_TRACES] = { "span.lost", "spans", metrics_count_lost_spans },
    [OTLP_LOGS] = { "log.lost", "logs", metrics_count_lost_logs },
    [OTLP_METRICS] = { "metric.lost", "data points", metrics_count_lost_points },
};

const char *otlp_items_name(enum otlp_signal signal)
{
    return signals[signal].items;
}

static bool add_gap(struct otlp_losses *losses, enum otlp_signal signal, uint64_t count,
                    const char *reason)
{
    struct event_report gap = {
        .event = "gap", .kind = signals[signal].gap_kind, .reason = reason, .count = count
    };
    struct entry entry = entry_of_event(&gap);
    struct entry_storage storage;
    struct text packed = entry_pack(&entry, &storage);
    struct queue_receipt receipt = record_log_add(losses->log, packed, QUEUE_IMPORTANT);

    /* A log that told of lost logs could be lost in its turn, without end. */
    if (receipt.queued && losses->inbox && signal != OTLP_LOGS &&
        !queue_offer(losses->inbox, (struct queue_item){ receipt.number, packed }, QUEUE_IMPORTANT)
             .queued)
        otlp_losses_add(losses, OTLP_LOGS, 1, "the export queue was full");
    return receipt.queued;
}

void otlp_losses_add(struct otlp_losses *losses, enum otlp_signal signal, uint64_t count,
                     const char *reason)
{
    if (count == 0)
        return;
    if (losses->metrics)
        signals[signal].count(losses->metrics, count);
    /* If the log has no room either, the next gap record carries this count too. */
    count += atomic_exchange(&losses->unreported[signal], 0);
    if (!add_gap(losses, signal, count, reason))
        losses->unreported[signal] += count;
    if (!losses->warned[signal] && worker_can_warn() &&
        !atomic_exchange(&losses->warned[signal], true))
        log_warning("%s are being dropped: %s", signals[signal].items, reason);
}
