#include "base/glob.h"

#include "base/macro.h"
#include "test/unit/unit.h"

static void matches_whole_strings(UNUSED void **state)
{
    static const struct {
        const char *glob, *text;
        bool matches;
    } cases[] = {
        { "read", "read", true },
        { "read", "read_file", false },
        { "read", "Read", false },
        { "*", "", true },
        { "?", "", false },
        { "read_*", "read_", true },
        { "*server*", "node /opt/server/index.js", true },
        { "*_file", "a_file_b_file", true },
        { "*_file", "a_file_b", false },
        { "a*b*c", "abxbxc", true },
        { "a*b*c", "acb", false },
        { "caf?", "caf\xc3\xa9", true },
        { "caf??", "caf\xc3\xa9", false },
        { "*??", "\xe2\x82\xac", false },
        { "?", "\xff", true },
        { "a\\*", "a*", true },
        { "a\\*", "ab", false },
        { "a\\\\", "a\\", true },
        { "a\\", "a\\", false },
        { "[ab]", "a", false },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        if (glob_matches(cases[i].glob, text_of(cases[i].text)) != cases[i].matches)
            fail_msg("'%s' against '%s'", cases[i].glob, cases[i].text);
}

static void nul_does_not_end_the_text(UNUSED void **state)
{
    assert_false(glob_matches("read", TEXT("read\0more")));
    assert_true(glob_matches("read?more", TEXT("read\0more")));
}

static void many_stars_do_not_explode(UNUSED void **state)
{
    char text[8192];

    memset(text, 'a', sizeof(text));
    assert_false(glob_matches("*a*a*a*a*a*a*a*a*a*a*a*a*b", (struct text){ text, sizeof(text) }));
}

static void describes_globs(UNUSED void **state)
{
    assert_int_equal(glob_literal_count("read_*"), 5);
    assert_int_equal(glob_literal_count("?\\*\xc3\xa9"), 2);
    assert_true(glob_is_literal("a\\*"));
    assert_false(glob_is_literal("a?"));
    assert_true(glob_matches_everything("**"));
    assert_false(glob_matches_everything("*?"));
    assert_true(glob_is_well_formed("a\\\\"));
    assert_false(glob_is_well_formed("a\\"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(matches_whole_strings),
        cmocka_unit_test(nul_does_not_end_the_text),
        cmocka_unit_test(many_stars_do_not_explode),
        cmocka_unit_test(describes_globs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
