#include <errno.h>
#include <sys/ioctl.h>

#include "audit/merge.h"
#include "audit/report.h"
#include "audit/sources.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "cli/audit_options.h"
#include "cli/commands.h"
#include "cli/control.h"

#define LOGGED_PROBLEMS 10

static void add_gate(void *fleet, pid_t gate, struct text inventory)
{
    char name[32];

    snprintf(name, sizeof(name), "gate %d", gate);
    struct source *source = fleet_add_source(fleet, SOURCE_GATE, text_of(name));
    if (source)
        merge_inventory(fleet, source, inventory);
}

static void add_gates(struct fleet *fleet, const char *state_path, uint64_t timeout_ns)
{
    unsigned patience_s = (timeout_ns + NS_PER_S - 1) / NS_PER_S;

    log_quiet = true;
    int gates = control_fetch_all(state_path, "inventory", patience_s, add_gate, fleet);
    log_quiet = false;

    struct source *source =
        gates > 0 ? NULL : fleet_add_source(fleet, SOURCE_GATE, text_of(state_path));
    if (source)
        fleet_note_problem(fleet, source, "%s",
                           gates ? log_last_error() : "no gate is running with this --state");
}

static void gather(const struct audit_options *options, struct fleet *fleet)
{
    for (size_t i = 0; i < options->tools_paths.count; i++)
        sources_add_tools_file(fleet, options->tools_paths.items[i]);
    if (options->command)
        sources_add_command(fleet, options->command, &options->fetch);
    for (size_t i = 0; i < options->urls.count; i++)
        sources_add_url(fleet, options->urls.items[i], &options->fetch);
    for (size_t i = 0; i < options->inventory_paths.count; i++)
        sources_add_inventories(fleet, options->inventory_paths.items[i]);
    if (options->agent_urls.count)
        agents_fetch(fleet, options->agent_urls.items, options->agent_urls.count, &options->agents);
    if (options->state_path)
        add_gates(fleet, options->state_path, options->agents.timeout_ns);
}

static void log_problems(const struct fleet *fleet)
{
    size_t count = 0;

    for (const struct source *source = fleet->sources; source; source = source->next)
        if (source->problem.len && count++ < LOGGED_PROBLEMS)
            log_info("%.*s: %.*s", TEXT_ARGS(source->name), TEXT_ARGS(source->problem));
    if (count > LOGGED_PROBLEMS)
        log_info("and %zu more", count - LOGGED_PROBLEMS);
}

/* The text report says all of this itself. The others go to a file that nobody may look at. */
static void log_outcome(const struct fleet *fleet)
{
    AUTO(buf_free) struct buf verdict = { 0 };

    log_problems(fleet);
    if (fleet->bar.score < 0)
        return;
    report_add_verdict(fleet, &verdict);
    log_info("%s", buf_string(&verdict));
}

static int write_report(const struct audit_options *options, const struct fleet *fleet)
{
    AUTO(buf_free) struct buf out = { 0 };
    struct winsize window = { 0 };

    ioctl(STDOUT_FILENO, TIOCGWINSZ, &window);
    options->report(fleet,
                    &(struct report_options){ .unix_ns = unix_ns(),
                                              .width = window.ws_col,
                                              .findings = options->findings },
                    &out);
    return out.failed ? -ENOMEM : file_write_all(STDOUT_FILENO, buf_text(&out));
}

int command_audit(int argc, char **argv)
{
    AUTO(audit_options_free) struct audit_options options = { 0 };
    AUTO(fleet_free) struct fleet fleet = { 0 };

    int r = audit_options_read(&options, argc, argv);
    if (r != 0)
        return r < 0 ? EXIT_USAGE : EXIT_SUCCESS;
    gather(&options, &fleet);
    if (fleet_finish(&fleet, &options.bar) < 0)
        return log_error(EXIT_USAGE, "out of memory");
    if (!fleet.summary.sources_read) {
        log_problems(&fleet);
        return EXIT_USAGE;
    }
    r = write_report(&options, &fleet);
    if (r < 0) {
        log_errno(r, "cannot write the report");
        return EXIT_USAGE;
    }
    if (options.report != report_as_text)
        log_outcome(&fleet);
    return fleet.summary.passed ? EXIT_SUCCESS : EXIT_REFUSED;
}
