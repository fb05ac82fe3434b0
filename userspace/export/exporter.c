#include "export/exporter.h"

#include <errno.h>

#include "base/clock.h"
#include "base/log.h"
#include "export/otlp_courier.h"
#include "export/otlp_lane.h"
#include "export/otlp_meter.h"
#include "export/worker.h"

#define INBOX_LIMITS ((struct queue_limits){ .items = 32768, .bytes = 8 * MIB })
#define SORTED_AT_ONCE 1024
/* For a while after an entry a timer collects the next, so that no call has to wake us. */
#define TICK_NS (50 * NS_PER_MS)
#define AWAKE_NS (6 * NS_PER_S)
#define OVERFLOW_REPORT_NS (5 * NS_PER_S) /* shorter, so that none is slept on */
#define SPOOL_WAIT_NS (15 * NS_PER_S)
#define LAST_LOGS_NS (500 * NS_PER_MS)

struct exporter {
    struct otlp_config config;
    struct buf resource, scope;
    struct otlp_losses losses;
    struct queue *inbox;
    struct lane *spans, *logs; /* NULL for a signal that is off */
    struct meter *meter;       /* likewise */
    struct lane *lanes[3];     /* those that are on, and then NULL */
    struct buf batch;
    bool lossless;
    bool started;
    bool sorting;
    pthread_t thread;
};

DEFINE_AUTO(struct exporter *, exporter_free)

static bool add_lane(struct exporter *exporter, struct lane_setup setup, enum otlp_signal signal,
                     struct lane **ret)
{
    setup.target = &exporter->config.targets[signal];
    if (!setup.target->url)
        return true;
    *ret = exporter->lanes[exporter->lanes[0] ? 1 : 0] = lane_new(&setup);
    return *ret;
}

static bool assemble(struct exporter *exporter, const struct reporter_options *options)
{
    const struct otlp_config *config = &exporter->config;
    struct lane_setup setup = {
        .losses = &exporter->losses,
        .state_path = options->state_path,
        .spool_bytes = config->spool_bytes,
        .lossless = options->lossless,
    };

    otlp_add_resource(&exporter->resource, &config->resource);
    otlp_add_scope(&exporter->scope);
    setup.origin =
        (struct otlp_origin){ buf_text(&exporter->resource), buf_text(&exporter->scope) };
    exporter->inbox = queue_new(INBOX_LIMITS, NULL);
    if (!exporter->inbox || exporter->resource.failed || exporter->scope.failed)
        return false;
    if (!add_lane(exporter, setup, OTLP_TRACES, &exporter->spans) ||
        !add_lane(exporter, setup, OTLP_LOGS, &exporter->logs))
        return false;
    if (exporter->logs)
        exporter->losses.inbox = exporter->inbox;
    if (!config->targets[OTLP_METRICS].url || !options->metrics)
        return true;
    exporter->meter = meter_new(&config->targets[OTLP_METRICS], setup.origin, &exporter->losses);
    return exporter->meter;
}

int exporter_new(const struct reporter_options *options, struct record_log *log,
                 struct exporter **ret)
{
    AUTO(exporter_freep) struct exporter *exporter = malloc(sizeof(*exporter));
    if (!exporter)
        return log_errno(-ENOMEM, "cannot set up export");
    *exporter = (struct exporter){
        .losses = { .log = log, .metrics = options->metrics },
        .lossless = options->lossless,
    };

    int r = otlp_config_load(&exporter->config);
    if (r < 0)
        return r;
    bool is_on = otlp_config_is_on(&exporter->config);
    if (is_on && !assemble(exporter, options))
        return log_errno(-ENOMEM, "cannot set up export");
    *ret = is_on ? MOVE(exporter) : NULL;
    return 0;
}

struct otlp_sampler exporter_sampler(const struct exporter *exporter)
{
    return exporter->config.sampler;
}

struct reporter_fds exporter_fds(const struct exporter *exporter)
{
    struct lane *spans = exporter->spans, *logs = exporter->logs;

    return (struct reporter_fds){ spans ? lane_spool_fd(spans) : -1,
                                  logs ? lane_spool_fd(logs) : -1 };
}

void exporter_add(struct exporter *exporter, const struct entry *entry, struct queue_item packed,
                  enum queue_claim claim)
{
    bool is_wanted = false;

