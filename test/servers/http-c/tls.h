/* Blocking TLS for a process that serves one connection. One file a library implements it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

/* The file holds both the certificate and its key. */
bool tls_load(const char *pem_path);
bool tls_accept(int fd);
ssize_t tls_read(void *data, size_t len);
ssize_t tls_write(const void *data, size_t len);
