#include "wire/answers.h"

#include "wire/coding.h"
#include "wire/framer.h"
#include "wire/sse.h"

#define DECODE_STEP (32 * KIB)
#define ZLIB_METHOD_MASK 0x0f
#define ZLIB_METHOD_DEFLATE 8

struct answers {
    bool are_events;
    bool done;
    enum coding coding;
    struct coding_decoder *decoder;
    struct answers_draft draft;
    union {
        struct sse sse;
        struct framer framer;
    };
};

struct answers *answers_new(const struct http_head *response, const struct answers_handler *handler,
                            void *context)
{
    bool are_events = http_mentions(response, "content-type", "text/event-stream");

    if (!are_events && !http_mentions(response, "content-type", "json"))
        return NULL;
    struct answers *answers = calloc(1, sizeof(*answers));
    if (!answers)
        return NULL;
    answers->are_events = are_events;
    answers->coding = coding_of(response);
    answers->draft = (struct answers_draft){ .handler = *handler, .context = context };
    if (!are_events)
        answers->framer.whole_values = true;
    return answers;
}

void answers_free(struct answers *answers)
{
    if (answers)
        answers_end(answers);
    free(answers);
}

static void read_json(struct answers *answers, struct text plain)
{
    struct framer_step step = framer_feed(&answers->framer, plain);

    if (answers->framer.ends_with_line) { /* neither an object nor an array */
        answers->done = true;
        return;
    }
    answers_draft_add(&answers->draft, (struct text){ plain.ptr + step.skipped, step.taken });
    answers->done = step.ended || answers->draft.missed;
    if (answers->done)
        answers_draft_deliver(&answers->draft, ANSWER_MESSAGE);
}

static void read_plain(struct answers *answers, struct text plain)
{
    if (answers->are_events)
        sse_feed(&answers->sse, plain, &answers->draft);
    else
        read_json(answers, plain);
    answers_draft_copy_borrowed(&answers->draft);
}

static struct coding_decoder *new_decoder(enum coding coding, char first_byte)
{
    if (coding == CODING_UNKNOWN)
        return NULL;
    /* Clients accept `deflate` without its zlib wrapper too. */
    if (coding == CODING_ZLIB && (first_byte & ZLIB_METHOD_MASK) != ZLIB_METHOD_DEFLATE)
        coding = CODING_RAW_DEFLATE;
    return coding_decoder_new(coding);
}

/* False if the rest cannot be read. */
static bool read_encoded(struct answers *answers, struct text bytes)
{
    char plain[DECODE_STEP];

    if (!answers->decoder)
        answers->decoder = new_decoder(answers->coding, bytes.ptr[0]);
    if (!answers->decoder)
        return false;
    for (size_t decoded = 0; decoded <= ANSWERS_MAX_DECODED_PER_FEED;) {
        struct coding_step step = coding_decode(answers->decoder, bytes, plain, sizeof(plain));
        bytes = text_skip(bytes, step.taken);
        decoded += step.written;
        read_plain(answers, (struct text){ plain, step.written });
        if (answers->done)
            return true;
        if (step.status == CODING_CORRUPT || step.status == CODING_NO_MEMORY)
            return false;
        if (bytes.len == 0 && step.status != CODING_HAS_MORE)
            return true;
    }
    return false;
}

void answers_feed(struct answers *answers, struct text bytes)
{
    if (answers->done || bytes.len == 0)
        return;
    if (answers->coding == CODING_IDENTITY) {
        read_plain(answers, bytes);
    } else if (!read_encoded(answers, bytes)) {
        answers->done = answers->draft.missed = true;
        answers_draft_deliver(&answers->draft, ANSWER_MISSED);
    }
    if (answers->done)
        answers_end(answers);
}

void answers_end(struct answers *answers)
{
    answers->done = true;
    answers_draft_discard(&answers->draft);
    coding_decoder_free(MOVE(answers->decoder));
}

bool answers_are_events(const struct answers *answers)
{
    return answers->are_events;
}

size_t answers_memory(const struct answers *answers)
{
    return sizeof(*answers) + answers->draft.copy.capacity +
           coding_decoder_memory(answers->decoder);
}
