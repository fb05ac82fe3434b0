#include "wire/http_opening.h"

#include "wire/http_draft.h"
#include "wire/http_syntax.h"

/* A binary PROXY header begins with two CRLF, which are skipped as white space, then these, then a
 * command, a family and two bytes of length. */
#define PROXY_SPACES 0x0d0a0d0a
#define PROXY_SIGNATURE TEXT("\0\r\nQUIT\n")
#define PROXY_FIXED_BYTES (PROXY_SIGNATURE.len + 4)

static enum http_opening_kind fail(struct http_opening *opening, const char *fault)
{
    opening->fault = fault;
    return HTTP_OPENING_BROKEN;
}

static enum http_opening_kind end_proxy_header(struct http_opening *opening, size_t bytes_left)
{
    if (opening->had_proxy)
        return fail(opening, "a second proxy header");
    buf_free(&opening->line);
    *opening = (struct http_opening){
        .offset = opening->offset,
        .proxy_left = bytes_left,
        .had_proxy = true,
    };
    return HTTP_OPENING_UNKNOWN;
}

static enum http_opening_kind follow_proxy_signature(struct http_opening *opening)
{
    struct text seen = buf_text(&opening->line);
    const uint8_t *end = (const uint8_t *)seen.ptr + seen.len;

    if (seen.len <= PROXY_SIGNATURE.len && !text_starts_with(PROXY_SIGNATURE, seen))
        return HTTP_OPENING_FOREIGN;
    if (seen.len < PROXY_FIXED_BYTES)
        return HTTP_OPENING_UNKNOWN;
    return end_proxy_header(opening, end[-2] << 8 | end[-1]);
}

static bool has_lower_case(struct text text)
{
    for (size_t i = 0; i < text.len; i++)
        if (islower((uint8_t)text.ptr[i]))
            return true;
    return false;
}

/* llhttp also runs `POST /` with no version, and `PLAY / RTSP/1.0`, and then reads on. */
static bool has_method_and_target(struct text line)
{
    struct text method = http_leading_token(line);
    struct text rest = text_skip(line, method.len);

    while (rest.len && http_is_space(rest.ptr[0]))
        rest = text_skip(rest, 1);
    if (method.len == 0 || has_lower_case(method) || rest.len == 0)
        return false;
    return rest.ptr[0] == '/' || rest.ptr[0] == '*' ||
           text_starts_with(text_skip(rest, http_leading_token(rest).len), TEXT("://"));
}

static bool resembles_request(const struct http_opening *opening)
{
    return opening->mentions_http || has_method_and_target(buf_text(&opening->line));
}

static bool is_proxy_line(struct text line)
{
    return text_starts_with(line, TEXT("PROXY "));
}

static enum http_opening_kind end_line(struct http_opening *opening)
{
    if (resembles_request(opening) || !opening->has_word)
        return HTTP_OPENING_1;
    if (is_proxy_line(buf_text(&opening->line)))
        return end_proxy_header(opening, 0);
    return HTTP_OPENING_FOREIGN;
}

/* Only the first word can show that a line is binary: some servers admit anything in a target. */
static bool is_binary_word(struct http_opening *opening, char byte)
{
    if (opening->word_ended)
        return false;
    if (http_is_space(byte) || http_is_exotic_space(byte)) {
        opening->word_ended = opening->has_word;
        return false;
    }
    opening->has_word = true;
    opening->word_is_odd |= !http_is_token_byte(byte);
    return http_is_control(byte) || (uint8_t)byte > 0x7f;
}

static enum http_opening_kind follow_line(struct http_opening *opening, char byte)
{
    const size_t name_len = strlen("HTTP/");
    struct text line = buf_text(&opening->line);

    if (is_binary_word(opening, byte))
        return HTTP_OPENING_FOREIGN;
    if (byte == '/' && line.len >= name_len)
        opening->mentions_http |= http_is_word(text_skip(line, line.len - name_len), "HTTP/");
    if (byte == '\n')
        return end_line(opening);
    /* A server that ends lines at CR may never be sent an LF. */
    if (byte == '\r' && !opening->had_cr) {
        opening->had_cr = true;
        if (text_is(line, "PRI * HTTP/2.0\r"))
            return HTTP_OPENING_2;
        if (resembles_request(opening))
            return HTTP_OPENING_1;
    }
    if (line.len < HTTP_MAX_HEAD_BYTES)
        return HTTP_OPENING_UNKNOWN;
    return opening->word_is_odd ? HTTP_OPENING_FOREIGN : fail(opening, HTTP_HEAD_TOO_LARGE);
}

static enum http_opening_kind take_byte(struct http_opening *opening, char byte)
{
    opening->offset++;
    if (opening->proxy_left) {
        opening->proxy_left--;
        return HTTP_OPENING_UNKNOWN;
    }
    if (opening->line.len == 0) {
        if (http_is_space(byte)) {
            opening->last_spaces = opening->last_spaces << 8 | (uint8_t)byte;
            return HTTP_OPENING_UNKNOWN;
        }
        opening->in_proxy_signature = byte == '\0' && opening->last_spaces == PROXY_SPACES;
    }
    buf_add_char(&opening->line, byte);
    if (opening->line.failed)
        return fail(opening, HTTP_NO_MEMORY);
    return opening->in_proxy_signature ? follow_proxy_signature(opening)
                                       : follow_line(opening, byte);
}

enum http_opening_kind http_opening_feed(struct http_opening *opening, struct text *input)
{
    enum http_opening_kind kind = HTTP_OPENING_UNKNOWN;

    for (; input->len && kind == HTTP_OPENING_UNKNOWN; *input = text_skip(*input, 1))
        kind = take_byte(opening, input->ptr[0]);
    return kind;
}
