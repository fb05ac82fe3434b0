#include "policy/argument_pointer.h"

#include <errno.h>

#define MAX_STEPS 64
#define MAX_INDEX_DIGITS 9

static size_t index_of(struct text name)
{
    bool canonical = name.len == 1 || (name.len > 1 && name.ptr[0] != '0');

    if (!canonical || name.len > MAX_INDEX_DIGITS || strspn(name.ptr, "0123456789") != name.len)
        return SIZE_MAX;
    return strtoul(name.ptr, NULL, 10);
}

static int parse_step(const struct field *field, struct text written, struct pointer_step *step)
{
    if (text_is(written, "*") || text_is(written, "**")) {
        step->kind = written.len == 1 ? STEP_ANY : STEP_DEEP;
        return 0;
    }
    if (written.len == 0)
        return field_error(field, "the pointer '%s' has an empty step; \"/**\" is every value",
                           field->name);
    step->kind = written.ptr[0] == '*' ? STEP_SUFFIX : STEP_NAME;
    char *name = arena_alloc(field->arena, written.len + 1, 1);
    if (!name)
        return field_error(field, "out of memory");
    step->name.ptr = name;
    for (size_t i = step->kind == STEP_SUFFIX; i < written.len; i++) {
        char byte = written.ptr[i];
        if (byte == '*')
            return field_error(field, "in the pointer '%s', a star can only start a step",
                               field->name);
        if (byte == '~' && written.ptr[i + 1] != '0' && written.ptr[i + 1] != '1')
            return field_error(field, "in the pointer '%s', write '~0' for '~' and '~1' for '/'",
                               field->name);
        name[step->name.len++] = byte != '~' ? byte : written.ptr[++i] == '0' ? '~' : '/';
    }
    step->index = step->kind == STEP_NAME ? index_of(step->name) : SIZE_MAX;
    return 0;
}

int argument_pointer_parse(const struct field *field, struct argument_pointer *pointer)
{
    size_t count = 0;

    if (field->name[0] != '/')
        return field_error(field, "'%s' is not a JSON Pointer; the nearest is '/%s'", field->name,
                           field->name);
    for (const char *at = field->name; *at; at++)
        count += *at == '/';
    if (count > MAX_STEPS)
        return field_error(field, "a pointer has at most %d steps", MAX_STEPS);
    pointer->steps = arena_alloc(field->arena, count, sizeof(*pointer->steps));
    if (!pointer->steps)
        return field_error(field, "out of memory");
    for (const char *at = field->name; *at;) {
        struct pointer_step *step = &pointer->steps[pointer->step_count++];
        struct text written = { at + 1, strcspn(at + 1, "/") };
        if (parse_step(field, written, step) < 0)
            return -EINVAL;
        pointer->deep |= step->kind == STEP_DEEP;
        step->rest = at;
        at += 1 + written.len;
    }
    return 0;
}

/* Covers Latin-1, Greek and Cyrillic, and the two other letters that Go folds into ASCII. */
static uint32_t fold(uint32_t letter)
{
    static const struct {
        uint32_t first, last, lower;
    } capitals[] = {
        { 'A', 'Z', 'a' },       { 0xc0, 0xde, 0xe0 },    { 0x17f, 0x17f, 's' },
        { 0x391, 0x3ab, 0x3b1 }, { 0x400, 0x40f, 0x450 }, { 0x410, 0x42f, 0x430 },
        { 0x212a, 0x212a, 'k' },
    };

    for (size_t i = 0; i < ARRAY_SIZE(capitals) && letter >= capitals[i].first; i++)
        if (letter <= capitals[i].last)
            return letter - capitals[i].first + capitals[i].lower;
    return letter;
}

static uint32_t take_last_folded(struct text *text)
{
    size_t start = text->len - 1;

    while (start && ((uint8_t)text->ptr[start] & 0xc0) == 0x80)
        start--;
    uint32_t letter = (uint8_t)text->ptr[start];
    if (letter >= 0x80)
        utf8_decode(text_skip(*text, start), &letter);
    text->len = start;
    return fold(letter);
}

