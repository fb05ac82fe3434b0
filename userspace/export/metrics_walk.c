/* The name, labels and meaning of every metric. */
#include "export/metrics_walk.h"

#include "base/clock.h"
#include "base/version.h"
#include "export/gap_stages.h"
#include "export/metrics_memory.h"
#include "export/process_usage.h"

#define MAX_LABELS 9
#define NAMES(...) ((const char *const[]){ __VA_ARGS__, NULL })

static const char *const outcome_names[OUTCOMES] = { "allowed", "altered", "refused",
                                                     "would_refuse" };

struct walk {
    const struct metrics *metrics;
    const struct metrics_visitor *visitor;
    struct metric_family family;
    struct metric_label labels[MAX_LABELS]; /* of the next point */
    size_t label_count;
};

static void begin_family(struct walk *walk, struct metric_family family)
{
    walk->family = family;
    walk->visitor->family(walk->visitor->context, &walk->family);
}

static void counter(struct walk *walk, const char *name, const char *unit, const char *help)
{
    begin_family(walk, (struct metric_family){ name, help, unit, .type = METRIC_COUNTER });
}

static void gauge(struct walk *walk, const char *name, const char *unit, const char *help)
{
    begin_family(walk, (struct metric_family){ name, help, unit, .type = METRIC_GAUGE });
}

static void label(struct walk *walk, const char *name, const char *value)
{
    walk->labels[walk->label_count++] = (struct metric_label){ name, text_of(value) };
}

static void label_from(struct walk *walk, const struct series_row *row, const char *const *names)
{
    for (struct text rest = series_key_text(&row->key); *names; names++)
        walk->labels[walk->label_count++] =
            (struct metric_label){ *names, series_next_label(&rest) };
}

static void emit(struct walk *walk, double value, const uint64_t *buckets)
{
    const struct metric_point point = { walk->labels, walk->label_count, value, buckets };

    walk->visitor->point(walk->visitor->context, &walk->family, &point);
    walk->label_count = 0;
}

static void point(struct walk *walk, uint64_t value)
{
    emit(walk, (double)value, NULL);
}

static void point_with(struct walk *walk, const char *name, const char *value, uint64_t number)
{
    label(walk, name, value);
    point(walk, number);
}

static void rows(struct walk *walk, const struct series *series, const char *const *names,
                 size_t value)
{
    for (size_t i = 0; i < series_count(series); i++) {
        label_from(walk, &series->rows[i], names);
        point(walk, series->rows[i].values[value]);
    }
}

/* The first value of the row with those labels, or 0. */
static uint64_t value_of(const struct series *series, const char *first, const char *second)
{
    for (size_t i = 0; i < series_count(series); i++) {
        struct text rest = series_key_text(&series->rows[i].key);
        if (text_is(series_next_label(&rest), first) && text_is(series_next_label(&rest), second))
            return series->rows[i].values[0];
    }
    return 0;
}

static void verdict_rows(struct walk *walk, const struct series *series, const char *name)
{
    for (size_t i = 0; i < series_count(series); i++) {
        for (unsigned value = 0; value < 2 * VERDICTS; value++) {
            if (series->rows[i].values[value] == 0)
                continue;
            label(walk, "verdict", verdict_name(value / 2));
            label(walk, "enforced", value % 2 ? "true" : "false");
            label_from(walk, &series->rows[i], NAMES(name));
            point(walk, series->rows[i].values[value]);
        }
    }
}

static void walk_decisions(struct walk *walk)
{
    const struct metrics *metrics = walk->metrics;

    counter(walk, "callgate_decisions_total", "", "Decisions that were recorded.");
    verdict_rows(walk, &metrics->decisions, "rule");
    counter(walk, "callgate_outcomes_total", "", "Decisions, by what became of the message.");
    for (size_t outcome = 0; outcome < OUTCOMES; outcome++)
        point_with(walk, "outcome", outcome_names[outcome], metrics->outcomes[outcome]);
    counter(walk, "callgate_calls_total", "", "Decisions on what clients sent, by tool.");
    for (size_t i = 0; i < series_count(&metrics->tools); i++) {
        const struct series_row *row = &metrics->tools.rows[i];
        for (size_t outcome = 0; outcome < OUTCOMES; outcome++) {
            label_from(walk, row, NAMES("server", "server_namespace", "tool"));
            point_with(walk, "outcome", outcome_names[outcome], row->values[outcome]);
        }
    }
    counter(walk, "callgate_effects_total", "", "Effects that were recorded.");
    verdict_rows(walk, &metrics->effects, "kind");
    counter(walk, "callgate_events_total", "", "Events that were recorded, other than gaps.");
    rows(walk, &metrics->events, NAMES("event", "kind"), 0);
}

