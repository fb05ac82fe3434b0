#include "preview/draft.h"

#include "base/directory.h"
#include "preview/spellings.h"

#define MAX_SEEN (4 * (size_t)PREVIEW_MAX_FILES)
#define MAX_MEMORY_BYTES (4 * PREVIEW_MAX_BYTES)
#define MAX_WORK_BYTES (32 * PREVIEW_MAX_BYTES)
#define MAX_SHOWN_PATH 200
#define LOOKUP_COST 64

void draft_free(struct draft *draft)
{
    table_free(&draft->seen);
    arena_free(&draft->arena);
}

int draft_spend(struct draft *draft, size_t bytes)
{
    draft->work_bytes += bytes;
    if (draft->work_bytes > MAX_WORK_BYTES || draft->arena.total > MAX_MEMORY_BYTES)
        return refuse(draft->outcome, REFUSAL_SIZE, "the proposal takes too much work; split it");
    return 0;
}

static int refuse_for_count(struct draft *draft)
{
    return refuse(draft->outcome, REFUSAL_SIZE, "no proposal can touch more than %d paths",
                  PREVIEW_MAX_FILES);
}

/* Paths */

static int clean_path(struct draft *draft, struct text path, char *out)
{
    struct text shown = text_clip(path, MAX_SHOWN_PATH), rest = path;

    if (text_starts_with(path, TEXT("/")) && !repository_holds(draft->repository, path, &rest))
        return refuse(draft->outcome, REFUSAL_ESCAPE, "%.*s is outside the repository",
                      TEXT_ARGS(shown));
    int r = path_tidy(rest, out);
    if (r == -EXDEV)
        return refuse(draft->outcome, REFUSAL_ESCAPE, "%.*s has '..' in it", TEXT_ARGS(shown));
    if (r < 0)
        return refuse(draft->outcome, REFUSAL_MALFORMED, "the path %.*s %s", TEXT_ARGS(shown),
                      r == -EILSEQ ? "has a control character or is not UTF-8"
                                   : "is too long or too deep");
    if (draft->by_server && !spellings_path_is_plain(path))
        return refuse(draft->outcome, REFUSAL_MALFORMED,
                      "servers differ on a path with '~' in front, or a quote or space at an end, "
                      "as in '%.*s'",
                      TEXT_ARGS(shown));
    return 0;
}

static struct text parent_of(const char *path)
{
    const char *slash = strrchr(path, '/');

    return (struct text){ path, slash ? (size_t)(slash - path) : 0 };
}

static int read_from_disk(struct draft *draft, struct change *change)
{
    AUTO(buf_free) struct buf content = { 0 };
    int root = draft->repository->fd;

    int r = entry_read(root, change->path, &content, &change->before);
    if (r == 0 && draft->by_server && change->before.kind == ENTRY_ABSENT)
        r = spellings_find_twin(root, change->path);
    draft->read_bytes += content.len;
    if (r == -EFBIG || draft->read_bytes > PREVIEW_MAX_BYTES)
        return refuse(draft->outcome, REFUSAL_SIZE, "with %s, the files to read are over %zu MiB",
                      change->path, PREVIEW_MAX_BYTES / MIB);
    if (r == -EXDEV)
        return refuse(draft->outcome, REFUSAL_ESCAPE, "%s is on another mount", change->path);
    if (r == -ENOTUNIQ)
        return refuse(draft->outcome, REFUSAL_CONFLICT,
                      "%s is another Unicode spelling of a name that exists; use that one",
                      change->path);
    if (r < 0)
        return refuse_errno(draft->outcome, r, "cannot read %s", change->path);
    change->before.content.ptr = arena_copy(&draft->arena, buf_text(&content));
    return change->before.content.ptr ? 0 : refuse_for_memory(draft->outcome);
}

/* `path` is clean. Every directory above it is looked up too, and none may be a link. */
static int look_up(struct draft *draft, struct text path, struct change **ret)
{
    struct change *change = table_get(&draft->seen, path), *parent = NULL;
    const char *slash = memrchr(path.ptr, '/', path.len);

    int r = draft_spend(draft, LOOKUP_COST + path.len);
    if (r == 0 && slash)
        r = look_up(draft, (struct text){ path.ptr, slash - path.ptr }, &parent);
    if (r < 0)
        return r;
    if (parent && parent->after.kind == ENTRY_LINK)
        return refuse(draft->outcome, REFUSAL_ESCAPE,
                      "%.*s leads through the symbolic link %s, and links are not followed",
                      TEXT_ARGS(path), parent->path);
    if (!change) {
        if (draft->seen.count == MAX_SEEN)
            return refuse_for_count(draft);
        change = arena_alloc(&draft->arena, 1, sizeof(*change));
        if (!change || !(change->path = arena_copy(&draft->arena, path)) ||
            table_put(&draft->seen, path, change) < 0)
            return refuse_for_memory(draft->outcome);
        if (!parent || parent->before.kind == ENTRY_DIRECTORY)
            r = read_from_disk(draft, change);
        change->after = change->before;
    }
    *ret = change;
    return r;
}