static bool matches_ignoring_case(const struct pointer_step *step, struct text name)
{
    struct text wanted = step->name;

    while (wanted.len && name.len)
        if (take_last_folded(&wanted) != take_last_folded(&name))
            return false;
    return wanted.len == 0 && (name.len == 0 || step->kind == STEP_SUFFIX);
}

static struct text decode(struct inspection *inspection, const struct json_node *string,
                          struct buf *scratch)
{
    if (string->escaped && !inspection_spend(inspection, string->len / BYTES_PER_STEP))
        return TEXT("");
    struct text text = json_decode(string, scratch);
    if (string->escaped && scratch->failed)
        budget_exhaust(&inspection->budget, "memory");
    return text;
}

static void refuse_type(struct inspection *inspection, unsigned types)
{
    AUTO(buf_free) struct buf names = { 0 }, reason = { 0 }, mend = { 0 };
    enum json_kind found = inspection->value->kind;

    if (!inspection_heeds(inspection, "argument.type"))
        return;
    for (enum json_kind kind = JSON_KIND_NULL; kind <= JSON_KIND_OBJECT; kind++)
        if (kind != JSON_KIND_FALSE && (types & TYPE_BIT(kind)))
            buf_printf(&names, "%s%s", names.len ? " or " : "", json_kind_name(kind));
    buf_printf(&reason, "the policy expects %s, got %s", buf_string(&names), json_kind_name(found));
    buf_printf(&mend, "Send a value of type %s%s.", buf_string(&names),
               found == JSON_KIND_NULL ? ", or leave the argument out" : "");
    inspection_refuse(inspection, "argument.type", buf_string(&reason), buf_string(&mend));
}

static bool is_active(const struct argument_rule *rule, const struct call *call)
{
    return !rule->kind->is_active || rule->kind->is_active(rule, call);
}

/* The objection is to the object, since a pointer to the member would quote its name. */
static void apply_to_member_names(const struct argument_rule *rule, struct inspection *inspection)
{
    JSON_EACH_MEMBER(key, inspection->value) {
        inspection->string = decode(inspection, key, &inspection->value_scratch);
        if (inspection_is_over(inspection))
            return;
        rule->kind->check(rule->data, inspection);
    }
}

static void apply_rules(const struct argument_pointer *pointer, struct inspection *inspection)
{
    const struct json_node *value = inspection->value;

    if (pointer->forbidden)
        inspection_refuse(inspection, "argument.forbidden", "the policy forbids this argument",
                          "Call again without it.");
    if (value->kind == JSON_KIND_STRING)
        inspection->string = decode(inspection, value, &inspection->value_scratch);
    for (const struct argument_rule *rule = pointer->rules; rule && !inspection_is_over(inspection);
         rule = rule->next) {
        if (!is_active(rule, inspection->call))
            continue;
        inspection->line = rule->line;
        if (rule->types & TYPE_BIT(value->kind))
            rule->kind->check(rule->data, inspection);
        else if (!pointer->deep)
            refuse_type(inspection, rule->types);
        else if (value->kind == JSON_KIND_OBJECT && rule->kind->takes_member_names)
            apply_to_member_names(rule, inspection);
    }
}

static void stand_at(const struct argument_pointer *pointer, const struct json_node *node,
                     struct inspection *inspection)
{
    inspection->value = node;
    inspection->line = pointer->line;
}

static void note_absence(const struct argument_pointer *pointer, size_t depth,
                         const struct json_node *node, struct inspection *inspection)
{
    if (!pointer->required)
        return;
    stand_at(pointer, node, inspection);
    inspection_object(
        inspection,
        (struct objection){
            .rule = "argument.required",
            .pointer = text_of(depth < pointer->step_count ? pointer->steps[depth].rest : NULL),
            .reason = TEXT("the policy requires this argument"),
            .mend = TEXT("Call again with a value for it.") });
}

