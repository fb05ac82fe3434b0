/* task_exec. */
#include <ctype.h>

#include "audit/emit.h"
#include "base/glob.h"
#include "sandbox/execution.h"
#include "sandbox/job.h"

/* If a program leaves input unread, Podman adds an error of its own to the output, and can lose the
 * end of that. */
#define DRAINING_SHELL                                                                             \
    "\"/bin/sh\",\"-c\",\"(exec \\\"$@\\\"); set -- $?; cat >/dev/null; exit $1\",\"sh\""
#define KILLED_EXIT_CODE 137

/* npm, pnpm and Yarn 1 read the first two, and later Yarns the third. A variable beats any .npmrc
 * that a package or a repository brings. */
static const char *const no_scripts[] = { "npm_config_ignore_scripts=true",
                                          "YARN_IGNORE_SCRIPTS=true", "YARN_ENABLE_SCRIPTS=false" };

/* Over words in lower case, with `-` for `_`. They find a setting inside a shell's script too. */
static const char *const script_switches[] = {
    "*no-ignore-scripts*",          "*ignore-scripts=false*", "*ignore-scripts false*",
    "*npm-config-ignore-scripts=*", "*yarn-ignore-scripts=*", "*yarn-enable-scripts=*"
};

static void add_words(struct buf *out, const struct json_node *array)
{
    if (!array)
        return;
    JSON_EACH_ELEMENT(word, array) {
        buf_add_char(out, ',');
        buf_add_text(out, json_source(word));
    }
}

static void add_variables(struct buf *out, const struct json_node *variables)
{
    if (!variables)
        return;
    /* "NAME" and "VALUE" become "NAME=VALUE", escapes and all. */
    JSON_EACH_MEMBER(name, variables) {
        emit_open(out, NULL, "");
        buf_printf(out, "%.*s=%.*s", (int)name->len - 1, name->start, (int)name[1].len - 1,
                   name[1].start + 1);
    }
}

static bool turns_scripts_on(struct text array)
{
    AUTO(json_doc_free) struct json_doc doc = { 0 };
    AUTO(buf_free) struct buf line = { 0 }, scratch = { 0 };
    struct json_failure failure;

    const struct json_node *words = json_scan(&doc, array, 2, &failure);
    if (!words)
        return true;
    JSON_EACH_ELEMENT(word, words) {
        buf_add_text(&line, json_decode(word, &scratch));
        buf_add_char(&line, ' ');
    }
    for (size_t i = 0; i < line.len; i++)
        line.ptr[i] = line.ptr[i] == '_' ? '-' : (char)tolower((unsigned char)line.ptr[i]);
    for (size_t i = 0; i < ARRAY_SIZE(script_switches); i++)
        if (glob_matches(script_switches[i], buf_text(&line)))
            return true;
    return line.failed;
}

static int compose(struct job *job, struct buf *argv, struct buf *environment)
{
    buf_add_char(argv, '[');
    if (job_text(job, "stdin").len)
        buf_add_string(argv, DRAINING_SHELL);
    emit_text(argv, NULL, job_text(job, "command"));
    add_words(argv, json_member(job->arguments, "args"));
    buf_add_char(argv, ']');

    const struct json_node *variables = json_member(job->arguments, "env");
    buf_add_char(environment, '[');
    if (!json_member(variables, "HOME"))
        emit_string(environment, NULL, "HOME=" SANDBOX_WORKSPACE);
    add_variables(environment, variables);
    buf_add_char(environment, ']');
    if (argv->failed || environment->failed)
        return job_out_of_memory(job);
    if (!job->workshop->settings->blocks_npm_scripts)
        return 0;

    if (turns_scripts_on(buf_text(argv)) || turns_scripts_on(buf_text(environment)))
        return trouble_set(&job->trouble, TROUBLE_NPM_SCRIPTS,
                           "the operator has turned packages' install scripts off, and the call "
                           "changes that setting");
    buf_truncate(environment, environment->len - 1);
    for (size_t i = 0; i < ARRAY_SIZE(no_scripts); i++)
        emit_string(environment, NULL, no_scripts[i]);
    buf_add_char(environment, ']');
    return environment->failed ? job_out_of_memory(job) : 0;
}

