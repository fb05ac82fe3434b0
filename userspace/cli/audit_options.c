#include "cli/audit_options.h"

#include <ctype.h>
#include <errno.h>

#include "audit/sources.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/timespec.h"
#include "cli/control.h"
#include "cli/options.h"

#define DEFAULT_TIMEOUT_NS (30 * NS_PER_S)
#define DEFAULT_PARALLEL 32
#define MAX_PARALLEL 256
#define MAX_SETTINGS_BYTES (16 * MIB)

enum {
    OPTION_TOOLS_FILE = OPTION_OWN,
    OPTION_URL,
    OPTION_HEADER,
    OPTION_INVENTORY,
    OPTION_AGENT,
    OPTION_AGENTS,
    OPTION_ALL_ADDRESSES,
    OPTION_TOKEN_FILE,
    OPTION_CA_FILE,
    OPTION_TIMEOUT,
    OPTION_PARALLEL,
    OPTION_FORMAT,
    OPTION_FINDINGS,
    OPTION_FAIL_UNDER,
    OPTION_ALLOW_UNGRADED,
    OPTION_ALLOW_UNREAD,
};

static const struct option rows[] = {
    { "tools", required_argument, NULL, OPTION_TOOLS_FILE },
    { "url", required_argument, NULL, OPTION_URL },
    { "header", required_argument, NULL, OPTION_HEADER },
    { "state", required_argument, NULL, OPTION_STATE },
    { "inventory", required_argument, NULL, OPTION_INVENTORY },
    { "agent", required_argument, NULL, OPTION_AGENT },
    { "agents", required_argument, NULL, OPTION_AGENTS },
    { "all-addresses", no_argument, NULL, OPTION_ALL_ADDRESSES },
    { "token-file", required_argument, NULL, OPTION_TOKEN_FILE },
    { "ca-file", required_argument, NULL, OPTION_CA_FILE },
    { "timeout", required_argument, NULL, OPTION_TIMEOUT },
    { "parallel", required_argument, NULL, OPTION_PARALLEL },
    { "format", required_argument, NULL, OPTION_FORMAT },
    { "findings", no_argument, NULL, OPTION_FINDINGS },
    { "fail-under", required_argument, NULL, OPTION_FAIL_UNDER },
    { "allow-ungraded", no_argument, NULL, OPTION_ALLOW_UNGRADED },
    { "allow-unread", no_argument, NULL, OPTION_ALLOW_UNREAD },
    { "help", no_argument, NULL, OPTION_HELP },
    { 0 },
};

static const char help[] =
    "Usage: callgate audit [OPTIONS] [-- COMMAND...]\n\n"
    "Grades MCP servers' tool definitions from A to F, with a fix for each finding. Sources add\n"
    "up; with none, it asks the gates that run on this node. COMMAND is started, asked for its\n"
    "tools and ended. Exits 0, or 1 if it fails --fail-under, or 2 if no source could be read.\n\n"
    "  --tools FILE        a tools/list response, its result, or an array of tools; repeatable\n"
    "  --url URL           an MCP server over HTTP; repeatable\n"
    "  --header HEADER     'Name: value' for --url, or @FILE with one a line; repeatable\n"
    "  --state DIR         the gates that use this directory (default: " DEFAULT_STATE_PATH ")\n"
    "  --inventory PATH    a file or directory of what 'status --inventory' prints; repeatable\n"
    "  --agent URL         an agent's --listen address; repeatable\n"
    "  --agents FILE       such addresses, one a line; repeatable\n"
    "  --all-addresses     ask an agent at every address that its host name has\n"
    "  --token-file FILE   the token of the agents' --inventory-token\n"
    "  --ca-file FILE      the certificate authorities to trust, in place of the system's\n"
    "  --timeout DURATION  for each server or agent (default: 30s)\n"
    "  --parallel N        how many agents to ask at once (default: 32)\n"
    "  --format FORMAT     text, json, sarif or html (default: text)\n"
    "  --findings          in text, list the findings for agents' servers too\n"
    "  --fail-under GRADE  a letter, or a score up to 100, that every server must reach\n"
    "  --allow-ungraded    pass although a server's tools are not known\n"
    "  --allow-unread      pass although a source could not be read\n"
    "  -h, --help          print this help\n";

void audit_options_free(struct audit_options *options)
{
    free(options->tools_paths.items);
    free(options->urls.items);
    free(options->inventory_paths.items);
    free(options->agent_urls.items);
    free(options->headers.items);
    arena_free(&options->memory);
}

