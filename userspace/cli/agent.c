#include <errno.h>
#include <limits.h>
#include <sys/wait.h>

#include "base/log.h"
#include "cli/agent_kubernetes.h"
#include "cli/commands.h"
#include "cli/gate.h"
#include "supervisor/bpffs.h"

enum {
    OPTION_PID = OPTION_OWN,
    OPTION_METRICS_NAMES,
    OPTION_BPFFS,
    OPTION_LISTEN,
    OPTION_CGROUP,
    OPTION_ALL
};

static const struct option rows[] = {
    COMMON_OPTION_ROWS,
    KUBERNETES_OPTION_ROWS,
    { "bpffs", required_argument, NULL, OPTION_BPFFS },
    { "listen", required_argument, NULL, OPTION_LISTEN },
    ACCESS_OPTION_ROWS,
    { "metrics-names", required_argument, NULL, OPTION_METRICS_NAMES },
    { "pid", required_argument, NULL, OPTION_PID },
    { "cgroup", required_argument, NULL, OPTION_CGROUP },
    { "all", no_argument, NULL, OPTION_ALL },
    { 0 },
};

// clang-format off
static const char help[] =
    "Usage: callgate agent [OPTIONS] SCOPE...\n\n"
    "Watches the MCP servers in scope, running or yet to start, until SIGTERM or SIGINT. Prints\n"
    "'callgate: ready' on stderr once it is watching. Needs root.\n\n"
    "Scope, one or more of:\n"
    "  --pid N         this process, gated from its next byte, and its descendants\n"
    "  --cgroup DIR    the processes in this cgroup (v2) and below it\n"
    "  --all           every process\n\n"
    KUBERNETES_OPTIONS_HELP
    "Options:\n"
    LISTEN_OPTION_HELP
    BPFFS_OPTION_HELP
    METRICS_NAMES_OPTION_HELP
    COMMON_OPTIONS_HELP("audit", "stdout");
// clang-format on

static void say_ready(void)
{
    log_info("ready");
}

static int add_pid(pid_t *pids, size_t *count, const char *text)
{
    char *end;
    long pid = strtol(text, &end, 10);

    if (*end || pid <= 0 || pid > INT_MAX)
        return log_error(-EINVAL, "--pid %s: not a process id", text);
    for (size_t i = 0; i < *count; i++)
        if (pids[i] == pid)
            return 0;
    pids[(*count)++] = (pid_t)pid;
    return 0;
}

int command_agent(int argc, char **argv)
{
    struct common_options common = {
        .policy = { .default_mode = MODE_AUDIT, .allow_unknown_contracts = true },
    };
    struct kubernetes_flags kubernetes = { 0 };
    AUTO(freep) pid_t *pids = calloc(argc, sizeof(*pids));
    AUTO(freep) const char **cgroups = calloc(argc, sizeof(*cgroups));
    struct supervisor_options options = {
        .pids = pids, .cgroups = cgroups, .metrics_names = METRICS_NAME_NONE, .on_ready = say_ready
    };

    if (!pids || !cgroups)
        return log_error(EXIT_FAILURE, "out of memory");
    for (int option; (option = options_next(&common, argc, argv, rows)) != OPTIONS_END;) {
        if (option == OPTION_LISTEN) {
            options.listen = optarg;
        } else if (option == OPTION_BPFFS) {
            options.bpffs = optarg;
        } else if (option == OPTION_METRICS_NAMES) {
            if (gate_parse_metrics_names(optarg, &options.metrics_names) < 0)
                return EXIT_USAGE;
        } else if (option == OPTION_CGROUP) {
            cgroups[options.cgroup_count++] = optarg;
        } else if (option == OPTION_ALL) {
            options.all = true;
        } else if (is_kubernetes_option(option)) {
            if (kubernetes_take_option(&kubernetes, option) < 0)
                return EXIT_USAGE;
        } else if (option == OPTION_HELP) {
            fputs(help, stdout);
            return EXIT_SUCCESS;
        } else if (option != OPTION_PID || add_pid(pids, &options.pid_count, optarg) < 0) {
            return EXIT_USAGE;
        }
    }
    if (optind < argc)
        return log_error(EXIT_USAGE,
                         "agent: unexpected '%s'; to start a server, use 'callgate run'",
                         argv[optind]);
    if (!options.pid_count && !options.cgroup_count && !options.all)
        return log_error(EXIT_USAGE, "agent: no scope; give --pid N, --cgroup DIR or --all");
    if (kubernetes_apply(&kubernetes, &options) < 0)
        return EXIT_USAGE;

    int status = gate_run(&common, STDOUT_FILENO, &options);
    return WEXITSTATUS(status);
}
