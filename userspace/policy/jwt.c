#include "policy/jwt.h"

#include <openssl/sha.h>

#include "base/clock.h"
#include "policy/base64.h"
#include "policy/jwt_keys.h"

#define MAX_TOKEN_BYTES (16 * KIB)
#define MAX_NESTING 32
#define MAX_CACHED 8192
#define MAX_CACHED_BYTES (32 * MIB)
#define LEEWAY_S 60

#define MALFORMED "the token is not a well-formed JWT"
#define NO_MEMORY "there was no memory to check the token"

struct token {
    struct buf payload;
    struct json_doc claims;
    double not_before_s, expires_s;
};

/* Settings */

static int read_keys(const struct field *field, void *settings)
{
    return jwt_keys_read(field, &((struct jwt_settings *)settings)->keys);
}

static int read_issuer(const struct field *field, void *settings)
{
    return field_read_strings(field, &((struct jwt_settings *)settings)->issuers);
}

static int read_audience(const struct field *field, void *settings)
{
    return field_read_strings(field, &((struct jwt_settings *)settings)->audiences);
}

static int read_claim(const struct field *field, void *settings)
{
    ((struct jwt_settings *)settings)->claim = field->value->text;
    return field_expect(field, TREE_SCALAR);
}

int jwt_read_settings(const struct field *field, const struct jwt_settings **ret)
{
    static const struct key keys[] = { { "keys", read_keys },
                                       { "issuer", read_issuer },
                                       { "audience", read_audience },
                                       { "claim", read_claim },
                                       { 0 } };
    struct jwt_settings *settings = arena_alloc(field->arena, 1, sizeof(*settings));

    if (!settings)
        return field_error(field, "out of memory");
    settings->claim = "sub";
    *ret = settings;
    int r = field_read_mapping(field, keys, settings);
    if (r == 0 && !(settings->keys && settings->issuers.count && settings->audiences.count))
        return field_error(field, "'jwt' needs 'keys', 'issuer' and 'audience': without the last "
                                  "two, a token meant for any other service would pass");
    return r;
}

/* Reading a token */

static void token_free(struct token *token)
{
    buf_free(&token->payload);
    json_doc_free(&token->claims);
    free(token);
}
DEFINE_AUTO(struct token *, token_free)

static const struct json_node *read_object(struct text part, struct buf *bytes,
                                           struct json_doc *doc)
{
    struct json_failure failure;

    if (!base64_decode(part, BASE64_URL, bytes))
        return NULL;
    const struct json_node *root = json_scan(doc, buf_text(bytes), MAX_NESTING, &failure);
    return json_is(root, JSON_KIND_OBJECT) ? root : NULL;
}

static bool is_listed(const struct json_node *value, const struct string_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        if (json_decodes_to(value, text_of(list->items[i])))
            return true;
    return false;
}

static bool names_audience(const struct json_node *audience, const struct string_list *list)
{
    if (json_is(audience, JSON_KIND_ARRAY))
        JSON_EACH_ELEMENT(element, audience)
            if (is_listed(element, list))
                return true;
    return is_listed(audience, list);
}

/* A number inside an object is followed by a byte that ends it. */
static bool read_time(const struct json_node *claim, double *seconds)
{
    if (!json_is(claim, JSON_KIND_NUMBER))
        return false;
    *seconds = strtod(claim->start, NULL);
    return true;
}

/* These return NULL, or why the token is no good. */

static const char *read_claims(const struct jwt_settings *settings, struct text part,
                               struct token *token)
{
    const struct json_node *claims = read_object(part, &token->payload, &token->claims);
    const struct json_node *not_before = json_member(claims, "nbf");
    const struct json_node *name = json_member(claims, settings->claim);

    if (!claims || (not_before && !read_time(not_before, &token->not_before_s)))
        return MALFORMED;
    if (!read_time(json_member(claims, "exp"), &token->expires_s))
        return "the token has no time of expiry";
    if (!is_listed(json_member(claims, "iss"), &settings->issuers))
        return "the token is from another issuer";
    if (!names_audience(json_member(claims, "aud"), &settings->audiences))
        return "the token is meant for another audience";
    if (!json_is(name, JSON_KIND_STRING) || json_decodes_to(name, TEXT("")))
        return "the token lacks the claim that names the caller";
    return NULL;
}

