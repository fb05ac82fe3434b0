#include "export/access.h"

#include <openssl/err.h>
#include <openssl/sha.h>
#include <openssl/ssl.h>

DEFINE_AUTO(BIO *, BIO_free)
DEFINE_AUTO(EVP_PKEY *, EVP_PKEY_free)
DEFINE_AUTO(SSL_CTX *, SSL_CTX_free)
DEFINE_AUTO(X509 *, X509_free)

void access_publish(struct access *access, const struct access_terms *terms)
{
    __atomic_fetch_or(&access->sequence, 1, __ATOMIC_SEQ_CST);
    access->terms = *terms;
    __atomic_fetch_add(&access->sequence, 1, __ATOMIC_SEQ_CST);
}

static size_t span(struct text text, bool (*belongs)(char byte))
{
    size_t len = 0;

    while (len < text.len && belongs(text.ptr[len]))
        len++;
    return len;
}

static bool is_blank(char byte)
{
    return byte == ' ' || byte == '\t' || byte == '\r';
}

static bool is_visible(char byte)
{
    return byte > ' ' && byte <= '~';
}

const char *access_read_tokens(struct text content, struct access_tokens *ret)
{
    struct access_tokens tokens = { .shortest = SIZE_MAX };

    *ret = (struct access_tokens){ 0 };
    for (content = text_skip_bom(content); content.len;) {
        content = text_skip(content, span(content, is_blank));
        struct text token = { content.ptr, span(content, is_visible) };
        content = text_skip(content, token.len);
        content = text_skip(content, span(content, is_blank));
        if (content.len && content.ptr[0] != '\n')
            return "a token is one word of printable ASCII, on a line of its own";
        content = text_skip(content, MIN(content.len, 1));
        if (token.len == 0)
            continue;
        if (tokens.count == ACCESS_MAX_TOKENS)
            return "it has more than 8 tokens";
        SHA256((const uint8_t *)token.ptr, token.len, tokens.digests[tokens.count++]);
        tokens.shortest = MIN(tokens.shortest, token.len);
    }
    if (tokens.count == 0)
        return "it has no token";
    *ret = tokens;
    return NULL;
}

bool access_admits(const struct access_tokens *tokens, struct text token)
{
    uint8_t digest[SHA256_DIGEST_LENGTH];
    bool admitted = false;

    if (token.len == 0 || !SHA256((const uint8_t *)token.ptr, token.len, digest))
        return false;
    for (size_t i = 0; i < tokens->count; i++)
        admitted |= CRYPTO_memcmp(digest, tokens->digests[i], sizeof(digest)) == 0;
    return admitted;
}

/* OpenSSL would otherwise ask for a passphrase on the terminal. */
static char no_passphrase[] = "";

static const char *use_chain(SSL_CTX *tls, const char *pem)
{
    AUTO(BIO_freep) BIO *source = BIO_new_mem_buf(pem, -1);

    for (size_t count = 0;; count++) {
        AUTO(X509_freep)
        X509 *next = source ? PEM_read_bio_X509(source, NULL, NULL, no_passphrase) : NULL;
        if (!next)
            return count ? NULL : "there is no certificate in PEM";
        if ((count ? SSL_CTX_add1_chain_cert(tls, next) : SSL_CTX_use_certificate(tls, next)) != 1)
            return "a certificate is too weak, or of a kind that TLS cannot use";
    }
}

static const char *use_key(SSL_CTX *tls, const char *pem)
{
    AUTO(BIO_freep) BIO *source = BIO_new_mem_buf(pem, -1);
    AUTO(EVP_PKEY_freep)
    EVP_PKEY *key = source ? PEM_read_bio_PrivateKey(source, NULL, NULL, no_passphrase) : NULL;

    if (!key)
        return "there is no private key in PEM, or it has a passphrase";
    return SSL_CTX_use_PrivateKey(tls, key) == 1 && SSL_CTX_check_private_key(tls) == 1
               ? NULL
               : "the key is not the certificate's";
}

SSL_CTX *access_new_tls(const struct access_terms *terms, const char **why)
{
    AUTO(SSL_CTX_freep) SSL_CTX *tls = SSL_CTX_new(TLS_server_method());

    *why = !tls ? "out of memory" : use_chain(tls, terms->certificate) ?: use_key(tls, terms->key);
    ERR_clear_error();
    if (*why)
        return NULL;
    SSL_CTX_set_min_proto_version(tls, TLS1_2_VERSION);
    SSL_CTX_set_options(tls, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET);
    SSL_CTX_set_session_cache_mode(tls, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(tls, 0);
    SSL_CTX_set_mode(tls, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
    return MOVE(tls);
}

void access_refresh(struct access_view *view)
{
    const struct access *access = view->access;
    uint32_t sequence = access ? __atomic_load_n(&access->sequence, __ATOMIC_ACQUIRE) : 0;
    struct access_terms terms;

    if (!access || sequence == view->sequence || sequence & 1)
        return;
    terms = access->terms;
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    if (sequence != __atomic_load_n(&access->sequence, __ATOMIC_RELAXED))
        return;
    view->sequence = sequence;
    view->tokens = terms.tokens;
    view->wants_tls = terms.certificate[0];
    SSL_CTX_free(view->tls);
    view->tls = view->wants_tls ? access_new_tls(&terms, &(const char *){ NULL }) : NULL;
}
