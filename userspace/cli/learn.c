/* callgate learn: from records to a draft of a policy. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>

#include "base/file.h"
#include "base/log.h"
#include "cli/commands.h"
#include "cli/learn_draft.h"
#include "cli/options.h"

#define MAX_LINE (64 * KIB) /* a record is far shorter, even once another tool has respelt it */
#define MAX_POLICY_BYTES (4 * MIB)

static const char help[] =
    "Usage: callgate learn [OPTIONS] [RECORDS...]\n\n"
    "Drafts on stdout a policy that allows only the tools and prompts that the records show in\n"
    "use. RECORDS are files from any number of nodes (default, or with '-': stdin). To draft\n"
    "roots and host lists too, record under a policy with `capture: [directories, hosts]`.\n\n"
    "Options:\n"
    "  --policy FILE   the current policy, to list what it grants and nobody used\n"
    "  --preset NAME   a preset that was in force; may be repeated\n"
    "  --tools FILE    known contracts, to name the unused tools that its globs take in\n"
    "  -h, --help      print this help\n\n"
    "Exit status: 0 with a draft; 1 if the records hold no call to draft from; 2 for bad usage\n"
    "or configuration, or if input or output fails.\n";

static const struct option rows[] = {
    { "policy", required_argument, NULL, OPTION_POLICY },
    { "preset", required_argument, NULL, OPTION_PRESET },
    { "tools", required_argument, NULL, OPTION_TOOLS },
    { "help", no_argument, NULL, OPTION_HELP },
    { 0 },
};

static void end_line(struct learn_usage *usage, struct buf *line)
{
    if (line->len > MAX_LINE || line->failed)
        usage->other_lines++;
    else
        learn_usage_take_line(usage, buf_text(line));
    buf_clear(line);
}

static void feed(struct learn_usage *usage, struct buf *line, struct text input)
{
    while (input.len) {
        const char *newline = memchr(input.ptr, '\n', input.len);
        size_t len = newline ? (size_t)(newline - input.ptr) : input.len;
        if (line->len <= MAX_LINE)
            buf_add(line, input.ptr, len);
        if (newline)
            end_line(usage, line);
        input = text_skip(input, len + (newline != NULL));
    }
}

static int read_records(struct learn_usage *usage, const char *path)
{
    bool from_stdin = strcmp(path, "-") == 0;
    AUTO(closep) int fd = from_stdin ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    AUTO(buf_free) struct buf line = { 0 };
    char block[64 * KIB];
    ssize_t len = -1;

    while (fd >= 0 && (len = TEMP_FAILURE_RETRY(read(fd, block, sizeof(block)))) > 0)
        feed(usage, &line, (struct text){ block, (size_t)len });
    if (len < 0)
        return log_errno(-errno, "cannot read %s", from_stdin ? "stdin" : path);
    end_line(usage, &line);
    return 0;
}

static void sum_up(const struct learn_usage *usage)
{
    log_info("calls that passed: %" PRIu64 "; refused, and so left out: %" PRIu64
             "; lines that are not records: %" PRIu64,
             usage->calls, usage->refused, usage->other_lines);
    if (usage->gaps.count)
        log_warning(
            "the records show gaps, so the draft may lack calls; its first lines list them");
    if (usage->cut_records)
        log_warning("%" PRIu64 " records were truncated, so names in the draft may be cut short",
                    usage->cut_records);
    if (usage->overflowed)
        log_warning("the records hold too many different names, and the draft lacks some");
}

static int write_draft(const struct learn_usage *usage, const struct policy *current)
{
    AUTO(buf_free) struct buf draft = { 0 };

    learn_add_draft(&draft, usage, current);
    if (draft.len > MAX_POLICY_BYTES)
        log_warning("the draft is over the 4 MiB that a policy may have; learn from fewer servers");
    int r = draft.failed ? -ENOMEM : file_write_all(STDOUT_FILENO, buf_text(&draft));
    return r < 0 ? log_errno(r, "cannot write the draft") : 0;
}

int command_learn(int argc, char **argv)
{
    struct common_options options = { 0 };
    const struct policy_options *given = &options.policy;
    AUTO(policy_freep) struct policy *current = NULL;
    AUTO(learn_usage_free) struct learn_usage usage = { 0 };
    int option = options_next(&options, argc, argv, rows);

    if (option == OPTION_HELP) {
        fputs(help, stdout);
        return EXIT_SUCCESS;
    }
    bool has_current = given->path || given->preset_count || given->tools_path_count;
    if (option != OPTIONS_END || (has_current && policy_load(given, &current) < 0))
        return EXIT_USAGE;
    if (optind == argc && read_records(&usage, "-") < 0)
        return EXIT_USAGE;
    for (; optind < argc; optind++)
        if (read_records(&usage, argv[optind]) < 0)
            return EXIT_USAGE;

    sum_up(&usage);
    if (usage.servers.count == 0)
        return log_error(EXIT_REFUSED, "no call to draft a policy from; give files of records, one "
                                       "JSON object a line, as --log writes them");
    return write_draft(&usage, current) < 0 ? EXIT_USAGE : EXIT_SUCCESS;
}
