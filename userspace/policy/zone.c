#include "policy/zone.h"

#include <ctype.h>
#include <errno.h>

#include "base/macro.h"

#define HEADER_BYTES 44
#define COUNTS_OFFSET 20
#define TYPE_BYTES 6
#define MAX_OFFSET_S (26 * INT64_C(3600))
#define MEAN_YEAR_S 31556952

struct transition {
    int64_t at_s;
    int64_t offset_s;
};

/* When the clocks change each year, in the footer's notation. */
struct yearly_change {
    char form; /* 'M': month, week, day; 'J': from 1, never counting 29 February; else from 0 */
    int month, week, day;
    int64_t local_s;
};

struct zone {
    int64_t first_offset_s;
    struct transition *transitions;
    size_t count;

    /* After the last transition. */
    bool has_footer, has_summer;
    int64_t standard_s, summer_s;
    struct yearly_change start, end;
};

/* The footer. Each function returns what follows, or NULL, and passes a NULL on. */

static const char *parse_char(const char *text, char expected)
{
    return text && *text == expected ? text + 1 : NULL;
}

static const char *parse_number(const char *text, int min, int max, int *ret)
{
    char *rest;

    if (!text || !isdigit((uint8_t)*text))
        return NULL;
    long number = strtol(text, &rest, 10);
    if (number < min || number > max)
        return NULL;
    *ret = (int)number;
    return rest;
}

static const char *parse_name(const char *text)
{
    if (parse_char(text, '<'))
        return parse_char(strchr(text, '>'), '>');
    const char *rest = text;
    while (rest && isalpha((uint8_t)*rest))
        rest++;
    return rest == text ? NULL : rest;
}

static const char *parse_clock(const char *text, int max_hours, int64_t *ret)
{
    bool negative = parse_char(text, '-');
    int hours = 0, minutes = 0, seconds = 0;

    text = parse_number(negative || parse_char(text, '+') ? text + 1 : text, 0, max_hours, &hours);
    if (parse_char(text, ':'))
        text = parse_number(text + 1, 0, 59, &minutes);
    if (parse_char(text, ':'))
        text = parse_number(text + 1, 0, 59, &seconds);
    *ret = (int64_t)(negative ? -1 : 1) * (hours * 3600 + minutes * 60 + seconds);
    return text;
}

/* POSIX counts offsets westward. */
static const char *parse_offset(const char *text, int64_t *ret)
{
    text = parse_clock(text, 24, ret);
    *ret = -*ret;
    return text;
}

static const char *parse_change(const char *text, struct yearly_change *change)
{
    text = parse_char(text, ',');
    if (!text)
        return NULL;
    *change = (struct yearly_change){ .form = *text, .local_s = 7200 };
    if (change->form == 'M') {
        text = parse_number(text + 1, 1, 12, &change->month);
        text = parse_number(parse_char(text, '.'), 1, 5, &change->week);
        text = parse_number(parse_char(text, '.'), 0, 6, &change->day);
    } else if (change->form == 'J') {
        text = parse_number(text + 1, 1, 365, &change->day);
    } else {
        text = parse_number(text, 0, 365, &change->day);
    }
    return parse_char(text, '/') ? parse_clock(text + 1, 167, &change->local_s) : text;
}

static bool parse_footer(struct text footer, struct zone *zone)
{
    char line[128];

    snprintf(line, sizeof(line), "%.*s", TEXT_ARGS(footer));
    const char *text = parse_char(line, '\n');
    if (parse_char(text, '\n'))
        return true;
    zone->has_footer = true;
    text = parse_offset(parse_name(text), &zone->standard_s);
    if (parse_char(text, '\n'))
        return true;
    zone->has_summer = true;
    zone->summer_s = zone->standard_s + 3600;
    text = parse_name(text);
    if (!parse_char(text, ','))
        text = parse_offset(text, &zone->summer_s);
    return parse_char(parse_change(parse_change(text, &zone->start), &zone->end), '\n');
}

/* The tables */

static uint64_t big_endian(const char *bytes, size_t len)
{
    uint64_t number = 0;

    for (size_t i = 0; i < len; i++)
        number = number << 8 | (uint8_t)bytes[i];
    return number;
}

struct block {
    const char *data;
    uint64_t leap_count, time_count, type_count;
};

/* Takes a header and its data off the front of `tzif`. */
static bool take_block(struct text *tzif, size_t time_bytes, struct block *ret)
{
    uint64_t counts[6]; /* UT flags, standard flags, leap seconds, times, types, name bytes */

    if (tzif->len < HEADER_BYTES || !text_starts_with(*tzif, TEXT("TZif")) || tzif->ptr[4] < '2')
        return false;
    for (size_t i = 0; i < ARRAY_SIZE(counts); i++)
        counts[i] = big_endian(tzif->ptr + COUNTS_OFFSET + 4 * i, 4);
    uint64_t len = HEADER_BYTES + counts[0] + counts[1] + counts[2] * (time_bytes + 4) +
                   counts[3] * (time_bytes + 1) + counts[4] * TYPE_BYTES + counts[5];
    if (len > tzif->len)
        return false;
    *ret = (struct block){ tzif->ptr + HEADER_BYTES, counts[2], counts[3], counts[4] };
    *tzif = text_skip(*tzif, len);
    return true;
}

