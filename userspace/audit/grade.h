/* Grades one server's tool definitions. No I/O, and bounded in time and memory for any input. */
#pragma once

#include "base/arena.h"
#include "base/buf.h"

enum severity {
    SEVERITY_NOTE,
    SEVERITY_WARNING,
    SEVERITY_ERROR,
};

struct finding_kind {
    const char *id; /* stable and dotted, like a rule id: "audit.open_schema" */
    enum severity severity;
    const char *summary;
    const char *rationale;
};

/* Every kind, ending with one whose `id` is NULL. */
extern const struct finding_kind finding_kinds[];

/* Its texts may quote the server, so they need escaping wherever they are shown. */
struct finding {
    const struct finding_kind *kind;
    struct text tool;    /* empty if it is about the server */
    struct text pointer; /* into that tool's definition */
    struct text problem;
    struct text fix;
};

struct tool_grade {
    struct text name;
    unsigned score;
    char letter;
};

struct grade {
    unsigned score; /* 0 to 100 */
    char letter;    /* A, B, C, D or F */
    struct tool_grade *tools;
    size_t tool_count;
    struct finding *findings; /* those of one tool are together */
    size_t finding_count;
    size_t findings_omitted; /* beyond the cap; they still count in the score */
    struct arena memory;
};

/* `tools` is a JSON array of definitions, and `protocol_version` is empty if unknown. Returns 0, or
 * a negative errno with the cause in `why`. */
int grade_definitions(struct text tools, struct text protocol_version, struct grade *ret,
                      struct buf *why);
void grade_free(struct grade *grade);

char grade_letter(unsigned score);

/* The lowest score that earns the letter, or -1 if it is not a grade. */
int grade_floor(char letter);
