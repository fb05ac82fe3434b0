#include "policy/sites.h"

#include <ctype.h>

#include "base/glob.h"
#include "workload/peer.h"

#define NAME_BYTES "abcdefghijklmnopqrstuvwxyz0123456789-."
#define MAX_SITE (URL_MAX_SCHEME + URL_MAX_HOST + sizeof("://:65535"))

static bool parse_port(const char *text, bool is_pattern, int *port)
{
    size_t digits = *text == ':' ? strspn(text + 1, "0123456789") : 0;

    if (!*text || (is_pattern && strcmp(text, ":*") == 0)) {
        *port = *text ? SITE_ANY_PORT : SITE_NO_PORT;
        return true;
    }
    if (digits == 0 || digits > 5 || text[1 + digits])
        return false;
    *port = (int)strtol(text + 1, NULL, 10);
    return *port <= UINT16_MAX;
}

static bool parse_authority(const char *text, bool is_pattern, struct site *site)
{
    size_t len = strspn(text, is_pattern ? NAME_BYTES "_*" : NAME_BYTES "_");

    if (text[0] == '[') {
        len = 1 + strspn(text + 1, "abcdef0123456789:.");
        if (text[len++] != ']')
            return false;
    }
    size_t kept = len - (len > 0 && text[len - 1] == '.');
    if (kept == 0 || kept >= sizeof(site->host))
        return false;
    memcpy(site->host, text, kept);
    return parse_port(text + len, is_pattern, &site->port);
}

static bool parse(struct text text, bool has_scheme, bool is_pattern, struct site *site)
{
    char lower[MAX_SITE] = "";

    *site = (struct site){ 0 };
    if (text.len == 0 || text.len >= sizeof(lower) || memchr(text.ptr, '\0', text.len))
        return false;
    for (size_t i = 0; i < text.len; i++)
        lower[i] = (char)tolower((uint8_t)text.ptr[i]);
    if (!has_scheme)
        return parse_authority(lower, is_pattern, site);

    size_t len = strspn(lower, is_pattern ? NAME_BYTES "+*" : NAME_BYTES "+");
    if (len == 0 || len >= sizeof(site->scheme) || strncmp(lower + len, "://", 3) != 0)
        return false;
    memcpy(site->scheme, lower, len);
    return parse_authority(lower + len + 3, is_pattern, site);
}

bool site_parse_origin(struct text text, struct site *ret)
{
    return parse(text, true, false, ret);
}

bool site_parse_host(struct text text, struct site *ret)
{
    return parse(text, false, false, ret);
}

bool site_is_loopback(const struct site *site)
{
    uint8_t address[16];

    return strcmp(site->host, "localhost") == 0 || strcmp(site->host, "[::1]") == 0 ||
           glob_matches("*.localhost", text_of(site->host)) ||
           (peer_parse_address(site->host, address) && peer_is_loopback(address));
}

static int read_list(const struct field *field, bool are_origins, struct site_list *list)
{
    struct string_list texts = { 0 };

    int r = field_read_strings(field, &texts);
    if (r < 0)
        return r;
    *list = (struct site_list){
        .line = field->line,
        .patterns = arena_alloc(field->arena, texts.count + 1, sizeof(struct site)),
    };
    if (!list->patterns)
        return field_error(field, "out of memory");
    for (size_t i = 0; i < texts.count; i++) {
        const char *text = are_origins && !strcmp(texts.items[i], "*") ? "*://*:*" : texts.items[i];
        if (are_origins && strcmp(text, "null") == 0)
            list->has_null = true;
        else if (!parse(text_of(text), are_origins, true, &list->patterns[list->count++]))
            return field_error(field, "'%s' can never match; write it like %s, with no path", text,
                               are_origins ? "https://*.example.com or http://localhost:*"
                                           : "*.example.com, localhost:8000 or [::1]");
    }
    return 0;
}

int site_list_read_origins(const struct field *field, struct site_list *ret)
{
    return read_list(field, true, ret);
}

int site_list_read_hosts(const struct field *field, struct site_list *ret)
{
    int r = read_list(field, false, ret);

    if (r == 0 && ret->count == 0)
        return field_error(field, "'hosts' is empty, so no request could pass");
    for (size_t i = 0; r == 0 && i < ret->count; i++)
        if (ret->patterns[i].port == SITE_NO_PORT)
            ret->patterns[i].port = SITE_ANY_PORT;
    return r;
}

bool site_list_has(const struct site_list *list, const struct site *site, int usual_port)
{
    int port = site->port == SITE_NO_PORT ? usual_port : site->port;

    for (size_t i = 0; i < list->count; i++) {
        const struct site *pattern = &list->patterns[i];
        int wanted = pattern->port == SITE_NO_PORT ? usual_port : pattern->port;
        if ((wanted == SITE_ANY_PORT || wanted == port) &&
            glob_matches(pattern->scheme, text_of(site->scheme)) &&
            glob_matches(pattern->host, text_of(site->host)))
            return true;
    }
    return false;
}
