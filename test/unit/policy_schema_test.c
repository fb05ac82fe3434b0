/* docs/policy.schema.json must say what the loader says. Run from the root of the repository. */
#include "test/unit/policy_fixture.h"

#include <glob.h>

#include "policy/argument_schema.h"
#include "policy/presets.h"

#define FILE_WITH(member) "{version: 1, " member "}"
#define SERVER_WITH(member) FILE_WITH("servers: [{name: a, " member "}]")
#define TOOL_WITH(member) SERVER_WITH("tools: {t: {" member "}}")
#define ARGUMENT_WITH(member) TOOL_WITH("arguments: {/a: {" member "}}")
#define SERVICE_WITH(member) FILE_WITH("decision_service: {" member "}")

static struct buf source, logged;
static struct json_doc document;
static struct schema *schema;

static int load_schema(UNUSED void **state)
{
    struct json_failure failure;

    return file_read("docs/policy.schema.json", MIB, &source) < 0 ||
           !json_scan(&document, buf_text(&source), JSON_DEFAULT_DEPTH, &failure) ||
           schema_compile(buf_text(&source), NULL, &schema, &logged) < 0;
}

/* NULL if the schema accepts it; valid until the next call. */
static const char *why_rejected(struct text yaml)
{
    AUTO(schema_validator_freep) struct schema_validator *validator = schema_validator_new();
    AUTO(arena_free) struct arena arena = { 0 };
    AUTO(json_doc_free) struct json_doc doc = { 0 };
    AUTO(buf_free) struct buf json = { 0 };
    struct json_failure failure;
    const struct tree *tree;

    assert_int_equal(tree_parse("example", yaml, &arena, &tree), 0);
    argument_add_json(&json, tree);
    const struct json_node *root = json_scan(&doc, buf_text(&json), JSON_DEFAULT_DEPTH, &failure);
    assert_non_null(root);
    const struct schema_result *result =
        schema_validate(validator, schema, root, 0, SCHEMA_DEFAULT_STEPS);
    buf_clear(&logged);
    buf_printf(&logged, "%.*s: %.*s", TEXT_ARGS(result->pointer), TEXT_ARGS(result->reason));
    return result->valid ? NULL : buf_string(&logged);
}

static void assert_accepted(struct text yaml)
{
    if (why_rejected(yaml))
        fail_msg("%s in\n%.*s", buf_string(&logged), TEXT_ARGS(yaml));
}

/* Returns how many there were. A block without `version` shows a part of a policy. */
static size_t accept_examples_in(const char *path)
{
    AUTO(buf_free) struct buf page = { 0 };
    const char *fence = "```yaml\n";
    size_t count = 0;

    assert_int_equal(file_read(path, MIB, &page), 0);
    for (const char *at = buf_string(&page); (at = strstr(at, fence)); at += strlen(fence)) {
        struct text example = { at + strlen(fence), strstr(at + 1, "\n```") - at - strlen(fence) };
        if (memmem(example.ptr, example.len, "version: 1", strlen("version: 1"))) {
            assert_accepted(example);
            count++;
        }
    }
    return count;
}

static void examples_in_the_docs_are_accepted(UNUSED void **state)
{
    AUTO(globfree) glob_t pages = { 0 };
    size_t count = 0;

    assert_int_equal(glob("{.,docs}/*.md", GLOB_BRACE, NULL, &pages), 0);
    for (size_t i = 0; i < pages.gl_pathc; i++)
        count += accept_examples_in(pages.gl_pathv[i]);
    assert_true(count >= 10);
}

/* A preset has the keys of an entry, with a description in place of the name. */
static void presets_are_accepted_as_entries(UNUSED void **state)
{
    for (const struct preset_source *preset = preset_sources; preset->name; preset++) {
        AUTO(buf_free) struct buf yaml = { 0 };
        AUTO(arena_free) struct arena arena = { 0 };
        const struct tree *tree;

        assert_int_equal(tree_parse(preset->name, text_of(preset->yaml), &arena, &tree), 0);
        buf_printf(&yaml, "{version: 1, presets: %s, servers: [{name: a", preset->name);
        for (const struct tree_item *item = tree->items; item; item = item->next) {
            if (strcmp(item->key->text, "description") == 0)
                continue;
            buf_printf(&yaml, ", %s: ", item->key->text);
            argument_add_json(&yaml, item->value);
        }
        buf_add_string(&yaml, "}]}");
        assert_accepted(buf_text(&yaml));
    }
}

static const char *complaint_of_loader(const char *yaml)
{
    AUTO(policy_freep)
    struct policy *policy = load_policy(yaml, NULL, (struct policy_options){ 0 }, &logged);

    if (policy)
        fail_msg("the loader accepts %s", yaml);
    return buf_string(&logged);
}

