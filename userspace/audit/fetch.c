/* The MCP side of a fetch: the handshake of either era, and the pages of tools/list. */
#include "audit/fetch.h"

#include <errno.h>

#include "audit/fetch_rpc.h"
#include "base/table.h"
#include "base/version.h"

#define MAX_PAGES 1000
#define MAX_CURSOR_BYTES (16 * KIB)
#define MAX_NAME_BYTES 200
#define METHOD_NOT_FOUND "-32601"

#define STATELESS_VERSION "2026-07-28"
#define META "io.modelcontextprotocol/"
#define CLIENT_INFO "{\"name\":\"callgate-audit\",\"version\":\"" CALLGATE_VERSION "\"}"
#define STATELESS_META                                                                             \
    "\"_meta\":{\"" META "protocolVersion\":\"" STATELESS_VERSION "\",\"" META                     \
    "clientCapabilities\":{},\"" META "clientInfo\":" CLIENT_INFO "}"

/* Those with a handshake, newest first. */
static const char *const session_versions[] = { "2025-11-25", "2025-06-18", "2025-03-26",
                                                "2024-11-05" };

struct client {
    struct rpc rpc;
    struct fetched fetched;
    bool is_stateless;
    bool offers_tools;
    struct table cursors;
    struct buf first_page;
};

void fetched_free(struct fetched *fetched)
{
    buf_free(&fetched->tools);
    buf_free(&fetched->protocol_version);
    buf_free(&fetched->name);
}

static void client_free(struct client *client)
{
    rpc_free(&client->rpc);
    fetched_free(&client->fetched);
    table_free(&client->cursors);
    buf_free(&client->first_page);
}

static bool lists_version(const struct json_node *versions, const char *version)
{
    if (json_is(versions, JSON_KIND_ARRAY))
        JSON_EACH_ELEMENT(listed, versions)
            if (json_decodes_to(listed, text_of(version)))
                return true;
    return false;
}

static void speak(struct transport *transport, struct text version)
{
    snprintf(transport->version, sizeof(transport->version), "%.*s", TEXT_ARGS(version));
}

static void settle(struct client *client, struct text version, const struct json_node *server_info)
{
    AUTO(buf_free) struct buf scratch = { 0 };
    const struct json_node *name = json_member(server_info, "name");

    if (json_is(name, JSON_KIND_STRING))
        buf_add_text(&client->fetched.name, text_clip(json_decode(name, &scratch), MAX_NAME_BYTES));
    buf_add_text(&client->fetched.protocol_version, version);
    speak(client->rpc.transport, version);
    client->offers_tools = json_member(json_member(client->rpc.result, "capabilities"), "tools");
}

static int initialize(struct client *client, const char *version)
{
    AUTO(buf_free) struct buf params = { 0 };

    buf_printf(&params,
               "\"protocolVersion\":\"%s\",\"capabilities\":{},\"clientInfo\":" CLIENT_INFO,
               version);
    return rpc_call(&client->rpc, "initialize", &params);
}

/* Any version will do, since all list their tools alike. */
static int open_session(struct client *client)
{
    AUTO(buf_free) struct buf scratch = { 0 };
    struct rpc *rpc = &client->rpc;
    const struct json_node *node = json_member(rpc->result, "protocolVersion");
    struct text version = json_is(node, JSON_KIND_STRING) ? json_decode(node, &scratch) : TEXT("");

    if (!is_header_token(version, FETCH_MAX_VERSION_BYTES))
        return transport_fail(rpc->transport, -EPROTO,
                              "the answer to initialize has no usable protocolVersion");
    settle(client, version, json_member(rpc->result, "serverInfo"));
    return rpc_notify(rpc, "notifications/initialized");
}

/* Called when initialize was refused. Unless this works, that refusal is the cause to report. */
static int discover(struct client *client)
{
    AUTO(buf_free) struct buf params = { 0 };
    struct rpc *rpc = &client->rpc;
    struct buf *why = rpc->transport->why;
    size_t before = why->len;

    int refusal = rpc_explain_error(rpc, "initialize");
    size_t explained = why->len;
    speak(rpc->transport, TEXT(STATELESS_VERSION));
    buf_add_string(&params, STATELESS_META);
    if (rpc_call(rpc, "server/discover", &params) < 0 ||
        !lists_version(json_member(rpc->result, "supportedVersions"), STATELESS_VERSION)) {
        buf_truncate(why, explained);
        return refusal;
    }
    buf_truncate(why, before);
    client->is_stateless = true;
    settle(client, TEXT(STATELESS_VERSION),
           json_member(json_member(rpc->result, "_meta"), META "serverInfo"));
    return 0;
}

