/* Times and durations as people write them. */
#include "test/unit/unit.h"

#include "base/clock.h"
#include "base/macro.h"
#include "base/timespec.h"

struct example {
    const char *text;
    uint64_t ns;
};

static void assert_parses(bool (*parse)(const char *, uint64_t *), struct example example)
{
    uint64_t ns = 0;

    if (!parse(example.text, &ns) || ns != example.ns)
        fail_msg("'%s' was misread", example.text);
}

static void assert_refused(bool (*parse)(const char *, uint64_t *), const char *text)
{
    uint64_t ns = 0;

    if (parse(text, &ns))
        fail_msg("'%s' was accepted", text);
}

static void times(UNUSED void **state)
{
    static const char *const same[] = { "2028-02-29",
                                        "2028-02-29T00:00:00Z",
                                        "2028-02-29t00:00:00z",
                                        "2028-02-29 00:00:00.999Z",
                                        "2028-02-29T05:30:00+05:30",
                                        "2028-02-28T23:00:00-01:00" };
    static const char *const bad[] = { "",
                                       "2027-02-29",
                                       "2027-13-01",
                                       "27-01-31",
                                       "31/01/2027",
                                       "1969-12-31",
                                       "2500-01-01",
                                       "2027-01-31T",
                                       "2027-01-31T09:30Z",
                                       "2027-01-31T09:30:00",
                                       "2027-01-31T24:00:00Z",
                                       "2027-01-31 soon",
                                       "2027-01-31T09:30:00Zx" };

    setenv("TZ", "XXX-9", 1);
    for (size_t i = 0; i < ARRAY_SIZE(same); i++)
        assert_parses(parse_time, (struct example){ same[i], 1835395200 * NS_PER_S });
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
        assert_refused(parse_time, bad[i]);
}

static void durations(UNUSED void **state)
{
    static const struct example good[] = {
        { "500ms", 500 * NS_PER_MS }, { "30s", 30 * NS_PER_S },  { "10m", 600 * NS_PER_S },
        { "10min", 600 * NS_PER_S },  { "2h", 7200 * NS_PER_S }, { "3650d", 315360000 * NS_PER_S },
    };
    static const char *const bad[] = { "",      "30",  "s",     "0s",
                                       "-1s",   "+1s", " 1s",   "1.5h",
                                       "1h30m", "1M",  "3651d", "18446744073709551617s" };

    for (size_t i = 0; i < ARRAY_SIZE(good); i++)
        assert_parses(parse_duration, good[i]);
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
        assert_refused(parse_duration, bad[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(times),
        cmocka_unit_test(durations),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
