#include "audit/grade_words.h"

#define MAX_BYTES_READ (2 * KIB)

static bool is_upper(char c)
{
    return c >= 'A' && c <= 'Z';
}

static bool is_lower(char c)
{
    return c >= 'a' && c <= 'z';
}

static bool is_letter(char c)
{
    return is_upper(c) || is_lower(c) || (unsigned char)c >= 0x80;
}

static char byte_at(struct text text, size_t index)
{
    return (char)(index < text.len ? text.ptr[index] : '\0');
}

/* `filePath` and `URLPath` have a hump at the P. `URLs` has none. */
static bool starts_hump(struct text text, size_t at)
{
    char next = byte_at(text, at + 1);
    bool is_plural = next == 's' && !is_lower(byte_at(text, at + 2));

    return is_upper(text.ptr[at]) && (is_lower(text.ptr[at - 1]) || (is_lower(next) && !is_plural));
}

static bool ends_sentence(struct text text, size_t at)
{
    return text.ptr[at] == '\n' || (text.ptr[at] == '.' && byte_at(text, at + 1) == ' ');
}

static void split(struct text text, bool at_humps, struct words *words)
{
    size_t len = 0;

    words->count = words->first_sentence = 0;
    for (size_t at = 0; at < MIN(text.len, MAX_BYTES_READ); at++) {
        char c = text.ptr[at];
        if (!is_letter(c)) {
            if (!words->first_sentence && ends_sentence(text, at))
                words->first_sentence = words->count;
            len = 0;
            continue;
        }
        if (len == 0 || (at_humps && starts_hump(text, at))) {
            if (words->count == MAX_WORDS)
                break;
            memset(words->list[words->count++], 0, sizeof(words->list[0]));
            len = 0;
        }
        if (len < MAX_WORD_BYTES)
            words->list[words->count - 1][len++] = (char)(is_upper(c) ? c + 'a' - 'A' : c);
    }
    if (!words->first_sentence)
        words->first_sentence = words->count;
}

void words_of_name(struct text name, struct words *ret)
{
    split(name, true, ret);
}

void words_of_prose(struct text prose, struct words *ret)
{
    split(prose, false, ret);
}

static bool is_in(const char *word, const char *vocabulary)
{
    size_t len = strlen(word);

    for (const char *at = vocabulary; len && (at = strstr(at, word)); at++)
        if ((at == vocabulary || at[-1] == ' ') && (at[len] == ' ' || at[len] == '\0'))
            return true;
    return false;
}

bool word_is(const struct words *words, size_t index, const char *vocabulary)
{
    return index < words->count && is_in(words->list[index], vocabulary);
}

size_t words_find(const struct words *words, const char *vocabulary)
{
    size_t index = 0;

    while (index < words->count && !is_in(words->list[index], vocabulary))
        index++;
    return index;
}

bool words_have_pair(const struct words *words, const char *first, const char *second)
{
    for (size_t i = 0; i < words->count; i++)
        if (word_is(words, i, first) && word_is(words, i + 1, second))
            return true;
    return false;
}

bool words_spell(const struct words *words, const char *vocabulary)
{
    char joined[MAX_WORDS * MAX_WORD_BYTES + 1], *end = joined;

    *end = '\0';
    for (size_t i = 0; i < words->count; i++)
        end = stpcpy(end, words->list[i]);
    return is_in(joined, vocabulary);
}
