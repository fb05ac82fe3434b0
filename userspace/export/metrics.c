/* Counting. */
#include "base/clock.h"
#include "export/metrics_memory.h"

#define MAX_KINDS 256 /* of rule, effect, gap or event */
#define MAX_PLACES 128
#define MAX_TOOLS_OF_PLACE 100
#define MAX_TOOLS 600
#define MAX_CENSUS_ROWS 512

#define OTHER TEXT("(other)")
#define UNLISTED TEXT("(unlisted)")

/* Each place may need rows for those two and for no tool, and so may the place that is OTHER. */
_Static_assert(MAX_TOOLS + 3 * (MAX_PLACES + 1) <= SERIES_ROWS, "no room for what overflows");
_Static_assert(2 * VERDICTS <= SERIES_VALUES, "no room for a verdict");

const uint64_t hold_bounds_us[HOLD_BOUNDS] = { 10,     25,     50,      100,    250,   500,
                                               1000,   2500,   5000,    10000,  25000, 50000,
                                               100000, 250000, 1000000, 5000000 };

size_t metrics_size(void)
{
    return sizeof(struct metrics);
}

void metrics_limit_names(struct metrics *metrics, enum metrics_names names)
{
    metrics->names = names;
}

static void add_to(struct series_row *row, size_t value, uint64_t amount)
{
    if (row)
        series_add(&row->values[value], amount);
}

static struct series_key key_of(struct text first, struct text second)
{
    struct series_key key;

    key.len = 0;
    series_key_add(&key, first);
    series_key_add(&key, second);
    return key;
}

/* These labels are our own words, so the limit is only a safeguard. */
static struct series_row *row_of_kind(struct series *series, const char *kind, const char *detail)
{
    struct series_key key = key_of(text_of(kind), text_of(detail));
    struct series_row *row = series_find(series, &key, MAX_KINDS);

    if (row)
        return row;
    key = key_of(TEXT("other"), TEXT(""));
    return series_find(series, &key, SERIES_ROWS);
}

static struct series_key place_of(const struct metrics *metrics, const struct report_source *source)
{
    if (metrics->names == METRICS_NAME_NONE)
        return key_of(TEXT(""), TEXT(""));
    return key_of(text_of(source->server),
                  text_of(source->placement ? source->placement->namespace : NULL));
}

static struct series_row *row_under(struct series *series, struct series_key key, struct text last,
                                    size_t limit)
{
    series_key_add(&key, last);
    return series_find(series, &key, limit);
}

/* A client chooses the name that it calls, so only a name with a contract becomes a label. */
static struct series_row *row_of_tool(struct metrics *metrics, const struct decision_report *report)
{
    const struct decision *decision = report->decision;
    bool has_tool = decision->tool.len && metrics->names == METRICS_NAME_TOOLS;
    bool is_listed = has_tool && decision->contract_hash.len;
    struct text tool = is_listed ? decision->tool : has_tool ? UNLISTED : TEXT("");
    struct series_key key = place_of(metrics, &report->source);

    struct series_row *row = row_under(&metrics->tools, key, tool, 0);
    if (row)
        return row;
    struct series_row *place = series_find(&metrics->places, &key, MAX_PLACES);
    if (!place)
        key = key_of(OTHER, OTHER);
    if (is_listed && place && place->values[0] < MAX_TOOLS_OF_PLACE &&
        metrics->listed_tools < MAX_TOOLS) {
        add_to(place, 0, 1);
        metrics->listed_tools++;
    } else if (is_listed) {
        tool = OTHER;
    }
    return row_under(&metrics->tools, key, tool, SERIES_ROWS);
}

static enum outcome outcome_of(const struct decision *decision)
{
    if (verdict_refuses(decision->verdict))
        return decision->enforced ? OUTCOME_REFUSED : OUTCOME_WOULD_REFUSE;
    return decision->verdict != VERDICT_ALLOW && decision->enforced ? OUTCOME_ALTERED
                                                                    : OUTCOME_ALLOWED;
}

void metrics_count_decision(struct metrics *metrics, const struct decision_report *report)
{
    const struct decision *decision = report->decision;
    enum outcome outcome = outcome_of(decision);

    add_to(row_of_kind(&metrics->decisions, decision->rule, NULL),
           2 * decision->verdict + decision->enforced, 1);
    series_add(&metrics->outcomes[outcome], 1);
    /* A result is no call, and its decision does not say whether its tool is listed. */
    if (!decision->output.from_server)
        add_to(row_of_tool(metrics, report), outcome, 1);
}

void metrics_count_effect(struct metrics *metrics, const struct effect_report *report)
{
    add_to(row_of_kind(&metrics->effects, report->kind, NULL),
           2 * (report->rule ? VERDICT_DENY : VERDICT_ALLOW) + report->enforced, 1);
}

/* Some kinds have counters of their own, and a series that is shown twice spoils a scrape. */
static void count_gap(struct metrics *metrics, const char *kind, uint64_t count)
{
    if (strcmp(kind, "record.lost") == 0)
        metrics_count_lost_records(metrics, count);
    else if (strcmp(kind, "span.lost") == 0)
        metrics_count_lost_spans(metrics, count);
    else if (strcmp(kind, "log.lost") == 0)
        metrics_count_lost_logs(metrics, count);
    else if (strcmp(kind, "metric.lost") == 0)
        metrics_count_lost_points(metrics, count);
    else
        add_to(row_of_kind(&metrics->gaps, kind, NULL), 0, count);
}

