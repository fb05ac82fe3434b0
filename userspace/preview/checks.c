#include "preview/checks.h"

#include <inttypes.h>

#include "detect/secrets.h"
#include "preview/licence.h"
#include "preview/lines.h"

struct inspection {
    const struct preview_rules *rules;
    const struct changes *changes;
    struct preview_outcome *outcome;
    uint64_t files;
    uint64_t deleted_files;
    uint64_t deleted_lines;
    size_t added_bytes;
};

/* New lines that follow each other. */
struct run {
    struct text text;
    struct text previous; /* the line before them */
    size_t line;
};

static bool is_file(const struct entry *entry)
{
    return entry->kind == ENTRY_FILE || entry->kind == ENTRY_LINK;
}

static void check_header(struct inspection *inspection, const char *path, struct text before,
                         struct text after)
{
    struct text header = licence_header(before);

    if (header.len && !text_equal(header, licence_header(after)))
        outcome_add(inspection->outcome, REFUSAL_LICENCE,
                    "the licence or copyright comment at the top of %s must stay as it is", path);
}

static void check_licence(struct inspection *inspection, const struct change *change)
{
    if (licence_is_file(change->path)) {
        outcome_add(inspection->outcome, REFUSAL_LICENCE,
                    "%s is a licence file, which cannot be added, changed, moved or deleted",
                    change->path);
    } else if (change->after.kind == ENTRY_FILE) {
        /* A file that takes another's place answers for both headers. */
        if (change->before.kind == ENTRY_FILE)
            check_header(inspection, change->path, change->before.content, change->after.content);
        if (change->origin && change->origin != change)
            check_header(inspection, change->path, change->origin->before.content,
                         change->after.content);
    }
}

static void end_run(struct inspection *inspection, const char *path, struct run *run)
{
    struct text text = run->text;

    run->text.len = 0;
    inspection->added_bytes += text.len;
    if (text.len == 0 || !inspection->rules->checks_secrets)
        return;
    /* A value may be known for a secret only by a label on the line above. */
    if (run->previous.len && !secrets_find(run->previous))
        text = (struct text){ run->previous.ptr, run->previous.len + text.len };
    const char *kind = secrets_find(text);
    if (kind)
        outcome_add(inspection->outcome, REFUSAL_SECRET,
                    "%s: the new text that starts on line %zu has a secret (%s)", path, run->line,
                    kind);
}

/* Lines are compared in no order, so moving one within its file neither adds nor deletes it. */
static int compare_lines(struct inspection *inspection, const char *path, struct text before,
                         struct text after)
{
    AUTO(line_bag_free) struct line_bag old_lines = { 0 };
    struct run run = { 0 };

    int r = line_bag_fill(&old_lines, before);
    if (r == -EFBIG)
        return refuse(inspection->outcome, REFUSAL_SIZE, "%s has too many lines to compare", path);
    if (r < 0)
        return refuse_for_memory(inspection->outcome);
    for (size_t number = 1; after.len; number++) {
        struct text line = lines_take(&after);
        if (line_bag_draw(&old_lines, line)) {
            end_run(inspection, path, &run);
            run.previous = line;
        } else if (run.text.len) {
            run.text.len += line.len;
        } else {
            run.text = line;
            run.line = number;
        }
    }
    end_run(inspection, path, &run);
    inspection->deleted_lines += old_lines.left;
    return 0;
}

static int inspect_file(struct inspection *inspection, const struct change *change)
{
    size_t len = change->after.content.len, limit = inspection->rules->limits.file_bytes;
    bool was_moved_here = change->origin && change->origin != change;
    struct text own = change->before.content;

    if (len > limit)
        outcome_add(inspection->outcome, REFUSAL_SIZE, "%s would have %zu bytes; the limit is %zu",
                    change->path, len, limit);
    if (inspection->rules->checks_licences)
        check_licence(inspection, change);
    if (is_file(&change->before) && changes_moved_away(inspection->changes, change))
        own = TEXT("");
    else if (is_file(&change->before) && (was_moved_here || !is_file(&change->after)))
        inspection->deleted_files++;
    if (!was_moved_here)
        return compare_lines(inspection, change->path, own, change->after.content);
    return compare_lines(inspection, change->path, own, TEXT(""))
               ?: compare_lines(inspection, change->path, change->origin->before.content,
                                change->after.content);
}

static void check_total(struct inspection *inspection, enum refusal refusal, const char *verb,
                        uint64_t count, const char *things, uint64_t limit)
{
    if (count > limit)
        outcome_add(inspection->outcome, refusal,
                    "the change %s %" PRIu64 " %s; the limit is %" PRIu64, verb, count, things,
                    limit);
}

int checks_run(const struct preview_rules *rules, const struct changes *changes,
               struct preview_outcome *outcome)
{
    struct inspection inspection = { .rules = rules, .changes = changes, .outcome = outcome };
    const struct preview_limits *limits = &rules->limits;

    for (size_t i = 0; i < changes->count; i++) {
        const struct change *change = changes->items[i];
        /* What another file has become can equal what was here, and still delete that. */
        if (!change_alters(change) && !change->origin)
            continue;
        inspection.files++;
        if ((is_file(&change->before) || is_file(&change->after)) &&
            inspect_file(&inspection, change) < 0)
            return REFUSED;
    }
    check_total(&inspection, REFUSAL_SIZE, "alters", inspection.files, "paths", limits->files);
    check_total(&inspection, REFUSAL_SIZE, "adds", inspection.added_bytes, "bytes",
                limits->added_bytes);
    check_total(&inspection, REFUSAL_DELETION, "deletes", inspection.deleted_files, "files",
                limits->deleted_files);
    check_total(&inspection, REFUSAL_DELETION, "deletes", inspection.deleted_lines, "lines",
                limits->deleted_lines);
    return outcome->rule ? REFUSED : 0;
}
