#include "base/macro.h"
#include "detect/sql.h"
#include "test/unit/unit.h"

/* `reason` is part of why each is refused, or NULL if each passes. */
static void assert_all(const char *reason, const char *const *cases)
{
    for (; *cases; cases++) {
        const char *why = sql_why_not_read_only(text_of(*cases));
        if (reason ? !why || !strstr(why, reason) : why != NULL)
            fail_msg("%s: %s", *cases, why ?: "passed");
    }
}

// clang-format off
static void test_reads(UNUSED void **state)
{
    assert_all(NULL, (const char *[]){
        "SELECT 1", "select 1;", " (SELECT 1) UNION (SELECT 2);; ", "VALUES (1.5e-3, 0xFF, 1.)",
        "WITH a(n) AS (SELECT 1) SELECT * FROM a", "-- drop it\nSELECT /* delete; */ 1",
        "SELECT 'it''s; drop table t', \"update\", updated_at, sleep FROM t WHERE a = $1",
        "SELECT replace(a, 'b', 'c'), truncate(1.5, 0), a::text, b->>'c', d[1] FROM `t`",
        "SELECT [order] FROM t WHERE a LIKE 'x\\_%' ESCAPE '\\'", "SELECT größe FROM t",
        "SELECT CAST(a AS CHAR CHARACTER SET utf8) FROM t USE INDEX (i)", "SHOW CREATE TABLE t",
        "EXPLAIN ANALYZE SELECT 1", "DESCRIBE t", "PRAGMA table_info(t)", "TABLE t",
        "SELECT CASE WHEN a THEN 1 END FROM t FETCH NEXT 5 ROWS ONLY", NULL });
}

static void test_writes(UNUSED void **state)
{
    assert_all("not a statement that reads", (const char *[]){
        "", ";", "-- only", "DELETE FROM t", "/* select */ CALL p()", "COPY t TO 'f'", "DO $$$$",
        "'select'", NULL });
    assert_all("keyword", (const char *[]){
        "WITH d AS (DELETE FROM t RETURNING *) SELECT * FROM d", "WITH a AS (SELECT 1) UPDATE t",
        "SELECT * INTO u FROM t", "SELECT 1 INTO OUTFILE 'f'", "SELECT * FROM t FOR UPDATE",
        "SELECT * FROM t FOR/**/SHARE", "SELECT * FROM t LOCK IN SHARE MODE",
        "EXPLAIN ANALYZE INSERT t VALUES (1)", "EXPLAIN PRAGMA a = 1", "SELECT 1 DROP TABLE t",
        "SELECT a\u00a0DROP TABLE t", "SELECT NEXT VALUE FOR s", NULL });
    assert_all("PRAGMA", (const char *[]){
        "PRAGMA writable_schema = 1", "PRAGMA journal_mode(wal)", "PRAGMA table_info.user_version=1",
        NULL });
    assert_all("function", (const char *[]){
        "SELECT nextval('s')", "SELECT pg_catalog.\"setval\"('s', 1)", "SELECT s.NEXTVAL FROM dual",
        "SELECT lo_export(1, 'f')", "SELECT SLEEP /**/ (1)", "SELECT dblink_exec('a', 'b')",
        "SELECT load_extension('f')", NULL });
}

/* In each, some dialect takes the second statement for part of a string or a comment. */
static void test_what_one_dialect_hides(UNUSED void **state)
{
    assert_all("more than one", (const char *[]){
        "SELECT 1; SELECT 2", "SELECT 'a\\'; CALL p(); --'", "SELECT 'a\\''; CALL p(); -- '",
        "SELECT $a$'$a$; CALL p(); --'", "SELECT E'\\'', '\\'; CALL p(); --'",
        "SELECT 1 /* /* */ ' */; CALL p(); --'", "SELECT 1 /* /* */; CALL p(); -- */",
        "SELECT 1 --1; CALL p()", "SELECT 1 -- a\r; CALL p()", "SELECT 1 # '\n; CALL p(); -- '",
        "SELECT `'`; CALL p(); --'", "SELECT [']; CALL p(); --'", "SELECT q'[']'; CALL p(); --'",
        "SELECT $a('); CALL p(); --')", "SELECT 1 // '\n; CALL p(); --'", NULL });
}

static void test_what_cannot_be_read(UNUSED void **state)
{
    assert_all("escapes", (const char *[]){
        "SELECT 1 /*!50000 INTO @a */", "SELECT 1 /*M! INTO @a */", "SELECT U&\"nextv\\0061l\"('s')",
        "SELECT \\NINTO @a", "SELECT 1e'a'", NULL });
    assert_all("number", (const char *[]){ "SELECT 1e1into @a", "SELECT 1.DROP TABLE t", NULL });
    assert_all("not closed", (const char *[]){ "SELECT 'a", "SELECT 1 /* a", "/*", NULL });
    assert_non_null(sql_why_not_read_only(TEXT("SELECT 1 -- \0")));
}
// clang-format on

static void test_cut_statements_are_read_within_bounds(UNUSED void **state)
{
    const struct text whole = TEXT("SELECT 1; x nq'[a]' $a$b$a$ $a::b(c) E'\\'' \"a\" /* */ 0x1");

    for (size_t start = 0; start < whole.len; start++)
        for (size_t len = 1; start + len <= whole.len; len++) {
            AUTO(freep) char *copy = malloc(len);
            memcpy(copy, whole.ptr + start, len);
            const char *why = sql_why_not_read_only((struct text){ copy, len });
            assert_true(why || start == 0);
        }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_reads),
        cmocka_unit_test(test_writes),
        cmocka_unit_test(test_what_one_dialect_hides),
        cmocka_unit_test(test_what_cannot_be_read),
        cmocka_unit_test(test_cut_statements_are_read_within_bounds),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
