/* One spelling for all spellings of a host, and how far from the public internet it is. */
#pragma once

#include "base/text.h"

#define URL_MAX_HOST 256

enum url_reach {
    URL_PUBLIC,
    URL_PRIVATE,  /* loopback, local, reserved, or no host at all */
    URL_METADATA, /* a cloud's metadata service, or IPv4 link-local like most of them */
};

struct url_host {
    /* In lower case with no final dot; an address as inet_ntop() writes it, without brackets. */
    char name[URL_MAX_HOST];
    char embedded[sizeof("255.255.255.255")]; /* the IPv4 address that an IPv6 one leads to */
    enum url_reach reach;
};

/* NULL, or a static reason why parsers would disagree on it; `host` is then a browser's reading. */
const char *url_host_parse(struct text text, struct url_host *host);

/* A block of addresses. An address has the reach of the smallest block that holds it. */
struct url_block {
    uint8_t address[16]; /* IPv4 as mapped into IPv6 */
    unsigned bits;
    bool is_ipv4;
    enum url_reach reach;
    unsigned ipv4_offset; /* if not 0, the address there decides, unless `reach` is worse */
};

/* False after the last. */
bool url_block_at(size_t index, struct url_block *ret);

/* Takes one byte, or one percent-encoded byte, off the front of a text that is not empty. */
uint8_t url_take_byte(struct text *text);
