/* callgate check: the gate's framer and judge, fed from a file. */
#include <errno.h>
#include <fcntl.h>

#include "base/arena.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/timespec.h"
#include "cli/commands.h"
#include "cli/offline.h"
#include "cli/offline_results.h"
#include "cli/options.h"
#include "cli/pretend_http.h"
#include "export/reporter.h"
#include "policy/judge.h"

// clang-format off
static const char help[] =
    "Usage: callgate check [OPTIONS] [CALLS]\n\n"
    "Judges the JSON-RPC requests in CALLS (default, or with '-': stdin) as the gate would, with\n"
    "no server and no privileges. Writes one record for each line that is not blank; a batch gets\n"
    "that of its worst member.\n\n"
    "Options:\n"
    "  --transcript    take responses and the server's notifications in CALLS as the server's\n"
    "                  output, to learn contracts and handles from; they get a record only if a\n"
    "                  rule on results applies\n"
    "  --output FILE   with --transcript, write the server's lines there as the client would get\n"
    "                  them; '-' is stdout\n"
    "  --at TIME       judge as at this RFC 3339 time\n"
    "  --caller TEXT   the client's command line, for roles; its first word is the executable\n"
    "  --caller-uid N  the client's user id\n"
    "  --workload NAME the server's workload, for roles and pins\n"
    "  --header LINE   judge as over HTTP, with this 'NAME: VALUE'; may be repeated\n"
    "  --peer ADDRESS  judge as over HTTP, from this IP address (default: 127.0.0.1), or from\n"
    "                  uid:N on a Unix socket\n"
    COMMON_OPTIONS_HELP("enforce", "stdout")
    "\nExit status: 0 if every call would reach the server, as all do in audit mode; 1 if any is\n"
    "refused; 2 for bad usage or configuration, or if input or output fails.\n";
// clang-format on

enum {
    OPTION_TRANSCRIPT = OPTION_OWN,
    OPTION_OUTPUT,
    OPTION_AT,
    OPTION_CALLER,
    OPTION_CALLER_UID,
    OPTION_WORKLOAD,
    OPTION_HEADER,
    OPTION_PEER,
};

static const struct option rows[] = {
    COMMON_OPTION_ROWS,
    { "transcript", no_argument, NULL, OPTION_TRANSCRIPT },
    { "output", required_argument, NULL, OPTION_OUTPUT },
    { "at", required_argument, NULL, OPTION_AT },
    { "caller", required_argument, NULL, OPTION_CALLER },
    { "caller-uid", required_argument, NULL, OPTION_CALLER_UID },
    { "workload", required_argument, NULL, OPTION_WORKLOAD },
    { "header", required_argument, NULL, OPTION_HEADER },
    { "peer", required_argument, NULL, OPTION_PEER },
    { 0 },
};

/* The worst decision on the current line. It owns its texts, since the judge reuses its own. */
struct line_verdict {
    bool present;
    struct decision decision;
    struct arena texts;
    uint64_t start_unix_ns;
};

