#include <inttypes.h>

#include "audit/report.h"
#include "base/clock.h"
#include "base/grid.h"

#define NAME_WIDTH 80
#define PROSE_WIDTH 1000
#define LISTED_VARIANTS 8
#define LISTED_REPLICAS 3
#define FINDING_INDENT 13
#define STALE_NS (3600 * NS_PER_S)

static const struct grid_column columns[] = {
    { .title = "GRADE" },
    { .title = "SERVER", .max_width = 60, .min_width = 24 },
    { .title = "TOOLS", .right = true },
    { .title = "FINDINGS", .right = true },
    { .title = "NOTES", .optional = true, .min_width = 17 },
    { .title = "REPLICAS", .right = true, .optional = true },
    { .title = "REFUSED", .right = true, .optional = true },
    { .title = "WOULD", .right = true, .optional = true },
    { .title = "MODE", .optional = true, .max_width = 10 },
    { .title = "WORKLOAD", .optional = true, .max_width = 60, .min_width = 16 },
};

static void add_notes(struct grid *grid, const struct fleet_server *server)
{
    AUTO(buf_free) struct buf cell = { 0 };
    const char *notes[] = {
        server->unnamed ? "no-policy" : NULL,   server->calls.drift ? "drift" : NULL,
        server->differences ? "differs" : NULL, server->calls.not_covered ? "uncovered" : NULL,
        server->ungraded ? "ungraded" : NULL,
    };

    for (size_t i = 0; i < ARRAY_SIZE(notes); i++)
        if (notes[i])
            buf_printf(&cell, "%s%s", cell.len ? "," : "", notes[i]);
    grid_add(grid, buf_text(&cell));
}

static void add_number(struct grid *grid, bool known, uint64_t number)
{
    if (known)
        grid_printf(grid, "%" PRIu64, number);
    else
        grid_add(grid, TEXT(""));
}

static void add_row(struct grid *grid, const struct fleet_server *server)
{
    const struct grade *grade = server->worst ? &server->worst->grade : NULL;
    bool watched = !server->place.source;

    if (grade)
        grid_printf(grid, "%c %3u", grade->letter, grade->score);
    else
        grid_add(grid, TEXT("?"));
    grid_add(grid, server->name);
    add_number(grid, grade, grade ? grade->tool_count : 0);
    add_number(grid, grade, grade ? grade->finding_count + grade->findings_omitted : 0);
    add_notes(grid, server);
    if (watched && !server->running)
        grid_add(grid, TEXT("ended"));
    else
        add_number(grid, watched, server->running);
    add_number(grid, watched, server->calls.refused);
    add_number(grid, watched, server->calls.would_refuse);
    grid_add(grid,
             server->differences & DIFFERS_IN_MODE ? TEXT("mixed") : server->variants->traits.mode);
    grid_add(grid,
             text_equal(server->name, server->place.program) ? TEXT("") : server->place.program);
}

static void add_table(const struct fleet *fleet, size_t width, struct buf *out)
{
    AUTO(grid_free) struct grid grid = { .columns = columns, .column_count = ARRAY_SIZE(columns) };

    for (size_t i = 0; i < fleet->server_count; i++)
        add_row(&grid, fleet->servers[i]);
    grid_render(&grid, width, out);
}

static void add_field(struct buf *out, const char *before, struct text text)
{
    if (!text.len)
        return;
    buf_add_string(out, before);
    buf_add_fitted_name(out, text, NAME_WIDTH);
}

static void add_prose(struct buf *out, const char *before, struct text text)
{
    buf_add_string(out, before);
    buf_add_fitted(out, text, PROSE_WIDTH);
    buf_add_char(out, '\n');
}

/* Breaks lines between words if there is a `width`. */
static void add_paragraph(struct buf *out, const char *label, struct text text, size_t width)
{
    AUTO(buf_free) struct buf prose = { 0 }, word = { 0 };
    size_t column = 0;

    buf_add_string(&prose, label);
    buf_add_fitted(&prose, text, PROSE_WIDTH);
    for (char *rest = prose.ptr; rest;) {
        buf_clear(&word);
        size_t taken = buf_add_fitted(&word, text_of(strsep(&rest, " ")), SIZE_MAX);
        bool breaks = column && width && column + 1 + taken > width;
        int gap = column && !breaks ? 1 : FINDING_INDENT;
        buf_printf(out, "%s%*s%s", breaks ? "\n" : "", gap, "", buf_string(&word));
        column = (breaks ? 0 : column) + gap + taken;
    }
    buf_add_char(out, '\n');
}

