#include "base/log.h"
#include "base/timespec.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "cli/standby.h"
#include "supervisor/bpffs.h"
#include "supervisor/leftovers.h"

enum {
    OPTION_BPFFS = OPTION_OWN,
    OPTION_WAIT,
    OPTION_STANDBY,
    OPTION_GRACE
};

static const struct option rows[] = {
    { "state", required_argument, NULL, OPTION_STATE },
    { "bpffs", required_argument, NULL, OPTION_BPFFS },
    { "wait", required_argument, NULL, OPTION_WAIT },
    { "standby", no_argument, NULL, OPTION_STANDBY },
    { "grace", required_argument, NULL, OPTION_GRACE },
    { "help", no_argument, NULL, OPTION_HELP },
    { 0 },
};

// clang-format off
static const char help[] =
    "Usage: callgate cleanup [OPTIONS]\n\n"
    "Removes what gates that have ended left in the kernel: pinned probes, and cgroups. Servers\n"
    "that were waiting go on, unjudged. Records, contracts and pins of definitions are kept. Exits\n"
    "with 1 if a gate with pinned probes is still running. Needs root.\n\n"
    "  --state DIR     only the gates that had this --state (default: all)\n"
    BPFFS_OPTION_HELP
    "  --wait TIME     wait so long, such as 30s, for running gates to end\n"
    "  --standby       first sleep until SIGTERM or SIGINT; then do nothing if another process\n"
    "                  stands by for the same --state, as in an upgrade\n"
    "  --grace TIME    with --standby, give that other process so long to start\n"
    "  -h, --help      print this help\n";
// clang-format on

static void tell(const struct clearance *clearance)
{
    if (clearance->gates)
        printf("Removed the probes of %zu gate%s. Reads or writes that went on unjudged: %zu.\n",
               clearance->gates, clearance->gates == 1 ? "" : "s", clearance->waiting);
    if (clearance->cgroups)
        printf("Removed %zu cgroup%s.\n", clearance->cgroups, clearance->cgroups == 1 ? "" : "s");
    if (clearance->running)
        log_error(0, "a gate is still running, and keeps its probes; stop it first");
    else if (!clearance->gates && !clearance->cgroups && !clearance->failures)
        puts("Nothing was left.");
}

int command_cleanup(int argc, char **argv)
{
    struct common_options common = { 0 };
    const char *bpffs = NULL;
    uint64_t wait_ns = 0, grace_ns = 0;
    bool standby = false, relieved = false;

    for (int option; (option = options_next(&common, argc, argv, rows)) != OPTIONS_END;) {
        if (option == OPTION_BPFFS) {
            bpffs = optarg;
        } else if (option == OPTION_WAIT) {
            if (!parse_duration(optarg, &wait_ns))
                return log_error(EXIT_USAGE, "--wait %s: not a duration, such as 30s", optarg);
        } else if (option == OPTION_GRACE) {
            if (!parse_duration(optarg, &grace_ns))
                return log_error(EXIT_USAGE, "--grace %s: not a duration, such as 10s", optarg);
        } else if (option == OPTION_STANDBY) {
            standby = true;
        } else if (option == OPTION_HELP) {
            fputs(help, stdout);
            return EXIT_SUCCESS;
        } else {
            return EXIT_USAGE;
        }
    }
    if (optind < argc)
        return log_error(EXIT_USAGE, "cleanup: unexpected '%s'", argv[optind]);
    if (standby && !common.state_path)
        return log_error(EXIT_USAGE, "cleanup: --standby needs --state");
    if (grace_ns && !standby)
        return log_error(EXIT_USAGE, "cleanup: --grace needs --standby");
    if (standby && standby_until_stopped(common.state_path, grace_ns, &relieved) < 0)
        return EXIT_USAGE;
    if (relieved) {
        puts("Another process stands by, so nothing was removed.");
        return EXIT_SUCCESS;
    }

    struct clearance clearance = leftovers_clear(bpffs_path(bpffs), common.state_path, wait_ns);
    tell(&clearance);
    return clearance.running || clearance.failures ? EXIT_REFUSED : EXIT_SUCCESS;
}
