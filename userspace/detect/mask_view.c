#include "detect/mask_view.h"

#include <errno.h>

#include "detect/mask_bits.h"
#include "detect/mask_paint.h"

#define FLUSH_LEN (64 * KIB) /* bounds the segments of a message with many short strings */
#define SLACK (4 * KIB)      /* for context and whole-block copies */
#define KEPT_CAPACITY (32 * MIB)
#define WAYPOINT_DISTANCE KIB
#define ASCII_ESCAPE_LEN 6
#define OVERSHOOT ((size_t)2 * MASK_CHUNK + ASCII_ESCAPE_LEN)

int mask_view_start_piece(struct mask_view *view, char *piece, size_t len)
{
    struct buf *room = &view->rules->text;
    size_t needed = FLUSH_LEN + len + SLACK;

    if (room->len < needed || room->len > MAX(needed, KEPT_CAPACITY)) {
        buf_free(room);
        if (!buf_extend(room, needed + MIN(len, MIB)))
            return -ENOMEM;
    }
    buf_clear(&view->rules->originals);
    view->piece = piece;
    view->change = (struct mask_change){ 0 };
    view->error = 0;
    view->text = room->ptr;
    memcpy(view->text, view->kept, view->len);
    return 0;
}

void mask_view_touch(struct mask_view *view, size_t start, size_t end)
{
    if (start >= end)
        return;
    view->change.start = view->change.end ? MIN(view->change.start, start) : start;
    view->change.end = MAX(view->change.end, end);
}

static void count_kind(struct mask_message *message, const char *kind)
{
    size_t i = 0;

    message->findings++;
    while (i < message->kind_count && strcmp(message->counts[i].kind, kind) != 0)
        i++;
    if (i == MASK_MAX_COUNTS)
        return;
    if (i == message->kind_count)
        message->counts[message->kind_count++] = (struct mask_count){ kind, 0 };
    message->counts[i].count++;
}

/* Returns the last finding, if there is one. */
static const struct mask_finding *mask_text(struct mask_view *view, struct mask_message *message,
                                            bool more)
{
    struct mask_rules *rules = view->rules;
    struct mask_painter painter = { .view = view };
    size_t blank_from = view->blanking ? 0 : SIZE_MAX;

    if (mask_search_run(rules, (struct text){ view->text, view->len }, more, &rules->findings) <
            0 ||
        rules->segments.failed)
        view->error = -ENOMEM;
    const struct mask_finding *findings = (const struct mask_finding *)rules->findings.ptr;
    size_t count = rules->findings.len / sizeof(*findings);
    for (size_t i = 0; i < count; i++) {
        if (findings[i].end < view->gone)
            continue;
        if (findings[i].start >= view->counted) {
            count_kind(message, findings[i].kind);
            message->straddlers += findings[i].start < view->gone;
        }
        view->counted = MAX(view->counted, findings[i].end);
        mask_paint_finding(&painter, &findings[i]);
        if (rules->withhold)
            blank_from = MIN(blank_from, findings[i].start);
    }
    view->blanking = blank_from != SIZE_MAX;
    message->blanked |= view->blanking && (count > 0 || rules->segments.len > 0);
    if (view->blanking)
        mask_paint_blank(view, blank_from);
    buf_truncate(&rules->segments, 0); /* FLUSH_LEN bounds them */
    rules->segments.failed = false;
    buf_clear(&rules->waypoints);
    return count ? &findings[count - 1] : NULL;
}

/* An open finding is found again from its head and its tail, so detectors need no state. */
void mask_view_flush(struct mask_view *view, struct mask_message *message)
{
    const struct mask_finding *last = mask_text(view, message, true);
    size_t tail = view->len - MIN(view->len, MASK_KEPT_TAIL), head_len = 0;

    if (last && last->is_open && last->context < tail) {
        head_len = MIN(tail - last->context, MASK_KEPT_HEAD);
        memmove(view->text, view->text + last->context, head_len);
    }
    memmove(view->text + head_len, view->text + tail, view->len - tail);
    view->counted = head_len + view->counted - MIN(view->counted, tail);
    view->gone = view->len = head_len + view->len - tail;
}

void mask_view_end_piece(struct mask_view *view, struct mask_message *message)
{
    mask_view_flush(view, message);
    memcpy(view->kept, view->text, view->len);
}

void mask_view_end_message(struct mask_view *view, struct mask_message *message)
{
    mask_text(view, message, false);
    view->len = view->gone = view->counted = view->cut_escape_len = view->masked_keys = 0;
    view->blanking = false;
}

void mask_view_start_token(struct mask_view *view, enum mask_token token)
{
    view->token = token;
    view->first_byte = 0;
}

static struct mask_position position_of(const struct mask_view *view, const char *at)
{
    return (struct mask_position){ at - view->piece, view->len };
}

