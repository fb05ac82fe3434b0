/* docs/audit.md describes this document, and page/report.d.ts types it for the page. */
#include "audit/emit.h"
#include "audit/report.h"
#include "base/clock.h"
#include "base/version.h"

#define FORMAT 1

static void emit_grade(struct buf *out, char letter, unsigned score)
{
    emit_text(out, "grade", (struct text){ &letter, 1 });
    emit_number(out, "score", score);
}

static void emit_counts(struct buf *out, const char *name, const struct count *list)
{
    if (!list)
        return;
    emit_open(out, name, "{");
    for (; list; list = list->next) {
        emit_name(out, list->name);
        emit_number(out, NULL, list->count);
    }
    buf_add_char(out, '}');
}

static void emit_changes(struct buf *out, const char *name, const struct count *list,
                         const char *counted)
{
    if (!list)
        return;
    emit_open(out, name, "[");
    for (; list; list = list->next) {
        emit_open(out, NULL, "{");
        emit_text(out, "tool", list->name);
        emit_known_text(out, "kind", list->kind);
        if (counted)
            emit_number(out, counted, list->count);
        buf_add_char(out, '}');
    }
    buf_add_char(out, ']');
}

static void emit_calls(struct buf *out, const struct calls *calls)
{
    emit_number(out, "allowed", calls->allowed);
    emit_number(out, "refused", calls->refused);
    emit_number(out, "would_refuse", calls->would_refuse);
    emit_counts(out, "not_covered", calls->not_covered);
}

static void emit_replica(struct buf *out, const struct replica *replica)
{
    emit_open(out, NULL, "{");
    emit_number(out, "source", replica->source->index);
    emit_known_text(out, "pod", replica->pod);
    emit_known_number(out, "pid", replica->pid);
    emit_known_text(out, "address", replica->address);
    emit_known_number(out, "ended", replica->ended);
    if (source_is_inventory(replica->source))
        emit_calls(out, &replica->calls);
    emit_changes(out, "drift", replica->calls.drift, NULL);
    buf_add_char(out, '}');
}

static void emit_variant(struct buf *out, const struct variant *variant)
{
    const struct traits *traits = &variant->traits;
    const struct {
        const char *name;
        bool set;
    } flags[] = { { "unnamed", traits->unnamed },
                  { "tls", traits->tls },
                  { "ended", traits->ended },
                  { "superseded", variant->superseded } };

    emit_open(out, NULL, "{");
    if (traits->toolset)
        emit_number(out, "definitions", traits->toolset->index);
    if (!variant_is_graded(variant))
        emit_string(out, "why_ungraded", variant_why_ungraded(variant));
    emit_known_text(out, "protocol_version", traits->protocol_version);
    emit_known_text(out, "image", traits->image);
    emit_known_text(out, "entry", traits->entry);
    emit_known_text(out, "mode", traits->mode);
    for (size_t i = 0; i < ARRAY_SIZE(flags); i++)
        if (flags[i].set)
            emit_flag(out, flags[i].name, true);
    emit_changes(out, "changes", variant->changes, NULL);
    emit_open(out, "replicas", "[");
    for (const struct replica *replica = variant->replicas; replica; replica = replica->next)
        emit_replica(out, replica);
    buf_add_string(out, "]}");
}

static void emit_server(struct buf *out, const struct fleet_server *server)
{
    const struct place *place = &server->place;

    emit_open(out, NULL, "{");
    emit_text(out, "name", server->name);
    emit_known_text(out, "namespace", place->namespace);
    emit_known_text(out, "owner", place->owner);
    emit_known_text(out, "container", place->container);
    emit_known_text(out, "workload", place->program);
    emit_known_text(out, "transport", place->transport);
    if (server->worst) {
        emit_grade(out, server->worst->grade.letter, server->worst->grade.score);
        emit_number(out, "definitions", server->worst->index);
    }
    emit_number(out, "ungraded", server->ungraded);
    if (!place->source) {
        emit_number(out, "running", server->running);
        emit_number(out, "ended", server->ended);
        emit_number(out, "unnamed", server->unnamed);
        emit_calls(out, &server->calls);
        emit_counts(out, "rules", server->calls.rules);
        emit_changes(out, "drift", server->calls.drift, "replicas");
    }
    emit_open(out, "differs", "[");
    for (size_t i = 0; difference_names[i]; i++)
        if (server->differences & 1U << i)
            emit_string(out, NULL, difference_names[i]);
    buf_add_char(out, ']');
    emit_open(out, "variants", "[");
    for (const struct variant *variant = server->variants; variant; variant = variant->next)
        emit_variant(out, variant);
    buf_add_string(out, "]}");
}

static void emit_tool(struct buf *out, const struct tool_list *list, const struct tool_grade *tool)
{
    const struct listed_tool *listed = tool_list_find(list, tool->name);

    emit_open(out, NULL, "{");
    emit_text(out, "name", tool->name);
    emit_grade(out, tool->letter, tool->score);
    if (listed) {
        emit_string(out, "contract_hash", listed->digest.text);
        emit_known_text(out, "description", listed->description);
    }
    buf_add_char(out, '}');
}

static void emit_finding(struct buf *out, const struct finding *finding)
{
    emit_open(out, NULL, "{");
    emit_string(out, "id", finding->kind->id);
    emit_string(out, "severity", report_severity_name(finding->kind->severity));
    emit_known_text(out, "tool", finding->tool);
    emit_known_text(out, "pointer", finding->pointer);
    emit_text(out, "problem", finding->problem);
    emit_text(out, "fix", finding->fix);
    buf_add_char(out, '}');
}

