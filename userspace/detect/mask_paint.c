#include "detect/mask_paint.h"

#include "detect/mask_hash.h"
#include "detect/mask_restore.h"

#define FILLER '*'
#define SHOWN_LEN 4
#define MIN_PARTLY_SHOWN 11
#define HASH_DIGITS 16
#define MAX_LOOK_AROUND 128
#define NUMBER_BYTES "0123456789+-.eE"
#define SPACE_BYTES " \t\r\n"

/* Part of a finding that lies in one token, at any level of quoting. */
struct stroke {
    const struct mask_segment *segment;
    const char *kind;
    enum mask_style style;
    size_t start;
    size_t end;
};

static uint8_t byte_at(const struct mask_view *view, size_t at)
{
    return at < view->len ? view->text[at] : 0;
}

static void advance(struct mask_position *at, size_t raw, size_t text)
{
    at->raw += raw;
    at->text += text;
}

/* Returns the offset in the piece. An escape that `target` falls within is passed if `round_up`. */
static size_t seek(struct mask_painter *painter, const struct mask_segment *segment, size_t target,
                   bool round_up)
{
    const struct buf *list = &painter->view->rules->waypoints;
    const struct mask_position *waypoints = (const struct mask_position *)list->ptr;
    struct mask_position *at = &painter->at;

    if (at->raw <= segment->start.raw)
        *at = segment->start;
    for (; painter->waypoint < list->len / sizeof(*waypoints) &&
           waypoints[painter->waypoint].text <= target;
         painter->waypoint++)
        if (waypoints[painter->waypoint].raw > at->raw)
            *at = waypoints[painter->waypoint];
    while (at->text < target && at->raw < segment->end.raw) {
        struct text raw = { painter->view->piece + at->raw, segment->end.raw - at->raw };
        if (raw.ptr[0] != '\\') {
            size_t len = MIN(raw.len, target - at->text);
            const char *backslash = memchr(raw.ptr, '\\', len);
            len = backslash ? (size_t)(backslash - raw.ptr) : len;
            advance(at, len, len);
            continue;
        }
        struct mask_escape escape = mask_escape_read_shown(raw, false);
        if (!round_up && at->text + escape.len > target)
            break;
        advance(at, escape.raw_len, escape.len);
    }
    /* A colour that starts before a finding is no part of it. */
    while (!round_up && at->raw < segment->end.raw && painter->view->piece[at->raw] == '\\') {
        struct text raw = { painter->view->piece + at->raw, segment->end.raw - at->raw };
        struct mask_escape escape = mask_escape_read_shown(raw, false);
        if (escape.len > 0)
            break;
        advance(at, escape.raw_len, 0);
    }
    return at->raw;
}

/* Leaves out the bytes of a character whose other bytes are in another piece. */
static void spare_cut_characters(const char *piece, size_t *start, size_t *end)
{
    for (int i = 0; i < 3 && *start < *end && (piece[*start] & 0xc0) == 0x80; i++)
        ++*start;
    for (size_t len = 1; len <= 3 && len <= *end - *start; len++) {
        uint8_t byte = piece[*end - len];
        if ((byte & 0xc0) == 0x80)
            continue;
        if (byte >= (len == 1 ? 0xc0 : len == 2 ? 0xe0 : 0xf0))
            *end -= len;
        return;
    }
}

static size_t skip_bytes(const struct mask_view *view, size_t at, int direction, const char *set)
{
    for (int i = 0; i < MAX_LOOK_AROUND && mask_is_one_of(byte_at(view, at), set); i++)
        at += direction;
    return at;
}

static bool is_number(const struct mask_view *view, const struct stroke *stroke)
{
    if (stroke->segment->token == MASK_TOKEN_NUMBER)
        return true;
    size_t after = skip_bytes(view, stroke->start, 1, NUMBER_BYTES);
    if (after < stroke->end)
        return false;
    size_t before = skip_bytes(view, stroke->start - 1, -1, NUMBER_BYTES);
    before = skip_bytes(view, before, -1, SPACE_BYTES);
    after = skip_bytes(view, after, 1, SPACE_BYTES);
    if (after < view->len && !mask_is_one_of(byte_at(view, after), ",]}"))
        return false;
    return (byte_at(view, before) == ':' && byte_at(view, before - 1) == '"') ||
           (stroke->segment->holds_json && mask_is_one_of(byte_at(view, before), ":,["));
}

static bool is_key(const struct mask_view *view, const struct stroke *stroke)
{
    return stroke->segment->token == MASK_TOKEN_KEY ||
           (byte_at(view, stroke->end) == '"' && byte_at(view, stroke->end + 1) == ':');
}

static struct text value_of(const struct mask_view *view, const struct stroke *stroke)
{
    return (struct text){ view->text + stroke->start, stroke->end - stroke->start };
}

static size_t shown_len(const struct stroke *stroke, struct text value)
{
    const char *sign = memchr(value.ptr, '@', value.len);

    if (stroke->style != MASK_STYLE_PARTIAL)
        return 0;
    if (sign && !strcmp(stroke->kind, "email"))
        return value.ptr + value.len - sign;
    if (value.len < MIN_PARTLY_SHOWN)
        return 0;
    size_t len = 0;
    while (len < SHOWN_LEN && isalnum((uint8_t)value.ptr[value.len - 1 - len]))
        len++;
    return len;
}

