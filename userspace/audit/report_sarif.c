/* SARIF 2.1.0. A finding in a file has its line there. One in definitions that running servers
 * publish is one result, however many they are, with the servers as logical locations. */
#include <ctype.h>

#include "audit/emit.h"
#include "audit/locate.h"
#include "audit/report.h"
#include "base/grid.h"
#include "base/version.h"

#define SCHEMA "https://json.schemastore.org/sarif-2.1.0.json"
#define LISTED_SERVERS 10
#define MESSAGE_WIDTH 4000

enum fleet_rule {
    RULE_UNGRADED,
    RULE_UNNAMED,
    RULE_DRIFT,
    RULE_DIFFERS,
    RULE_NOT_COVERED,
};

static const struct finding_kind fleet_rules[] = {
    [RULE_UNGRADED] = { "fleet.ungraded", SEVERITY_WARNING, "A server has no grade",
                        "Its tools are not known, or cannot be graded. An agent learns them when a "
                        "client next lists them." },
    [RULE_UNNAMED] = { "fleet.unnamed", SEVERITY_WARNING, "No policy entry matches a server",
                       "It was found by its traffic, and is only audited. Add an entry whose "
                       "`match` covers it." },
    [RULE_DRIFT] = { "fleet.drift", SEVERITY_ERROR, "A server's tools are not those accepted",
                     "A definition that changes can change what a model does. Review it with "
                     "`callgate pin`." },
    [RULE_DIFFERS] = { "fleet.replicas_differ", SEVERITY_NOTE, "A server's replicas differ",
                       "Outside a rollout, the replicas of a workload should have the same tools, "
                       "image and policy." },
    [RULE_NOT_COVERED] = { "fleet.not_covered", SEVERITY_WARNING,
                           "Some of a server's traffic is not judged",
                           "The agent cannot read or hold it, so no rule applies to it." },
    { 0 },
};

/* The servers that publish one set of definitions, files aside. */
struct publishers {
    const struct fleet_server *listed[LISTED_SERVERS], *last;
    size_t count;
};

static void emit_note(struct buf *out, const char *name, const char *text)
{
    emit_open(out, name, "{");
    emit_string(out, "text", text);
    buf_add_char(out, '}');
}

/* In a message, braces are placeholders and [text](target) is a link. */
static void emit_message(struct buf *out, const struct buf *message)
{
    AUTO(buf_free) struct buf visible = { 0 }, inert = { 0 };

    buf_add_fitted(&visible, buf_text(message), MESSAGE_WIDTH);
    for (const char *at = buf_string(&visible); *at; at++) {
        buf_add_char(&inert, *at);
        if (*at == '{' || *at == '}')
            buf_add_char(&inert, *at);
        else if (at[0] == ']' && at[1] == '(')
            buf_add_char(&inert, ' ');
    }
    emit_note(out, "message", buf_string(&inert));
    out->failed |= message->failed || visible.failed || inert.failed;
}

static void emit_rules(struct buf *out, const struct finding_kind *kind)
{
    for (; kind->id; kind++) {
        emit_open(out, NULL, "{");
        emit_string(out, "id", kind->id);
        emit_note(out, "shortDescription", kind->summary);
        emit_note(out, "fullDescription", kind->rationale);
        emit_note(out, "help", kind->rationale);
        emit_open(out, "defaultConfiguration", "{");
        emit_string(out, "level", report_severity_name(kind->severity));
        buf_add_string(out, "}}");
    }
}

static void emit_physical_location(struct buf *out, struct text path, size_t line)
{
    AUTO(buf_free) struct buf uri = { 0 };

    while (text_starts_with(path, TEXT("./")))
        path = text_skip(path, 2);
    buf_add_string(&uri, text_starts_with(path, TEXT("/")) ? "file://" : "");
    for (size_t i = 0; i < path.len; i++) {
        uint8_t byte = path.ptr[i];
        buf_printf(&uri, isalnum(byte) || strchr("/-._~", byte) ? "%c" : "%%%02X", byte);
    }
    emit_open(out, "physicalLocation", "{");
    emit_open(out, "artifactLocation", "{");
    emit_text(out, "uri", buf_text(&uri));
    buf_add_char(out, '}');
    emit_open(out, "region", "{");
    emit_number(out, "startLine", line);
    buf_add_string(out, "}}");
}

static bool is_file(const struct fleet_server *server)
{
    return server->place.source && server->place.source->kind == SOURCE_TOOLS_FILE;
}

