#include "audit/grade_exam.h"

#include <stdarg.h>

#define MAX_POINTER_BYTES 512
#define MAX_SENTENCE_BYTES KIB
#define MAX_PROSE_BYTES (16 * KIB)

void exam_free(struct exam *exam)
{
    outline_free(&exam->outline);
    buf_free(&exam->problem);
    buf_free(&exam->fix);
    table_free(&exam->reported);
}

static __attribute__((format(printf, 2, 0))) void add_formatted(struct buf *out, const char *format,
                                                                va_list arguments)
{
    char sentence[MAX_SENTENCE_BYTES];

    vsnprintf(sentence, sizeof(sentence), format, arguments);
    buf_add_string(out, sentence);
}

void exam_problem(struct exam *exam, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    add_formatted(&exam->problem, format, arguments);
    va_end(arguments);
}

void exam_fix(struct exam *exam, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    add_formatted(&exam->fix, format, arguments);
    va_end(arguments);
}

static struct text keep(struct sheet *sheet, const struct buf *buf, size_t limit)
{
    struct text text = text_clip(buf_text(buf), limit);
    const char *copy = arena_copy(&sheet->grade.memory, text);

    sheet->failed |= buf->failed || !copy;
    return (struct text){ copy, text.len };
}

static struct finding *add_finding(struct sheet *sheet)
{
    struct grade *grade = &sheet->grade;

    if (grade->finding_count == sheet->finding_capacity) {
        size_t capacity = 2 * sheet->finding_capacity + 8;
        struct finding *longer = reallocarray(grade->findings, capacity, sizeof(*longer));
        if (!longer) {
            sheet->failed = true;
            return NULL;
        }
        grade->findings = longer;
        sheet->finding_capacity = capacity;
    }
    return &grade->findings[grade->finding_count++];
}

static void record(struct exam *exam, enum flaw flaw, const struct json_node *where)
{
    AUTO(buf_free) struct buf pointer = { 0 };
    struct sheet *sheet = exam->sheet;
    bool is_full =
        exam->finding_count >= MAX_FINDINGS_PER_TOOL || sheet->grade.finding_count >= MAX_FINDINGS;
    /* A flood of small findings must not hide a grave one. */
    bool is_grave = finding_kinds[flaw].severity == SEVERITY_ERROR && !exam->costs[flaw];

    if (is_full && !is_grave) {
        sheet->grade.findings_omitted++;
        return;
    }
    struct finding *finding = add_finding(sheet);
    if (!finding)
        return;
    if (where)
        json_add_pointer(&pointer, exam->definition, where);
    *finding = (struct finding){
        .kind = &finding_kinds[flaw],
        .tool = exam->name,
        .pointer = keep(sheet, &pointer, MAX_POINTER_BYTES),
        .problem = keep(sheet, &exam->problem, MAX_SENTENCE_BYTES),
        .fix = keep(sheet, &exam->fix, MAX_SENTENCE_BYTES),
    };
    exam->finding_count++;
}

void exam_report(struct exam *exam, enum flaw flaw, const struct json_node *where)
{
    if (!table_get(&exam->reported, buf_text(&exam->problem))) {
        exam->sheet->failed |= table_put(&exam->reported, buf_text(&exam->problem), exam) < 0;
        record(exam, flaw, where);
    }
    exam->costs[flaw] = flaw_costs[flaw];
    buf_clear(&exam->problem);
    buf_clear(&exam->fix);
}

void exam_read_prose(struct exam *exam, const struct json_node *string, struct words *ret)
{
    AUTO(buf_free) struct buf scratch = { 0 };
    struct text prose = TEXT("");

    /* Many parameters can share one description, so a huge one is read as it is spelt. */
    if (json_is(string, JSON_KIND_STRING))
        prose = string->len > MAX_PROSE_BYTES ? json_source(string) : json_decode(string, &scratch);
    words_of_prose(prose, ret);
    exam->sheet->failed |= scratch.failed;
}