static void walk_holds(struct walk *walk)
{
    double bounds[HOLD_BOUNDS];
    uint64_t buckets[HOLD_BOUNDS + 1];

    for (size_t i = 0; i < HOLD_BOUNDS; i++)
        bounds[i] = (double)(hold_bounds_us[i] * NS_PER_US) / (double)NS_PER_S;
    begin_family(walk, (struct metric_family){ "callgate_hold_seconds",
                                               "From a server's read or write to its release.", "s",
                                               METRIC_HISTOGRAM, bounds, HOLD_BOUNDS });
    for (size_t is_write = 0; is_write < 2; is_write++) {
        const struct holds *holds = &walk->metrics->holds[is_write];
        for (size_t i = 0; i < ARRAY_SIZE(buckets); i++)
            buckets[i] = holds->buckets[i];
        label(walk, "operation", is_write ? "write" : "read");
        emit(walk, (double)holds->total_ns / (double)NS_PER_S, buckets);
    }
}

static void walk_gaps(struct walk *walk)
{
    const struct metrics *metrics = walk->metrics;
    const struct series *gaps = &metrics->gaps;
    uint64_t losses[GAP_STAGES] = {
        [GAP_RECORD] = metrics->lost_records, [GAP_EXPORT] = metrics->lost_spans
    };

    counter(walk, "callgate_gaps_total", "", "Things that were missed or lost.");
    point_with(walk, "kind", "record.lost", losses[GAP_RECORD]);
    point_with(walk, "kind", "span.lost", losses[GAP_EXPORT]);
    point_with(walk, "kind", "log.lost", metrics->lost_logs);
    point_with(walk, "kind", "metric.lost", metrics->lost_points);
    losses[GAP_EXPORT] += metrics->lost_logs + metrics->lost_points;
    rows(walk, gaps, NAMES("kind"), 0);

    for (size_t i = 0; i < series_count(gaps); i++)
        losses[gap_stage_of(series_key_text(&gaps->rows[i].key))] += gaps->rows[i].values[0];
    counter(walk, "callgate_losses_total", "", "Gaps, by the stage at which they arose.");
    for (size_t stage = 0; stage < GAP_STAGES; stage++)
        point_with(walk, "stage", gap_stage_names[stage], losses[stage]);

    counter(walk, "callgate_unjudged_total", "", "Reads and calls that ran before any verdict.");
    for (const char *const *kind = unjudged_gap_kinds; *kind; kind++)
        point_with(walk, "kind", *kind, value_of(gaps, *kind, ""));
    counter(walk, "callgate_engine_restarts_total", "", "Engines that died and were replaced.");
    point(walk, value_of(gaps, "engine.restarted", ""));
}

static void copy_rows(struct series *copy, const struct series *series)
{
    size_t count = series_count(series);

    memcpy(copy->rows, series->rows, count * sizeof(*copy->rows));
    copy->count = count;
}

static void walk_census(struct walk *walk)
{
    const char *const *names = NAMES("server", "server_namespace", "mode", "transport", "named",
                                     "grade", "contracts", "drifted", "coverage");
    const struct metrics *metrics = walk->metrics;
    AUTO(freep) struct census *census = malloc(sizeof(*census));
    uint64_t count;

    if (!census)
        return;
    do {
        count = metrics->census_count;
        copy_rows(&census->servers, &metrics->censuses[count & 1].servers);
        copy_rows(&census->uncovered, &metrics->censuses[count & 1].uncovered);
        atomic_thread_fence(memory_order_acquire);
    } while (count != metrics->census_count);

    gauge(walk, "callgate_servers", "", "MCP servers that are running.");
    rows(walk, &census->servers, names, CENSUS_SERVERS);
    gauge(walk, "callgate_tools", "", "Tools that those servers publish.");
    rows(walk, &census->servers, names, CENSUS_TOOLS);
    gauge(walk, "callgate_drifted_tools", "", "Their definitions that are not accepted.");
    rows(walk, &census->servers, names, CENSUS_DRIFTED_TOOLS);
    gauge(walk, "callgate_uncovered_servers", "", "Servers that have had a gap of that kind.");
    rows(walk, &census->uncovered, NAMES("server", "server_namespace", "kind"), 0);
}

