/* What is a string or a comment to one database is code to another, so the text is read once for
 * each. SQL Server needs no semicolon between statements, so a keyword that writes is refused
 * wherever it stands. */
#include "detect/sql.h"

#include <ctype.h>

#include "base/macro.h"
#include "detect/sql_lexer.h"

#define POSTGRESQL                                                                                 \
    (SQL_DOLLAR_QUOTES | SQL_DOLLAR_TAGS | SQL_E_STRINGS | SQL_NESTED_COMMENTS |                   \
     SQL_CR_ENDS_COMMENT)
#define MYSQL (SQL_BACKTICKS | SQL_MYSQL_COMMENTS)
#define SQL_SERVER (SQL_BRACKETS | SQL_DOUBLED_BRACKET | SQL_NESTED_COMMENTS | SQL_ASCII_WORDS)

static const unsigned dialects[] = {
    POSTGRESQL,
    POSTGRESQL | SQL_SINGLE_BACKSLASH, /* without standard_conforming_strings */
    MYSQL | SQL_SINGLE_BACKSLASH | SQL_DOUBLE_BACKSLASH,
    MYSQL | SQL_SINGLE_BACKSLASH,                     /* with ANSI_QUOTES */
    MYSQL,                                            /* with NO_BACKSLASH_ESCAPES */
    SQL_BACKTICKS | SQL_BRACKETS | SQL_TCL_VARIABLES, /* SQLite */
    SQL_SERVER,
    SQL_SERVER | SQL_CR_ENDS_COMMENT,
    SQL_Q_STRINGS,                                                 /* Oracle */
    SQL_SINGLE_BACKSLASH | SQL_DOLLAR_QUOTES | SQL_SLASH_COMMENTS, /* Snowflake */
};

/* In these lists a final star stands for any ending. */
// clang-format off
static const char *const reading_statements[] = {
    "select", "with", "values", "table", "show", "describe", "desc", "explain", "pragma", NULL,
};

static const char *const reading_pragmas[] = {
    "table_info", "table_xinfo", "table_list", "index_list", "index_info", "index_xinfo",
    "foreign_key_list", "database_list", "collation_list", "function_list", "compile_options", NULL,
};

static const char *const writing_keywords[] = {
    "insert", "update", "delete", "merge", "upsert", "replace", "truncate", "into", "create",
    "alter", "drop", "grant", "revoke", "deny", "exec", "execute", "declare", "set", "use",
    "commit", "rollback", "tran", "transaction", "pragma", "attach", "detach", "vacuum", "reindex",
    "backup", "restore", "checkpoint", "dbcc", "kill", "shutdown", "reconfigure", "waitfor",
    "while", "goto", "writetext", "updatetext", "setuser", "revert", "procedure", "updlock",
    "xlock", "tablockx", "holdlock", NULL,
};

/* Those keywords are harmless in these pairs. */
static const char *const reading_pairs[][2] = {
    { "replace", "(" }, { "truncate", "(" }, { "show", "create" }, { "show", "procedure" },
    { "character", "set" }, { "use", "index" }, { "use", "key" }, { NULL, NULL },
};

static const char *const writing_pairs[][2] = {
    { "for", "share" }, { "key", "share" }, { "lock", "in" }, { "next", "value" },
    { "disable", "trigger" }, { "enable", "trigger" }, { "refresh", "materialized" },
    { "add", "signature" }, { "open", "master" }, { "open", "symmetric" },
    { "end", "conversation" }, { "send", "on" }, { NULL, NULL },
};

/* Refused even without parentheses, since PostgreSQL and Oracle can call a function as x.name. */
static const char *const acting_functions[] = {
    "nextval", "setval", "set_config", "setseed", "pg_sleep*", "pg_advisory_*", "pg_try_advisory_*",
    "pg_terminate_backend", "pg_cancel_backend", "pg_reload_conf", "pg_rotate_logfile", "pg_notify",
    "pg_promote", "pg_switch_*", "pg_create_*", "pg_drop_*", "pg_copy_*", "pg_backup_*",
    "pg_start_backup", "pg_stop_backup", "pg_wal_replay_*", "pg_log_*", "pg_logical_*",
    "pg_replication_origin_*", "pg_replication_slot_advance", "pg_stat_reset*",
    "pg_stat_statements_reset", "pg_import_*", "pg_restore_*", "pg_clear_*", "pg_read_file",
    "pg_read_binary_file", "pg_stat_file", "pg_ls_*", "pg_file_write", "pg_file_rename",
    "pg_file_unlink", "pg_file_sync", "lo_import", "lo_export", "lo_creat*", "lo_unlink", "lo_put",
    "lo_from_bytea", "lo_truncate*", "lowrite", "dblink*", "query_to_xml*", "ts_stat", "ts_rewrite",
    "brin_summarize_*", "brin_desummarize_*", "gin_clean_pending_list", "load_file", "get_lock",
    "release_lock", "release_all_locks", "sys_exec", "sys_eval", "load_extension", "writefile",
    "readfile", "fts3_tokenizer", "pragma_optimize", "openrowset", "openquery", "opendatasource",
    "xp_cmdshell", "sp_executesql", "dbms_*", "utl_*", "httpuritype", "system$*", NULL,
};

