/* Who may read the inventory, and the certificate of --listen. The supervisor reads the files,
 * which the engine cannot, and leaves what they say in memory that the two share. */
#pragma once

#include <openssl/types.h>

#include "base/buf.h"

#define ACCESS_MAX_TOKENS 8
#define ACCESS_PEM_BYTES (32 * KIB)

/* The flags. Any may be NULL. */
struct access_paths {
    const char *token;
    const char *certificate;
    const char *key;
};

struct access_tokens {
    size_t count;
    uint8_t digests[ACCESS_MAX_TOKENS][32];
    size_t shortest;
};

struct access_terms {
    struct access_tokens tokens;
    char certificate[ACCESS_PEM_BYTES]; /* empty without TLS */
    char key[ACCESS_PEM_BYTES];
};

struct access {
    uint32_t sequence; /* odd while the terms are being written */
    struct access_terms terms;
};

/* For one writer. */
void access_publish(struct access *access, const struct access_terms *terms);

/* Takes one token a line. Returns NULL, or what is wrong with the file, and leaves no token. */
const char *access_read_tokens(struct text content, struct access_tokens *ret);

/* NULL on failure, with a static text in `why`. */
SSL_CTX *access_new_tls(const struct access_terms *terms, const char **why);

/* One reader's copy. Set `access`, which may be NULL, and zero the rest. */
struct access_view {
    const struct access *access;
    uint32_t sequence;
    struct access_tokens tokens;
    bool wants_tls;
    SSL_CTX *tls;
};

/* Cheap unless the terms have changed. */
void access_refresh(struct access_view *view);

/* Takes no longer for a token that is nearly right. */
bool access_admits(const struct access_tokens *tokens, struct text token);
