#include "wire/framer.h"

#include <ctype.h>

#include "base/macro.h"
#include "base/simd.h"
#include "wire/nested.h"
#include "json/plain.h"

enum member_part {
    PART_NONE, /* not in a message's object */
    PART_BEFORE_KEY,
    PART_KEY,
    PART_BEFORE_ID,
    PART_ID,
    PART_VALUE,
};

static bool is_line_end(char byte)
{
    return byte == '\n' || byte == '\r';
}

static bool is_blank(char byte)
{
    return byte == ' ' || byte == '\t';
}

static bool is_white_space(char byte)
{
    return is_blank(byte) || is_line_end(byte);
}

static bool is_unicode_escape(struct text text)
{
    if (text.len < 6 || !text_starts_with(text, TEXT("\\u")))
        return false;
    for (int i = 2; i < 6; i++)
        if (!isxdigit((uint8_t)text.ptr[i]))
            return false;
    return true;
}

static bool is_integer(struct text text)
{
    if (text_starts_with(text, TEXT("-")))
        text = text_skip(text, 1);
    for (size_t i = 0; i < text.len; i++)
        if (!isdigit((uint8_t)text.ptr[i]))
            return false;
    return text.len == 1 || (text.len > 1 && text.ptr[0] != '0');
}

static bool is_string(struct text text)
{
    if (text.len < 2 || text.ptr[0] != '"' || text.ptr[text.len - 1] != '"')
        return false;
    for (text = (struct text){ text.ptr + 1, text.len - 2 }; text.len;) {
        uint32_t c;
        size_t len = utf8_decode(text, &c);
        if (len == 0 || c < 0x20 || c == '"')
            return false;
        if (c == '\\' && !is_unicode_escape(text)) {
            if (text.len < 2 || !text.ptr[1] || !strchr("\"\\/bfnrt", text.ptr[1]))
                return false;
            len = 2;
        }
        text = text_skip(text, len);
    }
    return true;
}

/* The keys that we look for are ASCII letters, so only escapes of those need decoding. */
static void decode_key(struct text raw, char *name)
{
    while (raw.len) {
        bool escaped = is_unicode_escape(raw) && text_starts_with(raw, TEXT("\\u00"));
        char byte = raw.ptr[0];
        if (escaped)
            byte = (char)strtol((char[]){ raw.ptr[4], raw.ptr[5], '\0' }, NULL, 16);
        *name++ = byte ? byte : '?';
        raw = text_skip(raw, escaped ? 6 : 1);
    }
    *name = '\0';
}

/* `word` is all lower-case letters. */
static inline bool is_in_any_case(struct text name, struct text word)
{
    if (name.len != word.len)
        return false;
    if (memcmp(name.ptr, word.ptr, word.len) == 0)
        return true;
    for (size_t i = 0; i < word.len; i++)
        if ((name.ptr[i] | 0x20) != word.ptr[i])
            return false;
    return true;
}

static inline void note_key(struct framer *framer, struct text name)
{
    framer->member = PART_VALUE;
    if (is_in_any_case(name, TEXT("jsonrpc"))) {
        framer->hints.has_jsonrpc = true;
    } else if (is_in_any_case(name, TEXT("method"))) {
        framer->hints.has_method = true;
    } else if (text_equal(TEXT("id"), name) && !framer->is_batch) {
        framer->hints.id_len = 0;
        if (!framer->id_seen)
            framer->member = PART_BEFORE_ID;
        framer->id_seen = true;
    }
}

static void end_key(struct framer *framer)
{
    char name[sizeof(framer->key) + 1];

    decode_key((struct text){ framer->key, framer->key_len }, name);
    note_key(framer, text_of(name));
}

static void end_id(struct framer *framer)
{
    struct text id = { framer->hints.id, framer->hints.id_len };

    while (id.len && is_white_space(id.ptr[id.len - 1]))
        id.len--;
    framer->hints.id_len = is_integer(id) || is_string(id) ? id.len : 0;
}

static void add_to_id(struct framer *framer, char byte)
{
    struct frame_hints *hints = &framer->hints;

    if (hints->id_len == 0 && is_white_space(byte))
        return;
    if (hints->id_len < sizeof(hints->id)) {
        hints->id[hints->id_len++] = byte;
    } else {
        hints->id_len = 0;
        framer->member = PART_VALUE;
    }
}

static uint64_t member_depth(const struct framer *framer)
{
    return framer->is_batch ? 2 : 1;
}

/* Follows the members of a message. Called before `byte` changes the string state. */
static void follow_member(struct framer *framer, char byte)
{
    if (!framer->in_string && framer->depth == member_depth(framer) &&
        (byte == ',' || byte == '}')) {
        if (framer->member == PART_ID)
            end_id(framer);
        framer->member = PART_BEFORE_KEY;
    } else if (framer->member == PART_BEFORE_KEY && byte == '"') {
        framer->member = PART_KEY;
        framer->key_len = 0;
    } else if (framer->member == PART_KEY) {
        if (byte == '"' && !framer->after_backslash)
            end_key(framer);
        else if (framer->key_len < sizeof(framer->key))
            framer->key[framer->key_len++] = byte;
    } else if (framer->member == PART_BEFORE_ID && byte == ':') {
        framer->member = PART_ID;
    } else if (framer->member == PART_ID) {
        add_to_id(framer, byte);
    }
}

/* Past the string at `at`, if all of it is there and is plain ASCII; else `at`. */
static inline const char *skip_plain_string(const char *at, const char *end)
{
    if (at == end || *at != '"')
        return at;
    const char *last = json_skip_plain(at + 1, end);
    return last < end && *last == '"' ? last + 1 : at;
}

