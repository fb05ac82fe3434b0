/* The only user of http-parser, which supplies the grammar of targets and the list of methods. Its
 * message parser is of no use here: it admits obs-fold, bare CR and any two bytes after a chunk,
 * and it cannot skip a body that it has not seen. */
#include "wire/http1_line.h"

#include <http_parser.h>

#include "wire/http_syntax.h"

#define VERSION_LEN (sizeof("HTTP/1.1") - 1)
#define STATUS_LEN 3

static bool parse_version(struct text text, enum http_version *ret)
{
    *ret = text_is(text, "HTTP/1.0") ? HTTP_1_0 : HTTP_1_1;
    return *ret == HTTP_1_0 || text_is(text, "HTTP/1.1");
}

static bool is_target_of(struct text method, struct text target)
{
    struct http_parser_url url;

    if (!http_is_target(target))
        return false;
    if (target.ptr[0] == '/')
        return true;
    http_parser_url_init(&url);
    return target.len <= UINT16_MAX &&
           http_parser_parse_url(target.ptr, target.len, text_is(method, "CONNECT"), &url) == 0;
}

bool http1_parse_request_line(struct text line, struct http1_line *ret)
{
    struct text method = http_leading_token(line);
    struct text rest = text_skip(line, method.len);

    if (method.len == 0 || rest.len < VERSION_LEN + 3 || rest.ptr[0] != ' ')
        return false;
    *ret = (struct http1_line){
        .method = method,
        .target = { rest.ptr + 1, rest.len - VERSION_LEN - 2 },
    };
    rest = text_skip(rest, 1 + ret->target.len);
    return rest.ptr[0] == ' ' && parse_version(text_skip(rest, 1), &ret->version) &&
           is_target_of(method, ret->target);
}

bool http1_parse_status_line(struct text line, struct http1_line *ret)
{
    const size_t end = VERSION_LEN + 1 + STATUS_LEN;
    uint64_t status;

    if (line.len < end || line.ptr[VERSION_LEN] != ' ' ||
        (line.len > end && !http_is_space(line.ptr[end])))
        return false;
    *ret = (struct http1_line){ .status = { line.ptr + VERSION_LEN + 1, STATUS_LEN } };
    return parse_version((struct text){ line.ptr, VERSION_LEN }, &ret->version) &&
           http_parse_number(ret->status, &status);
}

bool http1_is_registered_method(struct text method)
{
#define METHOD_NAME(number, name, spelling) #spelling,
    static const char *const names[] = { HTTP_METHOD_MAP(METHOD_NAME) "QUERY" };
#undef METHOD_NAME

    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        if (text_is(method, names[i]))
            return true;
    return false;
}
