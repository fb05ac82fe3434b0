/* One document from each gate of a state directory, and ways to read it. */
#pragma once

#include "base/grid.h"
#include "cli/control.h"
#include "json/json.h"

struct surveyed_gate {
    pid_t pid;
    struct buf text;
    struct json_doc doc;
    const struct json_node *root;    /* NULL for the inventory, until survey_parse() */
    const struct json_node *servers; /* an array; likewise */
};

/* All zeroes is an empty one. */
struct survey {
    struct surveyed_gate *gates; /* by pid */
    size_t count;
    bool failed; /* a gate is missing from them */
};

/* Logs the cause and sets `failed` if any gate does not answer, or there is none. */
void survey_take(struct survey *survey, const char *state_path, const char *document,
                 unsigned patience_s);
void survey_free(struct survey *survey);

/* Logs the cause of a failure. */
bool survey_parse(struct surveyed_gate *gate);

#define SURVEY_EACH(gate, survey)                                                                  \
    for (struct surveyed_gate * (gate) = (survey)->gates;                                          \
         (gate) < (survey)->gates + (survey)->count; (gate)++)

/* An absent member, or one of another type, is 0, false or empty. */
uint64_t member_count(const struct json_node *object, const char *name);
bool member_flag(const struct json_node *object, const char *name);
const struct json_node *member_array(const struct json_node *object, const char *name);
const struct json_node *member_object(const struct json_node *object, const char *name);

/* Adds a string's value, a number as it is, and an object as "name=1,name=2". */
void add_member(struct buf *out, const struct json_node *object, const char *name);
void grid_add_member(struct grid *grid, const struct json_node *object, const char *name);

/* These take a server. */
uint64_t count_drift(const struct json_node *server);
void grid_add_pid(struct grid *grid, const struct json_node *server);
void grid_add_drift(struct grid *grid, const struct json_node *server);
void grid_add_place(struct grid *grid, const struct json_node *server);
