#include "supervisor/store.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>

#include "base/file.h"
#include "base/log.h"

#define ALL_SAVED_BYTES (256 * MIB)
#define NAME_BYTES 96
#define LISTENER_SUFFIX ".http"

struct saved {
    char name[NAME_BYTES];
    struct buf content;
    struct file_job *writing;
    bool changed; /* since `writing` took its copy */
};

/* Without content, it deletes the file. */
struct file_job {
    struct job job;
    struct supervisor *supervisor;
    uint32_t stream;
    int directory;
    char name[NAME_BYTES];
    struct buf content;
    int error;
};

int store_open(struct supervisor *supervisor, const char *path)
{
    AUTO(buf_free) struct buf boot_id = { 0 };

    int r = file_read("/proc/sys/kernel/random/boot_id", KIB, &boot_id);
    if (r < 0)
        return log_errno(r, "--state: cannot read the boot id");
    snprintf(supervisor->boot_id, sizeof(supervisor->boot_id), "%s", buf_string(&boot_id));

    r = supervisor->state_fd = file_open_directory(path, "servers");
    if (r >= 0)
        r = supervisor->pins_fd = file_open_directory(path, "pins");
    if (r >= 0 && faccessat(supervisor->state_fd, ".", W_OK, AT_EACCESS) < 0)
        r = -errno;
    if (r < 0) {
        log_errno(r, "--state: cannot use %s", path);
        return -EINVAL;
    }
    return 0;
}

static void name_file(const struct supervisor *supervisor, const struct identity *server,
                      bool listens, char name[NAME_BYTES])
{
    snprintf(name, NAME_BYTES, "%d-%" PRIu64 "-%s.json%s", server->pid, server->start_ticks,
             supervisor->boot_id, listens ? LISTENER_SUFFIX : "");
}

void store_survey(struct supervisor *supervisor, void (*visit)(struct supervisor *, pid_t))
{
    int fd = openat(supervisor->state_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO(closedirp) DIR *directory = fd < 0 ? NULL : fdopendir(fd);

    for (struct dirent *file; directory && (file = readdir(directory));) {
        char *rest, expected[NAME_BYTES] = "";
        long pid = strtol(file->d_name, &rest, 10);
        struct identity server;

        if (pid <= 0 || pid > INT_MAX || *rest != '-' || !strstr(rest, ".json"))
            continue;
        if (identity_read_stat((pid_t)pid, &server) == 0)
            name_file(supervisor, &server, false, expected);
        if (!*expected || !text_starts_with(text_of(file->d_name), text_of(expected))) {
            unlinkat(supervisor->state_fd, file->d_name, 0);
            continue;
        }
        const char *suffix = file->d_name + strlen(expected);
        if (!*suffix || strcmp(suffix, LISTENER_SUFFIX) == 0)
            visit(supervisor, (pid_t)pid);
    }
}

void store_note_server(struct supervisor *supervisor, uint32_t stream,
                       const struct identity *server)
{
    if (table_get(&supervisor->saved, TABLE_KEY(stream)))
        return;
    struct saved *saved = calloc(1, sizeof(*saved));
    if (!saved || table_put(&supervisor->saved, TABLE_KEY(stream), saved) < 0)
        free(saved);
    else
        name_file(supervisor, server, stream & ID_HOST, saved->name);
}

static void run_file_job(struct job *base)
{
    struct file_job *job = (struct file_job *)base;

    /* Not durable: the file describes a process, which no crash of the machine outlives. */
    if (job->content.failed)
        job->error = -ENOMEM;
    else if (job->content.len)
        job->error = file_replace_at(job->directory, job->name, buf_text(&job->content), false);
    else
        unlinkat(job->directory, job->name, 0);
}

static void write_later(struct supervisor *supervisor, uint32_t stream, struct saved *saved);

static void finish_file_job(struct job *base)
{
    struct file_job *job = (struct file_job *)base;
    struct saved *saved = table_get(&job->supervisor->saved, TABLE_KEY(job->stream));

    if (job->error < 0)
        log_errno(job->error, "--state: cannot write servers/%s", job->name);
    if (saved && saved->writing == job) {
        saved->writing = NULL;
        if (saved->changed)
            write_later(job->supervisor, job->stream, saved);
    }
    buf_free(&job->content);
    free(job);
}

static void write_later(struct supervisor *supervisor, uint32_t stream, struct saved *saved)
{
    struct file_job *job = supervisor->state_fd < 0 ? NULL : malloc(sizeof(*job));
    if (!job)
        return;

    *job = (struct file_job){
        .job = { .run = run_file_job, .finish = finish_file_job },
        .supervisor = supervisor,
        .stream = stream,
        .directory = supervisor->state_fd,
    };
    memcpy(job->name, saved->name, sizeof(job->name));
    buf_add_text(&job->content, buf_text(&saved->content));
    saved->writing = job;
    saved->changed = false;
    worker_submit(supervisor->scribe, &job->job);
}

static void empty(struct supervisor *supervisor, struct saved *saved)
{
    supervisor->saved_bytes -= saved->content.len;
    buf_free(&saved->content);
}

int store_save(struct supervisor *supervisor, uint32_t stream, struct text content)
{
    struct saved *saved = table_get(&supervisor->saved, TABLE_KEY(stream));
    if (!saved)
        return -ENOENT;
    if (text_equal(content, buf_text(&saved->content)))
        return 0;

    empty(supervisor, saved);
    if (supervisor->saved_bytes + content.len <= ALL_SAVED_BYTES)
        buf_add_text(&saved->content, content);
    supervisor->saved_bytes += saved->content.len;
    saved->changed = true;
    if (!saved->writing)
        write_later(supervisor, stream, saved);
    return saved->content.len == content.len ? 0 : -EFBIG;
}

int store_load(struct supervisor *supervisor, uint32_t stream, struct text *ret)
{
    struct saved *saved = table_get(&supervisor->saved, TABLE_KEY(stream));
    if (!saved || (!saved->content.len && supervisor->state_fd < 0))
        return -ENOENT;

    int r = 0;
    if (!saved->content.len) {
        r = file_read_at(supervisor->state_fd, saved->name, LINK_PAYLOAD_BYTES, &saved->content);
        supervisor->saved_bytes += saved->content.len;
    }
    if (r < 0) {
        empty(supervisor, saved);
        return r == -ENOENT ? r : log_errno(r, "--state: cannot read servers/%s", saved->name);
    }
    *ret = buf_text(&saved->content);
    return 0;
}

void store_note_closed(struct supervisor *supervisor, uint32_t stream)
{
    AUTO(freep) struct saved *saved = table_remove(&supervisor->saved, TABLE_KEY(stream));
    if (!saved)
        return;

    empty(supervisor, saved);
    write_later(supervisor, stream, saved);
}

void store_free(struct supervisor *supervisor)
{
    TABLE_EACH(entry, &supervisor->saved) {
        struct saved *saved = entry->value;
        uint32_t stream;
        memcpy(&stream, entry->key, sizeof(stream));
        if (saved->changed)
            write_later(supervisor, stream, saved);
        empty(supervisor, saved);
        free(saved);
    }
    table_free(&supervisor->saved);
}
