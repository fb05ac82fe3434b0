#include "cli/log_options.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/log.h"

/* Returns what follows the digits, or NULL. */
static const char *take_number(const char *text, uint64_t *number)
{
    char *end;

    errno = 0;
    *number = strtoull(text, &end, 10);
    return isdigit((unsigned char)*text) && !errno ? end : NULL;
}

bool parse_size(const char *text, uint64_t *bytes)
{
    static const char prefixes[] = "KMGT";
    const char *unit = take_number(text, bytes);
    unsigned shift = 0;

    if (!unit)
        return false;
    unit += *unit == ' ';
    const char *prefix = *unit ? strchr(prefixes, toupper((unsigned char)*unit)) : NULL;
    if (prefix) {
        shift = 10 * (prefix - prefixes + 1);
        unit += unit[1] == 'i' ? 2 : 1;
    }
    if ((*unit && strcasecmp(unit, "B") != 0) || *bytes > (uint64_t)INT64_MAX >> shift)
        return false;
    *bytes <<= shift;
    return true;
}

static int read_rotation(const struct log_options *options, struct log_rotation *rotation)
{
    uint64_t keep = LOG_DEFAULT_KEPT;

    if (!options->max_size)
        return options->keep ? log_error(-EINVAL, "--log-keep needs --log-max-size") : 0;
    if (!parse_size(options->max_size, &rotation->max_bytes))
        return log_error(-EINVAL, "--log-max-size %s: not a size such as 64MiB", options->max_size);
    if (rotation->max_bytes < LOG_SMALLEST_MAX_BYTES)
        return log_error(-EINVAL, "--log-max-size %s: the least is %zuKiB", options->max_size,
                         LOG_SMALLEST_MAX_BYTES / KIB);
    if (options->keep && strcmp(options->keep, "all") == 0)
        return 0;

    const char *rest = options->keep ? take_number(options->keep, &keep) : "";
    if (!rest || *rest || keep < 1 || keep > LOG_MOST_KEPT)
        return log_error(-EINVAL, "--log-keep %s: give a number from 1 to %d, or 'all'",
                         options->keep, LOG_MOST_KEPT);
    rotation->keep = keep;
    return 0;
}

int log_options_open(const struct log_options *options, int default_fd, struct log_keeper **keeper)
{
    struct log_rotation rotation = { 0 };

    int r = read_rotation(options, &rotation);
    if (r < 0)
        return r;
    if (options->path && strcmp(options->path, "-") != 0)
        return log_keeper_open(options->path, rotation, keeper);
    if (rotation.max_bytes)
        return log_error(-EINVAL, "--log-max-size needs --log FILE");
    int fd = fcntl(default_fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    return fd < 0 ? log_errno(-errno, "cannot write records") : fd;
}
