#include "preview/diff.h"

#include <time.h>

#include "preview/diff_reader.h"

#define NO_FILE "/dev/null"
#define EXECUTE_BITS (S_IXUSR | S_IXGRP | S_IXOTH)
#define READ_BITS (S_IRUSR | S_IRGRP | S_IROTH)

enum execution {
    EXECUTION_KEPT,
    EXECUTION_OFF,
    EXECUTION_ON,
};

/* What the lines before a file's hunks say. */
struct head {
    struct buf old_name, new_name;   /* of `---` and `+++`, or else of `diff --git` */
    struct buf moved_from, moved_to; /* of `rename` */
    bool creates, deletes;
    enum execution execution;
};

static void head_free(struct head *head)
{
    buf_free(&head->old_name);
    buf_free(&head->new_name);
    buf_free(&head->moved_from);
    buf_free(&head->moved_to);
}

/* Names */

static bool is_octal(char digit)
{
    return digit >= '0' && digit <= '7';
}

/* Takes what follows a backslash. Escapes for controls are left out, since no path may have one. */
static bool take_escape(struct text *text, struct buf *out)
{
    const char *at = text->ptr;

    if (text_take(text, "\\") || text_take(text, "\"")) {
        buf_add_char(out, *at);
        return true;
    }
    if (text->len < 3 || at[0] > '3' || !is_octal(at[0]) || !is_octal(at[1]) || !is_octal(at[2]))
        return false;
    buf_add_char(out, (char)((at[0] - '0') << 6 | (at[1] - '0') << 3 | (at[2] - '0')));
    *text = text_skip(*text, 3);
    return true;
}

/* Takes a name in C's quotes, or one that runs to a tab. */
static bool take_name(struct text *text, struct buf *out)
{
    bool is_quoted = text_take(text, "\"");

    buf_clear(out);
    while (text->len && text->ptr[0] != (is_quoted ? '"' : '\t')) {
        if (is_quoted && text_take(text, "\\")) {
            if (!take_escape(text, out))
                return false;
        } else {
            buf_add_char(out, text->ptr[0]);
            *text = text_skip(*text, 1);
        }
    }
    return out->len && !out->failed && (!is_quoted || text_take(text, "\""));
}

static int read_name(struct diff_reader *reader, struct text *text, struct buf *out)
{
    return take_name(text, out) ? 0 : diff_malformed(reader, "expected a file's name");
}

static struct text after_first_part(struct text name)
{
    const char *slash = name.len ? memchr(name.ptr, '/', name.len) : NULL;

    return text_skip(name, slash ? (size_t)(slash + 1 - name.ptr) : 0);
}

/* The one path that both names mean, or nothing. */
static struct text common_name(struct text old, struct text new)
{
    if (text_is(old, NO_FILE)) {
        text_take(&new, "b/");
        return text_is(new, NO_FILE) ? TEXT("") : new;
    }
    if (text_is(new, NO_FILE)) {
        text_take(&old, "a/");
        return old;
    }
    if (text_equal(old, new))
        return new;
    /* Dropping a part must not hide that a name points outside. */
    if (text_starts_with(new, TEXT("/")) || text_starts_with(new, TEXT("../")))
        return new;
    return text_equal(after_first_part(old), after_first_part(new)) ? after_first_part(new)
                                                                    : TEXT("");
}

static bool names_path(const struct buf *name, const struct buf *path)
{
    return text_equal(buf_text(name), buf_text(path)) ||
           text_equal(after_first_part(buf_text(name)), buf_text(path));
}

/* Heads */

static int read_mode(struct diff_reader *reader, struct text mode, enum execution *ret)
{
    if (text_is(mode, "120000"))
        return refuse(reader->draft->outcome, REFUSAL_ESCAPE,
                      "line %zu of the diff: a diff cannot make, change or delete a symbolic link",
                      reader->line);
    if (!text_is(mode, "100644") && !text_is(mode, "100755"))
        return diff_malformed(reader, "the only modes are 100644 and 100755");
    *ret = text_is(mode, "100755") ? EXECUTION_ON : EXECUTION_OFF;
    return 0;
}

