/* Plays scripts of reads and writes to the HTTP decoder, and writes down what it reports.
 *
 * A transcript names exchanges by number, in the order of their requests:
 *   1>POST /mcp@0{host=a} request at offset 0    1<200{}  response
 *   1>"abc"               its body               1<"abc"  its body
 *   1>.                   its end                1<.      its end
 *   1!                    done                   0>"abc"  stray data
 *   lost                  a write returned false |        the decoder is freed */
#pragma once

#include "unit.h"

#include "base/buf.h"
#include "wire/http.h"

#define FIRST_READ_OFFSET 1000 /* taken off again in transcripts */
#define MAX_RECORDED (2 * HTTP_MAX_EXCHANGES)
#define RANDOM_SPLITS 8

/* From AddressSanitizer, whose header for it GCC does not install. */
size_t allocated_bytes(void) __asm__("__sanitizer_get_current_allocated_bytes");

enum step_kind {
    STEP_STOP,
    STEP_READ,
    STEP_WRITE,
    STEP_UNSEEN_READ,
    STEP_UNSEEN_WRITE,
};

struct step {
    enum step_kind kind;
    struct text bytes;
};

#define READ(literal) ((struct step){ STEP_READ, TEXT(literal) })
#define WRITE(literal) ((struct step){ STEP_WRITE, TEXT(literal) })
#define UNSEEN_READ(literal) ((struct step){ STEP_UNSEEN_READ, TEXT(literal) })
#define UNSEEN_WRITE(literal) ((struct step){ STEP_UNSEEN_WRITE, TEXT(literal) })
#define SCRIPT(...) ((const struct step[]){ __VA_ARGS__, { .kind = STEP_STOP } })

enum progress {
    REQUESTED = 1 << 0,
    REQUEST_ENDED = 1 << 1,
    RESPONDED = 1 << 2,
    RESPONSE_ENDED = 1 << 3,
    DONE = 1 << 4,
};

struct recorder {
    struct http *http;
    struct buf log;
    struct text piece; /* being fed */
    uint64_t read_offset;
    uint64_t write_offset;
    char open_quote; /* the direction of the body that the log ends with */
    size_t quoted;
    bool just_lost;
    size_t count;
    uint8_t progress[MAX_RECORDED + 1]; /* an exchange's handle points in here */
};

static inline size_t number_of(const struct recorder *recorder, void *exchange)
{
    return exchange ? (uint8_t *)exchange - recorder->progress : 0;
}

static inline void begin_entry(struct recorder *recorder)
{
    recorder->open_quote = '\0';
    recorder->just_lost = false;
    if (recorder->log.len)
        buf_add_char(&recorder->log, ' ');
}

static inline void advance(void *exchange, unsigned before, unsigned reached)
{
    uint8_t *progress = exchange;

    assert_int_equal(*progress & (before | reached | DONE), before);
    *progress |= reached;
}

static inline void record_fields(struct recorder *recorder, const struct http_head *head)
{
    buf_add_string(&recorder->log, head->version == HTTP_1_0 ? "(1.0){" : "{");
    for (size_t i = 0; i < head->field_count; i++)
        buf_printf(&recorder->log, "%s%.*s=%.*s", i ? "," : "", TEXT_ARGS(head->fields[i].name),
                   TEXT_ARGS(head->fields[i].value));
    buf_add_char(&recorder->log, '}');
}

static inline void *record_request(void *context, const struct http_head *head, uint64_t offset)
{
    struct recorder *recorder = context;

    if (text_is(head->target, "/unheard"))
        return NULL;
    assert_true(recorder->count++ < MAX_RECORDED);
    begin_entry(recorder);
    buf_printf(&recorder->log, "%zu>%.*s %.*s@%d", recorder->count, TEXT_ARGS(head->method),
               TEXT_ARGS(head->target), (int)(offset - FIRST_READ_OFFSET));
    record_fields(recorder, head);
    advance(&recorder->progress[recorder->count], 0, REQUESTED);
    return &recorder->progress[recorder->count];
}

/* Pieces of one body are joined, once each is known to be the very bytes fed at its offset. */
static inline void record_data(struct recorder *recorder, size_t number, char direction,
                               struct text bytes, uint64_t offset)
{
    uint64_t at = offset - (direction == '>' ? recorder->read_offset : recorder->write_offset);

    assert_in_range(bytes.len, 1, recorder->piece.len);
    assert_in_range(at, 0, recorder->piece.len - bytes.len);
    assert_ptr_equal(bytes.ptr, recorder->piece.ptr + at);
    if (recorder->open_quote == direction && recorder->quoted == number) {
        buf_truncate(&recorder->log, recorder->log.len - 1);
    } else {
        begin_entry(recorder);
        buf_printf(&recorder->log, "%zu%c\"", number, direction);
    }
    buf_add_text(&recorder->log, bytes);
    buf_add_char(&recorder->log, '"');
    recorder->open_quote = direction;
    recorder->quoted = number;
}

