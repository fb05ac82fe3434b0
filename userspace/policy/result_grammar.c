/* Reads the keys `mask` and `results`. */
#include "policy/result_rules.h"

#define MAX_DETECTORS 256
#define MAX_KEY_BYTES (4 * KIB)
#define MIN_RESULT_BYTES KIB
#define MAX_RESULT_BYTES (1024 * MIB)

const char *const result_check_keys[] = { "output_schema", "hidden_text", "instructions",
                                          "sampling",      "elicitation", NULL };
const char *const result_action_words[] = { "allow", "record", "deny", NULL };
const char *const mask_style_words[] = { "full", "partial", "label", "hash", NULL };

static struct result_rules *rules_of(const struct field *field, struct policy_server *server)
{
    if (!server->results)
        server->results = arena_alloc(field->arena, 1, sizeof(*server->results));
    return server->results;
}

static struct setting setting_at(const struct field *field, unsigned value)
{
    return (struct setting){ value, field->line, field->preset };
}

/* One item at a time, so that an error has its line. */
static int try_config(const struct field *field, const struct mask_config *config)
{
    AUTO(mask_rules_freep) struct mask_rules *rules = NULL;
    AUTO(buf_free) struct buf why = { 0 };

    if (mask_rules_new(config, &rules, &why) == 0)
        return 0;
    const char *numbered = "exception 1: ";
    bool is_numbered = text_starts_with(buf_text(&why), text_of(numbered));
    return field_error(field, "in '%s': %s", field->name,
                       buf_string(&why) + (is_numbered ? strlen(numbered) : 0));
}

/* The kind `secret` cannot be named: as a slip for `secrets` it would mask almost nothing. */
static int check_detector(const struct field *field)
{
    const char *names[MAX_DETECTORS + 1] = { 0 };
    struct setting word;

    for (size_t i = 0, count = 0; i < MAX_DETECTORS && mask_detector_name(i); i++)
        if (strcmp(mask_detector_name(i), "secret") != 0)
            names[count++] = mask_detector_name(i);
    return field_read_word(field, names, &word);
}

static int read_detectors(const struct field *field, void *target)
{
    struct mask_config *mask = &((struct result_rules *)target)->mask;
    struct string_list names = { 0 };

    int r = field_read_strings(field, &names);
    if (r == 0 && names.count > MAX_DETECTORS)
        return field_error(field, "more than %d detectors", MAX_DETECTORS);
    if (r == 0 && field->value->kind == TREE_SCALAR)
        r = check_detector(field);
    for (const struct tree_item *item = field->value->items; item && r == 0; item = item->next) {
        struct field element = field_of_item(field, item);
        r = check_detector(&element);
    }
    mask->detectors = names.items;
    mask->detector_count = names.count;
    return r;
}

static int read_patterns(const struct field *field, void *target)
{
    struct mask_config *mask = &((struct result_rules *)target)->mask;

    int r = field_expect(field, TREE_MAPPING);
    if (r < 0)
        return r;
    if (field->value->count > MASK_MAX_PATTERNS)
        return field_error(field, "more than %d patterns", MASK_MAX_PATTERNS);
    struct mask_pattern *next = arena_alloc(field->arena, field->value->count, sizeof(*next));
    if (!next)
        return field_error(field, "out of memory");
    mask->patterns = next;
    mask->pattern_count = field->value->count;
    for (const struct tree_item *item = field->value->items; item && r == 0; item = item->next) {
        struct field member = field_of_item(field, item);
        *next = (struct mask_pattern){ member.name, member.value->text };
        r = field_expect(&member, TREE_SCALAR);
        member.name = field->name;
        if (r == 0)
            r = try_config(&member, &(struct mask_config){ .patterns = next, .pattern_count = 1 });
        next++;
    }
    return r;
}

static int read_exception_regex(const struct field *field, void *exception)
{
    *(struct mask_exception *)exception = (struct mask_exception){ field->value->text, true };
    return field_expect(field, TREE_SCALAR);
}

static int read_exception(const struct field *field, struct mask_exception *exception)
{
    static const struct key keys[] = { { "regex", read_exception_regex }, { NULL, NULL } };

    exception->text = field->value->text;
    int r = field->value->kind == TREE_MAPPING ? field_read_mapping(field, keys, exception)
                                               : field_expect(field, TREE_SCALAR);
    return r
               ?: try_config(field, &(struct mask_config){ .exceptions = exception,
                                                           .exception_count = 1 });
}

