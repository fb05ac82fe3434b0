/* The functions that replace these allocate for every digest. */
#define OPENSSL_SUPPRESS_DEPRECATED

#include "detect/mask_hash.h"

static void start_padded(SHA256_CTX *state, const uint8_t key[SHA256_CBLOCK], uint8_t pad)
{
    uint8_t block[SHA256_CBLOCK];

    for (size_t i = 0; i < sizeof(block); i++)
        block[i] = key[i] ^ pad;
    SHA256_Init(state);
    SHA256_Update(state, block, sizeof(block));
}

void mask_hash_set_key(struct mask_rules *rules, struct text key)
{
    uint8_t block[SHA256_CBLOCK] = { 0 };
    SHA256_CTX state;

    if (key.len > sizeof(block)) {
        SHA256_Init(&state);
        SHA256_Update(&state, key.ptr, key.len);
        SHA256_Final(block, &state);
    } else if (key.len > 0) {
        memcpy(block, key.ptr, key.len);
    }
    start_padded(&rules->hash_inner, block, 0x36);
    start_padded(&rules->hash_outer, block, 0x5c);
}

void mask_hash(const struct mask_rules *rules, struct text value,
               uint8_t digest[SHA256_DIGEST_LENGTH])
{
    SHA256_CTX state = rules->hash_inner;

    while (value.len > 0) {
        const char *backslash = memchr(value.ptr, '\\', value.len);
        size_t len = backslash ? (size_t)(backslash - value.ptr) : value.len;
        SHA256_Update(&state, value.ptr, len);
        value = text_skip(value, len + (backslash != NULL));
    }
    SHA256_Final(digest, &state);
    state = rules->hash_outer;
    SHA256_Update(&state, digest, SHA256_DIGEST_LENGTH);
    SHA256_Final(digest, &state);
}
