/* Finds, in the file of an executable or library, the functions through which TLS plaintext passes.
 * The file is a workload's, so every part of it is checked, and it is never run or mapped. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TLS_MAX_RETURNS 24

enum tls_function_id {
    /* OpenSSL and its forks. */
    TLS_SSL_READ,
    TLS_SSL_READ_EX,
    TLS_SSL_PEEK,
    TLS_SSL_PEEK_EX,
    TLS_SSL_WRITE,
    TLS_SSL_WRITE_EX,
    TLS_SSL_FREE,
    TLS_SSL_CLEAR,
    TLS_SSL_GET_CIPHERS, /* called as a server answers a ClientHello */

    /* Go's crypto/tls. */
    TLS_GO_READ,     /* (*Conn).Read */
    TLS_GO_WRITE,    /* (*Conn).Write */
    TLS_GO_CLOSE,    /* (*Conn).Close */
    TLS_GO_HELLO_12, /* (*serverHandshakeState).processClientHello */
    TLS_GO_HELLO_13, /* (*serverHandshakeStateTLS13).processClientHello */
    TLS_FUNCTIONS,
};

/* All are offsets in the file, of instructions that the kernel can probe. */
struct tls_function {
    /* 0 if the file has no such function. For OpenSSL, the stack pointer there is at the return
     * address. For Go, it is past the check for stack space, and so reached once a call. The
     * argument registers are still as the caller set them. */
    uint64_t entry;
    /* Every `ret`; only for the functions that read or peek, and OpenSSL's that write. At those of
     * TLS_GO_READ, the receiver is at sp+8 and the buffer's address at sp+16. */
    uint64_t returns[TLS_MAX_RETURNS];
    size_t return_count;
};

struct tls_library {
    struct tls_function functions[TLS_FUNCTIONS];
    /* Of the int in an SSL object that SSL_is_server() returns, or 0 if that cannot be told. */
    uint32_t server_flag_offset;
};

/* 0 if it has all that is needed to follow OpenSSL, Go or both. -ENOENT if it has neither, which is
 * found quickly. -ENOTSUP, with a static `*why`, if it has one that cannot be followed safely. */
int tls_library_read(int fd, struct tls_library *ret, const char **why);
