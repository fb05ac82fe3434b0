#include "export/span.h"

#include "export/trace.h"
#include "otlp/message.h"
#include "json/json.h"

/* Field numbers of opentelemetry-proto, named for message and field. */
enum {
    SPAN_TRACE_ID = 1,
    SPAN_SPAN_ID = 2,
    SPAN_TRACE_STATE = 3,
    SPAN_PARENT_SPAN_ID = 4,
    SPAN_NAME = 5,
    SPAN_KIND = 6,
    SPAN_START_TIME = 7,
    SPAN_END_TIME = 8,
    SPAN_ATTRIBUTES = 9,
    SPAN_LINKS = 13,
    SPAN_DROPPED_LINKS = 14,
    SPAN_STATUS = 15,
    SPAN_FLAGS = 16,
    LINK_TRACE_ID = 1,
    LINK_SPAN_ID = 2,
    STATUS_MESSAGE = 2,
    STATUS_CODE = 3,
};

#define KIND_INTERNAL 1
#define KIND_SERVER 2
#define STATUS_CODE_ERROR 2
#define FLAG_REMOTENESS_KNOWN 0x100
#define FLAG_PARENT_REMOTE 0x200

/* What the conventions put where a required value is not known. */
#define OTHER TEXT("_OTHER")

struct encoder {
    struct buf *out;
    struct buf scratch;
    struct json_doc id;
};

static void add_text(struct buf *out, const char *key, struct text text)
{
    if (text.len)
        otlp_add_string_attribute(out, SPAN_ATTRIBUTES, text_of(key), text);
}

static void add_scalar(struct buf *out, const char *key, unsigned type, uint64_t number)
{
    otlp_add_scalar_attribute(out, SPAN_ATTRIBUTES, text_of(key), type, number);
}

static struct text or_other(struct text text)
{
    return text.len ? text : OTHER;
}

static bool is_tool_call(const struct entry *entry)
{
    return text_is(entry->texts[ENTRY_METHOD], "tools/call");
}

/* Its parent, if it has one, is a span of ours. */
static bool is_within_call(const struct entry *entry)
{
    return entry->facts.output.from_server || entry_is_effect(entry);
}

static void add_identity(struct buf *out, const struct entry *entry)
{
    const struct trace_context *trace = &entry->facts.trace;
    uint32_t flags = trace->flags | FLAG_REMOTENESS_KNOWN;

    proto_add_bytes(out, SPAN_TRACE_ID, trace->trace_id, sizeof(trace->trace_id));
    proto_add_bytes(out, SPAN_SPAN_ID, trace->span_id, sizeof(trace->span_id));
    if (entry->texts[ENTRY_TRACESTATE].len)
        proto_add_string(out, SPAN_TRACE_STATE, entry->texts[ENTRY_TRACESTATE]);
    if (trace_has_parent(trace)) {
        proto_add_bytes(out, SPAN_PARENT_SPAN_ID, trace->parent_id, sizeof(trace->parent_id));
        flags |= is_within_call(entry) ? 0 : FLAG_PARENT_REMOTE;
    }
    proto_add_fixed32(out, SPAN_FLAGS, flags);
}

/* A resource's URI is a value, so its span is named by the method alone. */
static void add_name(struct encoder *encoder, const struct entry *entry)
{
    struct text target = entry->texts[is_tool_call(entry) ? ENTRY_TOOL : ENTRY_PROMPT];

    buf_clear(&encoder->scratch);
    if (entry->facts.output.from_server)
        buf_add_string(&encoder->scratch, "output ");
    buf_add_text(&encoder->scratch, or_other(entry->texts[ENTRY_METHOD]));
    if (target.len) {
        buf_add_char(&encoder->scratch, ' ');
        buf_add_text(&encoder->scratch, target);
    }
    proto_add_string(encoder->out, SPAN_NAME, buf_text(&encoder->scratch));
}

