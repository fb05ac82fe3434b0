#include <string.h>

#include "native.h"

#define MAX_DEPTH 1000

/* Each skip function returns the position after what it skipped, or NULL for bad syntax. */
static const char *skip_value(const char *at, const char *end, int depth);

static const char *skip_any_of(const char *at, const char *end, const char *set)
{
    while (at < end && *at && strchr(set, *at))
        at++;
    return at;
}

static const char *skip_space(const char *at, const char *end)
{
    return skip_any_of(at, end, " \t\r");
}

static const char *skip_mark(const char *at, const char *end, char mark)
{
    if (!at)
        return NULL;
    at = skip_space(at, end);
    return at < end && *at == mark ? skip_space(at + 1, end) : NULL;
}

static const char *skip_string(const char *at, const char *end)
{
    if (at == end || *at != '"')
        return NULL;
    for (at++; at < end && (unsigned char)*at >= ' '; at++) {
        if (*at == '"')
            return at + 1;
        if (*at == '\\')
            at++;
    }
    return NULL;
}

static const char *skip_container(const char *at, const char *end, int depth)
{
    char closer = *at == '{' ? '}' : ']';
    at = skip_space(at + 1, end);
    if (at < end && *at == closer)
        return at + 1;
    while (at) {
        if (closer == '}')
            at = skip_mark(skip_string(at, end), end, ':');
        at = skip_value(at, end, depth + 1);
        if (!at)
            break;
        at = skip_space(at, end);
        if (at < end && *at == closer)
            return at + 1;
        at = skip_mark(at, end, ',');
    }
    return NULL;
}

static const char *skip_value(const char *at, const char *end, int depth)
{
    if (!at || at == end || depth > MAX_DEPTH)
        return NULL;
    if (*at == '{' || *at == '[')
        return skip_container(at, end, depth);
    if (*at == '"')
        return skip_string(at, end);

    struct span word = { at, skip_any_of(at, end, "aeflnrstu") };
    if (syntax_equals(word, "true") || syntax_equals(word, "false") || syntax_equals(word, "null"))
        return word.end;
    const char *after_number = skip_any_of(at, end, "0123456789+-.eE");
    return after_number > at ? after_number : NULL;
}

bool syntax_is_value(struct span line)
{
    const char *after = skip_value(skip_space(line.start, line.end), line.end, 0);
    return after && skip_space(after, line.end) == line.end;
}

struct span syntax_member(struct span object, const char *name)
{
    struct span found = { 0 };
    const char *at = skip_mark(object.start, object.end, '{');
    while (at) {
        const char *after_key = skip_string(at, object.end);
        const char *value = skip_mark(after_key, object.end, ':');
        const char *after_value = skip_value(value, object.end, 0);
        if (after_value && syntax_equals((struct span){ at + 1, after_key - 1 }, name))
            found = (struct span){ value, after_value };
        at = skip_mark(after_value, object.end, ',');
    }
    return found;
}

struct span syntax_next_element(struct span array, struct span previous)
{
    const char *at = previous.end ? skip_mark(previous.end, array.end, ',')
                                  : skip_mark(array.start, array.end, '[');
    const char *after = skip_value(at, array.end, 0);
    return after ? (struct span){ at, after } : (struct span){ 0 };
}

bool syntax_equals(struct span value, const char *text)
{
    size_t length = strlen(text);
    return value.start && (size_t)(value.end - value.start) == length &&
           memcmp(value.start, text, length) == 0;
}
