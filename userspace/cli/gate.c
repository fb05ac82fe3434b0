#include "cli/gate.h"

#include <errno.h>
#include <sys/wait.h>

#include "cli/commands.h"

int gate_run(const struct common_options *common, int default_log_fd,
             struct supervisor_options *options)
{
    AUTO(closep) int log_fd = options_open_log(common, default_log_fd);
    if (log_fd < 0)
        return W_EXITCODE(EXIT_USAGE, 0);

    options->policy = &common->policy;
    options->log_fd = log_fd;
    options->state_path = common->state_path;
    int r = supervisor_run(options);
    return r >= 0 ? r : W_EXITCODE(r == -EINVAL ? EXIT_USAGE : EXIT_REFUSED, 0);
}