static void walk_policy(struct walk *walk)
{
    const struct metrics *metrics = walk->metrics;
    char hash[POLICY_HASH_SIZE] = "";
    uint64_t changes;

    counter(walk, "callgate_policy_reloads_total", "", "Attempts to load a changed policy.");
    point_with(walk, "result", "ok", value_of(&metrics->events, "reload", "ok"));
    point_with(walk, "result", "failed", value_of(&metrics->events, "reload", "failed"));
    gauge(walk, "callgate_policy_last_reload_successful", "",
          "0 while an older policy stands in for one that did not load.");
    point(walk, !metrics->last_reload_failed);

    do {
        changes = metrics->policy_changes;
        memcpy(hash, metrics->policy_hashes[changes & 1], sizeof(hash) - 1);
        atomic_thread_fence(memory_order_acquire);
    } while (changes != metrics->policy_changes);
    gauge(walk, "callgate_policy_info", "", "The policy in force.");
    if (changes)
        point_with(walk, "hash", hash, 1);

    gauge(walk, "callgate_mode_override", "", "1 while `callgate mode` overrides the policy so.");
    point_with(walk, "mode", "audit", metrics->override == OVERRIDE_AUDIT);
    point_with(walk, "mode", "lockdown", metrics->override == OVERRIDE_LOCKDOWN);
}

/* The engine is the one that walks, and the supervisor is its parent. */
static void walk_processes(struct walk *walk)
{
    static const char *const names[] = { "engine", "supervisor" };
    struct process_usage usages[ARRAY_SIZE(names)];
    size_t count = process_usage_read(0, &usages[0]) == 0;

    if (count && usages[0].parent)
        count += process_usage_read(usages[0].parent, &usages[1]) == 0;
    counter(walk, "callgate_process_cpu_seconds_total", "s", "User and system time.");
    for (size_t i = 0; i < count; i++) {
        label(walk, "process", names[i]);
        emit(walk, usages[i].cpu_seconds, NULL);
    }
    gauge(walk, "callgate_process_resident_memory_bytes", "By", "Resident memory.");
    for (size_t i = 0; i < count; i++)
        point_with(walk, "process", names[i], usages[i].resident_bytes);
}

static void walk_chain(struct walk *walk)
{
    static const char *const words[CHAIN_HEAD_WORDS] = { "0", "1", "2", "3" };
    struct chain_head head = chain_cell_get(&walk->metrics->chain_head);

    gauge(walk, "callgate_record_chain_length", "", "The chain_seq of the last record written.");
    point(walk, head.seq);
    gauge(walk, "callgate_record_chain_head", "", "That record's hash, 32 bits to a word.");
    for (size_t i = 0; head.seq && i < CHAIN_HEAD_WORDS; i++)
        point_with(walk, "word", words[i], chain_head_word(&head, i));
}

static void walk_agent(struct walk *walk)
{
    const struct metrics *metrics = walk->metrics;
    uint64_t heartbeat_ns = metrics->heartbeat_ns;

    gauge(walk, "callgate_ring_peak_bytes", "By", "The event ring's longest recent backlog.");
    point(walk, metrics->ring_peak_bytes);
    gauge(walk, "callgate_ring_size_bytes", "By", "The backlog at which events are lost.");
    point(walk, metrics->ring_bytes);
    gauge(walk, "callgate_spooled", "", "Spans and logs that wait on disk for the collector.");
    point_with(walk, "signal", "traces", metrics->spooled[OTLP_TRACES]);
    point_with(walk, "signal", "logs", metrics->spooled[OTLP_LOGS]);
    gauge(walk, "callgate_heartbeat_age_seconds", "s",
          "Since the thread that judges last went round, as it does each second.");
    if (heartbeat_ns)
        emit(walk, (double)(monotonic_ns() - heartbeat_ns) / (double)NS_PER_S, NULL);
    gauge(walk, "callgate_ready", "", "1 while the gate is watching.");
    point(walk, metrics->ready);
    gauge(walk, "callgate_pod_watch_failing", "", "1 while new pods cannot be identified.");
    point(walk, metrics->pod_watch_failing);
    gauge(walk, "callgate_start_time_seconds", "s", "When callgate started, in Unix time.");
    point(walk, metrics->start_unix_s);
    gauge(walk, "callgate_build_info", "", "The version of callgate.");
    point_with(walk, "version", CALLGATE_VERSION, 1);
}

void metrics_walk(const struct metrics *metrics, const struct metrics_visitor *visitor)
{
    struct walk walk = { .metrics = metrics, .visitor = visitor };

    walk_decisions(&walk);
    walk_holds(&walk);
    walk_gaps(&walk);
    walk_census(&walk);
    walk_policy(&walk);
    walk_processes(&walk);
    walk_chain(&walk);
    walk_agent(&walk);
}
