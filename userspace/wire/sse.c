#include "wire/sse.h"

#define SEARCH_WINDOW 1024

enum line_part {
    PART_NAME,
    PART_AFTER_COLON,
    PART_VALUE,
};

enum field {
    FIELD_IGNORED,
    FIELD_DATA,
    FIELD_EVENT,
};

static void add_to_word(struct sse_word *word, struct text more)
{
    size_t len = MIN(more.len, sizeof(word->bytes) - word->len);

    memcpy(word->bytes + word->len, more.ptr, len);
    word->len += len;
}

static struct text name_of(const struct sse *sse)
{
    struct text name = { sse->name.bytes, sse->name.len };

    return sse->past_first_line ? name : text_skip_bom(name);
}

static void begin_field(struct sse *sse, struct answers_draft *draft)
{
    sse->field = FIELD_IGNORED;
    if (text_is(name_of(sse), "data")) {
        sse->field = FIELD_DATA;
        if (sse->has_data)
            answers_draft_add(draft, TEXT("\n"));
        sse->has_data = true;
    } else if (text_is(name_of(sse), "event")) {
        sse->field = FIELD_EVENT;
        sse->type.len = 0;
    }
}

static void end_event(struct sse *sse, struct answers_draft *draft)
{
    struct text type = { sse->type.bytes, sse->type.len };

    if (type.len == 0 || text_is(type, "message"))
        answers_draft_deliver(draft, ANSWER_MESSAGE);
    else if (text_is(type, "endpoint"))
        answers_draft_deliver(draft, ANSWER_ENDPOINT);
    else
        answers_draft_discard(draft);
    sse->type.len = 0;
    sse->has_data = false;
}

static void add_to_line(struct sse *sse, struct text piece, struct answers_draft *draft)
{
    if (sse->part == PART_NAME) {
        const char *colon = memchr(piece.ptr, ':', piece.len);
        size_t name_len = colon ? (size_t)(colon - piece.ptr) : piece.len;
        add_to_word(&sse->name, (struct text){ piece.ptr, name_len });
        if (!colon)
            return;
        begin_field(sse, draft);
        sse->part = PART_AFTER_COLON;
        piece = text_skip(piece, name_len + 1);
    }
    if (sse->part == PART_AFTER_COLON && piece.len) {
        sse->part = PART_VALUE;
        piece = text_skip(piece, piece.ptr[0] == ' ');
    }
    if (sse->field == FIELD_DATA)
        answers_draft_add(draft, piece);
    else if (sse->field == FIELD_EVENT)
        add_to_word(&sse->type, piece);
}

static void end_line(struct sse *sse, struct answers_draft *draft)
{
    if (sse->part == PART_NAME && name_of(sse).len == 0)
        end_event(sse, draft);
    else if (sse->part == PART_NAME)
        begin_field(sse, draft);
    sse->part = PART_NAME;
    sse->name.len = 0;
    sse->past_first_line = true;
}

/* Searches by windows, or each line that ends in CR would have all the rest searched for LF. */
static size_t line_len(struct text input)
{
    for (size_t at = 0; at < input.len; at += SEARCH_WINDOW) {
        const char *window = input.ptr + at;
        size_t len = MIN(input.len - at, SEARCH_WINDOW);
        const char *lf = memchr(window, '\n', len);
        const char *cr = memchr(window, '\r', lf ? (size_t)(lf - window) : len);
        if (cr || lf)
            return (cr ? cr : lf) - input.ptr;
    }
    return input.len;
}

void sse_feed(struct sse *sse, struct text input, struct answers_draft *draft)
{
    while (input.len) {
        input = text_skip(input, sse->after_cr && input.ptr[0] == '\n');
        sse->after_cr = false;

        size_t len = line_len(input);
        add_to_line(sse, (struct text){ input.ptr, len }, draft);
        if (len == input.len)
            return;
        sse->after_cr = input.ptr[len] == '\r';
        end_line(sse, draft);
        input = text_skip(input, len + 1);
    }
}
