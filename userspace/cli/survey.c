#include "cli/survey.h"

#include <inttypes.h>

#include "base/log.h"

static void gate_free(struct surveyed_gate *gate)
{
    buf_free(&gate->text);
    json_doc_free(&gate->doc);
}

void survey_free(struct survey *survey)
{
    SURVEY_EACH(gate, survey)
        gate_free(gate);
    free(survey->gates);
    *survey = (struct survey){ 0 };
}

bool survey_parse(struct surveyed_gate *gate)
{
    struct json_failure failure;

    gate->root = json_scan(&gate->doc, buf_text(&gate->text), JSON_MAX_DEPTH, &failure);
    gate->servers = json_member(gate->root, "servers");
    if (!gate->root)
        return log_error(false, "cannot read the answer of gate %d: %s", gate->pid, failure.reason);
    return json_is(gate->servers, JSON_KIND_ARRAY) ||
           log_error(false, "gate %d is of a version that has no status", gate->pid);
}

struct taking {
    struct survey *survey;
    bool parses;
};

static bool is_whole(const struct surveyed_gate *gate)
{
    return gate->text.ptr[gate->text.len - 1] == '\n' ||
           log_error(false, "gate %d broke off its answer", gate->pid);
}

static void take_reply(void *context, pid_t pid, struct text reply)
{
    const struct taking *taking = context;
    struct survey *survey = taking->survey;
    struct surveyed_gate gate = { .pid = pid };
    struct surveyed_gate *gates = reallocarray(survey->gates, survey->count + 1, sizeof(gate));

    survey->gates = gates ?: survey->gates;
    buf_add_text(&gate.text, reply);
    if (!gates || gate.text.failed) {
        log_error(0, "out of memory");
    } else if (taking->parses ? survey_parse(&gate) : is_whole(&gate)) {
        gates[survey->count++] = gate;
        return;
    }
    gate_free(&gate);
    survey->failed = true;
}

static int compare_gates(const void *a, const void *b)
{
    return ((const struct surveyed_gate *)a)->pid - ((const struct surveyed_gate *)b)->pid;
}

void survey_take(struct survey *survey, const char *state_path, const char *document,
                 unsigned patience_s)
{
    struct taking taking = { survey, .parses = strcmp(document, "inventory") != 0 };
    int gates = control_fetch_all(state_path, document, patience_s, take_reply, &taking);

    if (gates == 0)
        log_error(0, "no gate is running with --state %s", state_path);
    survey->failed |= gates <= 0;
    if (survey->count)
        qsort(survey->gates, survey->count, sizeof(*survey->gates), compare_gates);
}

uint64_t member_count(const struct json_node *object, const char *name)
{
    uint64_t count;

    return json_read_count(json_member(object, name), &count) ? count : 0;
}

bool member_flag(const struct json_node *object, const char *name)
{
    return json_is(json_member(object, name), JSON_KIND_TRUE);
}

const struct json_node *member_array(const struct json_node *object, const char *name)
{
    static const struct json_node empty = { "[]", 2, .span = 1, .kind = JSON_KIND_ARRAY };
    const struct json_node *value = json_member(object, name);

    return json_is(value, JSON_KIND_ARRAY) ? value : &empty;
}

const struct json_node *member_object(const struct json_node *object, const char *name)
{
    static const struct json_node empty = { "{}", 2, .span = 1, .kind = JSON_KIND_OBJECT };
    const struct json_node *value = json_member(object, name);

    return json_is(value, JSON_KIND_OBJECT) ? value : &empty;
}

void add_member(struct buf *out, const struct json_node *object, const char *name)
{
    AUTO(buf_free) struct buf scratch = { 0 };
    const struct json_node *value = json_member(object, name);

    if (json_is(value, JSON_KIND_STRING))
        buf_add_text(out, json_decode(value, &scratch));
    else if (json_is(value, JSON_KIND_NUMBER))
        buf_add_text(out, json_source(value));
    else if (json_is(value, JSON_KIND_OBJECT))
        JSON_EACH_MEMBER(key, value) {
            buf_add_string(out, key == value + 1 ? "" : ",");
            buf_add_text(out, json_decode(key, &scratch));
            buf_printf(out, "=%.*s", TEXT_ARGS(json_source(key + 1)));
        }
}

void grid_add_member(struct grid *grid, const struct json_node *object, const char *name)
{
    AUTO(buf_free) struct buf cell = { 0 };

    add_member(&cell, object, name);
    grid_add(grid, buf_text(&cell));
}

uint64_t count_drift(const struct json_node *server)
{
    return member_array(server, "drift")->count + member_count(server, "drift_omitted");
}

void grid_add_pid(struct grid *grid, const struct json_node *server)
{
    if (member_count(server, "ended"))
        grid_printf(grid, "ended:%" PRIu64, member_count(server, "ended"));
    else
        grid_add_member(grid, server, "pid");
}

void grid_add_drift(struct grid *grid, const struct json_node *server)
{
    if (json_member(server, "drift"))
        grid_printf(grid, "%" PRIu64, count_drift(server));
    else
        grid_add(grid, TEXT(""));
}

void grid_add_place(struct grid *grid, const struct json_node *server)
{
    AUTO(buf_free) struct buf cell = { 0 };

    add_member(&cell, server, "namespace");
    buf_add_string(&cell, cell.len ? "/" : "");
    add_member(&cell, server, "pod");
    grid_add(grid, buf_text(&cell));
}
