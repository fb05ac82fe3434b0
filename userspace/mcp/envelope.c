#include "mcp/envelope.h"

#include <ctype.h>

#include "wire/framer.h"
#include "json/plain.h"

#define NAME(literal)                                                                              \
    {                                                                                              \
        literal, sizeof(literal) - 1                                                               \
    }

static const struct method {
    struct text name;
    enum mcp_method kind;
    bool only_mcp; /* a client's request that no other JSON-RPC protocol is known to have */
} methods[] = {
    { NAME("tools/call"), MCP_METHOD_TOOLS_CALL, true },
    { NAME("tools/list"), MCP_METHOD_TOOLS_LIST, true },
    { NAME("initialize"), MCP_METHOD_INITIALIZE, false },
    { NAME("notifications/cancelled"), MCP_METHOD_CANCELLED, false },
    { NAME("notifications/tools/list_changed"), MCP_METHOD_LIST_CHANGED, false },
    { NAME("server/discover"), MCP_METHOD_OTHER, true },
    { NAME("resources/list"), MCP_METHOD_OTHER, true },
    { NAME("resources/templates/list"), MCP_METHOD_OTHER, true },
    { NAME("resources/read"), MCP_METHOD_RESOURCES_READ, true },
    { NAME("resources/subscribe"), MCP_METHOD_OTHER, true },
    { NAME("resources/unsubscribe"), MCP_METHOD_OTHER, true },
    { NAME("prompts/list"), MCP_METHOD_OTHER, true },
    { NAME("prompts/get"), MCP_METHOD_PROMPTS_GET, true },
    { NAME("completion/complete"), MCP_METHOD_OTHER, true },
    { NAME("logging/setLevel"), MCP_METHOD_OTHER, true },
    { NAME("subscriptions/listen"), MCP_METHOD_OTHER, true },
    { NAME("ping"), MCP_METHOD_OTHER, false },
    { NAME("tasks/get"), MCP_METHOD_OTHER, false },
    { NAME("tasks/result"), MCP_METHOD_OTHER, false },
    { NAME("tasks/list"), MCP_METHOD_OTHER, false },
    { NAME("tasks/update"), MCP_METHOD_OTHER, false },
    { NAME("tasks/cancel"), MCP_METHOD_OTHER, false },
};

enum {
    KEY_JSONRPC,
    KEY_ID,
    KEY_METHOD,
    KEY_PARAMS,
    KEY_RESULT,
    KEY_ERROR,
    MESSAGE_KEYS
};
static const struct text message_keys[MESSAGE_KEYS] = { NAME("jsonrpc"), NAME("id"),
                                                        NAME("method"),  NAME("params"),
                                                        NAME("result"),  NAME("error") };

enum {
    KEY_NAME,
    KEY_ARGUMENTS,
    KEY_META,
    CALL_KEYS
};
static const struct text call_keys[CALL_KEYS] = { NAME("name"), NAME("arguments"), NAME("_meta") };

/* Go folds the long s and the Kelvin sign onto ASCII letters; Java does so with the Turkish i. */
static uint32_t fold_case(uint32_t c)
{
    switch (c) {
    case 0x17f:
        return 's';
    case 0x212a:
        return 'k';
    case 0x130:
    case 0x131:
        return 'i';
    default:
        return c < 0x80 ? (uint32_t)tolower((int)c) : c;
    }
}

/* Whether a parser that ignores case, or keeps C strings, could take `text` for `name`. */
static bool resembles(struct text text, const char *name)
{
    for (; *name; name++) {
        uint32_t c;
        size_t len = utf8_decode(text, &c);
        if (len == 0 || fold_case(c) != (uint32_t)tolower((uint8_t)*name))
            return false;
        text = text_skip(text, len);
    }
    return text.len == 0 || text.ptr[0] == '\0';
}

static bool resembles_any(struct text text, const struct text *names, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (resembles(text, names[i].ptr))
            return true;
    return false;
}

