#include "cli/top_order.h"

#define MOST_FIRST(a, b) (((a) < (b)) - ((a) > (b)))

static double call_rate(const struct top_row *row)
{
    return row->rates.allowed + row->rates.refused + row->rates.would_refuse;
}

static uint64_t call_count(const struct top_row *row)
{
    return row->traffic.allowed + row->traffic.refused + row->traffic.would_refuse;
}

static int by_calls(const struct top_row *a, const struct top_row *b)
{
    return MOST_FIRST(call_rate(a), call_rate(b)) ?: MOST_FIRST(call_count(a), call_count(b));
}

static int by_refused(const struct top_row *a, const struct top_row *b)
{
    return MOST_FIRST(a->traffic.refused, b->traffic.refused);
}

static int by_would(const struct top_row *a, const struct top_row *b)
{
    return MOST_FIRST(a->traffic.would_refuse, b->traffic.would_refuse);
}

static int by_hold(const struct top_row *a, const struct top_row *b)
{
    return MOST_FIRST(a->mean_hold_ns, b->mean_hold_ns);
}

static uint64_t score_or_last(const struct top_row *row)
{
    return json_member(row->server, "score") ? member_count(row->server, "score") : UINT64_MAX;
}

static int by_grade(const struct top_row *a, const struct top_row *b)
{
    return MOST_FIRST(score_or_last(b), score_or_last(a));
}

static int by_pid(const struct top_row *a, const struct top_row *b)
{
    return MOST_FIRST(member_count(b->server, "pid"), member_count(a->server, "pid"));
}

static int by_name(const struct top_row *a, const struct top_row *b)
{
    const struct json_node *one = json_member(a->server, "server");
    const struct json_node *other = json_member(b->server, "server");

    return json_is(one, JSON_KIND_STRING) && json_is(other, JSON_KIND_STRING)
               ? json_compare_strings(one, other)
               : 0;
}

const struct top_order top_orders[] = {
    { "calls", by_calls }, { "refused", by_refused }, { "would", by_would }, { "hold", by_hold },
    { "grade", by_grade }, { "name", by_name },       { "pid", by_pid },     { NULL, NULL },
};

struct sorting {
    const struct top_order *order;
    bool reversed;
};

static int compare(const void *one, const void *other, void *context)
{
    const struct top_row *a = *(const struct top_row *const *)one;
    const struct top_row *b = *(const struct top_row *const *)other;
    const struct sorting *sorting = context;

    return (sorting->reversed ? sorting->order->compare(b, a) : sorting->order->compare(a, b))
               ?: MOST_FIRST(b, a);
}

void top_sort(const struct top_row **rows, size_t count, const struct top_order *order,
              bool reversed)
{
    qsort_r(rows, count, sizeof(const struct top_row *), compare,
            &(struct sorting){ order, reversed });
}
