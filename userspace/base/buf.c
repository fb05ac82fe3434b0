#include "base/buf.h"

#include <stdarg.h>

#define KEPT_CAPACITY (256 * KIB)

void buf_free(struct buf *buf)
{
    free(buf->ptr);
    *buf = (struct buf){ 0 };
}

void buf_clear(struct buf *buf)
{
    if (buf->capacity > KEPT_CAPACITY)
        buf_free(buf);
    buf_truncate(buf, 0);
    buf->failed = false;
}

char *buf_extend(struct buf *buf, size_t len)
{
    if (buf->failed || len > SIZE_MAX / 4 - buf->len) {
        buf->failed = true;
        return NULL;
    }
    size_t needed = buf->len + len + 1;
    if (!buf->ptr || needed > buf->capacity) {
        size_t capacity = MAX(needed, buf->capacity * 2 + 64);
        char *grown = realloc(buf->ptr, capacity);
        if (!grown) {
            buf->failed = true;
            return NULL;
        }
        buf->ptr = grown;
        buf->capacity = capacity;
    }
    char *room = buf->ptr + buf->len;
    buf->len += len;
    buf->ptr[buf->len] = '\0';
    return room;
}

void buf_truncate(struct buf *buf, size_t len)
{
    if (len < buf->len) {
        buf->len = len;
        buf->ptr[len] = '\0';
    }
}

void buf_drop_front(struct buf *buf, size_t len)
{
    len = MIN(len, buf->len);
    if (len == 0)
        return;
    memmove(buf->ptr, buf->ptr + len, buf->len - len);
    buf_truncate(buf, buf->len - len);
}

void buf_add(struct buf *buf, const void *bytes, size_t len)
{
    char *room = buf_extend(buf, len);
    if (room && len)
        memcpy(room, bytes, len);
}

void buf_add_char(struct buf *buf, char byte)
{
    buf_add(buf, &byte, 1);
}

void buf_add_uint(struct buf *buf, uint64_t number)
{
    char digits[20];
    size_t at = sizeof(digits);

    do {
        digits[--at] = (char)('0' + number % 10);
        number /= 10;
    } while (number);
    buf_add(buf, digits + at, sizeof(digits) - at);
}

void buf_printf(struct buf *buf, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    int len = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    char *room = buf_extend(buf, len < 0 ? SIZE_MAX : (size_t)len);
    if (!room)
        return;
    va_start(arguments, format);
    vsnprintf(room, (size_t)len + 1, format, arguments);
    va_end(arguments);
}

static bool steers_display(uint32_t c)
{
    return c < 0x20 || (c >= 0x7f && c <= 0x9f) || c == 0x61c || c == 0x200e || c == 0x200f ||
           (c >= 0x2028 && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);
}

void buf_add_printable(struct buf *buf, struct text text)
{
    while (text.len) {
        uint32_t c;
        size_t len = utf8_decode(text, &c);
        if (len == 0)
            buf_printf(buf, "\\x%02x", (uint8_t)text.ptr[0]);
        else if (steers_display(c))
            buf_printf(buf, "\\u%04x", c);
        else
            buf_add(buf, text.ptr, len);
        text = text_skip(text, MAX(len, 1));
    }
}

static size_t plain_ascii_run(struct text text)
{
    size_t len = 0;

    for (; len < text.len; len++) {
        uint8_t byte = text.ptr[len];
        if (byte < 0x20 || byte >= 0x7f || byte == '"' || byte == '\\')
            break;
    }
    return len;
}

void buf_add_json_string(struct buf *buf, struct text text)
{
    buf_add_char(buf, '"');
    for (;;) {
        size_t run = plain_ascii_run(text);
        buf_add(buf, text.ptr, run);
        text = text_skip(text, run);
        if (text.len == 0)
            break;
        uint32_t c;
        size_t len = utf8_decode(text, &c);
        if (len == 0)
            buf_add_string(buf, "\\ufffd");
        else if (c == '"' || c == '\\')
            buf_printf(buf, "\\%c", c);
        else if (steers_display(c))
            buf_printf(buf, "\\u%04x", c);
        else
            buf_add(buf, text.ptr, len);
        text = text_skip(text, MAX(len, 1));
    }
    buf_add_char(buf, '"');
}
