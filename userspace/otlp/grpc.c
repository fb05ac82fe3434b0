#include "otlp/grpc.h"

#include <ctype.h>
#include <endian.h>
#include <openssl/evp.h>
#include <strings.h>

#include "base/clock.h"
#include "base/transfer.h"
#include "otlp/gzip.h"
#include "otlp/proto.h"

#define FRAME_HEAD_LEN 5 /* whether it is compressed, and its length */
#define EXPANDED_RESPONSE_MAX (64 * KIB)
#define DETAILS_MAX (8 * KIB)
#define RETRY_INFO_TYPE "type.googleapis.com/google.rpc.RetryInfo"

/* Field numbers, named for message and field. */
enum {
    RPC_STATUS_DETAILS = 3,
    ANY_TYPE_URL = 1,
    ANY_VALUE = 2,
    RETRY_INFO_DELAY = 1,
    DURATION_SECONDS = 1,
    DURATION_NANOS = 2,
};

#define CODE_OK 0
#define CODE_UNKNOWN 2
#define CODE_RESOURCE_EXHAUSTED 8

static const struct {
    const char *name;
    enum otlp_outcome outcome;
} codes[] = {
    { "OK", OTLP_DELIVERED },
    { "CANCELLED", OTLP_RETRY },
    { "UNKNOWN", OTLP_FAILED },
    { "INVALID_ARGUMENT", OTLP_FAILED },
    { "DEADLINE_EXCEEDED", OTLP_RETRY },
    { "NOT_FOUND", OTLP_FAILED },
    { "ALREADY_EXISTS", OTLP_FAILED },
    { "PERMISSION_DENIED", OTLP_FAILED },
    { "RESOURCE_EXHAUSTED", OTLP_FAILED }, /* unless it says when to retry */
    { "FAILED_PRECONDITION", OTLP_FAILED },
    { "ABORTED", OTLP_RETRY },
    { "OUT_OF_RANGE", OTLP_RETRY },
    { "UNIMPLEMENTED", OTLP_UNSUPPORTED },
    { "INTERNAL", OTLP_FAILED },
    { "UNAVAILABLE", OTLP_RETRY },
    { "DATA_LOSS", OTLP_RETRY },
    { "UNAUTHENTICATED", OTLP_FAILED },
};

bool grpc_add_frame(struct buf *out, struct text message, bool gzip)
{
    size_t start = out->len;

    buf_add(out, (char[FRAME_HEAD_LEN]){ gzip }, FRAME_HEAD_LEN);
    if (!gzip)
        buf_add_text(out, message);
    if ((gzip && !gzip_add(out, message)) || out->failed)
        return false;
    uint32_t len = htobe32(out->len - start - FRAME_HEAD_LEN);
    memcpy(out->ptr + start + 1, &len, sizeof(len));
    return true;
}

/* Empty unless the line has that name, which includes the colon. */
static struct text value_of(struct text line, struct text name)
{
    if (line.len < name.len || strncasecmp(line.ptr, name.ptr, name.len) != 0)
        return TEXT("");
    line = text_skip(line, name.len);
    while (line.len && isspace((uint8_t)line.ptr[0]))
        line = text_skip(line, 1);
    while (line.len && isspace((uint8_t)line.ptr[line.len - 1]))
        line.len--;
    return line;
}

static void note_code(struct grpc_status *status, struct text value)
{
    char digits[8], *end;

    snprintf(digits, sizeof(digits), "%.*s", TEXT_ARGS(value));
    status->known = true;
    status->code = strtoul(digits, &end, 10);
    if (end == digits || *end || status->code >= ARRAY_SIZE(codes))
        status->code = CODE_UNKNOWN;
}

static void note_message(struct grpc_status *status, struct text value)
{
    AUTO(curl_freep) char *plain = curl_easy_unescape(NULL, value.ptr, (int)value.len, NULL);

    snprintf(status->message, sizeof(status->message), "%s", plain ? plain : "");
}

static void note_retry_info(struct grpc_status *status, struct text retry_info)
{
    struct text delay = proto_find_bytes(retry_info, RETRY_INFO_DELAY);
    uint64_t seconds = proto_find_varint(delay, DURATION_SECONDS);
    uint64_t nanos = proto_find_varint(delay, DURATION_NANOS);

    status->has_retry_info = true;
    if (seconds <= INT32_MAX && nanos < NS_PER_S)
        status->retry_after_ms = (seconds * NS_PER_S + nanos) / NS_PER_MS;
}

/* A google.rpc.Status in base64, whose padding is optional. */
static void note_details(struct grpc_status *status, struct text value)
{
    uint8_t padded[DETAILS_MAX + 4], bytes[DETAILS_MAX];

    while (value.len && value.ptr[value.len - 1] == '=')
        value.len--;
    if (value.len > DETAILS_MAX)
        return;
    memset(mempcpy(padded, value.ptr, value.len), '=', 3);
    if (EVP_DecodeBlock(bytes, padded, (int)((value.len + 3) / 4 * 4)) < (int)(value.len * 3 / 4))
        return;

    struct text details = { (const char *)bytes, value.len * 3 / 4 };
    for (struct proto_field field; proto_next(&details, &field);)
        if (field.number == RPC_STATUS_DETAILS &&
            text_is(proto_find_bytes(field.bytes, ANY_TYPE_URL), RETRY_INFO_TYPE))
            note_retry_info(status, proto_find_bytes(field.bytes, ANY_VALUE));
}

void grpc_note_header(struct grpc_status *status, struct text line)
{
    struct text code = value_of(line, TEXT("grpc-status:"));
    struct text message = value_of(line, TEXT("grpc-message:"));
    struct text details = value_of(line, TEXT("grpc-status-details-bin:"));

    if (code.len)
        note_code(status, code);
    else if (message.len)
        note_message(status, message);
    else if (details.len)
        note_details(status, details);
}

/* A server may compress its response as the request was. */
static struct text unframe(struct text body, struct buf *scratch)
{
    if (body.len < FRAME_HEAD_LEN)
        return TEXT("");
    struct text message = text_skip(body, FRAME_HEAD_LEN);
    if (!body.ptr[0])
        return message;
    return gzip_add_expanded(scratch, message, EXPANDED_RESPONSE_MAX) ? buf_text(scratch)
                                                                      : TEXT("");
}

struct otlp_reply grpc_reply(const struct grpc_status *status, struct text body)
{
    AUTO(buf_free) struct buf scratch = { 0 };
    enum otlp_outcome outcome = codes[status->code].outcome;
    char what[64];

    if (status->code == CODE_OK)
        return otlp_reply_of_success((struct otlp_response){ .protobuf = unframe(body, &scratch) });
    if (status->code == CODE_RESOURCE_EXHAUSTED && status->has_retry_info)
        outcome = OTLP_RETRY;
    snprintf(what, sizeof(what), "the collector answered %s", codes[status->code].name);
    struct otlp_reply reply = otlp_reply_saying(outcome, what, text_of(status->message));
    reply.retry_after_ms = status->retry_after_ms;
    return reply;
}
