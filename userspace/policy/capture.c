#include "policy/capture.h"

#include <limits.h>

#include "detect/secrets.h"
#include "detect/url.h"
#include "workload/resolve.h"

#define MAX_BYTES 850 /* of the sightings, which leaves room for what is put around them */
#define MAX_SIGHTINGS 64
#define MAX_VISITS 4096
#define MAX_NAME 128
#define MAX_URL (8 * KIB)

/* Both texts are JSON strings. */
struct sighting {
    enum capture kind;
    struct text pointer;
    struct text value;
};

struct survey {
    struct call *call;
    struct sighting sightings[MAX_SIGHTINGS];
    size_t count;
    size_t bytes;
    size_t visits;
    struct buf pointer;
    struct buf decoded;
    struct buf masked;
    struct buf quoted;
};

static void survey_free(struct survey *survey)
{
    buf_free(&survey->pointer);
    buf_free(&survey->decoded);
    buf_free(&survey->masked);
    buf_free(&survey->quoted);
}

static struct text keep(struct call *call, const struct buf *buf)
{
    const char *copy = buf->failed ? NULL : arena_copy(call->memory, buf_text(buf));

    return (struct text){ copy, copy ? buf->len : 0 };
}

static struct text quote_masked(struct survey *survey, struct text text)
{
    buf_clear(&survey->masked);
    buf_clear(&survey->quoted);
    secrets_add_masked(&survey->masked, text);
    buf_add_json_string(&survey->quoted, buf_text(&survey->masked));
    survey->quoted.failed |= survey->masked.failed || survey->quoted.len > MAX_BYTES;
    return keep(survey->call, &survey->quoted);
}

static bool share_list(const struct sighting *a, const struct sighting *b)
{
    return a->kind == b->kind && text_equal(a->pointer, b->pointer);
}

static void note(struct survey *survey, enum capture kind, struct text value)
{
    struct sighting sighting = { kind, quote_masked(survey, buf_text(&survey->pointer)),
                                 quote_masked(survey, value) };
    size_t bytes = sighting.pointer.len + strlen(":[]") + sighting.value.len + 1;
    size_t position = survey->count;

    for (size_t i = 0; i < survey->count; i++) {
        if (!share_list(&survey->sightings[i], &sighting))
            continue;
        if (text_equal(survey->sightings[i].value, sighting.value))
            return;
        bytes = sighting.value.len + 1;
        position = i + 1;
    }
    if (!sighting.pointer.len || !sighting.value.len || survey->pointer.failed ||
        survey->count == MAX_SIGHTINGS || survey->bytes + bytes > MAX_BYTES)
        return;
    memmove(&survey->sightings[position + 1], &survey->sightings[position],
            (survey->count++ - position) * sizeof(sighting));
    survey->sightings[position] = sighting;
    survey->bytes += bytes;
}

static bool says_directory(struct text name)
{
    char copy[MAX_NAME + 1];

    snprintf(copy, sizeof(copy), "%.*s", TEXT_ARGS(text_clip(name, MAX_NAME)));
    const char *dir = strcasestr(copy, "dir");
    return (dir && strncasecmp(dir, "direct", strlen("direct")) != 0) ||
           strcasestr(copy, "director") || strcasestr(copy, "folder") || strcasestr(copy, "cwd") ||
           strcasestr(copy, "repo_path");
}

/* Source code that starts with a comment, and a sentence that starts with a command, are not. */
static bool is_plainly_path(struct text text)
{
    size_t spaces = 0;

    if (!text_starts_with(text, TEXT("/")) || text.len >= PATH_MAX ||
        text_starts_with(text, TEXT("//")))
        return false;
    for (size_t i = 0; i < text.len; i++) {
        if ((uint8_t)text.ptr[i] < ' ' || strchr("*<>|;\"`", text.ptr[i]))
            return false;
        spaces = text.ptr[i] == '/' ? 0 : spaces + (text.ptr[i] == ' ');
        if (spaces > 3)
            return false;
    }
    return true;
}

