#include <fcntl.h>

#include "base/log.h"
#include "base/spelling.h"
#include "base/version.h"
#include "cli/commands.h"

static const struct command {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary;
} commands[] = {
    { "run", command_run, "start one server under the gate" },
    { "agent", command_agent, "watch or gate the servers in a scope" },
    { "check", command_check, "judge requests from a file, as the gate would" },
    { "validate", command_validate, "check JSON lines against a plain JSON Schema" },
    { "audit", command_audit, "grade the tools of one server, or of a fleet" },
    { "doctor", command_doctor, "say whether this node can enforce, and prove it" },
    { "status", command_status, "show what is gated, and what is not covered" },
    { "top", command_top, "watch calls, refusals and hold times as they happen" },
    { "explain", command_explain, "show the rules for a tool, and where each comes from" },
    { "presets", command_presets, "list the built-in policies, or print one" },
    { "learn", command_learn, "draft a policy from records" },
    { "verify", command_verify, "check that no record in a log was changed or removed" },
    { "pin", command_pin, "compare, accept and export tool definitions" },
    { "approve", command_approve, "list and release calls that await approval" },
    { "preview", command_preview, "check a change to a repository before it lands, and land it" },
    { "mode", command_mode, "refuse everything, or nothing, for a time" },
    { "sandbox", command_sandbox, "serve tools that run work in throwaway containers" },
    { "cleanup", command_cleanup, "remove what a gate that has ended left in the kernel" },
    { NULL, NULL, NULL },
};

static void print_usage(FILE *out)
{
    fputs("Usage: callgate COMMAND [OPTIONS]\n\n"
          "Holds each MCP tool call in the kernel, checks it against the tool's contract and your\n"
          "policy, and lets it go or refuses it.\n\nCommands:\n",
          out);
    for (const struct command *command = commands; command->name; command++)
        fprintf(out, "  %-10s%s\n", command->name, command->summary);
    fputs("\n'callgate COMMAND --help' lists a command's options; 'callgate --version' prints the\n"
          "version.\n",
          out);
}

/* Otherwise the first file that we open would pass for a standard stream. */
static void fill_closed_standard_streams(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            _exit(EXIT_USAGE);
}

int main(int argc, char **argv)
{
    fill_closed_standard_streams();
    if (argc < 2) {
        print_usage(stderr);
        return EXIT_USAGE;
    }

    struct text name = text_of(argv[1]);
    if (text_is(name, "--help") || text_is(name, "-h") || text_is(name, "help")) {
        print_usage(stdout);
        return EXIT_SUCCESS;
    }
    if (text_is(name, "--version") || (argc == 3 && text_is(text_of(argv[2]), "--version"))) {
        puts("callgate " CALLGATE_VERSION);
        return EXIT_SUCCESS;
    }

    struct spelling spelling = { .wrong = name };
    for (const struct command *command = commands; command->name; command++) {
        if (text_is(name, command->name))
            return command->run(argc - 1, argv + 1);
        spelling_consider(&spelling, text_of(command->name));
    }
    if (spelling_is_close(&spelling))
        return log_error(EXIT_USAGE, "no command '%s'; did you mean '%s'?", argv[1],
                         spelling.nearest.ptr);
    return log_error(EXIT_USAGE, "no command '%s'; 'callgate --help' lists them", argv[1]);
}
