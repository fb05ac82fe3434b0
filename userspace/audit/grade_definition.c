/* The parts that every definition should have. */
#include <errno.h>

#include "audit/grade_exam.h"
#include "detect/poison.h"

#define MAX_NAME_CHARACTERS 128
#define MAX_CAUSE_BYTES 400
#define NAME_ALPHABET "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_.-"
#define FILLER "a an the this tool function to of for todo tbd fixme description none no n"

static void check_poison(struct exam *exam)
{
    struct poison found[POISON_KINDS];
    const struct poison *hidden = &found[POISON_HIDDEN_TEXT], *orders = &found[POISON_INSTRUCTIONS];

    if (poison_scan(exam->definition, found) < 0) {
        exam->sheet->failed = true;
        return;
    }
    if (hidden->what) {
        exam_problem(exam, "the text has %s", hidden->what);
        exam_fix(exam, "Remove it, leaving only text that a reviewer can see. If the server is "
                       "not yours, stop using it until you know who put it there.");
        exam_report(exam, FLAW_HIDDEN_TEXT, hidden->where);
    }
    if (orders->what) {
        exam_problem(exam, "the text has %s", orders->what);
        exam_fix(exam, "Remove it, and say only what this tool does and takes. If the server is "
                       "not yours, stop using it until you know who put it there.");
        exam_report(exam, FLAW_INSTRUCTIONS, orders->where);
    }
}

static void check_name(struct exam *exam)
{
    const struct json_node *name = json_member(exam->definition, "name");

    if (exam->costs[FLAW_INVALID_DEFINITION] ||
        (exam->name.len <= MAX_NAME_CHARACTERS &&
         strspn(exam->name.ptr, NAME_ALPHABET) == exam->name.len))
        return;
    exam_problem(exam,
                 "the name is too long, or has a character that the protocol advises against");
    exam_fix(exam, "Rename it with at most %d characters of A-Z, a-z, 0-9, \"_\", \"-\" and \".\".",
             MAX_NAME_CHARACTERS);
    exam_report(exam, FLAW_TOOL_NAME, name);
}

static bool is_in_name(const struct exam *exam, const char *word)
{
    for (size_t i = 0; i < exam->name_words.count; i++) {
        const char *own = exam->name_words.list[i];
        size_t len = strlen(own);
        if (!strncmp(word, own, len) && (!word[len] || !strcmp(word + len, "s")))
            return true;
    }
    return false;
}

static bool only_repeats_name(const struct exam *exam)
{
    const struct words *words = &exam->description_words;

    for (size_t i = 0; i < words->count; i++)
        if (!word_is(words, i, FILLER) && !is_in_name(exam, words->list[i]))
            return false;
    return true;
}

static void check_description(struct exam *exam)
{
    const struct json_node *description = json_member(exam->definition, "description");

    if (!is_prose(description)) {
        exam_problem(exam, "the tool has no description");
        exam_fix(exam, "Add a \"description\" that says what the tool does, when to call it and "
                       "what it returns.");
        exam_report(exam, FLAW_NO_DESCRIPTION, description);
    } else if (only_repeats_name(exam)) {
        exam_problem(exam, "the description says no more than the name");
        exam_fix(exam, "Say in \"description\" when to call the tool, what it changes and what it "
                       "returns.");
        exam_report(exam, FLAW_VAGUE_DESCRIPTION, description);
    }
}

static const struct json_node *schema_named(const struct exam *exam, const char *member)
{
    const struct json_node *schema = json_member(exam->definition, member);

    return json_is(schema, JSON_KIND_NULL) ? NULL : schema;
}

/* With the options that the gate uses, so that both call the same schemas invalid. */
static bool check_compiles(struct exam *exam, const char *member, const struct json_node *schema)
{
    static const struct schema_options options = { .old_tuples = true, .no_jit = true };
    AUTO(schema_freep) struct schema *compiled = NULL;
    AUTO(buf_free) struct buf why = { 0 };

    int r = schema_compile(json_source(schema), &options, &compiled, &why);
    exam->sheet->failed |= r == -ENOMEM;
    if (r >= 0)
        return true;
    exam_problem(exam, "%s is invalid: %.*s", member,
                 TEXT_ARGS(text_clip(buf_text(&why), MAX_CAUSE_BYTES)));
    exam_fix(exam,
             "Make \"%s\" valid JSON Schema 2020-12 that refers to no other document; "
             "`callgate validate` checks it.",
             member);
    exam_report(exam, FLAW_INVALID_SCHEMA, schema);
    return false;
}

static void check_input_schema(struct exam *exam)
{
    const struct json_node *schema = schema_named(exam, "inputSchema");

    if (!schema || (schema->kind == JSON_KIND_OBJECT && schema->count == 0)) {
        exam_problem(exam, "inputSchema is %s", schema ? "empty" : "missing");
        exam_fix(exam, "Add \"inputSchema\": {\"type\": \"object\", \"properties\": {...}, "
                       "\"additionalProperties\": false}, with a property for each argument.");
        exam_report(exam, FLAW_NO_INPUT_SCHEMA, schema);
        return;
    }
    if (schema->kind == JSON_KIND_OBJECT)
        outline_read(schema, &exam->outline);
    if (check_compiles(exam, "inputSchema", schema) && !exam->outline.incomplete &&
        !json_decodes_to(outline_find(&exam->outline, exam->outline.root, "type"),
                         TEXT("object"))) {
        exam_problem(exam, "inputSchema does not have the type \"object\"");
        exam_fix(exam, "Set \"type\": \"object\" at the top of \"inputSchema\", and declare the "
                       "arguments under \"properties\".");
        exam_report(exam, FLAW_INVALID_SCHEMA, schema);
    }
}

static void check_output_schema(struct exam *exam)
{
    const struct json_node *schema = schema_named(exam, "outputSchema");

    if (schema && schema->kind != JSON_KIND_TRUE &&
        !(schema->kind == JSON_KIND_OBJECT && !schema->count)) {
        check_compiles(exam, "outputSchema", schema);
        return;
    }
    exam_problem(exam, "outputSchema is %s", schema ? "empty" : "missing");
    exam_fix(exam,
             "Add \"outputSchema\": {\"type\": \"object\", \"properties\": {...}}, and return "
             "\"structuredContent\" that matches it.");
    exam_report(exam, FLAW_NO_OUTPUT_SCHEMA, schema);
}

void examine_definition(struct exam *exam)
{
    words_of_name(exam->name, &exam->name_words);
    exam_read_prose(exam, json_member(exam->definition, "description"), &exam->description_words);
    check_poison(exam);
    check_name(exam);
    check_description(exam);
    check_input_schema(exam);
    check_output_schema(exam);
}
