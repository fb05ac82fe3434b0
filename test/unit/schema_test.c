/* What the conformance suite leaves out: contract rules, wording, patterns and hostile input.
 * JSON is written here with ' for ". */
#include "unit.h"

#include <errno.h>

#include "schema/schema.h"

#define CONTRACT (SCHEMA_REFUSE_INVENTED | SCHEMA_DEFAULTS_SATISFY_REQUIRED)
#define STRIP (CONTRACT | SCHEMA_COLLECT_UNKNOWN)
#define FEW_STEPS 200000

/* `outcome` is "valid", then the pointer of each unknown member; or a keyword and a pointer. */
struct example {
    const char *schema, *instance, *outcome;
};

static struct schema_validator *validator;
static struct schema *schema;
static struct json_doc doc;
static struct buf schema_text, instance_text, why, outcome, big;

static struct text requote(struct buf *out, const char *text)
{
    buf_clear(out);
    buf_add_string(out, text);
    for (char *quote = out->ptr; (quote = strchr(quote, '\''));)
        *quote = '"';
    return buf_text(out);
}

static int compile_with(const char *source, struct schema_options options)
{
    schema_free(MOVE(schema));
    buf_clear(&why);
    return schema_compile(requote(&schema_text, source), &options, &schema, &why);
}

static void compile(const char *source)
{
    if (compile_with(source, (struct schema_options){ 0 }) < 0)
        fail_msg("%.200s: %s", source, why.ptr);
}

static void assert_rejected(const char *source, const char *explanation)
{
    assert_int_equal(compile_with(source, (struct schema_options){ 0 }), -EINVAL);
    assert_text_contains(buf_text(&why), explanation);
}

static const struct schema_result *validate(const char *instance, unsigned flags, uint64_t steps)
{
    const struct json_node *root =
        json_scan(&doc, requote(&instance_text, instance), JSON_MAX_DEPTH, NULL);

    assert_non_null(root);
    return schema_validate(validator, schema, root, flags, steps);
}

static struct text outcome_of(const char *instance, unsigned flags, uint64_t steps)
{
    const struct schema_result *result = validate(instance, flags, steps);

    buf_clear(&outcome);
    buf_add_string(&outcome, result->valid ? "valid" : result->rule + strlen("schema."));
    if (result->pointer.len)
        buf_printf(&outcome, " %.*s", TEXT_ARGS(result->pointer));
    for (size_t i = 0; i < result->unknown_count; i++) {
        buf_add_char(&outcome, ' ');
        json_add_pointer(&outcome, doc.nodes, result->unknown[i]);
    }
    return buf_text(&outcome);
}

/* An example without a schema uses that of the one before. */
static void run_examples(const struct example *examples, size_t count, unsigned flags)
{
    for (const struct example *example = examples; example < examples + count; example++) {
        if (example->schema)
            compile(example->schema);
        if (!text_is(outcome_of(example->instance, flags, FEW_STEPS), example->outcome))
            fail_msg("%s with %s: got \"%s\", expected \"%s\"", schema_text.ptr, example->instance,
                     outcome.ptr, example->outcome);
    }
}

/* Builds a long text: `piece` `count` times, with its index for '@' and the next index for '^'. */
static const char *build(const char *head, const char *piece, size_t count, const char *tail)
{
    buf_clear(&big);
    buf_add_string(&big, head);
    for (size_t i = 0; i < count; i++) {
        for (const char *at = piece; *at; at++) {
            if (*at == '@' || *at == '^')
                buf_add_uint(&big, i + (*at == '^'));
            else
                buf_add_char(&big, *at);
        }
    }
    buf_add_string(&big, tail);
    return big.ptr;
}