/* initialize comes first because some old servers exit on a method that they do not know. */
static int shake_hands(struct client *client)
{
    struct rpc *rpc = &client->rpc;

    int r = initialize(client, session_versions[0]);
    for (size_t i = 1; r >= 0 && rpc->error && i < ARRAY_SIZE(session_versions); i++)
        if (lists_version(json_member(json_member(rpc->error, "data"), "supported"),
                          session_versions[i]))
            r = initialize(client, session_versions[i]);
    if (r < 0)
        return r;
    return rpc->error ? discover(client) : open_session(client);
}

/* `cursor` is spelt as JSON, and empty for the first page. */
static int ask_for_page(struct client *client, const struct buf *cursor)
{
    AUTO(buf_free) struct buf params = { .failed = cursor->failed };

    if (client->is_stateless)
        buf_printf(&params, "%s%s", STATELESS_META, cursor->len ? "," : "");
    if (cursor->len)
        buf_printf(&params, "\"cursor\":%s", cursor->ptr);
    return rpc_call(&client->rpc, "tools/list", &params);
}

/* Whether the answer means that there is no such page. An empty cursor is a valid one, yet some
 * servers write it for "no more", and then refuse it or start again. */
static bool is_past_the_end(const struct client *client, struct text cursor)
{
    const struct json_node *code = json_member(client->rpc.error, "code");
    const struct json_node *tools = json_member(client->rpc.result, "tools");

    if (cursor.len == 0)
        return !client->offers_tools && code && text_is(json_source(code), METHOD_NOT_FOUND);
    return text_is(cursor, "\"\"") &&
           (client->rpc.error ||
            (tools && text_equal(json_source(tools), buf_text(&client->first_page))));
}

static int keep_page(struct client *client)
{
    const struct json_node *tools = json_member(client->rpc.result, "tools");
    struct buf *all = &client->fetched.tools;

    if (client->rpc.error)
        return rpc_explain_error(&client->rpc, "tools/list");
    if (!json_is(tools, JSON_KIND_ARRAY))
        return transport_fail(client->rpc.transport, -EPROTO,
                              "the answer to tools/list has no array of tools");
    if (!client->first_page.len)
        buf_add_text(&client->first_page, json_source(tools));
    JSON_EACH_ELEMENT(tool, tools) {
        if (all->len > 1)
            buf_add_char(all, ',');
        buf_add_text(all, json_source(tool));
    }
    return 0;
}

/* Leaves `cursor` empty after the last page. */
static int take_cursor(struct client *client, struct buf *cursor)
{
    const struct json_node *next = json_member(client->rpc.result, "nextCursor");
    struct transport *transport = client->rpc.transport;

    buf_clear(cursor);
    if (!next || next->kind == JSON_KIND_NULL)
        return 0;
    if (next->kind != JSON_KIND_STRING || next->len > MAX_CURSOR_BYTES)
        return transport_fail(transport, -EPROTO, "nextCursor is not a string of at most %zu KiB",
                              MAX_CURSOR_BYTES / KIB);
    if (table_get(&client->cursors, json_source(next)))
        return transport_fail(transport, -ELOOP, "the pages of tools/list repeat a cursor");
    if (client->cursors.count + 1 == MAX_PAGES)
        return transport_fail(transport, -E2BIG, "tools/list has more than %d pages", MAX_PAGES);
    buf_add_text(cursor, json_source(next));
    if (cursor->failed || table_put(&client->cursors, json_source(next), client) < 0)
        return transport_fail(transport, -ENOMEM, "out of memory");
    return 0;
}

static int list_tools(struct client *client)
{
    AUTO(buf_free) struct buf cursor = { 0 };
    int r;

    buf_add_char(&client->fetched.tools, '[');
    do {
        r = ask_for_page(client, &cursor);
        if (r < 0 || is_past_the_end(client, buf_text(&cursor)))
            break;
        r = keep_page(client);
        if (r >= 0)
            r = take_cursor(client, &cursor);
    } while (r >= 0 && cursor.len);
    buf_add_char(&client->fetched.tools, ']');
    return r;
}

int fetch_over(struct transport *transport, struct fetched *ret)
{
    AUTO(client_free) struct client client = { .rpc.transport = transport };
    struct fetched *fetched = &client.fetched;

    int r = shake_hands(&client);
    if (r >= 0)
        r = list_tools(&client);
    if (r < 0)
        return r;
    if (fetched->tools.failed || fetched->protocol_version.failed || fetched->name.failed)
        return transport_fail(transport, -ENOMEM, "out of memory");
    *ret = *fetched;
    *fetched = (struct fetched){ 0 };
    return 0;
}
