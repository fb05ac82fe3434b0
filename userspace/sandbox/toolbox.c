#include "sandbox/toolbox.h"

#include <errno.h>

#include "audit/emit.h"
#include "base/log.h"
#include "detect/secrets.h"
#include "sandbox/replays.h"

#define MAX_SUBJECT_BYTES (2 * KIB)

/* tools.json. In it, a string that starts with `@` stands for a setting, or for a member of
 * `shared`. */
static const char source[] = {
#include "sandbox_tools.inc"
};

static const struct {
    const char *name;
    tool_fn *run;
    bool needs_repository;
} functions[TOOLBOX_MAX_TOOLS] = {
    { "task_create", tool_task_create, false }, { "task_exec", tool_task_exec, false },
    { "task_upload", tool_task_upload, false }, { "task_download", tool_task_download, false },
    { "task_list", tool_task_list, false },     { "task_stop", tool_task_stop, false },
    { "task_delete", tool_task_delete, false }, { "task_logs", tool_task_logs, false },
    { "preview", tool_preview, true },          { "apply", tool_apply, true },
};

struct filling {
    const struct sandbox_settings *settings;
    const struct json_node *shared;
};

static bool add_setting(struct buf *out, const struct sandbox_settings *settings, const char *name)
{
    if (strcmp(name, "images") == 0) {
        emit_open(out, NULL, "[");
        for (size_t i = 0; i < settings->image_count; i++)
            emit_string(out, NULL, settings->images[i]);
        buf_add_char(out, ']');
    } else if (strcmp(name, "usual_image") == 0) {
        emit_string(out, NULL, settings->images[0]);
    } else if (strcmp(name, "has_network") == 0) {
        emit_flag(out, NULL, settings->network);
    } else if (strcmp(name, "lifetime") == 0) {
        emit_number(out, NULL, settings->lifetime_s);
    } else if (strcmp(name, "timeout") == 0) {
        emit_number(out, NULL, settings->timeout_s);
    } else if (strcmp(name, "usual_timeout") == 0) {
        emit_number(out, NULL, settings_usual_timeout_s(settings));
    } else if (strcmp(name, "chunk_bytes") == 0) {
        emit_number(out, NULL, SANDBOX_CHUNK_BYTES);
    } else {
        return false;
    }
    return true;
}

static void add_filled(struct buf *out, const struct filling *filling, const struct json_node *node)
{
    char name[32];

    if (json_is(node, JSON_KIND_OBJECT)) {
        emit_open(out, NULL, "{");
        JSON_EACH_MEMBER(key, node) {
            emit_name(out, (struct text){ key->start + 1, key->len - 2 });
            add_filled(out, filling, key + 1);
        }
        buf_add_char(out, '}');
    } else if (json_is(node, JSON_KIND_ARRAY)) {
        emit_open(out, NULL, "[");
        JSON_EACH_ELEMENT(element, node)
            add_filled(out, filling, element);
        buf_add_char(out, ']');
    } else if (json_is(node, JSON_KIND_STRING) && node->start[1] == '@') {
        snprintf(name, sizeof(name), "%.*s", (int)node->len - 3, node->start + 2);
        if (!add_setting(out, filling->settings, name))
            add_filled(out, filling, json_member(filling->shared, name));
    } else if (node) {
        emit_open(out, NULL, "");
        buf_add_text(out, json_source(node));
    } else {
        out->failed = true;
    }
}

static int add_tool(struct toolbox *toolbox, const struct filling *filling,
                    const struct json_node *definition, size_t index)
{
    AUTO(buf_free) struct buf schema = { 0 }, why = { 0 };
    struct toolbox_tool *tool = &toolbox->tools[toolbox->count++];

    *tool = (struct toolbox_tool){ functions[index].name, functions[index].run, NULL };
    add_filled(&toolbox->definitions, filling, definition);
    add_filled(&schema, filling, json_member(definition, "inputSchema"));
    int r = schema.failed ? -ENOMEM : schema_compile(buf_text(&schema), NULL, &tool->input, &why);
    return r < 0 ? log_errno(r, "cannot define %s: %s", tool->name, buf_string(&why)) : 0;
}

