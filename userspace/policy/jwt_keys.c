#include "policy/jwt_keys.h"

#include <errno.h>
#include <openssl/core_names.h>
#include <openssl/ec.h>
#include <openssl/err.h>
#include <openssl/hmac.h>
#include <openssl/param_build.h>
#include <openssl/pem.h>
#include <openssl/rsa.h>

#include "policy/base64.h"

#define MAX_KEYS 32 /* a forged token may be tried against each */
#define MAX_FILE_BYTES MIB
#define MIN_RSA_BITS 2048
#define MAX_RSA_BITS 8192
#define MIN_SECRET_BYTES 32

DEFINE_AUTO(BIGNUM *, BN_free)
DEFINE_AUTO(BIO *, BIO_free)
DEFINE_AUTO(ECDSA_SIG *, ECDSA_SIG_free)
DEFINE_AUTO(EVP_MD_CTX *, EVP_MD_CTX_free)
DEFINE_AUTO(EVP_PKEY_CTX *, EVP_PKEY_CTX_free)
DEFINE_AUTO(OSSL_PARAM *, OSSL_PARAM_free)
DEFINE_AUTO(OSSL_PARAM_BLD *, OSSL_PARAM_BLD_free)
DEFINE_AUTO(X509 *, X509_free)

enum key_kind {
    KEY_UNUSABLE,
    KEY_RSA,
    KEY_P256,
    KEY_P384,
    KEY_ED25519,
    KEY_SECRET,
};

static const struct algorithm {
    const char *name;
    const char *digest;
    enum key_kind kind;
    bool pss;
} algorithms[] = {
    { "RS256", "SHA256", KEY_RSA, false },    { "RS384", "SHA384", KEY_RSA, false },
    { "RS512", "SHA512", KEY_RSA, false },    { "PS256", "SHA256", KEY_RSA, true },
    { "PS384", "SHA384", KEY_RSA, true },     { "PS512", "SHA512", KEY_RSA, true },
    { "ES256", "SHA256", KEY_P256, false },   { "ES384", "SHA384", KEY_P384, false },
    { "EdDSA", NULL, KEY_ED25519, false },    { "Ed25519", NULL, KEY_ED25519, false },
    { "HS256", "SHA256", KEY_SECRET, false },
};

struct jwt_key {
    enum key_kind kind;
    const struct algorithm *only; /* or NULL for any of its kind */
    struct text id;
    EVP_PKEY *public;
    struct text secret;
};

struct jwt_keys {
    struct jwt_key items[MAX_KEYS];
    size_t count;
};

static const struct algorithm *algorithm_named(const struct json_node *name)
{
    for (size_t i = 0; i < ARRAY_SIZE(algorithms); i++)
        if (json_decodes_to(name, text_of(algorithms[i].name)))
            return &algorithms[i];
    return NULL;
}

static const unsigned char *bytes_of(struct text text)
{
    return (const unsigned char *)text.ptr;
}

/* Reading */

static enum key_kind kind_of(const EVP_PKEY *key)
{
    char group[32] = "";

    if (EVP_PKEY_is_a(key, "RSA"))
        return EVP_PKEY_get_bits(key) >= MIN_RSA_BITS && EVP_PKEY_get_bits(key) <= MAX_RSA_BITS
                   ? KEY_RSA
                   : KEY_UNUSABLE;
    if (EVP_PKEY_is_a(key, "ED25519"))
        return KEY_ED25519;
    EVP_PKEY_get_group_name(key, group, sizeof(group), NULL);
    if (strcmp(group, SN_X9_62_prime256v1) == 0)
        return KEY_P256;
    return strcmp(group, SN_secp384r1) == 0 ? KEY_P384 : KEY_UNUSABLE;
}

static void free_key(void *key)
{
    EVP_PKEY_free(key);
}

/* Takes over `key.public`. An issuer's set may well have keys for other uses, so those are skipped.
 */
