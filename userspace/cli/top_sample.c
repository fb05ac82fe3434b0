#include "cli/top_sample.h"

#include "base/clock.h"
#include "base/log.h"
#include "engine/pulse.h"

#define PATIENCE_S 3

void top_sample_free(struct top_sample *sample)
{
    survey_free(&sample->survey);
    buf_free(&sample->trouble);
    table_free(&sample->running);
    free(sample->rows);
}

/* Counts start again when an engine does. */
static uint64_t growth(uint64_t before, uint64_t now)
{
    return now >= before ? now - before : now;
}

static uint64_t growth_of(const struct json_node *before, const struct json_node *now,
                          const char *name)
{
    return growth(member_count(before, name), member_count(now, name));
}

static void add_traffic(struct traffic *traffic, const struct json_node *now)
{
    traffic->allowed += member_count(now, "allowed");
    traffic->refused += member_count(now, "refused");
    traffic->would_refuse += member_count(now, "would_refuse");
}

static void add_rates(struct rates *rates, const struct json_node *before,
                      const struct json_node *now, double seconds)
{
    rates->known = true;
    rates->allowed += (double)growth_of(before, now, "allowed") / seconds;
    rates->refused += (double)growth_of(before, now, "refused") / seconds;
    rates->would_refuse += (double)growth_of(before, now, "would_refuse") / seconds;
}

static void read_holds(const struct json_node *root, uint64_t *buckets)
{
    const struct json_node *holds = member_array(root, "holds");
    size_t index = 0;

    JSON_EACH_ELEMENT(bucket, holds)
        if (index < PULSE_HOLD_BUCKETS)
            json_read_count(bucket, &buckets[index++]);
}

static void add_holds(uint64_t *buckets, const struct json_node *before,
                      const struct json_node *now)
{
    uint64_t earlier[PULSE_HOLD_BUCKETS] = { 0 }, later[PULSE_HOLD_BUCKETS] = { 0 };

    read_holds(before, earlier);
    read_holds(now, later);
    for (size_t i = 0; i < PULSE_HOLD_BUCKETS; i++)
        buckets[i] += growth(earlier[i], later[i]);
}

/* 0 if there were none. */
static uint64_t percentile_ns(const uint64_t *buckets, unsigned percent)
{
    uint64_t total = 0, seen = 0;

    for (size_t i = 0; i < PULSE_HOLD_BUCKETS; i++)
        total += buckets[i];
    for (size_t i = 0; total && i < PULSE_HOLD_BUCKETS; i++)
        if ((seen += buckets[i]) * 100 >= total * percent)
            return NS_PER_US << i;
    return 0;
}

struct comparison {
    struct top_sample *now;
    const struct top_sample *before;
    double seconds;
    uint64_t holds[PULSE_HOLD_BUCKETS];
};

/* One process can serve stdio and several ports. */
static const struct top_row *match_running(const struct comparison *comparison, pid_t gate,
                                           struct top_row *row)
{
    static const char *const names[] = { "pid", "transport", "address" };
    AUTO(buf_free) struct buf key = { 0 };

    buf_add_uint(&key, gate);
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        buf_add_char(&key, ' ');
        add_member(&key, row->server, names[i]);
    }
    while (!key.failed && table_get(&comparison->now->running, buf_text(&key)))
        buf_add_char(&key, '+');
    table_put(&comparison->now->running, buf_text(&key), row);
    return table_get(&comparison->before->running, buf_text(&key));
}

static void add_row(const struct comparison *comparison, pid_t gate, bool gate_was_there,
                    const struct json_node *server)
{
    struct top_row *row = &comparison->now->rows[comparison->now->row_count++];
    bool runs = member_count(server, "ended") == 0;

    row->server = server;
    const struct top_row *earlier = runs ? match_running(comparison, gate, row) : NULL;
    const struct json_node *before = earlier ? earlier->server : NULL;
    uint64_t holds = growth_of(before, server, "holds");

    comparison->now->running_count += runs;
    add_traffic(&row->traffic, server);
    if (runs && gate_was_there)
        add_rates(&row->rates, before, server, comparison->seconds);
    if (holds)
        row->mean_hold_ns = growth_of(before, server, "held_ns") / holds;
    else if (earlier)
        row->mean_hold_ns = earlier->mean_hold_ns;
}

static void add_gate(struct comparison *comparison, const struct surveyed_gate *gate)
{
    const struct json_node *before = NULL;

    SURVEY_EACH(earlier, &comparison->before->survey)
        if (earlier->pid == gate->pid)
            before = earlier->root;
    add_traffic(&comparison->now->traffic, gate->root);
    add_holds(comparison->holds, before, gate->root);
    if (before)
        add_rates(&comparison->now->rates, before, gate->root, comparison->seconds);
    if (comparison->now->rows)
        JSON_EACH_ELEMENT(server, gate->servers)
            add_row(comparison, gate->pid, before != NULL, server);
}

void top_sample_advance(struct top_sample *sample, const char *state_path)
{
    AUTO(top_sample_free) struct top_sample before = *sample;
    size_t server_count = 0;

    *sample = (struct top_sample){ .taken_ns = monotonic_ns() };
    log_quiet = true;
    survey_take(&sample->survey, state_path, "survey", PATIENCE_S);
    log_quiet = false;
    if (sample->survey.failed)
        buf_add_string(&sample->trouble, log_last_error());

    struct comparison comparison = { sample, &before,
                                     .seconds =
                                         (double)(sample->taken_ns - before.taken_ns) / NS_PER_S };
    SURVEY_EACH(gate, &sample->survey)
        server_count += gate->servers->count;
    sample->rows = calloc(server_count + 1, sizeof(*sample->rows));
    SURVEY_EACH(gate, &sample->survey)
        add_gate(&comparison, gate);
    sample->median_hold_ns = percentile_ns(comparison.holds, 50) ?: before.median_hold_ns;
    sample->p99_hold_ns = percentile_ns(comparison.holds, 99) ?: before.p99_hold_ns;
}
