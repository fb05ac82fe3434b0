#include "export/record.h"

#include <limits.h>

#include "base/clock.h"
#include "export/chain.h"

/* While texts are cut no shorter than this, `captured` keeps its place in the line. */
#define SHORTEST_BESIDE_CAPTURED 256

struct line {
    struct buf *out;
    size_t text_limit;
};

static void add_key(struct line *line, const char *key)
{
    buf_add_text(line->out, TEXT(",\""));
    buf_add_string(line->out, key);
    buf_add_text(line->out, TEXT("\":"));
}

static void add_source_text(struct line *line, const char *key, struct text json)
{
    if (json.len == 0)
        return;
    add_key(line, key);
    buf_add_text(line->out, json);
}

static void add_text(struct line *line, const char *key, struct text text)
{
    if (text.len == 0)
        return;
    add_key(line, key);
    buf_add_json_string(line->out, text_clip(text, line->text_limit));
}

static void add_number(struct line *line, const char *key, uint64_t number)
{
    add_key(line, key);
    buf_add_uint(line->out, number);
}

static void add_nonzero(struct line *line, const char *key, uint64_t number)
{
    if (number)
        add_number(line, key, number);
}

static void add_bool(struct line *line, const char *key, bool value)
{
    add_source_text(line, key, value ? TEXT("true") : TEXT("false"));
}

static void add_hex_string(struct line *line, const uint8_t *bytes, size_t len)
{
    static const char digits[] = "0123456789abcdef";

    char *at = buf_extend(line->out, 2 * len + 2);
    if (!at)
        return;
    *at++ = '"';
    for (size_t i = 0; i < len; i++) {
        *at++ = digits[bytes[i] >> 4];
        *at++ = digits[bytes[i] & 0xf];
    }
    *at = '"';
}

static void add_hex(struct line *line, const char *key, const uint8_t *bytes, size_t len)
{
    add_key(line, key);
    add_hex_string(line, bytes, len);
}

static void open_with_time(struct line *line, uint64_t time_ns)
{
    struct timespec time = timespec_of(time_ns);
    struct tm utc = { 0 };
    char text[64];

    gmtime_r(&time.tv_sec, &utc);
    size_t len = strftime(text, sizeof(text), "{\"time\":\"%Y-%m-%dT%H:%M:%S", &utc);
    snprintf(text + len, sizeof(text) - len, ".%06u", (unsigned)(time.tv_nsec / NS_PER_US));
    buf_add_string(line->out, text);
    buf_add_text(line->out, TEXT("Z\""));
}

static void add_http(struct line *line, const struct entry *entry)
{
    const struct peer *peer = &entry->facts.peer;
    char address[PEER_ADDRESS_SIZE];

    if (entry->facts.over_http)
        add_bool(line, "caller_verified", entry->facts.caller_verified);
    if (peer->family == PEER_IP) {
        peer_format_address(peer->address, address);
        add_text(line, "peer", text_of(address));
        add_nonzero(line, "peer_port", peer->port);
    } else if (peer->family == PEER_UNIX) {
        add_number(line, "peer_uid", peer->uid);
    }
    if (peer->tls)
        add_bool(line, "tls", true);
    add_text(line, "http_version", entry->texts[ENTRY_HTTP_VERSION]);
    add_text(line, "session", entry->texts[ENTRY_SESSION]);
}

static void add_placement(struct line *line, const struct entry *entry)
{
    char owner[POD_OWNER_SIZE];

    add_text(line, "container", entry->texts[ENTRY_CONTAINER]);
    add_text(line, "container_id", entry->texts[ENTRY_CONTAINER_ID]);
    add_text(line, "image", entry->texts[ENTRY_IMAGE]);
    add_text(line, "pod", entry->texts[ENTRY_POD]);
    add_text(line, "pod_uid", entry->texts[ENTRY_POD_UID]);
    add_text(line, "namespace", entry->texts[ENTRY_NAMESPACE]);
    add_text(line, "owner", entry_owner(entry, owner));
}