static void add_segment(struct mask_view *view, struct mask_position start, const char *end)
{
    if (view->len == start.text)
        return;
    view->first_byte = view->first_byte ?: view->text[start.text];
    struct mask_segment segment = {
        .start = start,
        .end = position_of(view, end),
        .token = view->token,
        .holds_json = view->first_byte == '{' || view->first_byte == '[',
    };
    buf_add(&view->rules->segments, &segment, sizeof(segment));
}

static void add_bytes(struct mask_view *view, const char *bytes, size_t len)
{
    memcpy(view->text + view->len, bytes, len);
    view->len += len;
}

/* The rest of an escape that began in an earlier piece has to stay as it is. */
static const char *finish_cut_escape(struct mask_view *view, const char *at, const char *end)
{
    char joined[2 * MASK_MAX_ESCAPE];
    size_t old = view->cut_escape_len, fresh = MIN((size_t)(end - at), MASK_MAX_ESCAPE), used = 0;
    struct text raw = { joined, old + fresh };

    memcpy(joined, view->cut_escape, old);
    memcpy(joined + old, at, fresh);
    view->cut_escape_len = 0;
    while (used < old) {
        struct mask_escape escape = { 1, 1, { joined[used] } };
        if (joined[used] == '\\')
            escape = mask_escape_read_shown(text_skip(raw, used), true);
        if (escape.raw_len == 0) {
            view->cut_escape_len = raw.len - used;
            memcpy(view->cut_escape, joined + used, view->cut_escape_len);
            return at + fresh;
        }
        add_bytes(view, escape.bytes, escape.len);
        used += escape.raw_len;
    }
    return at + used - old;
}

static mask_lanes pick_special(mask_lanes bytes)
{
    return (mask_lanes)((bytes == '"') | (bytes == '\\'));
}

/* Some encoders write quotes, angle brackets and line ends as \u00XX. Returns 0 for any other. */
static char read_ascii_escape(const char *at)
{
    if (memcmp(at, "\\u00", 4) != 0 || at[4] < '0' || at[4] > '7' || !isxdigit((uint8_t)at[5]))
        return 0;
    return (char)((at[4] - '0') * 16 + (at[5] & 0xf) + (at[5] > '9' ? 9 : 0));
}

/* The bulk of the work. Reads OVERSHOOT past `stop`, and leaves rare escapes to its caller. */
static const char *copy_common_text(struct mask_view *view, const char *at, const char *stop)
{
    static const char meanings[256] = { ['n'] = '\n', ['"'] = '"', ['t'] = '\t', ['r'] = '\r' };
    char *out = view->text + view->len;

    while (at < stop) {
        size_t done = 0;
        for (uint64_t bits = mask_bits(at, pick_special); bits; bits &= bits - 1) {
            size_t next = __builtin_ctzll(bits);
            if (next < done)
                continue;
            memcpy(out, at + done, MASK_CHUNK);
            out += next - done;
            char meaning = meanings[(uint8_t)at[next + 1]];
            done = next + (meaning ? 2 : ASCII_ESCAPE_LEN);
            *out = meaning ?: read_ascii_escape(at + next);
            if (at[next] == '"' || !*out || *out == MASK_ESC) {
                view->len = out - view->text;
                return at + next;
            }
            out++;
        }
        memcpy(out, at + done, MASK_CHUNK);
        out += MASK_CHUNK - MIN(done, MASK_CHUNK);
        at += MAX(done, MASK_CHUNK);
    }
    view->len = out - view->text;
    return at;
}

const char *mask_view_add_string(struct mask_view *view, const char *at, const char *end)
{
    if (view->cut_escape_len)
        at = finish_cut_escape(view, at, end);
    struct mask_position start = position_of(view, at), waypoint = start;

    while (at < end && *at != '"') {
        if (view->len - waypoint.text >= WAYPOINT_DISTANCE) {
            waypoint = position_of(view, at);
            buf_add(&view->rules->waypoints, &waypoint, sizeof(waypoint));
        }
        size_t left = end - at;
        if (*at == '\\') {
            struct mask_escape escape = mask_escape_read_shown((struct text){ at, left }, true);
            if (escape.raw_len == 0) {
                memcpy(view->cut_escape, at, left);
                view->cut_escape_len = left;
                add_segment(view, start, at);
                return end;
            }
            memcpy(view->text + view->len, escape.bytes, sizeof(escape.bytes));
            view->len += escape.len;
            at += escape.raw_len;
        } else if (left > OVERSHOOT) {
            at = copy_common_text(view, at, at + MIN(left - OVERSHOOT, WAYPOINT_DISTANCE));
        } else {
            view->text[view->len++] = *at++;
        }
    }
    add_segment(view, start, at);
    return at;
}

void mask_view_add_number(struct mask_view *view, const char *at, const char *end)
{
    struct mask_position start = position_of(view, at);

    add_bytes(view, at, end - at);
    add_segment(view, start, end);
}

void mask_view_add_context(struct mask_view *view, struct text text, struct mask_message *message)
{
    add_bytes(view, text.ptr, text.len);
    if (view->len > FLUSH_LEN)
        mask_view_flush(view, message);
}