/* Returns 1 if it took one of git's extra lines, and 0 if none comes next. */
static int read_git_line(struct diff_reader *reader, struct head *head)
{
    struct diff_reader next = *reader;
    struct text line = diff_take_line(&next);
    enum execution earlier;
    int r = 0;

    if (text_take(&line, "new file mode ")) {
        head->creates = true;
        r = read_mode(&next, line, &head->execution);
    } else if (text_take(&line, "deleted file mode ")) {
        head->deletes = true;
        r = read_mode(&next, line, &earlier);
    } else if (text_take(&line, "new mode ")) {
        r = read_mode(&next, line, &head->execution);
    } else if (text_take(&line, "old mode ")) {
        r = read_mode(&next, line, &earlier);
    } else if (text_take(&line, "rename from ")) {
        r = read_name(&next, &line, &head->moved_from);
    } else if (text_take(&line, "rename to ")) {
        r = read_name(&next, &line, &head->moved_to);
    } else if (text_take(&line, "copy ")) {
        r = diff_malformed(&next, "copies are not supported; give the new file in full");
    } else if (!text_take(&line, "index ") && !text_take(&line, "similarity index ") &&
               !text_take(&line, "dissimilarity index ")) {
        return 0;
    }
    *reader = next;
    return r ?: 1;
}

static int read_git_head(struct diff_reader *reader, struct head *head)
{
    struct text names = text_skip(diff_take_line(reader), strlen("diff --git "));
    int r;

    while ((r = read_git_line(reader, head)) > 0)
        continue;
    /* Names may have spaces, but unless the file is renamed the two are of one length. */
    struct text old = { names.ptr, names.len / 2 };
    struct text new = text_skip(names, old.len);
    if (head->moved_to.len || !text_take(&new, " ") || !take_name(&old, &head->old_name) ||
        !take_name(&new, &head->new_name)) {
        buf_clear(&head->old_name);
        buf_clear(&head->new_name);
    }
    return r;
}

static bool is_at_names(const struct diff_reader *reader)
{
    struct diff_reader next = *reader;

    diff_take_line(&next);
    return diff_is_at(reader, "--- ") && diff_is_at(&next, "+++ ");
}

/* How diff -N marks a file that is missing, in its user's time zone. */
static bool is_epoch(struct text stamp)
{
    struct tm parts = { 0 };
    char text[64];

    snprintf(text, sizeof(text), "%.*s", TEXT_ARGS(text_clip(stamp, sizeof(text) - 1)));
    const char *rest = strptime(text, "\t%Y-%m-%d %H:%M:%S", &parts);
    if (rest)
        strptime(rest + strspn(rest, ".0"), " %z", &parts);
    long offset_s = parts.tm_gmtoff; /* which timegm() clears */
    return rest && timegm(&parts) == offset_s;
}

/* For a missing file, the name from `diff --git` stays: only a pair shows what their prefix is. */
static int read_side(struct diff_reader *reader, struct buf *name, bool *is_missing)
{
    AUTO(buf_free) struct buf found = { 0 };
    struct text line = text_skip(diff_take_line(reader), strlen("--- "));

    int r = read_name(reader, &line, &found);
    bool is_no_file = text_is(buf_text(&found), NO_FILE);
    *is_missing |= is_no_file || is_epoch(line);
    if (!is_no_file || name->len == 0) {
        buf_free(name);
        *name = found;
        found = (struct buf){ 0 };
    }
    return r;
}

static bool is_at_binary(const struct diff_reader *reader)
{
    return diff_is_at(reader, "GIT binary patch") || diff_is_at(reader, "Binary files ");
}

static int refuse_binary(struct diff_reader *reader)
{
    diff_take_line(reader);
    return diff_malformed(reader, "binary changes are not supported");
}

static int read_head(struct diff_reader *reader, struct head *head)
{
    int r = diff_is_at(reader, "diff --git ") ? read_git_head(reader, head) : 0;

    if (r == 0 && is_at_binary(reader))
        return refuse_binary(reader);
    if (r == 0 && is_at_names(reader)) {
        r = read_side(reader, &head->old_name, &head->creates)
                ?: read_side(reader, &head->new_name, &head->deletes);
        if (r == 0 && !diff_is_at(reader, "@@"))
            return diff_malformed(reader, "a hunk must follow the two names");
    } else if (r == 0 && (diff_is_at(reader, "@@") || !(head->creates || head->deletes ||
                                                        head->execution || head->moved_to.len))) {
        return diff_malformed(reader, "the lines '--- OLD' and '+++ NEW' must follow");
    }
    return r;
}

