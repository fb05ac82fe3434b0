#include "export/entry.h"

#include "base/clock.h"
#include "base/macro.h"
#include "export/trace.h"

static void set_placement(struct entry *entry, const struct placement *placement)
{
    entry->texts[ENTRY_CONTAINER] = text_of(placement->container);
    entry->texts[ENTRY_CONTAINER_ID] = text_of(placement->container_id);
    entry->texts[ENTRY_IMAGE] = text_of(placement->image);
    entry->texts[ENTRY_POD] = text_of(placement->pod);
    entry->texts[ENTRY_POD_UID] = text_of(placement->pod_uid);
    entry->texts[ENTRY_NAMESPACE] = text_of(placement->namespace);
    entry->texts[ENTRY_OWNER_KIND] = text_of(placement->owner_kind);
    entry->texts[ENTRY_OWNER] = text_of(placement->owner);
}

struct text entry_owner(const struct entry *entry, char room[POD_OWNER_SIZE])
{
    if (entry->texts[ENTRY_OWNER].len == 0)
        return (struct text){ 0 };
    snprintf(room, POD_OWNER_SIZE, "%.*s/%.*s", TEXT_ARGS(entry->texts[ENTRY_OWNER_KIND]),
             TEXT_ARGS(entry->texts[ENTRY_OWNER]));
    return text_of(room);
}

static void set_source(struct entry *entry, const struct report_source *source)
{
    entry->facts.pid = source->pid;
    entry->texts[ENTRY_SERVER] = text_of(source->server);
    entry->texts[ENTRY_WORKLOAD] = text_of(source->workload);
    entry->texts[ENTRY_TRANSPORT] = text_of(source->transport);
    entry->texts[ENTRY_CALLER] = text_of(source->caller);
    entry->texts[ENTRY_EXE] = text_of(source->exe);
    entry->texts[ENTRY_HTTP_VERSION] = text_of(source->http_version);
    entry->texts[ENTRY_SESSION] = text_of(source->session);
    entry->facts.over_http = source->peer || source->http_version;
    entry->facts.caller_verified = source->caller_verified;
    if (source->peer)
        entry->facts.peer = *source->peer;
    if (source->placement)
        set_placement(entry, source->placement);
}

struct entry entry_of_decision(const struct decision_report *report, struct trace_context trace)
{
    const struct decision *decision = report->decision;
    uint64_t end_ns = report->end_unix_ns ? report->end_unix_ns : unix_ns();
    /* The wall clock can step back between the two readings. */
    bool start_known = report->start_unix_ns && report->start_unix_ns <= end_ns;
    struct entry entry = {
        .facts = {
            .start_unix_ns = start_known ? report->start_unix_ns : end_ns,
            .end_unix_ns = end_ns,
            .policy_line = decision->policy_line,
            .retry_after_ms = decision->retry_after_ms,
            .trace = trace,
            .output = decision->output,
            .verdict = decision->verdict,
            .enforced = decision->enforced,
            .excused = decision->excused,
            .server_may_exit = report->server_may_exit,
            .captured_too_much = decision->captured.len > ENTRY_CAPTURED_MAX,
        },
        .texts = {
            [ENTRY_RULE] = text_of(decision->rule),
            [ENTRY_POINTER] = decision->pointer,
            [ENTRY_REASON] = decision->reason,
            [ENTRY_METHOD] = decision->method,
            [ENTRY_TOOL] = decision->tool,
            [ENTRY_PROMPT] = decision->prompt,
            [ENTRY_PROTOCOL_VERSION] = decision->protocol_version,
            [ENTRY_CONTRACT_HASH] = decision->contract_hash,
            [ENTRY_PRESET] = text_of(decision->preset),
            [ENTRY_APPROVAL_ID] = decision->approval_id,
            [ENTRY_PREVIEW_ID] = decision->preview_id,
            [ENTRY_PROPOSAL_ID] = decision->proposal_id,
            [ENTRY_OTHER_RULES] = decision->other_rules,
        },
    };

    /* None of these would still be valid once clipped. */
    if (!entry.facts.captured_too_much)
        entry.texts[ENTRY_CAPTURED] = decision->captured;
    if (decision->kinds.len <= ENTRY_TEXT_MAX)
        entry.texts[ENTRY_KINDS] = decision->kinds;
    if (decision->id.len <= ENTRY_TEXT_MAX)
        entry.texts[ENTRY_ID] = decision->id;
    if (trace_has_parent(&trace) && trace_state_is_usable(decision->tracestate))
        entry.texts[ENTRY_TRACESTATE] = decision->tracestate;
    set_source(&entry, &report->source);
    return entry;
}