static int append(struct strings *list, const char *item)
{
    bool is_full = (list->count & (list->count - 1)) == 0;
    const char **items =
        is_full ? reallocarray(list->items, 2 * list->count + 1, sizeof(*items)) : list->items;

    if (!items)
        return log_error(OPTIONS_BAD, "out of memory");
    list->items = items;
    items[list->count++] = item;
    return 0;
}

static char *trim(char *text)
{
    size_t len = strlen(text);

    while (len && isspace((uint8_t)text[len - 1]))
        text[--len] = '\0';
    return text + strspn(text, " \t\r\n");
}

/* NULL after logging the cause. */
static char *read_settings(struct audit_options *options, const char *path)
{
    AUTO(buf_free) struct buf content = { 0 };

    int r = sources_read_file(path, MAX_SETTINGS_BYTES, &content);
    char *copy = r < 0 ? NULL : arena_copy(&options->memory, text_skip_bom(buf_text(&content)));
    if (!copy)
        log_errno(r < 0 ? r : -ENOMEM, "cannot read %s", path);
    else if (strlen(buf_string(&content)) < content.len)
        log_error(0, "%s seems to be UTF-16 or binary; save it as UTF-8", path);
    else
        return copy;
    return NULL;
}

/* Lines are never quoted, since they may be secret. `check` says what is wrong with one. */
static int append_lines(struct audit_options *options, const char *path, struct strings *list,
                        const char *(*check)(const char *line), bool has_comments)
{
    char *rest = read_settings(options, path);
    size_t before = list->count;

    if (!rest)
        return OPTIONS_BAD;
    for (size_t number = 1; rest; number++) {
        const char *line = trim(strsep(&rest, "\n"));
        if (!*line || (has_comments && *line == '#'))
            continue;
        const char *fault = check(line);
        if (fault)
            return log_error(OPTIONS_BAD, "%s:%zu: %s", path, number, fault);
        if (append(list, line) < 0)
            return OPTIONS_BAD;
    }
    return list->count > before ? 0 : log_error(OPTIONS_BAD, "%s is empty", path);
}

static const char *check_header(const char *header)
{
    size_t name_len = strcspn(header, ": \t");

    return name_len && header[name_len] == ':' && !strpbrk(header, "\r\n") ? NULL
                                                                           : "expected Name: value";
}

static int append_checked(const char *option, struct strings *list,
                          const char *(*check)(const char *value))
{
    const char *fault = check(optarg);

    return fault ? log_error(OPTIONS_BAD, "--%s: %s", option, fault) : append(list, optarg);
}

static const char *check_token(const char *token)
{
    while (isgraph((uint8_t)*token))
        token++;
    return *token ? "a token is ASCII without spaces" : NULL;
}

/* While a token is being replaced, the agents' file holds several. */
static int read_token(struct audit_options *options, const char *path)
{
    struct strings tokens = { 0 };

    int r = append_lines(options, path, &tokens, check_token, false);
    if (r == 0 && tokens.count)
        options->agents.token = text_of(tokens.items[0]);
    free(tokens.items);
    return r;
}

/* -1 unless it is a whole number up to `limit`. */
static int parse_number(const char *text, long limit)
{
    char *end;
    long number = strtol(text, &end, 10);

    return isdigit((uint8_t)*text) && !*end && number <= limit ? (int)number : -1;
}

static int set_bar(struct bar *bar)
{
    bool is_letter = isalpha((uint8_t)optarg[0]) && !optarg[1];

    bar->score = is_letter ? grade_floor((char)toupper(optarg[0])) : parse_number(optarg, 100);
    if (bar->score < 0)
        return log_error(OPTIONS_BAD, "--fail-under %s: not A, B, C, D, F or a score from 0 to 100",
                         optarg);
    return 0;
}

static int set_format(struct audit_options *options)
{
    static const struct {
        const char *name;
        report_fn *report;
    } formats[] = { { "text", report_as_text },
                    { "json", report_as_json },
                    { "sarif", report_as_sarif },
                    { "html", report_as_html } };

    for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
        if (strcasecmp(optarg, formats[i].name) == 0) {
            options->report = formats[i].report;
            return 0;
        }
    }
    return log_error(OPTIONS_BAD, "--format %s: not text, json, sarif or html", optarg);
}

static int set_timeout(struct audit_options *options)
{
    if (!parse_duration(optarg, &options->fetch.timeout_ns) || !options->fetch.timeout_ns)
        return log_error(OPTIONS_BAD, "--timeout %s: not a duration such as 500ms or 30s", optarg);
    return 0;
}