/* Files */

static int find_moved_file(struct diff_reader *reader, const struct head *head, struct change **ret)
{
    struct draft *draft = reader->draft;
    struct change *from = NULL;

    if (!head->moved_from.len || !head->moved_to.len || head->creates || head->deletes ||
        (head->old_name.len && !(names_path(&head->old_name, &head->moved_from) &&
                                 names_path(&head->new_name, &head->moved_to))))
        return diff_malformed(reader, "the lines of this rename do not agree");
    int r = draft_touch(draft, buf_text(&head->moved_from), &from)
                ?: draft_touch(draft, buf_text(&head->moved_to), ret);
    return r ?: draft_expect_file(draft, from) ?: draft_move(draft, from, *ret);
}

static int find_file(struct diff_reader *reader, const struct head *head, struct change **ret)
{
    struct draft *draft = reader->draft;

    if (head->moved_from.len || head->moved_to.len)
        return find_moved_file(reader, head, ret);
    struct text name = common_name(buf_text(&head->old_name), buf_text(&head->new_name));
    if (name.len == 0 || (head->creates && head->deletes))
        return diff_malformed(reader, "the old and new names must be one path, as in a/PATH and "
                                      "b/PATH");
    if (draft_touch(draft, name, ret) < 0)
        return REFUSED;
    if (!head->creates || (*ret)->after.kind == ENTRY_LINK)
        return draft_expect_file(draft, *ret);
    if ((*ret)->after.kind != ENTRY_ABSENT)
        return refuse(draft->outcome, REFUSAL_CONFLICT, "%s exists already", (*ret)->path);
    return 0;
}

static int apply_file(struct diff_reader *reader)
{
    AUTO(head_free) struct head head = { 0 };
    AUTO(buf_free) struct buf content = { 0 };
    struct draft *draft = reader->draft;
    struct change *change = NULL;

    if (read_head(reader, &head) < 0 || find_file(reader, &head, &change) < 0 ||
        diff_apply_hunks(reader, change->path, change->after.content, &content) < 0)
        return REFUSED;
    if (head.deletes && content.len)
        return refuse(draft->outcome, REFUSAL_CONFLICT,
                      "the diff deletes %s, but not all of its lines", change->path);
    if (head.deletes)
        return draft_delete(draft, change);
    int r = draft_write(draft, change, buf_text(&content));
    if (head.execution)
        change->after.mode &= ~EXECUTE_BITS;
    if (head.execution == EXECUTION_ON)
        change->after.mode |= (change->after.mode & READ_BITS) >> 2;
    return r;
}

/* A commit message may say anything, but after a hunk such a line means that its counts are wrong,
 * and skipping it would apply less than was meant. */
static int skip_line(struct diff_reader *reader, bool *follows_hunk)
{
    if (is_at_binary(reader))
        return refuse_binary(reader);
    struct text line = diff_take_line(reader);
    if (text_starts_with(line, TEXT("@@ ")))
        return diff_malformed(reader, "this hunk does not follow '--- OLD' and '+++ NEW'");
    if (text_starts_with(line, TEXT("Only in ")) && memmem(line.ptr, line.len, ": ", 2))
        return diff_malformed(reader, "a new or deleted file is left out; give diff -N");
    if (text_is(line, "-- ")) /* the end of one of git's mails */
        *follows_hunk = false;
    if (*follows_hunk && line.len && line.ptr[0] && strchr("+- \\", line.ptr[0]))
        return diff_malformed(reader, "this line is beyond the counts in its hunk's head");
    return 0;
}

int diff_apply(struct draft *draft, struct text diff)
{
    struct diff_reader reader = { draft, diff, 0 };
    bool has_files = false, follows_hunk = false;
    int r = 0;

    while (r == 0 && reader.rest.len) {
        if (diff_is_at(&reader, "diff --git ") || is_at_names(&reader)) {
            r = apply_file(&reader);
            has_files = follows_hunk = true;
        } else {
            r = skip_line(&reader, &follows_hunk);
        }
    }
    if (r == 0 && !has_files)
        return refuse(draft->outcome, REFUSAL_MALFORMED,
                      "expected a unified diff, with '--- OLD' and '+++ NEW', or a JSON list of "
                      "operations");
    return r;
}
