#include "supervisor/store.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/log.h"

#define ALL_SAVED_BYTES (256 * MIB)
#define NAME_BYTES 96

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

static int make_directories(const char *path)
{
    AUTO(freep) char *prefix = strdup(path);
    if (!prefix)
        return -ENOMEM;

    for (char *slash = prefix; *slash && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(prefix, 0700); /* the last one tells whether these worked */
        *slash = '/';
    }
    return mkdir(path, 0700) < 0 && errno != EEXIST ? -errno : 0;
}

int store_open(struct supervisor *supervisor, const char *path)
{
    AUTO(buf_free) struct buf servers = { 0 }, boot_id = { 0 };

    int r = file_read("/proc/sys/kernel/random/boot_id", KIB, &boot_id);
    if (r < 0)
        return log_errno(r, "--state: cannot read the boot id");
    snprintf(supervisor->boot_id, sizeof(supervisor->boot_id), "%s", buf_string(&boot_id));

    buf_printf(&servers, "%s/servers", path);
    r = make_directories(buf_string(&servers));
    if (r == 0)
        supervisor->state_fd =
            open(buf_string(&servers), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (r == 0 &&
        (supervisor->state_fd < 0 || faccessat(supervisor->state_fd, ".", W_OK, AT_EACCESS) < 0))
        r = -errno;
    if (r < 0) {
        log_errno(r, "--state: cannot use %s", buf_string(&servers));
        return -EINVAL;
    }
    return 0;
}

static void name_file(const struct supervisor *supervisor, const struct identity *server,
                      char name[NAME_BYTES])
{
    snprintf(name, NAME_BYTES, "%d-%" PRIu64 "-%s.json", server->pid, server->start_ticks,
             supervisor->boot_id);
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
            name_file(supervisor, &server, expected);
        if (strcmp(file->d_name, expected) == 0)
            visit(supervisor, (pid_t)pid);
        else if (!*expected || !text_starts_with(text_of(file->d_name), text_of(expected)))
            unlinkat(supervisor->state_fd, file->d_name, 0);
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
        name_file(supervisor, server, saved->name);
}

static int replace_file(const struct file_job *job)
{
    char temporary[NAME_BYTES + 16];

    snprintf(temporary, sizeof(temporary), "%s.%d", job->name, getpid());
    unlinkat(job->directory, temporary, 0);
    AUTO(closep)
    int fd = openat(job->directory, temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return -errno;
    /* No fsync: the file describes a process, which no crash of the machine outlives. */
    int r = file_write_all(fd, buf_text(&job->content));
    if (r == 0 && renameat(job->directory, temporary, job->directory, job->name) < 0)
        r = -errno;
    if (r < 0)
        unlinkat(job->directory, temporary, 0);
    return r;
}

static void run_file_job(struct job *base)
{
    struct file_job *job = (struct file_job *)base;

    if (job->content.failed)
        job->error = -ENOMEM;
    else if (job->content.len)
        job->error = replace_file(job);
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
    worker_submit(supervisor->chores, &job->job);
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