static void add_findings(const struct fleet_server *server, size_t width, struct buf *out)
{
    const struct grade *grade = &server->worst->grade;

    for (size_t i = 0; i < grade->finding_count; i++) {
        const struct finding *finding = &grade->findings[i];
        if (i == 0 || !text_equal(finding->tool, finding[-1].tool))
            add_prose(out, "\n  ", finding->tool.len ? finding->tool : TEXT("(the server)"));
        buf_printf(out, "    %-7s  %s", report_severity_name(finding->kind->severity),
                   finding->kind->id);
        add_field(out, " at ", finding->pointer);
        buf_add_char(out, '\n');
        add_paragraph(out, "", finding->problem, width);
        add_paragraph(out, "Fix: ", finding->fix, width);
    }
    if (grade->findings_omitted)
        buf_printf(out, "\n  and %zu more\n", grade->findings_omitted);
}

/* Returns whether it left any out. */
static bool add_all_findings(const struct fleet *fleet, const struct report_options *options,
                             struct buf *out)
{
    AUTO(freep)
    const struct fleet_server **first = calloc(fleet->toolsets.count + 1, sizeof(*first));
    bool left_out = false;

    out->failed |= !first;
    for (size_t i = 0; first && i < fleet->server_count; i++) {
        const struct fleet_server *server = fleet->servers[i];
        if (!server->worst || !server->worst->grade.finding_count)
            continue;
        if (!options->findings && !server->place.source) {
            left_out = true;
            continue;
        }
        add_field(out, "\nFindings for ", server->name);
        const struct fleet_server **same = &first[server->worst->index];
        if (*same) {
            add_prose(out, ": as for ", (*same)->name);
            continue;
        }
        *same = server;
        buf_add_char(out, '\n');
        add_findings(server, options->width, out);
    }
    return left_out;
}

static void add_whereabouts(const struct variant *variant, struct buf *out)
{
    const struct replica *replica = variant->replicas;

    for (size_t i = 0; replica && i < LISTED_REPLICAS; i++, replica = replica->next)
        add_field(out, i ? ", " : " on ",
                  replica->source->node.len ? replica->source->node : replica->source->name);
    buf_add_string(out, replica ? ", ..." : "");
}

static void add_variant(const struct variant *variant, unsigned differences, struct buf *out)
{
    const struct traits *traits = &variant->traits;

    buf_printf(out, "\n    %zu", variant->replica_count);
    add_whereabouts(variant, out);
    if (variant_is_graded(variant))
        buf_printf(out, ": %c %u", traits->toolset->grade.letter, traits->toolset->grade.score);
    else
        buf_add_string(out, ": ungraded");
    if (differences & DIFFERS_IN_PROTOCOL)
        add_field(out, "; protocol ", traits->protocol_version);
    if (differences & DIFFERS_IN_IMAGE)
        add_field(out, "; image ", traits->image);
    if (differences & DIFFERS_IN_ENTRY)
        add_field(out, "; entry ", traits->unnamed ? TEXT("(none)") : traits->entry);
    if (differences & DIFFERS_IN_MODE)
        add_field(out, "; mode ", traits->mode);
    if (differences & DIFFERS_IN_TLS)
        buf_add_string(out, traits->tls ? "; TLS" : "; no TLS");
    buf_add_string(out, variant->changes ? "; " : "");
    report_add_counts(variant->changes, out);
}

/* Each of these adds what there is to say of a server under one heading, or nothing. */

static void describe_differences(const struct fleet_server *server, struct buf *out)
{
    const struct variant *variant = server->differences ? server->variants : NULL;

    report_add_differences(server->differences, out);
    for (size_t i = 0; variant && !variant->superseded; variant = variant->next) {
        if (i++ == LISTED_VARIANTS) {
            buf_add_string(out, "\n    and more");
            return;
        }
        add_variant(variant, server->differences, out);
    }
}

static void describe_drift(const struct fleet_server *server, struct buf *out)
{
    report_add_counts(server->calls.drift, out);
}

static void describe_refusals(const struct fleet_server *server, struct buf *out)
{
    report_add_counts(server->calls.rules, out);
}

