#include "cli/gate.h"

#include <errno.h>
#include <sys/wait.h>

#include "base/log.h"
#include "cli/commands.h"

int gate_parse_metrics_names(const char *word, enum metrics_names *ret)
{
    static const char *const words[] = { [METRICS_NAME_TOOLS] = "tools",
                                         [METRICS_NAME_SERVERS] = "servers",
                                         [METRICS_NAME_NONE] = "none" };

    for (enum metrics_names names = 0; names < ARRAY_SIZE(words); names++) {
        if (strcmp(word, words[names]) == 0) {
            *ret = names;
            return 0;
        }
    }
    return log_error(-EINVAL, "--metrics-names is 'tools', 'servers' or 'none', not '%s'", word);
}

int gate_run(const struct common_options *common, int default_log_fd,
             struct supervisor_options *options)
{
    AUTO(log_keeper_freep) struct log_keeper *keeper = NULL;
    AUTO(closep) int log_fd = log_options_open(&common->log, default_log_fd, &keeper);
    if (log_fd < 0)
        return W_EXITCODE(EXIT_USAGE, 0);

    options->policy = &common->policy;
    options->log_fd = log_fd;
    options->log_is_kept = keeper != NULL;
    options->state_path = common->state_path;
    options->access = common->access;
    int r = supervisor_run(options);
    return r >= 0 ? r : W_EXITCODE(r == -EINVAL ? EXIT_USAGE : EXIT_REFUSED, 0);
}
