/* A hunk must match exactly: where it says, or else in just one other place. */
#include "preview/diff_reader.h"

#define MAX_DIGITS 9

struct side {
    size_t start;
    size_t count;
    struct buf text;
    bool is_unterminated; /* "\ No newline at end of file" */
};

struct hunk {
    size_t line; /* of the diff */
    struct side old, new;
};

/* How much of the file has been dealt with. */
struct cursor {
    struct text rest;
    size_t lines;
};

static void hunk_free(struct hunk *hunk)
{
    buf_free(&hunk->old.text);
    buf_free(&hunk->new.text);
}

static bool take_range(struct text *text, const char *prefix, struct side *side)
{
    side->count = 1;
    return text_take(text, prefix) && text_take_number(text, MAX_DIGITS, &side->start) &&
           (!text_take(text, ",") || text_take_number(text, MAX_DIGITS, &side->count)) &&
           (side->start || !side->count);
}

static bool add_line(struct side *side, size_t *left, struct text body, bool is_unterminated)
{
    if (*left == 0 || side->is_unterminated || (is_unterminated && body.len == 0))
        return false;
    --*left;
    buf_add_text(&side->text, body);
    if (!is_unterminated)
        buf_add_char(&side->text, '\n');
    side->is_unterminated = is_unterminated;
    return true;
}

static int read_hunk(struct diff_reader *reader, struct hunk *hunk)
{
    struct text head = diff_take_line(reader);

    hunk->line = reader->line;
    if (!take_range(&head, "@@ -", &hunk->old) || !take_range(&head, " +", &hunk->new) ||
        !text_take(&head, " @@") || hunk->old.count + hunk->new.count == 0)
        return diff_malformed(reader, "expected a hunk's head, such as @@ -1,3 +1,4 @@");
    for (size_t old_left = hunk->old.count, new_left = hunk->new.count; old_left || new_left;) {
        if (reader->rest.len == 0)
            return diff_malformed(reader, "it ends, but the last hunk's head counts more lines");
        struct text body = diff_take_line(reader);
        /* Editors strip the space from an empty line of context. */
        bool is_context = body.len == 0 || text_take(&body, " ");
        bool is_old = is_context || text_take(&body, "-");
        bool is_new = is_context || (!is_old && text_take(&body, "+"));
        bool is_unterminated = diff_is_at(reader, "\\");
        if ((!is_old && !is_new) ||
            (is_old && !add_line(&hunk->old, &old_left, body, is_unterminated)) ||
            (is_new && !add_line(&hunk->new, &new_left, body, is_unterminated)))
            return diff_malformed(reader, "this line does not fit the counts in its hunk's head");
        if (is_unterminated)
            diff_take_line(reader);
    }
    if (hunk->old.text.failed || hunk->new.text.failed)
        return refuse_for_memory(reader->draft->outcome);
    return 0;
}

static bool fits(const struct hunk *hunk, struct text rest)
{
    bool must_be_last = hunk->old.is_unterminated || hunk->new.is_unterminated;

    return text_starts_with(rest, buf_text(&hunk->old.text)) &&
           (!must_be_last || rest.len == hunk->old.text.len);
}

static void advance(struct cursor *cursor)
{
    lines_take(&cursor->rest);
    cursor->lines++;
}

/* Moves the cursor to where the hunk goes. Returns how many places would do, up to 2. */
static int place(struct draft *draft, const struct hunk *hunk, struct cursor *cursor)
{
    /* A hunk with no old lines names the line that it follows. */
    size_t stated = hunk->old.start - (hunk->old.count > 0);
    struct cursor at = *cursor;
    int count = 0;

    while (at.lines < stated && at.rest.len)
        advance(&at);
    if (at.lines == stated && fits(hunk, at.rest)) {
        *cursor = at;
        return 1;
    }
    for (at = *cursor; hunk->old.count && at.rest.len && count < 2; advance(&at)) {
        size_t same = 0;
        while (same < MIN(at.rest.len, hunk->old.text.len) &&
               at.rest.ptr[same] == hunk->old.text.ptr[same])
            same++;
        if (draft_spend(draft, sizeof(at) + same) < 0)
            return REFUSED;
        if (same == hunk->old.text.len && fits(hunk, at.rest) && count++ == 0)
            *cursor = at;
    }
    return count;
}

static int apply_hunk(struct diff_reader *reader, const char *path, struct cursor *cursor,
                      struct buf *out)
{
    AUTO(hunk_free) struct hunk hunk = { 0 };
    struct text before = cursor->rest;

    int places = read_hunk(reader, &hunk) ?: place(reader->draft, &hunk, cursor);
    if (places < 0)
        return REFUSED;
    buf_add(out, before.ptr, before.len - cursor->rest.len);
    /* The new lines would otherwise be joined to a last line that has no LF. */
    if (out->len && out->ptr[out->len - 1] != '\n')
        places = 0;
    if (places != 1)
        return refuse(reader->draft->outcome, REFUSAL_CONFLICT,
                      "the hunk on line %zu of the diff does not match %s at line %zu, %s",
                      hunk.line, path, hunk.old.start,
                      places ? "and matches in several other places" : "or anywhere else");
    buf_add_text(out, buf_text(&hunk.new.text));
    cursor->rest = text_skip(cursor->rest, hunk.old.text.len);
    cursor->lines += hunk.old.count;
    return 0;
}

int diff_apply_hunks(struct diff_reader *reader, const char *path, struct text content,
                     struct buf *out)
{
    struct cursor cursor = { content, 0 };

    int r = draft_spend(reader->draft, content.len);
    while (r == 0 && diff_is_at(reader, "@@"))
        r = apply_hunk(reader, path, &cursor, out);
    buf_add_text(out, cursor.rest);
    return r == 0 && out->failed ? refuse_for_memory(reader->draft->outcome) : r;
}
