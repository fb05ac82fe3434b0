/* The shapes follow what the official SDKs do:
 *
 * - They quote the name of a tool, prompt or resource that they lack, but not an unknown method.
 * - A client can read an answer only to the method that it sent, so that is kept.
 * - A resource's name is parsed as a URL before it is looked up, so the text starts like one.
 * - From 2026-07-28 the headers repeat the method and name. A server checks `_meta`, then the
 *   method, then the name, and quotes the body's side of the first that differs. So `_meta` must be
 *   valid, and the text goes in the name if Mcp-Method has one, and otherwise in the method.
 * - The Go SDK refuses a space after the value, so the padding goes inside the braces. */
#include "policy/decoy.h"

#define MARK "callgate:" /* no valid tool name has the colon, or the spaces after it */

struct shape {
    const char *method;
    const char *key; /* of the member of `params` that takes our text; NULL: the method does */
};

static const struct shape named_shapes[] = {
    { "tools/call", "name" },
    { "prompts/get", "name" },
    { "resources/read", "uri" },
};
static const struct shape unknown_method = { 0 };

/* A decoy without our text and its last brace. */
struct draft {
    const struct decoy *decoy;
    const struct shape *shape;
    const char *fixed_end; /* in the original */
    struct text version;   /* that `_meta` must state, if any */
    struct buf bytes;
    size_t text_offset; /* 0 until our text has a place */
};

/* The text */

/* Nothing that needs an escape, so that a byte of text costs a byte of room. */
static void add_plain(struct buf *out, struct text text)
{
    for (size_t i = 0; i < text.len; i++) {
        uint8_t byte = text.ptr[i];
        if (byte == '"')
            buf_add_char(out, '\'');
        else if (byte >= ' ' && byte <= '~' && byte != '\\')
            buf_add_char(out, (char)byte);
        else if ((byte & 0xc0) != 0x80)
            buf_add_char(out, '?');
    }
}

/* A client can choose parts of the pointer and reason, but never how the text starts or ends, which
 * is what a gateway routes a name by. */
static void word_refusal(struct buf *out, const struct decoy *decoy, size_t room, bool terse)
{
    const struct decision *decision = decoy->decision;

    buf_clear(out);
    buf_printf(out, MARK "%s%s", terse ? " " : " refused by rule ", decision->rule);
    size_t ours = out->len;
    if (decision->pointer.len) {
        buf_add_string(out, terse ? " " : " at ");
        add_plain(out, text_clip(decision->pointer, 128));
    }
    buf_add_string(out, ": ");
    add_plain(out, decision->reason);
    buf_add_string(out, out->len && out->ptr[out->len - 1] == '?' ? " " : ". ");
    add_plain(out, decoy->mend);
    if (out->failed)
        return;

    if (out->len >= room && !terse) {
        word_refusal(out, decoy, room, true);
    } else if (room <= strlen(MARK) + 2 || (room >= ours && room <= ours + 2)) {
        buf_truncate(out, MIN(room, ours));
    } else if (out->len > room || out->ptr[out->len - 1] != '.') {
        buf_truncate(out, MIN(out->len, room - 1));
        buf_add_char(out, '~');
    }
}

/* The rest */

static bool has_begun(const struct draft *draft, const struct json_node *node)
{
    return node && node->start < draft->fixed_end;
}

static void copy_span(struct draft *draft, const char *start, const char *end)
{
    if (start < end)
        buf_add(&draft->bytes, start, end - start);
}

static void add_key(struct draft *draft, const char *key)
{
    size_t last = draft->bytes.len;

    while (last && strchr(" \t\r\n", draft->bytes.ptr[last - 1]))
        last--;
    if (last && !strchr("{,", draft->bytes.ptr[last - 1]))
        buf_add_char(&draft->bytes, ',');
    buf_printf(&draft->bytes, "\"%s\":", key);
}

static void add_place_for_text(struct draft *draft)
{
    buf_add_string(&draft->bytes, "\"\"");
    draft->text_offset = draft->bytes.len - 1;
}

static void add_params(struct draft *draft, const struct json_node *original);

/* Each of these adds the value of one member. `original` is NULL unless its key has to stay. */

static void add_jsonrpc(struct draft *draft, UNUSED const struct json_node *original)
{
    buf_add_string(&draft->bytes, "\"2.0\"");
}

static void add_id(struct draft *draft, UNUSED const struct json_node *original)
{
    buf_add_text(&draft->bytes, draft->decoy->decision->id);
}

static void add_method(struct draft *draft, UNUSED const struct json_node *original)
{
    if (draft->shape->method)
        buf_printf(&draft->bytes, "\"%s\"", draft->shape->method);
    else
        add_place_for_text(draft);
}

static void add_name(struct draft *draft, UNUSED const struct json_node *original)
{
    add_place_for_text(draft);
}

static void add_meta(struct draft *draft, UNUSED const struct json_node *original)
{
    buf_printf(&draft->bytes,
               "{\"io.modelcontextprotocol/protocolVersion\":\"%.*s\","
               "\"io.modelcontextprotocol/clientCapabilities\":{}}",
               TEXT_ARGS(draft->version));
}

struct part {
    const char *key; /* NULL if this decoy needs none */
    void (*add)(struct draft *draft, const struct json_node *original);
    bool done;
};

static struct part *find_part(struct part *parts, size_t count, const struct json_node *key)
{
    for (size_t i = 0; i < count; i++)
        if (parts[i].key && json_decodes_to(key, text_of(parts[i].key)))
            return &parts[i];
    return NULL;
}

