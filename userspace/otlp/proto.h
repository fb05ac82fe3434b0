/* The little of the Protocol Buffers wire format that OTLP needs. */
#pragma once

#include "base/buf.h"

enum wire_type {
    WIRE_TYPE_VARINT = 0,
    WIRE_TYPE_FIXED64 = 1,
    WIRE_TYPE_BYTES = 2,
    WIRE_TYPE_FIXED32 = 5,
};

struct proto_field {
    uint64_t number;
    enum wire_type type;
    uint64_t varint;
    struct text bytes; /* of any other type */
};

void proto_add_varint(struct buf *out, unsigned field, uint64_t value);
void proto_add_fixed32(struct buf *out, unsigned field, uint32_t value);
void proto_add_fixed64(struct buf *out, unsigned field, uint64_t value);
void proto_add_double(struct buf *out, unsigned field, double value);
void proto_add_bytes(struct buf *out, unsigned field, const void *bytes, size_t len);

/* Bad UTF-8 becomes U+FFFD: one bad string makes a receiver refuse the whole request. */
void proto_add_string(struct buf *out, unsigned field, struct text text);

/* Begins a nested message. Pass the result to proto_close() once its fields are added. */
size_t proto_open(struct buf *out, unsigned field);
void proto_close(struct buf *out, size_t mark);

/* An element of a packed list, which is opened and closed like a message. */
void proto_pack_fixed64(struct buf *out, uint64_t value);
void proto_pack_double(struct buf *out, double value);

/* Splits off the first field. False at the end, and at a malformed part. */
bool proto_next(struct text *message, struct proto_field *field);

/* Find the last such field of `message`: empty or 0 if there is none before any malformed part. */
struct text proto_find_bytes(struct text message, unsigned field);
uint64_t proto_find_varint(struct text message, unsigned field);
