#include "detect/url.h"

#include <ctype.h>

#include "base/macro.h"

#define MAX_PORT 65535

static bool is_one_of(char byte, const char *set)
{
    return byte && strchr(set, byte);
}

static size_t span_until(struct text text, const char *stops)
{
    size_t len = 0;

    while (len < text.len && !is_one_of(text.ptr[len], stops))
        len++;
    return len;
}

static struct text skip_any(struct text text, const char *set)
{
    while (text.len && is_one_of(text.ptr[0], set))
        text = text_skip(text, 1);
    return text;
}

size_t url_percent_decode(struct text text, char *out)
{
    size_t len = 0;

    while (text.len)
        out[len++] = (char)url_take_byte(&text);
    return len;
}

/* As in a browser, leading blanks and any tabs and line breaks are passed over. */
static bool take_scheme(struct text *text, char scheme[URL_MAX_SCHEME])
{
    size_t len = 0;

    for (size_t i = 0; i < text->len && len < URL_MAX_SCHEME; i++) {
        uint8_t byte = text->ptr[i];
        if (is_one_of(byte, "\t\r\n") || (len == 0 && byte <= ' '))
            continue;
        if (byte == ':' && len) {
            scheme[len] = '\0';
            *text = text_skip(*text, i + 1);
            return true;
        }
        if (!isalpha(byte) && !(len && (isdigit(byte) || is_one_of(byte, "+-."))))
            break;
        scheme[len++] = (char)tolower(byte);
    }
    scheme[0] = '\0';
    return false;
}

/* For these, browsers find a host after any number of slashes or backslashes. */
static bool always_has_host(const char *scheme)
{
    static const char *const schemes[] = { "http", "https", "ws", "wss", "ftp" };

    for (size_t i = 0; i < ARRAY_SIZE(schemes); i++)
        if (strcmp(scheme, schemes[i]) == 0)
            return true;
    return false;
}

static const char *check_characters(struct text text)
{
    for (size_t i = 0; i < text.len; i++)
        if ((uint8_t)text.ptr[i] < ' ' || text.ptr[i] == 0x7f)
            return "the URL holds a tab, a line break or another control character";
    if (text.len && (text.ptr[0] == ' ' || text.ptr[text.len - 1] == ' '))
        return "the URL starts or ends with a space";
    return NULL;
}

static const char *check_user(struct text user)
{
    for (size_t i = 0; i < user.len; i++)
        if (!isalnum((uint8_t)user.ptr[i]) && !is_one_of(user.ptr[i], "-._~%!$&'()*+,=:"))
            return "parsers disagree on where the URL's user name ends";
    return NULL;
}

/* `port` is empty or starts with its colon. */
static const char *check_port(struct text port)
{
    unsigned number = 0;

    for (size_t i = 0; i < port.len; i++) {
        if (i == 0 ? port.ptr[i] != ':' : !isdigit((uint8_t)port.ptr[i]))
            return "the URL's port is not a number";
        number = i == 0 ? 0 : number * 10 + (port.ptr[i] - '0');
        if (number > MAX_PORT)
            return "the URL's port is too large";
    }
    return NULL;
}

static struct text without_port(struct text authority)
{
    bool bracketed = text_starts_with(authority, TEXT("["));
    size_t len = bracketed ? span_until(authority, "]") + 1 : span_until(authority, ":");

    return (struct text){ authority.ptr, MIN(len, authority.len) };
}

static const char *read_authority(struct text authority, struct url *url)
{
    const char *at = memrchr(authority.ptr, '@', authority.len);
    struct text user = { authority.ptr, at ? (size_t)(at - authority.ptr) : 0 };
    struct text rest = text_skip(authority, user.len + (at != NULL));
    struct text host = without_port(rest);

    return url_host_parse(host, &url->host)
               ?: check_user(user) ?: check_port(text_skip(rest, host.len));
}

static const char *read_after_scheme(struct text rest, struct url *url)
{
    bool needs_host = always_has_host(url->scheme);
    bool has_slashes = text_starts_with(rest, TEXT("//"));

    if (!needs_host && !has_slashes)
        return NULL;
    struct text tail = needs_host ? skip_any(rest, "/\\\t\r\n") : text_skip(rest, 2);
    struct text authority = { tail.ptr, span_until(tail, "/\\?#") };
    const char *fault = authority.len || needs_host ? read_authority(authority, url) : NULL;
    if (!has_slashes || tail.len != rest.len - 2)
        return "the URL's scheme is not followed by exactly two slashes";
    if (authority.len < tail.len && tail.ptr[authority.len] == '\\')
        return "parsers disagree on whether a backslash ends the URL's host";
    return fault;
}

const char *url_parse(struct text text, struct url *url)
{
    struct text rest = text;

    *url = (struct url){ .host.reach = URL_PRIVATE };
    if (!take_scheme(&rest, url->scheme))
        return "the value is not an absolute URL";
    const char *fault = read_after_scheme(rest, url);
    return check_characters(text) ?: fault;
}

/* Parsers differ on which part between `@`, `\` and spaces is the host, so each is tried. */
static bool authority_may_name_metadata(struct text text, bool is_web)
{
    struct url_host host;

    text = skip_any(text, "/\\ \t\r\n");
    text.len = span_until(text, "/?#");
    while (text.len) {
        struct text part = { text.ptr, span_until(text, "@\\ ") };
        url_host_parse(without_port(part), &host);
        /* Outside a web URL, a bare "metadata" is only a word. */
        if (host.reach == URL_METADATA && (is_web || strpbrk(host.name, ".:")))
            return true;
        text = text_skip(text, MIN(part.len + 1, text.len));
    }
    return false;
}

bool url_may_name_metadata(struct text text)
{
    char scheme[URL_MAX_SCHEME];
    struct text rest = text;

    if (!take_scheme(&rest, scheme))
        /* Tools add the scheme to a bare host, but one slash starts a path. */
        return (!text_starts_with(text, TEXT("/")) || text_starts_with(text, TEXT("//"))) &&
               authority_may_name_metadata(text, false);
    if (strcmp(scheme, "view-source") == 0)
        take_scheme(&rest, scheme);
    if (strcmp(scheme, "file") == 0 || strcmp(scheme, "data") == 0)
        return false;
    if (always_has_host(scheme) || text_starts_with(rest, TEXT("//")))
        return authority_may_name_metadata(rest, always_has_host(scheme));
    /* What looked like a scheme may be a host, before its port. */
    return authority_may_name_metadata(text, false);
}
