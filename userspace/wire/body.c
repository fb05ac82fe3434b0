#include "wire/body.h"

#include "wire/body_opening.h"
#include "wire/coding_fit.h"

#define INFLATE_STEP (16 * KIB)
#define STORED_HEADER_LEN 5

struct body_reader {
    struct opening opening;
    struct framer framer;
    size_t limit;
    bool value_dropped;
    bool value_closed;

    enum coding coding;
    struct coding_decoder *decoder;
    size_t inflate_left;
    bool stream_ended;
    uint8_t lead_len;
    char lead[STORED_HEADER_LEN]; /* of a zlib stream, kept back until it is whole */
};

static bool is_settled(const struct body *body)
{
    return body->state == BODY_OTHER || body->state == BODY_FAULTY;
}

static void set_fault(struct body *body, enum body_fault fault)
{
    body->state = BODY_FAULTY;
    body->fault = fault;
}

void body_begin(struct body *body, const struct http_head *head, size_t limit)
{
    enum coding coding = coding_of(head);
    struct body_reader *reader = calloc(1, sizeof(*reader));

    *body = (struct body){ .encoded = coding != CODING_IDENTITY, .reader = reader };
    if (!reader) {
        set_fault(body, BODY_FAULT_MEMORY);
        return;
    }
    opening_begin(&reader->opening, head);
    reader->framer.whole_values = true;
    reader->limit = limit;
    reader->coding = coding;
    reader->inflate_left = MIN(limit, SIZE_MAX - BODY_INFLATE_MARGIN) + BODY_INFLATE_MARGIN;
}

void body_free(struct body *body)
{
    if (body->reader)
        coding_decoder_free(body->reader->decoder);
    free(MOVE(body->reader));
    buf_free(&body->value);
}

static size_t read_opening(struct body *body, struct text plain)
{
    for (size_t at = 0; at < plain.len; at++) {
        switch (opening_feed(&body->reader->opening, plain.ptr[at])) {
        case OPENING_UNDECIDED:
            continue;
        case OPENING_VALUE:
            body->state = BODY_OPEN;
            body->start = body->encoded ? 0 : body->fed + at;
            break;
        case OPENING_OTHER:
            body->state = BODY_OTHER;
            break;
        case OPENING_WRONG_CHARSET:
            set_fault(body, BODY_FAULT_CHARSET);
            break;
        case OPENING_REQUEST_LINE:
            set_fault(body, BODY_FAULT_SMUGGLING);
            break;
        case OPENING_DISGUISE:
            set_fault(body, BODY_FAULT_DISGUISE);
            break;
        }
        return at;
    }
    return plain.len;
}

static void keep(struct body *body, struct text part)
{
    body->value_len += part.len;
    if (body->value_len > body->reader->limit)
        body_drop_value(body);
    if (!body->reader->value_dropped)
        buf_add_text(&body->value, part);
    if (body->value.failed) {
        body_drop_value(body);
        set_fault(body, BODY_FAULT_MEMORY);
    }
}

static size_t read_value(struct body *body, struct text plain)
{
    struct body_reader *reader = body->reader;

    /* Little-endian UTF-16 or UTF-32 without a byte order mark shows only in the second byte. */
    if (body->value_len == 1 && plain.ptr[0] == '\0') {
        set_fault(body, BODY_FAULT_CHARSET);
        return 0;
    }
    if (body->value_len == 0)
        plain.len = 1;

    struct framer_step step = framer_feed(&reader->framer, plain);
    framer_copy_hints(&reader->framer, &body->hints);
    reader->value_closed = step.ended;
    if (step.ended && !body->encoded)
        body->state = BODY_CLOSED;
    keep(body, (struct text){ plain.ptr, step.taken });
    return step.taken;
}

static size_t read_tail(struct body *body, struct text plain)
{
    for (size_t at = 0; at < plain.len && !is_settled(body); at++)
        if (!plain.ptr[at] || !strchr(" \t\r\n", plain.ptr[at]))
            set_fault(body, BODY_FAULT_TRAILING);
    return plain.len;
}

/* Stops early only where the body closes or is settled. */
static size_t read_plain(struct body *body, struct text plain)
{
    size_t at = body->state == BODY_UNDECIDED ? read_opening(body, plain) : 0;

    if (body->state == BODY_CLOSED)
        return read_tail(body, plain);
    while (at < plain.len && body->state == BODY_OPEN) {
        struct text rest = text_skip(plain, at);
        at += body->reader->value_closed ? read_tail(body, rest) : read_value(body, rest);
    }
    return at;
}