static void add_ending(struct buf *out, const struct execution *run, bool cancelled)
{
    if (!run->was_cut)
        emit_number(out, "exit_code", run->exit_code);
    emit_flag(out, "timed_out", run->was_cut && !cancelled);
    emit_flag(out, "task_stopped", run->ended_task);
    emit_number(out, "duration_ms", run->duration_ms);
    emit_number(out, "stdout_bytes", run->streams.out.total);
    emit_number(out, "stderr_bytes", run->streams.err.total);
}

static void add_output(struct buf *out, const struct streams *streams)
{
    AUTO(buf_free) struct buf normal = { 0 }, errors = { 0 };

    bool is_cut = streams_add_excerpt(&normal, streams, &streams->out);
    is_cut |= streams_add_excerpt(&errors, streams, &streams->err);
    emit_text(out, "stdout", buf_text(&normal));
    emit_text(out, "stderr", buf_text(&errors));
    emit_flag(out, "truncated", is_cut);
    out->failed |= normal.failed || errors.failed;
}

static bool has_task_ended(struct job *job)
{
    return job_find_task(job) < 0 ? job->trouble.kind == TROUBLE_TASK_ENDED : !job->task.is_running;
}

static int run_and_note(struct job *job, struct execution *run)
{
    AUTO(buf_free) struct buf details = { 0 };

    emit_open(&details, NULL, "{");
    emit_text(&details, "command", buf_text(&job->subject));
    if (job_note(job, "exec_started", &details) < 0)
        return TROUBLE;
    int r = execution_run(&job->workshop->containers, run, &job->trouble);
    bool cancelled = run->was_cut && job->cancelled;

    job->may_have_acted = run->began;
    if (r == 0 && run->exit_code == KILLED_EXIT_CODE)
        run->ended_task |= has_task_ended(job);
    emit_open(&details, NULL, "{");
    if (r == 0)
        add_ending(&details, run, cancelled);
    job_note_afterwards(job,
                        r < 0       ? "exec_failed"
                        : cancelled ? "exec_cancelled"
                                    : "exec_ended",
                        &details);
    if (r < 0 && run->began && job->trouble.kind != TROUBLE_TASK_ENDED)
        job->trouble.kind = TROUBLE_OUTCOME_UNKNOWN;
    if (r == 0 && cancelled)
        return trouble_set(&job->trouble, TROUBLE_CANCELLED, "the command was cancelled");
    return r;
}

int tool_task_exec(struct job *job)
{
    AUTO(buf_free) struct buf argv = { 0 }, environment = { 0 }, directory = { 0 };
    const struct sandbox_settings *settings = job->workshop->settings;
    struct text below = job_text(job, "directory");

    buf_printf(&directory, SANDBOX_WORKSPACE "%s%.*s", below.len ? "/" : "", TEXT_ARGS(below));
    if (directory.failed)
        return job_out_of_memory(job);
    if (compose(job, &argv, &environment) < 0 || job_enter_task(job) < 0)
        return TROUBLE;
    emit_flag(&job->result, "dry_run", job_flag(job, "dry_run"));
    if (job_flag(job, "dry_run"))
        return 0;

    AUTO(execution_free)
    struct execution run = {
        .task_id = job->task.id,
        .argv = buf_text(&argv),
        .environment = buf_text(&environment),
        .directory = directory.ptr,
        .input = job_text(job, "stdin"),
        .timeout_s = job_number(job, "timeout_seconds", settings_usual_timeout_s(settings)),
        .cancelled = &job->cancelled,
        .streams.limit = settings->output_bytes,
    };
    if (run_and_note(job, &run) < 0)
        return TROUBLE;
    add_ending(&job->result, &run, false);
    add_output(&job->result, &run.streams);
    return 0;
}
