#include "export/process_usage.h"

#include <errno.h>

#include "base/file.h"

/* Of /proc/PID/stat, numbered as in proc(5). */
enum {
    FIELD_STATE = 3,
    FIELD_PARENT = 4,
    FIELD_USER_TICKS = 14,
    FIELD_SYSTEM_TICKS = 15,
    FIELD_RESIDENT_PAGES = 24,
};

int process_usage_read(pid_t pid, struct process_usage *ret)
{
    AUTO(buf_free) struct buf stat = { 0 };
    uint64_t fields[FIELD_RESIDENT_PAGES + 1];
    char path[32] = "/proc/self/stat";

    if (pid)
        snprintf(path, sizeof(path), "/proc/%d/stat", pid);
    int r = file_read(path, 4 * KIB, &stat);
    if (r < 0)
        return r;

    const char *at = strrchr(buf_string(&stat), ')');
    for (size_t i = FIELD_STATE; i < ARRAY_SIZE(fields); i++) {
        at = at ? strchr(at, ' ') : NULL;
        if (!at)
            return -EINVAL;
        fields[i] = strtoull(++at, NULL, 10);
    }
    *ret = (struct process_usage){
        .parent = (pid_t)fields[FIELD_PARENT],
        .cpu_seconds = (double)(fields[FIELD_USER_TICKS] + fields[FIELD_SYSTEM_TICKS]) /
                       (double)sysconf(_SC_CLK_TCK),
        .resident_bytes = fields[FIELD_RESIDENT_PAGES] * (uint64_t)sysconf(_SC_PAGESIZE),
    };
    return 0;
}
