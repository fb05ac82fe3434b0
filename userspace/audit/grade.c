#include "audit/grade.h"

#include <errno.h>

#include "audit/grade_exam.h"
#include "mcp/envelope.h"

#define MAX_TOOLS 10000
#define MAX_DEFINITIONS_BYTES (64 * MIB)
#define MAX_VERSION_BYTES 40
#define OLDEST_GOOD_VERSION "2025-06-18"

static const struct {
    char letter;
    unsigned floor;
} letters[] = { { 'A', 90 }, { 'B', 80 }, { 'C', 70 }, { 'D', 60 }, { 'F', 0 } };

char grade_letter(unsigned score)
{
    size_t i = 0;

    while (score < letters[i].floor)
        i++;
    return letters[i].letter;
}

int grade_floor(char letter)
{
    for (size_t i = 0; i < ARRAY_SIZE(letters); i++)
        if (letters[i].letter == letter)
            return (int)letters[i].floor;
    return -1;
}

void grade_free(struct grade *grade)
{
    free(grade->findings);
    arena_free(&grade->memory);
    *grade = (struct grade){ 0 };
}

static unsigned deduct(unsigned score, const struct exam *exam)
{
    for (size_t flaw = 0; flaw < FLAW_COUNT; flaw++)
        score -= MIN(score, exam->costs[flaw]);
    return score;
}

/* The best that a server with this tool can get, so that good tools do not dilute a grave flaw. */
static unsigned ceiling_for(const struct exam *exam)
{
    unsigned ceiling = FULL_SCORE;

    for (enum flaw flaw = 0; flaw < FLAW_COUNT; flaw++) {
        if (exam->costs[flaw] && flaw_is_poison(flaw))
            return 0;
        if (exam->costs[flaw] && finding_kinds[flaw].severity == SEVERITY_ERROR)
            ceiling = grade_floor('B') - 1;
    }
    return ceiling;
}

/* A tool without a usable name is called by its position, as "#3". */
static void take_name(struct exam *exam, size_t position, struct table *names)
{
    AUTO(buf_free) struct buf scratch = { 0 };
    const struct json_node *node = json_member(exam->definition, "name");
    struct text name = json_is(node, JSON_KIND_STRING) ? json_decode(node, &scratch) : TEXT("");
    bool is_usable = name.len && name.len <= MCP_MAX_NAME;
    struct sheet *sheet = exam->sheet;

    if (!is_usable) {
        buf_clear(&scratch);
        buf_printf(&scratch, "#%zu", position);
        name = buf_text(&scratch);
    }
    exam->name = (struct text){ arena_copy(&sheet->grade.memory, name), name.len };
    sheet->failed |= scratch.failed || !exam->name.ptr;
    if (!is_usable) {
        exam_problem(exam, "definition %zu is not an object with a name of 1 to %d bytes", position,
                     MCP_MAX_NAME);
        exam_fix(exam, "Make it an object with a \"name\", a \"description\" and an "
                       "\"inputSchema\".");
        exam_report(exam, FLAW_INVALID_DEFINITION, node);
    } else if (table_get(names, name)) {
        exam_problem(exam, "an earlier tool has the same name");
        exam_fix(exam, "Give each tool a \"name\" of its own, or list this one once.");
        exam_report(exam, FLAW_DUPLICATE_NAME, node);
    } else {
        sheet->failed |= table_put(names, name, sheet) < 0;
    }
}

static void examine_tool(struct exam *exam)
{
    examine_definition(exam);
    examine_effects(exam);
    examine_reach(exam);
    examine_paging(exam);
    examine_parameters(exam);
    exam->sheet->failed |= exam->outline.failed;
    if (!exam->outline.incomplete || exam->costs[FLAW_INVALID_SCHEMA])
        return;
    exam_problem(exam, "inputSchema has too many parameters, or references that loop or multiply");
    exam_fix(exam, "Flatten \"$ref\", \"allOf\", \"anyOf\" and \"oneOf\", or split the tool into "
                   "several.");
    exam_report(exam, FLAW_COMPLEX_SCHEMA, exam->outline.root);
}

