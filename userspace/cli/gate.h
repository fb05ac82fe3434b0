/* What `run` and `agent` have in common. */
#pragma once

#include "cli/options.h"
#include "supervisor/supervisor.h"

// clang-format off
#define ACCESS_OPTION_ROWS                                                  \
    { "inventory-token", required_argument, NULL, OPTION_INVENTORY_TOKEN }, \
    { "listen-cert", required_argument, NULL, OPTION_LISTEN_CERT },         \
    { "listen-key", required_argument, NULL, OPTION_LISTEN_KEY }
// clang-format on

#define LISTEN_OPTION_HELP                                                                         \
    "  --listen ADDR:PORT  serve /metrics, /healthz and /readyz there\n"                           \
    "  --inventory-token FILE  serve /inventory too, to whoever bears a token in FILE\n"           \
    "  --listen-cert FILE  also speak TLS there, and serve /inventory over nothing else\n"         \
    "  --listen-key FILE   the key of that certificate\n"

#define METRICS_NAMES_OPTION_HELP                                                                  \
    "  --metrics-names WHICH  tools, servers or none, for what metrics name (default: none)\n"

/* Logs the cause of a failure and returns a negative errno. */
int gate_parse_metrics_names(const char *word, enum metrics_names *ret);

/* Opens the log and runs the supervisor. Returns a wait status. */
int gate_run(const struct common_options *common, int default_log_fd,
             struct supervisor_options *options);
