#include <openssl/ssl.h>

#include "tls.h"

static SSL_CTX *context;
static SSL *session;

bool tls_load(const char *pem_path)
{
    context = SSL_CTX_new(TLS_server_method());
    return context && SSL_CTX_use_certificate_chain_file(context, pem_path) == 1 &&
           SSL_CTX_use_PrivateKey_file(context, pem_path, SSL_FILETYPE_PEM) == 1;
}

bool tls_accept(int fd)
{
    session = SSL_new(context);
    return session && SSL_set_fd(session, fd) == 1 && SSL_accept(session) == 1;
}

ssize_t tls_read(void *data, size_t len)
{
    return SSL_read(session, data, (int)len);
}

ssize_t tls_write(const void *data, size_t len)
{
    return SSL_write(session, data, (int)len);
}
