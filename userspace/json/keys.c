/* Finds repeated keys, in time linear in the object's size whatever the keys are. */
#include <errno.h>

#include "base/table.h"
#include "json/internal.h"

/* Up to here, comparing every pair is quicker than hashing. */
#define FEW_KEYS 12

struct key_slot {
    uint32_t hash;
    uint32_t offset; /* of the key from its object, in nodes; 0 in a free slot */
};

static bool has_few_plain_keys(const struct json_node *object)
{
    if (object->count > FEW_KEYS)
        return false;
    JSON_EACH_MEMBER(key, object)
        if (key->escaped)
            return false;
    return true;
}

static const struct json_node *find_by_pairs(const struct json_node *object)
{
    JSON_EACH_MEMBER(key, object)
        for (const struct json_node *other = object + 1; other < key; other += 1 + other[1].span)
            if (text_equal(json_source(key), json_source(other)))
                return key;
    return NULL;
}

static int find_by_hash(struct json_doc *doc, const struct json_node *object,
                        const struct json_node **ret)
{
    size_t slot_count = 4;

    while (slot_count < (size_t)object->count * 2)
        slot_count *= 2;
    buf_clear(&doc->key_slots);
    struct key_slot *slots = (void *)buf_extend(&doc->key_slots, slot_count * sizeof(*slots));
    if (!slots)
        return -ENOMEM;
    memset(slots, 0, slot_count * sizeof(*slots));

    JSON_EACH_MEMBER(key, object) {
        uint32_t hash = (uint32_t)table_hash(json_decode(key, &doc->scratch));
        if (key->escaped && doc->scratch.failed)
            return -ENOMEM;
        size_t i = hash & (slot_count - 1);
        for (; slots[i].offset; i = (i + 1) & (slot_count - 1)) {
            if (slots[i].hash == hash && json_compare_strings(key, object + slots[i].offset) == 0) {
                *ret = key;
                return 0;
            }
        }
        slots[i] = (struct key_slot){ hash, (uint32_t)(key - object) };
    }
    *ret = NULL;
    return 0;
}

int json_find_repeated_key(struct json_doc *doc, const struct json_node *object,
                           const struct json_node **ret)
{
    if (!has_few_plain_keys(object))
        return find_by_hash(doc, object, ret);
    *ret = find_by_pairs(object);
    return 0;
}