static int add_key(const struct field *field, struct jwt_keys *keys, struct jwt_key key)
{
    if (key.public && policy_own(field->policy, free_key, key.public) < 0)
        return field_error(field, "out of memory");
    if (key.public)
        key.kind = kind_of(key.public);
    if (key.kind == KEY_UNUSABLE || (key.only && key.only->kind != key.kind))
        return 0;
    if (keys->count == MAX_KEYS)
        return field_error(field, "more than %d keys", MAX_KEYS);
    keys->items[keys->count++] = key;
    return 0;
}

static bool decode_member(const struct json_node *jwk, const char *name, struct buf *out)
{
    AUTO(buf_free) struct buf scratch = { 0 };
    const struct json_node *member = json_member(jwk, name);

    return json_is(member, JSON_KIND_STRING) &&
           base64_decode(json_decode(member, &scratch), BASE64_URL, out) && out->len;
}

static BIGNUM *number_of(const struct json_node *jwk, const char *name)
{
    AUTO(buf_free) struct buf bytes = { 0 };

    return decode_member(jwk, name, &bytes)
               ? BN_bin2bn(bytes_of(buf_text(&bytes)), (int)bytes.len, NULL)
               : NULL;
}

static EVP_PKEY *build_key(const char *type, OSSL_PARAM_BLD *builder)
{
    AUTO(OSSL_PARAM_freep) OSSL_PARAM *params = OSSL_PARAM_BLD_to_param(builder);
    AUTO(EVP_PKEY_CTX_freep) EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_name(NULL, type, NULL);
    EVP_PKEY *key = NULL;

    if (params && context && EVP_PKEY_fromdata_init(context) == 1)
        EVP_PKEY_fromdata(context, &key, EVP_PKEY_PUBLIC_KEY, params);
    return key;
}

static EVP_PKEY *rsa_key_of(const struct json_node *jwk)
{
    AUTO(OSSL_PARAM_BLD_freep) OSSL_PARAM_BLD *builder = OSSL_PARAM_BLD_new();
    AUTO(BN_freep) BIGNUM *modulus = number_of(jwk, "n");
    AUTO(BN_freep) BIGNUM *exponent = number_of(jwk, "e");

    if (!builder || !modulus || !exponent || BN_is_one(exponent) ||
        !OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_RSA_N, modulus) ||
        !OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_RSA_E, exponent))
        return NULL;
    return build_key("RSA", builder);
}

static EVP_PKEY *curve_key_of(const struct json_node *jwk)
{
    AUTO(OSSL_PARAM_BLD_freep) OSSL_PARAM_BLD *builder = OSSL_PARAM_BLD_new();
    AUTO(buf_free) struct buf x = { 0 }, y = { 0 }, point = { 0 };
    const struct json_node *curve = json_member(jwk, "crv");

    if (!builder || !decode_member(jwk, "x", &x))
        return NULL;
    if (json_decodes_to(curve, TEXT("Ed25519")))
        return EVP_PKEY_new_raw_public_key(EVP_PKEY_ED25519, NULL, bytes_of(buf_text(&x)), x.len);

    const char *group = json_decodes_to(curve, TEXT("P-256"))   ? "P-256"
                        : json_decodes_to(curve, TEXT("P-384")) ? "P-384"
                                                                : NULL;
    if (!group || !decode_member(jwk, "y", &y))
        return NULL;
    buf_add_char(&point, POINT_CONVERSION_UNCOMPRESSED);
    buf_add_text(&point, buf_text(&x));
    buf_add_text(&point, buf_text(&y));
    if (!OSSL_PARAM_BLD_push_utf8_string(builder, OSSL_PKEY_PARAM_GROUP_NAME, group, 0) ||
        !OSSL_PARAM_BLD_push_octet_string(builder, OSSL_PKEY_PARAM_PUB_KEY, point.ptr, point.len))
        return NULL;
    return build_key("EC", builder);
}

static struct text keep(const struct field *field, struct text text)
{
    const char *copy = arena_copy(field->arena, text);
    return (struct text){ copy, copy ? text.len : 0 };
}

