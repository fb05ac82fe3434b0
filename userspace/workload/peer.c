#include "workload/peer.h"

#include <arpa/inet.h>
#include <string.h>

static bool is_ipv4(const uint8_t address[16])
{
    static const uint8_t prefix[12] = { [10] = 0xff, [11] = 0xff };
    return memcmp(address, prefix, sizeof(prefix)) == 0;
}

void peer_format_address(const uint8_t address[16], char out[PEER_ADDRESS_SIZE])
{
    if (is_ipv4(address))
        inet_ntop(AF_INET, address + 12, out, PEER_ADDRESS_SIZE);
    else
        inet_ntop(AF_INET6, address, out, PEER_ADDRESS_SIZE);
}

bool peer_parse_address(const char *text, uint8_t address[16])
{
    memset(address, 0, 10);
    memset(address + 10, 0xff, 2);
    return inet_pton(AF_INET, text, address + 12) == 1 || inet_pton(AF_INET6, text, address) == 1;
}

bool peer_is_loopback(const uint8_t address[16])
{
    return is_ipv4(address) ? address[12] == 127 : memcmp(address, &in6addr_loopback, 16) == 0;
}
