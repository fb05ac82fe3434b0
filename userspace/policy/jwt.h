/* Bearer tokens in the form of a signed JWT. Private to this folder. */
#pragma once

#include "policy/session.h"
#include "policy/values.h"

struct jwt_settings {
    const struct jwt_keys *keys;
    struct string_list issuers;
    struct string_list audiences;
    const char *claim; /* that names the caller */
};

int jwt_read_settings(const struct field *field, const struct jwt_settings **ret);

struct jwt_token_id {
    const struct jwt_settings *settings;
    uint8_t hash[32];
};

/* Tokens whose signature has been checked. All zeroes is an empty one. It must be emptied when the
 * policy changes. */
struct jwt_cache {
    struct table accepted; /* oldest first */
    size_t bytes;
    /* Only one, so that forged tokens cannot push out real ones. A request is checked repeatedly.
     */
    struct jwt_token_id last_rejected;
    const char *why_rejected;
};

void jwt_cache_empty(struct jwt_cache *cache);

/* The claims of the token in `text`, valid until the cache's next use, or NULL and a static reason.
 */
const struct json_node *jwt_verify(struct jwt_cache *cache, const struct jwt_settings *settings,
                                   struct text text, struct moment now, const char **why);
