/* callgate check: the gate's framer and judge, fed from a file. */
#include <errno.h>
#include <fcntl.h>

#include "base/arena.h"
#include "base/clock.h"
#include "base/log.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "export/reporter.h"
#include "policy/judge.h"

// clang-format off
static const char help[] =
    "Usage: callgate check [OPTIONS] [CALLS]\n\n"
    "Judges the JSON-RPC requests in CALLS (default, or with '-': stdin) as the gate would, with\n"
    "no server and no privileges. Writes one record for each line that is not blank; a batch gets\n"
    "that of its worst member.\n\n"
    "Options:\n"
    COMMON_OPTIONS_HELP("enforce", "stdout")
    "\nExit status: 0 if every call would reach the server, as all do in audit mode; 1 if any is\n"
    "refused; 2 for bad usage or configuration, or if input or output fails.\n";
// clang-format on

/* The worst decision on the current line. It owns its texts, since the judge reuses its own. */
struct line_verdict {
    bool present;
    struct decision decision;
    struct arena texts;
    uint64_t start_unix_ns;
};

struct checker {
    const struct policy_server *server;
    struct conversation *conversation;
    struct judge *judge;
    struct reporter *reporter;
    size_t message_bytes;

    struct framer framer;
    struct buf frame;
    struct line_verdict line;
    bool any_refused;
};

static void checker_free(struct checker *checker)
{
    reporter_free(checker->reporter);
    judge_free(checker->judge);
    conversation_free(checker->conversation);
    buf_free(&checker->frame);
    arena_free(&checker->line.texts);
}

static bool stops_the_call(const struct decision *decision)
{
    return decision->enforced && verdict_refuses(decision->verdict);
}

static bool is_worse(const struct decision *a, const struct decision *b)
{
    if (stops_the_call(a) != stops_the_call(b))
        return stops_the_call(a);
    return a->verdict != b->verdict ? a->verdict > b->verdict : a->rule && !b->rule;
}

static void keep_decision(struct line_verdict *line, const struct decision *decision)
{
    arena_reset(&line->texts);
    line->decision = decision_copy(decision, &line->texts);
    line->present = true;
}

static void judge_frame(struct checker *checker)
{
    struct line_verdict *line = &checker->line;
    struct judge_request request = {
        .server = checker->server,
        .conversation = checker->conversation,
        .frame = { .len = checker->framer.len, .hints = &checker->framer.hints },
    };

    if (checker->frame.len == checker->framer.len)
        request.frame.bytes = buf_text(&checker->frame);
    if (!line->present)
        line->start_unix_ns = unix_ns();
    const struct ruling *ruling = judge_message(checker->judge, &request);
    for (size_t i = 0; i < ruling->count; i++)
        if (!line->present || is_worse(&ruling->decisions[i], &line->decision))
            keep_decision(line, &ruling->decisions[i]);
    buf_clear(&checker->frame);
}

static void report_line(struct checker *checker)
{
    struct line_verdict *line = &checker->line;

    if (!line->present)
        return;
    struct decision_report report = {
        .decision = &line->decision,
        .source = { .server = policy_server_name(checker->server) },
        .start_unix_ns = line->start_unix_ns,
        .end_unix_ns = unix_ns(),
    };
    reporter_decision(checker->reporter, &report);
    checker->any_refused |= stops_the_call(&line->decision);
    line->present = false;
}

static void feed_framer(struct checker *checker, struct text input)
{
    while (input.len) {
        struct framer_step step = framer_feed(&checker->framer, input);
        if (step.taken && checker->framer.len <= checker->message_bytes)
            buf_add(&checker->frame, input.ptr + step.skipped, step.taken);
        if (step.ended)
            judge_frame(checker);
        input = text_skip(input, step.skipped + step.taken);
    }
}

