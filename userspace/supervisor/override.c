#include "supervisor/override.h"

#include <errno.h>
#include <inttypes.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "json/json.h"

#define FORMAT "1"

const char *override_name(enum override override)
{
    static const char *const names[] = {
        [OVERRIDE_NONE] = "normal", [OVERRIDE_AUDIT] = "audit", [OVERRIDE_LOCKDOWN] = "lockdown"
    };
    return names[override];
}

bool override_has_expired(const struct override_order *order)
{
    return order->until_unix_s && unix_ns() / NS_PER_S >= order->until_unix_s;
}

static uint64_t number_in(const struct json_node *object, const char *name)
{
    const struct json_node *number = json_member(object, name);
    return json_is(number, JSON_KIND_NUMBER) ? strtoull(number->start, NULL, 10) : 0;
}

bool override_parse(struct text content, struct override_order *ret)
{
    AUTO(json_doc_free) struct json_doc doc = { 0 };
    AUTO(buf_free) struct buf scratch = { 0 };
    struct json_failure failure;

    const struct json_node *root = json_scan(&doc, content, 2, &failure);
    const struct json_node *format = json_member(root, "format"),
                           *reason = json_member(root, "reason");
    if (!format || !text_is(json_source(format), FORMAT))
        return false;
    *ret = (struct override_order){ .until_unix_s = number_in(root, "until"),
                                    .by = (uid_t)number_in(root, "by") };
    if (json_is(reason, JSON_KIND_STRING)) {
        struct text text = text_clip(json_decode(reason, &scratch), sizeof(ret->reason) - 1);
        snprintf(ret->reason, sizeof(ret->reason), "%.*s", TEXT_ARGS(text));
    }
    for (; ret->override <= OVERRIDE_LOCKDOWN; ret->override++)
        if (json_decodes_to(json_member(root, "mode"), text_of(override_name(ret->override))))
            return true;
    return false;
}

int override_read(const char *state_path, struct override_order *ret)
{
    AUTO(buf_free) struct buf path = { 0 }, content = { 0 };
    struct override_order order = { 0 };

    buf_printf(&path, "%s/" OVERRIDE_FILE, state_path);
    int r = file_read(buf_string(&path), 16 * KIB, &content);
    if (r < 0 && r != -ENOENT)
        return log_errno(r, "cannot read %s", buf_string(&path));
    if (r == 0 && !override_parse(buf_text(&content), &order))
        return log_error(
            -EBADMSG, "%s is not a mode in format " FORMAT "; 'callgate mode normal' replaces it",
            buf_string(&path));
    *ret = override_has_expired(&order) ? (struct override_order){ 0 } : order;
    return 0;
}

int override_write(const char *state_path, const struct override_order *order)
{
    AUTO(buf_free) struct buf content = { 0 };
    AUTO(closep) int directory = file_open_directory(state_path, ".");

    buf_printf(&content,
               "{\"format\":" FORMAT ",\"mode\":\"%s\",\"until\":%" PRIu64 ",\"by\":%u,\"reason\":",
               override_name(order->override), order->until_unix_s, order->by);
    buf_add_json_string(&content, text_of(order->reason));
    buf_add_string(&content, "}\n");
    int r = directory < 0    ? directory
            : content.failed ? -ENOMEM
                             : file_replace_at(directory, OVERRIDE_FILE, buf_text(&content), true);
    return r < 0 ? log_errno(r, "cannot write %s/" OVERRIDE_FILE, state_path) : 0;
}

void override_describe(const struct override_order *order, struct buf *out)
{
    time_t until = (time_t)order->until_unix_s;
    char when[32] = "it is lifted";
    struct tm parts;

    if (until && gmtime_r(&until, &parts))
        strftime(when, sizeof(when), "%FT%TZ", &parts);
    if (order->override != OVERRIDE_NONE)
        buf_printf(out, "until %s, ", when);
    buf_printf(out, "by uid %u%s", order->by, order->reason[0] ? ": " : "");
    buf_add_printable(out, text_of(order->reason));
}
