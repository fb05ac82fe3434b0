/* SHA256() looks up a provider for each call, under a lock that the verdict thread takes too. */
#define OPENSSL_SUPPRESS_DEPRECATED

#include "export/chain.h"

#include <inttypes.h>
#include <openssl/sha.h>
#include <stdatomic.h>

#define CHAIN_KEY ",\"chain\":\""
#define SEQ_KEY "\",\"chain_seq\":"
#define AFTER_KEY ",\"after\":\""
#define NEW_FILE ",\"new_file\":true"
#define PREVIOUS_KEY ",\"prev_hash\":\""
#define HASH_KEY ",\"hash\":\""
#define MAX_DIGITS 18

static const char digits[] = "0123456789abcdef";

static void hash_bytes(const char *bytes, size_t len, uint8_t hash[CHAIN_HASH_BYTES])
{
    SHA256_CTX state;

    SHA256_Init(&state);
    SHA256_Update(&state, bytes, len);
    SHA256_Final(hash, &state);
}

void chain_add_hash(struct buf *out, const uint8_t *hash, size_t len)
{
    char *at = buf_extend(out, 2 * len);

    for (size_t i = 0; at && i < len; i++) {
        *at++ = digits[hash[i] >> 4];
        *at++ = digits[hash[i] & 0xf];
    }
}

void chain_seal(struct buf *out, size_t start, struct chain_link *link)
{
    const struct chain_head *previous = &link->previous;

    if (out->failed)
        return;
    buf_truncate(out, out->len - strlen("}\n"));
    buf_printf(out, CHAIN_KEY "%016" PRIx64 SEQ_KEY "%" PRIu64, link->self.chain, link->self.seq);
    if (link->self.seq == 1 && previous->seq)
        buf_printf(out, AFTER_KEY "%016" PRIx64 ":%" PRIu64 "\"", previous->chain, previous->seq);
    if (link->new_file)
        buf_add_text(out, TEXT(NEW_FILE));
    buf_add_text(out, TEXT(PREVIOUS_KEY));
    chain_add_hash(out, previous->hash, CHAIN_HASH_BYTES);
    buf_add_char(out, '"');
    if (out->failed)
        return;
    hash_bytes(out->ptr + start, out->len - start, link->self.hash);
    buf_add_text(out, TEXT(HASH_KEY));
    chain_add_hash(out, link->self.hash, CHAIN_HASH_BYTES);
    buf_add_text(out, TEXT("\"}\n"));
}

static bool take(struct text *rest, struct text expected)
{
    if (!text_starts_with(*rest, expected))
        return false;
    *rest = text_skip(*rest, expected.len);
    return true;
}

static bool take_hex(struct text *rest, uint8_t *bytes, size_t count)
{
    if (rest->len < 2 * count)
        return false;
    for (size_t i = 0; i < 2 * count; i++) {
        const char *digit = memchr(digits, rest->ptr[i], sizeof(digits) - 1);
        if (!digit)
            return false;
        bytes[i / 2] = (i % 2 ? bytes[i / 2] << 4 : 0) | (digit - digits);
    }
    *rest = text_skip(*rest, 2 * count);
    return true;
}

/* A chain's id, `separator` and a number. */
static bool take_place(struct text *rest, struct text separator, struct chain_head *head)
{
    uint64_t id = 0;

    if (!take_hex(rest, (uint8_t *)&id, sizeof(id)) || !take(rest, separator))
        return false;
    head->chain = be64toh(id);
    return text_take_number(rest, MAX_DIGITS, &head->seq) && head->seq > 0;
}

static bool parse_fields(struct text rest, struct chain_link *link)
{
    *link = (struct chain_link){ 0 };
    if (!take(&rest, TEXT(CHAIN_KEY)) || !take_place(&rest, TEXT(SEQ_KEY), &link->self))
        return false;
    if (link->self.seq > 1)
        link->previous =
            (struct chain_head){ .chain = link->self.chain, .seq = link->self.seq - 1 };
    else if (take(&rest, TEXT(AFTER_KEY)) &&
             !(take_place(&rest, TEXT(":"), &link->previous) && take(&rest, TEXT("\""))))
        return false;
    link->new_file = take(&rest, TEXT(NEW_FILE));
    return take(&rest, TEXT(PREVIOUS_KEY)) &&
           take_hex(&rest, link->previous.hash, CHAIN_HASH_BYTES) &&
           take(&rest, TEXT("\"" HASH_KEY)) && take_hex(&rest, link->self.hash, CHAIN_HASH_BYTES) &&
           text_is(rest, "\"}");
}

enum chain_state chain_read(struct text line, struct chain_link *ret)
{
    struct text tail = text_skip(line, line.len - MIN(line.len, CHAIN_FIELDS_MAX));
    uint8_t hash[CHAIN_HASH_BYTES];

    /* A quote in a string is escaped, so no value can hold the key. */
    const char *key = tail.len ? memmem(tail.ptr, tail.len, CHAIN_KEY, strlen(CHAIN_KEY)) : NULL;
    if (!key || !parse_fields(text_skip(tail, key - tail.ptr), ret))
        return CHAIN_ABSENT;
    hash_bytes(line.ptr, line.len - strlen(HASH_KEY "\"}") - 2 * CHAIN_HASH_BYTES, hash);
    return memcmp(hash, ret->self.hash, sizeof(hash)) == 0 ? CHAIN_SOUND : CHAIN_BROKEN;
}

void chain_add_head(struct buf *out, const struct chain_head *head)
{
    buf_printf(out, "%016" PRIx64 ":%" PRIu64 ":", head->chain, head->seq);
    chain_add_hash(out, head->hash, CHAIN_HASH_BYTES);
}

uint32_t chain_head_word(const struct chain_head *head, size_t index)
{
    uint32_t word;

    memcpy(&word, head->hash + index * sizeof(word), sizeof(word));
    return be32toh(word);
}

static bool parse_words(struct text text, struct chain_head *head)
{
    for (size_t i = 0; i < CHAIN_HEAD_WORDS; i++) {
        uint64_t number;
        if ((i && !take(&text, TEXT(","))) || !text_take_number(&text, MAX_DIGITS, &number) ||
            number > UINT32_MAX)
            return false;
        uint32_t word = htobe32(number);
        memcpy(head->hash + i * sizeof(word), &word, sizeof(word));
    }
    return text.len == 0;
}

size_t chain_parse_head(struct text text, struct chain_head *ret)
{
    *ret = (struct chain_head){ 0 };
    if (parse_words(text, ret))
        return CHAIN_SHORTEST_HASH_BYTES;
    if (text.len && memchr(text.ptr, ':', text.len) &&
        !(take_place(&text, TEXT(":"), ret) && take(&text, TEXT(":"))))
        return 0;

    size_t count = text.len / 2;
    bool fits = count >= CHAIN_SHORTEST_HASH_BYTES && count <= CHAIN_HASH_BYTES;
    return fits && take_hex(&text, ret->hash, count) && text.len == 0 ? count : 0;
}

void chain_cell_set(struct chain_cell *cell, const struct chain_head *head)
{
    uint64_t changes = cell->changes + 1;

    cell->heads[changes & 1] = *head;
    cell->changes = changes;
}

struct chain_head chain_cell_get(const struct chain_cell *cell)
{
    struct chain_head head;
    uint64_t changes;

    do {
        changes = cell->changes;
        head = cell->heads[changes & 1];
        atomic_thread_fence(memory_order_acquire);
    } while (changes != cell->changes);
    return head;
}