static const char *read_token(const struct jwt_settings *settings, struct text text,
                              struct token *token)
{
    AUTO(buf_free) struct buf header_bytes = { 0 }, signature = { 0 };
    AUTO(json_doc_free) struct json_doc doc = { 0 };
    const char *first = memchr(text.ptr, '.', text.len), *last = memrchr(text.ptr, '.', text.len);

    if (!first || first == last)
        return MALFORMED;
    const struct json_node *header =
        read_object((struct text){ text.ptr, first - text.ptr }, &header_bytes, &doc);
    if (!header || !base64_decode(text_skip(text, last + 1 - text.ptr), BASE64_URL, &signature))
        return MALFORMED;
    if (json_member(header, "crit"))
        return "the token depends on an extension";
    if (!jwt_keys_verify(settings->keys,
                         &(struct jwt_signature){ .algorithm = json_member(header, "alg"),
                                                  .key_id = json_member(header, "kid"),
                                                  .signed_part = { text.ptr, last - text.ptr },
                                                  .bytes = buf_text(&signature) }))
        return "the token is not signed by any key that the policy has";
    return read_claims(settings, (struct text){ first + 1, last - first - 1 }, token);
}

/* The cache */

static size_t size_of(const struct token *token)
{
    return token->payload.capacity + token->claims.node_capacity * sizeof(struct json_node) +
           token->claims.scratch.capacity + token->claims.key_slots.capacity;
}

static void drop_oldest(struct jwt_cache *cache)
{
    const struct table_entry *oldest = cache->accepted.first;
    struct token *token =
        table_remove(&cache->accepted, (struct text){ oldest->key, oldest->key_len });

    cache->bytes -= size_of(token);
    token_free(token);
}

void jwt_cache_empty(struct jwt_cache *cache)
{
    TABLE_EACH(entry, &cache->accepted)
        token_free(entry->value);
    table_free(&cache->accepted);
    *cache = (struct jwt_cache){ 0 };
}

static const struct token *admit(struct jwt_cache *cache, struct jwt_token_id id, struct text text,
                                 const char **why)
{
    if (memcmp(&id, &cache->last_rejected, sizeof(id)) == 0) {
        *why = cache->why_rejected;
        return NULL;
    }
    AUTO(token_freep) struct token *token = calloc(1, sizeof(*token));
    *why = token ? read_token(id.settings, text, token) : NO_MEMORY;
    if (*why) {
        cache->last_rejected = id;
        cache->why_rejected = *why;
        return NULL;
    }
    while (cache->accepted.count >= MAX_CACHED || cache->bytes > MAX_CACHED_BYTES)
        drop_oldest(cache);
    if (table_put(&cache->accepted, TABLE_KEY(id), token) < 0) {
        *why = NO_MEMORY;
        return NULL;
    }
    cache->bytes += size_of(token);
    return MOVE(token);
}

const struct json_node *jwt_verify(struct jwt_cache *cache, const struct jwt_settings *settings,
                                   struct text text, struct moment now, const char **why)
{
    struct jwt_token_id id = { .settings = settings };
    uint64_t now_s = now.unix_ns / NS_PER_S;

    if (text.len == 0 || text.len > MAX_TOKEN_BYTES ||
        !SHA256((const unsigned char *)text.ptr, text.len, id.hash)) {
        *why = MALFORMED;
        return NULL;
    }
    const struct token *token =
        table_get(&cache->accepted, TABLE_KEY(id)) ?: admit(cache, id, text, why);
    if (!token)
        return NULL;
    *why = (double)now_s >= token->expires_s + LEEWAY_S     ? "the token has expired"
           : (double)now_s < token->not_before_s - LEEWAY_S ? "the token is not valid yet"
                                                            : NULL;
    return *why ? NULL : token->claims.nodes;
}
