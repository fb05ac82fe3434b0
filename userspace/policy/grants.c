#include "policy/grants.h"

#include <errno.h>
#include <inttypes.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/rand.h>

#include "base/clock.h"
#include "base/log.h"
#include "policy/ledger.h"

#define FAMILY "callgate-grant-"
#define PREFIX FAMILY "1."
#define DIGEST_PREFIX "sha256:"
#define NONCE_BYTES 8
#define CALL_BYTES 32
#define SIGNATURE_BYTES 64
#define MAX_EXPIRY_DIGITS 10
#define MAX_KEY_FILE_BYTES (16 * KIB)
#define MAX_APPROVERS 64
#define MAX_GRANTS 1024
#define MAX_SPENT 65536
#define SWEEP_GRANTS 1024
#define CLOCK_SLACK_S 86400 /* a clock that is set back must not revive a spent grant */

DEFINE_AUTO(BIO *, BIO_free_all)
DEFINE_AUTO(EVP_PKEY *, EVP_PKEY_free)
DEFINE_AUTO(EVP_MD_CTX *, EVP_MD_CTX_free)

struct grant {
    struct text message; /* the signed part, which also names it */
    struct text call;
    uint64_t until_unix_s;
    unsigned char signature[SIGNATURE_BYTES];
    unsigned line;
};

struct grants {
    EVP_PKEY **approvers;
    size_t approver_count;
    struct grant *items;
    size_t count;
};

/* Hex */

static const char hex_digits[] = "0123456789abcdef";

static void add_hex(struct buf *out, const unsigned char *bytes, size_t len)
{
    for (size_t i = 0; i < len; i++)
        buf_printf(out, "%02x", bytes[i]);
}

/* Takes a dot and `len` bytes in hex, into `bytes` unless that is NULL. Returns what follows, or
 * NULL, and passes a NULL on. */
static const char *parse_hex_part(const char *text, size_t len, unsigned char *bytes)
{
    if (!text || *text++ != '.' || strspn(text, hex_digits) != 2 * len)
        return NULL;
    for (size_t i = 0; bytes && i < len; i++)
        bytes[i] = strtoul((char[]){ text[2 * i], text[2 * i + 1], '\0' }, NULL, 16);
    return text + 2 * len;
}

/* Keys */

static int refuse_passphrase(UNUSED char *out, UNUSED int size, UNUSED int writing,
                             UNUSED void *context)
{
    return -1;
}

static EVP_PKEY *parse_key(struct text pem, bool is_private)
{
    AUTO(BIO_free_allp) BIO *bio = BIO_new_mem_buf(pem.ptr, (int)pem.len);
    AUTO(EVP_PKEY_freep) EVP_PKEY *key = NULL;

    if (bio && is_private)
        key = PEM_read_bio_PrivateKey(bio, NULL, refuse_passphrase, NULL);
    else if (bio)
        key = PEM_read_bio_PUBKEY(bio, NULL, refuse_passphrase, NULL);
    ERR_clear_error();
    return key && EVP_PKEY_is_a(key, "ED25519") ? MOVE(key) : NULL;
}

int grant_sign(struct text pem, struct text call, uint64_t until_unix_s, struct buf *out)
{
    AUTO(EVP_PKEY_freep) EVP_PKEY *key = parse_key(pem, true);
    AUTO(EVP_MD_CTX_freep) EVP_MD_CTX *context = EVP_MD_CTX_new();
    unsigned char nonce[NONCE_BYTES], signature[SIGNATURE_BYTES];
    size_t len = sizeof(signature);

    if (!key)
        return -EKEYREJECTED;
    if (!text_starts_with(call, TEXT(DIGEST_PREFIX)) || call.len != sizeof(struct digest) - 1)
        return -EINVAL;
    if (!context || RAND_bytes(nonce, sizeof(nonce)) != 1)
        return -ENOMEM;
    buf_clear(out);
    buf_printf(out, PREFIX "%" PRIu64 ".", until_unix_s);
    add_hex(out, nonce, sizeof(nonce));
    buf_printf(out, ".%.*s", TEXT_ARGS(text_skip(call, strlen(DIGEST_PREFIX))));
    if (out->failed || EVP_DigestSignInit(context, NULL, NULL, NULL, key) != 1 ||
        EVP_DigestSign(context, signature, &len, (unsigned char *)out->ptr, out->len) != 1)
        return -ENOMEM;
    buf_add_char(out, '.');
    add_hex(out, signature, len);
    return out->failed ? -ENOMEM : 0;
}

static bool is_signed_by(const struct grant *grant, EVP_PKEY *key)
{
    AUTO(EVP_MD_CTX_freep) EVP_MD_CTX *context = EVP_MD_CTX_new();

    bool good =
        context && EVP_DigestVerifyInit(context, NULL, NULL, NULL, key) == 1 &&
        EVP_DigestVerify(context, grant->signature, sizeof(grant->signature),
                         (const unsigned char *)grant->message.ptr, grant->message.len) == 1;
    ERR_clear_error();
    return good;
}

/* Reading */

static struct grants *grants_of(struct policy *policy)
{
    struct history_settings *settings = history_settings_of(policy);

    if (settings && !settings->grants)
        settings->grants = arena_alloc(&policy->arena, 1, sizeof(*settings->grants));
    return settings ? settings->grants : NULL;
}

