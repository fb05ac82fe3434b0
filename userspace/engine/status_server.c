#include "engine/status_server.h"

#include <inttypes.h>

#include "base/clock.h"
#include "detect/secrets.h"

void status_add_text(struct buf *out, const char *name, struct text value)
{
    if (value.len == 0)
        return;
    buf_printf(out, ",\"%s\":", name);
    buf_add_json_string(out, value);
}

void status_add_count(struct buf *out, const char *name, uint64_t count)
{
    buf_printf(out, ",\"%s\":%" PRIu64, name, count);
}

void status_add_flag(struct buf *out, const char *name, bool value)
{
    buf_printf(out, ",\"%s\":%s", name, value ? "true" : "false");
}

void status_add_time(struct buf *out, const char *name, uint64_t time_unix_ns)
{
    time_t seconds = (time_t)(time_unix_ns / NS_PER_S);
    char text[sizeof("2026-01-02T03:04:05Z")];
    struct tm utc;

    if (gmtime_r(&seconds, &utc))
        status_add_text(out, name,
                        (struct text){ text, strftime(text, sizeof(text), "%FT%TZ", &utc) });
}

static struct text up_to_any(struct text text, const char *stops)
{
    size_t len = 0;

    while (len < text.len && !strchr(stops, text.ptr[len]))
        len++;
    return (struct text){ text.ptr, len };
}

void status_add_scrubbed(struct buf *out, struct text workload)
{
    AUTO(buf_free) struct buf kept = { 0 };
    const char *scheme_end = workload.len ? memmem(workload.ptr, workload.len, "://", 3) : NULL;

    if (scheme_end) {
        struct text rest = text_skip(workload, scheme_end + 3 - workload.ptr);
        const char *at = memrchr(rest.ptr, '@', up_to_any(rest, "/").len);
        buf_add(&kept, workload.ptr, workload.len - rest.len);
        workload = text_skip(rest, at ? at + 1 - rest.ptr : 0);
    }
    buf_add_text(&kept, workload);
    /* What follows one of these is a value, a query or code. */
    secrets_add_masked(out, up_to_any(buf_text(&kept), "=?#'\"`(;"));
}

static void add_identity(struct buf *out, enum document document,
                         const struct roster_server *server)
{
    AUTO(buf_free) struct buf scrubbed = { 0 };
    const struct placement *place = server->source.placement;
    struct text workload = text_of(server->source.workload);
    char owner[POD_OWNER_SIZE];

    if (document == DOCUMENT_INVENTORY) {
        status_add_scrubbed(&scrubbed, workload);
        workload = buf_text(&scrubbed);
    }
    status_add_text(out, "server", text_of(server->source.server));
    status_add_flag(out, "named", server->named);
    status_add_text(out, "workload", workload);
    status_add_text(out, "mode", text_of(server->enforces ? "enforce" : "audit"));
    status_add_text(out, "transport", text_of(server->source.transport));
    status_add_text(out, "address", text_of(server->address));
    if (server->tls)
        status_add_flag(out, "tls", true);
    if (server->ended) {
        status_add_count(out, "ended", server->ended);
        status_add_time(out, "ended_at", server->ended_unix_ns);
    }
    if (!place)
        return;
    placement_format_owner(place, owner);
    status_add_text(out, "container", text_of(place->container));
    status_add_text(out, "container_id", text_of(place->container_id));
    status_add_text(out, "image", text_of(place->image));
    status_add_text(out, "pod", text_of(place->pod));
    status_add_text(out, "namespace", text_of(place->namespace));
    status_add_text(out, "owner", text_of(owner));
}

static void add_tools(struct buf *out, enum document document, const struct roster_server *server)
{
    const struct showing *showing = &server->standing->showing;

    status_add_text(out, "protocol_version", server->protocol_version);
    if (server->edition)
        status_add_count(out, "tools", server->edition->count);
    if (server->edition && document == DOCUMENT_INVENTORY)
        status_add_text(out, "definitions", text_of(server->edition->key.text));
    if (server->grade) {
        status_add_text(out, "grade", (struct text){ &server->grade, 1 });
        status_add_count(out, "score", edition_score(server->edition));
    }
    if (server->edition || server->drift_count)
        buf_printf(out, ",\"drift\":[%s]",
                   showing->drift.failed ? "" : buf_string(&showing->drift));
    if (server->drift_count > SHOWING_DRIFT)
        status_add_count(out, "drift_omitted", server->drift_count - SHOWING_DRIFT);
}

/* The refusals under one rule; 0 unless this is its first charge. */
static uint64_t count_under_rule(const struct standing *standing, size_t index)
{
    uint64_t count = 0;

    for (size_t i = 0; i < standing->charge_count; i++) {
        const struct charge *charge = &standing->charges[i];
        if (strcmp(charge->rule, standing->charges[index].rule) != 0)
            continue;
        if (i < index)
            return 0;
        count += charge->refused + charge->would_refuse;
    }
    return count;
}

static void add_counts(struct buf *out, const struct standing *standing)
{
    status_add_count(out, "allowed", standing->allowed);
    status_add_count(out, "refused", standing->refused);
    status_add_count(out, "would_refuse", standing->would_refuse);
    buf_add_string(out, ",\"rules\":{");
    for (size_t i = 0; i < standing->charge_count; i++) {
        uint64_t count = count_under_rule(standing, i);
        if (count)
            buf_printf(out, "%s\"%s\":%" PRIu64, i ? "," : "", standing->charges[i].rule, count);
    }
    buf_add_string(out, "},\"not_covered\":{");
    for (size_t i = 0; i < STANDING_GAPS && standing->gaps[i].kind; i++)
        buf_printf(out, "%s\"%s\":%" PRIu64, i ? "," : "", standing->gaps[i].kind,
                   standing->gaps[i].count);
    buf_add_char(out, '}');
}

static void add_charges(struct buf *out, const struct standing *standing)
{
    buf_add_string(out, ",\"charges\":[");
    for (size_t i = 0; i < standing->charge_count; i++) {
        const struct charge *charge = &standing->charges[i];
        buf_printf(out, "%s{\"rule\":\"%s\"", i ? "," : "", charge->rule);
        status_add_text(out, "tool", charge_tool(charge));
        status_add_count(out, "open", charge->open);
        status_add_count(out, "earlier", charge->earlier);
        status_add_text(out, "preset", text_of(charge->preset));
        if (charge->policy_line)
            status_add_count(out, "policy_line", charge->policy_line);
        status_add_time(out, "last", charge->last_unix_ns);
        buf_add_char(out, '}');
    }
    buf_add_char(out, ']');
}

static void add_findings(struct buf *out, const struct roster_server *server)
{
    const struct standing *standing = server->standing;

    status_add_flag(out, "proven", server->proven);
    status_add_flag(out, "has_contracts", server->has_contracts);
    status_add_flag(out, "drift_is_refused", standing->showing.drift_is_refused);
    status_add_flag(out, "reloaded_since", server->reloaded_since);
    status_add_count(out, "unchecked", standing->unchecked);
    status_add_count(out, "holds", standing->holds);
    status_add_count(out, "held_ns", standing->held_ns);
    add_charges(out, standing);
}

void status_add_server(struct buf *out, enum document document, const struct roster_server *server)
{
    buf_printf(out, "{\"pid\":%d", server->source.pid);
    add_identity(out, document, server);
    add_tools(out, document, server);
    add_counts(out, server->standing);
    if (document == DOCUMENT_SURVEY)
        add_findings(out, server);
    buf_add_char(out, '}');
}
