#include "base/macro.h"
#include "detect/shell.h"
#include "test/unit/unit.h"

static void assert_all(bool (*detect)(struct text), bool expected, const char *const *cases)
{
    for (; *cases; cases++)
        if (detect(text_of(*cases)) != expected)
            fail_msg("\"%s\" should give %d", *cases, expected);
}

// clang-format off
static void test_metacharacters(UNUSED void **state)
{
    assert_all(shell_has_metacharacter, false, (const char *[]){
        "", "Fix the parser, again!", "HEAD~2^", "stash@{0}", "a/b.c=d:e+f%", "issue#4", "größe",
        NULL });
    assert_all(shell_has_metacharacter, true, (const char *[]){
        "a;b", "a&b", "a|b", "a>b", "a<b", "$a", "`a`", "(a)", "a\\", "it's", "\"a", "a\nb", "a\rb",
        "*", "a?", "[a]", "{a,b}", "{1..3}", "~", "a ~/b", "a #b", NULL });
    assert_true(shell_has_metacharacter(TEXT("a\0b")));
}

static void test_options(UNUSED void **state)
{
    assert_all(shell_has_option, false, (const char *[]){ "", "a-b", "a b-", "./-a", "\xff-", NULL });
    assert_all(shell_has_option, true, (const char *[]){
        "-", "--help", " -a", "a -b", "a\t-b", "a\n-b", "a\u00a0-b", "a\u2003-b", NULL });
}
// clang-format on

static void test_trim(UNUSED void **state)
{
    assert_text(shell_trim(TEXT("\ufeff\t/a b\u00a0\n")), "/a b");
    assert_text(shell_trim(TEXT("  ")), "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_metacharacters),
        cmocka_unit_test(test_options),
        cmocka_unit_test(test_trim),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
