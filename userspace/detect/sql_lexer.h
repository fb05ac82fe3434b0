/* Splits SQL into tokens as one dialect would. Comments and white space are passed over. */
#pragma once

#include "base/text.h"

enum sql_syntax {
    SQL_SINGLE_BACKSLASH = 1 << 0, /* a backslash escapes within '...' */
    SQL_DOUBLE_BACKSLASH = 1 << 1, /* and within "..." */
    SQL_BACKTICKS = 1 << 2,
    SQL_BRACKETS = 1 << 3,
    SQL_DOUBLED_BRACKET = 1 << 4, /* ]] is one ] */
    SQL_DOLLAR_QUOTES = 1 << 5,
    SQL_DOLLAR_TAGS = 1 << 6,
    SQL_E_STRINGS = 1 << 7,
    SQL_Q_STRINGS = 1 << 8,
    SQL_NESTED_COMMENTS = 1 << 9,
    SQL_MYSQL_COMMENTS = 1 << 10, /* # starts one, and -- only before a space */
    SQL_SLASH_COMMENTS = 1 << 11,
    SQL_CR_ENDS_COMMENT = 1 << 12,
    SQL_TCL_VARIABLES = 1 << 13, /* $name(anything) is one token */
    SQL_ASCII_WORDS = 1 << 14,   /* any other character may be a space */
};

enum sql_token_kind {
    SQL_END,
    SQL_UNCLOSED, /* a quote or comment that takes all the rest */
    SQL_OPAQUE,   /* something that may run, and whose meaning its text does not show */
    SQL_WORD,
    SQL_NUMBER, /* with any letters that follow it */
    SQL_QUOTED_NAME,
    SQL_STRING,
    SQL_SYMBOL,
};

struct sql_token {
    enum sql_token_kind kind;
    struct text text; /* a quoted name has no quotes */
};

struct sql_lexer {
    struct text rest;
    unsigned syntax;
    bool after_e_string; /* a string that follows continues it */
};

struct sql_token sql_next_token(struct sql_lexer *lexer);