/* Stops early only where the stream ends or the body is settled. */
static size_t inflate_and_read(struct body *body, struct text bytes)
{
    struct body_reader *reader = body->reader;
    char plain[INFLATE_STEP];
    struct coding_step step;
    size_t at = 0;

    do {
        step = coding_decode(reader->decoder, text_skip(bytes, at), plain, sizeof(plain));
        at += step.taken;
        read_plain(body, (struct text){ plain, MIN(step.written, reader->inflate_left) });
        if (is_settled(body))
            return at;
        if (step.status == CODING_CORRUPT || step.written > reader->inflate_left) {
            set_fault(body, BODY_FAULT_ENCODING);
            return at;
        }
        reader->inflate_left -= step.written;
    } while (step.status == CODING_HAS_MORE);

    if (step.status == CODING_NO_MEMORY)
        set_fault(body, BODY_FAULT_MEMORY);
    reader->stream_ended = step.status == CODING_ENDED;
    if (reader->stream_ended && reader->value_closed)
        body->state = BODY_CLOSED;
    return at;
}

/* Some servers take `deflate` for bare blocks. To them a zlib header begins a stored block, and if
 * its length and the complement agree, they read on and find other content than we do. */
static size_t read_zlib_lead(struct body *body, struct text bytes)
{
    struct body_reader *reader = body->reader;
    const char *lead = reader->lead;
    size_t taken = MIN(bytes.len, sizeof(reader->lead) - reader->lead_len);

    memcpy(reader->lead + reader->lead_len, bytes.ptr, taken);
    reader->lead_len += taken;
    if (reader->lead_len < sizeof(reader->lead))
        return taken;
    if (lead[1] == (char)~lead[3] && lead[2] == (char)~lead[4])
        set_fault(body, BODY_FAULT_ENCODING);
    else
        inflate_and_read(body, (struct text){ lead, sizeof(reader->lead) });
    return taken;
}

static size_t read_encoded(struct body *body, struct text bytes)
{
    struct body_reader *reader = body->reader;

    /* Before the value has closed, the hints say nothing of what a second member might add. */
    if (reader->stream_ended) {
        set_fault(body, reader->value_closed ? BODY_FAULT_TRAILING : BODY_FAULT_ENCODING);
        return 0;
    }
    if (reader->coding != CODING_GZIP && reader->coding != CODING_ZLIB) {
        set_fault(body, BODY_FAULT_ENCODING);
        return 0;
    }
    if (!reader->decoder)
        reader->decoder = coding_decoder_new(reader->coding);
    if (!reader->decoder) {
        set_fault(body, BODY_FAULT_MEMORY);
        return 0;
    }
    if (reader->coding == CODING_ZLIB && reader->lead_len < sizeof(reader->lead))
        return read_zlib_lead(body, bytes);
    return inflate_and_read(body, bytes);
}

static void release_idle_decoder(struct body *body)
{
    if (body->reader && (body->reader->stream_ended || is_settled(body)))
        coding_decoder_free(MOVE(body->reader->decoder));
}

size_t body_feed(struct body *body, struct text bytes)
{
    size_t taken = 0;

    while (taken < bytes.len && !is_settled(body)) {
        struct text rest = text_skip(bytes, taken);
        taken += body->encoded ? read_encoded(body, rest) : read_plain(body, rest);
        if (body->state == BODY_CLOSED)
            break;
    }
    if (is_settled(body))
        taken = bytes.len;
    body->fed += taken;
    release_idle_decoder(body);
    return taken;
}

void body_end(struct body *body)
{
    struct body_reader *reader = body->reader;

    if (is_settled(body) || body->state == BODY_CLOSED)
        return;
    if (body->encoded && body->fed && !reader->stream_ended) {
        set_fault(body, BODY_FAULT_ENCODING);
    } else if (body->state == BODY_UNDECIDED) {
        body->state = BODY_OTHER;
    } else {
        framer_finish(&reader->framer);
        framer_copy_hints(&reader->framer, &body->hints);
        body->state = BODY_CLOSED;
    }
    release_idle_decoder(body);
}

void body_drop_value(struct body *body)
{
    buf_free(&body->value);
    if (body->reader)
        body->reader->value_dropped = true;
}

size_t body_memory(const struct body *body)
{
    if (!body->reader)
        return 0;
    return sizeof(*body->reader) + body->value.capacity +
           coding_decoder_memory(body->reader->decoder);
}

bool body_encode(const struct body *body, struct text json, char *out, size_t len)
{
    enum coding coding = body->reader ? body->reader->coding : CODING_UNKNOWN;

    return (coding == CODING_GZIP || coding == CODING_ZLIB) && coding_fit(coding, json, out, len);
}