/* Versions are dates, so they sort as text. */
static bool is_old(struct text version)
{
    struct text oldest = TEXT(OLDEST_GOOD_VERSION);

    return version.len && memcmp(version.ptr, oldest.ptr, MIN(version.len, oldest.len)) < 0;
}

static void examine_server(struct exam *exam, const struct json_node *tools, struct text version)
{
    if (is_old(version)) {
        exam_problem(exam, "the server speaks MCP %.*s",
                     TEXT_ARGS(text_clip(version, MAX_VERSION_BYTES)));
        exam_fix(exam,
                 "Upgrade its SDK to one that speaks " OLDEST_GOOD_VERSION " or later. If the "
                 "version was seen in traffic, the client may be what holds it back.");
        exam_report(exam, FLAW_OLD_PROTOCOL, NULL);
    }
    if (tools->count == 0) {
        exam_problem(exam, "the list of tools is empty");
        exam_fix(exam, "If it should have tools, audit it with the credentials and settings that "
                       "its clients use.");
        exam_report(exam, FLAW_NO_TOOLS, NULL);
    }
}

static void fill_sheet(struct sheet *sheet, const struct json_node *tools, struct text version)
{
    AUTO(exam_free) struct exam server = { .sheet = sheet, .name = TEXT("") };
    AUTO(table_free) struct table names = { 0 };
    struct grade *grade = &sheet->grade;
    unsigned ceiling = FULL_SCORE;
    size_t sum = 0;

    examine_server(&server, tools, version);
    JSON_EACH_ELEMENT(definition, tools) {
        AUTO(exam_free) struct exam exam = { .sheet = sheet, .definition = definition };
        take_name(&exam, grade->tool_count + 1, &names);
        if (sheet->failed)
            return;
        if (definition->kind == JSON_KIND_OBJECT)
            examine_tool(&exam);

        unsigned score = deduct(FULL_SCORE, &exam);
        grade->tools[grade->tool_count++] =
            (struct tool_grade){ exam.name, score, grade_letter(score) };
        sum += score;
        ceiling = MIN(ceiling, ceiling_for(&exam));
    }
    size_t mean = grade->tool_count ? sum / grade->tool_count : FULL_SCORE;
    grade->score = deduct(MIN(mean, ceiling), &server);
    grade->letter = grade_letter(grade->score);
}

static int scan_tools(struct json_doc *doc, struct text tools, struct buf *why)
{
    struct json_failure failure;

    if (tools.len > MAX_DEFINITIONS_BYTES) {
        buf_printf(why, "the tool definitions are over %zu MiB", MAX_DEFINITIONS_BYTES / MIB);
        return -EFBIG;
    }
    const struct json_node *root = json_scan(doc, tools, JSON_MAX_DEPTH, &failure);
    if (!root) {
        buf_printf(why, "the tool definitions are not valid JSON: %s at byte %zu", failure.reason,
                   failure.offset);
        return -EINVAL;
    }
    if (root->kind != JSON_KIND_ARRAY) {
        buf_printf(why, "expected an array of tool definitions, got %s",
                   json_kind_name(root->kind));
        return -EINVAL;
    }
    if (root->count > MAX_TOOLS) {
        buf_printf(why, "there are %u tools, and at most %d are graded", root->count, MAX_TOOLS);
        return -E2BIG;
    }
    return 0;
}

int grade_definitions(struct text tools, struct text protocol_version, struct grade *ret,
                      struct buf *why)
{
    AUTO(json_doc_free) struct json_doc doc = { 0 };

    int r = scan_tools(&doc, tools, why);
    if (r < 0)
        return r;

    AUTO(schema_validator_freep) struct schema_validator *validator = schema_validator_new();
    struct sheet sheet = { .validator = validator };
    sheet.grade.tools =
        arena_alloc(&sheet.grade.memory, doc.nodes->count + 1, sizeof(*sheet.grade.tools));
    sheet.failed = !validator || !sheet.grade.tools;
    if (!sheet.failed)
        fill_sheet(&sheet, doc.nodes, protocol_version);
    if (sheet.failed) {
        grade_free(&sheet.grade);
        buf_add_string(why, "out of memory");
        return -ENOMEM;
    }
    *ret = sheet.grade;
    return 0;
}
