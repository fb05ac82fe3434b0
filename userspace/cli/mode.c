#include <errno.h>
#include <getopt.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/timespec.h"
#include "cli/commands.h"
#include "cli/control.h"
#include "cli/options.h"
#include "supervisor/override.h"

enum {
    OPTION_FOR = OPTION_OWN,
    OPTION_REASON
};

static const struct option rows[] = {
    { "state", required_argument, NULL, OPTION_STATE },
    { "for", required_argument, NULL, OPTION_FOR },
    { "reason", required_argument, NULL, OPTION_REASON },
    { "help", no_argument, NULL, OPTION_HELP },
    { 0 },
};

static const char help[] =
    "Usage: callgate mode [OPTIONS] [lockdown | audit | normal]\n\n"
    "Overrides the policy of every gate that uses the state directory, now and when one starts.\n"
    "Returns once they all obey. Without a mode, shows the one in force.\n\n"
    "  lockdown        refuse every call to a tool, resource or prompt\n"
    "  audit           refuse nothing; needs --for\n"
    "  normal          follow the policy again\n\n"
    "  --for DURATION  return to normal after this long, such as 30m\n"
    "  --reason TEXT   goes into the records\n"
    "  --state DIR     the gates' state directory (default: " DEFAULT_STATE_PATH ")\n";

static void print_order(const struct override_order *order)
{
    AUTO(buf_free) struct buf details = { 0 };

    if (order->override != OVERRIDE_NONE)
        override_describe(order, &details);
    printf("%s%s%s\n", override_name(order->override), details.len ? " " : "",
           buf_string(&details));
}

static int show(const char *state_path)
{
    struct override_order order;

    if (override_read(state_path, &order) < 0)
        return EXIT_FAILURE;
    print_order(&order);
    return EXIT_SUCCESS;
}

static int change(const char *state_path, const char *name, struct override_order *order)
{
    while (order->override <= OVERRIDE_LOCKDOWN &&
           strcmp(name, override_name(order->override)) != 0)
        order->override++;
    if (order->override > OVERRIDE_LOCKDOWN)
        return log_error(EXIT_USAGE, "mode: '%s' is not lockdown, audit or normal", name);
    if (order->override == OVERRIDE_AUDIT && !order->until_unix_s)
        return log_error(
            EXIT_USAGE, "mode audit lets everything through, so it needs --for, such as --for 30m");
    if (order->override == OVERRIDE_NONE && order->until_unix_s)
        return log_error(EXIT_USAGE, "mode normal takes no --for");

    int gates = override_write(state_path, order) < 0 ? -EIO : control_reload_all(state_path);
    if (gates < 0)
        return EXIT_FAILURE;
    if (gates == 0 && order->override != OVERRIDE_NONE)
        return log_error(EXIT_FAILURE,
                         "no gate is running with --state %s, so nothing has changed yet; the mode "
                         "holds for any that starts",
                         state_path);
    print_order(order);
    return EXIT_SUCCESS;
}

int command_mode(int argc, char **argv)
{
    struct common_options common = { 0 };
    struct override_order order = { .by = getuid() };
    uint64_t duration_ns;

    for (int option; (option = options_next(&common, argc, argv, rows)) != OPTIONS_END;) {
        if (option == OPTION_HELP) {
            fputs(help, stdout);
            return EXIT_SUCCESS;
        }
        if (option == OPTION_REASON)
            snprintf(order.reason, sizeof(order.reason), "%s", optarg);
        else if (option != OPTION_FOR)
            return EXIT_USAGE;
        else if (parse_duration(optarg, &duration_ns))
            order.until_unix_s = (unix_ns() + duration_ns + NS_PER_S - 1) / NS_PER_S;
        else
            return log_error(EXIT_USAGE, "--for %s: not a duration such as 90s, 30m or 2h", optarg);
    }

    const char *state_path = common.state_path ? common.state_path : DEFAULT_STATE_PATH;
    if (argc - optind > 1)
        return log_error(EXIT_USAGE, "mode: unexpected '%s'", argv[optind + 1]);
    /* A misspelt directory must not pass for a lockdown. */
    if (access(state_path, X_OK) < 0) {
        log_errno(-errno, "--state %s", state_path);
        return EXIT_USAGE;
    }
    return optind == argc ? show(state_path) : change(state_path, argv[optind], &order);
}