static void refuse_case(const struct pointer_step *step, struct inspection *inspection)
{
    const char *name = step->name.ptr;

    inspection_refuse_listing(inspection, "argument.case",
                              "the name differs only by case from one that the policy rules",
                              "Spell it exactly:", &(struct string_list){ &name, 1 });
}

static void walk(const struct argument_pointer *pointer, size_t depth, const struct json_node *node,
                 struct inspection *inspection);

/* These two return whether the step led anywhere. */
static bool walk_members(const struct argument_pointer *pointer, size_t depth,
                         const struct json_node *object, struct inspection *inspection)
{
    const struct pointer_step *step = &pointer->steps[depth];
    bool found = false;

    JSON_EACH_MEMBER(key, object) {
        if (!inspection_spend(inspection, 1) || inspection_is_over(inspection))
            break;
        if (step->kind == STEP_NAME || step->kind == STEP_SUFFIX) {
            struct text name = decode(inspection, key, &inspection->key_scratch);
            if (!matches_ignoring_case(step, name))
                continue;
            /* A pattern that roams meets free-form data, where any spelling may be right. */
            if (step->kind == STEP_NAME && !pointer->deep && !text_equal(name, step->name)) {
                stand_at(pointer, key + 1, inspection);
                refuse_case(step, inspection);
            }
        }
        found = true;
        walk(pointer, depth + (step->kind != STEP_DEEP), key + 1, inspection);
    }
    return found;
}

static bool walk_elements(const struct argument_pointer *pointer, size_t depth,
                          const struct json_node *array, struct inspection *inspection)
{
    const struct pointer_step *step = &pointer->steps[depth];
    bool takes_all = step->kind == STEP_ANY || step->kind == STEP_DEEP;
    size_t index = 0;

    if (!takes_all && step->index >= array->count)
        return false;
    JSON_EACH_ELEMENT(element, array) {
        if (!inspection_spend(inspection, 1) || inspection_is_over(inspection))
            break;
        if (takes_all || index++ == step->index)
            walk(pointer, depth + (step->kind != STEP_DEEP), element, inspection);
    }
    return array->count > 0;
}

static void walk(const struct argument_pointer *pointer, size_t depth, const struct json_node *node,
                 struct inspection *inspection)
{
    if (node->kind == JSON_KIND_NULL && pointer->nullable) {
        note_absence(pointer, depth, node, inspection);
        return;
    }
    stand_at(pointer, node, inspection);
    if (depth == pointer->step_count) {
        /* Only `**` can stand for no step at all, and a call cannot leave out its arguments. */
        if (node != inspection->call->arguments || !pointer->forbidden)
            apply_rules(pointer, inspection);
        return;
    }

    const struct pointer_step *step = &pointer->steps[depth];
    bool roaming = false;
    for (size_t i = 0; i <= depth; i++)
        roaming |= pointer->steps[i].kind == STEP_DEEP;
    unsigned passable = step->index == SIZE_MAX ? TYPE_OBJECT : TYPE_OBJECT | TYPE_ARRAY;
    if (step->kind == STEP_DEEP)
        walk(pointer, depth + 1, node, inspection);
    if (!(passable & TYPE_BIT(node->kind))) {
        if (!roaming)
            refuse_type(inspection, passable);
        return;
    }
    if (!(node->kind == JSON_KIND_OBJECT ? walk_members(pointer, depth, node, inspection)
                                         : walk_elements(pointer, depth, node, inspection)))
        note_absence(pointer, depth, node, inspection);
}

void argument_pointer_check(const struct argument_pointer *pointer, struct inspection *inspection)
{
    bool has_effect = pointer->required || pointer->forbidden;

    for (const struct argument_rule *rule = pointer->rules; rule && !has_effect; rule = rule->next)
        has_effect = is_active(rule, inspection->call);
    if (has_effect)
        walk(pointer, 0, inspection->call->arguments, inspection);
}