static int set_parallel(struct agents_options *agents)
{
    int count = parse_number(optarg, MAX_PARALLEL);

    if (count < 1)
        return log_error(OPTIONS_BAD, "--parallel %s: not from 1 to %d", optarg, MAX_PARALLEL);
    agents->parallel = count;
    return 0;
}

static int set_ca_file(struct audit_options *options)
{
    options->fetch.ca_file = optarg;
    return access(optarg, R_OK) < 0 ? log_errno(-errno, "cannot read %s", optarg) : 0;
}

static int take_option(struct audit_options *options, int option)
{
    switch (option) {
    case OPTION_TOOLS_FILE:
        return append(&options->tools_paths, optarg);
    case OPTION_URL:
        return append(&options->urls, optarg);
    case OPTION_HEADER:
        return optarg[0] == '@'
                   ? append_lines(options, optarg + 1, &options->headers, check_header, true)
                   : append_checked("header", &options->headers, check_header);
    case OPTION_INVENTORY:
        return append(&options->inventory_paths, optarg);
    case OPTION_AGENT:
        return append_checked("agent", &options->agent_urls, agents_check_url);
    case OPTION_AGENTS:
        return append_lines(options, optarg, &options->agent_urls, agents_check_url, true);
    case OPTION_TOKEN_FILE:
        return read_token(options, optarg);
    case OPTION_CA_FILE:
        return set_ca_file(options);
    case OPTION_TIMEOUT:
        return set_timeout(options);
    case OPTION_PARALLEL:
        return set_parallel(&options->agents);
    case OPTION_FORMAT:
        return set_format(options);
    case OPTION_FAIL_UNDER:
        return set_bar(&options->bar);
    case OPTION_ALL_ADDRESSES:
        options->agents.all_addresses = true;
        return 0;
    case OPTION_FINDINGS:
        options->findings = true;
        return 0;
    case OPTION_ALLOW_UNGRADED:
        options->bar.allow_ungraded = true;
        return 0;
    case OPTION_ALLOW_UNREAD:
        options->bar.allow_unread = true;
        return 0;
    case OPTION_HELP:
        fputs(help, stdout);
        return 1;
    default:
        return OPTIONS_BAD;
    }
}

static int check_together(const struct audit_options *options)
{
    if (options->headers.count && !options->urls.count)
        return log_error(OPTIONS_BAD, "--header goes with --url");
    if (!options->agent_urls.count && (options->agents.token.len || options->agents.all_addresses))
        return log_error(OPTIONS_BAD, "--%s goes with --agent or --agents",
                         options->agents.token.len ? "token-file" : "all-addresses");
    if (options->bar.score < 0 && (options->bar.allow_ungraded || options->bar.allow_unread))
        return log_error(OPTIONS_BAD, "--allow-%s goes with --fail-under",
                         options->bar.allow_ungraded ? "ungraded" : "unread");
    return 0;
}

int audit_options_read(struct audit_options *options, int argc, char **argv)
{
    struct common_options common = { .stop_at_operands = true };

    options->report = report_as_text;
    options->bar.score = -1;
    options->fetch.timeout_ns = DEFAULT_TIMEOUT_NS;
    options->agents.parallel = DEFAULT_PARALLEL;
    for (int option; (option = options_next(&common, argc, argv, rows)) != OPTIONS_END;) {
        int r = take_option(options, option);
        if (r != 0)
            return r;
    }

    /* Without the dashes, a file that was meant to be read would be run. */
    bool has_dashes = strcmp(argv[optind - 1], "--") == 0;
    if (optind < argc && !has_dashes)
        return log_error(OPTIONS_BAD,
                         "audit: unexpected '%s'; a file goes after --tools or --inventory, and a "
                         "command after --",
                         argv[optind]);
    if (optind == argc && has_dashes)
        return log_error(OPTIONS_BAD, "audit: no command after --");
    options->command = has_dashes ? argv + optind : NULL;

    bool has_source = options->command || options->tools_paths.count || options->urls.count ||
                      options->inventory_paths.count || options->agent_urls.count;
    options->state_path = common.state_path || has_source ? common.state_path : DEFAULT_STATE_PATH;
    options->fetch.headers = options->headers.items;
    options->fetch.header_count = options->headers.count;
    options->agents.timeout_ns = options->fetch.timeout_ns;
    options->agents.ca_file = options->fetch.ca_file;
    return check_together(options);
}
