#include "cli/status_ready.h"

#include <inttypes.h>

#include "base/log.h"
#include "base/table.h"
#include "cli/obstacles.h"

static const struct section {
    const char *id;
    const char *heading;
    const char *rule_title, *count_title;
} sections[OBSTACLE_KINDS] = {
    [OBSTACLE_CONTRACTS] = { "no_contracts", "Servers without contracts, so no schema is checked",
                             "", "CALLS" },
    [OBSTACLE_REFUSAL] = { "would_refuse", "Calls that would be refused", "RULE", "CALLS" },
    [OBSTACLE_DRIFT] = { "drift", "Tools that would be refused for their definitions", "DRIFT",
                         "" },
    [OBSTACLE_UNNAMED] = { "unnamed", "Servers that no entry of the policy names", "", "" },
    [OBSTACLE_GAP] = { "not_covered", "What is not covered", "KIND", "COUNT" },
    [OBSTACLE_LOSS] = { "lost", "Losses that leave this list incomplete", "KIND", "COUNT" },
    [OBSTACLE_EARLIER] = { "earlier",
                           "Not counted: would-be refusals before the last reload, and none since",
                           "RULE", "CALLS" },
};

struct watch {
    uint64_t servers;
    uint64_t decisions;
    uint64_t seconds; /* of the gate that has had least */
};

static struct watch sum_up(const struct survey *survey)
{
    struct watch total = { .seconds = survey->count ? UINT64_MAX : 0 };

    SURVEY_EACH(gate, survey) {
        const struct json_node *watch = json_member(gate->root, "watch");
        total.servers += gate->servers->count;
        total.decisions += member_count(watch, "decisions");
        total.seconds = MIN(total.seconds, member_count(watch, "seconds"));
    }
    return total;
}

static void count_one(void *count, UNUSED const struct obstacle *obstacle)
{
    ++*(size_t *)count;
}

/* Text */

struct listing {
    struct grid grid;
    struct table advised;
    struct buf advice;
};

static void listing_free(struct listing *listing)
{
    grid_free(&listing->grid);
    table_free(&listing->advised);
    buf_free(&listing->advice);
}

static void add_advice(struct listing *listing, const struct obstacle *obstacle)
{
    AUTO(buf_free) struct buf line = { 0 };
    struct text topic = obstacle->kind == OBSTACLE_DRIFT ? TEXT("") : obstacle->rule;

    if (!obstacle->advice)
        return;
    buf_add_string(&line, topic.len ? "For " : "To do");
    buf_add_printable(&line, topic);
    buf_printf(&line, ": %s.\n", obstacle->advice);
    if (line.failed || table_get(&listing->advised, buf_text(&line)))
        return;
    table_put(&listing->advised, buf_text(&line), listing);
    buf_add_text(&listing->advice, buf_text(&line));
}

static void add_source(struct grid *grid, const struct json_node *charge)
{
    AUTO(buf_free) struct buf cell = { 0 };

    if (member_count(charge, "policy_line")) {
        add_member(&cell, charge, "preset");
        buf_printf(&cell, "%s:%" PRIu64, cell.len ? "" : "policy",
                   member_count(charge, "policy_line"));
    }
    grid_add(grid, buf_text(&cell));
}

static void add_row(void *context, const struct obstacle *obstacle)
{
    AUTO(buf_free) struct buf scratch = { 0 };
    struct listing *listing = context;
    struct grid *grid = &listing->grid;

    grid_add_member(grid, obstacle->server, "server");
    grid_add_pid(grid, obstacle->server);
    grid_add_place(grid, obstacle->server);
    grid_add(grid, json_is(obstacle->tool, JSON_KIND_STRING) ? json_decode(obstacle->tool, &scratch)
                                                             : TEXT(""));
    grid_add(grid, obstacle->rule);
    if (*sections[obstacle->kind].count_title)
        grid_printf(grid, "%" PRIu64, obstacle->count);
    else
        grid_add(grid, TEXT(""));
    grid_add_member(grid, obstacle->charge, "last");
    add_source(grid, obstacle->charge);
    grid_add_member(grid, obstacle->server, "workload");
    add_advice(listing, obstacle);
}

