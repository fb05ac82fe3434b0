#include "policy/agreement.h"

#include <ctype.h>

#include "policy/base64.h"

#define MARK "x-mcp-header"
#define WRAPPER_START "=?base64?"
#define WRAPPER_END "?="

/* One header, and the part of the body that it repeats. */
struct mirror {
    const char *header;
    const struct json_node *value; /* NULL if the body has none */
    bool may_be_wrapped;
    bool is_argument;
};

/* Only then are the headers required, and only of requests. */
static bool must_mirror(const struct call *call)
{
    AUTO(buf_free) struct buf scratch = { 0 };
    const struct json_node *version = envelope_protocol_version(call->envelope);

    return call->envelope->id &&
           (mcp_version_is_stateless(http_value(call->http->head, "mcp-protocol-version")) ||
            (version && mcp_version_is_stateless(json_decode(version, &scratch))));
}

static bool unwrap(struct text *text, struct buf *decoded)
{
    size_t start = strlen(WRAPPER_START), end = strlen(WRAPPER_END);

    if (text->len < start + end || !text_starts_with(*text, TEXT(WRAPPER_START)) ||
        !text_is(text_skip(*text, text->len - end), WRAPPER_END))
        return true;
    bool valid = base64_decode((struct text){ text->ptr + start, text->len - start - end },
                               BASE64_PADDED, decoded);
    *text = buf_text(decoded);
    return valid;
}

static bool spells(const struct mirror *mirror, struct text text)
{
    AUTO(json_doc_free) struct json_doc doc = { 0 };
    AUTO(buf_free) struct buf decoded = { 0 };
    const struct json_node *value = mirror->value;
    struct json_failure failure;

    if (!value || (mirror->may_be_wrapped && !unwrap(&text, &decoded)))
        return false;
    if (value->kind == JSON_KIND_TRUE || value->kind == JSON_KIND_FALSE)
        return text_equal(text, json_source(value));
    if (value->kind != JSON_KIND_NUMBER)
        return json_decodes_to(value, text);
    const struct json_node *number = json_scan(&doc, text, 1, &failure);
    return json_is(number, JSON_KIND_NUMBER) && json_compare_numbers(number, value) == 0;
}

static void refuse(struct call *call, const struct mirror *mirror, const char *fault)
{
    AUTO(buf_free) struct buf reason = { 0 }, pointer = { 0 };

    buf_printf(&reason, "the header %s %s", mirror->header, fault);
    if (mirror->is_argument && mirror->value)
        json_add_pointer(&pointer, call->envelope->arguments, mirror->value);
    call_refuse(call, &(struct objection){
                          .rule = "http.mismatch",
                          .pointer = buf_text(&pointer),
                          .reason = buf_text(&reason),
                          .mend = TEXT("Send each MCP header once, with the body's value.") });
}

static void check_mirror(struct call *call, struct mirror mirror)
{
    const struct http_field *field = http_find(call->http->head, mirror.header, NULL);

    if (!field && mirror.value && must_mirror(call))
        refuse(call, &mirror, "is missing");
    else if (field && http_find(call->http->head, mirror.header, field))
        refuse(call, &mirror, "is there more than once");
    else if (field && !spells(&mirror, field->value))
        refuse(call, &mirror, "differs from the body");
}

static const struct json_node *name_in(const struct envelope *envelope)
{
    static const char *const task_methods[] = { "tasks/get", "tasks/update", "tasks/cancel" };

    for (size_t i = 0; i < ARRAY_SIZE(task_methods); i++)
        if (json_decodes_to(envelope->method_name, text_of(task_methods[i])))
            return json_member(envelope->params, "taskId");
    return envelope->target;
}

void agreement_check(struct call *call)
{
    const struct envelope *envelope = call->envelope;
    const struct json_node *version = envelope_protocol_version(envelope);
    const struct json_node *name = name_in(envelope);

    if (!envelope->method_name)
        return;
    if (version || must_mirror(call))
        check_mirror(call, (struct mirror){ .header = "mcp-protocol-version", .value = version });
    check_mirror(call, (struct mirror){ .header = "mcp-method", .value = envelope->method_name });
    if (name)
        check_mirror(
            call, (struct mirror){ .header = "mcp-name", .value = name, .may_be_wrapped = true });
}

/* Arguments */

static bool has_mark(struct text schema)
{
    return schema.len && memmem(schema.ptr, schema.len, MARK, strlen(MARK));
}

static void check_argument(struct call *call, const struct json_node *mark,
                           const struct json_node *value)
{
    AUTO(buf_free) struct buf scratch = { 0 }, header = { 0 };

    buf_add_string(&header, "mcp-param-");
    buf_add_text(&header, json_decode(mark, &scratch));
    for (size_t i = 0; i < header.len; i++)
        header.ptr[i] = (char)tolower((uint8_t)header.ptr[i]);
    check_mirror(call, (struct mirror){ .header = buf_string(&header),
                                        .value = json_is(value, JSON_KIND_NULL) ? NULL : value,
                                        .may_be_wrapped = true,
                                        .is_argument = true });
}

static const struct json_node *member_named(const struct json_node *object,
                                            const struct json_node *name)
{
    if (json_is(object, JSON_KIND_OBJECT))
        JSON_EACH_MEMBER(key, object)
            if (json_compare_strings(key, name) == 0)
                return key + 1;
    return NULL;
}

static void check_properties(struct call *call, const struct json_node *schema,
                             const struct json_node *object)
{
    const struct json_node *properties = json_member(schema, "properties");

    if (!json_is(properties, JSON_KIND_OBJECT))
        return;
    JSON_EACH_MEMBER(name, properties) {
        if (call_is_refused(call) || !has_mark(json_source(name + 1)))
            continue;
        const struct json_node *mark = json_member(name + 1, MARK);
        const struct json_node *value = member_named(object, name);
        if (json_is(mark, JSON_KIND_STRING))
            check_argument(call, mark, value);
        check_properties(call, name + 1, value);
    }
}

void agreement_check_arguments(struct call *call, const struct contract *contract)
{
    AUTO(json_doc_free) struct json_doc doc = { 0 };
    struct json_failure failure;

    if (has_mark(contract->input_schema))
        check_properties(call, json_scan(&doc, contract->input_schema, JSON_MAX_DEPTH, &failure),
                         call->envelope->arguments);
}
