/* Invented and banned members. Whether a member is invented depends on every subschema that its
 * object passed, by whatever route, so it is judged only after the whole instance has passed. */
#include "schema/validator.h"

static uint32_t *slot_of(const struct schema_validator *v, const struct json_node *node)
{
    return (uint32_t *)v->per_node.ptr + (node - v->root);
}

const struct visit *schema_next_visit(const struct schema_validator *v,
                                      const struct json_node *object, const struct visit *previous)
{
    uint32_t link = previous ? previous->next : *slot_of(v, object);
    return link ? visit_at(v, link - 1) : NULL;
}

/* Chains each object's visits from its slot, in order. A banned key's slot becomes non-zero. */
static bool link_visits(struct schema_validator *v)
{
    size_t count = v->visits.len / sizeof(struct visit), bytes = v->root->span * sizeof(uint32_t);

    if (!spend(v, count + v->root->span / NODES_PER_STEP))
        return false;
    buf_clear(&v->per_node);
    if (!buf_extend(&v->per_node, bytes))
        return out_of_memory(v);
    memset(v->per_node.ptr, 0, bytes);
    for (size_t link = count; link > 0; link--) {
        struct visit *visit = visit_at(v, link - 1);
        uint32_t *first = slot_of(v, v->root + visit->node);
        visit->next = *first;
        *first = (uint32_t)link;
    }
    return true;
}

static bool admits_only_declared(const struct schema_validator *v, const struct json_node *object)
{
    const struct visit *first = schema_next_visit(v, object, NULL);

    for (const struct visit *visit = first; visit; visit = schema_next_visit(v, object, visit))
        if (visit->subschema->is_open)
            return false;
    return first || (object == v->root && v->flags & SCHEMA_REFUSE_INVENTED);
}

static bool is_declared(struct schema_validator *v, const struct json_node *object,
                        const struct json_node *key)
{
    const struct visit *visit = NULL;
    struct text name;

    while ((visit = schema_next_visit(v, object, visit)) && schema_read_string(v, key, &name))
        if (subschema_property(visit->subschema, name))
            return true;
    return false;
}

static bool collect(struct schema_validator *v, const struct json_node *object,
                    const struct json_node *key)
{
    if (!(v->flags & SCHEMA_COLLECT_UNKNOWN)) {
        v->fault = (struct fault){ .value = key, .detail = (size_t)(object - v->root) };
        return false;
    }
    *slot_of(v, key) = 1;
    buf_add(&v->unknown, &key, sizeof(key));
    return v->unknown.failed ? out_of_memory(v) : spend(v, 1);
}

static bool check_within(struct schema_validator *v, const struct json_node *value)
{
    if (value->kind == JSON_KIND_ARRAY) {
        JSON_EACH_ELEMENT(item, value)
            if (item->span > 1 && !check_within(v, item))
                return false;
    } else if (value->kind == JSON_KIND_OBJECT) {
        bool is_closed = admits_only_declared(v, value);
        JSON_EACH_MEMBER(key, value) {
            bool is_unknown = *slot_of(v, key) || (is_closed && !is_declared(v, value, key));
            if (!(is_unknown ? collect(v, value, key) : check_within(v, key + 1)))
                return false;
        }
    }
    return true;
}

bool schema_check_unknown(struct schema_validator *v)
{
    if (!(v->flags & (SCHEMA_REFUSE_INVENTED | SCHEMA_COLLECT_UNKNOWN)) || v->root->span == 1)
        return true;
    return link_visits(v) && check_within(v, v->root);
}

/* Returns the end of the copy. */
static struct json_node *copy_known(const struct schema_validator *v, const struct json_node *value,
                                    struct json_node *copy)
{
    struct json_node *end = copy + 1;

    *copy = *value;
    if (value->kind == JSON_KIND_ARRAY) {
        JSON_EACH_ELEMENT(item, value)
            end = copy_known(v, item, end);
    } else if (value->kind == JSON_KIND_OBJECT) {
        JSON_EACH_MEMBER(key, value) {
            if (*slot_of(v, key))
                copy->count--;
            else
                end = copy_known(v, key + 1, copy_known(v, key, end));
        }
    }
    copy->span = (uint32_t)(end - copy);
    return end;
}

const struct json_node *schema_strip_unknown(struct schema_validator *v)
{
    if (!spend(v, v->root->span / NODES_PER_STEP))
        return NULL;
    struct json_node *copy = (void *)buf_extend(&v->stripped, v->root->span * sizeof(*copy));
    if (copy)
        copy_known(v, v->root, copy);
    else
        out_of_memory(v);
    return copy;
}
