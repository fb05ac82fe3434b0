#include <errno.h>
#include <getopt.h>

#include "base/log.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "cli/status_inventory.h"
#include "cli/status_ready.h"

enum {
    OPTION_FORMAT = OPTION_OWN,
    OPTION_INVENTORY,
    OPTION_ENFORCE_READY,
};

static const struct option rows[] = {
    { "state", required_argument, NULL, OPTION_STATE },
    { "format", required_argument, NULL, OPTION_FORMAT },
    { "inventory", no_argument, NULL, OPTION_INVENTORY },
    { "enforce-ready", no_argument, NULL, OPTION_ENFORCE_READY },
    { "help", no_argument, NULL, OPTION_HELP },
    { 0 },
};

static const char help[] =
    "Usage: callgate status [OPTIONS]\n\n"
    "Shows the servers of every gate that uses the state directory, and what is not covered.\n\n"
    "  --enforce-ready     say what enforcing would break or miss, and what to do about it; exit\n"
    "                      0 only if there is nothing\n"
    "  --inventory         print this node's servers and their tools, for 'callgate audit'\n"
    "  --format text|json  json is one object a line, for each gate (default: text)\n"
    "  --state DIR         the gates' state directory (default: " DEFAULT_STATE_PATH ")\n";

/* New ones go last, for scripts that count columns. */
static const struct grid_column columns[] = {
    { .title = "SERVER" },
    { .title = "PID" },
    { .title = "MODE" },
    { .title = "TRANSPORT" },
    { .title = "ADDRESS" },
    { .title = "TOOLS" },
    { .title = "ALLOWED" },
    { .title = "REFUSED" },
    { .title = "WOULD" },
    { .title = "NOT COVERED" },
    { .title = "WORKLOAD" },
    { .title = "GRADE" },
    { .title = "DRIFT" },
    { .title = "NAMESPACE", .optional = true },
    { .title = "POD", .optional = true },
};

static void add_row(struct grid *grid, const struct json_node *server)
{
    static const char *const plain[] = { "address",      "tools",       "allowed",  "refused",
                                         "would_refuse", "not_covered", "workload", "grade" };
    AUTO(buf_free) struct buf transport = { 0 };

    grid_add_member(grid, server, "server");
    grid_add_member(grid, server, "pid");
    grid_add_member(grid, server, "mode");
    add_member(&transport, server, "transport");
    grid_printf(grid, "%s%s", buf_string(&transport), member_flag(server, "tls") ? "+tls" : "");
    for (size_t i = 0; i < ARRAY_SIZE(plain); i++)
        grid_add_member(grid, server, plain[i]);
    grid_add_drift(grid, server);
    grid_add_member(grid, server, "namespace");
    grid_add_member(grid, server, "pod");
}

static void add_line(struct buf *out, const char *before, const struct json_node *status,
                     const char *member, const char *after)
{
    AUTO(buf_free) struct buf value = { 0 };

    add_member(&value, status, member);
    buf_add_string(out, before);
    buf_add_printable(out, value.len ? buf_text(&value) : TEXT("-"));
    buf_printf(out, "%s\n", after);
}

static bool print_text(const struct surveyed_gate *gate)
{
    AUTO(grid_free) struct grid grid = { .columns = columns, .column_count = ARRAY_SIZE(columns) };
    AUTO(buf_free) struct buf out = { 0 };

    buf_printf(&out, "gate %d", gate->pid);
    add_line(&out, ", policy ", gate->root, "policy_hash", "");
    JSON_EACH_ELEMENT(server, gate->servers)
        add_row(&grid, server);
    if (gate->servers->count)
        grid_render(&grid, 0, &out);
    else
        buf_add_string(&out, "no MCP server seen yet\n");
    if (member_count(gate->root, "servers_omitted"))
        add_line(&out, "and ", gate->root, "servers_omitted", " more");
    if (member_object(gate->root, "losses")->count)
        add_line(&out, "lost: ", gate->root, "losses", "");
    fputs(buf_string(&out), stdout);
    return !out.failed || log_error(false, "out of memory");
}

static bool print_status(const struct survey *survey, bool as_json)
{
    bool well = !survey->failed;

    SURVEY_EACH(gate, survey) {
        if (as_json)
            printf("{\"gate\":%d,%.*s\n", gate->pid,
                   TEXT_ARGS(text_skip(json_source(gate->root), 1)));
        else
            well &= print_text(gate);
    }
    return well;
}

/* `view` is the option that chose one, or 0. */
static bool show(const char *state_path, int view, bool as_json)
{
    AUTO(survey_free) struct survey survey = { 0 };
    const char *document = view == OPTION_INVENTORY ? "inventory" : view ? "survey" : "status";

    survey_take(&survey, state_path, document, CONTROL_PATIENCE_S);
    /* Part of an inventory would pass for the whole. */
    if (view == OPTION_INVENTORY)
        return !survey.failed && print_inventory(&survey);
    if (view == OPTION_ENFORCE_READY)
        return survey.count && print_readiness(&survey, as_json);
    return print_status(&survey, as_json);
}

int command_status(int argc, char **argv)
{
    struct common_options common = { 0 };
    const char *format = NULL;
    int view = 0;

    for (int option; (option = options_next(&common, argc, argv, rows)) != OPTIONS_END;) {
        if (option == OPTION_HELP) {
            fputs(help, stdout);
            return EXIT_SUCCESS;
        }
        if (option == OPTIONS_BAD)
            return EXIT_USAGE;
        if (option == OPTION_FORMAT)
            format = optarg;
        else if (view && view != option)
            return log_error(EXIT_USAGE, "status: give --inventory or --enforce-ready, not both");
        else
            view = option;
    }
    bool as_json = text_is(text_of(format), "json");
    if (format && !as_json && strcmp(format, "text") != 0)
        return log_error(EXIT_USAGE, "--format %s: not text or json", format);
    if (format && !as_json && view == OPTION_INVENTORY)
        return log_error(EXIT_USAGE, "the inventory is JSON; 'callgate audit' makes a table of it");
    if (optind < argc)
        return log_error(EXIT_USAGE, "status: unexpected '%s'", argv[optind]);

    bool well = show(common.state_path ?: DEFAULT_STATE_PATH, view, as_json);
    if (fflush(stdout) != 0 || ferror(stdout))
        return log_error(EXIT_FAILURE, "cannot write the output: %s", strerror(errno));
    return well ? EXIT_SUCCESS : EXIT_FAILURE;
}
