#include "policy/argument_readings.h"

#include <strings.h>

#include "detect/shell.h"
#include "detect/url.h"

static void refuse(struct inspection *inspection, const char *reason)
{
    inspection_refuse(inspection, "path.invalid", reason, "Send a plain absolute path.");
}

static void add(struct readings *readings, struct reading reading)
{
    readings->items[readings->count++] = reading;
    reading.clean_first = true;
    if (memmem(reading.path.ptr, reading.path.len, "..", 2))
        readings->items[readings->count++] = reading;
}

static bool skip_ignoring_case(struct text *text, const char *prefix)
{
    size_t len = strlen(prefix);

    if (text->len < len || strncasecmp(text->ptr, prefix, len) != 0)
        return false;
    *text = text_skip(*text, len);
    return true;
}

/* `path` is what follows "file:". */
static void add_file_url(struct inspection *inspection, struct text path, struct readings *readings)
{
    if (!skip_ignoring_case(&path, "//localhost"))
        skip_ignoring_case(&path, "//");
    if (!text_starts_with(path, TEXT("/")))
        refuse(inspection, "the file: URL names a host, or no absolute path");
    for (const char *mark = "\\?#\t\r\n"; *mark; mark++)
        if (memchr(path.ptr, *mark, path.len))
            refuse(inspection, "the file: URL has a character that parsers read differently");
    add(readings, (struct reading){ .path = path });

    char *decoded = memchr(path.ptr, '%', path.len) ? inspection_alloc(inspection, path.len) : NULL;
    if (!decoded)
        return;
    size_t len = url_percent_decode(path, decoded);
    if (memchr(decoded, '\0', len))
        refuse(inspection, "the path holds a NUL");
    add(readings, (struct reading){ .path = { decoded, len } });
}

static void add_spellings(struct inspection *inspection, struct text path,
                          struct readings *readings)
{
    struct text after_scheme = path;

    if (skip_ignoring_case(&after_scheme, "file:")) {
        add_file_url(inspection, after_scheme, readings);
        if (inspection->call->target.kind != TARGET_RESOURCE)
            add(readings, (struct reading){ .path = path, .is_url_as_path = true });
        return;
    }
    add(readings, (struct reading){ .path = path });

    char *literal =
        text_starts_with(path, TEXT("~")) ? inspection_alloc(inspection, path.len + 2) : NULL;
    if (!literal)
        return;
    literal[0] = '.';
    literal[1] = '/';
    memcpy(literal + 2, path.ptr, path.len);
    add(readings, (struct reading){ .path = { literal, path.len + 2 } });
}

bool argument_list_readings(struct inspection *inspection, struct readings *readings)
{
    struct text path = inspection->string;

    readings->count = 0;
    if (!inspection_spend(inspection, 1 + path.len / 4))
        return false;
    if (memchr(path.ptr, '\0', path.len))
        refuse(inspection, "the path holds a NUL");
    add_spellings(inspection, path, readings);
    struct text trimmed = shell_trim(path);
    if (trimmed.len != path.len)
        add_spellings(inspection, trimmed, readings);
    return !inspection_is_over(inspection);
}