static bool is_plain_name(struct text name)
{
    if (name.len == 0 || name.len > MCP_MAX_NAME)
        return false;
    for (size_t i = 0; i < name.len; i++)
        if ((uint8_t)name.ptr[i] < 0x20 || name.ptr[i] == 0x7f)
            return false;
    return true;
}

static void blame(struct envelope *envelope, enum wire_fault_id fault)
{
    if (!envelope->fault)
        envelope->fault = wire_fault(fault);
}

/* Fills `values` from the members with exactly those `names`. False if another resembles one. */
static bool pick_members(const struct json_node *object, const struct text *names, size_t count,
                         struct buf *scratch, const struct json_node **values)
{
    bool unambiguous = true;

    JSON_EACH_MEMBER(key, object) {
        struct text name = key->escaped ? json_decode(key, scratch) : JSON_SPELLING(key);
        size_t i = 0;

        unambiguous &= !(key->escaped && scratch->failed);
        while (i < count && !json_names_equal(name, names[i]))
            i++;
        if (i < count)
            values[i] = key + 1;
        else
            unambiguous &= !resembles_any(name, names, count);
    }
    return unambiguous;
}

static bool could_be_mcp_request(const struct json_node *message, struct buf *scratch)
{
    JSON_EACH_MEMBER(key, message) {
        if (!json_is(key + 1, JSON_KIND_STRING) || !resembles(json_decode(key, scratch), "method"))
            continue;
        struct text name = json_decode(key + 1, scratch);
        for (size_t i = 0; i < ARRAY_SIZE(methods); i++)
            if (methods[i].only_mcp && resembles(name, methods[i].name.ptr))
                return true;
    }
    return false;
}

static void read_id(struct envelope *envelope, const struct json_node *id)
{
    /* An error about a message that could not be read has a null id. */
    if (!id || (envelope->is_response && json_is(id, JSON_KIND_NULL)))
        return;
    if (!json_is(id, JSON_KIND_STRING) && !json_is(id, JSON_KIND_NUMBER)) {
        blame(envelope, WIRE_ID_TYPE);
    } else if (id->len > WIRE_MAX_ID) {
        blame(envelope, WIRE_ID_LONG);
    } else {
        envelope->id = id;
        if (json_is(id, JSON_KIND_NUMBER) && !json_is_integral(id))
            blame(envelope, WIRE_ID_TYPE);
    }
}

static void read_method(struct envelope *envelope, const struct json_node *method,
                        struct buf *scratch)
{
    struct text name = json_is(method, JSON_KIND_STRING) ? json_decode(method, scratch) : TEXT("");

    for (size_t i = 0; i < ARRAY_SIZE(methods); i++) {
        if (json_names_equal(name, methods[i].name)) {
            envelope->method_name = method;
            envelope->method = methods[i].kind;
            envelope->is_mcp_request = methods[i].only_mcp;
            return;
        }
    }
    if (!is_plain_name(name)) {
        blame(envelope, WIRE_METHOD);
        return;
    }
    envelope->method_name = method;
    envelope->method = MCP_METHOD_FOREIGN;
    if (resembles(name, "tools/call") || resembles(name, "resources/read") ||
        resembles(name, "prompts/get"))
        blame(envelope, WIRE_METHOD_CASE);
}

static void read_call(struct envelope *envelope, struct buf *scratch)
{
    const struct json_node *values[CALL_KEYS] = { 0 };

    if (!envelope->params) {
        blame(envelope, WIRE_PARAMS);
        return;
    }
    if (!pick_members(envelope->params, call_keys, CALL_KEYS, scratch, values))
        blame(envelope, WIRE_KEY_CASE);

    const struct json_node *name = values[KEY_NAME], *arguments = values[KEY_ARGUMENTS];
    if (json_is(name, JSON_KIND_STRING) && is_plain_name(json_decode(name, scratch)))
        envelope->target = name;
    else
        blame(envelope, WIRE_TOOL_NAME);

    if (json_is(arguments, JSON_KIND_OBJECT))
        envelope->arguments = arguments;
    else if (arguments && !json_is(arguments, JSON_KIND_NULL))
        blame(envelope, WIRE_ARGUMENTS);
}