static void add_request_id(struct encoder *encoder, struct text id)
{
    struct json_failure failure;

    if (id.len == 0)
        return;
    const struct json_node *node = json_scan(&encoder->id, id, JSON_DEFAULT_DEPTH, &failure);
    if (json_is(node, JSON_KIND_STRING))
        id = json_decode(node, &encoder->scratch);
    otlp_add_string_attribute(encoder->out, SPAN_ATTRIBUTES, TEXT("jsonrpc.request.id"), id);
}

static void add_http_attributes(struct buf *out, const struct entry *entry)
{
    const struct peer *peer = &entry->facts.peer;
    char address[PEER_ADDRESS_SIZE];

    /* An unknown peer is behind TLS, which is rare on a Unix socket. */
    add_text(out, "network.transport", peer->family == PEER_UNIX ? TEXT("unix") : TEXT("tcp"));
    add_text(out, "network.protocol.name", TEXT("http"));
    add_text(out, "network.protocol.version", entry->texts[ENTRY_HTTP_VERSION]);
    if (peer->family == PEER_IP) {
        peer_format_address(peer->address, address);
        add_text(out, "client.address", text_of(address));
        if (peer->port)
            add_scalar(out, "client.port", ANY_VALUE_INT, peer->port);
    }
    add_text(out, "mcp.session.id", entry->texts[ENTRY_SESSION]);
    add_scalar(out, "callgate.caller_verified", ANY_VALUE_BOOL, entry->facts.caller_verified);
}

static void add_conventional_attributes(struct encoder *encoder, const struct entry *entry)
{
    struct buf *out = encoder->out;

    add_text(out, "mcp.method.name", or_other(entry->texts[ENTRY_METHOD]));
    if (is_tool_call(entry) && !entry->facts.output.from_server)
        add_text(out, "gen_ai.operation.name", TEXT("execute_tool"));
    if (is_tool_call(entry))
        add_text(out, "gen_ai.tool.name", entry->texts[ENTRY_TOOL]);
    add_text(out, "gen_ai.prompt.name", entry->texts[ENTRY_PROMPT]);
    add_request_id(encoder, entry->texts[ENTRY_ID]);
    add_text(out, "mcp.protocol.version", entry->texts[ENTRY_PROTOCOL_VERSION]);
    if (text_is(entry->texts[ENTRY_TRANSPORT], "stdio"))
        add_text(out, "network.transport", TEXT("pipe"));
    else if (entry->facts.over_http)
        add_http_attributes(out, entry);
    if (entry->facts.pid > 0)
        add_scalar(out, "process.pid", ANY_VALUE_INT, entry->facts.pid);
    add_text(out, "process.executable.path", entry->texts[ENTRY_EXE]);
}

static void add_owner(struct buf *out, const struct entry *entry)
{
    static const struct {
        const char *kind, *attribute;
    } conventions[] = {
        { "Deployment", "k8s.deployment.name" },
        { "StatefulSet", "k8s.statefulset.name" },
        { "DaemonSet", "k8s.daemonset.name" },
        { "ReplicaSet", "k8s.replicaset.name" },
        { "CronJob", "k8s.cronjob.name" },
        { "Job", "k8s.job.name" },
        { "ReplicationController", "k8s.replicationcontroller.name" },
    };
    char owner[POD_OWNER_SIZE];

    add_text(out, "callgate.owner", entry_owner(entry, owner));
    for (size_t i = 0; i < ARRAY_SIZE(conventions); i++)
        if (text_is(entry->texts[ENTRY_OWNER_KIND], conventions[i].kind))
            add_text(out, conventions[i].attribute, entry->texts[ENTRY_OWNER]);
}