/* Past the digits at `at`, unless the first is a zero. */
static const char *skip_positive(const char *at, const char *end)
{
    if (at < end && *at != '0')
        while (at < end && *at >= '0' && *at <= '9')
            at++;
    return at;
}

/* Takes whole members that are spelt in the usual way, and the key of the first that is not. */
static const char *skip_plain_members(struct framer *framer, const char *at, const char *end)
{
    for (const char *colon; (colon = skip_plain_string(at, end)) != at;) {
        note_key(framer, (struct text){ at + 1, (size_t)(colon - at) - 2 });
        if (colon == end || *colon != ':')
            return colon;
        const char *value = colon + 1, *comma = skip_plain_string(value, end);
        if (comma == value)
            comma = skip_positive(value, end);
        if (comma == value || comma == end || *comma != ',' || comma - value > WIRE_MAX_ID)
            return framer->member == PART_VALUE ? value : colon;
        if (framer->member == PART_BEFORE_ID) {
            framer->hints.id_len = (uint16_t)(comma - value);
            memmove(framer->hints.id, value, (size_t)(comma - value));
        }
        framer->member = PART_BEFORE_KEY;
        at = comma + 1;
    }
    return at;
}

/* Deals with some leading bytes, perhaps none, more quickly than take() would one at a time. The
 * frame does not end among them. */
static size_t take_shortcut(struct framer *framer, struct text input)
{
    const char *end = input.ptr + input.len;
    uint64_t floor = member_depth(framer);

    if (framer->member == PART_BEFORE_KEY && framer->depth == floor)
        return (size_t)(skip_plain_members(framer, input.ptr, end) - input.ptr);
    if (framer->member != PART_VALUE && framer->member != PART_NONE)
        return 0;
    if (framer->depth > floor && simd_enabled && input.len)
        return framer_skip_nested(framer, input, floor);
    if (framer->in_string && !framer->after_backslash)
        return (size_t)(json_skip_plain(input.ptr, end) - input.ptr);
    return 0;
}

/* Returns whether `byte` closes the frame's outermost container. */
static bool follow_nesting(struct framer *framer, char byte)
{
    if (framer->after_backslash)
        framer->after_backslash = false;
    else if (byte == '"')
        framer->in_string = !framer->in_string;
    else if (framer->in_string)
        framer->after_backslash = byte == '\\';
    else if (byte == '{' || byte == '[')
        framer->depth++;
    else if (byte == '}' || byte == ']')
        return --framer->depth == 0;
    return false;
}

static void end_frame(struct framer *framer)
{
    if (framer->member == PART_ID)
        end_id(framer);
    framer->open = false;
}

static size_t take(struct framer *framer, struct text input)
{
    bool may_span_lines = framer->lenient || (framer->whole_values && !framer->ends_with_line);

    for (size_t at = 0; at < input.len; at++) {
        char byte = input.ptr[at];
        if (is_line_end(byte) && !may_span_lines) {
            end_frame(framer);
            return at;
        }
        framer->spans_lines |= is_line_end(byte);
        if (framer->ends_with_line)
            continue;
        if (framer->is_batch && framer->depth == 1 && !framer->in_string)
            framer->member = byte == '{' ? PART_BEFORE_KEY : PART_NONE;
        else if (framer->member != PART_NONE)
            follow_member(framer, byte);
        if (follow_nesting(framer, byte)) {
            end_frame(framer);
            return at + 1;
        }
        at += take_shortcut(framer, text_skip(input, at + 1));
    }
    return input.len;
}

static void open_frame(struct framer *framer, char first)
{
    /* Part of a byte order mark is not one: it is junk that this frame follows. */
    framer->hints.trailing = framer->line_used || framer->bom_len;
    framer->hints.has_jsonrpc = framer->hints.has_method = false;
    framer->hints.id_len = 0;
    framer->len = framer->depth = framer->bom_len = 0;
    framer->open = framer->line_used = true;
    framer->in_string = framer->after_backslash = framer->id_seen = framer->spans_lines = false;
    framer->ends_with_line = first != '{' && first != '[';
    framer->is_batch = framer->whole_values && first == '[';
    framer->member = first == '{' ? PART_BEFORE_KEY : PART_NONE;
}

static size_t skip_to_frame(struct framer *framer, struct text input)
{
    for (size_t at = 0; at < input.len; at++) {
        char byte = input.ptr[at];
        if (framer->lenient && byte != '{')
            continue;
        if (is_line_end(byte)) {
            framer->line_used = false;
            framer->bom_len = 0;
        } else if (byte == UTF8_BOM[framer->bom_len]) {
            framer->bom_len = (framer->bom_len + 1) % 3;
        } else if (!is_blank(byte) || framer->bom_len) {
            open_frame(framer, byte);
            return at;
        }
    }
    return input.len;
}

struct framer_step framer_feed(struct framer *framer, struct text input)
{
    struct framer_step step = { 0 };

    if (!framer->open)
        step.skipped = skip_to_frame(framer, input);
    if (framer->open) {
        step.taken = take(framer, text_skip(input, step.skipped));
        step.ended = !framer->open;
        framer->len += step.taken;
    }
    return step;
}

void framer_copy_hints(const struct framer *framer, struct frame_hints *hints)
{
    memcpy(hints, &framer->hints, offsetof(struct frame_hints, id) + framer->hints.id_len);
    if (framer->open && framer->member == PART_ID)
        hints->id_len = 0;
}

bool framer_finish(struct framer *framer)
{
    bool was_open = framer->open;

    if (was_open)
        end_frame(framer);
    return was_open;
}
