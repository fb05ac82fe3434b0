#include "export/reporter.h"

#include <errno.h>

#include "base/log.h"
#include "export/exporter.h"
#include "export/record_log.h"
#include "export/trace.h"

struct reporter {
    struct record_log *log;
    struct exporter *exporter; /* NULL while export is off */
    bool lossless;
    char policy_hash[POLICY_HASH_SIZE];
    struct trace_random random;
    struct entry_storage storage;
};

int reporter_new(const struct reporter_options *options, struct reporter **ret)
{
    AUTO(reporter_freep) struct reporter *reporter = calloc(1, sizeof(*reporter));

    if (reporter)
        reporter->log = record_log_new(options);
    if (!reporter || !reporter->log)
        return log_errno(-ENOMEM, "cannot set up the log");
    int r = exporter_new(reporter->log, options->lossless, &reporter->exporter);
    if (r < 0)
        return r;
    reporter->lossless = options->lossless;
    reporter_set_policy_hash(reporter, options->policy_hash);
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

void reporter_set_policy_hash(struct reporter *reporter, const char *policy_hash)
{
    snprintf(reporter->policy_hash, sizeof(reporter->policy_hash), "%s",
             policy_hash ? policy_hash : "");
}

/* The hash travels with the entry, since the policy may change while that waits in a queue. */
static struct text pack(struct reporter *reporter, struct entry *entry)
{
    entry->texts[ENTRY_POLICY_HASH] = text_of(reporter->policy_hash);
    return entry_pack(entry, &reporter->storage);
}

static enum queue_claim claim_for(const struct reporter *reporter, bool important)
{
    if (reporter->lossless)
        return QUEUE_PATIENT;
    return important ? QUEUE_IMPORTANT : QUEUE_ROUTINE;
}

static void add_record_and_span(struct reporter *reporter, struct entry *entry)
{
    struct text packed = pack(reporter, entry);
    enum queue_claim claim = claim_for(reporter, entry->facts.verdict != VERDICT_ALLOW);

    record_log_add(reporter->log, packed, claim);
    if (reporter->exporter)
        exporter_add(reporter->exporter, packed, claim);
}

struct trace_context reporter_decision(struct reporter *reporter,
                                       const struct decision_report *report)
{
    struct trace_context trace = trace_of_decision(&reporter->random, report->decision);
    struct entry entry = entry_of_decision(report, trace);

    add_record_and_span(reporter, &entry);
    return trace;
}

void reporter_effect(struct reporter *reporter, const struct effect_report *report)
{
    struct trace_context trace = trace_start_span(&reporter->random, TEXT(""));

    if (report->call_count == 1) {
        memcpy(trace.trace_id, report->calls->trace_id, sizeof(trace.trace_id));
        memcpy(trace.parent_id, report->calls->span_id, sizeof(trace.parent_id));
        trace.flags = report->calls->flags;
    }
    struct entry entry = entry_of_effect(report, trace);
    add_record_and_span(reporter, &entry);
}

void reporter_event(struct reporter *reporter, const struct event_report *report)
{
    struct entry entry = entry_of_event(report);

    record_log_add(reporter->log, pack(reporter, &entry), claim_for(reporter, true));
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
