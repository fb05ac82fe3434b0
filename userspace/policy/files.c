#include "policy/files.h"

#include <errno.h>
#include <sys/stat.h>

#include "base/file.h"

struct kept_file {
    struct buf content;
    int error;
    struct stat status; /* all zeroes if there was no file */
};

struct packed_head {
    uint64_t path_len;
    uint64_t content_len;
    int64_t error;
};

static struct stat status_of(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 ? status : (struct stat){ 0 };
}

static struct kept_file *add(struct policy_files *files, struct text path)
{
    AUTO(freep) struct kept_file *file = calloc(1, sizeof(*file));
    return file && table_put(&files->by_path, path, file) == 0 ? MOVE(file) : NULL;
}

static struct kept_file *read_from_disk(struct policy_files *files, const char *path, size_t limit)
{
    const struct kept_file *earlier =
        files->previous ? table_get(&files->previous->by_path, text_of(path)) : NULL;
    struct kept_file *file = add(files, text_of(path));
    if (!file)
        return NULL;

    if (earlier && !earlier->error && !S_ISREG(earlier->status.st_mode)) {
        file->status = earlier->status;
        buf_add_text(&file->content, buf_text(&earlier->content));
        file->error = file->content.failed ? -ENOMEM : 0;
        return file;
    }
    /* First, so that a change while we read shows as stale. */
    file->status = status_of(path);
    /* A reload must not wait on a pipe that has taken a file's place. */
    if (files->previous && file->status.st_mode && !S_ISREG(file->status.st_mode))
        file->error = -EINVAL;
    else
        file->error = file_read(path, limit, &file->content);
    if (file->error)
        buf_free(&file->content);
    return file;
}

int policy_files_read(struct policy_files *files, const char *path, size_t limit, struct text *ret)
{
    struct kept_file *file = table_get(&files->by_path, text_of(path));

    if (!file && !files->sealed)
        file = read_from_disk(files, path, limit);
    if (!file)
        return files->sealed ? -ENOENT : -ENOMEM;
    *ret = (struct text){ buf_string(&file->content), file->content.len };
    return file->error;
}

static bool is_same_time(struct timespec a, struct timespec b)
{
    return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

bool policy_files_are_stale(const struct policy_files *files)
{
    TABLE_EACH(entry, &files->by_path) {
        const struct kept_file *file = entry->value;
        if (!file->error && !S_ISREG(file->status.st_mode))
            continue;
        AUTO(freep) char *path = strndup(entry->key, entry->key_len);
        struct stat now = path ? status_of(path) : file->status;
        if (now.st_dev != file->status.st_dev || now.st_ino != file->status.st_ino ||
            now.st_size != file->status.st_size || !is_same_time(now.st_ctim, file->status.st_ctim))
            return true;
    }
    return false;
}

void policy_files_pack(const struct policy_files *files, struct buf *out)
{
    TABLE_EACH(entry, &files->by_path) {
        const struct kept_file *file = entry->value;
        struct packed_head head = { entry->key_len, file->content.len, file->error };
        buf_add(out, &head, sizeof(head));
        buf_add(out, entry->key, entry->key_len);
        buf_add_text(out, buf_text(&file->content));
    }
}

int policy_files_unpack(struct policy_files *files, struct text packed)
{
    files->sealed = true;
    while (packed.len) {
        struct packed_head head;
        if (packed.len < sizeof(head))
            return -EBADMSG;
        memcpy(&head, packed.ptr, sizeof(head));
        packed = text_skip(packed, sizeof(head));
        if (head.path_len > packed.len || head.content_len > packed.len - head.path_len)
            return -EBADMSG;

        struct kept_file *file = add(files, (struct text){ packed.ptr, head.path_len });
        if (!file)
            return -ENOMEM;
        file->error = (int)head.error;
        buf_add(&file->content, packed.ptr + head.path_len, head.content_len);
        if (file->content.failed)
            return -ENOMEM;
        packed = text_skip(packed, head.path_len + head.content_len);
    }
    return 0;
}

void policy_files_free(struct policy_files *files)
{
    TABLE_EACH(entry, &files->by_path) {
        struct kept_file *file = entry->value;
        buf_free(&file->content);
        free(file);
    }
    table_free(&files->by_path);
    *files = (struct policy_files){ 0 };
}