static void add_source(struct line *line, const struct entry *entry)
{
    add_text(line, "server", entry->texts[ENTRY_SERVER]);
    add_text(line, "workload", entry->texts[ENTRY_WORKLOAD]);
    add_nonzero(line, "pid", MAX(entry->facts.pid, 0));
    add_text(line, "exe", entry->texts[ENTRY_EXE]);
    add_text(line, "transport", entry->texts[ENTRY_TRANSPORT]);
    add_text(line, "caller", entry->texts[ENTRY_CALLER]);
    add_http(line, entry);
    add_placement(line, entry);
}

static void add_event(struct line *line, const struct entry *entry)
{
    add_text(line, "event", entry->texts[ENTRY_EVENT]);
    add_text(line, "kind", entry->texts[ENTRY_KIND]);
    add_text(line, "reason", entry->texts[ENTRY_REASON]);
    add_nonzero(line, "count", entry->facts.count);
    add_text(line, "tool", entry->texts[ENTRY_TOOL]);
    add_source(line, entry);
    add_text(line, "contract_hash", entry->texts[ENTRY_CONTRACT_HASH]);
}

static void add_output(struct line *line, const struct entry *entry)
{
    const struct output_facts *output = &entry->facts.output;

    add_text(line, "from", TEXT("server"));
    add_number(line, "bytes", output->bytes);
    if (output->split)
        add_bool(line, "split", true);
    add_nonzero(line, "findings", output->findings);
    add_source_text(line, "kinds", entry->texts[ENTRY_KINDS]);
    add_nonzero(line, "straddlers", output->straddlers);
    add_text(line, "other_rules", entry->texts[ENTRY_OTHER_RULES]);
}

static void add_decision(struct line *line, const struct entry *entry)
{
    const struct entry_facts *facts = &entry->facts;

    add_text(line, "verdict", text_of(verdict_name(facts->verdict)));
    add_bool(line, "enforced", facts->enforced);
    if (facts->excused)
        add_bool(line, "excused", true);
    add_text(line, "rule", entry->texts[ENTRY_RULE]);
    add_text(line, "pointer", entry->texts[ENTRY_POINTER]);
    add_text(line, "reason", entry->texts[ENTRY_REASON]);
    add_nonzero(line, "retry_after_ms", facts->retry_after_ms);
    add_text(line, "approval_id", entry->texts[ENTRY_APPROVAL_ID]);
    add_text(line, "preview_id", entry->texts[ENTRY_PREVIEW_ID]);
    add_text(line, "proposal_id", entry->texts[ENTRY_PROPOSAL_ID]);
    if (facts->server_may_exit)
        add_bool(line, "server_may_exit", true);
    add_text(line, "method", entry->texts[ENTRY_METHOD]);
    add_text(line, "tool", entry->texts[ENTRY_TOOL]);
    add_text(line, "prompt", entry->texts[ENTRY_PROMPT]);
    add_source_text(line, "id", entry->texts[ENTRY_ID]);
    if (facts->output.from_server)
        add_output(line, entry);
    if (line->text_limit >= SHORTEST_BESIDE_CAPTURED)
        add_source_text(line, "captured", entry->texts[ENTRY_CAPTURED]);
    add_source(line, entry);
    add_hex(line, "trace_id", facts->trace.trace_id, sizeof(facts->trace.trace_id));
    add_hex(line, "span_id", facts->trace.span_id, sizeof(facts->trace.span_id));
    add_number(line, "hold_us", (facts->end_unix_ns - facts->start_unix_ns) / NS_PER_US);
    add_text(line, "contract_hash", entry->texts[ENTRY_CONTRACT_HASH]);
    add_text(line, "preset", entry->texts[ENTRY_PRESET]);
    add_nonzero(line, "policy_line", facts->policy_line);
}