static void feed_lines(struct checker *checker, struct text input)
{
    while (input.len) {
        const char *newline = memchr(input.ptr, '\n', input.len);
        size_t len = newline ? (size_t)(newline + 1 - input.ptr) : input.len;
        feed_framer(checker, (struct text){ input.ptr, len });
        if (newline)
            report_line(checker);
        input = text_skip(input, len);
    }
}

static int check_stream(struct checker *checker, int fd)
{
    char block[64 * KIB];

    for (;;) {
        ssize_t len = read(fd, block, sizeof(block));
        if (len == 0)
            break;
        if (len > 0)
            feed_lines(checker, (struct text){ block, (size_t)len });
        else if (errno != EINTR)
            return -errno;
    }
    if (framer_finish(&checker->framer))
        judge_frame(checker);
    report_line(checker);
    return 0;
}

/* There is no process to match here. */
static const struct policy_server *choose_entry(const struct policy *policy, const char *path)
{
    AUTO(buf_free) struct buf names = { 0 };
    size_t count = policy_server_count(policy);

    for (size_t i = 0; i < count; i++) {
        const struct policy_server *server = policy_server_at(policy, i);
        if (count == 1 || !policy_server_has_match(server))
            return server;
        buf_printf(&names, "%s%s", i ? ", " : "", policy_server_name(server));
    }
    log_error(0, "every entry of %s has a 'match', so choose one with --server: %s", path,
              buf_string(&names));
    return NULL;
}

static int checker_start(struct checker *checker, const struct policy *policy, int log_fd)
{
    struct reporter_options options = { .log_fd = log_fd,
                                        .policy_hash = policy_hash(policy),
                                        .lossless = true };

    checker->message_bytes = policy_limits(policy)->message_bytes;
    checker->conversation = conversation_new(policy_limits(policy));
    checker->judge = judge_new(policy);
    if (!checker->conversation || !checker->judge)
        return log_errno(-ENOMEM, "cannot start");
    int r = reporter_new(&options, &checker->reporter);
    return r < 0 ? r : reporter_start(checker->reporter);
}

static int check_calls(const struct common_options *options, const struct policy *policy,
                       const char *path)
{
    bool from_stdin = strcmp(path, "-") == 0;
    AUTO(closep) int log_fd = -1;
    AUTO(checker_free) struct checker checker = { 0 };

    checker.server = choose_entry(policy, options->policy.path);
    if (!checker.server)
        return EXIT_USAGE;
    AUTO(closep) int fd = from_stdin ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        log_errno(-errno, "cannot read %s", path);
        return EXIT_USAGE;
    }
    log_fd = options_open_log(options, STDOUT_FILENO);
    if (log_fd < 0 || checker_start(&checker, policy, log_fd) < 0)
        return EXIT_USAGE;

    int read_error = check_stream(&checker, fd);
    if (read_error < 0)
        log_errno(read_error, "cannot read %s", from_stdin ? "stdin" : path);
    int write_error = reporter_stop(checker.reporter);
    if (write_error < 0)
        log_errno(write_error, "records were lost");
    if (read_error < 0 || write_error < 0)
        return EXIT_USAGE;
    return checker.any_refused ? EXIT_REFUSED : EXIT_SUCCESS;
}

int command_check(int argc, char **argv)
{
    static const struct option rows[] = { COMMON_OPTION_ROWS, { 0 } };
    struct common_options options = { .policy.default_mode = MODE_ENFORCE };
    AUTO(policy_freep) struct policy *policy = NULL;

    int option = options_next(&options, argc, argv, rows);
    if (option == OPTION_HELP) {
        fputs(help, stdout);
        return EXIT_SUCCESS;
    }
    if (option != OPTIONS_END)
        return EXIT_USAGE;
    if (argc - optind > 1)
        return log_error(EXIT_USAGE, "check reads one file of calls, but was given '%s' and '%s'",
                         argv[optind], argv[optind + 1]);
    if (policy_load(&options.policy, &policy) < 0)
        return EXIT_USAGE;
    return check_calls(&options, policy, optind < argc ? argv[optind] : "-");
}
