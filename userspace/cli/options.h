/* The options that `check`, `run` and `agent` share. A command lists its own beside them:
 *
 *     static const struct option rows[] = { COMMON_OPTION_ROWS, { "pid", ..., OPTION_OWN }, { 0 }
 * };
 *
 * and calls options_next() until it returns something other than one of those. */
#pragma once

#include <getopt.h>

#include "cli/log_options.h"
#include "export/access.h"
#include "policy/policy.h"

#define OPTIONS_MAX_TOOLS_FILES 256
#define OPTIONS_MAX_PRESETS 32

/* Start with zeroes and the command's defaults in `policy`. It points into itself once filled, so
 * do not copy it. */
struct common_options {
    struct policy_options policy;
    struct log_options log;
    const char *state_path; /* --state, or NULL */
    bool stop_at_operands;  /* set by a command whose operands are another command line */
    struct access_paths access;
    const char *tools_paths[OPTIONS_MAX_TOOLS_FILES];
    const char *presets[OPTIONS_MAX_PRESETS];
};

enum {
    OPTIONS_BAD = -2, /* already logged */
    OPTIONS_END = -1, /* the operands start at `optind` */
    OPTION_HELP = 'h',
    OPTION_VERBOSE = 'v',
    OPTION_POLICY = 0x100,
    OPTION_PRESET,
    OPTION_STATE,
    OPTION_MODE,
    OPTION_TOOLS,
    OPTION_SERVER,
    OPTION_LOG,
    OPTION_LOG_MAX_SIZE,
    OPTION_LOG_KEEP,
    OPTION_INVENTORY_TOKEN,
    OPTION_LISTEN_CERT,
    OPTION_LISTEN_KEY,
    OPTION_OWN, /* the first value free for a command's own options */
};

// clang-format off
#define COMMON_OPTION_ROWS                                            \
    { "policy", required_argument, NULL, OPTION_POLICY },             \
    { "preset", required_argument, NULL, OPTION_PRESET },             \
    { "state", required_argument, NULL, OPTION_STATE },               \
    { "mode", required_argument, NULL, OPTION_MODE },                 \
    { "tools", required_argument, NULL, OPTION_TOOLS },               \
    { "server", required_argument, NULL, OPTION_SERVER },             \
    { "log", required_argument, NULL, OPTION_LOG },                   \
    { "log-max-size", required_argument, NULL, OPTION_LOG_MAX_SIZE }, \
    { "log-keep", required_argument, NULL, OPTION_LOG_KEEP },         \
    { "verbose", no_argument, NULL, OPTION_VERBOSE },                 \
    { "help", no_argument, NULL, OPTION_HELP }
// clang-format on

/* Both arguments are string literals that name the command's defaults. */
#define COMMON_OPTIONS_HELP(default_mode, default_log)                                             \
    "  --policy FILE   the policy, in YAML or JSON; without one, only contracts apply\n"           \
    "  --preset NAME   add a built-in policy, as 'callgate presets' lists; may be repeated\n"      \
    "  --state DIR     where contracts, pins and the control socket are kept\n"                    \
    "  --mode MODE     audit or enforce, whatever the policy says (default: " default_mode ")\n"   \
    "  --tools FILE    known contracts: a tools/list response, its result, or an array of\n"       \
    "                  tools; may be repeated\n"                                                   \
    "  --server NAME   use this policy entry, whatever its `match` says\n"                         \
    "  --log FILE      append records to FILE (default, or with '-': " default_log ")\n"           \
    "  --log-max-size SIZE  rotate that file before it outgrows SIZE, such as 64MiB\n"             \
    "  --log-keep N    how many rotated files to keep, or 'all' (default: 10)\n"                   \
    "  -v, --verbose   say more on stderr\n"                                                       \
    "  -h, --help      print this help\n"

/* Takes in shared options up to the next that the command must handle, and returns that: one of its
 * own (with `optarg` set), OPTION_HELP, OPTIONS_END or OPTIONS_BAD. argv[0] names the command. */
int options_next(struct common_options *options, int argc, char **argv, const struct option *rows);