static void invented_members_are_refused(UNUSED void **state)
{
    static const struct example examples[] = {
        { "{'properties':{'a':{}}}", "{'\\u0061':{'free':1}}", "valid" },
        { NULL, "{'a':1,'A':2}", "unknown_argument /A" },
        { "{'properties':{'a':{'items':{'properties':{'b':{}}}}}}", "{'a':[{'b':1},{'c':1}]}",
          "unknown_argument /a/1/c" },
        { "{'properties':{'a':{'properties':{}}}}", "{'a':{'b':1}}", "valid" },
        { "{'additionalProperties':{'properties':{'b':{}}}}", "{'x':{'c':1}}",
          "unknown_argument /x/c" },
        { "{'properties':{'a':{}},'patternProperties':{'^x':{}}}", "{'b':1}", "valid" },
        { "{'properties':{'a':{}},'allOf':[{'unevaluatedProperties':true}]}", "{'b':1}", "valid" },
        { "{'properties':{'a':{}},'additionalProperties':false}", "{'b':1}",
          "additionalProperties /b" },
        { "{'$ref':'#/$defs/a','properties':{'b':{}},'$defs':{'a':{'properties':{'a':{}}}}}",
          "{'a':1,'b':1}", "valid" },
        { "{'properties':{'a':{}},'dependentSchemas':{'a':{'properties':{'b':{}}}}}",
          "{'a':1,'b':1}", "valid" },
        { NULL, "{'b':1}", "unknown_argument /b" },
    };
    run_examples(examples, ARRAY_SIZE(examples), CONTRACT);
}

static void only_passing_subschemas_declare(UNUSED void **state)
{
    static const struct example examples[] = {
        { "{'anyOf':[{'properties':{'a':{}}},{'properties':{'b':{'type':'null'}}}]}",
          "{'a':1,'b':null}", "valid" },
        { NULL, "{'a':1,'b':1}", "unknown_argument /b" },
        { "{'oneOf':[{'properties':{'a':{}}},{'required':['z'],'additionalProperties':true}]}",
          "{'b':1}", "unknown_argument /b" },
        { "{'properties':{'a':{}},'not':{'not':{'properties':{'b':{}}}}}", "{'b':1}",
          "unknown_argument /b" },
        { "{'if':{'properties':{'a':{'const':1}}},'then':{'properties':{'b':{}}},'else':{'"
          "properties':{'c':{}}}}",
          "{'a':1,'b':1}", "valid" },
        { NULL, "{'a':1,'c':1}", "unknown_argument /c" },
        { NULL, "{'a':2,'c':1}", "unknown_argument /a" },
        { "{'anyOf':[{'properties':{'o':{'properties':{'a':{}}}}},{'properties':{'o':{'properties':"
          "{'b':{}}},'n':{'type':'null'}}},{'properties':{'n':{}}}]}",
          "{'o':{'a':1,'b':1}}", "valid" },
        { NULL, "{'o':{'a':1,'b':1},'n':1}", "unknown_argument /o/b" },
    };
    run_examples(examples, ARRAY_SIZE(examples), CONTRACT);
}

static void a_bare_top_level_takes_no_arguments(UNUSED void **state)
{
    static const char *const bare[] = { "true", "{}", "{'type':'object','properties':{}}" };

    for (size_t i = 0; i < ARRAY_SIZE(bare); i++) {
        compile(bare[i]);
        assert_true(validate("{}", CONTRACT, FEW_STEPS)->valid);
        assert_true(validate("{'a':1}", 0, FEW_STEPS)->valid);
        assert_true(validate("{'a':1}", CONTRACT, FEW_STEPS)->takes_no_arguments);
    }
    compile("{'properties':{'b':{}}}");
    assert_false(validate("{'a':1}", CONTRACT, FEW_STEPS)->takes_no_arguments);
}

