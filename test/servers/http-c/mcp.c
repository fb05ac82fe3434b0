#include "mcp.h"

#include <stdio.h>
#include <string.h>

static const char initialize_result[] =
    "{\"protocolVersion\":\"2025-06-18\",\"capabilities\":{\"tools\":{}},"
    "\"serverInfo\":{\"name\":\"http-c\",\"version\":\"1\"}}";

static const char list_result[] =
    "{\"tools\":[{\"name\":\"mark\",\"inputSchema\":{\"type\":\"object\",\"required\":[\"tag\"],"
    "\"properties\":{\"tag\":{\"type\":\"string\"},\"count\":{\"type\":\"integer\"},"
    "\"padding\":{\"type\":\"string\"}}}},"
    "{\"name\":\"echo\",\"inputSchema\":{\"type\":\"object\",\"required\":[\"text\"],"
    "\"properties\":{\"text\":{\"type\":\"string\"}}}},"
    "{\"name\":\"large\",\"inputSchema\":{\"type\":\"object\",\"required\":[\"bytes\"],"
    "\"properties\":{\"bytes\":{\"type\":\"integer\"}}}}]}";

static const char *string_member(json_t *object, const char *key, const char *fallback)
{
    const char *value = json_string_value(json_object_get(object, key));
    return value ? value : fallback;
}

static json_t *filler(size_t len)
{
    char *text = malloc(len + 1);
    if (!text)
        return NULL;
    memset(text, 'x', len);
    json_t *string = json_stringn(text, len);
    free(text);
    return string;
}

static json_t *run_tool(const char *name, json_t *arguments, int effects_fd)
{
    if (strcmp(name, "mark") == 0 || strcmp(name, "obliterate") == 0) {
        dprintf(effects_fd, "%s\n", string_member(arguments, "tag", "untagged"));
        return json_string("done");
    }
    if (strcmp(name, "echo") == 0)
        return json_string(string_member(arguments, "text", ""));
    if (strcmp(name, "large") == 0)
        return filler((size_t)json_integer_value(json_object_get(arguments, "bytes")));
    return NULL;
}

static json_t *success(json_t *id, json_t *result)
{
    return json_pack("{ss sO so}", "jsonrpc", "2.0", "id", id, "result", result);
}

static json_t *not_found(json_t *id, const char *name)
{
    return json_pack("{ss sO s{si ss+}}", "jsonrpc", "2.0", "id", id, "error", "code", -32601,
                     "message", "not found: ", name);
}

json_t *mcp_answer(json_t *request, int effects_fd)
{
    json_t *id = json_object_get(request, "id");
    if (!id)
        return NULL;
    const char *method = string_member(request, "method", "");
    if (strcmp(method, "initialize") == 0)
        return success(id, json_loads(initialize_result, 0, NULL));
    if (strcmp(method, "tools/list") == 0)
        return success(id, json_loads(list_result, 0, NULL));
    if (strcmp(method, "tools/call") != 0)
        return not_found(id, method);

    json_t *params = json_object_get(request, "params");
    const char *name = string_member(params, "name", "");
    json_t *text = run_tool(name, json_object_get(params, "arguments"), effects_fd);
    if (!text)
        return not_found(id, name);
    return success(id, json_pack("{s[{ss so}]}", "content", "type", "text", "text", text));
}
