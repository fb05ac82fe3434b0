/* The forms of an audit's report. Each writes a finished fleet to an empty buffer. */
#pragma once

#include "audit/fleet.h"

struct report_options {
    uint64_t unix_ns;
    size_t width;  /* of the terminal, or 0 */
    bool findings; /* the text lists them for servers from inventories too */
};

typedef void report_fn(const struct fleet *fleet, const struct report_options *options,
                       struct buf *out);

report_fn report_as_text, report_as_json, report_as_sarif, report_as_html;

/* One line on whether the fleet meets its bar, which must have a score, and if not, why. */
void report_add_verdict(const struct fleet *fleet, struct buf *out);

/* Names joined by commas, made safe for a terminal. */
void report_add_differences(unsigned differences, struct buf *out);
void report_add_counts(const struct count *list, struct buf *out);

/* "note", "warning" or "error". */
const char *report_severity_name(enum severity severity);

static inline const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}
