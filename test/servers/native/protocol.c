#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/uio.h>

#include "native.h"

#define RESULT(members) "{\"jsonrpc\":\"2.0\",\"id\":%.*s,\"result\":{" members "}}\n"
#define TEXT(text) "\"content\":[{\"type\":\"text\",\"text\":\"" text "\"}]"
#define TOOL                                                                                       \
    "{\"name\":\"%s\",\"inputSchema\":{\"type\":\"object\",\"required\":[\"tag\"],"                \
    "\"properties\":{\"tag\":{\"type\":\"string\"},\"count\":{\"type\":\"integer\"},"              \
    "\"padding\":{\"type\":\"string\"},\"reply_bytes\":{\"type\":\"integer\"},"                    \
    "\"options\":{\"type\":\"object\"}}}}"

static const char *tools[] = { "mark", "stamp", "erase" };

static void initialize(struct span id, struct span params)
{
    struct span version = syntax_member(params, "protocolVersion");
    io_write_line(RESULT("\"protocolVersion\":%.*s,"
                         "\"capabilities\":{\"tools\":{\"listChanged\":true}},"
                         "\"serverInfo\":{\"name\":\"native\",\"version\":\"1\"}"),
                  SPAN_FORMAT(id), SPAN_FORMAT(version));
}

static void list_tools(struct span id, struct span params)
{
    struct span cursor = syntax_member(params, "cursor");
    if (!options.pages)
        io_write_line(RESULT("\"tools\":[" TOOL "," TOOL "," TOOL "]"), SPAN_FORMAT(id), tools[0],
                      tools[1], tools[2]);
    else if (!cursor.start)
        io_write_line(RESULT("\"tools\":[" TOOL "],\"nextCursor\":\"second\""), SPAN_FORMAT(id),
                      tools[0]);
    else if (syntax_equals(cursor, "\"second\"")) /* an empty cursor is not the end */
        io_write_line(RESULT("\"tools\":[" TOOL "],\"nextCursor\":\"\""), SPAN_FORMAT(id),
                      tools[1]);
    else
        io_write_line(RESULT("\"tools\":[" TOOL "]"), SPAN_FORMAT(id), tools[2]);
}

static void leave_mark(struct span tag)
{
    struct iovec line[] = { { "untagged", 8 }, { "\n", 1 } };
    if (tag.start && *tag.start == '"')
        line[0] = (struct iovec){ (char *)tag.start + 1, tag.end - tag.start - 2 };
    if (writev(options.effects_fd, line, 2) < 0)
        err(1, "effects");
}

/* The first line of the file that REPLY_FILE names, which is escaped already. */
static const char *reply_text(void)
{
    static char *text;
    const char *path = getenv("REPLY_FILE");

    if (path && !text) {
        FILE *file = fopen(path, "re");
        if (!file || getline(&text, &(size_t){ 0 }, file) < 0)
            err(1, "%s", path);
        fclose(file);
    }
    return text ? text : "done";
}

static void call_tool(struct span id, struct span params)
{
    struct span arguments = syntax_member(params, "arguments");
    leave_mark(syntax_member(arguments, "tag"));
    if (!id.start)
        return;

    struct span reply_bytes = syntax_member(arguments, "reply_bytes");
    if (!reply_bytes.start) {
        io_write_line(RESULT(TEXT("%s")), SPAN_FORMAT(id), reply_text());
        return;
    }
    char *line;
    int zeros = strtol(reply_bytes.start, NULL, 10);
    if (asprintf(&line, RESULT(TEXT("%0*d")), SPAN_FORMAT(id), zeros, 0) < 0)
        err(1, "asprintf");
    io_write_in_background(line);
}

static bool handle_message(struct span message)
{
    struct span method = syntax_member(message, "method");
    struct span id = syntax_member(message, "id");
    struct span params = syntax_member(message, "params");

    if (syntax_equals(method, "\"tools/call\"")) {
        call_tool(id, params);
        return true;
    }
    if (!id.start || !method.start)
        return false;
    if (syntax_equals(method, "\"initialize\""))
        initialize(id, params);
    else if (syntax_equals(method, "\"tools/list\""))
        list_tools(id, params);
    else
        io_write_line(RESULT(""), SPAN_FORMAT(id));
    return false;
}

size_t protocol_handle(struct span line)
{
    if (!syntax_is_value(line))
        return 0;
    struct span member = syntax_next_element(line, (struct span){ 0 });
    if (!member.start)
        return handle_message(line);

    size_t calls = 0;
    for (; member.start; member = syntax_next_element(line, member))
        calls += handle_message(member);
    return calls;
}

void protocol_change_list(void)
{
    tools[2] = "shred";
    io_write_line("{\"jsonrpc\":\"2.0\",\"method\":\"notifications/tools/list_changed\"}\n");
}