/* The name is in lower case, in which a key might not be recognised, so look at how it was spelt.
 */
static void note_host(struct survey *survey, struct text url, const char *name)
{
    struct text host = text_of(name);

    while (url.len >= host.len && strncasecmp(url.ptr, name, host.len) != 0)
        url = text_skip(url, 1);
    struct text written = { url.ptr, host.len };
    note(survey, CAPTURE_HOSTS, url.len >= host.len && secrets_find(written) ? written : host);
}

static void survey_string(struct survey *survey, const struct json_node *string, bool is_directory)
{
    unsigned wanted = survey->call->policy->capture;
    char path[PATH_MAX];
    struct url url;

    if (string->len > MAX_URL)
        return;
    struct text text = json_decode(string, &survey->decoded);
    if ((wanted & CAPTURE_DIRECTORIES) && is_plainly_path(text)) {
        size_t len = path_clean(text, path);
        if (!is_directory && text.ptr[text.len - 1] != '/')
            len = (const char *)memrchr(path, '/', len) - path;
        note(survey, CAPTURE_DIRECTORIES, (struct text){ path, MAX(len, 1) });
    } else if ((wanted & CAPTURE_HOSTS) && !url_parse(text, &url) && url.host.name[0]) {
        note_host(survey, text, url.host.name);
    }
}

static void survey_value(struct survey *survey, const struct json_node *value, bool is_directory);

static void survey_members(struct survey *survey, const struct json_node *object, bool is_directory)
{
    size_t pointer_len = survey->pointer.len;

    JSON_EACH_MEMBER(key, object) {
        if (survey->visits++ >= MAX_VISITS)
            return;
        if (key->len > MAX_NAME)
            continue;
        struct text name = json_decode(key, &survey->decoded);
        json_add_pointer_step(&survey->pointer, name);
        survey_value(survey, key + 1, is_directory || says_directory(name));
        buf_truncate(&survey->pointer, pointer_len);
    }
}

static void survey_value(struct survey *survey, const struct json_node *value, bool is_directory)
{
    size_t pointer_len = survey->pointer.len;

    if (pointer_len > MAX_BYTES)
        return;
    if (value->kind == JSON_KIND_STRING)
        survey_string(survey, value, is_directory);
    if (value->kind == JSON_KIND_OBJECT)
        survey_members(survey, value, is_directory);
    if (value->kind != JSON_KIND_ARRAY)
        return;
    buf_add_string(&survey->pointer, "/*");
    JSON_EACH_ELEMENT(element, value) {
        if (survey->visits++ >= MAX_VISITS)
            break;
        survey_value(survey, element, is_directory);
    }
    buf_truncate(&survey->pointer, pointer_len);
}

static void add_kind(struct buf *out, const struct survey *survey, enum capture kind,
                     const char *key)
{
    const struct sighting *last = NULL;

    for (const struct sighting *at = survey->sightings; at < survey->sightings + survey->count;
         at++) {
        if (at->kind != kind)
            continue;
        if (!last)
            buf_printf(out, "%c\"%s\":{%.*s:[", out->len ? ',' : '{', key, TEXT_ARGS(at->pointer));
        else if (!share_list(last, at))
            buf_printf(out, "],%.*s:[", TEXT_ARGS(at->pointer));
        else
            buf_add_char(out, ',');
        buf_add_text(out, at->value);
        last = at;
    }
    if (last)
        buf_add_string(out, "]}");
}

struct text capture_describe(struct call *call)
{
    AUTO(survey_free) struct survey survey = { .call = call };
    AUTO(buf_free) struct buf out = { 0 };

    survey_value(&survey, call->arguments,
                 call->target.kind == TARGET_TOOL && says_directory(call->target.name));
    if (survey.count == 0)
        return (struct text){ 0 };
    add_kind(&out, &survey, CAPTURE_DIRECTORIES, "directories");
    add_kind(&out, &survey, CAPTURE_HOSTS, "hosts");
    buf_add_char(&out, '}');
    return keep(call, &out);
}