static void defaults_excuse_required_properties(UNUSED void **state)
{
    static const struct example examples[] = {
        { "{'properties':{'a':{'default':null},'b':{}},'required':['a','b']}", "{'b':1}", "valid" },
        { NULL, "{'a':1}", "required /b" },
        { "{'properties':{'a':{'$ref':'#/$defs/"
          "a'}},'required':['a'],'$defs':{'a':{'allOf':[{'default':1}]}}}",
          "{}", "valid" },
        { "{'allOf':[{'required':['a']},{'properties':{'a':{'default':1}}}]}", "{}", "valid" },
        { "{'$schema':'http://json-schema.org/draft-07/schema#','properties':{'a':{'$ref':'#/"
          "definitions/a','default':1}},'required':['a'],'definitions':{'a':{}}}",
          "{}", "valid" },
        { "{'properties':{'a':{'default':1},'o':{'required':['a']}}}", "{'o':{}}",
          "required /o/a" },
        /* An absent property must not start to count as present. */
        { "{'properties':{'a':{'default':1}},'not':{'required':['a']}}", "{}", "valid" },
        { "{'properties':{'a':{'default':1}},'if':{'required':['a']},'then':false}", "{}",
          "valid" },
        { "{'properties':{'a':{'default':1},'b':{}},'oneOf':[{'required':['a']},{'required':['b']}]"
          "}",
          "{'b':1}", "valid" },
        { NULL, "{}", "valid" },
        { NULL, "{'a':1,'b':1}", "oneOf" },
    };

    run_examples(examples, ARRAY_SIZE(examples), CONTRACT);
    compile(examples[0].schema);
    assert_text(outcome_of("{'b':1}", 0, FEW_STEPS), "required /a");
}

static void unknown_members_are_collected(UNUSED void **state)
{
    static const struct example examples[] = {
        { "{'properties':{'o':{'properties':{'a':{'type':'null'}},'additionalProperties':false}}}",
          "{'x':{'y':1},'o':{'b':1,'a':null},'z':1}", "valid /x /o/b /z" },
        { NULL, "{'x':1,'o':{'a':1}}", "type /o/a" },
        { NULL, "{'o':{}}", "valid" },
        { "{'allOf':[{'additionalProperties':false},{'unevaluatedProperties':false}]}", "{'a':1}",
          "valid /a" },
        { "{'additionalProperties':{'type':'null'}}", "{'a':1}", "type /a" },
        { "{'oneOf':[{'properties':{'a':{}},'additionalProperties':false},{'properties':{'b':{},'c'"
          ":{}},'additionalProperties':false}]}",
          "{'b':1}", "valid" },
        { NULL, "{'a':1,'b':1,'c':1,'x':1}", "valid /a /x" },
        { "{'additionalProperties':true,'not':{'additionalProperties':false}}", "{'a':1}",
          "valid" },
        /* What remains must itself be valid. */
        { "{'properties':{'a':{}},'minProperties':1}", "{'x':1}", "minProperties" },
        { "{'properties':{'l':{'uniqueItems':true,'items':{'properties':{'a':{}}}}}}",
          "{'l':[{'a':1,'x':1},{'a':1,'x':2}]}", "uniqueItems /l" },
    };
    run_examples(examples, ARRAY_SIZE(examples), STRIP);
}

static void the_intended_branch_is_blamed(UNUSED void **state)
{
    static const struct example examples[] = {
        { "{'anyOf':[{'type':'null'},{'type':'object','properties':{'n':{'type':'integer'}}}]}",
          "{'n':'x'}", "type /n" },
        { NULL, "7", "anyOf" },
        { "{'anyOf':[{'type':'null'},{'enum':['a','b']}]}", "'c'", "enum" },
        { "{'oneOf':[{'$ref':'#/$defs/circle'},{'$ref':'#/$defs/box'}],'$defs':{"
          "'circle':{'properties':{'kind':{'const':'circle'},'radius':{}},'required':['kind','"
          "radius']},"
          "'box':{'properties':{'kind':{'const':'box'},'size':{}},'required':['kind','size']}}}",
          "{'kind':'box','radius':1}", "required /size" },
        { NULL, "{'radius':1}", "required /kind" },
        { NULL, "{'kind':'cone'}", "oneOf" },
    };
    run_examples(examples, ARRAY_SIZE(examples), CONTRACT);
}

