#include "detect/mask_rules.h"

#include <assert.h>
#include <errno.h>

#include "base/spelling.h"
#include "detect/mask_hash.h"
#include "detect/mask_secrets.h"
#include "detect/pii.h"

#define MAX_EXPRESSIONS MAX(MASK_MAX_MARKS + MASK_MAX_PATTERNS, MASK_MAX_EXCEPTIONS)
#define MAX_EXPRESSION_LEN 1024
#define MIN_HASH_KEY 16

struct expressions {
    struct buf sources; /* each ends in NUL */
    size_t offsets[MAX_EXPRESSIONS];
    unsigned flags[MAX_EXPRESSIONS];
    unsigned count;
};

static bool is_first_of_its_kind(size_t index, const char *kind)
{
    struct mask_mark earlier;

    while (index-- > 0)
        if (mask_secret_mark(index, &earlier) && !strcmp(earlier.kind, kind))
            return false;
    return true;
}

const char *mask_detector_name(size_t index)
{
    static const char *const groups[] = { "secrets", "pii" };
    struct mask_mark mark;

    if (index < ARRAY_SIZE(groups))
        return groups[index];
    index -= ARRAY_SIZE(groups);
    if (index < PII_KIND_COUNT)
        return pii_kind_names[index];
    index -= PII_KIND_COUNT;
    for (size_t i = 0; mask_secret_mark(i, &mark); i++)
        if (is_first_of_its_kind(i, mark.kind) && index-- == 0)
            return mark.kind;
    return NULL;
}

static int check_detector(const char *name, struct buf *why)
{
    struct spelling spelling = { .wrong = text_of(name) };
    const char *known;

    for (size_t i = 0; (known = mask_detector_name(i)); i++) {
        if (!strcmp(name, known))
            return 0;
        spelling_consider(&spelling, text_of(known));
    }
    buf_printf(why, "unknown detector \"%s\"", name);
    if (spelling_is_close(&spelling))
        buf_printf(why, "; did you mean \"%.*s\"?", TEXT_ARGS(spelling.nearest));
    return -EINVAL;
}

static bool is_plain_name(const char *name)
{
    size_t len = 0;

    while (isalnum((uint8_t)name[len]) || mask_is_one_of(name[len], "_-"))
        len++;
    return len > 0 && len <= MASK_MAX_NAME && !name[len];
}

static int check_config(const struct mask_config *config, struct buf *why)
{
    if (config->pattern_count > MASK_MAX_PATTERNS ||
        config->exception_count > MASK_MAX_EXCEPTIONS) {
        buf_printf(why, "at most %d patterns and %d exceptions are allowed", MASK_MAX_PATTERNS,
                   MASK_MAX_EXCEPTIONS);
        return -E2BIG;
    }
    if (config->style == MASK_STYLE_HASH && config->hash_key.len < MIN_HASH_KEY) {
        buf_printf(why, "the hash style needs a key of at least %d bytes", MIN_HASH_KEY);
        return -EINVAL;
    }
    for (size_t i = 0; i < config->detector_count; i++)
        if (check_detector(config->detectors[i], why) < 0)
            return -EINVAL;
    for (size_t i = 0; i < config->pattern_count; i++) {
        if (!is_plain_name(config->patterns[i].name)) {
            buf_printf(why, "pattern \"%s\": a name is 1 to %d letters, digits, _ or -",
                       config->patterns[i].name, MASK_MAX_NAME);
            return -EINVAL;
        }
    }
    return 0;
}

static bool wants(const struct mask_config *config, const char *name)
{
    for (size_t i = 0; i < config->detector_count; i++)
        if (!strcmp(config->detectors[i], name))
            return true;
    return false;
}

static void add_mark(struct mask_rules *rules, struct mask_mark mark)
{
    assert(rules->mark_count < MASK_MAX_MARKS);
    rules->marks[rules->mark_count++] = mark;
}

static void choose_marks(struct mask_rules *rules, const struct mask_config *config)
{
    struct mask_mark mark;

    for (size_t i = 0; mask_secret_mark(i, &mark); i++)
        if (wants(config, "secrets") || wants(config, mark.kind))
            add_mark(rules, mark);
    rules->pii = wants(config, "pii") ? PII_DEFAULT : 0;
    for (size_t i = 0; i < PII_KIND_COUNT; i++)
        rules->pii |= wants(config, pii_kind_names[i]) ? PII_BIT(i) : 0;
    for (size_t i = 0; i < pii_mark_count; i++)
        if (rules->pii & pii_marks[i].kinds)
            add_mark(rules, pii_marks[i].mark);
}

static void add_expression(struct expressions *list, const char *before, const char *text,
                           bool is_regex, const char *after, unsigned flags)
{
    list->offsets[list->count] = list->sources.len;
    list->flags[list->count++] = flags;
    buf_add_string(&list->sources, before);
    for (; *text; text++) {
        if (is_regex)
            buf_add_char(&list->sources, *text);
        else
            buf_printf(&list->sources, "\\x%02x", (uint8_t)*text);
    }
    buf_add(&list->sources, after, strlen(after) + 1);
}

static int explain(hs_compile_error_t *error, struct buf *why)
{
    const char *message = error ? error->message : "out of memory";

    buf_add_string(why, message);
    if (strstr(message, "too large"))
        buf_add_string(why, " Make its counted repeats smaller, or use + in their place.");
    hs_free_compile_error(error);
    return -EINVAL;
}