static void mistakes_are_rejected_by_both(UNUSED void **state)
{
    static const char *const mistakes[] = {
        "{mode: audit}",
        "{version: 2}",
        "[]",
        FILE_WITH("servers: []"),
        FILE_WITH("servers: [{mode: audit}]"),
        FILE_WITH("servers: {name: a}"),
        FILE_WITH("on_failure: shut"),
        FILE_WITH("presets: [basline]"),
        FILE_WITH("capture: hosts"),
        FILE_WITH("limits: {nesting: 2}"),
        FILE_WITH("limits: {message_size: 16MB}"),
        FILE_WITH("exceptions: [{rule: schema.type}]"),
        FILE_WITH("exceptions: [{rule: wire.json, until: 2400-01-31}]"),
        FILE_WITH("exceptions: [{rule: schema.type, until: tomorrow}]"),
        FILE_WITH("roles: {admin: {}}"),
        SERVICE_WITH("url: 'http://localhost/'"),
        SERVICE_WITH("url: localhost, on_failure: deny"),
        SERVER_WITH("match: {}"),
        SERVER_WITH("match: {exe: node}"),
        SERVER_WITH("match: {uid: root}"),
        SERVER_WITH("roots: [data]"),
        SERVER_WITH("roots: []"),
        SERVER_WITH("contracts: []"),
        SERVER_WITH("mask: [secret]"),
        SERVER_WITH("mask: {patterns: {'a b': c}}"),
        SERVER_WITH("results: {max_size: 10}"),
        SERVER_WITH("effects: {}"),
        SERVER_WITH("effects: {exec: [git]}"),
        SERVER_WITH("effects: {write: '/srv/*'}"),
        SERVER_WITH("effects: {connect: [example.com]}"),
        SERVER_WITH("preview: {repository: here}"),
        SERVER_WITH("preview: {mounts: [/opt/]}"),
        SERVER_WITH("preview: {environment: [HOME]}"),
        SERVER_WITH("preview: {checks: {protected: [/docs]}}"),
        SERVER_WITH("preview: {checks: {entitlements: {}}}"),
        SERVER_WITH("preview: {checks: {commands: [{run: make}]}}"),
        SERVER_WITH("preview: {limits: {files: 0}}"),
        SERVER_WITH("tools: [a]"),
        SERVER_WITH("tools: {a: yes}"),
        SERVER_WITH("tools: {'': deny}"),
        SERVER_WITH("tools: {'hint:readonly': deny}"),
        SERVER_WITH("tools: {'hint:writes': allow}"),
        SERVER_WITH("tools: {'hint:writes': {mode: audit}}"),
        SERVER_WITH("prompts: {'hint:writes': deny}"),
        TOOL_WITH("rate: 10"),
        TOOL_WITH("rate: 0/min"),
        TOOL_WITH("budget: {per: server}"),
        TOOL_WITH("hours: {from: '25:00'}"),
        TOOL_WITH("hours: []"),
        TOOL_WITH("approval: maybe"),
        TOOL_WITH("approval: {ttl: 10}"),
        TOOL_WITH("arguments: {path: {required: true}}"),
        ARGUMENT_WITH(""),
        ARGUMENT_WITH("required: yes"),
        ARGUMENT_WITH("within: [data]"),
        ARGUMENT_WITH("one_of: []"),
        ARGUMENT_WITH("range: {}"),
        ARGUMENT_WITH("length: {max: -1}"),
        ARGUMENT_WITH("deny_paths: [.env]"),
        ARGUMENT_WITH("url: {hosts: ['https://example.com']}"),
        ARGUMENT_WITH("handle: {ttl: 1h}"),
    };

    for (size_t i = 0; i < ARRAY_SIZE(mistakes); i++) {
        complaint_of_loader(mistakes[i]);
        if (!why_rejected(text_of(mistakes[i])))
            fail_msg("the schema accepts %s", mistakes[i]);
    }
}

static const struct json_node *definition_of(const char *name)
{
    return json_member(json_member(document.nodes, "definitions"), name);
}

static void assert_offers(const struct json_node *choices, struct text choice)
{
    for (const struct json_node *node = choices + 1; node < choices + choices->span;
         node += node->span)
        if (json_decodes_to(node, choice))
            return;
    fail_msg("the schema lacks '%.*s'", TEXT_ARGS(choice));
}

