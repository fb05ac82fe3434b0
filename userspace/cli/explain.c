/* callgate explain: the rules for one target, and where each comes from. */
#include <errno.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/timespec.h"
#include "cli/commands.h"
#include "cli/offline.h"
#include "cli/options.h"
#include "policy/explain.h"

static const char help[] =
    "Usage: callgate explain [OPTIONS] [TOOL | --resource URI | --prompt NAME]\n\n"
    "Prints the verdict, settings, guards and exceptions that apply, each with where it comes\n"
    "from. With no name, does so for every tool of --tools.\n\n"
    "Options:\n"
    "  --policy FILE   the policy, in YAML or JSON\n"
    "  --preset NAME   add a built-in policy; may be repeated\n"
    "  --server NAME   the policy entry, if there are several\n"
    "  --tools FILE    known contracts, for their hints and to find misspelt names in the policy\n"
    "  --state DIR     where pins are kept\n"
    "  --workload NAME the server's workload, for pins\n"
    "  --mode MODE     audit or enforce, whatever the policy says\n"
    "  --agent         take the defaults of `agent` in place of those of `run` and `check`\n"
    "  --at TIME       show exceptions as at this RFC 3339 time\n"
    "  -h, --help      print this help\n";

enum {
    OPTION_RESOURCE = OPTION_OWN,
    OPTION_PROMPT,
    OPTION_AGENT,
    OPTION_AT,
    OPTION_WORKLOAD,
};

static const struct option rows[] = {
    COMMON_OPTION_ROWS,
    { "resource", required_argument, NULL, OPTION_RESOURCE },
    { "prompt", required_argument, NULL, OPTION_PROMPT },
    { "agent", no_argument, NULL, OPTION_AGENT },
    { "at", required_argument, NULL, OPTION_AT },
    { "workload", required_argument, NULL, OPTION_WORKLOAD },
    { 0 },
};

static int set_target(struct explain_request *request, enum explain_kind kind, const char *name)
{
    if (request->name.len)
        return log_error(-EINVAL, "explain takes one tool, resource or prompt at a time");
    request->kind = kind;
    request->name = text_of(name);
    return *name ? 0 : log_error(-EINVAL, "the name to explain is empty");
}

static int take_option(struct explain_request *request, struct policy_options *policy, int option)
{
    switch (option) {
    case OPTION_RESOURCE:
        return set_target(request, EXPLAIN_RESOURCE, optarg);
    case OPTION_PROMPT:
        return set_target(request, EXPLAIN_PROMPT, optarg);
    case OPTION_AGENT:
        policy->default_mode = MODE_AUDIT;
        policy->allow_unknown_contracts = true;
        return 0;
    case OPTION_WORKLOAD:
        request->workload = optarg;
        return 0;
    case OPTION_AT:
        if (parse_time(optarg, &request->now_unix_ns))
            return 0;
        return log_error(-EINVAL, "--at %s: not a time such as 2027-01-31T09:30:00+01:00", optarg);
    default:
        return -EINVAL;
    }
}

static int explain(struct explain_request request, const struct policy_options *options)
{
    AUTO(policy_freep) struct policy *policy = NULL;
    AUTO(buf_free) struct buf out = { 0 };

    if (request.name.len == 0 && options->tools_path_count == 0)
        return log_error(-EINVAL, "name a tool, or give --resource, --prompt or --tools");
    int r = policy_load(options, &policy);
    if (r < 0)
        return r;
    request.policy = policy;
    request.server = offline_choose_entry(policy, options->path);
    request.mode_is_forced = options->forced_mode != MODE_UNSET;
    if (!request.server)
        return -EINVAL;

    r = explain_target(&request, &out);
    if (r == 0)
        r = file_write_all(STDOUT_FILENO, buf_text(&out));
    explain_warn_of_unknown_tools(policy, request.server);
    return r < 0 ? log_errno(r, "cannot write to stdout") : 0;
}

int command_explain(int argc, char **argv)
{
    struct common_options options = { .policy.default_mode = MODE_ENFORCE };
    AUTO(offline_free) struct offline offline = { 0 };
    const struct judge_host host = offline_host(&offline);
    struct explain_request request = { .host = &host, .workload = "", .now_unix_ns = unix_ns() };

    for (int option; (option = options_next(&options, argc, argv, rows)) != OPTIONS_END;) {
        if (option == OPTION_HELP) {
            fputs(help, stdout);
            return EXIT_SUCCESS;
        }
        if (take_option(&request, &options.policy, option) < 0)
            return EXIT_USAGE;
    }
    for (; optind < argc; optind++)
        if (set_target(&request, EXPLAIN_TOOL, argv[optind]) < 0)
            return EXIT_USAGE;
    if (offline_open_state(&offline, options.state_path) < 0)
        return EXIT_USAGE;
    return explain(request, &options.policy) < 0 ? EXIT_USAGE : EXIT_SUCCESS;
}
