/* The keywords that look at a value as a whole. Equal values have one canonical spelling, so
 * const, enum and uniqueItems compare bytes. */
#include "base/table.h"
#include "schema/validator.h"

#define DIGITS_PER_STEP 4
#define STEPS_PER_CANONICAL_NODE 3
#define LONGEST_CHARACTER 12 /* an escaped surrogate pair */

struct item_slot {
    uint32_t hash;
    uint32_t offset; /* of the item from its array, in nodes; 0 in a free slot */
};

static uint64_t steps_to_read(const struct json_node *node)
{
    bool is_plain_string = node->kind == JSON_KIND_STRING && !node->escaped;
    return 1 + node->len / (is_plain_string ? BYTES_PER_STEP : DIGITS_PER_STEP);
}

bool schema_read_string(struct schema_validator *v, const struct json_node *string,
                        struct text *ret)
{
    if (!spend(v, steps_to_read(string)))
        return false;
    *ret = json_decode(string, &v->decoded);
    return !v->decoded.failed || out_of_memory(v);
}

static bool read_canonical(struct schema_validator *v, const struct json_node *value,
                           struct buf *scratch, struct text *ret)
{
    if (value->kind == JSON_KIND_STRING && !value->escaped) {
        *ret = json_source(value);
        return spend(v, steps_to_read(value));
    }
    if (!spend(v, steps_to_read(value) + (uint64_t)value->span * STEPS_PER_CANONICAL_NODE))
        return false;
    buf_clear(scratch);
    json_add_canonical(scratch, value);
    *ret = buf_text(scratch);
    return !scratch->failed || out_of_memory(v);
}

bool schema_is_listed(struct schema_validator *v, const struct op *op,
                      const struct json_node *value)
{
    struct text canonical;

    /* Spares respelling a large container only to compare it with a few scalars. */
    if (value->span > op->value->span)
        return false;
    return spend(v, schema_names_steps(&op->names)) &&
           read_canonical(v, value, &v->canonical, &canonical) &&
           schema_names_find(&op->names, canonical) != NAME_ABSENT;
}

static bool equals_canonical(struct schema_validator *v, const struct json_node *value,
                             struct text other)
{
    struct text canonical;
    return read_canonical(v, value, &v->decoded, &canonical) && text_equal(canonical, other);
}

bool schema_check_unique(struct schema_validator *v, const struct frame *frame, const struct op *op)
{
    const struct json_node *array = frame->value;
    size_t slot_count = 4, index = 0;
    struct text canonical;

    if (array->count < 2)
        return true;
    while (slot_count < (size_t)array->count * 2)
        slot_count *= 2;
    if (!spend(v, array->count))
        return false;
    buf_clear(&v->slots);
    struct item_slot *slots = (void *)buf_extend(&v->slots, slot_count * sizeof(*slots));
    if (!slots)
        return out_of_memory(v);
    memset(slots, 0, slot_count * sizeof(*slots));

    JSON_EACH_ELEMENT(item, array) {
        if (!read_canonical(v, item, &v->canonical, &canonical))
            return false;
        uint64_t hash = table_hash(canonical);
        size_t i = hash & (slot_count - 1);
        for (; slots[i].offset; i = (i + 1) & (slot_count - 1))
            if (slots[i].hash == hash >> 32 &&
                equals_canonical(v, array + slots[i].offset, canonical))
                return refuse(v, frame, op, index);
        slots[i] = (struct item_slot){ hash >> 32, (uint32_t)(item - array) };
        index++;
    }
    return true;
}

static bool check_type(struct schema_validator *v, const struct frame *frame, const struct op *op)
{
    const struct json_node *value = frame->value;

    if (op->types & 1U << value->kind)
        return true;
    if (op->types & TYPE_INTEGER && value->kind == JSON_KIND_NUMBER &&
        spend(v, steps_to_read(value)) && json_is_integral(value))
        return true;
    bool excused = refuse(v, frame, op, 0);
    v->fault.wanted_types = op->types;
    return excused;
}

static bool is_within_bound(struct schema_validator *v, const struct op *op,
                            const struct json_node *number)
{
    bool is_lower = op->keyword == KEYWORD_MINIMUM || op->keyword == KEYWORD_EXCLUSIVE_MINIMUM;

    if (!spend(v, steps_to_read(number) + steps_to_read(op->value)))
        return false;
    int order = json_compare_numbers(number, op->value);
    if (order == 0)
        return op->keyword == KEYWORD_MINIMUM || op->keyword == KEYWORD_MAXIMUM;
    return (order > 0) == is_lower;
}

static bool is_multiple(struct schema_validator *v, const struct op *op,
                        const struct json_node *number)
{
    /* Long division: a row for each digit and for some of the exponent, as wide as the divisor. */
    uint64_t width = MIN(op->value->len, JSON_MAX_DIVISOR_DIGITS), rows = number->len + 4 * width;

    return spend(v, steps_to_read(op->value) + rows * (1 + width / BYTES_PER_STEP)) &&
           json_is_multiple(number, op->value);
}

static bool check_length(struct schema_validator *v, const struct frame *frame, const struct op *op)
{
    size_t bytes = frame->value->len - 2;

    /* The spelling's length alone usually settles it. */
    if (bytes <= op->max && (bytes + LONGEST_CHARACTER - 1) / LONGEST_CHARACTER >= op->min)
        return true;
    if (!spend(v, steps_to_read(frame->value)))
        return false;
    size_t length = json_count_characters(frame->value);
    return (length >= op->min && length <= op->max) || refuse(v, frame, op, length);
}

static bool matches(struct schema_validator *v, const struct op *op, const struct json_node *string)
{
    struct text text;

    return schema_read_string(v, string, &text) &&
           schema_regex_search(op->regex, text, v->matcher, &v->budget);
}

bool schema_check_value(struct schema_validator *v, const struct frame *frame, const struct op *op)
{
    switch (op->keyword) {
    case KEYWORD_TYPE:
        return check_type(v, frame, op);
    case KEYWORD_CONST:
    case KEYWORD_ENUM:
        return schema_is_listed(v, op, frame->value) || refuse(v, frame, op, 0);
    case KEYWORD_MINIMUM ... KEYWORD_EXCLUSIVE_MAXIMUM:
        return is_within_bound(v, op, frame->value) || refuse(v, frame, op, 0);
    case KEYWORD_MULTIPLE_OF:
        return is_multiple(v, op, frame->value) || refuse(v, frame, op, 0);
    case KEYWORD_MIN_LENGTH:
    case KEYWORD_MAX_LENGTH:
        return check_length(v, frame, op);
    case KEYWORD_PATTERN:
        return matches(v, op, frame->value) || refuse(v, frame, op, 0);
    default:
        return refuse(v, frame, op, 0);
    }
}