static int read_jwk(const struct field *field, const struct json_node *jwk, struct jwt_keys *keys)
{
    AUTO(buf_free) struct buf scratch = { 0 };
    const struct json_node *type = json_member(jwk, "kty"), *use = json_member(jwk, "use");
    const struct json_node *id = json_member(jwk, "kid"), *algorithm = json_member(jwk, "alg");
    struct jwt_key key = { .only = algorithm_named(algorithm) };

    if ((use && !json_decodes_to(use, TEXT("sig"))) || (algorithm && !key.only))
        return 0;
    if (json_is(id, JSON_KIND_STRING))
        key.id = keep(field, json_decode(id, &scratch));
    if (json_decodes_to(type, TEXT("RSA"))) {
        key.public = rsa_key_of(jwk);
    } else if (json_decodes_to(type, TEXT("EC")) || json_decodes_to(type, TEXT("OKP"))) {
        key.public = curve_key_of(jwk);
    } else if (json_decodes_to(type, TEXT("oct")) && decode_member(jwk, "k", &scratch)) {
        key.secret = keep(field, buf_text(&scratch));
        key.kind = key.secret.len >= MIN_SECRET_BYTES ? KEY_SECRET : KEY_UNUSABLE;
    }
    return add_key(field, keys, key);
}

static int read_jwks(const struct field *field, const struct json_node *root, struct jwt_keys *keys)
{
    const struct json_node *set = json_member(root, "keys");

    if (!json_is(set, JSON_KIND_ARRAY))
        return read_jwk(field, root, keys);
    JSON_EACH_ELEMENT(jwk, set)
        if (read_jwk(field, jwk, keys) < 0)
            return -EINVAL;
    return 0;
}

static EVP_PKEY *key_of_block(const char *label, const unsigned char *der, long len)
{
    if (strcmp(label, PEM_STRING_PUBLIC) == 0)
        return d2i_PUBKEY(NULL, &der, len);
    if (strcmp(label, PEM_STRING_X509) != 0)
        return NULL;
    AUTO(X509_freep) X509 *certificate = d2i_X509(NULL, &der, len);
    return certificate ? X509_get_pubkey(certificate) : NULL;
}

static int read_pem(const struct field *field, struct text content, struct jwt_keys *keys)
{
    AUTO(BIO_freep) BIO *input = BIO_new_mem_buf(content.ptr, (int)content.len);
    char *label, *headers;
    unsigned char *der;
    long len;
    int r = 0;

    while (r == 0 && input && PEM_read_bio(input, &label, &headers, &der, &len) == 1) {
        r = add_key(field, keys, (struct jwt_key){ .public = key_of_block(label, der, len) });
        OPENSSL_free(label);
        OPENSSL_free(headers);
        OPENSSL_free(der);
    }
    return r;
}

static int read_file(const struct field *field, const char *name, struct jwt_keys *keys)
{
    AUTO(json_doc_free) struct json_doc doc = { 0 };
    struct json_failure failure;
    struct text content;
    size_t before = keys->count;

    int r = field_read_file(field, name, MAX_FILE_BYTES, NULL, &content);
    if (r < 0)
        return r;
    const struct json_node *root =
        json_scan(&doc, text_skip_bom(content), JSON_DEFAULT_DEPTH, &failure);
    r = root ? read_jwks(field, root, keys) : read_pem(field, content, keys);
    ERR_clear_error();
    if (r == 0 && keys->count == before)
        return field_error(field,
                           "%s has no key to check a token with; give a JWK set or PEM public "
                           "keys: RSA of %d to %d bits, P-256, P-384, Ed25519, or an 'oct' JWK of "
                           "%d bytes or more",
                           name, MIN_RSA_BITS, MAX_RSA_BITS, MIN_SECRET_BYTES);
    return r;
}

