/* The JSON report, inside the page that tools/embed-page makes of page/. */
#include "audit/report.h"

static const struct {
    const char *before, *after;
} page = {
#include "page.inc"
};

void report_as_html(const struct fleet *fleet, const struct report_options *options,
                    struct buf *out)
{
    AUTO(buf_free) struct buf json = { 0 };

    report_as_json(fleet, options, &json);
    buf_add_string(out, page.before);
    /* Only a '<' can end a script element or change how it is read, and JSON has it in strings. */
    for (const char *at = buf_string(&json); *at;) {
        size_t len = strcspn(at, "<");
        buf_add(out, at, len);
        buf_add_string(out, at[len] ? "\\u003c" : "");
        at += len + (at[len] != '\0');
    }
    buf_add_string(out, page.after);
    out->failed |= json.failed;
}
