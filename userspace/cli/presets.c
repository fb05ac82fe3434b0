/* callgate presets: the built-in policies. */
#include <errno.h>

#include "base/file.h"
#include "base/log.h"
#include "base/spelling.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "policy/explain.h"
#include "policy/presets.h"

static const char help[] =
    "Usage: callgate presets [NAME]\n\n"
    "Lists the built-in policies, or prints one. Use them with --preset NAME, or with `presets`\n"
    "in a policy.\n";

static const struct option rows[] = { { "help", no_argument, NULL, OPTION_HELP }, { 0 } };

static int add_preset(struct buf *out, const char *name)
{
    const struct preset_source *source = preset_source_find(name);
    struct spelling spelling = { .wrong = text_of(name) };

    if (source) {
        buf_add_string(out, source->yaml);
        return 0;
    }
    for (source = preset_sources; source->name; source++)
        spelling_consider(&spelling, text_of(source->name));
    return log_error(-ENOENT, "there is no preset '%s'; the nearest is '%.*s'", name,
                     TEXT_ARGS(spelling.nearest));
}

int command_presets(int argc, char **argv)
{
    struct common_options options = { 0 };
    AUTO(buf_free) struct buf out = { 0 };
    int option = options_next(&options, argc, argv, rows);

    if (option == OPTION_HELP) {
        fputs(help, stdout);
        return EXIT_SUCCESS;
    }
    if (option != OPTIONS_END)
        return EXIT_USAGE;
    if (argc - optind > 1)
        return log_error(EXIT_USAGE, "presets prints one preset at a time");
    if ((optind < argc ? add_preset(&out, argv[optind]) : explain_list_presets(&out)) < 0)
        return EXIT_USAGE;
    int r = out.failed ? -ENOMEM : file_write_all(STDOUT_FILENO, buf_text(&out));
    return r < 0 && log_errno(r, "cannot write to stdout") ? EXIT_USAGE : EXIT_SUCCESS;
}
