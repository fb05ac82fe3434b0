#include <errno.h>
#include <getopt.h>

#include "base/log.h"
#include "cli/commands.h"
#include "cli/control.h"
#include "cli/options.h"
#include "json/json.h"

enum {
    OPTION_FORMAT = OPTION_OWN
};

static const struct option rows[] = {
    { "state", required_argument, NULL, OPTION_STATE },
    { "format", required_argument, NULL, OPTION_FORMAT },
    { "help", no_argument, NULL, OPTION_HELP },
    { 0 },
};

static const char help[] =
    "Usage: callgate status [OPTIONS]\n\n"
    "Shows the servers of every gate that uses the state directory, and what is not covered.\n\n"
    "  --format text|json  json is one object a line, for each gate (default: text)\n"
    "  --state DIR         the gates' state directory (default: " DEFAULT_STATE_PATH ")\n";

static const struct column {
    const char *title;
    const char *member;
} columns[] = {
    { "SERVER", "server" },           { "PID", "pid" },           { "MODE", "mode" },
    { "TRANSPORT", "transport" },     { "ADDRESS", "address" },   { "TOOLS", "tools" },
    { "ALLOWED", "allowed" },         { "REFUSED", "refused" },   { "WOULD", "would_refuse" },
    { "NOT COVERED", "not_covered" }, { "WORKLOAD", "workload" },
};

static void add_counts(struct buf *out, const struct json_node *counts)
{
    const char *separator = "";

    JSON_EACH_MEMBER(kind, counts) {
        buf_add_string(out, separator);
        buf_add_printable(out, (struct text){ kind->start + 1, kind->len - 2 });
        buf_add_char(out, '=');
        buf_add_printable(out, json_source(kind + 1));
        separator = ",";
    }
}

static void format_cell(struct buf *cell, const struct json_node *server, const char *member)
{
    AUTO(buf_free) struct buf scratch = { 0 };
    const struct json_node *value = json_member(server, member);

    buf_clear(cell);
    if (json_is(value, JSON_KIND_STRING))
        buf_add_printable(cell, json_decode(value, &scratch));
    else if (json_is(value, JSON_KIND_OBJECT))
        add_counts(cell, value);
    else if (value)
        buf_add_printable(cell, json_source(value));
    if (strcmp(member, "transport") == 0 && json_member(server, "tls"))
        buf_add_string(cell, "+tls");
    if (cell->len == 0)
        buf_add_char(cell, '-');
}

static void print_cell(const char *text, size_t column, const size_t *widths)
{
    if (column + 1 < ARRAY_SIZE(columns))
        printf("%-*s  ", (int)widths[column], text);
    else
        puts(text);
}

static void print_servers(const struct json_node *servers)
{
    AUTO(buf_free) struct buf cell = { 0 };
    size_t widths[ARRAY_SIZE(columns)];

    for (size_t i = 0; i < ARRAY_SIZE(columns); i++) {
        widths[i] = strlen(columns[i].title);
        JSON_EACH_ELEMENT(server, servers) {
            format_cell(&cell, server, columns[i].member);
            widths[i] = MAX(widths[i], cell.len);
        }
        print_cell(columns[i].title, i, widths);
    }
    JSON_EACH_ELEMENT(server, servers) {
        for (size_t i = 0; i < ARRAY_SIZE(columns); i++) {
            format_cell(&cell, server, columns[i].member);
            print_cell(buf_string(&cell), i, widths);
        }
    }
}

static void print_text(pid_t gate, const struct json_node *status)
{
    AUTO(buf_free) struct buf cell = { 0 };
    const struct json_node *servers = json_member(status, "servers");

    format_cell(&cell, status, "policy_hash");
    printf("gate %d, policy %s\n", gate, buf_string(&cell));
    if (servers->count)
        print_servers(servers);
    else
        puts("no MCP server seen yet");
    format_cell(&cell, status, "servers_omitted");
    if (!text_is(buf_text(&cell), "0"))
        printf("and %s more\n", buf_string(&cell));
    format_cell(&cell, status, "losses");
    if (!text_is(buf_text(&cell), "-"))
        printf("lost: %s\n", buf_string(&cell));
}

struct display {
    bool as_json;
    bool failed;
};

static void take_reply(void *context, pid_t gate, struct text reply)
{
    AUTO(json_doc_free) struct json_doc doc = { 0 };
    struct display *display = context;
    struct json_failure failure;
    const struct json_node *status = json_scan(&doc, reply, JSON_DEFAULT_DEPTH, &failure);

    if (!json_is(json_member(status, "servers"), JSON_KIND_ARRAY))
        display->failed = log_error(true, "gate %d is of a version that has no status", gate);
    else if (display->as_json)
        printf("{\"gate\":%d,%.*s\n", gate, TEXT_ARGS(text_skip(json_source(status), 1)));
    else
        print_text(gate, status);
}

int command_status(int argc, char **argv)
{
    struct common_options common = { 0 };
    struct display display = { 0 };

    for (int option; (option = options_next(&common, argc, argv, rows)) != OPTIONS_END;) {
        if (option == OPTION_HELP) {
            fputs(help, stdout);
            return EXIT_SUCCESS;
        }
        if (option != OPTION_FORMAT)
            return EXIT_USAGE;
        display.as_json = strcmp(optarg, "json") == 0;
        if (!display.as_json && strcmp(optarg, "text") != 0)
            return log_error(EXIT_USAGE, "--format %s: not text or json", optarg);
    }
    if (optind < argc)
        return log_error(EXIT_USAGE, "status: unexpected '%s'", argv[optind]);

    const char *state_path = common.state_path ? common.state_path : DEFAULT_STATE_PATH;
    int gates = control_ask_all(state_path, TEXT("status"), take_reply, &display);
    if (gates == 0)
        return log_error(EXIT_FAILURE, "no gate is running with --state %s", state_path);
    return gates < 0 || display.failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
