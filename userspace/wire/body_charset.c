#include "wire/body_charset.h"

#include <ctype.h>
#include <fnmatch.h>
#include <strings.h>

#define MAX_NAME_LEN 15

static enum body_charset classify(struct text name)
{
    static const struct {
        const char *pattern;
        enum body_charset charset;
    } known[] = {
        { "utf-8", BODY_CHARSET_UTF8 },
        { "utf8", BODY_CHARSET_UTF8 },
        { "us-ascii", BODY_CHARSET_UTF8 },
        { "iso-8859-[1-9]", BODY_CHARSET_ASCII_SUPERSET },
        { "iso-8859-1[0-6]", BODY_CHARSET_ASCII_SUPERSET },
        { "latin1", BODY_CHARSET_ASCII_SUPERSET },
        { "windows-125[0-8]", BODY_CHARSET_ASCII_SUPERSET },
        { "koi8-[ru]", BODY_CHARSET_ASCII_SUPERSET },
        { "shift[-_]jis", BODY_CHARSET_ASCII_SUPERSET },
        { "euc-jp", BODY_CHARSET_ASCII_SUPERSET },
        { "euc-kr", BODY_CHARSET_ASCII_SUPERSET },
        { "gbk", BODY_CHARSET_ASCII_SUPERSET },
        { "gb2312", BODY_CHARSET_ASCII_SUPERSET },
        { "gb18030", BODY_CHARSET_ASCII_SUPERSET },
        { "big5", BODY_CHARSET_ASCII_SUPERSET },
        { "binary", BODY_CHARSET_ASCII_SUPERSET },
    };
    char lower[MAX_NAME_LEN + 1] = { 0 };

    if (name.len > MAX_NAME_LEN)
        return BODY_CHARSET_FOREIGN;
    for (size_t i = 0; i < name.len; i++)
        lower[i] = (char)tolower((uint8_t)name.ptr[i]);
    for (size_t i = 0; i < ARRAY_SIZE(known); i++)
        if (fnmatch(known[i].pattern, lower, 0) == 0)
            return known[i].charset;
    return BODY_CHARSET_FOREIGN;
}

static bool starts_with_any(struct text text, const char *bytes)
{
    return text.len && text.ptr[0] && strchr(bytes, text.ptr[0]);
}

static struct text skip_blanks(struct text text)
{
    while (starts_with_any(text, " \t"))
        text = text_skip(text, 1);
    return text;
}

/* `rest` follows the word "charset". Parsers differ on all but a plain name, quoted or not. */
static enum body_charset read_parameter(struct text rest)
{
    rest = skip_blanks(rest);
    if (starts_with_any(rest, "*")) /* MIME's extended parameters, which Go and Python decode */
        return BODY_CHARSET_FOREIGN;
    if (!starts_with_any(rest, "="))
        return BODY_CHARSET_UTF8;
    rest = skip_blanks(text_skip(rest, 1));

    struct text quote = { rest.ptr, starts_with_any(rest, "\"'") };
    rest = skip_blanks(text_skip(rest, quote.len));
    struct text name = { rest.ptr, 0 };
    while (name.len < rest.len && (isalnum((uint8_t)rest.ptr[name.len]) ||
                                   starts_with_any(text_skip(rest, name.len), "-_")))
        name.len++;
    rest = skip_blanks(text_skip(rest, name.len));
    if (!text_starts_with(rest, quote))
        return BODY_CHARSET_FOREIGN;
    rest = skip_blanks(text_skip(rest, quote.len));
    return rest.len == 0 || starts_with_any(rest, ";,") ? classify(name) : BODY_CHARSET_FOREIGN;
}

/* The word counts wherever it stands, since some servers search for it too. */
enum body_charset body_charset_of(const struct http_head *head)
{
    const struct text word = TEXT("charset");
    enum body_charset worst = BODY_CHARSET_UTF8;

    HTTP_EACH_FIELD(field, head, "content-type") {
        for (struct text rest = field->value; rest.len >= word.len; rest = text_skip(rest, 1)) {
            if (strncasecmp(rest.ptr, word.ptr, word.len) != 0)
                continue;
            enum body_charset charset = read_parameter(text_skip(rest, word.len));
            worst = MAX(worst, charset);
        }
    }
    return worst;
}