static inline void record_mark(struct recorder *recorder, void *exchange, const char *mark)
{
    begin_entry(recorder);
    buf_printf(&recorder->log, "%zu%s", number_of(recorder, exchange), mark);
}

static inline void record_request_data(void *context, void *exchange, struct text bytes,
                                       uint64_t offset)
{
    assert_false(*(uint8_t *)exchange & (REQUEST_ENDED | DONE));
    record_data(context, number_of(context, exchange), '>', bytes, offset);
}

static inline void record_request_end(void *context, void *exchange)
{
    advance(exchange, REQUESTED, REQUEST_ENDED);
    record_mark(context, exchange, ">.");
}

static inline void record_stray_data(void *context, struct text bytes, uint64_t offset)
{
    record_data(context, 0, '>', bytes, offset);
}

static inline void record_response(void *context, void *exchange, const struct http_head *head)
{
    struct recorder *recorder = context;

    advance(exchange, REQUESTED, RESPONDED);
    record_mark(recorder, exchange, "<");
    buf_add_uint(&recorder->log, head->status);
    record_fields(recorder, head);
}

static inline void record_response_data(void *context, void *exchange, struct text bytes,
                                        uint64_t offset)
{
    assert_int_equal(*(uint8_t *)exchange & (RESPONDED | RESPONSE_ENDED | DONE), RESPONDED);
    record_data(context, number_of(context, exchange), '<', bytes, offset);
}

static inline void record_response_end(void *context, void *exchange)
{
    advance(exchange, RESPONDED, RESPONSE_ENDED);
    record_mark(context, exchange, "<.");
}

static inline void record_done(void *context, void *exchange)
{
    advance(exchange, REQUESTED, DONE);
    record_mark(context, exchange, "!");
}

static inline void start_recorder(struct recorder *recorder)
{
    static const struct http_handler handler = {
        .request = record_request,
        .request_data = record_request_data,
        .request_end = record_request_end,
        .stray_data = record_stray_data,
        .response = record_response,
        .response_data = record_response_data,
        .response_end = record_response_end,
        .done = record_done,
    };

    *recorder = (struct recorder){ .read_offset = FIRST_READ_OFFSET, .write_offset = 77 };
    recorder->http = http_new(&handler, recorder, FIRST_READ_OFFSET);
    assert_non_null(recorder->http);
}

static inline void end_transcript(struct recorder *recorder)
{
    enum http_state state = http_state(recorder->http);
    struct http_breakage breakage = http_breakage(recorder->http);

    begin_entry(recorder);
    if (state == HTTP_BROKEN)
        buf_printf(&recorder->log, "broken@%d: %s", (int)(breakage.offset - FIRST_READ_OFFSET),
                   breakage.reason);
    else
        buf_add_string(&recorder->log, state == HTTP_FOREIGN  ? "foreign"
                                       : state == HTTP_TUNNEL ? "tunnel"
                                                              : "|");
    http_free(MOVE(recorder->http));
    for (size_t number = 1; number <= recorder->count; number++)
        assert_true(recorder->progress[number] & DONE);
}

static inline void free_recorder(struct recorder *recorder)
{
    if (recorder->http)
        end_transcript(recorder);
    buf_free(&recorder->log);
}

#define RECORDER(name)                                                                             \
    AUTO(free_recorder) struct recorder name;                                                      \
    start_recorder(&(name))

/* Each piece is a copy, so that AddressSanitizer sees any access around or after it. */
static inline void feed(struct recorder *recorder, struct step step)
{
    AUTO(freep) char *copy = malloc(MAX(step.bytes.len, 1));

    if (copy && step.bytes.len)
        memcpy(copy, step.bytes.ptr, step.bytes.len);
    recorder->piece = (struct text){ copy, step.bytes.len };
    if (step.kind == STEP_READ) {
        http_read(recorder->http, recorder->piece);
    } else if (step.kind == STEP_UNSEEN_READ) {
        http_skip_read(recorder->http, step.bytes.len);
    } else if (step.kind == STEP_WRITE &&
               !http_write(recorder->http, recorder->piece, recorder->write_offset) &&
               !recorder->just_lost) {
        begin_entry(recorder);
        buf_add_string(&recorder->log, "lost");
        recorder->just_lost = true;
    }
    if (step.kind == STEP_READ || step.kind == STEP_UNSEEN_READ)
        recorder->read_offset += step.bytes.len;
    else
        recorder->write_offset += step.bytes.len;
}

static inline uint32_t next_random(uint32_t *seed)
{
    *seed = *seed * 1664525 + 1013904223;
    return *seed >> 8;
}