static void describe_gaps(const struct fleet_server *server, struct buf *out)
{
    report_add_counts(server->calls.not_covered, out);
}

static void describe_ungraded(const struct fleet_server *server, struct buf *out)
{
    for (const struct variant *variant = server->variants; variant; variant = variant->next) {
        if (variant->superseded || variant_is_graded(variant))
            continue;
        buf_add_fitted(out, text_of(variant_why_ungraded(variant)), PROSE_WIDTH);
        if (!server->place.source) {
            buf_printf(out, ", for %zu replica%s", server->ungraded, plural(server->ungraded));
            add_whereabouts(variant, out);
        }
        return;
    }
}

static void add_item(struct buf *out, const char **heading, struct text name,
                     const struct buf *description)
{
    out->failed |= description->failed;
    if (!description->len)
        return;
    if (*heading)
        buf_printf(out, "\n%s\n", MOVE(*heading));
    add_field(out, "  ", name);
    buf_printf(out, ": %s\n", description->ptr);
}

static void add_section(const struct fleet *fleet, const char *heading,
                        void (*describe)(const struct fleet_server *server, struct buf *out),
                        struct buf *out)
{
    AUTO(buf_free) struct buf description = { 0 };

    for (size_t i = 0; i < fleet->server_count; i++) {
        buf_clear(&description);
        describe(fleet->servers[i], &description);
        add_item(out, &heading, fleet->servers[i]->name, &description);
    }
}

static void add_source_sections(const struct fleet *fleet, struct buf *out)
{
    const char *losses = "Lost by agents", *unread = "Not read in full";
    AUTO(buf_free) struct buf description = { 0 };

    for (const struct source *source = fleet->sources; source; source = source->next) {
        buf_clear(&description);
        report_add_counts(source->losses, &description);
        add_item(out, &losses, source->node.len ? source->node : source->name, &description);
    }
    for (const struct source *source = fleet->sources; source; source = source->next) {
        buf_clear(&description);
        buf_add_fitted(&description, source->problem, PROSE_WIDTH);
        add_item(out, &unread, source->name, &description);
    }
}

static void add_summary(const struct fleet *fleet, uint64_t now_ns, struct buf *out)
{
    const struct fleet_summary *summary = &fleet->summary;

    buf_printf(out, "\n%zu server%s", fleet->server_count, plural(fleet->server_count));
    if (fleet->has_inventories)
        buf_printf(out, ", %" PRIu64 " running replica%s, %zu node%s", summary->running,
                   plural(summary->running), summary->nodes, plural(summary->nodes));
    for (size_t i = 0; i < ARRAY_SIZE(summary->by_letter); i++)
        buf_printf(out, "%s %zu %c", i ? "," : ":", summary->by_letter[i], GRADE_LETTERS[i]);
    buf_add_char(out, '\n');
    if (fleet->has_inventories)
        buf_printf(
            out,
            "%zu named by no policy, %zu with drift, %zu whose replicas differ, %zu not fully "
            "covered, %zu ungraded\n%" PRIu64 " refused, %" PRIu64 " more would have been\n",
            summary->unnamed, summary->drifted, summary->differing, summary->uncovered,
            summary->ungraded, summary->refused, summary->would_refuse);
    if (summary->policies > 1)
        buf_printf(out, "the agents have %zu different policies\n", summary->policies);
    if (summary->oldest && summary->oldest->time_ns + STALE_NS < now_ns)
        add_prose(out, "the oldest inventory is from ", summary->oldest->time);
}

void report_as_text(const struct fleet *fleet, const struct report_options *options,
                    struct buf *out)
{
    if (fleet->server_count)
        add_table(fleet, options->width, out);
    else
        buf_add_string(out, "no MCP server seen yet\n");
    bool left_out = add_all_findings(fleet, options, out);
    add_section(fleet, "Replicas that differ", describe_differences, out);
    add_section(fleet, "Drift", describe_drift, out);
    add_section(fleet, "Refusals by rule", describe_refusals, out);
    add_section(fleet, "Not covered", describe_gaps, out);
    add_section(fleet, "Not graded", describe_ungraded, out);
    add_source_sections(fleet, out);
    add_summary(fleet, options->unix_ns, out);
    if (left_out)
        buf_add_string(out, "--findings lists the findings, with their fixes\n");
    if (fleet->bar.score >= 0) {
        report_add_verdict(fleet, out);
        buf_add_char(out, '\n');
    }
}
