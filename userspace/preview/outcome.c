#include "preview/outcome.h"

#include <stdarg.h>

#include "detect/secrets.h"
#include "preview/lines.h"

#define MAX_LINE_BYTES (4 * KIB)
#define MAX_FINDINGS_BYTES (16 * KIB)
#define MORE "(and more)\n"

static const struct {
    const char *rule;
    const char *summary;
} refusals[] = {
    [REFUSAL_MALFORMED] = { "preview.malformed", "the proposal cannot be read" },
    [REFUSAL_ESCAPE] = { "preview.escape", "a path could lead out of the repository" },
    [REFUSAL_CONFLICT] = { "preview.conflict", "the change does not fit the files as they are" },
    [REFUSAL_PROTECTED] = { "preview.protected", "the change touches a protected path" },
    [REFUSAL_ENTITLEMENT] = { "preview.entitlement", "the caller may not change one of the paths" },
    [REFUSAL_SIZE] = { "preview.size", "the change is too large" },
    [REFUSAL_DELETION] = { "preview.deletion", "the change deletes too much" },
    [REFUSAL_LICENCE] = { "preview.licence", "the change alters a licence file or header" },
    [REFUSAL_SECRET] = { "preview.secret", "the change adds a secret" },
    [REFUSAL_COMMAND] = { "preview.command", "one of the operator's checks failed" },
    [REFUSAL_LIMIT] = { "preview.limit", "one of the operator's checks went over a limit" },
    [REFUSAL_UNAVAILABLE] = { "preview.unavailable", "callgate could not carry this out" },
    [REFUSAL_UNKNOWN] = { "preview.unknown", "there is no such proposal" },
    [REFUSAL_UNAPPROVED] = { "preview.unapproved", "the proposal is not approved for applying" },
    [REFUSAL_REUSED] = { "preview.reused", "the proposal has been applied already" },
    [REFUSAL_STALE] = { "preview.stale", "its files have changed since the preview" },
};

void outcome_add(struct preview_outcome *outcome, enum refusal refusal, const char *format, ...)
{
    AUTO(buf_free) struct buf masked = { 0 };
    struct buf *out = &outcome->diagnostics;
    char line[MAX_LINE_BYTES];
    va_list arguments;

    outcome->allowed = false;
    if (!outcome->rule) {
        outcome->rule = refusals[refusal].rule;
        outcome->summary = refusals[refusal].summary;
    }
    if (out->len > MAX_FINDINGS_BYTES) {
        if (strcmp(out->ptr + out->len - strlen(MORE), MORE) != 0)
            buf_add_string(out, MORE);
        return;
    }
    va_start(arguments, format);
    vsnprintf(line, sizeof(line), format, arguments);
    va_end(arguments);
    secrets_add_masked(&masked, text_of(line));
    buf_printf(out, "%s: ", refusals[refusal].rule);
    buf_add_printable(out, buf_text(&masked));
    buf_add_char(out, '\n');
}

/* A colour's code ends in a letter, which would hide that a secret starts a word. */
static void add_without_colours(struct buf *out, struct text text)
{
    while (text.len) {
        if (text_take(&text, "\033[")) {
            while (text.len && text.ptr[0] >= '0' && text.ptr[0] <= '?')
                text = text_skip(text, 1);
            if (text.len && text.ptr[0] >= '@' && text.ptr[0] <= '~')
                text = text_skip(text, 1);
        } else {
            buf_add_char(out, text.ptr[0]);
            text = text_skip(text, 1);
        }
    }
}

void outcome_quote(struct preview_outcome *outcome, struct text output)
{
    AUTO(buf_free) struct buf plain = { 0 }, masked = { 0 };

    add_without_colours(&plain, output);
    secrets_add_masked(&masked, buf_text(&plain));
    lines_add_printable(&outcome->diagnostics, "  ", buf_text(&masked));
}

void preview_outcome_free(struct preview_outcome *outcome)
{
    buf_free(&outcome->diagnostics);
    buf_free(&outcome->changes);
    *outcome = (struct preview_outcome){ 0 };
}

static void add_string_or_null(struct buf *out, const char *string)
{
    if (string && *string)
        buf_add_json_string(out, text_of(string));
    else
        buf_add_string(out, "null");
}

void preview_add_json(struct buf *out, const struct preview_outcome *outcome)
{
    buf_printf(out, "{\"allowed\":%s,\"rule\":", outcome->allowed ? "true" : "false");
    add_string_or_null(out, outcome->rule);
    buf_add_string(out, ",\"proposal\":");
    add_string_or_null(out, outcome->id);
    buf_add_string(out, ",\"diagnostics\":");
    buf_add_json_string(out, buf_text(&outcome->diagnostics));
    buf_add_string(out, ",\"changes\":");
    buf_add_text(out, outcome->changes.len ? buf_text(&outcome->changes) : TEXT("[]"));
    buf_add_char(out, '}');
}
