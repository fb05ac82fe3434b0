#include "base/glob.h"

#include "base/macro.h"

/* A byte that is not part of a UTF-8 character counts as a character. */
static size_t first_character_len(struct text text)
{
    uint32_t code_point;
    size_t len = utf8_decode(text, &code_point);
    return MAX(len, 1);
}

/* Matches the glob's next element, other than `*`, against the front of `text`, and advances both.
 */
static bool match_element(const char **glob, struct text *text)
{
    const char *element = *glob;
    size_t len = 1;

    if (*element == '?') {
        len = first_character_len(*text);
    } else {
        element += *element == '\\';
        if (!*element || *element != text->ptr[0])
            return false;
    }
    *glob = element + 1;
    *text = text_skip(*text, len);
    return true;
}

bool glob_matches(const char *glob, struct text text)
{
    /* Only the latest star is ever retried: it can absorb whatever an earlier one could. */
    const char *after_star = NULL;
    struct text unabsorbed = { 0 };

    while (text.len) {
        if (*glob == '*') {
            after_star = ++glob;
            unabsorbed = text;
            if (!*glob)
                return true;
        } else if (!match_element(&glob, &text)) {
            if (!after_star)
                return false;
            glob = after_star;
            text = unabsorbed = text_skip(unabsorbed, first_character_len(unabsorbed));
        }
    }
    return glob[strspn(glob, "*")] == '\0';
}

size_t glob_literal_count(const char *glob)
{
    size_t count = 0;

    for (; *glob; glob++) {
        if (*glob == '*' || *glob == '?')
            continue;
        glob += glob[0] == '\\' && glob[1];
        count += (*glob & 0xc0) != 0x80;
    }
    return count;
}

bool glob_is_literal(const char *glob)
{
    for (; *glob; glob++) {
        if (*glob == '*' || *glob == '?')
            return false;
        glob += glob[0] == '\\' && glob[1];
    }
    return true;
}

bool glob_matches_everything(const char *glob)
{
    return *glob && glob[strspn(glob, "*")] == '\0';
}

bool glob_is_well_formed(const char *glob)
{
    for (; *glob; glob++)
        if (*glob == '\\' && !*++glob)
            return false;
    return true;
}
