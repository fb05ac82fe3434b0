/* The far end of an accepted connection. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define PEER_ADDRESS_SIZE 46 /* INET6_ADDRSTRLEN */

enum peer_family {
    PEER_UNKNOWN, /* TLS whose socket could not be told */
    PEER_IP,
    PEER_UNIX,
};

struct peer {
    enum peer_family family;
    bool tls;
    uint8_t address[16]; /* IPv4 as ::ffff:a.b.c.d */
    uint8_t local_address[16];
    uint16_t port;
    uint16_t local_port;
    uint32_t uid; /* PEER_UNIX */
};

/* "192.0.2.1" or "2001:db8::1". */
void peer_format_address(const uint8_t address[16], char out[PEER_ADDRESS_SIZE]);
bool peer_is_loopback(const uint8_t address[16]);

/* The reverse of peer_format_address(). */
bool peer_parse_address(const char *text, uint8_t address[16]);
