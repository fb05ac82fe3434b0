/* The counters. Their writer can die at any instruction, so each change is one atomic store. */
#include "export/metrics_walk.h"

#include <ctype.h>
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

struct walk {
    const struct metrics_visitor *visitor;
    struct metric_family family;
    char plain[POLICY_HASH_SIZE];
};

static void begin(struct walk *walk, const char *name, enum metric_type type, const char *help)
{
    walk->family = (struct metric_family){ .name = name, .help = help, .unit = "", .type = type };
    walk->visitor->family(walk->visitor->context, &walk->family);
}

static void visit(struct walk *walk, double value, const struct metric_label *labels, size_t count)
{
    walk->visitor->point(walk->visitor->context, &walk->family,
                         &(struct metric_point){ labels, count, value, NULL });
}

static void visit_one(struct walk *walk, double value, const char *name, struct text label)
{
    visit(walk, value, &(struct metric_label){ name, label }, 1);
}

/* Whatever an engine left in the memory, it is ASCII afterwards. */
static struct text plain(struct walk *walk, const char *value, size_t size)
{
    size_t len = strnlen(value, size);

    for (size_t i = 0; i < len; i++)
        walk->plain[i] = isalnum((uint8_t)value[i]) || strchr(".-:", value[i]) ? value[i] : '_';
    return (struct text){ walk->plain, len };
}

static struct text label_at(struct walk *walk, const struct labels *labels, size_t position)
{
    return plain(walk, position < MAX_LABELS ? labels->values[position] : "other", LABEL_SIZE);
}

static void visit_verdict(struct walk *walk, uint64_t count, const char *verdict, bool enforced,
                          struct metric_label last)
{
    const struct metric_label labels[] = { { "verdict", text_of(verdict) },
                                           { "enforced", text_of(enforced ? "true" : "false") },
                                           last };
    if (count)
        visit(walk, (double)count, labels, ARRAY_SIZE(labels));
}

static void walk_verdicts(struct walk *walk, const struct metrics *metrics)
{
    begin(walk, "callgate_decisions_total", METRIC_COUNTER, "Decisions that were recorded.");
    for (size_t rule = 0; rule <= MAX_LABELS; rule++)
        for (size_t i = 0; i < 2 * VERDICTS; i++)
            visit_verdict(walk, metrics->decisions[rule][i / 2][i % 2], verdict_name(i / 2), i % 2,
                          (struct metric_label){ "rule", label_at(walk, &metrics->rules, rule) });
    begin(walk, "callgate_effects_total", METRIC_COUNTER, "Effects that were recorded.");
    for (size_t kind = 0; kind <= MAX_LABELS; kind++)
        for (size_t i = 0; i < 4; i++)
            visit_verdict(
                walk, metrics->effects[kind][i / 2][i % 2], i / 2 ? "deny" : "allow", i % 2,
                (struct metric_label){ "kind", label_at(walk, &metrics->effect_kinds, kind) });
}

static void walk_gaps(struct walk *walk, const struct metrics *metrics)
{
    begin(walk, "callgate_gaps_total", METRIC_COUNTER, "Things that were missed or lost.");
    visit_one(walk, (double)metrics->lost_records, "kind", TEXT("record.lost"));
    visit_one(walk, (double)metrics->lost_spans, "kind", TEXT("span.lost"));
    for (size_t kind = 0; kind <= MAX_LABELS; kind++)
        if (metrics->gaps[kind])
            visit_one(walk, (double)metrics->gaps[kind], "kind",
                      label_at(walk, &metrics->gap_kinds, kind));
}

static void walk_policy(struct walk *walk, const struct metrics *metrics)
{
    char hash[POLICY_HASH_SIZE];
    uint64_t changes;

    begin(walk, "callgate_policy_reloads_total", METRIC_COUNTER,
          "Attempts to load a changed policy.");
    visit_one(walk, (double)metrics->good_reloads, "result", TEXT("ok"));
    visit_one(walk, (double)metrics->failed_reloads, "result", TEXT("failed"));
    begin(walk, "callgate_policy_last_reload_successful", METRIC_GAUGE,
          "0 while an older policy stands in for one that did not load.");
    visit(walk, !metrics->last_reload_failed, NULL, 0);

    do {
        changes = metrics->policy_changes;
        memcpy(hash, metrics->policy_hashes[changes & 1], sizeof(hash));
        atomic_thread_fence(memory_order_acquire);
    } while (changes != metrics->policy_changes);
    begin(walk, "callgate_policy_info", METRIC_GAUGE, "The policy in force.");
    if (changes)
        visit_one(walk, 1, "hash", plain(walk, hash, sizeof(hash)));
}

void metrics_walk(const struct metrics *metrics, const struct metrics_visitor *visitor)
{
    struct walk walk = { .visitor = visitor };

    walk_verdicts(&walk, metrics);
    walk_gaps(&walk, metrics);
    walk_policy(&walk, metrics);
    begin(&walk, "callgate_build_info", METRIC_GAUGE, "The version of callgate.");
    visit_one(&walk, 1, "version", TEXT(CALLGATE_VERSION));
}