    for (struct lane **lane = exporter->lanes; *lane; lane++)
        is_wanted |= lane_carries(*lane, entry);
    if (!is_wanted || queue_offer(exporter->inbox, packed, claim).queued)
        return;
    for (struct lane **lane = exporter->lanes; *lane; lane++)
        if (lane_carries(*lane, entry))
            lane_note_overflow(*lane, 1);
}

/* Returns whether the inbox held anything. */
static bool sort_some(struct exporter *exporter)
{
    size_t count = queue_take(exporter->inbox, SORTED_AT_ONCE, &exporter->batch);

    if (exporter->batch.failed)
        for (struct lane **lane = exporter->lanes; *lane; lane++)
            lane_note_overflow(*lane, count);
    for (struct text rest = buf_text(&exporter->batch); rest.len;) {
        struct queue_item item = queue_next_item(&rest);
        struct entry entry = entry_unpack(item.bytes);
        for (struct lane **lane = exporter->lanes; *lane; lane++)
            if (lane_carries(*lane, &entry))
                lane_add(*lane, item, &entry);
    }
    return count > 0;
}

static bool is_closed(const struct exporter *exporter)
{
    return queue_close_deadline(exporter->inbox) != QUEUE_NO_DEADLINE;
}

static void await_spools(struct exporter *exporter)
{
    uint64_t deadline_ns = monotonic_ns() + SPOOL_WAIT_NS;

    for (struct lane **lane = exporter->lanes; *lane; lane++)
        while (!lane_begin_spooling(*lane) && monotonic_ns() < deadline_ns &&
               queue_pause(exporter->inbox, monotonic_ns() + TICK_NS))
            continue;
}

static void *sort(void *context)
{
    struct exporter *exporter = context;
    uint64_t awake_until_ns = 0, report_ns = 0;

    await_spools(exporter);
    while (!is_closed(exporter)) {
        uint64_t now_ns = monotonic_ns();
        if (now_ns < awake_until_ns)
            queue_wait(exporter->inbox, SORTED_AT_ONCE, now_ns + TICK_NS);
        else
            queue_wait(exporter->inbox, 1, QUEUE_NO_DEADLINE);
        now_ns = monotonic_ns();
        if (sort_some(exporter))
            awake_until_ns = now_ns + AWAKE_NS;
        if (now_ns < report_ns)
            continue;
        report_ns = now_ns + OVERFLOW_REPORT_NS;
        for (struct lane **lane = exporter->lanes; *lane; lane++)
            lane_report_overflow(*lane);
    }
    while (sort_some(exporter))
        continue;
    return NULL;
}

int exporter_start(struct exporter *exporter)
{
    int r = exporter->meter ? meter_start(exporter->meter) : 0;

    exporter->started = true;
    for (struct lane **lane = exporter->lanes; *lane; lane++)
        r = r < 0 ? r : lane_start(*lane);
    if (r < 0)
        return r;
    r = worker_start(&exporter->thread, sort, exporter);
    exporter->sorting = r == 0;
    return r < 0 ? log_errno(r, "cannot start export") : 0;
}

void exporter_stop(struct exporter *exporter)
{
    struct lane *spans = exporter->spans, *logs = exporter->logs;

    if (!exporter->started)
        return;
    exporter->started = false;
    queue_close(exporter->inbox, 0);
    if (exporter->sorting)
        pthread_join(exporter->thread, NULL);

    uint64_t deadline_ns = monotonic_ns() + COURIER_FLUSH_NS;
    if (exporter->meter)
        meter_close(exporter->meter, deadline_ns);
    if (spans) {
        lane_close(spans, deadline_ns);
        lane_join(spans);
    }
    if (exporter->meter)
        meter_join(exporter->meter);
    if (!logs)
        return;
    /* Logs go last, since they tell of what the others have lost. */
    while (exporter->sorting && sort_some(exporter))
        continue;
    uint64_t least_ns = monotonic_ns() + (exporter->lossless ? COURIER_FLUSH_NS : LAST_LOGS_NS);
    lane_close(logs, MAX(deadline_ns, least_ns));
    lane_join(logs);
}

void exporter_free(struct exporter *exporter)
{
    if (!exporter)
        return;
    exporter_stop(exporter);
    for (struct lane **lane = exporter->lanes; *lane; lane++)
        lane_free(*lane);
    meter_free(exporter->meter);
    queue_free(exporter->inbox);
    otlp_config_free(&exporter->config);
    buf_free(&exporter->resource);
    buf_free(&exporter->scope);
    buf_free(&exporter->batch);
    free(exporter);
}
