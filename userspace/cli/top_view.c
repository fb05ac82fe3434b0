#include "cli/top_view.h"

#include <inttypes.h>

#include "base/clock.h"

#define MAX_RECENT 10

struct page {
    struct buf *out;
    struct screen_size size;
    size_t lines;
};

static void add_line(struct page *page, const char *style, struct text line)
{
    buf_add_string(page->out, page->size.lines ? style : "");
    buf_add_fitted(page->out, line, page->size.columns ?: SIZE_MAX);
    buf_add_char(page->out, '\n');
    page->lines++;
}

static void add_grid(struct page *page, const struct grid *grid)
{
    buf_add_string(page->out, page->size.lines ? TERMINAL_INVERSE : "");
    grid_render(grid, page->size.columns, page->out);
    page->lines += 1 + grid->cell_count / grid->column_count;
}

struct word {
    char text[24];
};

static struct word duration(uint64_t ns)
{
    struct word word = { "" };

    if (ns >= NS_PER_S)
        snprintf(word.text, sizeof(word.text), "%.1fs", (double)ns / NS_PER_S);
    else if (ns >= NS_PER_MS)
        snprintf(word.text, sizeof(word.text), "%.1fms", (double)ns / NS_PER_MS);
    else if (ns)
        snprintf(word.text, sizeof(word.text), "%" PRIu64 "us", ns / NS_PER_US);
    return word;
}

static struct word rate(const struct rates *rates, double value)
{
    struct word word = { "-" };

    if (rates->known)
        snprintf(word.text, sizeof(word.text), value < 100 ? "%.1f" : "%.0f", value);
    return word;
}

static struct word time_of_day(uint64_t time_unix_ns)
{
    time_t seconds = (time_t)(time_unix_ns / NS_PER_S);
    struct word word = { "" };
    struct tm local;

    if (localtime_r(&seconds, &local))
        strftime(word.text, sizeof(word.text), "%T", &local);
    return word;
}

static void add_losses(struct buf *line, const struct survey *survey)
{
    SURVEY_EACH(gate, survey) {
        if (member_object(gate->root, "losses")->count == 0)
            continue;
        add_member(line, gate->root, "losses");
        buf_add_char(line, ' ');
    }
}

static void add_summary(struct page *page, const struct top_sample *sample)
{
    AUTO(buf_free) struct buf title = { 0 }, calls = { 0 }, health = { 0 }, losses = { 0 };
    const struct rates *rates = &sample->rates;
    size_t gates = sample->survey.count;

    buf_printf(&title, "callgate %s ", time_of_day(unix_ns()).text);
    add_member(&title, gates ? sample->survey.gates->root : NULL, "node");
    buf_printf(&title, "  %zu gate%s, %zu server%s running", gates, gates == 1 ? "" : "s",
               sample->running_count, sample->running_count == 1 ? "" : "s");
    add_line(page, TERMINAL_BOLD, buf_text(&title));

    buf_printf(&calls,
               "allowed %" PRIu64 " (%s/s)  refused %" PRIu64 " (%s/s)  would refuse %" PRIu64
               " (%s/s)",
               sample->traffic.allowed, rate(rates, rates->allowed).text, sample->traffic.refused,
               rate(rates, rates->refused).text, sample->traffic.would_refuse,
               rate(rates, rates->would_refuse).text);
    add_line(page, "", buf_text(&calls));

    if (sample->median_hold_ns)
        buf_printf(&health, "hold p50 <%s p99 <%s", duration(sample->median_hold_ns).text,
                   duration(sample->p99_hold_ns).text);
    else
        buf_add_string(&health, "nothing held");
    add_losses(&losses, &sample->survey);
    if (losses.len)
        buf_printf(&health, "  lost %.*s", (int)losses.len - 1, losses.ptr);
    else
        buf_add_string(&health, "  nothing lost");
    add_line(page, "", buf_text(&health));
    add_line(page, TERMINAL_BOLD, buf_text(&sample->trouble));
}

static void add_server(struct grid *grid, const struct top_row *row)
{
    const struct rates *rates = &row->rates;
    double refusals = rates->refused + rates->would_refuse;

    grid_add_member(grid, row->server, "server");
    grid_add_pid(grid, row->server);
    grid_add_member(grid, row->server, "mode");
    grid_printf(grid, "%s", rate(rates, rates->allowed + refusals).text);
    grid_printf(grid, "%s", rate(rates, refusals).text);
    grid_printf(grid, "%" PRIu64, row->traffic.allowed);
    grid_printf(grid, "%" PRIu64, row->traffic.refused);
    grid_printf(grid, "%" PRIu64, row->traffic.would_refuse);
    grid_printf(grid, "%s", duration(row->mean_hold_ns).text);
    grid_add_member(grid, row->server, "grade");
    grid_add_drift(grid, row->server);
    grid_add_member(grid, row->server, "not_covered");
    grid_add_place(grid, row->server);
    grid_add_member(grid, row->server, "workload");
}