static void refusals_say_how_to_mend(UNUSED void **state)
{
    static const char *const rows[][4] = {
        /* schema, instance, reason, mend */
        { "{'type':'number'}", "'SECRET'", "expected number, got string",
          "send a value of type number, without quotes" },
        { "{'anyOf':[{'type':'string'},{'type':'null'}]}", "1",
          "expected string or null, got number", "send a value of type string or null" },
        { "{'enum':['asc',2.0,'asc']}", "'SECRET'", "expected one of 'asc', 2",
          "send one of 'asc', 2" },
        { "{'exclusiveMaximum':10}", "12345", "must be less than 10",
          "send a number that is less than 10" },
        { "{'maxLength':1}", "'SECRET'", "expected at most 1 character, got 6",
          "send at most 1 character" },
        { "{'pattern':'^x'}", "'SECRET'", "does not match the pattern",
          "send a string that matches '^x'" },
        { "{'uniqueItems':true}", "['SECRET',1,'SECRET']",
          "the item at index 2 repeats an earlier one", "send each item only once" },
        { "{'properties':{'path':{},'head':{}}}", "{'haed':'SECRET'}",
          "'haed' is not a declared property; did you mean 'head'?",
          "remove it or rename it to 'head'; the declared names are 'path', 'head'" },
        { "{'properties':{'path':{'type':'string'}},'required':['path']}", "{'paths':'SECRET'}",
          "missing required property 'path'", "add 'path' in place of 'paths': string" },
        { "{'dependentRequired':{'a':['b']}}", "{'a':1}",
          "missing required property 'b', which must accompany 'a'", "add 'b', or remove 'a'" },
        { "{'contains':{'type':'integer','minimum':5}}", "[1]",
          "expected at least 1 matching item, got 0",
          "send at least 1 matching item: integer, minimum 5" },
        { "{'anyOf':[{'required':['id']},{'required':['by'],'properties':{'by':{'const':'me'}}}]}",
          "{}", "fits none of the permitted forms",
          "send one of these: object with 'id'; or object with 'by': 'me'" },
    };

    for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
        compile(rows[i][0]);
        const struct schema_result *result = validate(rows[i][1], CONTRACT, FEW_STEPS);
        assert_text(result->reason, requote(&big, rows[i][2]).ptr);
        assert_text(result->mend, requote(&big, rows[i][3]).ptr);
    }
}

static void refusals_are_bounded(UNUSED void **state)
{
    compile(build("{'enum':[", "'choice @',", 5000, "0]}"));
    const struct schema_result *result = validate("1", CONTRACT, FEW_STEPS);
    assert_in_range(result->mend.len, 100, 600);
    assert_text_contains(result->mend, " more");

    compile(build("{'properties':{", "'name@':{},", 5000, "'a':{}}}"));
    result = validate(build("{'", "\\u0001", 5000, "':1}"), CONTRACT, FEW_STEPS);
    assert_in_range(result->reason.len, 100, 600);
    assert_in_range(result->mend.len, 100, 600);
    assert_in_range(result->pointer.len, 100, 4096);
}

static void patterns_follow_ecma_262(UNUSED void **state)
{
    static const char *const rows[][3] = {
        /* pattern, a match, a miss */
        { "^a$", "'a'", "'a\\n'" },
        { "^.$", "'\\ud83c'", "'\\u2028'" },
        { "^[^]$", "'\\n'", "''" },
        { "^a[]?$", "'a'", "'ab'" },
        { "^(a|b[])$", "'a'", "'b'" },
        { "^[^\\\\S\\\\n]$", "'\\ufeff'", "'\\u0085'" },
        { "^[\\\\w-.]+$", "'a-.'", "'/'" },
        { "^[[:alpha:]]$", "':]'", "'b'" },
        { "^\\\\v\\\\0\\\\x41\\\\_$", "'\\u000b\\u0000A_'", "'\\n\\u0000A_'" },
        { "^\\\\ud83c\\\\udf3f\\\\u{1F33F}$", "'🌿🌿'", "'🌿'" },
        { "^a{,2}b{2,}?$", "'a{,2}bb'", "'abb'" },
        { "^(?<x>a)?\\\\k<x>\\\\1b$", "'b'", "'ab'" },
        { "(?<!é)\\\\bx", "'à x'", "'éx'" },
        { "^\\\\p{Script=Greek}\\\\P{gc=Lu}\\\\p{Assigned}$", "'αaa'", "'αAa'" },
    };
    AUTO(buf_free) struct buf source = { 0 };

    for (size_t i = 0; i < 2 * ARRAY_SIZE(rows); i++) {
        buf_clear(&source);
        buf_printf(&source, "{'pattern':'%s'}", rows[i / 2][0]);
        assert_int_equal(compile_with(source.ptr, (struct schema_options){ .no_jit = i % 2 }), 0);
        assert_text(outcome_of(rows[i / 2][1], 0, FEW_STEPS), "valid");
        assert_text(outcome_of(rows[i / 2][2], 0, FEW_STEPS), "pattern");
    }
}

