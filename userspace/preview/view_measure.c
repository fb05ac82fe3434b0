/* Without privileges there is no cgroup to keep the count, so the view is looked at. */
#include <ctype.h>
#include <errno.h>
#include <sys/statfs.h>

#include "base/directory.h"
#include "base/file.h"
#include "preview/view_warden.h"

#define MAX_STATUS_BYTES (64 * KIB)
#define BYTES_OF_INODE KIB

static uint64_t number_after(const struct buf *status, const char *label)
{
    const char *at = strstr(buf_string(status), label);

    return at ? strtoull(at + strlen(label), NULL, 10) : 0;
}

/* A process whose first thread has ended shows its memory only through the others. */
static void read_a_live_thread(int proc, const char *pid, struct buf *status)
{
    AUTO(buf_free) struct buf threads = { 0 };
    char path[2 * NAME_MAX + 16];

    snprintf(path, sizeof(path), "%s/task", pid);
    AUTO(closep) int tasks = directory_open(proc, path);
    if (tasks < 0 || directory_list(tasks, &threads) < 0)
        return;
    DIRECTORY_EACH(thread, &threads) {
        snprintf(path, sizeof(path), "%s/status", thread);
        buf_clear(status);
        if (file_read_at(tasks, path, MAX_STATUS_BYTES, status) == 0 &&
            strstr(buf_string(status), "\nRssAnon:"))
            return;
    }
}

static void add_process(int proc, const char *pid, struct view_usage *usage)
{
    AUTO(buf_free) struct buf status = { 0 };
    char path[NAME_MAX + 16];

    snprintf(path, sizeof(path), "%s/status", pid);
    if (file_read_at(proc, path, MAX_STATUS_BYTES, &status) < 0)
        return; /* it has gone */
    usage->threads += number_after(&status, "\nThreads:");
    if (!strstr(buf_string(&status), "\nRssAnon:"))
        read_a_live_thread(proc, pid, &status);
    usage->bytes +=
        KIB * (number_after(&status, "\nRssAnon:") + number_after(&status, "\nRssShmem:") +
               number_after(&status, "\nVmSwap:"));
}

int view_measure(const struct view_meters *meters, struct view_usage *ret)
{
    AUTO(buf_free) struct buf names = { 0 };
    struct statfs status;

    *ret = (struct view_usage){ 0 };
    for (size_t i = 0; i < ARRAY_SIZE(meters->stores); i++) {
        if (fstatfs(meters->stores[i], &status) < 0)
            return -errno;
        ret->bytes += (status.f_blocks - status.f_bfree) * status.f_bsize +
                      (status.f_files - status.f_ffree) * BYTES_OF_INODE;
    }
    int r = directory_list(meters->proc, &names);
    DIRECTORY_EACH(name, &names)
        if (isdigit((uint8_t)name[0]) && strcmp(name, "1") != 0) /* 1 is bubblewrap */
            add_process(meters->proc, name, ret);
    return r;
}
