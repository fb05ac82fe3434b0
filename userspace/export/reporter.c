#include "export/reporter.h"

#include <errno.h>

#include "base/log.h"
#include "export/exporter.h"
#include "export/record_log.h"
#include "export/trace.h"

struct reporter {
    struct record_log *log;
    struct exporter *exporter; /* NULL while export is off */
    struct otlp_sampler sampler;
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
    int r = exporter_new(options, reporter->log, &reporter->exporter);
    if (r < 0)
        return r;
    if (reporter->exporter)
        reporter->sampler = exporter_sampler(reporter->exporter);
    reporter->lossless = options->lossless;
    reporter_set_policy_hash(reporter, options->policy_hash);
    *ret = MOVE(reporter);
    return 0;
}

struct reporter_fds reporter_fds(const struct reporter *reporter)
{
    return reporter->exporter ? exporter_fds(reporter->exporter) : (struct reporter_fds){ -1, -1 };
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

static void add(struct reporter *reporter, struct entry *entry, bool important)
{
    struct text packed = pack(reporter, entry);
    enum queue_claim claim = claim_for(reporter, important);
    uint64_t seq = record_log_add(reporter->log, packed, claim).number;

    if (reporter->exporter)
        exporter_add(reporter->exporter, entry, (struct queue_item){ seq, packed }, claim);
}

/* Only the span of something allowed can be sampled out. Returns the span. */
static struct trace_context add_with_span(struct reporter *reporter, struct entry *entry,
                                          bool is_sampled)
{
    bool important = entry->facts.verdict != VERDICT_ALLOW;

    if (!important && !is_sampled)
        entry->facts.trace.flags &= ~TRACE_FLAG_SAMPLED;
    add(reporter, entry, important);
    return entry->facts.trace;
}

struct trace_context reporter_decision(struct reporter *reporter,
                                       const struct decision_report *report)
{
    struct trace_context trace = trace_of_decision(&reporter->random, report->decision);
    struct entry entry = entry_of_decision(report, trace);
    enum otlp_parent parent = reporter->sampler.follows_parent
                                  ? trace_parent_of(report->decision->traceparent)
                                  : OTLP_NO_PARENT;

    return add_with_span(reporter, &entry,
                         otlp_sampler_keeps(&reporter->sampler, trace.trace_id, parent));
}

void reporter_effect(struct reporter *reporter, const struct effect_report *report)
{
    struct trace_context trace = trace_start_span(&reporter->random, TEXT(""));
    bool is_sampled = otlp_sampler_keeps(&reporter->sampler, trace.trace_id, OTLP_NO_PARENT);

    if (report->call_count == 1) {
        memcpy(trace.trace_id, report->calls->trace_id, sizeof(trace.trace_id));
        memcpy(trace.parent_id, report->calls->span_id, sizeof(trace.parent_id));
        trace.flags = report->calls->flags | TRACE_FLAG_SAMPLED;
        is_sampled = report->calls->flags & TRACE_FLAG_SAMPLED;
    }
    struct entry entry = entry_of_effect(report, trace);
    add_with_span(reporter, &entry, is_sampled);
}

void reporter_event(struct reporter *reporter, const struct event_report *report)
{
    struct entry entry = entry_of_event(report);

    add(reporter, &entry, true);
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
