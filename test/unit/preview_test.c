/* What test/e2e/test_preview.py cannot reach through the command, and the finer points of licences.
 */
#include "preview/licence.h"
#include "test/unit/policy_fixture.h"
#include "test/unit/preview_fixture.h"

static struct playground ground;

static int make_ground(UNUSED void **state)
{
    playground_make(&ground);
    return 0;
}

static int remove_ground(UNUSED void **state)
{
    playground_remove(&ground);
    return 0;
}

/* Returns the rule, or "". */
static const char *propose(const char *quoted, bool by_server, int store,
                           struct preview_outcome *outcome)
{
    AUTO(buf_free) struct buf json = { 0 };

    preview_propose(&(struct preview_request){ .rules = &preview_default_rules,
                                               .repository = ground.path,
                                               .proposal = json_from_quotes(&json, quoted),
                                               .store = store,
                                               .by_server = by_server },
                    outcome);
    return outcome->rule ?: "";
}

static void what_a_server_might_do_otherwise_is_refused(UNUSED void **state)
{
    static const char *const cases[][2] = {
        { "[{'op':'edit','path':'a','old':'two','new':'$&'}]", "preview.conflict" },
        { "[{'op':'edit','path':'dos','old':'x','new':'y'}]", "preview.conflict" },
        { "[{'op':'edit','path':'latin','old':'x','new':'y'}]", "preview.conflict" },
        { "[{'op':'write','path':'e\\u0301','content':''}]", "preview.conflict" },
        { "[{'op':'write','path':'~/x','content':''}]", "preview.malformed" },
        { "[{'op':'write','path':'a\\u00a0','content':''}]", "preview.malformed" },
        { "[{'op':'write','path':'twin','content':''}]", "preview.escape" },
    };
    AUTO(preview_outcome_free) struct preview_outcome outcome = { 0 };

    put_file(ground.repository, "dos", "x\r\n");
    put_file(ground.repository, "latin", "x\xe9\n");
    put_file(ground.repository, "\xc3\xa9", "");
    assert_int_equal(linkat(ground.repository, "LICENSE", ground.repository, "twin", 0), 0);
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        assert_string_equal(propose(cases[i][0], true, -1, &outcome), cases[i][1]);
        assert_string_equal(propose(cases[i][0], false, -1, &outcome), "");
    }
}

static void what_a_server_carries_out_cannot_be_applied(UNUSED void **state)
{
    AUTO(preview_outcome_free) struct preview_outcome proposed = { 0 }, applied = { 0 };
    AUTO(closep) int store = preview_open_store(ground.home);

    assert_string_equal(propose("[{'op':'delete','path':'a'}]", true, store, &proposed), "");
    preview_apply(&(struct preview_landing){ .store = store, .id = proposed.id }, &applied);
    assert_string_equal(applied.rule, "preview.unapproved");
}

static void a_verdict_lapses_when_its_directory_becomes_a_link(UNUSED void **state)
{
    AUTO(preview_outcome_free) struct preview_outcome outcome = { 0 };

    assert_string_equal(propose("[{'op':'write','path':'d/e/f','content':''}]", true, -1, &outcome),
                        "");
    put_file(ground.repository, "a", "unrelated");
    assert_true(preview_is_current(ground.path, buf_text(&outcome.changes)));
    assert_int_equal(renameat(ground.repository, "d", ground.repository, "moved"), 0);
    assert_int_equal(symlinkat("moved", ground.repository, "d"), 0);
    assert_false(preview_is_current(ground.path, buf_text(&outcome.changes)));
    assert_false(preview_is_current(ground.path, TEXT("")));
}

static void a_pipe_is_not_opened(UNUSED void **state)
{
    AUTO(preview_outcome_free) struct preview_outcome outcome = { 0 };

    assert_int_equal(mkfifoat(ground.repository, "d/pipe", 0600), 0);
    assert_string_equal(propose("[{'op':'delete','path':'d'}]", false, -1, &outcome),
                        "preview.conflict");
}

static void a_small_proposal_cannot_cause_endless_work(UNUSED void **state)
{
    AUTO(preview_outcome_free) struct preview_outcome outcome = { 0 };
    AUTO(buf_free) struct buf list = { 0 };

    buf_add_string(&list, "[{'op':'write','path':'big','content':'y");
    memset(buf_extend(&list, MIB), 'x', MIB);
    buf_add_string(&list, "'}");
    for (unsigned i = 0; i < 1000; i++)
        buf_add_string(&list, ",{'op':'edit','path':'big','old':'y','new':'y'}");
    buf_add_char(&list, ']');
    assert_string_equal(propose(list.ptr, false, -1, &outcome), "preview.size");
    assert_text_contains(buf_text(&outcome.diagnostics), "too much work");
}

static void licence_files_are_known_by_name(UNUSED void **state)
{
    static const char *const licences[] = {
        "LICENSE",     "a/licence", "License.txt",      "LICENSE-APACHE", "MIT-LICENSE",
        "COPYING.LIB", "NOTICE.md", "LICENSES/MIT.txt", "UNLICENSE",      "debian/copyright",
    };
    static const char *const others[] = {
        "license.c", "src/notice.py", "notice-board.md",
        "LICENSEE",  "licenses.go",   "license/main.c",
    };

    for (size_t i = 0; i < ARRAY_SIZE(licences); i++)
        assert_true(licence_is_file(licences[i]));
    for (size_t i = 0; i < ARRAY_SIZE(others); i++)
        assert_false(licence_is_file(others[i]));
}

static void a_header_is_the_opening_comments_that_give_notice(UNUSED void **state)
{
    static const char *const cases[][2] = {
        { "/* Copyright A */\n/* Parses. */\nint a;", "/* Copyright A */" },
        { "// Parses.\n\n// SPDX-License-Identifier: MIT\n// More.\n\n// Other.\n",
          "// SPDX-License-Identifier: MIT\n// More." },
        { "// Copyright A\n#include <a.h>\n", "// Copyright A" },
        { "#!/bin/sh\n# Licensed to A\necho", "# Licensed to A" },
        { UTF8_BOM "\"\"\"\xc2\xa9 A\n\"\"\"\n", "\"\"\"\xc2\xa9 A\n\"\"\"" },
        { "<?xml version='1.0'?>\n<!-- COPYRIGHT -->\n<a/>", "<!-- COPYRIGHT -->" },
        { "<?php /* @license MIT */", "/* @license MIT */" },
        { "-- copyright A\n\n-- b\n\n-- licence C", "-- copyright A\n\n-- b\n\n-- licence C" },
        { "/* Copyright, never closed", "/* Copyright, never closed" },
        { "#include <license.h>\n", "" },
        { "int a; /* Copyright A */", "" },
        { "", "" },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        assert_text(licence_header(text_of(cases[i][0])), cases[i][1]);
}

#define ON_GROUND(test) cmocka_unit_test_setup_teardown(test, make_ground, remove_ground)

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_GROUND(what_a_server_might_do_otherwise_is_refused),
        ON_GROUND(what_a_server_carries_out_cannot_be_applied),
        ON_GROUND(a_verdict_lapses_when_its_directory_becomes_a_link),
        ON_GROUND(a_pipe_is_not_opened),
        ON_GROUND(a_small_proposal_cannot_cause_endless_work),
        cmocka_unit_test(licence_files_are_known_by_name),
        cmocka_unit_test(a_header_is_the_opening_comments_that_give_notice),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