static void bad_schemas_fail_with_a_reason(UNUSED void **state)
{
    static const char *const rows[][2] = {
        { "{'type':", "not JSON" },
        { "[]", "expected a schema, got array" },
        { "{'properties':{'a':{'type':'text'}}}", "#/properties/a/type: expected object, array" },
        { "{'minLength':-1}", "non-negative integer" },
        { "{'multipleOf':0}", "positive number" },
        { "{'required':true}", "expected array, got boolean" },
        { "{'anyOf':[]}", "at least one" },
        { "{'items':[{}]}", "prefixItems" },
        { "{'$schema':'http://json-schema.org/draft-04/schema#'}", "unsupported dialect" },
        { "{'$ref':'#/$defs/missing'}", "cannot resolve" },
        { "{'$ref':'https://example.com/other.json'}", "none is fetched" },
        { "{'$defs':{'a':{'$anchor':'x'},'b':{'$anchor':'x','type':'null'}}}", "same identifier" },
        { "{'$ref':'#'}", "loop" },
        { "{'$defs':{'a':{'not':{'$ref':'#'}}},'anyOf':[{'$ref':'#/$defs/a'}]}", "loop" },
        { "{'pattern':'('}", "cannot use the pattern" },
        { "{'pattern':'[a'}", "ends too soon" },
        { "{'pattern':'a++'}", "nothing to repeat" },
        { "{'pattern':'(*ACCEPT)'}", "nothing to repeat" },
        { "{'pattern':'(?R)'}", "kind of group" },
        { "{'pattern':'\\\\Aa'}", "escape" },
    };

    for (size_t i = 0; i < ARRAY_SIZE(rows); i++)
        assert_rejected(rows[i][0], rows[i][1]);
    assert_rejected(build("", "{'not':", 10000, ""), "nested too deeply");
    assert_rejected(
        build("{'$ref':'#/$defs/0','$defs':{", "'@':{'$ref':'#/$defs/^'},", 20000, "'20000':{}}}"),
        "chain");
}

static void runaway_evaluation_ends(UNUSED void **state)
{
    const char *doubling = "'@':{'allOf':[{'$ref':'#/$defs/^'},{'$ref':'#/$defs/^'}]},";

    compile(build("{'$ref':'#/$defs/0','$defs':{", doubling, 60, "'60':{}}}"));
    assert_text(outcome_of("1", 0, FEW_STEPS), "budget");
    /* Running out inside `not` must not pass for a mismatch. */
    compile(build("{'not':{'$ref':'#/$defs/0'},'$defs':{", doubling, 60, "'60':{}}}"));
    assert_text(outcome_of("1", 0, FEW_STEPS), "budget");
    compile(build("{'required':['a'],'$ref':'#/$defs/0','$defs':{", doubling, 60, "'60':{}}}"));
    assert_text(outcome_of("{}", CONTRACT, FEW_STEPS), "budget");
    compile("{'$dynamicAnchor':'self','$dynamicRef':'#self'}");
    assert_text_contains(validate("1", 0, SCHEMA_DEFAULT_STEPS)->reason, "depth");
}

