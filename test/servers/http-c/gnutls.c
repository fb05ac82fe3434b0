/* Stands for every TLS library that callgate cannot read. */
#include <gnutls/gnutls.h>

#include "tls.h"

static gnutls_certificate_credentials_t credentials;
static gnutls_session_t session;

bool tls_load(const char *pem_path)
{
    return gnutls_certificate_allocate_credentials(&credentials) == 0 &&
           gnutls_certificate_set_x509_key_file(credentials, pem_path, pem_path,
                                                GNUTLS_X509_FMT_PEM) == 0;
}

bool tls_accept(int fd)
{
    if (gnutls_init(&session, GNUTLS_SERVER) < 0 || gnutls_set_default_priority(session) < 0 ||
        gnutls_credentials_set(session, GNUTLS_CRD_CERTIFICATE, credentials) < 0)
        return false;
    gnutls_transport_set_int(session, fd);
    int r;
    do
        r = gnutls_handshake(session);
    while (r < 0 && !gnutls_error_is_fatal(r));
    return r == 0;
}

ssize_t tls_read(void *data, size_t len)
{
    return gnutls_record_recv(session, data, len);
}

ssize_t tls_write(const void *data, size_t len)
{
    return gnutls_record_send(session, data, len);
}
