#include "wire/http_head.h"

#include <strings.h>

const struct http_field *http_find(const struct http_head *head, const char *name,
                                   const struct http_field *previous)
{
    struct text wanted = text_of(name);

    for (size_t i = previous ? previous - head->fields + 1 : 0; i < head->field_count; i++)
        if (text_equal(head->fields[i].name, wanted))
            return &head->fields[i];
    return NULL;
}

struct text http_value(const struct http_head *head, const char *name)
{
    const struct http_field *field = http_find(head, name, NULL);
    return field ? field->value : (struct text){ 0 };
}

bool http_mentions(const struct http_head *head, const char *name, const char *part)
{
    size_t len = strlen(part);

    HTTP_EACH_FIELD(field, head, name)
        for (size_t i = 0; i + len <= field->value.len; i++)
            if (strncasecmp(field->value.ptr + i, part, len) == 0)
                return true;
    return false;
}

static struct text move_text(char **room, struct text text)
{
    struct text moved = { *room, text.len };

    if (text.len)
        *room = mempcpy(*room, text.ptr, text.len);
    return moved;
}

struct http_head *http_head_copy(const struct http_head *head, size_t *size)
{
    *size = sizeof(*head) + head->method.len + head->target.len;
    for (size_t i = 0; i < head->field_count; i++)
        *size += sizeof(*head->fields) + head->fields[i].name.len + head->fields[i].value.len;

    struct http_head *copy = malloc(*size);
    if (!copy)
        return NULL;
    struct http_field *fields = (struct http_field *)(copy + 1);
    char *room = (char *)(fields + head->field_count);
    *copy = *head;
    copy->fields = fields;
    copy->method = move_text(&room, head->method);
    copy->target = move_text(&room, head->target);
    for (size_t i = 0; i < head->field_count; i++) {
        fields[i].name = move_text(&room, head->fields[i].name);
        fields[i].value = move_text(&room, head->fields[i].value);
    }
    return copy;
}