struct checker {
    const struct policy_server *server;
    struct session session;
    struct offline offline;
    struct pretend_http http;
    bool transcript;
    const char *output_path;
    int output_fd;
    int output_error;
    uint64_t at_unix_ns; /* 0: now */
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
    if (checker->judge)
        judge_end_session(checker->judge, &checker->session);
    judge_free(checker->judge);
    offline_free(&checker->offline);
    closep(&checker->output_fd);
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

static void keep_if_worse(void *context, const struct decision *decision)
{
    struct line_verdict *line = context;

    if (line->present && !is_worse(decision, &line->decision))
        return;
    arena_reset(&line->texts);
    line->decision = decision_copy(decision, &line->texts);
    line->present = true;
}

static struct moment now_for(const struct checker *checker)
{
    return (struct moment){ checker->at_unix_ns ? checker->at_unix_ns : unix_ns(), monotonic_ns() };
}

static void take_output(struct checker *checker)
{
    const struct result_request request = { .server = checker->server,
                                            .session = &checker->session,
                                            .now = now_for(checker) };
    struct buf *frame = &checker->frame;

    checker->line.start_unix_ns = unix_ns();
    int r = offline_judge_output(checker->judge, request, frame, keep_if_worse, &checker->line);
    if (judge_note_output(checker->judge, checker->server, &checker->session, request.now,
                          buf_text(frame)) &
        CONVERSATION_CONTRACTS_CHANGED)
        judge_review(checker->judge, checker->server, &checker->session);
    buf_add_char(frame, '\n');
    if (r == 0 && checker->output_fd >= 0)
        r = file_write_all(checker->output_fd, buf_text(frame));
    checker->output_error = checker->output_error ?: r;
}

static void take_request(struct checker *checker)
{
    AUTO(facts_clear) struct facts facts = { 0 };
    struct line_verdict *line = &checker->line;
    struct judge_request request = {
        .server = checker->server,
        .session = &checker->session,
        .facts = &facts,
        .now = now_for(checker),
        .frame = { .len = checker->framer.len, .hints = &checker->framer.hints },
        .http = pretend_http_request(&checker->http),
    };
    const struct ruling *ruling;

    if (checker->frame.len == checker->framer.len)
        request.frame.bytes = buf_text(&checker->frame);
    if (!line->present)
        line->start_unix_ns = unix_ns();
    judge_sweep(checker->judge, request.now);
    if (request.http)
        judge_identify(checker->judge, checker->server, request.http, request.now,
                       &checker->session.party.remote);
    while ((ruling = judge_message(checker->judge, &request))->needs_facts)
        offline_answer(&checker->offline, &facts);
    for (size_t i = 0; i < ruling->count; i++)
        keep_if_worse(line, &ruling->decisions[i]);
}

static void judge_frame(struct checker *checker)
{
    if (checker->transcript &&
        offline_is_output(&checker->offline, checker->server, buf_text(&checker->frame)))
        take_output(checker);
    else
        take_request(checker);
    buf_clear(&checker->frame);
}

static void report_line(struct checker *checker)
{
    struct line_verdict *line = &checker->line;

    if (!line->present)
        return;
    struct decision_report report = {
        .decision = &line->decision,
        .source = { .server = policy_server_name(checker->server),
                    .workload = checker->session.party.workload[0] ? checker->session.party.workload
                                                                   : NULL },
        .start_unix_ns = line->start_unix_ns,
        .end_unix_ns = unix_ns(),
    };
    pretend_http_describe(&checker->http, &checker->session.party.remote, &report.source);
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

static int checker_start(struct checker *checker, const struct policy *policy, int log_fd,
                         bool log_is_kept)
{
    struct reporter_options options = { .log_fd = log_fd,
                                        .log_is_kept = log_is_kept,
                                        .policy_hash = policy_hash(policy),
                                        .lossless = true };

    checker->message_bytes = policy_limits(policy)->message_bytes;
    const struct judge_host host = offline_host(&checker->offline);
    checker->judge = judge_new(policy, &host);
    if (!checker->judge || judge_begin_session(checker->judge, &checker->session) < 0)
        return log_errno(-ENOMEM, "cannot start");
    judge_review(checker->judge, checker->server, &checker->session);
    int r = reporter_new(&options, &checker->reporter);
    return r < 0 ? r : reporter_start(checker->reporter);
}

static int open_output(struct checker *checker)
{
    const char *path = checker->output_path;

    if (!path)
        return 0;
    if (!checker->transcript)
        return log_error(-EINVAL, "--output needs --transcript");
    checker->output_fd = strcmp(path, "-") == 0
                             ? dup(STDOUT_FILENO)
                             : open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    return checker->output_fd < 0 ? log_errno(-errno, "cannot write %s", path) : 0;
}

static int check_calls(struct checker *checker, const struct common_options *options,
                       const struct policy *policy, const char *path)
{
    bool from_stdin = strcmp(path, "-") == 0;

    checker->offline.policy = policy;
    checker->server = offline_choose_entry(policy, options->policy.path);
    if (!checker->server || offline_open_state(&checker->offline, options->state_path) < 0)
        return EXIT_USAGE;
    AUTO(closep) int fd = from_stdin ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        log_errno(-errno, "cannot read %s", path);
        return EXIT_USAGE;
    }
    AUTO(log_keeper_freep) struct log_keeper *keeper = NULL;
    AUTO(closep) int log_fd = log_options_open(&options->log, STDOUT_FILENO, &keeper);
    if (log_fd < 0 || open_output(checker) < 0 ||
        checker_start(checker, policy, log_fd, keeper != NULL) < 0)
        return EXIT_USAGE;

    int read_error = check_stream(checker, fd);
    if (read_error < 0)
        log_errno(read_error, "cannot read %s", from_stdin ? "stdin" : path);
    int write_error = reporter_stop(checker->reporter);
    if (write_error < 0)
        log_errno(write_error, "records were lost");
    if (checker->output_error < 0)
        log_errno(checker->output_error, "cannot pass on the server's output");
    if (read_error < 0 || write_error < 0 || checker->output_error < 0)
        return EXIT_USAGE;
    return checker->any_refused ? EXIT_REFUSED : EXIT_SUCCESS;
}

static int take_option(struct checker *checker, int option)
{
    struct party *party = &checker->session.party;
    struct identity *caller = &party->caller;
    char *end;

    switch (option) {
    case OPTION_TRANSCRIPT:
        checker->transcript = true;
        return 0;
    case OPTION_OUTPUT:
        checker->output_path = optarg;
        return 0;
    case OPTION_AT:
        if (parse_time(optarg, &checker->at_unix_ns))
            return 0;
        return log_error(-EINVAL, "--at %s: not a time such as 2027-01-31T09:30:00+01:00", optarg);
    case OPTION_CALLER:
        caller->pid = getppid();
        snprintf(caller->cmdline, sizeof(caller->cmdline), "%s", optarg);
        snprintf(caller->exe, sizeof(caller->exe), "%.*s", (int)strcspn(optarg, " "), optarg);
        return 0;
    case OPTION_CALLER_UID:
        caller->pid = getppid();
        caller->uid = (uid_t)strtoul(optarg, &end, 10);
        return end > optarg && !*end ? 0
                                     : log_error(-EINVAL, "--caller-uid %s: not a number", optarg);
    case OPTION_WORKLOAD:
        snprintf(party->workload, sizeof(party->workload), "%s", optarg);
        return 0;
    case OPTION_HEADER:
        return pretend_http_add_header(&checker->http, optarg);
    case OPTION_PEER:
        return pretend_http_set_peer(&checker->http, optarg);
    default:
        return -EINVAL;
    }
}

int command_check(int argc, char **argv)
{
    struct common_options options = { .policy.default_mode = MODE_ENFORCE };
    AUTO(policy_freep) struct policy *policy = NULL;
    AUTO(checker_free)
    struct checker checker = { .session.party.caller.uid = (uid_t)-1, .output_fd = -1 };

    for (int option; (option = options_next(&options, argc, argv, rows)) != OPTIONS_END;) {
        if (option == OPTION_HELP) {
            fputs(help, stdout);
            return EXIT_SUCCESS;
        }
        if (take_option(&checker, option) < 0)
            return EXIT_USAGE;
    }
    if (argc - optind > 1)
        return log_error(EXIT_USAGE, "check reads one file of calls, but was given '%s' and '%s'",
                         argv[optind], argv[optind + 1]);
    if (policy_load(&options.policy, &policy) < 0)
        return EXIT_USAGE;
    return check_calls(&checker, &options, policy, optind < argc ? argv[optind] : "-");
}