static void emit_location(struct buf *out, const struct fleet_server *server, struct text tool,
                          size_t line)
{
    AUTO(buf_free) struct buf qualified = { 0 };

    buf_add_text(&qualified, server->name);
    buf_add_string(&qualified, tool.len ? "::" : "");
    buf_add_text(&qualified, tool);
    emit_open(out, NULL, "{");
    if (is_file(server))
        emit_physical_location(out, server->place.source->name, line);
    emit_open(out, "logicalLocations", "[{");
    emit_text(out, "name", tool.len ? tool : server->name);
    emit_text(out, "fullyQualifiedName", buf_text(&qualified));
    emit_string(out, "kind", tool.len ? "function" : "module");
    buf_add_string(out, "}]}");
}

/* The fingerprint lets a viewer follow a result from run to run while its line moves. */
static void emit_result(struct buf *out, const struct finding *finding, const struct buf *message,
                        const struct publishers *servers, size_t line)
{
    AUTO(buf_free) struct buf identity = { 0 };
    const struct place *place = &servers->listed[0]->place;
    const struct text parts[] = { text_of(finding->kind->id),
                                  servers->listed[0]->name,
                                  place->container,
                                  place->program,
                                  finding->tool,
                                  finding->pointer };
    struct digest digest = { 0 };

    for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
        buf_add_json_string(&identity, parts[i]);
    out->failed |= identity.failed || digest_of(buf_text(&identity), &digest) < 0;

    emit_open(out, NULL, "{");
    emit_string(out, "ruleId", finding->kind->id);
    emit_string(out, "level", report_severity_name(finding->kind->severity));
    emit_message(out, message);
    emit_open(out, "locations", "[");
    for (size_t i = 0; i < MIN(servers->count, LISTED_SERVERS); i++)
        emit_location(out, servers->listed[i], finding->tool, line);
    buf_add_char(out, ']');
    emit_open(out, "partialFingerprints", "{");
    emit_string(out, "callgateFinding/v1", digest.text);
    buf_add_char(out, '}');
    emit_open(out, "properties", "{");
    emit_number(out, "servers", servers->count);
    emit_known_text(out, "pointer", finding->pointer);
    buf_add_string(out, "}}");
}

static void add_sentence(struct buf *message, const char *before, struct text text)
{
    buf_add_string(message, before);
    buf_add_text(message, text);
    buf_add_string(message, text.len && text.ptr[text.len - 1] == '.' ? "" : ".");
}

static void emit_findings(struct buf *out, const struct grade *grade,
                          const struct publishers *servers, const struct locator *locator)
{
    AUTO(buf_free) struct buf message = { 0 };

    for (size_t i = 0; i < grade->finding_count; i++) {
        const struct finding *finding = &grade->findings[i];
        buf_clear(&message);
        buf_add_text(&message, finding->tool);
        add_sentence(&message, finding->tool.len ? ": " : "", finding->problem);
        add_sentence(&message, " Fix: ", finding->fix);
        emit_result(out, finding, &message, servers, locator ? locator_line(locator, finding) : 1);
    }
}

static void emit_file_findings(struct buf *out, const struct fleet_server *server)
{
    AUTO(locator_free) struct locator locator = { 0 };

    if (locator_init(&locator, server->place.source->content) < 0)
        out->failed = true;
    else
        emit_findings(out, &server->worst->grade,
                      &(struct publishers){ .listed = { server }, .count = 1 }, &locator);
}

static void describe(const struct fleet_server *server, enum fleet_rule rule, struct buf *out)
{
    switch (rule) {
    case RULE_UNGRADED:
        if (server->ungraded)
            buf_printf(out, "no grade for %zu replica%s", server->ungraded,
                       plural(server->ungraded));
        break;
    case RULE_UNNAMED:
        if (server->unnamed)
            buf_printf(out, "no policy entry matches %zu replica%s", server->unnamed,
                       plural(server->unnamed));
        break;
    case RULE_DRIFT:
        buf_add_string(out, server->calls.drift ? "drift in " : "");
        report_add_counts(server->calls.drift, out);
        break;
    case RULE_DIFFERS:
        buf_add_string(out, server->differences ? "replicas differ in " : "");
        report_add_differences(server->differences, out);
        break;
    case RULE_NOT_COVERED:
        buf_add_string(out, server->calls.not_covered ? "not covered: " : "");
        report_add_counts(server->calls.not_covered, out);
        break;
    }
}

