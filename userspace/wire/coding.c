#include "wire/coding.h"

#define ZLIB_CONST
#include <brotli/decode.h>
#include <limits.h>
#include <malloc.h>
#include <strings.h>
#include <zlib.h>
#include <zstd.h>

#define GZIP_WRAPPER 16 /* added to zlib's window bits */
#define ZSTD_WINDOW_LOG 23

struct coding_decoder {
    enum coding coding;
    bool ended;
    size_t allocated; /* by zlib or brotli */
    union {
        z_stream zlib;
        BrotliDecoderState *brotli;
        ZSTD_DStream *zstd;
    };
};

enum coding coding_of(const struct http_head *head)
{
    static const struct {
        const char *name;
        enum coding coding;
    } names[] = {
        { "identity", CODING_IDENTITY }, { "gzip", CODING_GZIP }, { "x-gzip", CODING_GZIP },
        { "deflate", CODING_ZLIB },      { "br", CODING_BROTLI }, { "zstd", CODING_ZSTD },
    };
    const struct http_field *field = http_find(head, "content-encoding", NULL);

    if (field && http_find(head, "content-encoding", field))
        return CODING_UNKNOWN;
    if (!field || field->value.len == 0)
        return CODING_IDENTITY;
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        if (field->value.len == strlen(names[i].name) &&
            strncasecmp(field->value.ptr, names[i].name, field->value.len) == 0)
            return names[i].coding;
    return CODING_UNKNOWN;
}

static void *counted_alloc(void *context, size_t size)
{
    struct coding_decoder *decoder = context;
    void *block = malloc(size);

    decoder->allocated += malloc_usable_size(block);
    return block;
}

static void *counted_alloc_array(void *context, unsigned count, unsigned size)
{
    return counted_alloc(context, (size_t)count * size);
}

static void counted_free(void *context, void *block)
{
    struct coding_decoder *decoder = context;

    decoder->allocated -= malloc_usable_size(block);
    free(block);
}

static bool start_zlib(struct coding_decoder *decoder, int window_bits)
{
    decoder->zlib =
        (z_stream){ .zalloc = counted_alloc_array, .zfree = counted_free, .opaque = decoder };
    return inflateInit2(&decoder->zlib, window_bits) == Z_OK;
}

static bool start(struct coding_decoder *decoder)
{
    switch (decoder->coding) {
    case CODING_BROTLI:
        decoder->brotli = BrotliDecoderCreateInstance(counted_alloc, counted_free, decoder);
        return decoder->brotli;
    case CODING_ZSTD:
        decoder->zstd = ZSTD_createDStream();
        return decoder->zstd && !ZSTD_isError(ZSTD_DCtx_setParameter(
                                    decoder->zstd, ZSTD_d_windowLogMax, ZSTD_WINDOW_LOG));
    case CODING_GZIP:
        return start_zlib(decoder, MAX_WBITS + GZIP_WRAPPER);
    case CODING_RAW_DEFLATE:
        return start_zlib(decoder, -MAX_WBITS);
    default:
        return start_zlib(decoder, MAX_WBITS);
    }
}

struct coding_decoder *coding_decoder_new(enum coding coding)
{
    struct coding_decoder *decoder = calloc(1, sizeof(*decoder));

    if (!decoder)
        return NULL;
    decoder->coding = coding;
    if (start(decoder))
        return decoder;
    coding_decoder_free(decoder);
    return NULL;
}

void coding_decoder_free(struct coding_decoder *decoder)
{
    if (!decoder)
        return;
    if (decoder->coding == CODING_BROTLI)
        BrotliDecoderDestroyInstance(decoder->brotli);
    else if (decoder->coding == CODING_ZSTD)
        ZSTD_freeDStream(decoder->zstd);
    else
        inflateEnd(&decoder->zlib);
    free(decoder);
}

static struct coding_step decode_zlib(z_stream *zlib, struct text input, char *out, size_t room)
{
    zlib->next_in = (const Bytef *)input.ptr;
    zlib->avail_in = MIN(input.len, UINT_MAX);
    zlib->next_out = (Bytef *)out;
    zlib->avail_out = MIN(room, UINT_MAX);
    int result = inflate(zlib, Z_NO_FLUSH);

    struct coding_step step = { .taken = MIN(input.len, UINT_MAX) - zlib->avail_in,
                                .written = MIN(room, UINT_MAX) - zlib->avail_out };
    if (result == Z_STREAM_END)
        step.status = CODING_ENDED;
    else if (result == Z_MEM_ERROR)
        step.status = CODING_NO_MEMORY;
    else if (result != Z_OK && result != Z_BUF_ERROR)
        step.status = CODING_CORRUPT;
    return step;
}

static struct coding_step decode_brotli(BrotliDecoderState *brotli, struct text input, char *out,
                                        size_t room)
{
    const uint8_t *next_in = (const uint8_t *)input.ptr;
    uint8_t *next_out = (uint8_t *)out;
    size_t input_left = input.len, room_left = room;
    BrotliDecoderResult result =
        BrotliDecoderDecompressStream(brotli, &input_left, &next_in, &room_left, &next_out, NULL);

    struct coding_step step = { .taken = input.len - input_left, .written = room - room_left };
    if (result == BROTLI_DECODER_RESULT_SUCCESS)
        step.status = CODING_ENDED;
    else if (result == BROTLI_DECODER_RESULT_ERROR)
        step.status = CODING_CORRUPT;
    return step;
}

static struct coding_step decode_zstd(ZSTD_DStream *zstd, struct text input, char *out, size_t room)
{
    ZSTD_inBuffer from = { input.ptr, input.len, 0 };
    ZSTD_outBuffer to = { out, room, 0 };
    size_t result = ZSTD_decompressStream(zstd, &to, &from);

    struct coding_step step = { .taken = from.pos, .written = to.pos };
    if (result == 0)
        step.status = CODING_ENDED;
    else if (ZSTD_isError(result))
        step.status = CODING_CORRUPT;
    return step;
}

static bool begin_next_stream(struct coding_decoder *decoder)
{
    if (decoder->coding == CODING_GZIP)
        return inflateReset(&decoder->zlib) == Z_OK;
    return decoder->coding == CODING_ZSTD;
}

struct coding_step coding_decode(struct coding_decoder *decoder, struct text input, char *out,
                                 size_t room)
{
    struct coding_step step;

    if (decoder->ended && !begin_next_stream(decoder))
        return (struct coding_step){ .status = CODING_CORRUPT };
    if (decoder->coding == CODING_BROTLI)
        step = decode_brotli(decoder->brotli, input, out, room);
    else if (decoder->coding == CODING_ZSTD)
        step = decode_zstd(decoder->zstd, input, out, room);
    else
        step = decode_zlib(&decoder->zlib, input, out, room);
    decoder->ended = step.status == CODING_ENDED;
    if (step.status == CODING_WANTS_INPUT && (step.taken < input.len || step.written == room))
        step.status = CODING_HAS_MORE;
    return step;
}

size_t coding_decoder_memory(const struct coding_decoder *decoder)
{
    if (!decoder)
        return 0;
    return sizeof(*decoder) + decoder->allocated +
           (decoder->coding == CODING_ZSTD ? ZSTD_sizeof_DStream(decoder->zstd) : 0);
}
