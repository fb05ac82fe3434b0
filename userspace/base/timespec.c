#include "base/timespec.h"

#include <ctype.h>
#include <string.h>

#include "base/clock.h"
#include "base/macro.h"

#define LONGEST_DURATION_NS (3650 * 86400 * NS_PER_S)

/* Returns what follows, or NULL. */
static const char *parse_clock_and_zone(const char *text, struct tm *time, long *offset_s)
{
    struct tm zone = { 0 };
    const char *rest = strptime(text, "%H:%M:%S", time);

    if (rest && *rest == '.')
        rest += 1 + strspn(rest + 1, "0123456789");
    if (rest && *rest == 'z')
        return rest + 1;
    rest = rest ? strptime(rest, "%z", &zone) : NULL;
    *offset_s = zone.tm_gmtoff;
    return rest;
}

bool parse_time(const char *text, uint64_t *unix_ns)
{
    struct tm time = { 0 };
    long offset_s = 0;
    const char *rest = strptime(text, "%Y-%m-%d", &time);

    if (rest && *rest && strchr("Tt ", *rest))
        rest = parse_clock_and_zone(rest + 1, &time, &offset_s);
    int day = time.tm_mday;
    time_t seconds = timegm(&time) - offset_s;
    /* timegm() turns the 30th of February into a day of March. */
    if (!rest || *rest || time.tm_mday != day || seconds < 0 || time.tm_year >= 600)
        return false;
    *unix_ns = (uint64_t)seconds * NS_PER_S;
    return true;
}

bool parse_duration(const char *text, uint64_t *ns)
{
    static const struct {
        const char *name;
        uint64_t ns;
    } units[] = { { "ms", NS_PER_MS },      { "s", NS_PER_S },        { "m", 60 * NS_PER_S },
                  { "min", 60 * NS_PER_S }, { "h", 3600 * NS_PER_S }, { "d", 86400 * NS_PER_S } };
    char *unit;
    uint64_t count = strtoull(text, &unit, 10);

    for (size_t i = 0; i < ARRAY_SIZE(units) && isdigit((uint8_t)text[0]); i++) {
        if (strcmp(unit, units[i].name) == 0 && count &&
            count <= LONGEST_DURATION_NS / units[i].ns) {
            *ns = count * units[i].ns;
            return true;
        }
    }
    return false;
}
