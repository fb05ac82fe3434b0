#include "detect/mask_escape.h"

#include <ctype.h>

#define MAX_BACKSLASHES 8
#define UNDECIDED ((struct mask_escape){ 0 })

enum {
    MALFORMED = -1,
    CUT = -2
};

static struct mask_escape backslashes(size_t raw_len)
{
    return (struct mask_escape){ raw_len, (raw_len + 1) / 2, { '\\', '\\', '\\', '\\' } };
}

static struct mask_escape quote(size_t raw_len, size_t backslashes_left)
{
    struct mask_escape escape = backslashes(raw_len);

    escape.bytes[backslashes_left] = '"';
    escape.len = backslashes_left + 1;
    return escape;
}

/* Reads `lead` backslashes, a `u` and four hex digits. */
static int read_code_unit(struct text raw, size_t lead)
{
    int unit = 0;

    for (size_t i = 0; i < lead + 5; i++) {
        if (i == raw.len)
            return CUT;
        uint8_t byte = raw.ptr[i];
        if (i < lead ? byte != '\\' : i == lead ? byte != 'u' : !isxdigit(byte))
            return MALFORMED;
        if (i > lead)
            unit = unit * 16 + (isdigit(byte) ? byte - '0' : (byte | 0x20) - 'a' + 10);
    }
    return unit;
}

static struct mask_escape character(size_t raw_len, uint32_t code_point)
{
    static const uint8_t leads[] = { 0, 0, 0xc0, 0xe0, 0xf0 };
    struct mask_escape escape = { .raw_len = raw_len };

    escape.len = 1 + (code_point >= 0x80) + (code_point >= 0x800) + (code_point >= 0x10000);
    for (size_t i = escape.len - 1; i > 0; i--, code_point >>= 6)
        escape.bytes[i] = (char)(0x80 | (code_point & 0x3f));
    escape.bytes[0] = (char)(leads[escape.len] | code_point);
    return escape;
}

static struct mask_escape unicode(struct text raw, size_t lead, bool more)
{
    int high = read_code_unit(raw, lead);
    size_t len = lead + 5;

    if (high < 0)
        return high == CUT && more ? UNDECIDED : backslashes(lead);
    if (high == '"')
        return quote(len, lead - 1);
    if (high < 0xd800 || high >= 0xdc00)
        return character(len, high);
    int low = read_code_unit(text_skip(raw, len), lead);
    if (low == CUT && more)
        return UNDECIDED;
    if (low < 0xdc00 || low >= 0xe000)
        return character(len, high);
    return character(2 * len, 0x10000 + ((high - 0xd800) << 10) + (low - 0xdc00));
}

struct mask_escape mask_escape_read(struct text raw, bool more)
{
    static const char meanings[256] = {
        ['n'] = '\n', ['r'] = '\r', ['t'] = '\t', ['b'] = '\b', ['f'] = '\f', ['/'] = '/',
    };
    size_t run = 1;

    while (run < raw.len && run < MAX_BACKSLASHES && raw.ptr[run] == '\\')
        run++;
    if (run == MAX_BACKSLASHES)
        return backslashes(run);
    if (run == raw.len)
        return more ? UNDECIDED : backslashes(run);

    /* Each level doubles the backslashes of an escape, and adds one more before a quote. Any
     * others in the run stand for themselves. */
    uint8_t next = raw.ptr[run];
    size_t lead = next == '"' ? run & ~(run + 1) : run & -run;
    if (lead < run)
        return backslashes(run - lead);
    if (next == '"')
        return quote(run + 1, run / 2);
    if (next == 'u')
        return unicode(raw, run, more);
    return meanings[next] ? character(run + 1, meanings[next]) : backslashes(run);
}

static bool is_parameter(char byte)
{
    return isdigit((uint8_t)byte) || byte == ';' || byte == ':' || byte == '?';
}

struct mask_escape mask_escape_read_shown(struct text raw, bool more)
{
    struct mask_escape escape = mask_escape_read(raw, more);
    size_t at = escape.raw_len;

    if (escape.bytes[0] != MASK_ESC)
        return escape;
    /* `tput sgr0` writes ESC ( B as well. */
    bool is_charset = at < raw.len && raw.ptr[at] == '(';
    if (at < raw.len && raw.ptr[at] != '[' && !is_charset)
        return escape;
    for (at++; at < MASK_MAX_ESCAPE; at++) {
        if (at >= raw.len)
            return more ? UNDECIDED : escape;
        char byte = raw.ptr[at];
        /* grep follows each colour with K, which erases the rest of the line. */
        if (is_charset ? byte == 'B' : byte == 'm' || byte == 'K')
            return (struct mask_escape){ .raw_len = at + 1 };
        if (!is_charset && isalpha((uint8_t)byte))
            return character(at + 1, ' ');
        if (is_charset || !is_parameter(byte))
            break;
    }
    return escape;
}
