#include "wire/http_draft.h"

#include "wire/http_syntax.h"

#define KEPT_BYTES (2 * KIB)
#define CONTROL_IN_VALUE "a field value has a control character"

enum pseudo {
    PSEUDO_METHOD,
    PSEUDO_PATH,
    PSEUDO_STATUS,
    PSEUDO_AUTHORITY,
    PSEUDO_SCHEME,
    PSEUDO_PROTOCOL,
    PSEUDO_COUNT,
};

static enum pseudo find_pseudo(struct text name)
{
    static const char *const names[PSEUDO_COUNT] = {
        ":method", ":path", ":status", ":authority", ":scheme", ":protocol",
    };
    enum pseudo kind = 0;

    while (kind < PSEUDO_COUNT && !text_is(name, names[kind]))
        kind++;
    return kind;
}

static struct text trim(struct text value)
{
    while (value.len && (value.ptr[0] == ' ' || value.ptr[0] == '\t'))
        value = text_skip(value, 1);
    while (value.len && (value.ptr[value.len - 1] == ' ' || value.ptr[value.len - 1] == '\t'))
        value.len--;
    return value;
}

static const char *note_name(struct http_draft *draft, struct text name)
{
    if (text_starts_with(name, TEXT(":"))) {
        enum pseudo kind = find_pseudo(name);
        if (kind == PSEUDO_COUNT || draft->has_regular || draft->pseudo_seen & (1U << kind))
            return "a pseudo-field is unknown, repeated or misplaced";
        draft->pseudo_seen |= 1U << kind;
        if (kind != PSEUDO_AUTHORITY)
            return NULL;
    } else if (http_is_token(name)) {
        draft->has_regular = true;
    } else {
        return "a field name is malformed";
    }
    return ++draft->field_count > HTTP_MAX_FIELDS ? "the head has too many fields" : NULL;
}

const char *http_draft_add(struct http_draft *draft, struct text name, struct text value)
{
    const char *fault = note_name(draft, name);

    if (fault)
        return fault;
    for (size_t i = 0; i < value.len; i++)
        if (value.ptr[i] == '\0' || value.ptr[i] == '\r' || value.ptr[i] == '\n')
            return CONTROL_IN_VALUE;
    if (name.ptr[0] != ':')
        value = trim(value);
    if (draft->fields.len + name.len + value.len + 2 > HTTP_MAX_HEAD_BYTES)
        return HTTP_HEAD_TOO_LARGE;

    char *room = buf_extend(&draft->fields, name.len + value.len + 2);
    if (!room)
        return HTTP_NO_MEMORY;
    for (size_t i = 0; i < name.len; i++)
        *room++ = (char)tolower((uint8_t)name.ptr[i]);
    *room++ = '\0';
    if (value.len)
        memcpy(room, value.ptr, value.len);
    room[value.len] = '\0';
    return NULL;
}

static void unpack(const struct http_draft *draft, enum http_version version,
                   struct http_finished *ret, struct text pseudo[PSEUDO_COUNT])
{
    ret->head = (struct http_head){ .version = version, .fields = ret->fields };
    for (size_t at = 0; at < draft->fields.len;) {
        struct text name = text_of(draft->fields.ptr + at);
        struct text value = text_of(draft->fields.ptr + at + name.len + 1);
        at += name.len + value.len + 2;
        if (text_starts_with(name, TEXT(":"))) {
            enum pseudo kind = find_pseudo(name);
            if (kind < PSEUDO_COUNT)
                pseudo[kind] = value;
            if (kind != PSEUDO_AUTHORITY)
                continue;
            name = TEXT("host");
            value = trim(value);
        }
        ret->fields[ret->head.field_count++] = (struct http_field){ name, value };
    }
}

/* Servers differ on which of these they trim. A response may have them, lest an echo hide it. */
static bool has_control(const struct http_draft *draft)
{
    for (size_t i = 0; i < draft->fields.len; i++) {
        char byte = draft->fields.ptr[i];
        if (http_is_control(byte) && byte != '\0' && byte != '\t')
            return true;
    }
    return false;
}

const char *http_draft_request(const struct http_draft *draft, enum http_version version,
                               struct http_finished *ret)
{
    struct text pseudo[PSEUDO_COUNT] = { 0 };

    if (has_control(draft))
        return CONTROL_IN_VALUE;
    unpack(draft, version, ret, pseudo);
    ret->head.method = pseudo[PSEUDO_METHOD];
    ret->head.target = pseudo[PSEUDO_PATH];
    if (!ret->head.target.ptr && text_is(ret->head.method, "CONNECT"))
        ret->head.target = pseudo[PSEUDO_AUTHORITY];
    if (!http_is_token(ret->head.method) || !http_is_target(ret->head.target))
        return "the method or target is missing or malformed";
    return pseudo[PSEUDO_STATUS].ptr ? "a request has a status" : NULL;
}

const char *http_draft_response(const struct http_draft *draft, enum http_version version,
                                struct http_finished *ret)
{
    struct text pseudo[PSEUDO_COUNT] = { 0 };
    uint64_t status;

    unpack(draft, version, ret, pseudo);
    if (!http_parse_number(pseudo[PSEUDO_STATUS], &status) || status < 100 || status > 999)
        return "the status is missing or malformed";
    ret->head.status = status;
    return NULL;
}

void http_draft_clear(struct http_draft *draft)
{
    if (draft->fields.capacity > KEPT_BYTES)
        buf_free(&draft->fields);
    buf_clear(&draft->fields);
    *draft = (struct http_draft){ .fields = draft->fields };
}