_Static_assert(REPORT_MAX_LINKS * sizeof(struct trace_context) <= ENTRY_TEXT_MAX,
               "links would be clipped");

struct entry entry_of_effect(const struct effect_report *report, struct trace_context trace)
{
    size_t links = report->call_count > 1 ? MIN(report->call_count, REPORT_MAX_LINKS) : 0;
    struct entry entry = {
        .facts = {
            .start_unix_ns = report->unix_ns,
            .end_unix_ns = report->unix_ns,
            .policy_line = report->policy_line,
            .trace = trace,
            .effect = { report->pid, report->call_count, report->port, report->is_datagram },
            .verdict = report->rule ? VERDICT_DENY : VERDICT_ALLOW,
            .enforced = report->enforced,
        },
        .texts = {
            [ENTRY_EVENT] = TEXT("effect"),
            [ENTRY_KIND] = text_of(report->kind),
            [ENTRY_RULE] = text_of(report->rule),
            [ENTRY_REASON] = text_of(report->reason),
            [ENTRY_TOOL] = report->tool,
            [ENTRY_TARGET] = report->target,
            [ENTRY_LINKS] = { (const char *)report->calls, links * sizeof(*report->calls) },
        },
    };

    if (report->id.len <= ENTRY_TEXT_MAX)
        entry.texts[ENTRY_ID] = report->id;
    set_source(&entry, &report->source);
    return entry;
}

bool entry_link(const struct entry *entry, size_t index, struct trace_context *ret)
{
    struct text links = entry->texts[ENTRY_LINKS];

    if (index >= links.len / sizeof(*ret))
        return false;
    memcpy(ret, links.ptr + index * sizeof(*ret), sizeof(*ret));
    return true;
}

struct entry entry_of_event(const struct event_report *report)
{
    struct entry entry = {
        .facts = { .end_unix_ns = unix_ns(), .count = report->count },
        .texts = {
            [ENTRY_EVENT] = text_of(report->event),
            [ENTRY_KIND] = text_of(report->kind),
            [ENTRY_REASON] = text_of(report->reason),
            [ENTRY_TOOL] = report->tool,
            [ENTRY_CONTRACT_HASH] = report->contract_hash,
        },
    };

    set_source(&entry, &report->source);
    return entry;
}

_Static_assert(sizeof(struct entry_facts) <= UINT8_MAX, "entry_facts.packed_len is too narrow");

static uint8_t packed_len_of(const struct entry_facts *facts)
{
    size_t len = sizeof(*facts);

    while (len > offsetof(struct entry_facts, peer) && ((const char *)facts)[len - 1] == 0)
        len--;
    return (uint8_t)len;
}

struct text entry_pack(const struct entry *entry, struct entry_storage *storage)
{
    struct entry_facts facts = entry->facts;

    facts.present = 0;
    facts.packed_len = packed_len_of(&facts);
    char *at = storage->bytes + facts.packed_len;
    for (size_t i = 0; i < ENTRY_TEXT_COUNT; i++) {
        struct text text =
            text_clip(entry->texts[i], i == ENTRY_CAPTURED ? ENTRY_CAPTURED_MAX : ENTRY_TEXT_MAX);
        if (text.len == 0)
            continue;
        facts.present |= UINT64_C(1) << i;
        at = mempcpy(at, &(uint16_t){ text.len }, sizeof(uint16_t));
        at = mempcpy(at, text.ptr, text.len);
    }
    memcpy(storage->bytes, &facts, facts.packed_len);
    return (struct text){ storage->bytes, at - storage->bytes };
}

struct entry entry_unpack(struct text packed)
{
    struct entry entry = { 0 };
    uint8_t facts_len = packed.ptr[offsetof(struct entry_facts, packed_len)];
    const char *at = packed.ptr + facts_len;

    memcpy(&entry.facts, packed.ptr, facts_len);
    for (size_t i = 0; i < ENTRY_TEXT_COUNT; i++) {
        uint16_t len = 0;
        if (entry.facts.present & UINT64_C(1) << i) {
            memcpy(&len, at, sizeof(len));
            at += sizeof(len);
        }
        entry.texts[i] = (struct text){ at, len };
        at += len;
    }
    return entry;
}
