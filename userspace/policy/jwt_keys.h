/* The keys that bearer tokens are checked against. Private to this folder. */
#pragma once

#include "policy/values.h"

struct jwt_keys;

/* Reads one or more files, each a JWK set, a JWK, or PEM public keys and certificates. */
int jwt_keys_read(const struct field *field, const struct jwt_keys **ret);

struct jwt_signature {
    const struct json_node *algorithm; /* `alg` and `kid` of the header; either may be NULL */
    const struct json_node *key_id;
    struct text signed_part;
    struct text bytes;
};

/* Only a key of the kind that the algorithm is for is tried. */
bool jwt_keys_verify(const struct jwt_keys *keys, const struct jwt_signature *signature);
