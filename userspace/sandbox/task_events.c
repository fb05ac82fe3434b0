#include "sandbox/task_events.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "audit/emit.h"
#include "base/clock.h"
#include "base/directory.h"
#include "base/file.h"
#include "json/json.h"

#define SUFFIX ".jsonl"
#define LINE_PREFIX "{\"version\":1,"

struct events_name {
    char text[TASK_ID_LEN + sizeof(SUFFIX)];
};

static struct events_name name_of(const char *id)
{
    struct events_name name;

    snprintf(name.text, sizeof(name.text), "%.*s" SUFFIX, TASK_ID_LEN, id);
    return name;
}

void emit_unix_ms(struct buf *out, const char *name, uint64_t unix_ms)
{
    time_t seconds = (time_t)(unix_ms / 1000);
    struct tm parts = { 0 };
    char text[32] = "";

    gmtime_r(&seconds, &parts);
    strftime(text, sizeof(text), "%FT%T", &parts);
    emit_open(out, name, "\"");
    buf_printf(out, "%s.%03uZ\"", text, (unsigned)(unix_ms % 1000));
}

/* A line that a crash cut short is closed, so that readers lose that one only. */
static int append(int fd, struct text line)
{
    char last = '\n';

    if (flock(fd, LOCK_EX) < 0)
        return -errno;
    off_t size = lseek(fd, 0, SEEK_END);
    if (size < 0 || (size > 0 && pread(fd, &last, 1, size - 1) < 0))
        return -errno;
    int r = last == '\n' ? 0 : file_write_all(fd, TEXT("\n"));
    r = r ?: file_write_all(fd, line);
    return r == 0 && fdatasync(fd) < 0 ? -errno : r;
}

int task_events_add(int directory, const char *id, const char *event, struct text details)
{
    AUTO(buf_free) struct buf line = { 0 };
    struct events_name name = name_of(id);

    buf_add_string(&line, LINE_PREFIX "\"event\":");
    buf_add_json_string(&line, text_of(event));
    emit_unix_ms(&line, "time", unix_ns() / NS_PER_MS);
    emit_string(&line, "task_id", id);
    buf_printf(&line, ",\"details\":%.*s}\n", TEXT_ARGS(details.len ? details : TEXT("{}")));
    if (line.failed)
        return -ENOMEM;
    AUTO(closep) int fd = openat(directory, name.text, O_RDWR | O_APPEND | O_CLOEXEC);
    if (fd >= 0)
        return append(fd, buf_text(&line));
    return errno == ENOENT ? file_replace_at(directory, name.text, buf_text(&line), true) : -errno;
}

bool task_events_exist(int directory, const char *id)
{
    struct events_name name = name_of(id);

    return faccessat(directory, name.text, F_OK, 0) == 0 || errno != ENOENT;
}

bool task_events_are_full(int directory, const char *id)
{
    struct events_name name = name_of(id);
    struct stat status;

    return fstatat(directory, name.text, &status, 0) == 0 &&
           (size_t)status.st_size >= TASK_EVENTS_MAX_BYTES;
}

int task_events_read(int directory, const char *id, uint64_t *position, size_t limit,
                     struct buf *out)
{
    AUTO(json_doc_free) struct json_doc doc = { 0 };
    AUTO(buf_free) struct buf content = { 0 };
    struct events_name name = name_of(id);
    struct json_failure failure;
    size_t at = *position;
    const char *end;

    int r = file_read_at(directory, name.text, 2 * TASK_EVENTS_MAX_BYTES, &content);
    if (r < 0)
        return r;
    if (at > content.len || (at && content.ptr[at - 1] != '\n'))
        return -EINVAL;
    while (limit && at < content.len && (end = memchr(content.ptr + at, '\n', content.len - at))) {
        struct text line = { content.ptr + at, end - (content.ptr + at) };
        at += line.len + 1;
        if (!text_starts_with(line, TEXT(LINE_PREFIX)) ||
            !json_scan(&doc, line, JSON_DEFAULT_DEPTH, &failure))
            continue;
        emit_open(out, NULL, "{");
        buf_add_text(out, text_skip(line, strlen(LINE_PREFIX)));
        limit--;
    }
    *position = limit == 0 && at < content.len ? at : 0;
    return 0;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(a, b);
}

void task_events_prune(int directory, const struct task_list *existing, size_t most)
{
    AUTO(buf_free) struct buf names = { 0 }, ids = { 0 };
    const size_t stride = TASK_ID_LEN + 1;

    if (directory_list(directory, &names) < 0)
        return;
    DIRECTORY_EACH(name, &names) {
        if (strcmp(name, name_of(name).text) != 0 || strlen(name) != TASK_ID_LEN + strlen(SUFFIX))
            continue;
        buf_add(&ids, name, TASK_ID_LEN);
        buf_add_char(&ids, '\0');
    }
    size_t count = ids.len / stride, kept = count;
    if (ids.failed || count == 0 || count < most)
        return;
    qsort(ids.ptr, count, stride, compare_names);
    for (size_t i = 0; i < count && kept >= most; i++) {
        struct events_name name = name_of(ids.ptr + i * stride);
        if (!task_list_find(existing, ids.ptr + i * stride))
            kept -= unlinkat(directory, name.text, 0) == 0;
    }
}