static void read_resource_request(struct envelope *envelope, struct buf *scratch)
{
    static const struct text keys[] = { NAME("uri"), NAME("_meta") };
    const struct json_node *values[ARRAY_SIZE(keys)] = { 0 };

    if (envelope->params &&
        !pick_members(envelope->params, keys, ARRAY_SIZE(keys), scratch, values))
        blame(envelope, WIRE_KEY_CASE);
    if (json_is(values[0], JSON_KIND_STRING) && values[0]->len > strlen("\"\""))
        envelope->target = values[0];
    else
        blame(envelope, WIRE_URI);
}

static void read_params(struct envelope *envelope, const struct json_node *params,
                        struct buf *scratch)
{
    if (json_is(params, JSON_KIND_OBJECT)) {
        const struct json_node *meta = json_member(params, "_meta");
        envelope->params = params;
        envelope->meta = json_is(meta, JSON_KIND_OBJECT) ? meta : NULL;
    } else if (params && !json_is(params, JSON_KIND_NULL)) {
        blame(envelope, WIRE_PARAMS);
    }

    if (envelope->method == MCP_METHOD_TOOLS_CALL || envelope->method == MCP_METHOD_PROMPTS_GET)
        read_call(envelope, scratch);
    if (envelope->method == MCP_METHOD_RESOURCES_READ)
        read_resource_request(envelope, scratch);
    /* Language servers and editors' agents have an `initialize` too, without a dated version. */
    if (envelope->method == MCP_METHOD_INITIALIZE)
        envelope->is_mcp_request =
            json_is(json_member(params, "protocolVersion"), JSON_KIND_STRING);
}

void envelope_read(const struct json_node *message, struct buf *scratch, struct envelope *ret)
{
    const struct json_node *values[MESSAGE_KEYS] = { 0 };

    *ret = (struct envelope){ .message = message };
    if (!json_is(message, JSON_KIND_OBJECT)) {
        blame(ret, json_is(message, JSON_KIND_ARRAY) ? WIRE_BATCH_NESTED : WIRE_NOT_OBJECT);
        return;
    }
    if (!pick_members(message, message_keys, MESSAGE_KEYS, scratch, values))
        blame(ret, WIRE_KEY_CASE);

    ret->result = values[KEY_RESULT];
    ret->error = values[KEY_ERROR];
    ret->is_response = !values[KEY_METHOD] && (ret->result || ret->error);
    read_id(ret, values[KEY_ID]);
    if (values[KEY_METHOD]) {
        read_method(ret, values[KEY_METHOD], scratch);
        read_params(ret, values[KEY_PARAMS], scratch);
    } else if (!ret->is_response) {
        blame(ret, WIRE_NO_PURPOSE);
    }
    if (ret->fault && !ret->is_mcp_request)
        ret->is_mcp_request = could_be_mcp_request(message, scratch);
}

const struct json_node *envelope_protocol_version(const struct envelope *envelope)
{
    const struct json_node *version =
        json_member(envelope->meta, "io.modelcontextprotocol/protocolVersion");
    return json_is(version, JSON_KIND_STRING) ? version : NULL;
}

bool mcp_version_is_stateless(struct text version)
{
    static const char first[] = "2026-07-28";

    if (version.len != strlen(first))
        return false;
    for (size_t i = 0; i < version.len; i++)
        if (first[i] == '-' ? version.ptr[i] != '-' : !isdigit((uint8_t)version.ptr[i]))
            return false;
    return memcmp(version.ptr, first, version.len) >= 0;
}