int jwt_keys_read(const struct field *field, const struct jwt_keys **ret)
{
    struct jwt_keys *keys = arena_alloc(field->arena, 1, sizeof(*keys));
    struct string_list names = { 0 };

    if (!keys)
        return field_error(field, "out of memory");
    int r = field_read_strings(field, &names);
    if (r == 0 && names.count == 0)
        return field_error(field, "'%s' is an empty list", field->name);
    for (size_t i = 0; r == 0 && i < names.count; i++)
        r = read_file(field, names.items[i], keys);
    *ret = keys;
    return r;
}

/* Verifying */

static bool verify_mac(const struct jwt_key *key, const struct jwt_signature *signature)
{
    unsigned char mac[EVP_MAX_MD_SIZE];
    unsigned len = 0;

    return HMAC(EVP_sha256(), key->secret.ptr, (int)key->secret.len,
                bytes_of(signature->signed_part), signature->signed_part.len, mac, &len) &&
           len == signature->bytes.len && CRYPTO_memcmp(mac, signature->bytes.ptr, len) == 0;
}

/* A token has the two numbers side by side, and libcrypto wants them in DER. */
static bool encode_pair(struct text pair, int half, struct buf *der)
{
    if (pair.len != 2 * (size_t)half)
        return false;
    AUTO(ECDSA_SIG_freep) ECDSA_SIG *signature = ECDSA_SIG_new();
    AUTO(BN_freep) BIGNUM *r = BN_bin2bn(bytes_of(pair), half, NULL);
    AUTO(BN_freep) BIGNUM *s = BN_bin2bn(bytes_of(pair) + half, half, NULL);
    if (!signature || !r || !s || ECDSA_SIG_set0(signature, MOVE(r), MOVE(s)) != 1)
        return false;

    int len = i2d_ECDSA_SIG(signature, NULL);
    unsigned char *out = len > 0 ? (unsigned char *)buf_extend(der, len) : NULL;
    return out && i2d_ECDSA_SIG(signature, &out) == len;
}

static bool verify_public(const struct jwt_key *key, const struct algorithm *algorithm,
                          const struct jwt_signature *signature)
{
    AUTO(EVP_MD_CTX_freep) EVP_MD_CTX *context = EVP_MD_CTX_new();
    AUTO(buf_free) struct buf der = { 0 };
    struct text bytes = signature->bytes;
    EVP_PKEY_CTX *options;

    if (key->kind == KEY_P256 || key->kind == KEY_P384) {
        if (!encode_pair(bytes, EVP_PKEY_get_bits(key->public) / 8, &der))
            return false;
        bytes = buf_text(&der);
    }
    if (!context || EVP_DigestVerifyInit_ex(context, &options, algorithm->digest, NULL, NULL,
                                            key->public, NULL) != 1)
        return false;
    if (algorithm->pss && (EVP_PKEY_CTX_set_rsa_padding(options, RSA_PKCS1_PSS_PADDING) != 1 ||
                           EVP_PKEY_CTX_set_rsa_pss_saltlen(options, RSA_PSS_SALTLEN_DIGEST) != 1))
        return false;
    return EVP_DigestVerify(context, bytes_of(bytes), bytes.len, bytes_of(signature->signed_part),
                            signature->signed_part.len) == 1;
}

bool jwt_keys_verify(const struct jwt_keys *keys, const struct jwt_signature *signature)
{
    const struct algorithm *algorithm = algorithm_named(signature->algorithm);
    bool valid = false;

    for (size_t i = 0; algorithm && signature->bytes.len && i < keys->count && !valid; i++) {
        const struct jwt_key *key = &keys->items[i];
        if (key->kind != algorithm->kind || (key->only && key->only != algorithm) ||
            (key->id.len && signature->key_id && !json_decodes_to(signature->key_id, key->id)))
            continue;
        valid = key->public ? verify_public(key, algorithm, signature) : verify_mac(key, signature);
    }
    /* The TLS of the decision service's client would take what is left for its own errors. */
    ERR_clear_error();
    return valid;
}
