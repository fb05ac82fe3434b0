#include "otlp/message.h"

#include "base/version.h"

/* Field numbers of opentelemetry-proto, named for message and field. A group is the items of one
 * resource, such as ResourceSpans, or of one scope. */
enum {
    REQUEST_RESOURCE_GROUPS = 1,
    RESOURCE_GROUP_RESOURCE = 1,
    RESOURCE_GROUP_SCOPE_GROUPS = 2,
    SCOPE_GROUP_SCOPE = 1,
    RESOURCE_ATTRIBUTES = 1,
    SCOPE_NAME = 1,
    SCOPE_VERSION = 2,
    KEY_VALUE_KEY = 1,
    KEY_VALUE_VALUE = 2,
};

const char *otlp_signal_name(enum otlp_signal signal)
{
    static const char *const names[] = { "traces", "logs", "metrics" };
    return names[signal];
}

void otlp_add_string_attribute(struct buf *out, unsigned field, struct text key, struct text text)
{
    size_t pair = proto_open(out, field);
    proto_add_string(out, KEY_VALUE_KEY, key);
    size_t value = proto_open(out, KEY_VALUE_VALUE);
    proto_add_string(out, ANY_VALUE_STRING, text);
    proto_close(out, value);
    proto_close(out, pair);
}

void otlp_add_scalar_attribute(struct buf *out, unsigned field, struct text key,
                               enum otlp_any_value type, uint64_t number)
{
    size_t pair = proto_open(out, field);
    proto_add_string(out, KEY_VALUE_KEY, key);
    size_t value = proto_open(out, KEY_VALUE_VALUE);
    proto_add_varint(out, type, number);
    proto_close(out, value);
    proto_close(out, pair);
}

void otlp_add_resource(struct buf *out, const struct table *attributes)
{
    TABLE_EACH(attribute, attributes) {
        struct text key = { attribute->key, attribute->key_len };
        otlp_add_string_attribute(out, RESOURCE_ATTRIBUTES, key, text_of(attribute->value));
    }
}

void otlp_add_scope(struct buf *out)
{
    proto_add_string(out, SCOPE_NAME, TEXT("callgate"));
    proto_add_string(out, SCOPE_VERSION, TEXT(CALLGATE_VERSION));
}

void otlp_request_add(struct otlp_request *request, struct otlp_origin origin, struct text items)
{
    struct buf *out = request->out;

    if (!request->resource_mark || !text_equal(origin.resource, request->origin.resource) ||
        !text_equal(origin.scope, request->origin.scope)) {
        otlp_request_finish(request);
        request->origin = origin;
        request->resource_mark = proto_open(out, REQUEST_RESOURCE_GROUPS);
        proto_add_bytes(out, RESOURCE_GROUP_RESOURCE, origin.resource.ptr, origin.resource.len);
        request->scope_mark = proto_open(out, RESOURCE_GROUP_SCOPE_GROUPS);
        proto_add_bytes(out, SCOPE_GROUP_SCOPE, origin.scope.ptr, origin.scope.len);
    }
    buf_add_text(out, items);
}

void otlp_request_finish(struct otlp_request *request)
{
    if (!request->resource_mark)
        return;
    proto_close(request->out, request->scope_mark);
    proto_close(request->out, request->resource_mark);
    request->resource_mark = 0;
}
