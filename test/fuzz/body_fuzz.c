/* Bodies of requests and responses, their codings, and SSE. Input: which of the three below, a
 * cutter, the Content-Encoding as a choice, the Content-Type as a part, and the body. */
#include <inttypes.h>

#include "test/fuzz/fuzz.h"
#include "wire/answers.h"
#include "wire/body.h"
#include "wire/coding_fit.h"

#define LIMIT KIB

struct sample {
    struct http_head head;
    struct text bytes;
    struct cutter cutter;
};

static void describe_request(const struct sample *sample, struct cutter cutter, struct buf *out)
{
    AUTO(body_free) struct body body = { 0 };
    uint64_t closed_at = 0;

    body_begin(&body, &sample->head, LIMIT);
    for (struct text rest = sample->bytes; rest.len;) {
        ISOLATED(piece, take_piece(&rest, &cutter));
        while (piece.len) {
            size_t taken = body_feed(&body, piece);
            assert_true(taken == piece.len || (taken < piece.len && body.state == BODY_CLOSED));
            piece = text_skip(piece, taken);
            if (body.state == BODY_CLOSED && !closed_at)
                closed_at = body.fed;
        }
    }
    body_end(&body);
    assert_true(body.value.len <= LIMIT);
    buf_printf(out, "state %d fault %d ", body.state, body.state == BODY_FAULTY ? body.fault : 0);
    if (body.state != BODY_CLOSED)
        return;
    buf_printf(out, "%" PRIu64 " to %" PRIu64 " of %zu ", body.start, closed_at, body.value_len);
    buf_add_text(out, buf_text(&body.value));
    if (!body.encoded && body.value.len)
        assert_memory_equal(body.value.ptr, sample->bytes.ptr + body.start, body.value.len);
}

static void check_request(const struct sample *sample)
{
    AUTO(buf_free) struct buf whole = { 0 }, cut = { 0 };

    describe_request(sample, (struct cutter){ 0 }, &whole);
    describe_request(sample, sample->cutter, &cut);
    assert_same_text(buf_text(&cut), buf_text(&whole));
}

struct hearer {
    struct buf log;
    bool missed;
};

static void hear(void *context, enum answer_kind kind, struct text bytes)
{
    struct hearer *hearer = context;

    assert_true(bytes.len <= LIMIT);
    hearer->missed |= kind == ANSWER_MISSED;
    buf_printf(&hearer->log, "<%d %zu>", kind, bytes.len);
    buf_add_text(&hearer->log, bytes);
}

static size_t limit(UNUSED void *context)
{
    return LIMIT;
}

static void describe_response(const struct sample *sample, struct cutter cutter,
                              struct hearer *hearer)
{
    static const struct answers_handler handler = { hear, limit };
    struct answers *answers = answers_new(&sample->head, &handler, hearer);

    if (!answers)
        return;
    for (struct text rest = sample->bytes; rest.len;) {
        ISOLATED(piece, take_piece(&rest, &cutter));
        answers_feed(answers, piece);
    }
    answers_end(answers);
    answers_free(answers);
}

static void check_response(const struct sample *sample)
{
    enum coding coding = coding_of(&sample->head);
    struct hearer whole = { 0 }, cut = { 0 };

    describe_response(sample, (struct cutter){ 0 }, &whole);
    describe_response(sample, sample->cutter, &cut);
    /* Where these two notice damage depends on how much they are given. */
    if (!(coding == CODING_BROTLI || coding == CODING_ZSTD) || !(whole.missed || cut.missed))
        assert_same_text(buf_text(&cut.log), buf_text(&whole.log));
    buf_free(&whole.log);
    buf_free(&cut.log);
}

static struct text without_padding(struct text text)
{
    text.len--;
    while (text.len && text.ptr[text.len - 1] == ' ')
        text.len--;
    return text;
}

/* Whatever is compressed to a length must take up all of it, and inflate to what it was. */
static void check_fit(const struct sample *sample)
{
    enum coding coding = coding_of(&sample->head);
    struct text plain = sample->bytes;
    size_t len = 1 + plain.len / 2 + sample->cutter.seed;
    static char inflated[64 * KIB];

    if ((coding != CODING_GZIP && coding != CODING_ZLIB) || plain.len == 0)
        return;
    AUTO(freep) char *fitted = malloc(len);
    if (!coding_fit(coding, plain, fitted, len))
        return;
    struct coding_decoder *decoder = coding_decoder_new(coding);
    struct coding_step step =
        coding_decode(decoder, (struct text){ fitted, len }, inflated, sizeof(inflated));
    coding_decoder_free(decoder);
    assert_int_equal(step.status, CODING_ENDED);
    assert_int_equal(step.taken, len);
    assert_true(step.written > 0 && inflated[step.written - 1] == plain.ptr[plain.len - 1]);
    assert_same_text(without_padding((struct text){ inflated, step.written }),
                     without_padding(plain));
}

void fuzz_body(struct text input)
{
    static void (*const checks[])(const struct sample *) = { check_request, check_response,
                                                             check_fit };
    static const char *const codings[] = {
        "identity", "gzip", "deflate", "br", "zstd", "gzip, br"
    };
    unsigned check = take_choice(&input, ARRAY_SIZE(checks));
    struct cutter cutter = take_cutter(&input);
    const char *coding = codings[take_choice(&input, ARRAY_SIZE(codings))];
    ISOLATED(type, take_part(&input));
    const struct http_field fields[] = { { TEXT("content-encoding"), text_of(coding) },
                                         { TEXT("content-type"), type } };
    const struct http_head head = { .version = HTTP_1_1,
                                    .method = TEXT("POST"),
                                    .status = 200,
                                    .fields = fields,
                                    .field_count = ARRAY_SIZE(fields) };

    checks[check](&(struct sample){ head, input, cutter });
}