struct split {
    size_t cut;       /* counted over the whole script; 0 for none */
    size_t max_piece; /* 0 for no limit */
    uint32_t seed;
    bool keeps_writes_whole;
};

static inline void play(struct recorder *recorder, const struct step *script, struct split split)
{
    size_t at = 0;

    for (; script->kind != STEP_STOP; script++) {
        struct text rest = script->bytes;
        do {
            size_t len =
                split.max_piece ? 1 + next_random(&split.seed) % split.max_piece : SIZE_MAX;
            if (split.cut > at)
                len = MIN(len, split.cut - at);
            if (len > rest.len || (split.keeps_writes_whole && script->kind == STEP_WRITE))
                len = rest.len;
            feed(recorder, (struct step){ script->kind, { rest.ptr, len } });
            rest = text_skip(rest, len);
            at += len;
        } while (rest.len);
    }
}

static inline void expect_split(const struct step *script, struct split split, const char *expected)
{
    RECORDER(recorder);

    play(&recorder, script, split);
    end_transcript(&recorder);
    assert_text(buf_text(&recorder.log), expected);
}

/* Whole, byte by byte, in random pieces and, unless it is long, cut in two at every byte. */
static inline void expect_any_split(const struct step *script, const char *expected)
{
    size_t len = 0;

    for (const struct step *step = script; step->kind != STEP_STOP; step++)
        len += step->bytes.len;
    for (size_t cut = 0; cut < (len < 2 * KIB ? len : 1); cut++)
        expect_split(script, (struct split){ .cut = cut }, expected);
    expect_split(script, (struct split){ .max_piece = 1 }, expected);
    for (uint32_t seed = 1; seed <= RANDOM_SPLITS; seed++)
        expect_split(script, (struct split){ .max_piece = 2 + len * seed / 32, .seed = seed },
                     expected);
}

#define EXPECT(expected, ...) expect_any_split(SCRIPT(__VA_ARGS__), expected)
#define EXPECT_WHOLE(expected, ...) expect_split(SCRIPT(__VA_ARGS__), (struct split){ 0 }, expected)

static inline struct step read_of(const struct buf *bytes)
{
    return (struct step){ STEP_READ, buf_text(bytes) };
}

static inline void add_repeated(struct buf *out, const char *part, size_t count)
{
    while (count--)
        buf_add_string(out, part);
}

static inline void mutate(struct buf *bytes, uint32_t *seed)
{
    static const char telling[] = "\r\n\0\1\4\10\11 :;0f\xff";
    size_t at = next_random(seed) % bytes->len;
    size_t len = next_random(seed) % MIN(16, bytes->len - at);
    uint32_t choice = next_random(seed) % 4;

    if (choice == 0) {
        bytes->ptr[at] ^= 1 << (next_random(seed) % 8);
    } else if (choice == 1) {
        bytes->ptr[at] = telling[next_random(seed) % (sizeof(telling) - 1)];
    } else if (choice == 2) {
        memmove(bytes->ptr + at, bytes->ptr + at + len, bytes->len - at - len);
        buf_truncate(bytes, bytes->len - len);
    } else {
        memmove(bytes->ptr + next_random(seed) % (bytes->len - len), bytes->ptr + at, len);
    }
}

/* Whatever is done to one step, the recorder's checks hold and splitting changes nothing. */
static inline void expect_mutations_to_hold(const struct step *script, uint32_t rounds)
{
    struct step mutant[16] = { 0 };
    size_t count = 0, broken = 0;

    while (script[count].kind != STEP_STOP)
        count++;
    assert_in_range(count, 1, ARRAY_SIZE(mutant) - 1);
    for (uint32_t round = 0, seed = 1; round < rounds; round++) {
        AUTO(buf_free) struct buf bytes = { 0 };
        struct step *victim = &mutant[next_random(&seed) % MAX(count, 1)];
        memcpy(mutant, script, count * sizeof(*script));
        buf_add_text(&bytes, victim->bytes);
        for (uint32_t edits = 1 + round % 3; edits && bytes.len; edits--)
            mutate(&bytes, &seed);
        victim->bytes = buf_text(&bytes);

        RECORDER(whole);
        RECORDER(split);
        play(&whole, mutant, (struct split){ 0 });
        play(&split, mutant,
             (struct split){ .max_piece = 9, .seed = seed, .keeps_writes_whole = true });
        broken += http_state(whole.http) == HTTP_BROKEN;
        end_transcript(&whole);
        end_transcript(&split);
        assert_int_equal(split.log.len, whole.log.len);
        assert_memory_equal(split.log.ptr, whole.log.ptr, whole.log.len);
    }
    assert_in_range(broken, rounds / 10, rounds - rounds / 10);
}
