/* Stands in for a TLS library, in the shapes that other builds and forks of OpenSSL have. */
#include <stdlib.h>

struct ssl {
    int (*transfer)(void *, int);
    long unused;
    int server;
    int failures;
};

int SSL_peek(struct ssl *ssl, void *buffer, int size);
int SSL_read(struct ssl *ssl, void *buffer, int size);
int SSL_write(struct ssl *ssl, void *buffer, int size);
int SSL_is_server(const struct ssl *ssl);
void SSL_free(struct ssl *ssl);

__attribute__((cold, noinline)) static void count_failure(struct ssl *ssl)
{
    ssl->failures++;
}

__attribute__((noinline)) int SSL_peek(struct ssl *ssl, void *buffer, int size)
{
    return ssl->transfer(buffer, size) + 1;
}

int SSL_read(struct ssl *ssl, void *buffer, int size)
{
#if defined(NESTED)
    return SSL_peek(ssl, buffer, size) + 1;
#elif defined(INDIRECT)
    return ssl->transfer(buffer, size);
#else
    return ssl->transfer(buffer, size) + 2;
#endif
}

/* Its cold part ends in a call that never returns. */
int SSL_write(struct ssl *ssl, void *buffer, int size)
{
    if (!buffer)
        abort();
    if (size < 0) {
        count_failure(ssl);
        return -1;
    }
    return ssl->transfer(buffer, size) + 3;
}

int SSL_is_server(const struct ssl *ssl)
{
    return ssl->server;
}

void SSL_free(struct ssl *ssl)
{
    free(ssl);
}