static void add_section(struct buf *out, const struct survey *survey, enum obstacle_kind kind)
{
    const struct section *section = &sections[kind];
    const struct grid_column columns[] = {
        { "SERVER", .optional = true },
        { "PID", .optional = true },
        { "POD", .optional = true },
        { "TOOL", .optional = true, .max_width = 48 },
        { section->rule_title, .optional = true },
        { section->count_title, .optional = true, .right = true },
        { "LAST", .optional = true },
        { "LINE", .optional = true },
        { "WORKLOAD", .optional = true },
    };
    AUTO(listing_free)
    struct listing listing = { .grid = { .columns = columns,
                                         .column_count = ARRAY_SIZE(columns) } };

    obstacles_each(survey, kind, add_row, &listing);
    if (listing.grid.cell_count == 0)
        return;
    buf_printf(out, "%s\n", section->heading);
    grid_render(&listing.grid, 0, out);
    buf_add_text(out, buf_text(&listing.advice));
    if (kind == OBSTACLE_REFUSAL)
        buf_add_string(out, "If they ought to be refused, send the gate SIGHUP to count afresh.\n");
    buf_add_char(out, '\n');
}

static void add_duration(struct buf *out, uint64_t seconds)
{
    if (seconds < 120)
        buf_printf(out, "%" PRIu64 " s", seconds);
    else if (seconds < 7200)
        buf_printf(out, "%" PRIu64 " min", seconds / 60);
    else
        buf_printf(out, "%" PRIu64 " h", seconds / 3600);
}

static void add_text(struct buf *out, const struct survey *survey, size_t count)
{
    struct watch watch = sum_up(survey);

    for (enum obstacle_kind kind = 0; kind < OBSTACLE_KINDS; kind++)
        add_section(out, survey, kind);
    if (count)
        buf_printf(out, "Not ready to enforce: %zu to see to", count);
    else
        buf_add_string(out, survey->failed ? "Not ready to enforce: a gate did not answer"
                                           : "Ready to enforce");
    buf_printf(out, ", going by %" PRIu64 " server%s, and %" PRIu64 " call%s in the ",
               watch.servers, watch.servers == 1 ? "" : "s", watch.decisions,
               watch.decisions == 1 ? "" : "s");
    add_duration(out, watch.seconds);
    buf_add_string(out, " since the policy was read.\n");
}

/* JSON */

static void copy_members(struct buf *out, const struct json_node *object, const char *const *names)
{
    for (; *names; names++) {
        const struct json_node *value = json_member(object, *names);
        if (value)
            buf_printf(out, ",\"%s\":%.*s", *names, TEXT_ARGS(json_source(value)));
    }
}

static void add_object(void *context, const struct obstacle *obstacle)
{
    static const char *const of_server[] = { "server", "pid",       "ended", "workload",
                                             "pod",    "namespace", NULL };
    static const char *const of_charge[] = { "last", "preset", "policy_line", NULL };
    struct buf *out = context;
    bool is_first = out->failed || out->ptr[out->len - 1] == '[';

    buf_printf(out, "%s{\"kind\":\"%s\",\"gate\":%d", is_first ? "" : ",",
               sections[obstacle->kind].id, obstacle->gate);
    copy_members(out, obstacle->server, of_server);
    if (obstacle->tool)
        buf_printf(out, ",\"tool\":%.*s", TEXT_ARGS(json_source(obstacle->tool)));
    if (obstacle->rule.len)
        buf_printf(out, ",\"rule\":\"%.*s\"", TEXT_ARGS(obstacle->rule));
    if (*sections[obstacle->kind].count_title)
        buf_printf(out, ",\"count\":%" PRIu64, obstacle->count);
    copy_members(out, obstacle->charge, of_charge);
    if (obstacle->advice) {
        buf_add_string(out, ",\"advice\":");
        buf_add_json_string(out, text_of(obstacle->advice));
    }
    buf_add_char(out, '}');
}

static void add_json(struct buf *out, const struct survey *survey, bool ready)
{
    struct watch watch = sum_up(survey);

    buf_printf(out,
               "{\"format\":1,\"ready\":%s,\"servers\":%" PRIu64 ",\"calls\":%" PRIu64
               ",\"seconds\":%" PRIu64 ",\"obstacles\":[",
               ready ? "true" : "false", watch.servers, watch.decisions, watch.seconds);
    for (enum obstacle_kind kind = 0; kind < OBSTACLE_EARLIER; kind++)
        obstacles_each(survey, kind, add_object, out);
    buf_add_string(out, "],\"earlier\":[");
    obstacles_each(survey, OBSTACLE_EARLIER, add_object, out);
    buf_add_string(out, "]}\n");
}

bool print_readiness(const struct survey *survey, bool as_json)
{
    AUTO(buf_free) struct buf out = { 0 };
    size_t count = 0;

    for (enum obstacle_kind kind = 0; kind < OBSTACLE_EARLIER; kind++)
        obstacles_each(survey, kind, count_one, &count);
    bool ready = count == 0 && !survey->failed;
    if (as_json)
        add_json(&out, survey, ready);
    else
        add_text(&out, survey, count);
    if (out.failed)
        return log_error(false, "out of memory");
    fputs(buf_string(&out), stdout);
    return ready;
}
