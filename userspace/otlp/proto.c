#include "otlp/proto.h"

#include <endian.h>

#define VARINT_MAX_LEN 10

static size_t encode_varint(uint64_t value, uint8_t bytes[VARINT_MAX_LEN])
{
    size_t len = 0;

    for (; value >= 0x80; value >>= 7)
        bytes[len++] = (uint8_t)(value | 0x80);
    bytes[len++] = (uint8_t)value;
    return len;
}

static void add_varint(struct buf *out, uint64_t value)
{
    uint8_t bytes[VARINT_MAX_LEN];

    buf_add(out, bytes, encode_varint(value, bytes));
}

static uint64_t tag_of(unsigned field, enum wire_type type)
{
    return (uint64_t)field << 3 | type;
}

void proto_add_varint(struct buf *out, unsigned field, uint64_t value)
{
    add_varint(out, tag_of(field, WIRE_TYPE_VARINT));
    add_varint(out, value);
}

void proto_add_fixed32(struct buf *out, unsigned field, uint32_t value)
{
    add_varint(out, tag_of(field, WIRE_TYPE_FIXED32));
    buf_add(out, &(uint32_t){ htole32(value) }, sizeof(value));
}

void proto_add_fixed64(struct buf *out, unsigned field, uint64_t value)
{
    add_varint(out, tag_of(field, WIRE_TYPE_FIXED64));
    proto_pack_fixed64(out, value);
}

void proto_add_double(struct buf *out, unsigned field, double value)
{
    add_varint(out, tag_of(field, WIRE_TYPE_FIXED64));
    proto_pack_double(out, value);
}

void proto_pack_fixed64(struct buf *out, uint64_t value)
{
    buf_add(out, &(uint64_t){ htole64(value) }, sizeof(value));
}

void proto_pack_double(struct buf *out, double value)
{
    uint64_t bits;

    memcpy(&bits, &value, sizeof(bits));
    proto_pack_fixed64(out, bits);
}

void proto_add_bytes(struct buf *out, unsigned field, const void *bytes, size_t len)
{
    add_varint(out, tag_of(field, WIRE_TYPE_BYTES));
    add_varint(out, len);
    buf_add(out, bytes, len);
}

static size_t valid_utf8_run(struct text text)
{
    size_t len = 0;

    while (len < text.len) {
        uint32_t code_point;
        size_t step = text.ptr[len] & 0x80 ? utf8_decode(text_skip(text, len), &code_point) : 1;
        if (step == 0)
            break;
        len += step;
    }
    return len;
}

void proto_add_string(struct buf *out, unsigned field, struct text text)
{
    size_t mark = proto_open(out, field);

    for (;;) {
        size_t run = valid_utf8_run(text);
        buf_add(out, text.ptr, run);
        if (run == text.len)
            break;
        buf_add_text(out, TEXT("\xef\xbf\xbd"));
        text = text_skip(text, run + 1);
    }
    proto_close(out, mark);
}

/* Leaves one byte for the length, which is enough for most messages. */
size_t proto_open(struct buf *out, unsigned field)
{
    add_varint(out, tag_of(field, WIRE_TYPE_BYTES));
    buf_add_char(out, 0);
    return out->len;
}

void proto_close(struct buf *out, size_t mark)
{
    uint8_t length[VARINT_MAX_LEN];
    size_t len = out->len - mark;
    size_t extra = encode_varint(len, length) - 1;

    if (!buf_extend(out, extra))
        return;
    if (extra)
        memmove(out->ptr + mark + extra, out->ptr + mark, len);
    memcpy(out->ptr + mark - 1, length, extra + 1);
}

static bool read_varint(struct text *input, uint64_t *value)
{
    *value = 0;
    for (size_t i = 0; i < MIN(input->len, VARINT_MAX_LEN); i++) {
        *value |= (uint64_t)(input->ptr[i] & 0x7f) << (7 * i);
        if (!(input->ptr[i] & 0x80)) {
            *input = text_skip(*input, i + 1);
            return true;
        }
    }
    return false;
}

static bool read_bytes(struct text *input, uint64_t len, struct text *bytes)
{
    if (len > input->len)
        return false;
    *bytes = (struct text){ input->ptr, len };
    *input = text_skip(*input, len);
    return true;
}

bool proto_next(struct text *message, struct proto_field *field)
{
    uint64_t tag;

    if (!read_varint(message, &tag))
        return false;
    *field = (struct proto_field){ .number = tag >> 3, .type = tag & 7 };
    switch (field->type) {
    case WIRE_TYPE_VARINT:
        return read_varint(message, &field->varint);
    case WIRE_TYPE_FIXED64:
        return read_bytes(message, sizeof(uint64_t), &field->bytes);
    case WIRE_TYPE_BYTES:
        return read_varint(message, &field->varint) &&
               read_bytes(message, field->varint, &field->bytes);
    case WIRE_TYPE_FIXED32:
        return read_bytes(message, sizeof(uint32_t), &field->bytes);
    default:
        return false;
    }
}

static struct proto_field find_field(struct text message, unsigned number, enum wire_type type)
{
    struct proto_field found = { 0 }, field;

    while (proto_next(&message, &field))
        if (field.number == number && field.type == type)
            found = field;
    return found;
}

struct text proto_find_bytes(struct text message, unsigned field)
{
    return find_field(message, field, WIRE_TYPE_BYTES).bytes;
}

uint64_t proto_find_varint(struct text message, unsigned field)
{
    return find_field(message, field, WIRE_TYPE_VARINT).varint;
}