/* Keeps each member that the server has begun to read. Returns whether the object is still open. */
static bool keep_begun_members(struct draft *draft, const struct json_node *object,
                               struct part *parts, size_t count)
{
    const char *copied = object->start, *end = object->start + object->len;

    JSON_EACH_MEMBER(key, object) {
        const struct json_node *value = key + 1;
        if (!has_begun(draft, key))
            break;
        struct part *part = find_part(parts, count, key);
        copy_span(draft, copied, value->start);
        copied = value->start + value->len;
        if (part && (!has_begun(draft, value) || value == draft->decoy->envelope->params))
            part->add(draft, value);
        else
            copy_span(draft, value->start, copied);
        if (part)
            part->done = true;
    }
    copy_span(draft, copied, MIN(draft->fixed_end, end));
    return draft->fixed_end < end;
}

static void add_object(struct draft *draft, const struct json_node *original, struct part *parts,
                       size_t count)
{
    if (!has_begun(draft, original))
        buf_add_char(&draft->bytes, '{');
    else if (!keep_begun_members(draft, original, parts, count))
        return;
    for (size_t i = 0; i < count; i++) {
        if (!parts[i].key || parts[i].done)
            continue;
        add_key(draft, parts[i].key);
        parts[i].add(draft, NULL);
    }
    buf_add_char(&draft->bytes, '}');
}

static void add_params(struct draft *draft, const struct json_node *original)
{
    struct part parts[] = {
        { .key = draft->shape->key, .add = add_name },
        { .key = draft->version.len ? "_meta" : NULL, .add = add_meta },
    };
    add_object(draft, original, parts, ARRAY_SIZE(parts));
}

static void add_message(struct draft *draft)
{
    struct part parts[] = {
        { .key = "jsonrpc", .add = add_jsonrpc },
        { .key = "id", .add = add_id },
        { .key = "method", .add = add_method },
        { .key = draft->shape->key || draft->version.len ? "params" : NULL, .add = add_params },
    };
    add_object(draft, draft->decoy->envelope->message, parts, ARRAY_SIZE(parts));
}

/* What was kept of the original is the client's, so the result is read as the server will. */
static bool is_harmless(struct text message, const struct shape *shape, struct text ours)
{
    AUTO(json_doc_free) struct json_doc doc = { 0 };
    AUTO(buf_free) struct buf scratch = { 0 };
    struct json_failure failure;
    struct envelope envelope;

    const struct json_node *root = json_scan(&doc, message, JSON_MAX_DEPTH, &failure);
    if (!root)
        return false;
    envelope_read(root, &scratch, &envelope);
    if (envelope.fault || envelope.result || envelope.error)
        return false;
    if (!shape->method)
        return json_decodes_to(envelope.method_name, ours);
    return json_decodes_to(envelope.method_name, text_of(shape->method)) &&
           json_decodes_to(envelope.target, ours);
}

static bool try_shape(struct draft draft, size_t least_room, char *message, size_t len)
{
    AUTO(buf_free) struct buf text = { 0 }, whole = { 0 };

    add_message(&draft);
    AUTO(buf_free) struct buf bytes = draft.bytes;
    if (bytes.failed || !draft.text_offset || bytes.len + least_room > len)
        return false;
    size_t most = draft.decoy->room ? MAX(draft.decoy->room, bytes.len + least_room) : len;
    word_refusal(&text, draft.decoy, MIN(MIN(most, len) - bytes.len, MCP_MAX_NAME), false);
    buf_add(&whole, bytes.ptr, draft.text_offset);
    buf_add_text(&whole, buf_text(&text));
    buf_add_text(&whole, text_skip(buf_text(&bytes), draft.text_offset));
    if (text.failed || whole.failed || whole.len <= draft.decoy->fixed ||
        memcmp(whole.ptr, message, draft.decoy->fixed) != 0 ||
        !is_harmless(buf_text(&whole), draft.shape, buf_text(&text)))
        return false;
    memset(message, ' ', len);
    memcpy(message, whole.ptr, whole.len - 1);
    message[len - 1] = '}';
    return true;
}

static const struct shape *shape_for(const struct decoy *decoy, struct text message)
{
    struct text method = http_value(decoy->head, "mcp-method");

    if (method.len == 0 || decoy->fixed)
        method = decoy->decision->method;
    for (const struct shape *shape = named_shapes; shape < named_shapes + ARRAY_SIZE(named_shapes);
         shape++)
        if (method.len
                ? text_is(method, shape->method)
                : memmem(message.ptr, message.len, shape->method, strlen(shape->method)) != NULL)
            return shape;
    return NULL;
}

bool decoy_write(const struct decoy *decoy, char *message, size_t len)
{
    const struct json_node *original = decoy->envelope->message;
    struct text version = http_value(decoy->head, "mcp-protocol-version");
    struct draft draft = {
        .decoy = decoy,
        .shape = shape_for(decoy, (struct text){ message, len }),
        .fixed_end = original ? original->start + decoy->fixed : NULL,
        .version = mcp_version_is_stateless(version) ? version : (struct text){ 0 },
    };
    /* Where an unknown method is quoted too, it is better than a name with half a rule. */
    size_t least_room = strlen(MARK) + (draft.version.len ? 1 + strlen(decoy->decision->rule) : 0);

    if (draft.shape && !decoy->nameless && try_shape(draft, least_room, message, len))
        return true;
    draft.shape = &unknown_method;
    if (draft.version.len && try_shape(draft, strlen(MARK), message, len))
        return true;
    draft.version = (struct text){ 0 };
    return try_shape(draft, 1, message, len);
}
