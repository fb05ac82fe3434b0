#include "otlp/variable.h"

#include <ctype.h>
#include <errno.h>
#include <strings.h>

#include "base/file.h"
#include "base/log.h"

#define PEM_MAX (4 * MIB)

struct variable variable_of_parts(const char *first, const char *second, const char *third)
{
    struct variable variable;

    snprintf(variable.name, sizeof(variable.name), "%s%s%s", first, second, third);
    const char *value = getenv(variable.name);
    variable.value = value && *value ? value : NULL;
    return variable;
}

int variable_out_of_memory(void)
{
    return log_errno(-ENOMEM, "cannot read the OTEL_* variables");
}

static struct text trim(struct text text)
{
    while (text.len && isblank((uint8_t)text.ptr[0]))
        text = text_skip(text, 1);
    while (text.len && isblank((uint8_t)text.ptr[text.len - 1]))
        text.len--;
    return text;
}

/* Removes and returns what precedes the first `separator`, or everything. */
static struct text split_off(struct text *text, char separator)
{
    const char *found = memchr(text->ptr, separator, text->len);
    struct text head = { text->ptr, found ? (size_t)(found - text->ptr) : text->len };

    *text = text_skip(*text, head.len + (found != NULL));
    return trim(head);
}

bool variable_is(const struct variable *variable, const char *word)
{
    return variable->value && strcasecmp(variable->value, word) == 0;
}

bool variable_lists(const struct variable *variable, const char *word)
{
    for (struct text list = text_of(variable->value); list.len;) {
        struct text item = split_off(&list, ',');
        if (item.len == strlen(word) && strncasecmp(item.ptr, word, item.len) == 0)
            return true;
    }
    return false;
}

int variable_read_number(struct variable variable, uint32_t min, uint32_t max, uint32_t *number)
{
    const char *digits = variable.value;

    if (!digits)
        return 0;
    uint64_t value = strtoull(digits, NULL, 10);
    if (digits[strspn(digits, "0123456789")] || value < min || value > max)
        return log_error(-EINVAL, "%s must be a whole number from %u to %u", variable.name, min,
                         max);
    *number = value;
    return 0;
}

/* In place. Fails on a broken escape, or one for NUL. */
static bool percent_decode(char *text)
{
    char *out = text;

    for (; *text; text++, out++) {
        *out = *text;
        if (*text != '%')
            continue;
        if (!isxdigit((uint8_t)text[1]) || !isxdigit((uint8_t)text[2]))
            return false;
        *out = (char)strtoul((char[]){ text[1], text[2], '\0' }, NULL, 16);
        if (*out == '\0')
            return false;
        text += 2;
    }
    *out = '\0';
    return true;
}

int variable_read_pairs(struct variable variable, struct arena *arena, pair_check_fn *check,
                        struct table *pairs)
{
    struct text list = text_of(variable.value);

    for (unsigned position = 1; list.len; position++) {
        struct text pair = split_off(&list, ',');
        if (pair.len == 0)
            continue;
        bool has_equals = memchr(pair.ptr, '=', pair.len);
        char *name = arena_copy(arena, split_off(&pair, '='));
        char *value = arena_copy(arena, trim(pair));
        if (!name || !value)
            return variable_out_of_memory();

        const char *fault = NULL;
        if (!has_equals || !*name)
            fault = "is not NAME=VALUE";
        else if (!percent_decode(name) || !percent_decode(value))
            fault = "has a bad percent escape";
        else if (check)
            fault = check(name, value);
        if (fault)
            return log_error(-EINVAL, "%s: item %u %s", variable.name, position, fault);
        if (table_put(pairs, text_of(name), value) < 0)
            return variable_out_of_memory();
    }
    return 0;
}

int variable_read_pem(struct variable path, struct arena *arena, const char *label,
                      struct text *pem)
{
    AUTO(buf_free) struct buf content = { 0 };
    char marker[32];

    if (!path.value)
        return 0;
    int r = file_read(path.value, PEM_MAX, &content);
    if (r < 0)
        return log_errno(r, "%s: cannot read the file", path.name);
    snprintf(marker, sizeof(marker), "%s-----", label);
    if (!strstr(buf_string(&content), marker))
        return log_error(-EINVAL, "%s: the file holds no PEM block of type %s", path.name, label);
    *pem = (struct text){ arena_copy(arena, buf_text(&content)), content.len };
    return pem->ptr ? 0 : variable_out_of_memory();
}
