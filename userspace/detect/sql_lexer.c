#include "detect/sql_lexer.h"

#include <ctype.h>

#include "base/macro.h"

#define UNCLOSED SIZE_MAX

/* 0 beyond the end. */
static uint8_t peek(const struct sql_lexer *lexer, size_t offset)
{
    return offset < lexer->rest.len ? lexer->rest.ptr[offset] : 0;
}

static bool has_pair(const struct sql_lexer *lexer, size_t offset, const char *pair)
{
    return peek(lexer, offset) == (uint8_t)pair[0] && peek(lexer, offset + 1) == (uint8_t)pair[1];
}

static bool is_word_byte(const struct sql_lexer *lexer, uint8_t byte)
{
    return isalnum(byte) || byte == '_' || (byte >= 0x80 && !(lexer->syntax & SQL_ASCII_WORDS));
}

/* Where the run of word bytes, and of `also`, that starts at `offset` ends. */
static size_t word_end(const struct sql_lexer *lexer, size_t offset, uint8_t also)
{
    while (is_word_byte(lexer, peek(lexer, offset)) || (also && peek(lexer, offset) == also))
        offset++;
    return offset;
}

static struct sql_token take(struct sql_lexer *lexer, enum sql_token_kind kind, size_t len)
{
    struct sql_token token = { len == UNCLOSED ? SQL_UNCLOSED : kind,
                               { lexer->rest.ptr, MIN(len, lexer->rest.len) } };

    lexer->rest = text_skip(lexer->rest, token.text.len);
    if (token.kind == SQL_QUOTED_NAME)
        token.text = (struct text){ token.text.ptr + 1, token.text.len - 2 };
    return token;
}

/* Each of the functions that end in _len returns 0 if no such thing starts here. */
static size_t line_comment_len(const struct sql_lexer *lexer)
{
    bool mysql = lexer->syntax & SQL_MYSQL_COMMENTS;
    bool dashes =
        has_pair(lexer, 0, "--") && (!mysql || peek(lexer, 2) == ' ' || iscntrl(peek(lexer, 2)));
    size_t len = 0;

    if (!dashes && !(mysql && peek(lexer, 0) == '#') &&
        !((lexer->syntax & SQL_SLASH_COMMENTS) && has_pair(lexer, 0, "//")))
        return 0;
    while (len < lexer->rest.len && peek(lexer, len) != '\n' &&
           !(peek(lexer, len) == '\r' && (lexer->syntax & SQL_CR_ENDS_COMMENT)))
        len++;
    return len;
}

static size_t block_comment_len(const struct sql_lexer *lexer)
{
    size_t depth = 1;

    if (!has_pair(lexer, 0, "/*"))
        return 0;
    for (size_t at = 2; at < lexer->rest.len; at++) {
        bool opens = (lexer->syntax & SQL_NESTED_COMMENTS) && has_pair(lexer, at, "/*");
        if (!opens && !has_pair(lexer, at, "*/"))
            continue;
        at++;
        depth = opens ? depth + 1 : depth - 1;
        if (depth == 0)
            return at + 1;
    }
    return UNCLOSED;
}

static size_t quote_end(const struct sql_lexer *lexer, size_t at, uint8_t closer, bool backslash)
{
    bool doubles = closer != ']' || (lexer->syntax & SQL_DOUBLED_BRACKET);

    for (; at < lexer->rest.len; at++) {
        bool closes = peek(lexer, at) == closer;
        if (closes && !(doubles && peek(lexer, at + 1) == closer))
            return at + 1;
        at += closes || (backslash && peek(lexer, at) == '\\');
    }
    return UNCLOSED;
}

static size_t end_after(const struct sql_lexer *lexer, size_t from, struct text closer)
{
    const char *found =
        from < lexer->rest.len
            ? memmem(lexer->rest.ptr + from, lexer->rest.len - from, closer.ptr, closer.len)
            : NULL;

    return found ? found - lexer->rest.ptr + closer.len : UNCLOSED;
}

static size_t dollar_string_len(const struct sql_lexer *lexer)
{
    if (!(lexer->syntax & SQL_DOLLAR_QUOTES) || peek(lexer, 0) != '$' || isdigit(peek(lexer, 1)))
        return 0;
    size_t tag_len = (lexer->syntax & SQL_DOLLAR_TAGS ? word_end(lexer, 1, 0) : 1) + 1;
    if (peek(lexer, tag_len - 1) != '$')
        return 0;
    return end_after(lexer, tag_len, (struct text){ lexer->rest.ptr, tag_len });
}

