#include "export/otlp_log.h"

#include "export/record.h"
#include "otlp/message.h"

/* Field numbers of LogRecord. */
enum {
    LOG_TIME = 1,
    LOG_SEVERITY_NUMBER = 2,
    LOG_SEVERITY_TEXT = 3,
    LOG_BODY = 5,
    LOG_ATTRIBUTES = 6,
    LOG_FLAGS = 8,
    LOG_TRACE_ID = 9,
    LOG_SPAN_ID = 10,
    LOG_OBSERVED_TIME = 11,
    LOG_EVENT_NAME = 12,
};

#define SEVERITY_INFO 9
#define SEVERITY_WARN 13

/* What one filters by, named as in spans. The body has the rest. */
static const struct {
    const char *key;
    enum entry_text text;
} attributes[] = {
    { "callgate.kind", ENTRY_KIND },           { "callgate.rule", ENTRY_RULE },
    { "callgate.server", ENTRY_SERVER },       { "callgate.workload", ENTRY_WORKLOAD },
    { "mcp.method.name", ENTRY_METHOD },       { "gen_ai.tool.name", ENTRY_TOOL },
    { "container.id", ENTRY_CONTAINER_ID },    { "k8s.pod.name", ENTRY_POD },
    { "k8s.namespace.name", ENTRY_NAMESPACE },
};

/* As in the record, a refused effect is a decision. */
static bool is_decision(const struct entry *entry)
{
    return !entry_is_event(entry) || verdict_refuses(entry->facts.verdict);
}

static bool is_warning(const struct entry *entry)
{
    struct text event = entry->texts[ENTRY_EVENT], kind = entry->texts[ENTRY_KIND];

    return verdict_refuses(entry->facts.verdict) || text_is(event, "gap") ||
           text_is(event, "finding") || text_is(kind, "failed") || text_is(kind, "drift");
}

static void add_event_name(struct buf *out, const struct entry *entry)
{
    size_t name = proto_open(out, LOG_EVENT_NAME);

    buf_add_string(out, "callgate.");
    buf_add_text(out, is_decision(entry) ? TEXT("decision") : entry->texts[ENTRY_EVENT]);
    proto_close(out, name);
}

/* What a policy captures is for the node's own log. */
static void add_body(struct buf *out, struct entry entry, uint64_t seq)
{
    AUTO(buf_free) struct buf line = { 0 };
    char node[NODE_NAME_SIZE];

    node_name(node);
    entry.texts[ENTRY_CAPTURED] = TEXT("");
    record_add(&line, &entry, seq, node);
    if (line.failed) {
        out->failed = true;
        return;
    }
    size_t body = proto_open(out, LOG_BODY);
    proto_add_string(out, ANY_VALUE_STRING, (struct text){ line.ptr, line.len - strlen("\n") });
    proto_close(out, body);
}

static void add_attributes(struct buf *out, const struct entry *entry)
{
    if (is_decision(entry)) {
        otlp_add_string_attribute(out, LOG_ATTRIBUTES, TEXT("callgate.verdict"),
                                  text_of(verdict_name(entry->facts.verdict)));
        otlp_add_scalar_attribute(out, LOG_ATTRIBUTES, TEXT("callgate.enforced"), ANY_VALUE_BOOL,
                                  entry->facts.enforced);
    }
    for (size_t i = 0; i < ARRAY_SIZE(attributes); i++)
        if (entry->texts[attributes[i].text].len)
            otlp_add_string_attribute(out, LOG_ATTRIBUTES, text_of(attributes[i].key),
                                      entry->texts[attributes[i].text]);
}

void otlp_log_add(struct buf *out, const struct entry *entry, uint64_t seq)
{
    const struct trace_context *trace = &entry->facts.trace;
    size_t log = proto_open(out, OTLP_ITEM);
    bool warns = is_warning(entry);

    proto_add_fixed64(out, LOG_TIME, entry->facts.end_unix_ns);
    proto_add_fixed64(out, LOG_OBSERVED_TIME, entry->facts.end_unix_ns);
    proto_add_varint(out, LOG_SEVERITY_NUMBER, warns ? SEVERITY_WARN : SEVERITY_INFO);
    proto_add_string(out, LOG_SEVERITY_TEXT, warns ? TEXT("WARN") : TEXT("INFO"));
    add_event_name(out, entry);
    add_body(out, *entry, seq);
    add_attributes(out, entry);
    if (is_decision(entry) || entry_is_effect(entry)) {
        proto_add_fixed32(out, LOG_FLAGS, trace->flags);
        proto_add_bytes(out, LOG_TRACE_ID, trace->trace_id, sizeof(trace->trace_id));
        proto_add_bytes(out, LOG_SPAN_ID, trace->span_id, sizeof(trace->span_id));
    }
    proto_close(out, log);
}