/* The two keys may come in either order, so this follows each. */
static int check_signatures(const struct grants *grants, const char *path)
{
    for (size_t i = 0; grants->approver_count && i < grants->count; i++) {
        const struct grant *grant = &grants->items[i];
        size_t signer = 0;
        while (signer < grants->approver_count && !is_signed_by(grant, grants->approvers[signer]))
            signer++;
        if (signer == grants->approver_count)
            return tree_error(path, grant->line,
                              "this grant has a bad signature: it was changed, or its key is not "
                              "in 'approvers'");
        if (grant->until_unix_s <= unix_ns() / NS_PER_S)
            log_warning("%s:%u: this grant has expired, and can be removed", path, grant->line);
    }
    return 0;
}

static void free_key(void *key)
{
    EVP_PKEY_free(key);
}

static int read_approver(const struct field *field, void *slot)
{
    const char *value = field->value->text;
    struct text pem = text_of(value);

    int r = field_expect(field, TREE_SCALAR);
    if (r == 0 && !strstr(value, "-----BEGIN"))
        r = field_read_file(field, value, MAX_KEY_FILE_BYTES, NULL, &pem);
    if (r < 0)
        return r;
    EVP_PKEY *key = *(EVP_PKEY **)slot = parse_key(pem, false);
    if (!key)
        return field_error(field, "an approver is an Ed25519 public key in PEM, or a file with "
                                  "one; 'openssl pkey -in KEY.pem -pubout' prints it");
    return policy_own(field->policy, free_key, key) < 0 ? field_error(field, "out of memory") : 0;
}

int read_approvers(const struct field *field, void *policy)
{
    struct grants *grants = grants_of(policy);
    void *keys = NULL;

    if (!grants)
        return field_error(field, "out of memory");
    if (field_item_count(field) > MAX_APPROVERS)
        return field_error(field, "'approvers' takes at most %d keys", MAX_APPROVERS);
    int r = field_read_items(field, sizeof(EVP_PKEY *), read_approver, &keys);
    if (r < 0)
        return r;
    grants->approvers = keys;
    grants->approver_count = field_item_count(field);
    return check_signatures(grants, field->path);
}

static int read_grant(const struct field *field, void *target)
{
    struct grant *grant = target;
    const char *text = field->value->text, *nonce = NULL;

    if (text_starts_with(text_of(text), TEXT(PREFIX))) {
        const char *expiry = text + strlen(PREFIX);
        size_t digits = strspn(expiry, "0123456789");
        grant->until_unix_s = strtoull(expiry, NULL, 10);
        nonce = digits && digits <= MAX_EXPIRY_DIGITS ? expiry + digits : NULL;
    } else if (text_starts_with(text_of(text), TEXT(FAMILY))) {
        return field_error(field, "this callgate reads only grants of version 1");
    }
    const char *call = parse_hex_part(nonce, NONCE_BYTES, NULL);
    const char *signature = parse_hex_part(call, CALL_BYTES, NULL);
    const char *end = parse_hex_part(signature, SIGNATURE_BYTES, grant->signature);
    if (!call || !signature || !end || *end)
        return field_error(field, "a grant is one whole line from 'callgate approve --sign'");
    grant->message = (struct text){ text, signature - text };
    grant->call = (struct text){ call + 1, signature - call - 1 };
    grant->line = field->line;
    return 0;
}

int read_grants(const struct field *field, void *policy)
{
    struct grants *grants = grants_of(policy);
    void *items = NULL;

    if (!grants)
        return field_error(field, "out of memory");
    if (field->value->kind == TREE_NULL || field_item_count(field) == 0)
        return 0;
    if (field_item_count(field) > MAX_GRANTS)
        return field_error(field, "'grants' takes at most %d; remove the expired", MAX_GRANTS);
    int r = field_read_items(field, sizeof(struct grant), read_grant, &items);
    if (r < 0)
        return r;
    grants->items = items;
    grants->count = field_item_count(field);
    return check_signatures(grants, field->path);
}

static const struct grants *grants_in(const struct policy *policy)
{
    static const struct grants none;
    return policy->history && policy->history->grants ? policy->history->grants : &none;
}

int grants_verify(const struct policy *policy)
{
    const struct grants *grants = grants_in(policy);

    if (grants->count == 0 || grants->approver_count)
        return 0;
    return tree_error(policy->path, grants->items[0].line,
                      "this grant's signature cannot be checked: the file has no 'approvers'");
}

/* Using */

const struct grant *grants_find(const struct call *call, const struct digest *digest)
{
    const struct grants *grants = grants_in(call->policy);
    const struct table *spent = &call->ledger->spent_grants.table;

    for (size_t i = 0; i < grants->count && spent->count < MAX_SPENT; i++) {
        const struct grant *grant = &grants->items[i];
        if (text_is(grant->call, digest->text + strlen(DIGEST_PREFIX)) &&
            call->now.unix_ns / NS_PER_S < grant->until_unix_s && !table_get(spent, grant->message))
            return grant;
    }
    return NULL;
}

bool grant_spend(const struct grant *grant, struct ledger *ledger)
{
    void *keep_until_s = (void *)(uintptr_t)(grant->until_unix_s + CLOCK_SLACK_S);
    return table_put(&ledger->spent_grants.table, grant->message, keep_until_s) == 0;
}

void grants_sweep(struct ledger *ledger, struct moment now)
{
    struct table_entry *entry;

    for (size_t i = 0; i < SWEEP_GRANTS && (entry = swept_table_next(&ledger->spent_grants)); i++)
        if ((uintptr_t)entry->value <= now.unix_ns / NS_PER_S)
            table_remove(&ledger->spent_grants.table, key_of_entry(entry));
}
