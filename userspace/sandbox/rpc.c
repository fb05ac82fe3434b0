#include "sandbox/rpc.h"

#include "audit/emit.h"
#include "base/version.h"

#define META "io.modelcontextprotocol/"
#define STATELESS_VERSION "2026-07-28"
#define SERVER_INFO "{\"name\":\"callgate-sandbox\",\"version\":\"" CALLGATE_VERSION "\"}"
#define CAPABILITIES "{\"tools\":{}}"
#define CACHE_TTL_MS 60000

static const char instructions[] =
    "Runs work in throwaway containers, called tasks. Make one with task_create, put files in with "
    "task_upload, run programs with task_exec, take results out with task_download, and finish "
    "with task_delete. A tool that fails returns JSON with a code, whether the same call is worth "
    "retrying, and what to do.";

/* A client is offered the first of these that is not newer than its own. 2025-03-26 is missing,
 * since its servers have to take batches. */
static const char *const handshake_versions[] = { "2025-11-25", "2025-06-18", "2024-11-05" };

static void open_response(struct buf *out, struct text id, const char *member)
{
    buf_printf(out, "{\"jsonrpc\":\"2.0\",\"id\":%.*s,\"%s\":{",
               TEXT_ARGS(id.len ? id : TEXT("null")), member);
}

static void open_error(struct buf *out, struct text id, int code, const char *message)
{
    open_response(out, id, "error");
    buf_printf(out, "\"code\":%d", code);
    emit_string(out, "message", message);
}

static void close_result(struct buf *out, bool is_stateless)
{
    if (is_stateless) {
        emit_string(out, "resultType", "complete");
        emit_open(out, "_meta", "{\"" META "serverInfo\":" SERVER_INFO "}");
    }
    buf_add_string(out, "}}");
}

void rpc_add_error(struct buf *out, struct text id, int code, const char *message)
{
    open_error(out, id, code, message);
    buf_add_string(out, "}}");
}

bool rpc_check_version(struct buf *out, const struct envelope *request)
{
    const struct json_node *version = envelope_protocol_version(request);
    struct text id = json_source(request->id);

    if (!version)
        return true;
    if (!json_decodes_to(version, TEXT(STATELESS_VERSION))) {
        open_error(out, id, JSONRPC_VERSION_UNSUPPORTED, "unsupported protocol version");
        buf_printf(out,
                   ",\"data\":{\"supported\":[\"" STATELESS_VERSION "\"],\"requested\":%.*s}}}",
                   TEXT_ARGS(json_source(version)));
        return false;
    }
    if (json_member(request->meta, META "clientCapabilities"))
        return true;
    rpc_add_error(out, id, JSONRPC_INVALID_PARAMS, "_meta lacks " META "clientCapabilities");
    return false;
}

static const char *negotiate(const struct json_node *wanted)
{
    AUTO(buf_free) struct buf scratch = { 0 }, version = { 0 };

    if (json_is(wanted, JSON_KIND_STRING))
        buf_add_text(&version, json_decode(wanted, &scratch));
    for (size_t i = 0; i < ARRAY_SIZE(handshake_versions); i++)
        if (strcmp(handshake_versions[i], buf_string(&version)) <= 0)
            return handshake_versions[i];
    return handshake_versions[0];
}

static void add_cache_hints(struct buf *out)
{
    emit_number(out, "ttlMs", CACHE_TTL_MS);
    emit_string(out, "cacheScope", "private");
}

void rpc_add_answer(struct buf *out, const struct envelope *request, struct text definitions)
{
    struct text id = json_source(request->id);
    bool is_stateless = envelope_protocol_version(request);
    bool lists = request->method == MCP_METHOD_TOOLS_LIST;

    if (lists && json_is(json_member(request->params, "cursor"), JSON_KIND_STRING)) {
        rpc_add_error(out, id, JSONRPC_INVALID_PARAMS, "the list of tools has one page");
        return;
    }
    open_response(out, id, "result");
    if (lists) {
        buf_printf(out, "\"tools\":%.*s", TEXT_ARGS(definitions));
        if (is_stateless)
            add_cache_hints(out);
    } else if (request->method == MCP_METHOD_INITIALIZE) {
        emit_string(out, "protocolVersion",
                    negotiate(json_member(request->params, "protocolVersion")));
        emit_open(out, "capabilities", CAPABILITIES);
        emit_open(out, "serverInfo", SERVER_INFO);
        emit_string(out, "instructions", instructions);
    } else if (is_stateless && json_decodes_to(request->method_name, TEXT("server/discover"))) {
        emit_open(out, "supportedVersions", "[\"" STATELESS_VERSION "\"]");
        emit_open(out, "capabilities", CAPABILITIES);
        emit_string(out, "instructions", instructions);
        add_cache_hints(out);
    } else if (!json_decodes_to(request->method_name, TEXT("ping"))) {
        buf_clear(out);
        rpc_add_error(out, id, JSONRPC_METHOD_NOT_FOUND, "no such method");
        return;
    }
    close_result(out, is_stateless);
}

static void open_tool_result(struct buf *out, struct text id, struct text text)
{
    open_response(out, id, "result");
    emit_open(out, "content", "[{\"type\":\"text\"");
    emit_text(out, "text", text);
    buf_add_string(out, "}]");
}

void rpc_add_tool_result(struct buf *out, struct text id, bool is_stateless, struct text result)
{
    open_tool_result(out, id, result);
    buf_printf(out, ",\"structuredContent\":%.*s", TEXT_ARGS(result));
    close_result(out, is_stateless);
}

/* As text only: clients hold `structuredContent` to the output schema even in an error. */
void rpc_add_tool_trouble(struct buf *out, struct text id, bool is_stateless,
                          const struct trouble *trouble)
{
    AUTO(buf_free) struct buf error = { 0 };

    trouble_add_json(&error, trouble);
    open_tool_result(out, id, buf_text(&error));
    emit_flag(out, "isError", true);
    close_result(out, is_stateless);
    out->failed |= error.failed;
}
