/* The counters. Their writer can die at any instruction, so each change is one atomic store. */
#include "export/metrics.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdatomic.h>

#include "base/version.h"

#define MAX_LABELS 256
#define LABEL_SIZE 48
#define VERDICTS (VERDICT_KILL + 1)

/* The values that one label has had, in order of first use. All that do not fit share the position
 * MAX_LABELS. */
struct labels {
    _Atomic uint32_t count;
    char values[MAX_LABELS][LABEL_SIZE];
};

struct metrics {
    struct labels rules;
    _Atomic uint64_t decisions[MAX_LABELS + 1][VERDICTS][2]; /* the last index is `enforced` */
    struct labels effect_kinds;
    _Atomic uint64_t effects[MAX_LABELS + 1][2][2]; /* by whether refused, and `enforced` */
    struct labels gap_kinds;
    _Atomic uint64_t gaps[MAX_LABELS + 1];
    _Atomic uint64_t lost_records;
    _Atomic uint64_t lost_spans;
    _Atomic uint64_t good_reloads;
    _Atomic uint64_t failed_reloads;
    atomic_bool last_reload_failed;
    atomic_bool ready;
    _Atomic uint64_t policy_changes; /* its lowest bit picks the hash in force */
    char policy_hashes[2][POLICY_HASH_SIZE];
};

size_t metrics_size(void)
{
    return sizeof(struct metrics);
}

static size_t label_count(const struct labels *labels)
{
    size_t count = labels->count;
    return MIN(count, MAX_LABELS);
}

static size_t position_of(struct labels *labels, const char *value)
{
    size_t count = label_count(labels), len = strlen(value);

    if (len >= LABEL_SIZE)
        return MAX_LABELS;
    for (size_t i = 0; i < count; i++)
        if (strncmp(labels->values[i], value, LABEL_SIZE) == 0)
            return i;
    if (count < MAX_LABELS) {
        memcpy(labels->values[count], value, len + 1);
        labels->count = count + 1;
    }
    return count;
}

void metrics_count_decision(struct metrics *metrics, const struct decision_report *report)
{
    const struct decision *decision = report->decision;
    size_t rule = position_of(&metrics->rules, decision->rule ? decision->rule : "");

    metrics->decisions[rule][decision->verdict][decision->enforced]++;
}

void metrics_count_effect(struct metrics *metrics, const struct effect_report *report)
{
    size_t kind = position_of(&metrics->effect_kinds, report->kind);

    metrics->effects[kind][report->rule != NULL][report->enforced]++;
}

void metrics_count_event(struct metrics *metrics, const struct event_report *report)
{
    struct text event = text_of(report->event), kind = text_of(report->kind);

    if (text_is(event, "gap") && kind.len) {
        metrics->gaps[position_of(&metrics->gap_kinds, kind.ptr)] += MAX(report->count, 1);
    } else if (text_is(event, "reload") && text_is(kind, "ok")) {
        metrics->good_reloads++;
        metrics->last_reload_failed = false;
    } else if (text_is(event, "reload") && text_is(kind, "failed")) {
        metrics->failed_reloads++;
        metrics->last_reload_failed = true;
    }
}

void metrics_count_lost_records(struct metrics *metrics, uint64_t count)
{
    metrics->lost_records += count;
}

void metrics_count_lost_spans(struct metrics *metrics, uint64_t count)
{
    metrics->lost_spans += count;
}

void metrics_set_policy(struct metrics *metrics, const char *policy_hash)
{
    uint64_t changes = metrics->policy_changes + 1;

    snprintf(metrics->policy_hashes[changes & 1], POLICY_HASH_SIZE, "%s", policy_hash);
    metrics->policy_changes = changes;
}

void metrics_set_ready(struct metrics *metrics, bool ready)
{
    metrics->ready = ready;
}

bool metrics_is_ready(const struct metrics *metrics)
{
    return metrics->ready;
}

static void add_family(struct buf *out, const char *name, const char *type, const char *help)
{
    buf_printf(out, "# HELP callgate_%s %s\n# TYPE callgate_%s %s\n", name, help, name, type);
}

/* Whatever an engine left in the memory, it can neither end the label nor run past it. */
static void add_label_value(struct buf *out, const char *value, size_t size)
{
    for (size_t i = 0; i < size && value[i]; i++)
        buf_add(out, isalnum((uint8_t)value[i]) || strchr(".-:", value[i]) ? &value[i] : "_", 1);
}

