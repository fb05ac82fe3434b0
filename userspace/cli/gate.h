/* What `run` and `agent` have in common. */
#pragma once

#include "cli/options.h"
#include "supervisor/supervisor.h"

#define LISTEN_OPTION_HELP "  --listen ADDR:PORT  serve /metrics, /healthz and /readyz there\n"

/* Opens the log and runs the supervisor. Returns a wait status. */
int gate_run(const struct common_options *common, int default_log_fd,
             struct supervisor_options *options);
