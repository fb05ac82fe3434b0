#include "otlp/reply.h"

#include "otlp/proto.h"
#include "json/json.h"

#define REMARK_MAX 200

/* Field numbers, named for message and field. */
enum {
    RESPONSE_PARTIAL_SUCCESS = 1,
    PARTIAL_SUCCESS_REJECTED = 1,
    PARTIAL_SUCCESS_ERROR_MESSAGE = 2,
    RPC_STATUS_MESSAGE = 2,
};

struct otlp_reply otlp_reply_saying(enum otlp_outcome outcome, const char *what, struct text remark)
{
    struct otlp_reply reply = { .outcome = outcome };

    snprintf(reply.message, sizeof(reply.message), "%s%s%.*s", what, remark.len ? ": " : "",
             TEXT_ARGS(text_clip(remark, REMARK_MAX)));
    return reply;
}

static const struct json_node *scan(struct json_doc *doc, struct text json)
{
    struct json_failure failure;

    return json.len ? json_scan(doc, json, JSON_DEFAULT_DEPTH, &failure) : NULL;
}

static struct text string_of(const struct json_node *node, struct buf *scratch)
{
    return json_is(node, JSON_KIND_STRING) ? json_decode(node, scratch) : TEXT("");
}

/* A 64-bit integer is written as a string, and may be read as a number. */
static int64_t rejected_in(const struct json_node *partial)
{
    static const char *const names[] = { "rejectedSpans", "rejectedLogRecords",
                                         "rejectedDataPoints" };
    uint64_t count;

    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        const struct json_node *node = json_member(partial, names[i]);
        if (json_is(node, JSON_KIND_STRING))
            return strtoll(node->start + 1, NULL, 10); /* the closing quote stops it */
        if (json_read_count(node, &count))
            return (int64_t)MIN(count, INT64_MAX);
    }
    return 0;
}

struct otlp_reply otlp_reply_of_success(struct otlp_response response)
{
    AUTO(json_doc_free) struct json_doc doc = { 0 };
    AUTO(buf_free) struct buf scratch = { 0 };
    const struct json_node *json = json_member(scan(&doc, response.json), "partialSuccess");
    struct text partial = proto_find_bytes(response.protobuf, RESPONSE_PARTIAL_SUCCESS);
    struct text remark = json ? string_of(json_member(json, "errorMessage"), &scratch)
                              : proto_find_bytes(partial, PARTIAL_SUCCESS_ERROR_MESSAGE);
    int64_t rejected =
        json ? rejected_in(json) : (int64_t)proto_find_varint(partial, PARTIAL_SUCCESS_REJECTED);

    if (rejected <= 0)
        return otlp_reply_saying(OTLP_DELIVERED, remark.len ? "the collector warns" : "", remark);
    struct otlp_reply reply =
        otlp_reply_saying(OTLP_DELIVERED, "the collector rejected them", remark);
    reply.rejected = rejected;
    return reply;
}

struct otlp_reply otlp_reply_of_http_error(long status, struct otlp_response response)
{
    AUTO(json_doc_free) struct json_doc doc = { 0 };
    AUTO(buf_free) struct buf scratch = { 0 };
    const struct json_node *json = json_member(scan(&doc, response.json), "message");
    enum otlp_outcome outcome = OTLP_FAILED;
    char what[64];

    if (status == 429 || status == 502 || status == 503 || status == 504)
        outcome = OTLP_RETRY;
    else if (status == 404 || status == 405 || status == 501)
        outcome = OTLP_UNSUPPORTED;
    snprintf(what, sizeof(what), "the collector answered HTTP %ld", status);
    return otlp_reply_saying(outcome, what,
                             json ? string_of(json, &scratch)
                                  : proto_find_bytes(response.protobuf, RPC_STATUS_MESSAGE));
}