/* Ends a series whose last label has been opened. */
static void add_label_and_count(struct buf *out, const struct labels *labels, size_t position,
                                uint64_t count)
{
    add_label_value(out, position < MAX_LABELS ? labels->values[position] : "other", LABEL_SIZE);
    buf_printf(out, "\"} %" PRIu64 "\n", count);
}

static void add_decisions_by(struct buf *out, const struct metrics *metrics, size_t rule)
{
    for (size_t verdict = 0; verdict < VERDICTS; verdict++) {
        for (size_t enforced = 0; enforced < 2; enforced++) {
            uint64_t count = metrics->decisions[rule][verdict][enforced];
            if (count == 0)
                continue;
            buf_printf(out, "callgate_decisions_total{verdict=\"%s\",enforced=\"%s\",rule=\"",
                       verdict_name(verdict), enforced ? "true" : "false");
            add_label_and_count(out, &metrics->rules, rule, count);
        }
    }
}

static void add_effects(struct buf *out, const struct metrics *metrics)
{
    size_t kinds = label_count(&metrics->effect_kinds);

    if (kinds)
        add_family(out, "effects_total", "counter", "Effects that were recorded.");
    for (size_t i = 0; i < 4 * kinds; i++) {
        size_t kind = i / 4, refused = i / 2 % 2, enforced = i % 2;
        uint64_t count = metrics->effects[kind][refused][enforced];
        if (count == 0)
            continue;
        buf_printf(out, "callgate_effects_total{verdict=\"%s\",enforced=\"%s\",kind=\"",
                   refused ? "deny" : "allow", enforced ? "true" : "false");
        add_label_and_count(out, &metrics->effect_kinds, kind, count);
    }
}

static void add_loss(struct buf *out, const char *kind, uint64_t count)
{
    if (count)
        buf_printf(out, "callgate_gaps_total{kind=\"%s\"} %" PRIu64 "\n", kind, count);
}

static void add_gaps(struct buf *out, const struct metrics *metrics)
{
    add_family(out, "gaps_total", "counter", "Things that were missed or lost.");
    add_loss(out, "record.lost", metrics->lost_records);
    add_loss(out, "span.lost", metrics->lost_spans);
    for (size_t kind = 0; kind <= MAX_LABELS; kind++) {
        uint64_t count = metrics->gaps[kind];
        if (count == 0)
            continue;
        buf_add_string(out, "callgate_gaps_total{kind=\"");
        add_label_and_count(out, &metrics->gap_kinds, kind, count);
    }
}

static void add_reloads(struct buf *out, const struct metrics *metrics)
{
    add_family(out, "policy_reloads_total", "counter", "Attempts to load a changed policy.");
    buf_printf(out, "callgate_policy_reloads_total{result=\"ok\"} %" PRIu64 "\n",
               atomic_load(&metrics->good_reloads));
    buf_printf(out, "callgate_policy_reloads_total{result=\"failed\"} %" PRIu64 "\n",
               atomic_load(&metrics->failed_reloads));
    add_family(out, "policy_last_reload_successful", "gauge",
               "0 while an older policy stands in for one that did not load.");
    buf_printf(out, "callgate_policy_last_reload_successful %d\n", !metrics->last_reload_failed);
}

static void add_policy(struct buf *out, const struct metrics *metrics)
{
    char hash[POLICY_HASH_SIZE];
    uint64_t changes;

    do {
        changes = metrics->policy_changes;
        memcpy(hash, metrics->policy_hashes[changes & 1], sizeof(hash));
        atomic_thread_fence(memory_order_acquire);
    } while (changes != metrics->policy_changes);

    add_family(out, "policy_info", "gauge", "The policy in force.");
    if (changes == 0)
        return;
    buf_add_string(out, "callgate_policy_info{hash=\"");
    add_label_value(out, hash, sizeof(hash));
    buf_add_string(out, "\"} 1\n");
}

void metrics_add_text(const struct metrics *metrics, struct buf *out)
{
    add_family(out, "decisions_total", "counter", "Decisions that were recorded.");
    for (size_t rule = 0; rule <= MAX_LABELS; rule++)
        add_decisions_by(out, metrics, rule);
    add_effects(out, metrics);
    add_gaps(out, metrics);
    add_reloads(out, metrics);
    add_policy(out, metrics);
    add_family(out, "build_info", "gauge", "The version of callgate.");
    buf_add_string(out, "callgate_build_info{version=\"" CALLGATE_VERSION "\"} 1\n");
}