int toolbox_fill(struct toolbox *toolbox, const struct sandbox_settings *settings,
                 bool with_repository)
{
    AUTO(json_doc_free) struct json_doc doc = { 0 };
    struct json_failure failure;
    const struct json_node *root = json_scan(&doc, text_of(source), JSON_DEFAULT_DEPTH, &failure);
    const struct json_node *definitions = json_member(root, "tools");
    const struct filling filling = { settings, json_member(root, "shared") };

    toolbox->validator = schema_validator_new();
    if (!definitions || !toolbox->validator)
        return log_errno(-ENOMEM, "cannot define the tools");
    buf_add_char(&toolbox->definitions, '[');
    for (size_t i = 0; i < ARRAY_SIZE(functions); i++) {
        if (functions[i].needs_repository && !with_repository)
            continue;
        JSON_EACH_ELEMENT(definition, definitions)
            if (json_decodes_to(json_member(definition, "name"), text_of(functions[i].name)) &&
                add_tool(toolbox, &filling, definition, i) < 0)
                return -EINVAL;
    }
    buf_add_char(&toolbox->definitions, ']');
    return toolbox->definitions.failed ? log_errno(-ENOMEM, "cannot define the tools") : 0;
}

void toolbox_free(struct toolbox *toolbox)
{
    for (size_t i = 0; i < toolbox->count; i++)
        schema_freep(&toolbox->tools[i].input);
    schema_validator_freep(&toolbox->validator);
    buf_free(&toolbox->definitions);
}

const struct toolbox_tool *toolbox_find(const struct toolbox *toolbox, const struct json_node *name)
{
    for (size_t i = 0; i < toolbox->count; i++)
        if (json_decodes_to(name, text_of(toolbox->tools[i].name)))
            return &toolbox->tools[i];
    return NULL;
}

/* Masked before it is cut, since half a secret is not recognised. */
static void describe_subject(struct job *job)
{
    AUTO(buf_free) struct buf line = { 0 }, scratch = { 0 };
    const struct json_node *words = json_member(job->arguments, "args");

    buf_add_text(&line, job_text(job, "command"));
    buf_add_text(&line, job_text(job, "path"));
    if (words)
        JSON_EACH_ELEMENT(word, words) {
            buf_add_char(&line, ' ');
            buf_add_text(&line, json_decode(word, &scratch));
        }
    secrets_add_masked(&job->subject, buf_text(&line));
    if (job->subject.len > MAX_SUBJECT_BYTES) {
        buf_truncate(&job->subject, text_clip(buf_text(&job->subject), MAX_SUBJECT_BYTES).len);
        buf_add_string(&job->subject, "...");
    }
}

int toolbox_admit(struct toolbox *toolbox, const struct toolbox_tool *tool, struct job *job)
{
    const struct schema_result *result =
        schema_validate(toolbox->validator, tool->input, job->arguments, 0, SCHEMA_DEFAULT_STEPS);

    if (!result->valid)
        return trouble_set(&job->trouble, TROUBLE_ARGUMENT, "%.*s: %.*s. %.*s",
                           TEXT_ARGS(result->pointer), TEXT_ARGS(result->reason),
                           TEXT_ARGS(result->mend));
    describe_subject(job);
    return 0;
}

static int run_afresh(const struct toolbox_tool *tool, struct job *job)
{
    buf_add_char(&job->result, '{');
    int r = tool->run(job);
    closep(&job->task_lock);
    buf_add_char(&job->result, '}');
    return r == 0 && job->result.failed ? job_out_of_memory(job) : r;
}

int toolbox_run(const struct toolbox_tool *tool, struct job *job)
{
    AUTO(replay_end) struct replay replay = { .premises = &job->workshop->premises, .lock = -1 };
    const char *key = job_text(job, "idempotency_key").ptr;

    if (!key || job_flag(job, "dry_run"))
        return run_afresh(tool, job);
    int r = replay_begin(&replay, tool->name, key, job->arguments, &job->result, &job->trouble);
    if (r != 0)
        return MIN(r, 0);
    r = run_afresh(tool, job);
    if (r == 0)
        replay_keep(&replay, buf_text(&job->result));
    else if (!job->may_have_acted)
        replay_forget(&replay);
    return r;
}