static void runaway_patterns_end(UNUSED void **state)
{
    static const char *const sources[] = {
        "{'pattern':'^(a+)+$'}",
        "{'pattern':'a*[bc]'}",
        "{'pattern':'(?=a*$)a'}",
        "{'not':{'pattern':'^(a|aa)*$'}}",
        "{'pattern':'^(a*)(a*)\\\\1\\\\2$'}",
    };

    for (size_t i = 0; i < 2 * ARRAY_SIZE(sources); i++) {
        assert_int_equal(compile_with(sources[i / 2], (struct schema_options){ .no_jit = i % 2 }),
                         0);
        assert_text(outcome_of(build("'", "a", 200000, "!'"), 0, FEW_STEPS), "budget");
    }
}

static void large_instances_take_linear_work(UNUSED void **state)
{
    const size_t count = 50000, steps = 40 * count;

    compile("{'uniqueItems':true}");
    assert_text(outcome_of(build("[", "{'a':@},", count, "0]"), 0, steps), "valid");
    assert_text(outcome_of(build("[", "@,", count, "7.0e1]"), 0, steps), "uniqueItems");
    compile(build("{'items':{'enum':[", "'v@',", count, "0]}}"));
    assert_text(outcome_of(build("[", "'v@',", count, "0]"), 0, steps), "valid");
    compile(build("{'properties':{", "'p@':{},", count, "'a':{}}}"));
    assert_text(outcome_of(build("{", "'p@':1,", count, "'b':1}"), STRIP, steps), "valid /b");
    compile("{'pattern':'^(?:[a-z]{4}|-)*$'}");
    assert_text(outcome_of(build("'", "abcd", count, "'"), 0, steps), "valid");
}

/* Wherever the steps run out, the answer is a refusal and never the wrong verdict. */
static void every_budget_gives_the_verdict_or_refuses(UNUSED void **state)
{
    const char *instance = "{'l':[1,'ab',{'x':1}],'n':{'k':2,'y':1},'z':1}";
    uint64_t steps = 0;

    compile(
        "{'properties':{'l':{'uniqueItems':true,'contains':{'pattern':'b'},'unevaluatedItems':{}},"
        "'n':{'oneOf':[{'type':'null'},{'properties':{'k':{'multipleOf':2}},'unevaluatedProperties'"
        ":false}]},"
        "'d':{'default':1}},'required':['d'],'not':{'required':['q']}}");
    while (text_is(outcome_of(instance, STRIP, steps), "budget"))
        steps++;
    assert_text(buf_text(&outcome), "valid /n/y /z");
    assert_in_range(steps, 20, 1000);
}

static int set_up(UNUSED void **state)
{
    validator = schema_validator_new();
    return validator ? 0 : -1;
}

static int tear_down(UNUSED void **state)
{
    struct buf *buffers[] = { &schema_text, &instance_text, &why, &outcome, &big };

    for (size_t i = 0; i < ARRAY_SIZE(buffers); i++)
        buf_free(buffers[i]);
    schema_validator_free(validator);
    schema_free(schema);
    json_doc_free(&doc);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(invented_members_are_refused),
        cmocka_unit_test(only_passing_subschemas_declare),
        cmocka_unit_test(a_bare_top_level_takes_no_arguments),
        cmocka_unit_test(defaults_excuse_required_properties),
        cmocka_unit_test(unknown_members_are_collected),
        cmocka_unit_test(the_intended_branch_is_blamed),
        cmocka_unit_test(refusals_say_how_to_mend),
        cmocka_unit_test(refusals_are_bounded),
        cmocka_unit_test(patterns_follow_ecma_262),
        cmocka_unit_test(bad_schemas_fail_with_a_reason),
        cmocka_unit_test(runaway_evaluation_ends),
        cmocka_unit_test(runaway_patterns_end),
        cmocka_unit_test(large_instances_take_linear_work),
        cmocka_unit_test(every_budget_gives_the_verdict_or_refuses),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