static void add_links(struct line *line, const struct entry *entry)
{
    struct trace_context call;

    add_bool(line, "ambiguous", true);
    add_key(line, "links");
    for (size_t i = 0; entry_link(entry, i, &call); i++) {
        buf_add_string(line->out, i ? ",{\"trace_id\":" : "[{\"trace_id\":");
        add_hex_string(line, call.trace_id, sizeof(call.trace_id));
        add_hex(line, "span_id", call.span_id, sizeof(call.span_id));
        buf_add_char(line->out, '}');
    }
    buf_add_char(line->out, ']');
}

/* A refusal is a decision. The rest are events, so that they do not count as allowed calls. */
static void add_effect(struct line *line, const struct entry *entry)
{
    const struct entry_facts *facts = &entry->facts;
    struct text kind = entry->texts[ENTRY_KIND], target = entry->texts[ENTRY_TARGET];

    if (verdict_refuses(facts->verdict)) {
        add_text(line, "verdict", text_of(verdict_name(facts->verdict)));
        add_bool(line, "enforced", facts->enforced);
        add_text(line, "rule", entry->texts[ENTRY_RULE]);
        add_text(line, "reason", entry->texts[ENTRY_REASON]);
    } else {
        add_text(line, "event", entry->texts[ENTRY_EVENT]);
        add_text(line, "kind", kind);
    }
    add_text(line, "effect", kind);
    if (text_is(kind, "connect")) {
        add_text(line, "address", target);
        add_number(line, "port", facts->effect.port);
        add_text(line, "protocol", facts->effect.is_datagram ? TEXT("udp") : TEXT("tcp"));
    } else {
        add_text(line, text_is(kind, "exec") ? "program" : "directory", target);
    }
    add_nonzero(line, "by_pid", facts->effect.pid);
    add_number(line, "calls", facts->effect.calls);
    add_text(line, "tool", entry->texts[ENTRY_TOOL]);
    add_source_text(line, "call_id", entry->texts[ENTRY_ID]);
    add_source(line, entry);
    add_hex(line, "trace_id", facts->trace.trace_id, sizeof(facts->trace.trace_id));
    add_hex(line, "span_id", facts->trace.span_id, sizeof(facts->trace.span_id));
    if (facts->effect.calls == 1)
        add_hex(line, "parent_span_id", facts->trace.parent_id, sizeof(facts->trace.parent_id));
    else if (facts->effect.calls)
        add_links(line, entry);
    add_nonzero(line, "policy_line", facts->policy_line);
}

static void add_line(struct line *line, const struct entry *entry, uint64_t seq, const char *node)
{
    open_with_time(line, entry->facts.end_unix_ns);
    if (entry_is_effect(entry))
        add_effect(line, entry);
    else if (entry_is_event(entry))
        add_event(line, entry);
    else
        add_decision(line, entry);
    add_text(line, "policy_hash", entry->texts[ENTRY_POLICY_HASH]);
    add_text(line, "node", text_of(node));
    if (line->text_limit < ENTRY_TEXT_MAX || entry->facts.captured_too_much)
        add_bool(line, "truncated", true);
    add_number(line, "seq", seq);
    add_number(line, "v", RECORD_FORMAT_VERSION);
    buf_add_text(line->out, TEXT("}\n"));
}

/* Escapes can grow a text sixfold, and only a write of up to PIPE_BUF bytes is sure to stay in one
 * piece on a pipe that others write to as well. */
void record_add(struct buf *out, const struct entry *entry, uint64_t seq, const char *node)
{
    struct line line = { out, ENTRY_TEXT_MAX };
    size_t start = out->len;

    do {
        buf_truncate(out, start);
        add_line(&line, entry, seq, node);
        line.text_limit /= 2;
    } while (out->len - start > PIPE_BUF - CHAIN_FIELDS_MAX);
}