static bool read_type(const struct block *block, uint8_t index, int64_t *offset_s)
{
    if (index >= block->type_count)
        return false;
    *offset_s = (int32_t)big_endian(block->data + block->time_count * 9 + index * TYPE_BYTES, 4);
    return llabs(*offset_s) <= MAX_OFFSET_S;
}

static bool read_transitions(const struct block *block, struct zone *zone)
{
    for (size_t i = 0; i < zone->count; i++) {
        struct transition *transition = &zone->transitions[i];
        transition->at_s = (int64_t)big_endian(block->data + 8 * i, 8);
        if (!read_type(block, block->data[8 * zone->count + i], &transition->offset_s) ||
            (i && transition->at_s <= transition[-1].at_s))
            return false;
    }
    return read_type(block, 0, &zone->first_offset_s);
}

int zone_parse(struct text tzif, struct arena *arena, const struct zone **ret)
{
    struct block block;

    /* The first block has 32-bit times, for old readers. Unix time has no leap seconds. */
    if (!take_block(&tzif, 4, &block) || !take_block(&tzif, 8, &block) || block.leap_count)
        return -EBADMSG;
    struct zone *zone = arena_alloc(arena, 1, sizeof(*zone));
    struct transition *transitions = arena_alloc(arena, block.time_count + 1, sizeof(*transitions));
    if (!zone || !transitions)
        return -ENOMEM;
    *zone = (struct zone){ .transitions = transitions, .count = block.time_count };
    if (!read_transitions(&block, zone) || !parse_footer(tzif, zone))
        return -EBADMSG;
    *ret = zone;
    return 0;
}

/* Looking up */

static int64_t leap_days_before(int64_t year)
{
    return (year - 1) / 4 - (year - 1) / 100 + (year - 1) / 400;
}

/* Days since 1970. Month 13 is the next January. */
static int64_t first_of_month(int64_t year, int month)
{
    static const int before[] = { 0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365 };

    return (year - 1970) * 365 + before[month - 1] + leap_days_before(year + (month > 2)) -
           leap_days_before(1970);
}

static int64_t day_of_change(const struct yearly_change *change, int64_t year)
{
    if (change->form == 'J' && change->day >= 60)
        return first_of_month(year, 3) + change->day - 60;
    if (change->form != 'M')
        return first_of_month(year, 1) + change->day - (change->form == 'J');

    int64_t day = first_of_month(year, change->month);
    day += (change->day - weekday_of(day) + 7) % 7 + 7 * (change->week - 1);
    return day < first_of_month(year, change->month + 1) ? day : day - 7;
}

static int64_t time_of_change(const struct yearly_change *change, int64_t year, int64_t offset_s)
{
    return day_of_change(change, year) * SECONDS_PER_DAY + change->local_s - offset_s;
}

static struct zone_period period_by_footer(const struct zone *zone, int64_t unix_s)
{
    struct zone_period period = { zone->standard_s, INT64_MAX };
    int64_t about = 1970 + unix_s / MEAN_YEAR_S, latest_s = INT64_MIN;

    for (int64_t year = about - 1; zone->has_summer && year <= about + 1; year++) {
        const struct transition changes[] = {
            { time_of_change(&zone->start, year, zone->standard_s), zone->summer_s },
            { time_of_change(&zone->end, year, zone->summer_s), zone->standard_s },
        };
        for (size_t i = 0; i < ARRAY_SIZE(changes); i++) {
            if (changes[i].at_s > unix_s) {
                period.until_s = MIN(period.until_s, changes[i].at_s);
            } else if (changes[i].at_s >= latest_s) {
                latest_s = changes[i].at_s;
                period.offset_s = changes[i].offset_s;
            }
        }
    }
    return period;
}

struct zone_period zone_period_at(const struct zone *zone, int64_t unix_s)
{
    if (!zone)
        return (struct zone_period){ 0, INT64_MAX };

    size_t past = 0;
    for (size_t future = zone->count; past < future;) {
        size_t middle = past + (future - past) / 2;
        if (zone->transitions[middle].at_s <= unix_s)
            past = middle + 1;
        else
            future = middle;
    }
    if (past == zone->count && zone->has_footer)
        return period_by_footer(zone, unix_s);
    return (struct zone_period){ past ? zone->transitions[past - 1].offset_s : zone->first_offset_s,
                                 past < zone->count ? zone->transitions[past].at_s : INT64_MAX };
}
