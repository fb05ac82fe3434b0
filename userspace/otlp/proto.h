/* The little of the Protocol Buffers wire format that OTLP needs. */
#pragma once

#include "base/buf.h"

void proto_add_varint(struct buf *out, unsigned field, uint64_t value);
void proto_add_fixed32(struct buf *out, unsigned field, uint32_t value);
void proto_add_fixed64(struct buf *out, unsigned field, uint64_t value);
void proto_add_bytes(struct buf *out, unsigned field, const void *bytes, size_t len);

/* Bad UTF-8 becomes U+FFFD: one bad string makes a receiver refuse the whole request. */
void proto_add_string(struct buf *out, unsigned field, struct text text);

/* Begins a nested message. Pass the result to proto_close() once its fields are added. */
size_t proto_open(struct buf *out, unsigned field);
void proto_close(struct buf *out, size_t mark);

/* Find the last such field of `message`: empty or 0 if there is none before any malformed part. */
struct text proto_find_bytes(struct text message, unsigned field);
uint64_t proto_find_varint(struct text message, unsigned field);
