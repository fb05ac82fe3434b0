#include <errno.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/timespec.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "cli/top_view.h"

#define MIN_INTERVAL_NS (100 * NS_PER_MS)

enum {
    OPTION_INTERVAL = OPTION_OWN,
    OPTION_COUNT,
    OPTION_SORT,
    OPTION_BATCH,
};

static const struct option rows[] = {
    { "state", required_argument, NULL, OPTION_STATE },
    { "interval", required_argument, NULL, OPTION_INTERVAL },
    { "count", required_argument, NULL, OPTION_COUNT },
    { "sort", required_argument, NULL, OPTION_SORT },
    { "batch", no_argument, NULL, OPTION_BATCH },
    { "help", no_argument, NULL, OPTION_HELP },
    { 0 },
};

static const char help[] =
    "Usage: callgate top [OPTIONS]\n\n"
    "Shows this node's calls, refusals, hold times and losses as they happen. The first letter of\n"
    "an order sorts by it, i inverts it, e hides servers that have ended, j and k scroll, and q\n"
    "quits.\n\n"
    "  --interval DURATION  between two looks, from 100ms (default: 1s)\n"
    "  --sort ORDER         calls, refused, would, hold, grade, name or pid (default: calls)\n"
    "  --batch              print plain text after each interval, as when not on a terminal\n"
    "  --count N            end after N intervals, or with 0 never (default: 1 in batch mode)\n"
    "  --state DIR          the gates' state directory (default: " DEFAULT_STATE_PATH ")\n";

struct top {
    const char *state_path;
    uint64_t interval_ns;
    uint64_t count;
    bool has_count;
    bool batch;
    struct top_view view;
    struct top_sample sample;
};

static void top_free(struct top *top)
{
    top_sample_free(&top->sample);
}

/* Returns false for a key that ends it. */
static bool obey(struct top_view *view, int key)
{
    for (const struct top_order *order = top_orders; order->name; order++) {
        if (key != order->name[0])
            continue;
        view->order = order;
        view->reversed = false;
        view->first_row = 0;
    }
    view->reversed ^= key == 'i';
    view->hides_ended ^= key == 'e';
    if (key == 'j' || key == KEY_DOWN || key == KEY_PAGE_DOWN)
        view->first_row += key == KEY_PAGE_DOWN ? view->page_rows : 1;
    if (key == 'k' || key == KEY_UP || key == KEY_PAGE_UP)
        view->first_row -= MIN(view->first_row, key == KEY_PAGE_UP ? view->page_rows : 1);
    return key != 'q' && key != KEY_GONE;
}

/* Returns whether to go on. */
static bool show_for_an_interval(struct top *top)
{
    /* From now, so that a gate that is slow to answer leaves time for keys. */
    uint64_t until_ns = monotonic_ns() + top->interval_ns;

    do {
        AUTO(buf_free) struct buf frame = { 0 };
        top->view.size = terminal_size();
        top_render(&top->sample, &top->view, &frame);
        terminal_show(buf_text(&frame));
        if (!obey(&top->view, terminal_await_key(until_ns)))
            return false;
    } while (monotonic_ns() < until_ns);
    return true;
}

static int run_live(struct top *top)
{
    int r = terminal_enter();

    if (r < 0)
        return log_error(EXIT_FAILURE, "cannot use the terminal: %s", strerror(-r));
    for (uint64_t done = 1; show_for_an_interval(top) && done != top->count; done++)
        top_sample_advance(&top->sample, top->state_path);
    terminal_leave();
    return EXIT_SUCCESS;
}

static int run_batch(struct top *top)
{
    for (uint64_t done = 0; done < top->count || top->count == 0; done++) {
        AUTO(buf_free) struct buf frame = { 0 };
        struct timespec until = timespec_of(top->sample.taken_ns + top->interval_ns);
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
        top_sample_advance(&top->sample, top->state_path);
        if (top->sample.survey.count == 0)
            break;
        buf_add_string(&frame, done ? "\n" : "");
        top_render(&top->sample, &top->view, &frame);
        int r = frame.failed ? -ENOMEM : file_write_all(STDOUT_FILENO, buf_text(&frame));
        if (r < 0)
            return log_error(EXIT_FAILURE, "cannot write the output: %s", strerror(-r));
    }
    return top->sample.survey.failed
               ? log_error(EXIT_FAILURE, "%s", buf_string(&top->sample.trouble))
               : EXIT_SUCCESS;
}

static bool take_order(struct top *top)
{
    for (top->view.order = top_orders; top->view.order->name; top->view.order++)
        if (strcmp(top->view.order->name, optarg) == 0)
            return true;
    return log_error(false, "--sort %s: not calls, refused, would, hold, grade, name or pid",
                     optarg);
}

static bool take_option(struct top *top, int option)
{
    switch (option) {
    case OPTION_INTERVAL:
        return (parse_duration(optarg, &top->interval_ns) && top->interval_ns >= MIN_INTERVAL_NS) ||
               log_error(false, "--interval %s: give a duration from 100ms, such as 2s", optarg);
    case OPTION_COUNT:
        top->has_count = true;
        top->count = strtoull(optarg, NULL, 10);
        return (*optarg && !optarg[strspn(optarg, "0123456789")]) ||
               log_error(false, "--count %s: not a whole number", optarg);
    case OPTION_SORT:
        return take_order(top);
    case OPTION_BATCH:
        top->batch = true;
        return true;
    default:
        return false;
    }
}

int command_top(int argc, char **argv)
{
    struct common_options common = { 0 };
    AUTO(top_free) struct top top = { .interval_ns = NS_PER_S, .view.order = top_orders };

    for (int option; (option = options_next(&common, argc, argv, rows)) != OPTIONS_END;) {
        if (option == OPTION_HELP) {
            fputs(help, stdout);
            return EXIT_SUCCESS;
        }
        if (!take_option(&top, option))
            return EXIT_USAGE;
    }
    if (optind < argc)
        return log_error(EXIT_USAGE, "top: unexpected '%s'", argv[optind]);
    top.state_path = common.state_path ?: DEFAULT_STATE_PATH;
    top.batch |= !terminal_is_usable();
    if (!top.has_count)
        top.count = top.batch;

    top_sample_advance(&top.sample, top.state_path);
    if (top.sample.survey.count == 0)
        return log_error(EXIT_FAILURE, "%s", buf_string(&top.sample.trouble));
    return top.batch ? run_batch(&top) : run_live(&top);
}