static int touch_clean(struct draft *draft, const char *path, bool implied, struct change **ret)
{
    if (!*path)
        return refuse(draft->outcome, REFUSAL_MALFORMED,
                      "a path is empty, or names the repository itself");
    int r = draft->admit ? draft->admit(draft->context, path, implied) : 0;
    if (r < 0 || (r = look_up(draft, text_of(path), ret)) < 0)
        return r;
    if ((*ret)->after.kind == ENTRY_SPECIAL)
        return refuse(draft->outcome, REFUSAL_CONFLICT, "%s is a device, a pipe or a socket", path);
    draft->touched_count += !(*ret)->is_touched;
    (*ret)->is_touched = true;
    return draft->touched_count > PREVIEW_MAX_FILES ? refuse_for_count(draft) : 0;
}

int draft_touch(struct draft *draft, struct text path, struct change **ret)
{
    char clean[REPOSITORY_MAX_PATH];

    int r = clean_path(draft, path, clean);
    return r < 0 ? r : touch_clean(draft, clean, false, ret);
}

static int touch_child(struct draft *draft, const struct change *directory, const char *name,
                       struct change **ret)
{
    char path[REPOSITORY_MAX_PATH + NAME_MAX + 1];

    snprintf(path, sizeof(path), "%s/%s", directory->path, name);
    return draft_touch(draft, text_of(path), ret);
}

/* Directories */

static mode_t with_umask(mode_t mode)
{
    AUTO(fclosep) FILE *status = fopen("/proc/self/status", "re");
    char line[128];

    /* umask() cannot read it without changing it under other threads. */
    while (status && fgets(line, sizeof(line), status))
        if (strncmp(line, "Umask:", strlen("Umask:")) == 0)
            return mode & ~strtoul(line + strlen("Umask:"), NULL, 8);
    return mode & ~(S_IWGRP | S_IWOTH);
}

static void become_directory(struct change *change, mode_t mode)
{
    bool was_one = change->before.kind == ENTRY_DIRECTORY;

    change->after = was_one ? change->before : (struct entry){ ENTRY_DIRECTORY, .mode = mode };
}

static int make_directories(struct draft *draft, struct text path, bool implied)
{
    struct change *change = NULL;

    int r = path.len ? look_up(draft, path, &change) : 0;
    if (r < 0 || !change || change->after.kind == ENTRY_DIRECTORY)
        return r;
    if (change->after.kind == ENTRY_LINK)
        return draft_expect_file(draft, change);
    if (change->after.kind != ENTRY_ABSENT)
        return refuse(draft->outcome, REFUSAL_CONFLICT, "%s is not a directory", change->path);
    r = make_directories(draft, parent_of(change->path), true)
            ?: touch_clean(draft, change->path, implied, &change);
    if (r == 0)
        become_directory(change, with_umask(ACCESSPERMS));
    return r;
}

int draft_make_directory(struct draft *draft, struct text path)
{
    char clean[REPOSITORY_MAX_PATH];

    int r = clean_path(draft, path, clean);
    return r < 0 ? r : make_directories(draft, text_of(clean), false);
}

/* Adds the names that a directory has in the draft. */
static int list(struct draft *draft, const struct change *directory, struct buf *names)
{
    AUTO(buf_free) struct buf on_disk = { 0 };
    struct change *child;
    int r = 0;

    if (directory->before.kind == ENTRY_DIRECTORY &&
        (r = path_list(draft->repository->fd, directory->path, &on_disk)) < 0)
        return r == -EXDEV
                   ? refuse(draft->outcome, REFUSAL_ESCAPE, "%s is a mount", directory->path)
                   : refuse_errno(draft->outcome, r, "cannot list %s", directory->path);
    DIRECTORY_EACH(name, &on_disk)
        if ((r = touch_child(draft, directory, name, &child)) < 0)
            return r;
    TABLE_EACH(entry, &draft->seen) {
        child = entry->value;
        struct text parent = parent_of(child->path);
        draft->work_bytes += LOOKUP_COST;
        if (child->after.kind != ENTRY_ABSENT && text_is(parent, directory->path))
            buf_add(names, child->path + parent.len + 1, entry->key_len - parent.len);
    }
    return names->failed ? refuse_for_memory(draft->outcome) : draft_spend(draft, 0);
}

/* Files */

int draft_expect_file(struct draft *draft, const struct change *change)
{
    if (change->after.kind == ENTRY_LINK)
        return refuse(draft->outcome, REFUSAL_ESCAPE,
                      "%s is a symbolic link, and links are neither followed nor moved",
                      change->path);
    if (change->after.kind != ENTRY_FILE)
        return refuse(draft->outcome, REFUSAL_CONFLICT, "%s %s", change->path,
                      change->after.kind == ENTRY_ABSENT ? "does not exist" : "is not a file");
    return 0;
}

