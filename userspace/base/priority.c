#include "base/priority.h"

#include <linux/sched.h>
#include <sched.h>
#include <stdbool.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/macro.h"

/* A held thread may spin on the very CPU that its verdict needs. From Linux 6.12, a thread that
 * wakes preempts one with a longer slice. */
#define SLICE_NS (100 * NS_PER_US)
#define NICENESS (-10)

/* The kernel's struct sched_attr, which older C libraries lack. */
struct attributes {
    uint32_t size, policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t runtime, deadline, period;
};

static bool ask_for(int nice)
{
    struct attributes attributes = { .size = sizeof(attributes),
                                     .policy = SCHED_OTHER,
                                     .flags = SCHED_FLAG_RESET_ON_FORK,
                                     .nice = nice,
                                     .runtime = SLICE_NS };

    return syscall(SYS_sched_setattr, 0, &attributes, 0) == 0;
}

void priority_prefer_latency(void)
{
    int nice = getpriority(PRIO_PROCESS, 0);

    /* Anything but the defaults is the operator's choice. */
    if (sched_getscheduler(0) == SCHED_OTHER && (nice != 0 || !ask_for(NICENESS)))
        ask_for(nice);
}