/* Starting with a one keeps the number valid, and within the range of a 64-bit integer. */
static void write_digits(const struct mask_view *view, const struct stroke *stroke, char *out,
                         size_t len)
{
    uint8_t digest[SHA256_DIGEST_LENGTH] = { 0 };
    size_t written = 0;

    if (stroke->style == MASK_STYLE_HASH)
        mask_hash(view->rules, value_of(view, stroke), digest);
    for (size_t i = 0; i < len; i++) {
        if (isdigit((uint8_t)out[i]) && written++ == 0)
            out[i] = '1';
        else if (isdigit((uint8_t)out[i]))
            out[i] = (char)('0' + digest[written % sizeof(digest)] % 10);
        else if (out[i] == '\\') /* an escaped digit or space, which could not be told apart */
            i += mask_escape_read_shown((struct text){ out + i, len - i }, false).raw_len - 1;
        else if (out[i] == ',')
            written = 0;
    }
}

static void write_text(struct mask_view *view, const struct stroke *stroke, char *out, size_t len)
{
    char tag[MASK_MAX_NAME + 3];

    memset(out, FILLER, len);
    if (stroke->style == MASK_STYLE_HASH) {
        uint8_t digest[SHA256_DIGEST_LENGTH];
        mask_hash(view->rules, value_of(view, stroke), digest);
        out[0] = '#';
        for (size_t i = 0; i < MIN(len - 1, HASH_DIGITS); i++)
            out[i + 1] = "0123456789abcdef"[(digest[i / 2] >> (i % 2 ? 0 : 4)) & 0xf];
        return;
    }
    size_t tag_len =
        stroke->style == MASK_STYLE_LABEL ? snprintf(tag, sizeof(tag), "[%s]", stroke->kind) : 0;
    if (tag_len <= len)
        memcpy(out, tag, tag_len);
    /* Two keys masked alike would be one member to the client. */
    if (is_key(view, stroke))
        for (unsigned serial = ++view->masked_keys; serial > 0 && len > 0; serial /= 10)
            out[--len] = (char)('0' + serial % 10);
}

static void paint(struct mask_painter *painter, const struct stroke *stroke, bool as_number)
{
    struct mask_view *view = painter->view;
    size_t shown = shown_len(stroke, value_of(view, stroke));
    size_t start = seek(painter, stroke->segment, stroke->start, false);
    size_t end = seek(painter, stroke->segment, stroke->end - shown, true);

    spare_cut_characters(view->piece, &start, &end);
    if (start == end)
        return;
    mask_keep_original(view, start, end);
    if (as_number)
        write_digits(view, stroke, view->piece + start, end - start);
    else
        write_text(view, stroke, view->piece + start, end - start);
    mask_view_touch(view, start, end);
}

/* Whether this could be all that stands between two strings of JSON. */
static bool is_punctuation(struct text text)
{
    static const char *const literals[] = { "true", "false", "null" };
    bool separates = false;

    while (text.len > 0) {
        size_t len = mask_is_one_of(text.ptr[0], ",:[]{}" SPACE_BYTES NUMBER_BYTES);
        separates |= mask_is_one_of(text.ptr[0], ",:[]{}");
        for (size_t i = 0; len == 0 && i < ARRAY_SIZE(literals); i++)
            len = text_starts_with(text, text_of(literals[i])) ? strlen(literals[i]) : 0;
        if (len == 0)
            return false;
        text = text_skip(text, len);
    }
    return separates;
}

/* The next quote that starts or ends a string of the inner JSON, or `end`. */
static size_t next_quote(const struct mask_view *view, size_t at, size_t end)
{
    for (; at < end && view->text[at] != '"'; at++)
        at += view->text[at] == '\\';
    return MIN(at, end);
}

static void paint_segment(struct mask_painter *painter, struct stroke stroke)
{
    const struct mask_view *view = painter->view;
    size_t end = stroke.end;

    if (!stroke.segment->holds_json || next_quote(view, stroke.start, end) == end) {
        paint(painter, &stroke, is_number(view, &stroke));
        return;
    }
    if (stroke.style == MASK_STYLE_PARTIAL)
        stroke.style = MASK_STYLE_FULL;
    for (; stroke.start < end; stroke.start = stroke.end + 1) {
        stroke.end = next_quote(view, stroke.start, end);
        paint(painter, &stroke, is_punctuation(value_of(view, &stroke)));
    }
}

void mask_paint_finding(struct mask_painter *painter, const struct mask_finding *finding)
{
    const struct mask_rules *rules = painter->view->rules;
    const struct mask_segment *segments = (const struct mask_segment *)rules->segments.ptr;
    size_t count = rules->segments.len / sizeof(*segments);

    while (painter->segment < count && segments[painter->segment].end.text <= finding->start)
        painter->segment++;
    for (size_t i = painter->segment; i < count && segments[i].start.text < finding->end; i++) {
        struct stroke stroke = {
            .segment = &segments[i],
            .kind = finding->kind,
            .style = rules->style,
            .start = MAX(finding->start, segments[i].start.text),
            .end = MIN(finding->end, segments[i].end.text),
        };
        /* A hash or the last digits of only a part would mislead, and a label is needed once. */
        bool is_whole = !finding->is_open && stroke.end == finding->end;
        if (stroke.start > finding->start || (!is_whole && stroke.style != MASK_STYLE_LABEL) ||
            (finding->is_opaque && stroke.style == MASK_STYLE_PARTIAL))
            stroke.style = MASK_STYLE_FULL;
        paint_segment(painter, stroke);
    }
}

void mask_paint_blank(struct mask_view *view, size_t from)
{
    const struct mask_segment *segments = (const struct mask_segment *)view->rules->segments.ptr;

    for (size_t i = 0; i < view->rules->segments.len / sizeof(*segments); i++) {
        size_t start = segments[i].start.raw, end = segments[i].end.raw;
        if (segments[i].token != MASK_TOKEN_STRING || segments[i].end.text <= from)
            continue;
        spare_cut_characters(view->piece, &start, &end);
        mask_keep_original(view, start, end);
        memset(view->piece + start, FILLER, end - start);
        mask_view_touch(view, start, end);
    }
}