int draft_write(struct draft *draft, struct change *change, struct text content)
{
    bool is_new = change->after.kind == ENTRY_ABSENT;

    int r = is_new ? make_directories(draft, parent_of(change->path), true)
                   : draft_expect_file(draft, change);
    if (r < 0 || (r = draft_spend(draft, content.len)) < 0)
        return r;
    /* An apply replaces the file, but a server may write into it. */
    if (draft->by_server && change->after.has_other_names)
        return refuse(draft->outcome, REFUSAL_ESCAPE,
                      "%s has another hard link, which could change with it", change->path);
    if (content.len > PREVIEW_MAX_BYTES)
        return refuse(draft->outcome, REFUSAL_SIZE, "%s would be over %zu MiB", change->path,
                      PREVIEW_MAX_BYTES / MIB);
    if (is_new)
        change->after = (struct entry){ ENTRY_FILE, .mode = with_umask(DEFFILEMODE) };
    change->after.content = (struct text){ arena_copy(&draft->arena, content), content.len };
    return change->after.content.ptr ? 0 : refuse_for_memory(draft->outcome);
}

int draft_edit(struct draft *draft, struct change *change, struct text old, struct text new)
{
    AUTO(buf_free) struct buf edited = { 0 };
    struct text content = change->after.content;

    int r = draft_expect_file(draft, change) ?: draft_spend(draft, content.len);
    if (r < 0)
        return r;
    if (old.len == 0)
        return refuse(draft->outcome, REFUSAL_MALFORMED, "the text to replace in %s is empty",
                      change->path);
    const char *doubt = draft->by_server ? spellings_doubt_edit(content, old, new) : NULL;
    if (doubt)
        return refuse(draft->outcome, REFUSAL_CONFLICT,
                      "servers differ on an edit with %s, so write the whole of %s", doubt,
                      change->path);
    const char *at = memmem(content.ptr, content.len, old.ptr, old.len);
    if (!at)
        return refuse(draft->outcome, REFUSAL_CONFLICT,
                      "%s does not have the text to replace; it must match exactly, white space "
                      "included",
                      change->path);
    size_t offset = at - content.ptr;
    if (memmem(at + 1, content.len - offset - 1, old.ptr, old.len))
        return refuse(
            draft->outcome, REFUSAL_CONFLICT,
            "%s has the text to replace more than once; include more of what is around it",
            change->path);
    buf_add(&edited, content.ptr, offset);
    buf_add_text(&edited, new);
    buf_add_text(&edited, text_skip(content, offset + old.len));
    return edited.failed ? refuse_for_memory(draft->outcome)
                         : draft_write(draft, change, buf_text(&edited));
}

static void become_absent(struct change *change)
{
    change->after = (struct entry){ .kind = ENTRY_ABSENT };
    change->origin = NULL;
}

int draft_delete(struct draft *draft, struct change *change)
{
    AUTO(buf_free) struct buf names = { 0 };
    struct change *child = NULL;

    if (change->after.kind == ENTRY_ABSENT)
        return draft_expect_file(draft, change);
    int r = change->after.kind == ENTRY_DIRECTORY ? list(draft, change, &names) : 0;
    DIRECTORY_EACH(name, &names)
        if (r == 0 && (r = touch_child(draft, change, name, &child)) == 0)
            r = draft_delete(draft, child);
    become_absent(change);
    return r;
}

static int move_directory(struct draft *draft, struct change *from, struct change *to)
{
    AUTO(buf_free) struct buf names = { 0 };
    struct change *source = NULL, *target = NULL;

    int r = list(draft, from, &names);
    become_directory(to, from->after.mode);
    DIRECTORY_EACH(name, &names)
        if (r == 0 && (r = touch_child(draft, from, name, &source)) == 0 &&
            (r = touch_child(draft, to, name, &target)) == 0)
            r = draft_move(draft, source, target);
    return r;
}

int draft_move(struct draft *draft, struct change *from, struct change *to)
{
    bool is_directory = from->after.kind == ENTRY_DIRECTORY;
    size_t len = strlen(from->path);

    int r = is_directory ? 0 : draft_expect_file(draft, from);
    if (r < 0)
        return r;
    if (to->after.kind != ENTRY_ABSENT)
        return refuse(draft->outcome, REFUSAL_CONFLICT, "%s exists already", to->path);
    if (strncmp(to->path, from->path, len) == 0 && to->path[len] == '/')
        return refuse(draft->outcome, REFUSAL_CONFLICT, "%s cannot move into itself", from->path);
    r = make_directories(draft, parent_of(to->path), true);
    if (r == 0 && is_directory) {
        r = move_directory(draft, from, to);
    } else if (r == 0) {
        to->after = from->after;
        to->origin = from->origin ?: from;
    }
    become_absent(from);
    return r;
}

int draft_finish(struct draft *draft, struct changes *ret)
{
    struct changes changes = { .items = arena_alloc(&draft->arena, draft->touched_count + 1,
                                                    sizeof(*changes.items)) };

    if (!changes.items)
        return refuse_for_memory(draft->outcome);
    TABLE_EACH(entry, &draft->seen) {
        struct change *change = entry->value;
        if (!change->is_touched)
            continue;
        if (entry_fingerprint(&change->before, &change->before_print) < 0 ||
            entry_fingerprint(&change->after, &change->after_print) < 0)
            return refuse_for_memory(draft->outcome);
        changes.items[changes.count++] = change;
    }
    changes_sort(&changes);
    *ret = changes;
    return 0;
}
