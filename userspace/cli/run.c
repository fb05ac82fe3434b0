#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/log.h"
#include "cli/commands.h"
#include "cli/gate.h"
#include "supervisor/bpffs.h"

#define MAX_EXPOSED 64

enum {
    OPTION_USER = OPTION_OWN,
    OPTION_METRICS_NAMES,
    OPTION_BPFFS,
    OPTION_ISOLATE,
    OPTION_EXPOSE,
    OPTION_LISTEN
};

static const struct option rows[] = {
    COMMON_OPTION_ROWS,
    { "bpffs", required_argument, NULL, OPTION_BPFFS },
    { "expose", required_argument, NULL, OPTION_EXPOSE },
    { "isolate", no_argument, NULL, OPTION_ISOLATE },
    { "listen", required_argument, NULL, OPTION_LISTEN },
    ACCESS_OPTION_ROWS,
    { "metrics-names", required_argument, NULL, OPTION_METRICS_NAMES },
    { "user", required_argument, NULL, OPTION_USER },
    { 0 },
};

// clang-format off
static const char help[] =
    "Usage: callgate run [OPTIONS] -- COMMAND [ARGUMENT...]\n\n"
    "Starts one MCP server under the gate, children included. The server inherits stdin and\n"
    "stdout; callgate relays nothing, passes signals on, and exits as the server does. Needs root.\n\n"
    "  --user NAME     run the server as this user\n"
    "  --isolate       run it in a bubblewrap sandbox with only its entry's roots, and with no\n"
    "                  network unless the entry's effects.connect lists a destination\n"
    "  --expose PATH   let it read PATH there too, such as its own code; repeatable\n"
    LISTEN_OPTION_HELP
    BPFFS_OPTION_HELP
    METRICS_NAMES_OPTION_HELP
    COMMON_OPTIONS_HELP("enforce", "stderr");
// clang-format on

static int end_by_signal(int number)
{
    sigset_t set;

    prctl(PR_SET_DUMPABLE, 0); /* the crash was not ours */
    sigemptyset(&set);
    sigaddset(&set, number);
    signal(number, SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &set, NULL);
    raise(number);
    return 128 + number; /* a pid namespace's first process survives that */
}

int command_run(int argc, char **argv)
{
    struct common_options common = { .policy.default_mode = MODE_ENFORCE,
                                     .stop_at_operands = true };
    const char *exposed[MAX_EXPOSED];
    struct supervisor_options options = { .metrics_names = METRICS_NAME_NONE, .exposed = exposed };

    for (int option; (option = options_next(&common, argc, argv, rows)) != OPTIONS_END;) {
        if (option == OPTION_LISTEN) {
            options.listen = optarg;
        } else if (option == OPTION_BPFFS) {
            options.bpffs = optarg;
        } else if (option == OPTION_METRICS_NAMES) {
            if (gate_parse_metrics_names(optarg, &options.metrics_names) < 0)
                return EXIT_USAGE;
        } else if (option == OPTION_USER) {
            options.user = optarg;
        } else if (option == OPTION_ISOLATE) {
            options.isolate = true;
        } else if (option == OPTION_EXPOSE) {
            if (options.exposed_count == MAX_EXPOSED)
                return log_error(EXIT_USAGE, "--expose may be given %d times at most", MAX_EXPOSED);
            exposed[options.exposed_count++] = optarg;
        } else if (option == OPTION_HELP) {
            fputs(help, stdout);
            return EXIT_SUCCESS;
        } else {
            return EXIT_USAGE;
        }
    }
    if (optind == argc)
        return log_error(EXIT_USAGE, "run: no command; try: callgate run -- COMMAND [ARGUMENT...]");
    if (options.exposed_count && !options.isolate)
        return log_error(EXIT_USAGE, "run: --expose needs --isolate");

    options.command = argv + optind;
    int status = gate_run(&common, STDERR_FILENO, &options);
    return WIFSIGNALED(status) ? end_by_signal(WTERMSIG(status)) : WEXITSTATUS(status);
}