static void emit_fleet_results(struct buf *out, const struct fleet_server *server)
{
    for (enum fleet_rule rule = 0; fleet_rules[rule].id; rule++) {
        AUTO(buf_free) struct buf description = { 0 }, message = { 0 };
        describe(server, rule, &description);
        if (!description.len)
            continue;
        buf_add_text(&message, server->name);
        add_sentence(&message, ": ", buf_text(&description));
        emit_result(out, &(struct finding){ .kind = &fleet_rules[rule] }, &message,
                    &(struct publishers){ .listed = { server }, .count = 1 }, 1);
    }
}

static void note_publisher(struct publishers *by_toolset, const struct fleet_server *server)
{
    for (const struct variant *variant = server->variants; variant; variant = variant->next) {
        if (variant->superseded || !variant_is_graded(variant))
            continue;
        struct publishers *servers = &by_toolset[variant->traits.toolset->index];
        if (servers->last == server)
            continue;
        if (servers->count < LISTED_SERVERS)
            servers->listed[servers->count] = server;
        servers->last = server;
        servers->count++;
    }
}

static void emit_results(struct buf *out, const struct fleet *fleet)
{
    AUTO(freep)
    struct publishers *by_toolset = calloc(fleet->toolsets.count + 1, sizeof(*by_toolset));

    if (!by_toolset) {
        out->failed = true;
        return;
    }
    for (size_t i = 0; i < fleet->server_count; i++) {
        const struct fleet_server *server = fleet->servers[i];
        emit_fleet_results(out, server);
        if (is_file(server) && server->worst)
            emit_file_findings(out, server);
        else
            note_publisher(by_toolset, server);
    }
    for (size_t i = 0; i < fleet->toolsets.count; i++)
        if (by_toolset[i].count)
            emit_findings(out, &fleet->toolsets.all[i]->grade, &by_toolset[i], NULL);
}

static void emit_notification(struct buf *out, const char *level, const struct buf *message)
{
    emit_open(out, NULL, "{");
    emit_string(out, "level", level);
    emit_message(out, message);
    buf_add_char(out, '}');
}

static void emit_invocation(struct buf *out, const struct fleet *fleet)
{
    AUTO(buf_free) struct buf message = { 0 };
    size_t omitted = 0;

    emit_open(out, "invocations", "[{");
    emit_flag(out, "executionSuccessful", !fleet->summary.sources_incomplete);
    emit_open(out, "toolExecutionNotifications", "[");
    for (const struct source *source = fleet->sources; source; source = source->next) {
        if (!source->problem.len)
            continue;
        buf_add_text(&message, source->name);
        add_sentence(&message, ": ", source->problem);
        emit_notification(out, "error", &message);
        buf_clear(&message);
    }
    for (size_t i = 0; i < fleet->toolsets.count; i++)
        omitted += fleet->toolsets.all[i]->grade.findings_omitted;
    if (omitted) {
        buf_printf(&message, "Findings that count in the grades but are not listed: %zu.", omitted);
        emit_notification(out, "warning", &message);
    }
    buf_add_string(out, "]}]");
}

static void emit_grades(struct buf *out, const struct fleet *fleet)
{
    emit_open(out, "properties", "{");
    emit_open(out, "grades", "[");
    for (size_t i = 0; i < fleet->server_count; i++) {
        const struct fleet_server *server = fleet->servers[i];
        emit_open(out, NULL, "{");
        emit_text(out, "server", server->name);
        if (server->worst) {
            emit_text(out, "grade", (struct text){ &server->worst->grade.letter, 1 });
            emit_number(out, "score", server->worst->grade.score);
        }
        buf_add_char(out, '}');
    }
    buf_add_string(out, "]}");
}

void report_as_sarif(const struct fleet *fleet, UNUSED const struct report_options *options,
                     struct buf *out)
{
    emit_open(out, NULL, "{");
    emit_string(out, "$schema", SCHEMA);
    emit_string(out, "version", "2.1.0");
    emit_open(out, "runs", "[{");
    emit_open(out, "tool", "{");
    emit_open(out, "driver", "{");
    emit_string(out, "name", "callgate");
    emit_string(out, "semanticVersion", CALLGATE_VERSION);
    emit_open(out, "rules", "[");
    emit_rules(out, finding_kinds);
    emit_rules(out, fleet_rules);
    buf_add_string(out, "]}}");
    emit_invocation(out, fleet);
    emit_open(out, "results", "[");
    emit_results(out, fleet);
    buf_add_char(out, ']');
    emit_grades(out, fleet);
    buf_add_string(out, "}]}\n");
}