/* Returns how many there are, shown or not. */
static size_t add_servers(struct page *page, const struct top_sample *sample, struct top_view *view)
{
    static const struct grid_column columns[] = {
        { "SERVER", .max_width = 32, .min_width = 10 },
        { "PID", .right = true },
        { .title = "MODE" },
        { "CALLS/S", .right = true },
        { "BAD/S", .right = true },
        { "ALLOWED", .right = true },
        { "REFUSED", .right = true },
        { "WOULD", .right = true },
        { "HOLD", .right = true },
        { .title = "GRADE" },
        { "DRIFT", .right = true },
        { "NOT COVERED", .optional = true, .min_width = 11 },
        { "POD", .optional = true, .min_width = 16 },
        { "WORKLOAD", .min_width = 16 },
    };
    AUTO(grid_free) struct grid grid = { .columns = columns, .column_count = ARRAY_SIZE(columns) };
    AUTO(freep)
    const struct top_row **rows = calloc(sample->row_count + 1, sizeof(const struct top_row *));
    size_t count = 0;

    if (!rows)
        return 0;
    for (size_t i = 0; i < sample->row_count; i++)
        if (!view->hides_ended || !member_count(sample->rows[i].server, "ended"))
            rows[count++] = &sample->rows[i];
    top_sort(rows, count, view->order, view->reversed);
    size_t shown = MIN(count, view->page_rows);
    view->first_row = MIN(view->first_row, count - shown);
    for (size_t i = 0; i < shown; i++)
        add_server(&grid, rows[view->first_row + i]);
    add_grid(page, &grid);
    return count;
}

struct latest {
    const struct json_node *refusals[MAX_RECENT + 1];
    size_t count;
};

static struct latest find_latest(const struct survey *survey, size_t limit)
{
    struct latest latest = { 0 };

    SURVEY_EACH(gate, survey) {
        const struct json_node *recent = member_array(gate->root, "recent");
        JSON_EACH_ELEMENT(refusal, recent) {
            uint64_t when = member_count(refusal, "unix_ns");
            size_t at = latest.count;
            for (; at && member_count(latest.refusals[at - 1], "unix_ns") < when; at--)
                latest.refusals[at] = latest.refusals[at - 1];
            latest.refusals[at] = refusal;
            latest.count += latest.count < limit;
        }
    }
    return latest;
}

static void add_refusals(struct page *page, const struct latest *latest)
{
    static const struct grid_column columns[] = {
        { .title = "TIME" },
        { "SERVER", .max_width = 32, .min_width = 8 },
        { "PID", .right = true },
        { .title = "OUTCOME" },
        { "TOOL", .max_width = 48, .min_width = 8 },
        { "RULE", .min_width = 16 },
        { "ARGUMENT", .min_width = 8 },
    };
    AUTO(grid_free) struct grid grid = { .columns = columns, .column_count = ARRAY_SIZE(columns) };

    for (size_t i = 0; i < latest->count; i++) {
        const struct json_node *refusal = latest->refusals[i];
        grid_printf(&grid, "%s", time_of_day(member_count(refusal, "unix_ns")).text);
        grid_add_member(&grid, refusal, "server");
        grid_add_member(&grid, refusal, "pid");
        grid_printf(&grid, member_flag(refusal, "enforced") ? "refused" : "would");
        grid_add_member(&grid, refusal, "tool");
        grid_add_member(&grid, refusal, "rule");
        grid_add_member(&grid, refusal, "pointer");
    }
    add_line(page, "", TEXT(""));
    add_grid(page, &grid);
}

static void add_keys(struct page *page, const struct top_view *view, size_t count)
{
    AUTO(buf_free) struct buf line = { 0 };

    while (page->lines + 1 < page->size.lines)
        add_line(page, "", TEXT(""));
    buf_printf(&line, "by %s%s", view->order->name, view->reversed ? ", reversed" : "");
    if (count > view->page_rows)
        buf_printf(&line, ", %zu-%zu of %zu", view->first_row + 1,
                   view->first_row + view->page_rows, count);
    buf_add_string(&line, " | q quit | c r w h g n p sort | i invert | e ended | j k scroll");
    add_line(page, TERMINAL_BOLD, buf_text(&line));
}

void top_render(const struct top_sample *sample, struct top_view *view, struct buf *out)
{
    struct page page = { out, view->size, 0 };
    size_t room = view->size.lines ?: SIZE_MAX;

    add_summary(&page, sample);
    /* Less the servers' titles, and the keys. */
    room = MAX(room, page.lines + 3) - page.lines - 2;
    struct latest latest = find_latest(&sample->survey, room < 8 ? 0 : MIN(room / 3, MAX_RECENT));
    view->page_rows = room - (latest.count ? latest.count + 2 : 0);
    size_t count = add_servers(&page, sample, view);
    if (latest.count)
        add_refusals(&page, &latest);
    if (view->size.lines)
        add_keys(&page, view, count);
}