void metrics_count_event(struct metrics *metrics, const struct event_report *report)
{
    struct text event = text_of(report->event), kind = text_of(report->kind);

    if (kind.len == 0)
        return;
    if (text_is(event, "gap"))
        count_gap(metrics, report->kind, MAX(report->count, 1));
    else
        add_to(row_of_kind(&metrics->events, report->event, report->kind), 0, 1);
    if (text_is(event, "reload"))
        metrics->last_reload_failed = text_is(kind, "failed");
    else if (text_is(kind, "pods.unwatched"))
        metrics->pod_watch_failing = true;
    else if (text_is(event, "pods") && text_is(kind, "watched"))
        metrics->pod_watch_failing = false;
}

void metrics_count_hold(struct metrics *metrics, bool is_write, uint64_t held_ns)
{
    struct holds *holds = &metrics->holds[is_write];
    size_t bucket = 0;

    while (bucket < HOLD_BOUNDS && held_ns > hold_bounds_us[bucket] * NS_PER_US)
        bucket++;
    series_add(&holds->buckets[bucket], 1);
    series_add(&holds->total_ns, held_ns);
}

void metrics_count_lost_records(struct metrics *metrics, uint64_t count)
{
    metrics->lost_records += count;
}

void metrics_set_chain_head(struct metrics *metrics, const struct chain_head *head)
{
    chain_cell_set(&metrics->chain_head, head);
}

void metrics_count_lost_spans(struct metrics *metrics, uint64_t count)
{
    metrics->lost_spans += count;
}

void metrics_count_lost_logs(struct metrics *metrics, uint64_t count)
{
    metrics->lost_logs += count;
}

void metrics_count_lost_points(struct metrics *metrics, uint64_t count)
{
    metrics->lost_points += count;
}

void metrics_set_spooled(struct metrics *metrics, enum otlp_signal signal, uint64_t count)
{
    metrics->spooled[signal] = count;
}

static struct census *spare_census(struct metrics *metrics)
{
    return &metrics->censuses[~metrics->census_count & 1];
}

void metrics_begin_census(struct metrics *metrics)
{
    series_clear(&spare_census(metrics)->servers);
    series_clear(&spare_census(metrics)->uncovered);
}

static struct series_row *row_of_server(struct census *census, struct series_key key,
                                        const struct metrics_server *server, size_t limit)
{
    const char grade[] = { server->grade, '\0' };
    const char *const labels[] = {
        server->enforces ? "enforce" : "audit",
        server->source->transport,
        server->named ? "true" : "false",
        server->grade ? grade : "none",
        server->has_contracts ? "known" : "unknown",
        server->drifted_tools ? "true" : "false",
        server->uncovered_count ? "partial" : "full",
    };

    for (size_t i = 0; i < ARRAY_SIZE(labels); i++)
        series_key_add(&key, text_of(labels[i]));
    return series_find(&census->servers, &key, limit);
}

void metrics_count_server(struct metrics *metrics, const struct metrics_server *server)
{
    struct census *census = spare_census(metrics);
    const struct series_key place = place_of(metrics, server->source), other = key_of(OTHER, OTHER);

    struct series_row *row = row_of_server(census, place, server, MAX_CENSUS_ROWS);
    if (!row)
        row = row_of_server(census, other, server, SERIES_ROWS);
    add_to(row, CENSUS_SERVERS, 1);
    add_to(row, CENSUS_TOOLS, server->tools);
    add_to(row, CENSUS_DRIFTED_TOOLS, server->drifted_tools);

    for (size_t i = 0; i < server->uncovered_count; i++) {
        struct text kind = text_of(server->uncovered[i]);
        row = row_under(&census->uncovered, place, kind, MAX_CENSUS_ROWS);
        add_to(row ? row : row_under(&census->uncovered, other, kind, SERIES_ROWS), 0, 1);
    }
}

void metrics_end_census(struct metrics *metrics)
{
    metrics->census_count++;
}

void metrics_note_start(struct metrics *metrics)
{
    /* These are rare, and increase() cannot see a series' first value. */
    static const char *const awaited[][2] = {
        { "pin", "drift" },
        { "finding", "contract.hidden_text" },
        { "finding", "contract.instructions" },
        { "finding", "contract.shadow" },
        { "finding", "http.unauthenticated" },
    };

    if (metrics->start_unix_s == 0)
        metrics->start_unix_s = unix_ns() / NS_PER_S;
    for (size_t i = 0; i < ARRAY_SIZE(awaited); i++)
        row_of_kind(&metrics->events, awaited[i][0], awaited[i][1]);
    count_gap(metrics, "hold.abandoned", 0);
    count_gap(metrics, "hold.killed", 0);
}

void metrics_note_heartbeat(struct metrics *metrics, uint64_t now_ns)
{
    metrics->heartbeat_ns = now_ns;
}

void metrics_set_policy(struct metrics *metrics, const char *policy_hash)
{
    uint64_t changes = metrics->policy_changes + 1;

    snprintf(metrics->policy_hashes[changes & 1], POLICY_HASH_SIZE, "%s", policy_hash);
    metrics->policy_changes = changes;
}

void metrics_set_override(struct metrics *metrics, enum override override)
{
    metrics->override = override;
}

void metrics_set_ring(struct metrics *metrics, uint64_t peak_bytes, uint64_t size_bytes)
{
    metrics->ring_peak_bytes = peak_bytes;
    metrics->ring_bytes = size_bytes;
}

void metrics_set_ready(struct metrics *metrics, bool ready)
{
    metrics->ready = ready;
}

void metrics_note_alive(struct metrics *metrics)
{
    metrics->alive_ns = monotonic_ns();
}

bool metrics_is_alive(const struct metrics *metrics)
{
    uint64_t alive_ns = metrics->alive_ns;
    return !alive_ns || monotonic_ns() < alive_ns + 10 * NS_PER_S;
}

bool metrics_is_ready(const struct metrics *metrics)
{
    return metrics->ready;
}
