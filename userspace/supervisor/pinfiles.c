#include "supervisor/pinfiles.h"

#include <errno.h>

#include "base/file.h"
#include "base/log.h"

#define MAX_NAME 100
#define MAX_QUEUED_BYTES (256 * MIB)

struct save_job {
    struct job job;
    struct supervisor *supervisor;
    char name[MAX_NAME + 1];
    int error;
    size_t len;
    char content[];
};

static bool copy_name(struct text name, char copy[MAX_NAME + 1])
{
    snprintf(copy, MAX_NAME + 1, "%.*s", TEXT_ARGS(name));
    return name.len && copy[0] != '.' &&
           strspn(copy, "abcdefghijklmnopqrstuvwxyz0123456789.") == name.len;
}

int pinfiles_load(struct supervisor *supervisor, struct text name, char content[LINK_PAYLOAD_BYTES])
{
    AUTO(buf_free) struct buf read = { 0 };
    char file[MAX_NAME + 1];

    if (!copy_name(name, file))
        return -EINVAL;
    int r = supervisor->pins_fd < 0
                ? -ENOENT
                : file_read_at(supervisor->pins_fd, file, LINK_PAYLOAD_BYTES, &read);
    if (r == 0)
        memcpy(content, buf_string(&read), read.len);
    return r < 0 ? r : (int)read.len;
}

static void run_save(struct job *base)
{
    struct save_job *job = (struct save_job *)base;

    job->error = file_replace_at(job->supervisor->pins_fd, job->name,
                                 (struct text){ job->content, job->len }, true);
}

static void finish_save(struct job *base)
{
    struct save_job *job = (struct save_job *)base;

    if (job->error < 0)
        log_errno(job->error, "--state: cannot write pins/%s", job->name);
    job->supervisor->queued_pin_bytes -= sizeof(*job) + job->len;
    free(job);
}

int pinfiles_save(struct supervisor *supervisor, struct text name, struct text content)
{
    const struct text suffix = TEXT(".seen.json");
    size_t size = sizeof(struct save_job) + content.len;
    struct save_job head = { { .run = run_save, .finish = finish_save },
                             supervisor,
                             .len = content.len };

    if (!copy_name(name, head.name) || name.len < suffix.len ||
        !text_equal(text_skip(name, name.len - suffix.len), suffix))
        return -EINVAL;
    if (supervisor->pins_fd < 0)
        return -ENOENT;
    struct save_job *job =
        supervisor->queued_pin_bytes + size <= MAX_QUEUED_BYTES ? malloc(size) : NULL;
    if (!job)
        return -ENOMEM;
    *job = head;
    memcpy(job->content, content.ptr, content.len);
    supervisor->queued_pin_bytes += size;
    worker_submit(supervisor->scribe, &job->job);
    return 0;
}
