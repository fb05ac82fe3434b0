#include "policy/hours.h"

#include <ctype.h>
#include <errno.h>

#include "base/clock.h"
#include "policy/ledger.h"
#include "policy/zone.h"

#define ZONE_DIRECTORY "/usr/share/zoneinfo"
#define MAX_ZONE_NAME 64
#define MAX_ZONE_BYTES (256 * KIB)
#define EVERY_DAY 0x7f

struct window {
    const struct zone *zone;
    unsigned days; /* on which it opens: a bit each, from Sunday */
    int64_t from_s, to_s;
};

struct hours {
    struct window *windows;
    size_t count;
};

/* With no dots, it cannot lead out of the directory. */
static bool is_zone_name(const char *name)
{
    size_t len = 0;

    while (isalnum((uint8_t)name[len]) || (name[len] && strchr("/_+-", name[len])))
        len++;
    return isupper((uint8_t)name[0]) && !name[len] && len <= MAX_ZONE_NAME;
}

static int read_zone(const struct field *field, void *window)
{
    const char *name = field->value->text;
    char path[sizeof(ZONE_DIRECTORY "/") + MAX_ZONE_NAME];
    struct text tzif;

    if (!is_zone_name(name))
        return field_error(field, "'zone' takes a name such as Europe/Berlin or UTC");
    if (strcmp(name, "UTC") == 0)
        return 0;
    snprintf(path, sizeof(path), ZONE_DIRECTORY "/%s", name);
    int r = field_read_file(field, path, MAX_ZONE_BYTES, NULL, &tzif);
    if (r < 0)
        return r;
    r = zone_parse(tzif, field->arena, &((struct window *)window)->zone);
    return r < 0 ? field_error(field, "cannot use %s as a time zone: %s", path, strerror(-r)) : 0;
}

static int read_day(const struct field *field, struct text name, unsigned *ret)
{
    static const char *const names[] = { "sun", "mon", "tue", "wed", "thu", "fri", "sat", NULL };
    char lower[16] = "";
    struct tree word = { .kind = TREE_SCALAR, .text = lower };
    struct field day = *field;
    struct setting position = { 0 };

    for (size_t i = 0; i < MIN(name.len, sizeof(lower) - 1); i++)
        lower[i] = (char)tolower((uint8_t)name.ptr[i]);
    day.value = &word;
    int r = field_read_word(&day, names, &position);
    *ret = position.value - 1;
    return r;
}

/* One day, or a range that may wrap, such as fri-mon. */
static int read_day_range(const struct field *field, const char *range, unsigned *days)
{
    size_t len = strcspn(range, "-");
    unsigned day, last;

    if (read_day(field, (struct text){ range, len }, &day) < 0 ||
        read_day(field, text_of(range[len] ? range + len + 1 : range), &last) < 0)
        return -EINVAL;
    for (; day != last; day = (day + 1) % 7)
        *days |= 1U << day;
    *days |= 1U << last;
    return 0;
}

static int read_days(const struct field *field, void *target)
{
    struct window *window = target;
    struct string_list ranges;

    int r = field_read_strings(field, &ranges);
    if (r == 0 && ranges.count == 0)
        return field_error(field, "'days' is empty, so this window can never open");
    window->days = 0;
    for (size_t i = 0; r == 0 && i < ranges.count; i++)
        r = read_day_range(field, ranges.items[i], &window->days);
    return r;
}

static int read_clock(const struct field *field, int64_t latest_s, int64_t *ret)
{
    const char *text = field->value->text;
    size_t colon = strspn(text, "0123456789");

    if ((colon == 1 || colon == 2) && text[colon] == ':' && strspn(text + colon + 1, "012345") &&
        isdigit((uint8_t)text[colon + 2]) && !text[colon + 3]) {
        *ret = strtol(text, NULL, 10) * 3600 + strtol(text + colon + 1, NULL, 10) * 60;
        if (*ret <= latest_s)
            return 0;
    }
    return field_error(field, "'%s' takes a time of day, such as \"09:00\" or \"17:30\"",
                       field->name);
}

static int read_from(const struct field *field, void *window)
{
    return read_clock(field, SECONDS_PER_DAY - 1, &((struct window *)window)->from_s);
}

static int read_to(const struct field *field, void *window)
{
    return read_clock(field, SECONDS_PER_DAY, &((struct window *)window)->to_s);
}

static int read_window(const struct field *field, void *target)
{
    static const struct key keys[] = { { "zone", read_zone },
                                       { "days", read_days },
                                       { "from", read_from },
                                       { "to", read_to },
                                       { 0 } };
    struct window *window = target;

    *window = (struct window){ .days = EVERY_DAY, .to_s = SECONDS_PER_DAY };
    int r = field_read_mapping(field, keys, window);
    if (r == 0 && window->from_s == window->to_s)
        return field_error(field, "this window can never open: 'from' and 'to' are the same");
    if (window->to_s < window->from_s)
        window->to_s += SECONDS_PER_DAY;
    return r;
}

int hours_read(const struct field *field, void **ret)
{
    struct hours *hours = *ret = arena_alloc(field->arena, 1, sizeof(*hours));
    void *windows = NULL;
    if (!hours)
        return field_error(field, "out of memory");

    int r = field_read_items(field, sizeof(struct window), read_window, &windows);
    *hours = (struct hours){ windows, field_item_count(field) };
    return r;
}

/* How long until it opens if the clocks do not change; 0 if it is open. */
static int64_t wait_on_wall_clock(const struct window *window, int64_t local_s)
{
    /* Yesterday's window may still be open. */
    for (int64_t day = local_s / SECONDS_PER_DAY - 1;; day++) {
        int64_t midnight_s = day * SECONDS_PER_DAY;
        if ((window->days & 1U << weekday_of(day)) && local_s < midnight_s + window->to_s)
            return MAX(midnight_s + window->from_s - local_s, 0);
    }
}

static int64_t next_open(const struct window *window, int64_t unix_s)
{
    for (;;) {
        struct zone_period period = zone_period_at(window->zone, unix_s);
        int64_t opens_s = unix_s + wait_on_wall_clock(window, unix_s + period.offset_s);
        if (opens_s < period.until_s)
            return opens_s;
        unix_s = period.until_s;
    }
}

void hours_check(const void *data, struct call *call)
{
    AUTO(buf_free) struct buf mend = { 0 };
    const struct hours *hours = data;
    int64_t now_s = (int64_t)(call->now.unix_ns / NS_PER_S), opens_s = INT64_MAX;

    for (size_t i = 0; i < hours->count; i++) {
        int64_t candidate_s = next_open(&hours->windows[i], now_s);
        opens_s = MIN(opens_s, candidate_s);
    }
    if (opens_s == now_s)
        return;
    uint64_t wait_ms = add_retry_advice(&mend, (uint64_t)opens_s * NS_PER_S - call->now.unix_ns);
    call_refuse(call, &(struct objection){ .rule = "time.window",
                                           .reason = TEXT("it is outside the allowed hours"),
                                           .mend = buf_text(&mend),
                                           .retry_after_ms = wait_ms });
}
