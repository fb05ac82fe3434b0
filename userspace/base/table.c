#include "base/table.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/random.h>

static uint64_t hash_key[2];

__attribute__((constructor)) static void choose_hash_key(void)
{
    if (getrandom(hash_key, sizeof(hash_key), GRND_INSECURE) != sizeof(hash_key))
        hash_key[0] = (uintptr_t)&hash_key; /* still varies from run to run */
}

static uint64_t rotate(uint64_t word, int bits)
{
    return word << bits | word >> (64 - bits);
}

static inline void sip_round(uint64_t v[4])
{
    v[0] += v[1];
    v[1] = rotate(v[1], 13) ^ v[0];
    v[0] = rotate(v[0], 32);
    v[2] += v[3];
    v[3] = rotate(v[3], 16) ^ v[2];
    v[0] += v[3];
    v[3] = rotate(v[3], 21) ^ v[0];
    v[2] += v[1];
    v[1] = rotate(v[1], 17) ^ v[2];
    v[2] = rotate(v[2], 32);
}

static inline void sip_absorb(uint64_t v[4], uint64_t word)
{
    v[3] ^= word;
    sip_round(v);
    v[0] ^= word;
}

uint64_t table_hash(struct text bytes)
{
    uint64_t v[4] = { hash_key[0] ^ 0x736f6d6570736575, hash_key[1] ^ 0x646f72616e646f6d,
                      hash_key[0] ^ 0x6c7967656e657261, hash_key[1] ^ 0x7465646279746573 };
    uint64_t last = (uint64_t)bytes.len << 56;

    for (; bytes.len >= 8; bytes = text_skip(bytes, 8)) {
        uint64_t word;
        memcpy(&word, bytes.ptr, sizeof(word));
        sip_absorb(v, word);
    }
    for (size_t i = 0; i < bytes.len; i++)
        last |= (uint64_t)(uint8_t)bytes.ptr[i] << (8 * i);
    sip_absorb(v, last);
    v[2] ^= 0xff;
    for (int i = 0; i < 3; i++)
        sip_round(v);
    return v[0] ^ v[1] ^ v[2] ^ v[3];
}

void table_free(struct table *table)
{
    TABLE_EACH(entry, table)
        free(entry);
    free(table->buckets);
    *table = (struct table){ 0 };
}

/* The link that points at the key's entry, or the empty one at the end of its chain. */
static struct table_entry **find_link(const struct table *table, struct text key, uint64_t hash)
{
    struct table_entry **link = &table->buckets[hash & (table->bucket_count - 1)];

    while (*link && ((*link)->hash != hash ||
                     !text_equal(key, (struct text){ (*link)->key, (*link)->key_len })))
        link = &(*link)->chain;
    return link;
}

void *table_get(const struct table *table, struct text key)
{
    struct table_entry *entry = table->count ? *find_link(table, key, table_hash(key)) : NULL;
    return entry ? entry->value : NULL;
}

static int grow(struct table *table)
{
    size_t bucket_count = table->bucket_count ? table->bucket_count * 2 : 8;
    struct table_entry **buckets = calloc(bucket_count, sizeof(*buckets));

    if (!buckets)
        return -ENOMEM;
    TABLE_EACH(entry, table) {
        struct table_entry **bucket = &buckets[entry->hash & (bucket_count - 1)];
        entry->chain = *bucket;
        *bucket = entry;
    }
    free(table->buckets);
    table->buckets = buckets;
    table->bucket_count = bucket_count;
    return 0;
}

int table_put(struct table *table, struct text key, void *value)
{
    if (table->count == table->bucket_count && grow(table) < 0)
        return -ENOMEM;

    uint64_t hash = table_hash(key);
    struct table_entry **link = find_link(table, key, hash);
    if (!*link) {
        struct table_entry *entry = malloc(sizeof(*entry) + key.len);
        if (!entry)
            return -ENOMEM;
        *entry = (struct table_entry){ .previous = table->last, .hash = hash, .key_len = key.len };
        if (key.len)
            memcpy(entry->key, key.ptr, key.len);
        *(table->last ? &table->last->next : &table->first) = entry;
        table->last = entry;
        table->count++;
        *link = entry;
    }
    (*link)->value = value;
    return 0;
}

void *table_remove(struct table *table, struct text key)
{
    if (table->count == 0)
        return NULL;
    struct table_entry **link = find_link(table, key, table_hash(key));
    struct table_entry *entry = *link;
    if (!entry)
        return NULL;

    void *value = entry->value;
    *link = entry->chain;
    *(entry->previous ? &entry->previous->next : &table->first) = entry->next;
    *(entry->next ? &entry->next->previous : &table->last) = entry->previous;
    table->count--;
    free(entry);
    return value;
}