static size_t q_string_len(const struct sql_lexer *lexer)
{
    static const char openers[] = "[({<", closers[] = "])}>";
    size_t at = tolower(peek(lexer, 0)) == 'n';

    if (!(lexer->syntax & SQL_Q_STRINGS) || tolower(peek(lexer, at)) != 'q' ||
        peek(lexer, at + 1) != '\'')
        return 0;
    char closer[] = { (char)peek(lexer, at + 2), '\'' };
    const char *pair = closer[0] ? strchr(openers, closer[0]) : NULL;
    if (pair)
        closer[0] = closers[pair - openers];
    return end_after(lexer, at + 3, (struct text){ closer, sizeof(closer) });
}

static size_t e_string_len(const struct sql_lexer *lexer)
{
    bool prefixed = (lexer->syntax & SQL_E_STRINGS) && tolower(peek(lexer, 0)) == 'e';

    if (peek(lexer, prefixed) != '\'' || !(prefixed || lexer->after_e_string))
        return 0;
    return quote_end(lexer, prefixed + 1, '\'', true);
}

/* SQLite's variables can take an index in parentheses, within which a quote starts nothing. */
static size_t tcl_variable_len(const struct sql_lexer *lexer)
{
    if (!(lexer->syntax & SQL_TCL_VARIABLES) || !peek(lexer, 0) || !strchr("$@:#", peek(lexer, 0)))
        return 0;
    size_t at = word_end(lexer, 1, '$');
    if (at == 1)
        return 0;
    while (has_pair(lexer, at, "::"))
        at = word_end(lexer, at + 2, '$');
    if (peek(lexer, at) != '(')
        return at;
    while (at < lexer->rest.len && peek(lexer, at) != ')' && !isspace(peek(lexer, at)))
        at++;
    return at + (peek(lexer, at) == ')');
}

static bool is_opaque(const struct sql_lexer *lexer)
{
    uint8_t byte = peek(lexer, 0);
    bool runs_in_mysql =
        has_pair(lexer, 0, "/*") && (peek(lexer, 2) == '!' || has_pair(lexer, 2, "M!"));
    bool escaped_name = tolower(byte) == 'u' && has_pair(lexer, 1, "&\"");

    return runs_in_mysql || escaped_name || byte == '\\';
}

static struct sql_token take_number(struct sql_lexer *lexer)
{
    size_t len = word_end(lexer, 0, '.');
    /* In 1e'x', the letter may belong to the number or to the string. */
    bool ambiguous = isalpha(peek(lexer, len - 1)) && peek(lexer, len) == '\'';

    return take(lexer, ambiguous ? SQL_OPAQUE : SQL_NUMBER, len);
}

static struct sql_token take_token(struct sql_lexer *lexer)
{
    uint8_t byte = peek(lexer, 0);
    unsigned syntax = lexer->syntax;

    size_t len = e_string_len(lexer);
    lexer->after_e_string = len != 0;
    len = len ?: dollar_string_len(lexer) ?: q_string_len(lexer) ?: tcl_variable_len(lexer);
    if (len)
        return take(lexer, SQL_STRING, len);
    if (byte == '\'')
        return take(lexer, SQL_STRING, quote_end(lexer, 1, '\'', syntax & SQL_SINGLE_BACKSLASH));
    if (byte == '"')
        return take(lexer, SQL_QUOTED_NAME,
                    quote_end(lexer, 1, '"', syntax & SQL_DOUBLE_BACKSLASH));
    if ((byte == '`' && (syntax & SQL_BACKTICKS)) || (byte == '[' && (syntax & SQL_BRACKETS)))
        return take(lexer, SQL_QUOTED_NAME, quote_end(lexer, 1, byte == '[' ? ']' : '`', false));
    if (isdigit(byte))
        return take_number(lexer);
    if (is_word_byte(lexer, byte))
        return take(lexer, SQL_WORD, word_end(lexer, 0, '$'));
    return take(lexer, SQL_SYMBOL, 1);
}

struct sql_token sql_next_token(struct sql_lexer *lexer)
{
    while (lexer->rest.len) {
        uint8_t byte = peek(lexer, 0);
        if (is_opaque(lexer))
            return take(lexer, SQL_OPAQUE, 1);
        bool is_space = byte <= ' ' || (byte >= 0x80 && (lexer->syntax & SQL_ASCII_WORDS));
        size_t blank = is_space ? 1 : line_comment_len(lexer) ?: block_comment_len(lexer);
        if (blank == 0)
            return take_token(lexer);
        struct sql_token skipped = take(lexer, SQL_END, blank);
        if (skipped.kind == SQL_UNCLOSED)
            return skipped;
    }
    return (struct sql_token){ SQL_END, lexer->rest };
}