static void emit_toolset(struct buf *out, const struct toolset *set)
{
    const struct grade *grade = &set->grade;

    emit_open(out, NULL, "{");
    emit_string(out, "hash", set->list->digest.text);
    emit_known_text(out, "protocol_version", set->protocol_version);
    if (!set->failure)
        emit_grade(out, grade->letter, grade->score);
    emit_open(out, "tools", "[");
    for (size_t i = 0; i < grade->tool_count; i++)
        emit_tool(out, set->list, &grade->tools[i]);
    buf_add_char(out, ']');
    emit_open(out, "findings", "[");
    for (size_t i = 0; i < grade->finding_count; i++)
        emit_finding(out, &grade->findings[i]);
    buf_add_char(out, ']');
    emit_number(out, "findings_omitted", grade->findings_omitted);
    buf_add_char(out, '}');
}

static void emit_source(struct buf *out, const struct source *source)
{
    static const char *const kinds[] = {
        [SOURCE_TOOLS_FILE] = "tools",         [SOURCE_COMMAND] = "command", [SOURCE_URL] = "url",
        [SOURCE_INVENTORY_FILE] = "inventory", [SOURCE_AGENT] = "agent",     [SOURCE_GATE] = "gate",
    };

    emit_open(out, NULL, "{");
    emit_string(out, "kind", kinds[source->kind]);
    emit_text(out, "name", source->name);
    emit_string(out, "status", !source->read ? "failed" : source->problem.len ? "partial" : "read");
    emit_known_text(out, "problem", source->problem);
    emit_known_text(out, "node", source->node);
    emit_known_text(out, "time", source->time);
    emit_known_text(out, "version", source->version);
    emit_known_text(out, "policy_hash", source->policy_hash);
    emit_counts(out, "losses", source->losses);
    emit_number(out, "replicas", source->replica_count);
    buf_add_char(out, '}');
}

static void emit_summary(struct buf *out, const struct fleet *fleet)
{
    const struct fleet_summary *summary = &fleet->summary;

    emit_open(out, "summary", "{");
    emit_number(out, "servers", fleet->server_count);
    emit_open(out, "grades", "{");
    for (size_t i = 0; i < ARRAY_SIZE(summary->by_letter); i++)
        emit_number(out, (const char[]){ GRADE_LETTERS[i], '\0' }, summary->by_letter[i]);
    buf_add_char(out, '}');
    emit_number(out, "ungraded", summary->ungraded);
    emit_number(out, "unnamed", summary->unnamed);
    emit_number(out, "drifted", summary->drifted);
    emit_number(out, "differing", summary->differing);
    emit_number(out, "not_covered", summary->uncovered);
    emit_number(out, "running", summary->running);
    emit_number(out, "ended", summary->ended);
    emit_number(out, "refused", summary->refused);
    emit_number(out, "would_refuse", summary->would_refuse);
    emit_number(out, "nodes", summary->nodes);
    emit_number(out, "policies", summary->policies);
    emit_number(out, "sources_incomplete", summary->sources_incomplete);
    buf_add_char(out, '}');
}

static void emit_verdict(struct buf *out, const struct fleet *fleet)
{
    AUTO(buf_free) struct buf reason = { 0 };

    report_add_verdict(fleet, &reason);
    emit_open(out, "verdict", "{");
    emit_flag(out, "passed", fleet->summary.passed);
    emit_number(out, "fail_under", fleet->bar.score);
    emit_number(out, "below", fleet->summary.below);
    emit_text(out, "reason", buf_text(&reason));
    buf_add_char(out, '}');
}

static void emit_kinds(struct buf *out)
{
    emit_open(out, "finding_kinds", "[");
    for (const struct finding_kind *kind = finding_kinds; kind->id; kind++) {
        emit_open(out, NULL, "{");
        emit_string(out, "id", kind->id);
        emit_string(out, "severity", report_severity_name(kind->severity));
        emit_string(out, "summary", kind->summary);
        emit_string(out, "rationale", kind->rationale);
        buf_add_char(out, '}');
    }
    buf_add_char(out, ']');
}

void report_as_json(const struct fleet *fleet, const struct report_options *options,
                    struct buf *out)
{
    time_t seconds = (time_t)(options->unix_ns / NS_PER_S);
    char when[32];
    struct tm utc;

    strftime(when, sizeof(when), "%FT%TZ", gmtime_r(&seconds, &utc));
    emit_open(out, NULL, "{");
    emit_number(out, "format", FORMAT);
    emit_string(out, "kind", "callgate-audit");
    emit_string(out, "version", CALLGATE_VERSION);
    emit_string(out, "time", when);
    emit_summary(out, fleet);
    if (fleet->bar.score >= 0)
        emit_verdict(out, fleet);
    emit_open(out, "sources", "[");
    for (const struct source *source = fleet->sources; source; source = source->next)
        emit_source(out, source);
    buf_add_char(out, ']');
    emit_open(out, "servers", "[");
    for (size_t i = 0; i < fleet->server_count; i++)
        emit_server(out, fleet->servers[i]);
    buf_add_char(out, ']');
    emit_open(out, "definitions", "[");
    for (size_t i = 0; i < fleet->toolsets.count; i++)
        emit_toolset(out, fleet->toolsets.all[i]);
    buf_add_char(out, ']');
    emit_kinds(out);
    buf_add_string(out, "}\n");
}