static void add_placement(struct buf *out, const struct entry *entry)
{
    char node[NODE_NAME_SIZE];

    add_text(out, "container.id", entry->texts[ENTRY_CONTAINER_ID]);
    add_text(out, "container.image.name", image_repository(entry->texts[ENTRY_IMAGE]));
    add_text(out, "callgate.image", entry->texts[ENTRY_IMAGE]);
    if (entry->texts[ENTRY_POD_UID].len == 0) {
        add_text(out, "container.name", entry->texts[ENTRY_CONTAINER]);
        return;
    }
    node_name(node);
    add_text(out, "k8s.container.name", entry->texts[ENTRY_CONTAINER]);
    add_text(out, "k8s.pod.name", entry->texts[ENTRY_POD]);
    add_text(out, "k8s.pod.uid", entry->texts[ENTRY_POD_UID]);
    add_text(out, "k8s.namespace.name", entry->texts[ENTRY_NAMESPACE]);
    add_text(out, "k8s.node.name", text_of(node));
    add_owner(out, entry);
}

static void add_own_attributes(struct encoder *encoder, const struct entry *entry)
{
    struct buf *out = encoder->out;

    if (!entry_is_effect(entry) || verdict_refuses(entry->facts.verdict)) {
        add_text(out, "callgate.verdict", text_of(verdict_name(entry->facts.verdict)));
        add_scalar(out, "callgate.enforced", ANY_VALUE_BOOL, entry->facts.enforced);
    }
    add_text(out, "callgate.rule", entry->texts[ENTRY_RULE]);
    add_text(out, "callgate.pointer", entry->texts[ENTRY_POINTER]);
    add_text(out, "callgate.server", entry->texts[ENTRY_SERVER]);
    add_text(out, "callgate.workload", entry->texts[ENTRY_WORKLOAD]);
    add_text(out, "callgate.caller", entry->texts[ENTRY_CALLER]);
    add_text(out, "callgate.contract_hash", entry->texts[ENTRY_CONTRACT_HASH]);
    add_text(out, "callgate.policy_hash", entry->texts[ENTRY_POLICY_HASH]);
    add_text(out, "callgate.preset", entry->texts[ENTRY_PRESET]);
    add_text(out, "callgate.approval_id", entry->texts[ENTRY_APPROVAL_ID]);
    add_text(out, "callgate.preview_id", entry->texts[ENTRY_PREVIEW_ID]);
    add_text(out, "callgate.proposal_id", entry->texts[ENTRY_PROPOSAL_ID]);
    if (entry->facts.retry_after_ms)
        add_scalar(out, "callgate.retry_after_ms", ANY_VALUE_INT, entry->facts.retry_after_ms);
    if (entry->facts.excused)
        add_scalar(out, "callgate.excused", ANY_VALUE_BOOL, true);
    if (entry->facts.policy_line)
        add_scalar(out, "callgate.policy_line", ANY_VALUE_INT, entry->facts.policy_line);
    if (entry->facts.server_may_exit)
        add_scalar(out, "callgate.server_may_exit", ANY_VALUE_BOOL, true);
}

static void add_kinds(struct encoder *encoder, struct text json)
{
    struct json_failure failure;
    const struct json_node *kinds = json.len ? json_scan(&encoder->id, json, 1, &failure) : NULL;

    if (!json_is(kinds, JSON_KIND_OBJECT))
        return;
    JSON_EACH_MEMBER(kind, kinds) {
        uint64_t count = 0;
        json_read_count(kind + 1, &count);
        buf_clear(&encoder->scratch);
        buf_printf(&encoder->scratch, "callgate.kinds.%.*s", (int)kind->len - 2, kind->start + 1);
        add_scalar(encoder->out, buf_string(&encoder->scratch), ANY_VALUE_INT, count);
    }
}

static void add_output_attributes(struct encoder *encoder, const struct entry *entry)
{
    const struct output_facts *output = &entry->facts.output;
    struct buf *out = encoder->out;

    add_text(out, "callgate.from", TEXT("server"));
    add_scalar(out, "callgate.bytes", ANY_VALUE_INT, output->bytes);
    add_scalar(out, "callgate.split", ANY_VALUE_BOOL, output->split);
    add_scalar(out, "callgate.findings", ANY_VALUE_INT, output->findings);
    add_scalar(out, "callgate.straddlers", ANY_VALUE_INT, output->straddlers);
    add_text(out, "callgate.other_rules", entry->texts[ENTRY_OTHER_RULES]);
    add_kinds(encoder, entry->texts[ENTRY_KINDS]);
}