static int read_except(const struct field *field, void *target)
{
    struct mask_config *mask = &((struct result_rules *)target)->mask;

    int r = field_expect(field, TREE_SEQUENCE);
    if (r < 0)
        return r;
    if (field->value->count > MASK_MAX_EXCEPTIONS)
        return field_error(field, "more than %d values in 'except'", MASK_MAX_EXCEPTIONS);
    struct mask_exception *next = arena_alloc(field->arena, field->value->count, sizeof(*next));
    if (!next)
        return field_error(field, "out of memory");
    mask->exceptions = next;
    mask->exception_count = field->value->count;
    for (const struct tree_item *item = field->value->items; item && r == 0; item = item->next) {
        struct field element = field_of_item(field, item);
        r = read_exception(&element, next++);
    }
    return r;
}

static int read_style(const struct field *field, void *rules)
{
    return field_read_word(field, mask_style_words, &((struct result_rules *)rules)->style);
}

static int read_key_file(const struct field *field, void *rules)
{
    struct text key = { 0 };

    int r = field_expect(field, TREE_SCALAR)
                ?: field_read_file(field, field->value->text, MAX_KEY_BYTES, NULL, &key);
    if (r < 0)
        return r;
    while (key.len && (key.ptr[key.len - 1] == '\n' || key.ptr[key.len - 1] == '\r'))
        key.len--;
    key.ptr = arena_copy(field->arena, key);
    if (!key.ptr)
        return field_error(field, "out of memory");
    ((struct result_rules *)rules)->mask.hash_key = key;
    return try_config(field, &(struct mask_config){ .style = MASK_STYLE_HASH, .hash_key = key });
}

static int read_withhold(const struct field *field, void *rules)
{
    bool withhold = false;

    int r = field_read_bool(field, &withhold);
    ((struct result_rules *)rules)->withhold = setting_at(field, withhold);
    return r;
}

int read_mask(const struct field *field, void *server)
{
    static const struct key keys[] = {
        { "detectors", read_detectors },
        { "patterns", read_patterns },
        { "except", read_except },
        { "style", read_style },
        { "key_file", read_key_file },
        { "withhold", read_withhold },
        { NULL, NULL },
    };
    struct result_rules *rules = rules_of(field, server);
    if (!rules)
        return field_error(field, "out of memory");

    ((struct policy_server *)server)->mask_source = field->value;
    int r = field->value->kind == TREE_MAPPING ? field_read_mapping(field, keys, rules)
                                               : read_detectors(field, rules);
    if (r < 0)
        return r;
    rules->masking = setting_at(field, rules->mask.detector_count || rules->mask.pattern_count);
    bool hashes = rules->style.value == MASK_STYLE_HASH + 1;
    if (hashes != (rules->mask.hash_key.len > 0))
        return field_error(field, hashes ? "'style: hash' needs a 'key_file'"
                                         : "'key_file' is only for 'style: hash'");
    return 0;
}

static int read_max_size(const struct field *field, void *rules)
{
    size_t bytes = 0;

    int r = field_read_size(field, MAX_RESULT_BYTES, &bytes);
    if (r == 0 && bytes < MIN_RESULT_BYTES)
        return field_error(field, "'max_size' is at least 1KiB, since a refusal has to fit");
    ((struct result_rules *)rules)->max_size = setting_at(field, (unsigned)bytes);
    return r;
}

static int read_check(const struct field *field, void *rules)
{
    size_t check = 0;

    while (check + 1 < RESULT_CHECKS && strcmp(result_check_keys[check], field->name) != 0)
        check++;
    return field_read_word(field, result_action_words,
                           &((struct result_rules *)rules)->checks[check]);
}

int read_results(const struct field *field, void *server)
{
    struct key keys[RESULT_CHECKS + 2] = { { "max_size", read_max_size } };
    struct result_rules *rules = rules_of(field, server);

    for (size_t i = 0; i < RESULT_CHECKS; i++)
        keys[i + 1] = (struct key){ result_check_keys[i], read_check };
    return rules ? field_read_mapping(field, keys, rules) : field_error(field, "out of memory");
}
