/* The official conformance suite and the schemas of real servers, read from the shared data. */
#include "unit.h"

#include <errno.h>
#include <glob.h>
#include <limits.h>

#include "base/file.h"
#include "schema/schema.h"

struct tally {
    size_t cases, failures;
};

static const char *data_directory(void)
{
    const char *directory = getenv("CALLGATE_DATA");
    return directory ? directory : "../shared/data";
}

static void find_or_skip(const char *pattern, glob_t *found)
{
    char path[PATH_MAX];

    snprintf(path, sizeof(path), "%s/%s", data_directory(), pattern);
    if (glob(path, 0, NULL, found) == 0)
        return;
    print_message("skipped: nothing matches %s; CALLGATE_DATA names the data directory\n", path);
    skip();
}

static const struct json_node *read_json(const char *path, struct buf *text, struct json_doc *doc)
{
    buf_clear(text);
    assert_int_equal(file_read(path, 4 * MIB, text), 0);
    const struct json_node *root = json_scan(doc, buf_text(text), JSON_DEFAULT_DEPTH, NULL);
    assert_non_null(root);
    return root;
}

static int load_remote(UNUSED void *context, const char *uri, struct buf *document)
{
    static const char *const places[][2] = {
        { "http://localhost:1234/", "remotes" },
        { "https://json-schema.org/", "meta" },
        { "http://json-schema.org/", "meta" },
    };
    char path[PATH_MAX];

    for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
        if (!text_starts_with(text_of(uri), text_of(places[i][0])))
            continue;
        snprintf(path, sizeof(path), "%s/json-schema-suite/%s/%s", data_directory(), places[i][1],
                 uri + strlen(places[i][0]));
        return file_read(path, MIB, document);
    }
    return -ENOENT;
}

static bool gets_its_verdict(const struct schema *schema, const struct json_node *test)
{
    AUTO(schema_validator_freep) struct schema_validator *validator = schema_validator_new();
    const struct schema_result *result =
        schema_validate(validator, schema, json_member(test, "data"), 0, SCHEMA_DEFAULT_STEPS);

    if (json_is(json_member(test, "valid"), JSON_KIND_TRUE))
        return result->valid;
    return !result->valid && strcmp(result->rule, "schema.budget") != 0 && result->reason.len > 0 &&
           result->mend.len > 0;
}

static void run_group(const char *path, const struct json_node *group,
                      const struct schema_options *options, struct tally *tally)
{
    AUTO(schema_freep) struct schema *schema = NULL;
    AUTO(buf_free) struct buf why = { 0 };
    const struct json_node *tests = json_member(group, "tests");

    schema_compile(json_source(json_member(group, "schema")), options, &schema, &why);
    JSON_EACH_ELEMENT(test, tests) {
        tally->cases++;
        if (schema && gets_its_verdict(schema, test))
            continue;
        tally->failures++;
        print_error("%s: %.*s: %.*s %s\n", path,
                    TEXT_ARGS(json_source(json_member(group, "description"))),
                    TEXT_ARGS(json_source(json_member(test, "description"))), buf_string(&why));
    }
}

static void run_suite(const char *pattern, enum schema_dialect dialect, bool no_jit)
{
    struct schema_options options = { .dialect = dialect, .load = load_remote, .no_jit = no_jit };
    struct tally tally = { 0 };
    glob_t files;

    find_or_skip(pattern, &files);
    for (size_t i = 0; i < files.gl_pathc; i++) {
        AUTO(json_doc_free) struct json_doc doc = { 0 };
        AUTO(buf_free) struct buf text = { 0 };
        const struct json_node *groups = read_json(files.gl_pathv[i], &text, &doc);
        JSON_EACH_ELEMENT(group, groups)
            run_group(files.gl_pathv[i], group, &options, &tally);
    }
    globfree(&files);
    print_message("%zu of %zu cases pass\n", tally.cases - tally.failures, tally.cases);
    assert_int_not_equal(tally.cases, 0);
    assert_int_equal(tally.failures, 0);
}

static void passes_2020_12(UNUSED void **state)
{
    run_suite("json-schema-suite/tests/draft2020-12/*.json", SCHEMA_2020_12, false);
}

static void passes_2019_09(UNUSED void **state)
{
    run_suite("json-schema-suite/tests/draft2019-09/*.json", SCHEMA_2019_09, false);
}

static void passes_draft_07(UNUSED void **state)
{
    run_suite("json-schema-suite/tests/draft7/*.json", SCHEMA_DRAFT_07, false);
}

static void patterns_pass_without_jit(UNUSED void **state)
{
    run_suite("json-schema-suite/tests/draft2020-12/*regex.json", SCHEMA_2020_12, true);
}

static size_t compile_if_present(const char *path, const struct json_node *source)
{
    AUTO(schema_freep) struct schema *schema = NULL;
    AUTO(buf_free) struct buf why = { 0 };

    if (source && schema_compile(json_source(source), NULL, &schema, &why) < 0)
        fail_msg("%s: %s", path, buf_string(&why));
    return source != NULL;
}

static void schemas_of_real_servers_compile(UNUSED void **state)
{
    size_t compiled = 0;
    glob_t files;

    find_or_skip("tools/*.json", &files);
    for (size_t i = 0; i < files.gl_pathc; i++) {
        AUTO(json_doc_free) struct json_doc doc = { 0 };
        AUTO(buf_free) struct buf text = { 0 };
        const struct json_node *reply = read_json(files.gl_pathv[i], &text, &doc);
        const struct json_node *tools = json_member(json_member(reply, "result"), "tools");
        JSON_EACH_ELEMENT(tool, tools)
            compiled += compile_if_present(files.gl_pathv[i], json_member(tool, "inputSchema")) +
                        compile_if_present(files.gl_pathv[i], json_member(tool, "outputSchema"));
    }
    print_message("%zu schemas compile\n", compiled);
    assert_true(compiled >= files.gl_pathc);
    globfree(&files);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(passes_2020_12),
        cmocka_unit_test(passes_2019_09),
        cmocka_unit_test(passes_draft_07),
        cmocka_unit_test(patterns_pass_without_jit),
        cmocka_unit_test(schemas_of_real_servers_compile),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
