#include "otlp/sampler.h"

#include <endian.h>
#include <strings.h>

#include "base/log.h"
#include "otlp/variable.h"

/* W3C Trace Context makes that much of an id random. */
#define RANDOM_RANGE (UINT64_C(1) << 56)
#define PARENT_BASED "parentbased_"

static uint64_t load_threshold(void)
{
    struct variable argument = variable_of("OTEL_TRACES_SAMPLER_ARG");
    char *end;

    if (!argument.value)
        return 0;
    double ratio = strtod(argument.value, &end);
    if (*end == '\0' && ratio >= 0 && ratio <= 1)
        return RANDOM_RANGE - (uint64_t)(ratio * (double)RANDOM_RANGE);
    log_warning("%s is ignored: it must be a number from 0 to 1", argument.name);
    return 0;
}

struct otlp_sampler otlp_sampler_load(void)
{
    struct variable name = variable_of("OTEL_TRACES_SAMPLER");
    struct otlp_sampler sampler = { 0 };

    if (!name.value)
        return sampler;
    sampler.follows_parent = strncasecmp(name.value, PARENT_BASED, strlen(PARENT_BASED)) == 0;
    if (sampler.follows_parent)
        name.value += strlen(PARENT_BASED);
    if (variable_is(&name, "always_off")) {
        sampler.threshold = RANDOM_RANGE;
    } else if (variable_is(&name, "traceidratio")) {
        sampler.threshold = load_threshold();
    } else if (!variable_is(&name, "always_on")) {
        log_warning("%s is ignored: it must be always_on, always_off or traceidratio, with or "
                    "without " PARENT_BASED " before it",
                    name.name);
        sampler.follows_parent = false;
    }
    return sampler;
}

bool otlp_sampler_keeps(const struct otlp_sampler *sampler, const uint8_t trace_id[16],
                        enum otlp_parent parent)
{
    uint64_t low;

    if (sampler->follows_parent && parent != OTLP_NO_PARENT)
        return parent == OTLP_PARENT_SAMPLED;
    memcpy(&low, trace_id + sizeof(low), sizeof(low));
    return be64toh(low) % RANDOM_RANGE >= sampler->threshold;
}
