#include "sandbox/trouble.h"

#include <stdarg.h>

#include "audit/emit.h"

#define TELL_THE_OPERATOR "No call can mend this. Report it to whoever runs this server."

/* `retryable` means that the same call, unchanged, is safe to repeat and may then succeed. */
static const struct {
    const char *code;
    bool retryable;
    const char *action;
} kinds[] = {
    [TROUBLE_INTERNAL] = { "server.internal", false, TELL_THE_OPERATOR },
    [TROUBLE_ARGUMENT] = { "call.argument", false, "Correct that argument, and call again." },
    [TROUBLE_UNCONFIRMED] = { "call.unconfirmed", false,
                              "If that is intended, call again with \"confirm\": true. "
                              "\"dry_run\": true shows the effect without having it." },
    [TROUBLE_OVERLOAD] = { "server.busy", true, "Wait for an earlier call to end, and retry." },
    [TROUBLE_CANCELLED] = { "call.cancelled", false, "Call again if it is still needed." },
    [TROUBLE_KEY_BUSY] = { "call.in_progress", true,
                           "Wait a little, and retry with the same idempotency_key." },
    [TROUBLE_KEY_REUSED] = { "call.key_reused", false,
                             "Give each different call an idempotency_key of its own." },
    [TROUBLE_OUTCOME_UNKNOWN] = { "call.outcome_unknown", false,
                                  "Find out what happened, as with task_list or task_logs. To "
                                  "repeat the call, give it a new idempotency_key." },
    [TROUBLE_UNREACHABLE] = { "engine.unreachable", true,
                              "Retry in a few seconds. If it lasts, report it to whoever runs "
                              "this server." },
    [TROUBLE_ENGINE] = { "engine.failed", false, TELL_THE_OPERATOR },
    [TROUBLE_UNCONFINED] = { "engine.unconfined", false, TELL_THE_OPERATOR },
    [TROUBLE_STATE] = { "server.state", false, TELL_THE_OPERATOR },
    [TROUBLE_IMAGE_MISSING] = { "image.missing", false,
                                "Choose another image, or ask the operator to pull this one." },
    [TROUBLE_IMAGE_UNFIT] = { "image.unfit", false, "Choose another image." },
    [TROUBLE_NETWORK] = { "task.network", false,
                          "Leave \"network\" out, and bring files in with task_upload." },
    [TROUBLE_NPM_SCRIPTS] = { "task.npm_scripts", false, "Call again without that setting." },
    [TROUBLE_TASK_LIMIT] = { "task.limit", true,
                             "Use a task from task_list, or free a place with task_delete and "
                             "retry." },
    [TROUBLE_TASK_UNKNOWN] = { "task.unknown", false,
                               "Take an id from task_list, or get one from task_create." },
    [TROUBLE_TASK_ENDED] = { "task.ended", false,
                             "Make a new task with task_create. task_logs has this one's past." },
    [TROUBLE_TASK_BUSY] = { "task.busy", true,
                            "Retry when the earlier call on this task has returned." },
    [TROUBLE_TASK_LOG_FULL] = { "task.log_full", false, "Go on in a new task." },
    [TROUBLE_FILE_MISSING] = { "file.missing", false,
                               "Look for it by running ls or find with task_exec." },
    [TROUBLE_FILE_LINK] = { "file.link", false,
                            "Name the file itself, by a path without symbolic links." },
    [TROUBLE_FILE_KIND] = { "file.not_regular", false,
                            "Name a regular file. To move a directory, pack it with tar." },
    [TROUBLE_FILE_OFFSET] = { "file.offset", false,
                              "Continue from an offset that is at most the file's size." },
    [TROUBLE_FILE_IO] = { "file.failed", false,
                          "Free some space or mend the permissions with task_exec, and call "
                          "again." },
    [TROUBLE_PROPOSAL] = { "proposal.refused", false,
                           "Nothing was written. If the change is still needed, preview it again "
                           "and apply the new proposal." },
    [TROUBLE_NO_PREVIEWS] = { "server.no_previews", false, TELL_THE_OPERATOR },
};

void trouble_note(struct trouble *trouble, enum trouble_kind kind, const char *format, ...)
{
    va_list arguments;

    trouble->kind = kind;
    va_start(arguments, format);
    vsnprintf(trouble->message, sizeof(trouble->message), format, arguments);
    va_end(arguments);
}

void trouble_add_json(struct buf *out, const struct trouble *trouble)
{
    emit_open(out, NULL, "{");
    emit_open(out, "error", "{");
    emit_string(out, "code", kinds[trouble->kind].code);
    emit_string(out, "message", trouble->message);
    emit_flag(out, "retryable", kinds[trouble->kind].retryable);
    emit_string(out, "action", kinds[trouble->kind].action);
    buf_add_string(out, "}}");
}
