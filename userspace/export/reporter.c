#include "export/reporter.h"

#include <errno.h>
#include <sys/utsname.h>

#include "base/log.h"
#include "export/exporter.h"
#include "export/record_log.h"
#include "export/trace.h"

struct reporter {
    struct record_log *log;
    struct exporter *exporter; /* NULL while export is off */
    bool lossless;
    struct trace_random random;
    struct entry_storage storage;
};

static struct record_origin find_origin(const char *policy_hash)
{
    struct record_origin origin;
    struct utsname system = { 0 };
    const char *node = getenv("NODE_NAME");

    if (!node || !*node) {
        uname(&system);
        node = system.nodename;
    }
    snprintf(origin.node, sizeof(origin.node), "%s", node);
    snprintf(origin.policy_hash, sizeof(origin.policy_hash), "%s", policy_hash ? policy_hash : "");
    return origin;
}

int reporter_new(const struct reporter_options *options, struct reporter **ret)
{
    AUTO(reporter_freep) struct reporter *reporter = calloc(1, sizeof(*reporter));
    struct record_origin origin = find_origin(options->policy_hash);

    if (reporter)
        reporter->log = record_log_new(options, &origin);
    if (!reporter || !reporter->log)
        return log_errno(-ENOMEM, "cannot set up the log");
    int r = exporter_new(reporter->log, &origin, options->lossless, &reporter->exporter);
    if (r < 0)
        return r;
    reporter->lossless = options->lossless;
    *ret = MOVE(reporter);
    return 0;
}

int reporter_start(struct reporter *reporter)
{
    int r = trace_random_seed(&reporter->random);
    if (r == 0)
        r = record_log_start(reporter->log);
    if (r < 0)
        return log_errno(r, "cannot start the log");
    return reporter->exporter ? exporter_start(reporter->exporter) : 0;
}

static enum queue_claim claim_for(const struct reporter *reporter, bool important)
{
    if (reporter->lossless)
        return QUEUE_PATIENT;
    return important ? QUEUE_IMPORTANT : QUEUE_ROUTINE;
}

void reporter_decision(struct reporter *reporter, const struct decision_report *report)
{
    struct trace_context trace = trace_start_span(&reporter->random, report->decision->traceparent);
    struct entry entry = entry_of_decision(report, trace);
    struct text packed = entry_pack(&entry, &reporter->storage);
    enum queue_claim claim = claim_for(reporter, report->decision->verdict != VERDICT_ALLOW);

    record_log_add(reporter->log, packed, claim);
    if (reporter->exporter)
        exporter_add(reporter->exporter, packed, claim);
}

void reporter_event(struct reporter *reporter, const struct event_report *report)
{
    struct entry entry = entry_of_event(report);

    record_log_add(reporter->log, entry_pack(&entry, &reporter->storage),
                   claim_for(reporter, true));
}

int reporter_stop(struct reporter *reporter)
{
    /* The exporter goes first, since it may have a gap to record. */
    if (reporter->exporter)
        exporter_stop(reporter->exporter);
    return record_log_stop(reporter->log);
}

void reporter_free(struct reporter *reporter)
{
    if (!reporter)
        return;
    exporter_free(reporter->exporter);
    record_log_free(reporter->log);
    free(reporter);
}
