/* Wording that the forms of the report share. */
#include "audit/report.h"

#include <inttypes.h>

#include "base/grid.h"

#define NAME_WIDTH 80

const char *report_severity_name(enum severity severity)
{
    return severity == SEVERITY_ERROR ? "error" : severity == SEVERITY_WARNING ? "warning" : "note";
}

void report_add_verdict(const struct fleet *fleet, struct buf *out)
{
    const struct fleet_summary *summary = &fleet->summary;
    const struct bar *bar = &fleet->bar;

    buf_add_string(out, summary->passed ? "passed: " : "failed: ");
    if (summary->below)
        buf_printf(out, "%zu server%s under %d", summary->below,
                   summary->below == 1 ? " scores" : "s score", bar->score);
    else
        buf_printf(out, "no graded server scores under %d", bar->score);
    if (summary->ungraded)
        buf_printf(out, "; %zu server%s not graded (%s --allow-ungraded)", summary->ungraded,
                   plural(summary->ungraded), bar->allow_ungraded ? "passed by" : "see");
    if (summary->sources_incomplete)
        buf_printf(out, "; %zu source%s not read in full (%s --allow-unread)",
                   summary->sources_incomplete, plural(summary->sources_incomplete),
                   bar->allow_unread ? "passed by" : "see");
}

void report_add_differences(unsigned differences, struct buf *out)
{
    for (size_t i = 0; difference_names[i]; i++)
        if (differences & 1U << i)
            buf_printf(out, "%s%s", difference_names[i], differences >> (i + 1) ? ", " : "");
}

void report_add_counts(const struct count *list, struct buf *out)
{
    for (; list; list = list->next) {
        buf_add_fitted(out, list->name, NAME_WIDTH);
        if (list->kind.len) {
            buf_add_string(out, " (");
            buf_add_fitted(out, list->kind, NAME_WIDTH);
            buf_add_char(out, ')');
        } else {
            buf_printf(out, "=%" PRIu64, list->count);
        }
        buf_add_string(out, list->next ? ", " : "");
    }
}
