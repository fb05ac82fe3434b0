/* Finds repeated keys, in time linear in the object's size whatever the keys are. */
#include <errno.h>

#include "base/table.h"
#include "json/internal.h"
#include "json/plain.h"

/* Up to here, comparing every pair is quicker than hashing. */
#define FEW_KEYS 12

/* A large table is not in the cache, so slots are fetched this many keys at a time. */
#define KEYS_AHEAD 16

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
            if (json_names_equal(json_source(key), json_source(other)))
                return key;
    return NULL;
}

/* Returns false if the table has an equal key. */
static bool insert(struct key_slot *slots, size_t slot_count, const struct json_node *object,
                   struct key_slot entry)
{
    size_t i = entry.hash & (slot_count - 1);

    for (; slots[i].offset; i = (i + 1) & (slot_count - 1))
        if (slots[i].hash == entry.hash &&
            json_compare_strings(object + entry.offset, object + slots[i].offset) == 0)
            return false;
    slots[i] = entry;
    return true;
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

    for (const struct json_node *key = object + 1, *end = object + object->span; key < end;) {
        struct key_slot entries[KEYS_AHEAD];
        size_t count = 0;

        for (; count < KEYS_AHEAD && key < end; key += 1 + key[1].span) {
            uint32_t hash = (uint32_t)table_hash(json_decode(key, &doc->scratch));
            if (key->escaped && doc->scratch.failed)
                return -ENOMEM;
            __builtin_prefetch(&slots[hash & (slot_count - 1)]);
            entries[count++] = (struct key_slot){ hash, (uint32_t)(key - object) };
        }
        for (size_t i = 0; i < count; i++) {
            if (!insert(slots, slot_count, object, entries[i])) {
                *ret = object + entries[i].offset;
                return 0;
            }
        }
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
