#include "schema/uri.h"

#include <ctype.h>

/* Each part keeps its delimiter, so an absent part is an empty one. */
struct uri {
    struct text scheme, authority, path, query;
};

static size_t span_until(struct text text, size_t from, const char *stops)
{
    while (from < text.len && (text.ptr[from] == '\0' || !strchr(stops, text.ptr[from])))
        from++;
    return from;
}

static struct text take(struct text *rest, size_t len)
{
    struct text head = { rest->ptr, len };

    *rest = text_skip(*rest, len);
    return head;
}

static struct uri split(struct text rest)
{
    struct uri uri = { 0 };
    size_t colon = span_until(rest, 0, ":/?");

    if (colon > 0 && colon < rest.len && rest.ptr[colon] == ':')
        uri.scheme = take(&rest, colon + 1);
    if (text_starts_with(rest, TEXT("//")))
        uri.authority = take(&rest, span_until(rest, 2, "/?"));
    uri.path = take(&rest, span_until(rest, 0, "?"));
    uri.query = rest;
    return uri;
}

struct text schema_uri_take_fragment(struct text *uri)
{
    struct text fragment = *uri;

    *uri = take(&fragment, span_until(fragment, 0, "#"));
    return fragment.len ? text_skip(fragment, 1) : fragment;
}

/* Drops the last segment of the path that starts at `floor`, keeping the slash before it. */
static void drop_segment(struct buf *out, size_t floor)
{
    size_t len = out->len > floor ? out->len - 1 : floor;

    while (len > floor && out->ptr[len - 1] != '/')
        len--;
    buf_truncate(out, len);
}

/* Continues the path that starts at `floor`, acting on "." and ".." as they come. */
static void add_segments(struct buf *out, size_t floor, struct text path)
{
    while (path.len) {
        size_t len = span_until(path, 0, "/");
        struct text segment = take(&path, MIN(len + 1, path.len)), name = { segment.ptr, len };
        bool at_root = out->len == floor + 1 && out->ptr[floor] == '/';
        if (!text_is(name, ".") && !text_is(name, ".."))
            buf_add_text(out, segment);
        else if (len == 2 && !at_root)
            drop_segment(out, floor);
    }
}

static void add_directory(struct buf *out, const struct uri *base)
{
    struct text path = base->path;

    if (base->authority.len && path.len == 0)
        path = TEXT("/");
    while (path.len && path.ptr[path.len - 1] != '/')
        path.len--;
    buf_add_text(out, path);
}

void schema_uri_resolve(struct buf *out, struct text base, struct text reference)
{
    struct uri from = split(base), to = split(reference);
    bool same_host = to.scheme.len == 0 && to.authority.len == 0;

    buf_add_text(out, to.scheme.len ? to.scheme : from.scheme);
    buf_add_text(out, same_host ? from.authority : to.authority);
    if (same_host && to.path.len == 0) {
        buf_add_text(out, from.path);
        buf_add_text(out, to.query.len ? to.query : from.query);
        return;
    }
    size_t floor = out->len;
    if (same_host && to.path.ptr[0] != '/')
        add_directory(out, &from);
    add_segments(out, floor, to.path);
    buf_add_text(out, to.query);
}

void schema_uri_decode(struct buf *out, struct text text)
{
    for (size_t i = 0; i < text.len; i++) {
        char byte = text.ptr[i];
        if (byte == '%' && text.len - i > 2 && isxdigit((uint8_t)text.ptr[i + 1]) &&
            isxdigit((uint8_t)text.ptr[i + 2])) {
            byte = (char)strtoul((char[]){ text.ptr[i + 1], text.ptr[i + 2], '\0' }, NULL, 16);
            i += 2;
        }
        buf_add_char(out, byte);
    }
}