/* These are likely names for columns too. */
static const char *const acting_if_called[] = {
    "sleep", "benchmark", "edit", "eval", "crosstab*", "connectby", "http", "http_*", "schedule",
    "unschedule", NULL,
};
// clang-format on

static bool spells(struct text text, const char *name)
{
    size_t i = 0;

    while (i < text.len && name[i] && name[i] != '*' && tolower((uint8_t)text.ptr[i]) == name[i])
        i++;
    return name[i] == '*' || (i == text.len && !name[i]);
}

static bool spells_any(struct text text, const char *const *names)
{
    int first = text.len ? tolower((uint8_t)text.ptr[0]) : 0;

    for (; *names; names++)
        if (**names == first && spells(text, *names))
            return true;
    return false;
}

static bool is(struct sql_token token, const char *name)
{
    return (token.kind == SQL_WORD || token.kind == SQL_SYMBOL) && spells(token.text, name);
}

static bool is_pair(struct sql_token first, struct sql_token second, const char *const (*pairs)[2])
{
    for (; (*pairs)[0]; pairs++)
        if (is(first, (*pairs)[0]) && is(second, (*pairs)[1]))
            return true;
    return false;
}

struct window {
    struct sql_lexer lexer;
    struct sql_token before, token, after;
};

static void advance(struct window *window)
{
    window->before = window->token;
    window->token = window->after;
    window->after = sql_next_token(&window->lexer);
}

/* Databases differ on where 1e1into or 0x1drop stops being a number, so any word may follow. */
static bool number_runs_into_word(struct text number)
{
    bool hex = number.len > 2 && spells(number, "0x*");
    const char *digits = hex ? "0123456789abcdef" : "0123456789._e";

    for (size_t i = hex ? 2 : 0; i < number.len; i++)
        if (!strchr(digits, tolower((uint8_t)number.ptr[i])))
            return true;
    return false;
}

static const char *check_token(const struct window *window)
{
    struct sql_token token = window->token;

    if (token.kind == SQL_OPAQUE)
        return "the SQL has an executable comment, or escapes that databases read differently";
    if (token.kind == SQL_NUMBER && number_runs_into_word(token.text))
        return "the SQL has a number that runs into a word";
    if (token.kind != SQL_WORD && token.kind != SQL_QUOTED_NAME)
        return NULL;
    if (spells_any(token.text, acting_functions) ||
        (is(window->after, "(") && spells_any(token.text, acting_if_called)))
        return "the SQL calls a function that has side effects";
    if (token.kind == SQL_QUOTED_NAME)
        return NULL;
    bool writes = spells_any(token.text, writing_keywords) &&
                  !is_pair(window->before, token, reading_pairs) &&
                  !is_pair(token, window->after, reading_pairs);
    if (writes || is_pair(token, window->after, writing_pairs))
        return "the SQL has a keyword that writes, locks or changes the session";
    return NULL;
}

/* Leaves the window on the token after the statement's first word. */
static const char *check_start(struct window *window)
{
    advance(window);
    do
        advance(window);
    while (is(window->token, "("));
    if (window->token.kind == SQL_UNCLOSED)
        return NULL;
    if (window->token.kind != SQL_WORD || !spells_any(window->token.text, reading_statements))
        return "the SQL is not a statement that reads";
    advance(window);
    if (is(window->before, "pragma") &&
        (window->token.kind != SQL_WORD || !spells_any(window->token.text, reading_pragmas) ||
         is(window->after, ".")))
        return "the SQL is a PRAGMA that may change something";
    return NULL;
}

static const char *check_as(struct text sql, unsigned syntax, bool *closed)
{
    struct window window = { .lexer = { .rest = sql, .syntax = syntax } };
    const char *why = check_start(&window);

    for (; !why && window.token.kind != SQL_END; advance(&window)) {
        /* This database would refuse the statement; another may read it whole. */
        if (window.token.kind == SQL_UNCLOSED)
            return NULL;
        why = is(window.before, ";") && !is(window.token, ";")
                  ? "the SQL has more than one statement"
                  : check_token(&window);
    }
    *closed = true;
    return why;
}

const char *sql_why_not_read_only(struct text sql)
{
    bool closed = false;

    if (sql.len && memchr(sql.ptr, '\0', sql.len))
        return "the SQL holds a NUL";
    for (size_t i = 0; i < ARRAY_SIZE(dialects); i++) {
        const char *why = check_as(sql, dialects[i], &closed);
        if (why)
            return why;
    }
    return closed ? NULL : "the SQL has a quote or a comment that is not closed";
}