/* Told of a key or word that it does not know, the loader lists all that it does. */
static void assert_same_choices(const char *yaml, const struct json_node *choices)
{
    const char *list = strstr(complaint_of_loader(yaml), "(valid: ");
    size_t count = 0;

    assert_non_null(list);
    assert_non_null(choices);
    for (list += strlen("(valid"); *list != ')'; count++) {
        struct text choice = { list + 2, strcspn(list + 2, ",)") };
        assert_offers(choices, choice);
        list = choice.ptr + choice.len;
    }
    assert_int_equal(count, choices->count);
    assert_non_null(why_rejected(text_of(yaml)));
}

static void every_key_and_word_is_named(UNUSED void **state)
{
    static const struct {
        const char *definition;
        const char *yaml;
    } places[] = {
        { "limits", FILE_WITH("limits: {x: 1}") },
        { "exception", FILE_WITH("exceptions: [{x: 1}]") },
        { "holder", FILE_WITH("roles: {r: {x: 1}}") },
        { "remote", FILE_WITH("roles: {r: {remote: {x: 1}}}") },
        { "callers", FILE_WITH("callers: {x: 1}") },
        { "jwt", FILE_WITH("callers: {jwt: {x: 1}}") },
        { "http", FILE_WITH("http: {x: 1}") },
        { "header", FILE_WITH("http: {headers: {h: {x: 1}}}") },
        { "decision_service", SERVICE_WITH("x: 1") },
        { "server", SERVER_WITH("x: 1") },
        { "effects", SERVER_WITH("effects: {x: 1}") },
        { "repository", SERVER_WITH("preview: {x: 1}") },
        { "repository_checks", SERVER_WITH("preview: {checks: {x: 1}}") },
        { "repository_command", SERVER_WITH("preview: {checks: {commands: [{x: 1}]}}") },
        { "repository_limits", SERVER_WITH("preview: {limits: {x: 1}}") },
        { "selector", SERVER_WITH("match: {x: 1}") },
        { "process", FILE_WITH("roles: {r: {caller: {x: 1}}}") },
        { "target", SERVER_WITH("prompts: {p: {x: 1}}") },
        { "tool", TOOL_WITH("x: 1") },
        { "window", TOOL_WITH("hours: {x: 1}") },
        { "limit", TOOL_WITH("rate: {x: 1}") },
        { "preview_mapping", TOOL_WITH("preview: {x: 1}") },
        { "approval_terms", TOOL_WITH("approval: {x: 1}") },
        { "argument", ARGUMENT_WITH("x: 1") },
        { "range", ARGUMENT_WITH("range: {x: 1}") },
        { "length", ARGUMENT_WITH("length: {x: 1}") },
        { "deny_paths", ARGUMENT_WITH("deny_paths: {x: 1}") },
        { "url", ARGUMENT_WITH("url: {x: 1}") },
        { "handle", ARGUMENT_WITH("handle: {x: 1}") },
        { "mask", SERVER_WITH("mask: {x: 1}") },
        { "detector", SERVER_WITH("mask: [x]") },
        { "mask_style", SERVER_WITH("mask: {style: x}") },
        { "results", SERVER_WITH("results: {x: 1}") },
        { "result_action", SERVER_WITH("results: {sampling: x}") },
        { "action", TOOL_WITH("action: x") },
        { "mode", TOOL_WITH("mode: x") },
        { "on_violation", TOOL_WITH("on_violation: x") },
        { "unknown_arguments", TOOL_WITH("unknown_arguments: x") },
        { "on_drift", TOOL_WITH("on_drift: x") },
        { "on_poisoned", TOOL_WITH("on_poisoned: x") },
    };

    assert_same_choices(FILE_WITH("x: 1"), json_member(document.nodes, "properties"));
    for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
        const struct json_node *definition = definition_of(places[i].definition);
        const struct json_node *keys = json_member(definition, "properties");
        assert_same_choices(places[i].yaml, keys ? keys : json_member(definition, "enum"));
    }
}

static void every_rule_and_preset_is_named(UNUSED void **state)
{
    const struct json_node *rules = json_member(definition_of("rule"), "enum");
    const struct json_node *presets = json_member(definition_of("preset"), "enum");
    size_t count;

    for (count = 0; policy_rule_ids[count]; count++)
        assert_offers(rules, text_of(policy_rule_ids[count]));
    assert_int_equal(count, rules->count);
    for (count = 0; preset_sources[count].name; count++)
        assert_offers(presets, text_of(preset_sources[count].name));
    assert_int_equal(count, presets->count);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(examples_in_the_docs_are_accepted),
        cmocka_unit_test(presets_are_accepted_as_entries),
        cmocka_unit_test(mistakes_are_rejected_by_both),
        cmocka_unit_test(every_key_and_word_is_named),
        cmocka_unit_test(every_rule_and_preset_is_named),
    };

    return cmocka_run_group_tests(tests, load_schema, NULL);
}
