#include "engine/backlog.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"

#define PERIOD_NS (60 * NS_PER_S)

/* libbpf tells these positions only from version 1.3. Each begins a page. */
int backlog_watch(struct backlog *backlog, int ring_fd)
{
    size_t page_bytes = (size_t)sysconf(_SC_PAGESIZE);
    const unsigned long *pages = mmap(NULL, 2 * page_bytes, PROT_READ, MAP_SHARED, ring_fd, 0);

    if (pages == MAP_FAILED)
        return -errno;
    backlog->consumed = pages;
    backlog->produced = pages + page_bytes / sizeof(*pages);
    return 0;
}

uint64_t backlog_recent_peak(struct backlog *backlog, uint64_t now_ns)
{
    if (now_ns >= backlog->period_end_ns) {
        backlog->earlier_peak_bytes = backlog->peak_bytes;
        backlog->peak_bytes = 0;
        backlog->period_end_ns = now_ns + PERIOD_NS;
    }
    return MAX(backlog->peak_bytes, backlog->earlier_peak_bytes);
}