/* Also for a refusal that was not enforced, so that one query serves audit and enforce mode. */
static void add_refusal(struct buf *out, const struct entry *entry)
{
    add_text(out, "error.type", or_other(entry->texts[ENTRY_RULE]));
    size_t status = proto_open(out, SPAN_STATUS);
    proto_add_string(out, STATUS_MESSAGE, entry->texts[ENTRY_REASON]);
    proto_add_varint(out, STATUS_CODE, STATUS_CODE_ERROR);
    proto_close(out, status);
}

static void add_effect_attributes(struct buf *out, const struct entry *entry)
{
    const struct entry_effect *effect = &entry->facts.effect;
    struct text kind = entry->texts[ENTRY_KIND], target = entry->texts[ENTRY_TARGET];

    add_text(out, "callgate.effect", kind);
    if (text_is(kind, "connect")) {
        add_text(out, "network.peer.address", target);
        add_scalar(out, "network.peer.port", ANY_VALUE_INT, effect->port);
        add_text(out, "network.transport", effect->is_datagram ? TEXT("udp") : TEXT("tcp"));
    } else {
        add_text(out, text_is(kind, "exec") ? "process.executable.path" : "file.directory", target);
    }
    add_scalar(out, "process.pid", ANY_VALUE_INT, effect->pid);
    add_text(out, "callgate.tool", entry->texts[ENTRY_TOOL]);
    add_scalar(out, "callgate.calls", ANY_VALUE_INT, effect->calls);
    if (effect->calls > 1)
        add_scalar(out, "callgate.ambiguous", ANY_VALUE_BOOL, true);
}

static void add_links(struct buf *out, const struct entry *entry)
{
    struct trace_context call;

    for (size_t i = 0; entry_link(entry, i, &call); i++) {
        size_t link = proto_open(out, SPAN_LINKS);
        proto_add_bytes(out, LINK_TRACE_ID, call.trace_id, sizeof(call.trace_id));
        proto_add_bytes(out, LINK_SPAN_ID, call.span_id, sizeof(call.span_id));
        proto_close(out, link);
    }
    if (entry->facts.effect.calls > REPORT_MAX_LINKS)
        proto_add_varint(out, SPAN_DROPPED_LINKS, entry->facts.effect.calls - REPORT_MAX_LINKS);
}

static void add_span(struct encoder *encoder, const struct entry *entry)
{
    struct buf *out = encoder->out;
    size_t span = proto_open(out, OTLP_ITEM);

    add_identity(out, entry);
    if (entry_is_effect(entry)) {
        proto_add_string(out, SPAN_NAME, entry->texts[ENTRY_KIND]);
        add_effect_attributes(out, entry);
        add_links(out, entry);
    } else {
        add_name(encoder, entry);
        add_conventional_attributes(encoder, entry);
    }
    proto_add_varint(out, SPAN_KIND, is_within_call(entry) ? KIND_INTERNAL : KIND_SERVER);
    proto_add_fixed64(out, SPAN_START_TIME, entry->facts.start_unix_ns);
    proto_add_fixed64(out, SPAN_END_TIME, entry->facts.end_unix_ns);
    add_placement(out, entry);
    add_own_attributes(encoder, entry);
    if (entry->facts.output.from_server)
        add_output_attributes(encoder, entry);
    if (verdict_refuses(entry->facts.verdict))
        add_refusal(out, entry);
    proto_close(out, span);
}

void span_add(struct buf *out, const struct entry *entry)
{
    struct encoder encoder = { .out = out };

    add_span(&encoder, entry);
    buf_free(&encoder.scratch);
    json_doc_free(&encoder.id);
}
