/* One tool under examination, and the checks that it goes through. */
#pragma once

#include "audit/grade_kinds.h"
#include "audit/grade_outline.h"
#include "audit/grade_words.h"
#include "schema/schema.h"

#define MAX_FINDINGS 5000
#define MAX_FINDINGS_PER_TOOL 50

/* What the exams of one server share. */
struct sheet {
    struct grade grade;
    size_t finding_capacity;
    struct schema_validator *validator;
    bool failed; /* out of memory */
};

struct exam {
    struct sheet *sheet;
    const struct json_node *definition; /* NULL for the server itself */
    struct text name;                   /* in the grade's memory */
    struct words name_words;
    struct words description_words;
    struct outline outline; /* empty without an input schema */

    unsigned costs[FLAW_COUNT];
    size_t finding_count;
    size_t patterns_tried;
    struct buf problem, fix; /* of the finding that is being written */
    struct table reported;
};

void exam_free(struct exam *exam);

/* A finding is a problem and a fix, and then exam_report(). `where` may be NULL for the whole
 * definition. One that repeats an earlier problem is dropped. */
PRINTF(2) void exam_problem(struct exam *exam, const char *format, ...);
PRINTF(2) void exam_fix(struct exam *exam, const char *format, ...);
void exam_report(struct exam *exam, enum flaw flaw, const struct json_node *where);

/* The words of a description. None if it is NULL or not a string. */
void exam_read_prose(struct exam *exam, const struct json_node *string, struct words *ret);

/* Name, description, poison and schemas. Reads the outline, which the other checks need. */
void examine_definition(struct exam *exam);

/* Descriptions, types and open objects. */
void examine_parameters(struct exam *exam);

/* Paths, URLs and commands. */
void examine_reach(struct exam *exam);

/* Annotations, and the guards of a destructive tool. */
void examine_effects(struct exam *exam);

void examine_paging(struct exam *exam);
