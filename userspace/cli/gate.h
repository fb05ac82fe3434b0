/* What `run` and `agent` have in common. */
#pragma once

#include "cli/options.h"
#include "supervisor/supervisor.h"

/* Loads the policy, opens the log and runs the supervisor. Returns a wait status. */
int gate_run(const struct common_options *common, int default_log_fd,
             struct supervisor_options *options);