/* Checked alone, so that an error's position is one in what the operator wrote. */
static int check_expression(const char *text, bool is_regex, struct buf *why)
{
    AUTO(freep) hs_expr_info_t *info = NULL;
    hs_compile_error_t *error = NULL;

    if (!*text || strlen(text) > MAX_EXPRESSION_LEN) {
        buf_printf(why, "must be 1 to %d bytes long", MAX_EXPRESSION_LEN);
        return -EINVAL;
    }
    if (!is_regex)
        return 0;
    if (hs_expression_info(text, HS_FLAG_ALLOWEMPTY, &info, &error) != HS_SUCCESS)
        return explain(error, why);
    if (info->min_width > 0)
        return 0;
    buf_add_string(why, "matches empty text");
    return -EINVAL;
}

/* `culprit` is set if one expression is to blame. */
static int compile(struct mask_rules *rules, const struct expressions *list,
                   hs_database_t **database, int *culprit, struct buf *why)
{
    const char *sources[MAX_EXPRESSIONS];
    unsigned ids[MAX_EXPRESSIONS];
    hs_compile_error_t *error = NULL;

    if (list->count == 0)
        return 0;
    if (list->sources.failed)
        return -ENOMEM;
    if (hs_valid_platform() != HS_SUCCESS) {
        buf_add_string(why, "this processor cannot run Vectorscan, which masking needs");
        return -ENOTSUP;
    }
    for (unsigned i = 0; i < list->count; i++) {
        sources[i] = list->sources.ptr + list->offsets[i];
        ids[i] = i;
    }
    if (hs_compile_multi(sources, list->flags, ids, list->count, HS_MODE_BLOCK, NULL, database,
                         &error) != HS_SUCCESS) {
        *culprit = error ? error->expression : -1;
        return explain(error, why);
    }
    return hs_alloc_scratch(*database, &rules->scratch) == HS_SUCCESS ? 0 : -ENOMEM;
}

static int compile_detectors(struct mask_rules *rules, const struct mask_config *config,
                             struct buf *why)
{
    AUTO(buf_free) struct buf cause = { 0 };
    struct expressions list = { 0 };
    int r = 0, culprit = -1;

    for (const struct mask_mark *mark = rules->marks; list.count < rules->mark_count; mark++) {
        char head[MASK_SOUGHT_LEN + 1] = { 0 };
        memcpy(head, mark->text, strnlen(mark->text, MASK_SOUGHT_LEN));
        add_expression(&list, "", mark->any_case ? head : mark->text, mark->is_regex, "",
                       mark->any_case ? HS_FLAG_CASELESS : 0);
    }
    for (size_t i = 0; r == 0 && i < config->pattern_count; i++) {
        const struct mask_pattern *pattern = &config->patterns[i];
        r = check_expression(pattern->regex, true, &cause);
        culprit = r < 0 ? (int)list.count : -1;
        add_expression(&list, "", pattern->regex, true, "",
                       HS_FLAG_SOM_LEFTMOST | HS_FLAG_MULTILINE);
        snprintf(rules->pattern_names[rules->pattern_count++], MASK_MAX_NAME + 1, "%s",
                 pattern->name);
    }
    if (r == 0)
        r = compile(rules, &list, &rules->database, &culprit, &cause);
    if (culprit >= (int)rules->mark_count)
        buf_printf(why, "pattern \"%s\": ", rules->pattern_names[culprit - rules->mark_count]);
    buf_add_text(why, buf_text(&cause));
    buf_free(&list.sources);
    return r;
}

static int compile_exceptions(struct mask_rules *rules, const struct mask_config *config,
                              struct buf *why)
{
    AUTO(buf_free) struct buf cause = { 0 };
    struct expressions list = { 0 };
    int r = 0, culprit = -1;

    for (size_t i = 0; r == 0 && i < config->exception_count; i++) {
        const struct mask_exception *exception = &config->exceptions[i];
        r = check_expression(exception->text, exception->is_regex, &cause);
        culprit = r < 0 ? (int)i : -1;
        add_expression(&list, "\\A(?:", exception->text, exception->is_regex, ")\\z",
                       HS_FLAG_SINGLEMATCH);
    }
    if (r == 0)
        r = compile(rules, &list, &rules->exceptions, &culprit, &cause);
    if (culprit >= 0)
        buf_printf(why, "exception %d: ", culprit + 1);
    buf_add_text(why, buf_text(&cause));
    buf_free(&list.sources);
    return r;
}

int mask_rules_new(const struct mask_config *config, struct mask_rules **ret, struct buf *why)
{
    AUTO(mask_rules_freep) struct mask_rules *rules = calloc(1, sizeof(*rules));
    int r = -ENOMEM;

    if (rules) {
        rules->references = 1;
        rules->style = config->style;
        rules->withhold = config->withhold;
        r = check_config(config, why);
    }
    if (r == 0) {
        mask_hash_set_key(rules, config->hash_key);
        choose_marks(rules, config);
        r = compile_detectors(rules, config, why);
    }
    if (r == 0)
        r = compile_exceptions(rules, config, why);
    if (r == -ENOMEM)
        buf_add_string(why, "out of memory");
    if (r == 0)
        *ret = MOVE(rules);
    return r;
}

void mask_rules_free(struct mask_rules *rules)
{
    if (!rules || --rules->references > 0)
        return;
    hs_free_database(rules->database);
    hs_free_database(rules->exceptions);
    hs_free_scratch(rules->scratch);
    buf_free(&rules->text);
    buf_free(&rules->segments);
    buf_free(&rules->waypoints);
    buf_free(&rules->originals);
    buf_free(&rules->findings);
    free(rules);
}
