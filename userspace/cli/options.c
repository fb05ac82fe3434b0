#include "cli/options.h"

#include "base/log.h"
#include "base/spelling.h"

static int set_once(const char **value, const char *name)
{
    if (*value)
        return log_error(OPTIONS_BAD, "--%s is given twice", name);
    if (!*optarg)
        return log_error(OPTIONS_BAD, "--%s needs a value", name);
    *value = optarg;
    return 0;
}

static int set_mode(struct policy_options *policy)
{
    if (strcmp(optarg, "audit") == 0)
        policy->forced_mode = MODE_AUDIT;
    else if (strcmp(optarg, "enforce") == 0)
        policy->forced_mode = MODE_ENFORCE;
    else
        return log_error(OPTIONS_BAD, "--mode is 'audit' or 'enforce', not '%s'", optarg);
    return 0;
}

static int add_tools_path(struct common_options *options)
{
    if (options->policy.tools_path_count == OPTIONS_MAX_TOOLS_FILES)
        return log_error(OPTIONS_BAD, "--tools is given more than %d times",
                         OPTIONS_MAX_TOOLS_FILES);
    options->tools_paths[options->policy.tools_path_count++] = optarg;
    options->policy.tools_paths = options->tools_paths;
    return 0;
}

static int add_preset(struct common_options *options)
{
    if (options->policy.preset_count == OPTIONS_MAX_PRESETS)
        return log_error(OPTIONS_BAD, "--preset is given more than %d times", OPTIONS_MAX_PRESETS);
    options->presets[options->policy.preset_count++] = optarg;
    options->policy.presets = options->presets;
    return 0;
}

static int report_unknown(const char *command, const char *word, const struct option *rows)
{
    if (!text_starts_with(text_of(word), TEXT("--")))
        return log_error(OPTIONS_BAD, "%s has no option '-%c'; 'callgate %s --help' lists them",
                         command, optopt, command);

    struct spelling spelling = { .wrong = { word + 2, strcspn(word + 2, "=") } };
    for (const struct option *row = rows; row->name; row++) {
        if (text_is(spelling.wrong, row->name))
            return log_error(OPTIONS_BAD, "--%s takes no value", row->name);
        spelling_consider(&spelling, text_of(row->name));
    }
    if (spelling_is_close(&spelling))
        return log_error(OPTIONS_BAD, "%s has no option '--%.*s'; did you mean '--%s'?", command,
                         TEXT_ARGS(spelling.wrong), spelling.nearest.ptr);
    return log_error(OPTIONS_BAD, "%s has no option '--%.*s'; 'callgate %s --help' lists them",
                     command, TEXT_ARGS(spelling.wrong), command);
}

/* Returns 0 if the option was a shared one, and otherwise what options_next() returns. */
static int take_shared(struct common_options *options, int option)
{
    switch (option) {
    case OPTION_POLICY:
        return set_once(&options->policy.path, "policy");
    case OPTION_SERVER:
        return set_once(&options->policy.server, "server");
    case OPTION_LOG:
        return set_once(&options->log.path, "log");
    case OPTION_LOG_MAX_SIZE:
        return set_once(&options->log.max_size, "log-max-size");
    case OPTION_LOG_KEEP:
        return set_once(&options->log.keep, "log-keep");
    case OPTION_STATE:
        return set_once(&options->state_path, "state");
    case OPTION_INVENTORY_TOKEN:
        return set_once(&options->access.token, "inventory-token");
    case OPTION_LISTEN_CERT:
        return set_once(&options->access.certificate, "listen-cert");
    case OPTION_LISTEN_KEY:
        return set_once(&options->access.key, "listen-key");
    case OPTION_PRESET:
        return add_preset(options);
    case OPTION_MODE:
        return set_mode(&options->policy);
    case OPTION_TOOLS:
        return add_tools_path(options);
    case OPTION_VERBOSE:
        log_verbose = true;
        return 0;
    default:
        return option;
    }
}

int options_next(struct common_options *options, int argc, char **argv, const struct option *rows)
{
    for (;;) {
        int before = optind;
        int option =
            getopt_long(argc, argv, options->stop_at_operands ? "+:hv" : ":hv", rows, NULL);
        if (option == ':')
            return log_error(OPTIONS_BAD, "%s needs a value", argv[optind - 1]);
        /* `optind` stays put inside a cluster of short options. */
        if (option == '?')
            return report_unknown(argv[0], optind > before ? argv[optind - 1] : "", rows);
        option = take_shared(options, option);
        if (option != 0)
            return option;
    }
}
