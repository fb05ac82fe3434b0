#include "detect/url_host.h"

#include <arpa/inet.h>
#include <ctype.h>

#include "base/macro.h"

#define IPV4(a, b, c, d) ((uint32_t)(a) << 24 | (b) << 16 | (c) << 8 | (d))
#define MAX_SPELLING 1024

static unsigned digit_value(uint8_t byte)
{
    return isdigit(byte) ? byte - '0' : isxdigit(byte) ? tolower(byte) - 'a' + 10 : 16;
}

uint8_t url_take_byte(struct text *text)
{
    const uint8_t *at = (const uint8_t *)text->ptr;
    bool encoded = at[0] == '%' && text->len >= 3 && isxdigit(at[1]) && isxdigit(at[2]);

    *text = text_skip(*text, encoded ? 3 : 1);
    return encoded ? digit_value(at[1]) << 4 | digit_value(at[2]) : at[0];
}

static const struct {
    uint32_t network;
    unsigned bits;
    enum url_reach reach;
} ipv4_ranges[] = {
    { IPV4(169, 254, 0, 0), 16, URL_METADATA },
    { IPV4(100, 100, 100, 200), 32, URL_METADATA }, /* Alibaba */
    { IPV4(168, 63, 129, 16), 32, URL_METADATA },   /* Azure */
    { IPV4(192, 0, 0, 192), 32, URL_METADATA },     /* Oracle */
    { IPV4(0, 0, 0, 0), 8, URL_PRIVATE },
    { IPV4(10, 0, 0, 0), 8, URL_PRIVATE },
    { IPV4(100, 64, 0, 0), 10, URL_PRIVATE },
    { IPV4(127, 0, 0, 0), 8, URL_PRIVATE },
    { IPV4(172, 16, 0, 0), 12, URL_PRIVATE },
    { IPV4(192, 0, 0, 0), 24, URL_PRIVATE },
    { IPV4(192, 0, 2, 0), 24, URL_PRIVATE },
    { IPV4(192, 88, 99, 0), 24, URL_PRIVATE },
    { IPV4(192, 168, 0, 0), 16, URL_PRIVATE },
    { IPV4(198, 18, 0, 0), 15, URL_PRIVATE },
    { IPV4(198, 51, 100, 0), 24, URL_PRIVATE },
    { IPV4(203, 0, 113, 0), 24, URL_PRIVATE },
    { IPV4(224, 0, 0, 0), 3, URL_PRIVATE },
};

static enum url_reach ipv4_reach(uint32_t address)
{
    for (size_t i = 0; i < ARRAY_SIZE(ipv4_ranges); i++)
        if ((address ^ ipv4_ranges[i].network) >> (32 - ipv4_ranges[i].bits) == 0)
            return ipv4_ranges[i].reach;
    return URL_PUBLIC;
}

struct ipv6_range {
    uint16_t network[6];
    unsigned bits;
    enum url_reach reach;
    unsigned ipv4_offset; /* if not 0, the address there decides, unless `reach` is worse */
};

static const struct ipv6_range ipv6_ranges[] = {
    { { 0, 0, 0, 0, 0, 0xffff }, 96, URL_PUBLIC, 12 },  /* mapped */
    { { 0, 0, 0, 0, 0xffff, 0 }, 96, URL_PRIVATE, 12 }, /* translated */
    { { 0 }, 96, URL_PRIVATE, 12 },                     /* compatible, and loopback */
    { { 0x64, 0xff9b }, 96, URL_PUBLIC, 12 },           /* NAT64 */
    { { 0x64, 0xff9b, 1 }, 48, URL_PRIVATE, 12 },       /* local NAT64 */
    { { 0x2002 }, 16, URL_PUBLIC, 2 },                  /* 6to4 */
    { { 0xfd00, 0xec2 }, 32, URL_METADATA, 0 },         /* AWS */
    { { 0xfd20, 0xce }, 32, URL_METADATA, 0 },          /* Google */
    { { 0x2001 }, 23, URL_PRIVATE, 0 },                 /* Teredo, and other special uses */
    { { 0x2001, 0xdb8 }, 32, URL_PRIVATE, 0 },
    { { 0x3fff }, 20, URL_PRIVATE, 0 },
    { { 0x2000 }, 3, URL_PUBLIC, 0 },
    { { 0 }, 0, URL_PRIVATE, 0 },
};

bool url_block_at(size_t index, struct url_block *ret)
{
    *ret = (struct url_block){ 0 };
    if (index < ARRAY_SIZE(ipv4_ranges)) {
        ret->address[10] = ret->address[11] = 0xff;
        memcpy(ret->address + 12, &(uint32_t){ htonl(ipv4_ranges[index].network) }, 4);
        ret->bits = 96 + ipv4_ranges[index].bits;
        ret->reach = ipv4_ranges[index].reach;
        ret->is_ipv4 = true;
        return true;
    }
    index -= ARRAY_SIZE(ipv4_ranges);
    if (index >= ARRAY_SIZE(ipv6_ranges))
        return false;

    const struct ipv6_range *range = &ipv6_ranges[index];
    for (size_t i = 0; i < ARRAY_SIZE(range->network); i++)
        memcpy(ret->address + 2 * i, &(uint16_t){ htons(range->network[i]) }, 2);
    ret->bits = range->bits;
    ret->reach = range->reach;
    ret->is_ipv4 = range->network[5] == 0xffff; /* mapped: all that no range above takes */
    ret->ipv4_offset = ret->is_ipv4 ? 0 : range->ipv4_offset;
    return true;
}

static bool ipv6_is_in(const uint8_t address[16], const struct ipv6_range *range)
{
    for (size_t bit = 0; bit < range->bits; bit += 16) {
        unsigned group = address[bit / 8] << 8 | address[bit / 8 + 1];
        if ((group ^ range->network[bit / 16]) >> (16 - MIN(range->bits - bit, 16)))
            return false;
    }
    return true;
}

static const char *parse_ipv6(struct text text, struct url_host *host)
{
    const struct ipv6_range *range = ipv6_ranges;
    char written[INET6_ADDRSTRLEN] = "";
    uint8_t address[16];

    if (text.len < 2 || text.ptr[text.len - 1] != ']')
        return "the URL's IPv6 address has no closing bracket";
    const char *zone = memchr(text.ptr, '%', text.len);
    size_t len = zone ? (size_t)(zone - text.ptr) - 1 : text.len - 2;
    if (len < sizeof(written))
        memcpy(written, text.ptr + 1, len);
    if (inet_pton(AF_INET6, written, address) != 1)
        return "the URL's IPv6 address is malformed";
    inet_ntop(AF_INET6, address, host->name, sizeof(host->name));

    while (!ipv6_is_in(address, range))
        range++;
    host->reach = range->reach;
    if (range->ipv4_offset) {
        const uint8_t *inner = address + range->ipv4_offset;
        enum url_reach reach = ipv4_reach(IPV4(inner[0], inner[1], inner[2], inner[3]));
        host->reach = MAX(host->reach, reach);
        inet_ntop(AF_INET, inner, host->embedded, sizeof(host->embedded));
    }
    return zone ? "the URL's IPv6 address has a zone" : NULL;
}

/* A part is decimal, hexadecimal after 0x, or octal after 0. Returns what follows it, or NULL. */
static const char *parse_ipv4_part(const char *at, uint64_t *value, bool *octal)
{
    bool hex = at[0] == '0' && at[1] == 'x';
    unsigned base = hex ? 16 : at[0] == '0' && isdigit((uint8_t)at[1]) ? 8 : 10;

    if (!isdigit((uint8_t)at[0]))
        return NULL;
    *octal |= base == 8;
    *value = 0;
    for (at += hex ? 2 : 0; *at && *at != '.'; at++) {
        unsigned digit = digit_value(*at);
        *value = *value * base + digit;
        if (digit >= base || *value > UINT32_MAX)
            return NULL;
    }
    return at;
}

/* One to four parts, of which the last fills all the bytes that are left. */
static const char *parse_ipv4(const char *at, struct url_host *host)
{
    uint32_t address = 0;
    bool octal = false;

    for (unsigned bits_left = 32;; bits_left -= 8, at++) {
        uint64_t value = 0;
        at = bits_left ? parse_ipv4_part(at, &value, &octal) : NULL;
        if (!at || value >> (*at ? 8 : bits_left))
            return "the URL's host ends in a number, but is not an IPv4 address";
        address |= *at ? value << (bits_left - 8) : value;
        if (!*at)
            break;
    }
    host->reach = ipv4_reach(address);
    inet_ntop(AF_INET, &(uint32_t){ htonl(address) }, host->name, sizeof(host->name));
    return octal ? "parsers disagree on whether a leading zero in an address means octal" : NULL;
}

static bool ends_in_number(const char *name)
{
    const char *dot = strrchr(name, '.'), *label = dot ? dot + 1 : name;

    if (label[0] == '0' && label[1] == 'x')
        return label[2 + strspn(label + 2, "0123456789abcdef")] == '\0';
    return label[0] && label[strspn(label, "0123456789")] == '\0';
}

static bool is_under_any(const char *name, const char *const *domains)
{
    for (size_t len = strlen(name); *domains; domains++) {
        size_t tail = strlen(*domains);
        if (len >= tail && strcmp(name + len - tail, *domains) == 0 &&
            (len == tail || name[len - tail - 1] == '.'))
            return true;
    }
    return false;
}

static enum url_reach name_reach(const char *name)
{
    static const char *const metadata[] = { "metadata.google.internal", "metadata.goog",
                                            "metadata.tencentyun.com", "instance-data.ec2.internal",
                                            NULL };
    // clang-format off
    static const char *const local[] = {
        "localhost", "localdomain", "localdomain4", "localdomain6", "local", "internal", "intranet",
        "lan", "home", "corp", "arpa", "svc", "default", "consul",
        /* Public DNS that answers with loopback, or with an address spelt in the name. */
        "nip.io", "sslip.io", "xip.io", "localtest.me", "lvh.me", NULL,
    };
    // clang-format on

    if (is_under_any(name, metadata) || !strcmp(name, "metadata") || !strcmp(name, "instance-data"))
        return URL_METADATA;
    /* A single label is completed from the resolver's search list. */
    return !strchr(name, '.') || is_under_any(name, local) ? URL_PRIVATE : URL_PUBLIC;
}

/* What IDNA makes of the usual disguises: 0 if it is dropped, and '?' if it stays outside ASCII. */
static char plain_form(uint32_t code_point)
{
    switch (code_point) {
    case 0 ... 0x1f:
    case 0xad:
    case 0x200b ... 0x200d:
    case 0x2060:
    case 0xfe00 ... 0xfe0f:
    case 0xfeff:
        return 0;
    case 0x3002:
    case 0xff61:
        return '.';
    case 0xff01 ... 0xff5e:
        return (char)(code_point - 0xff01 + '!');
    case 0x2460 ... 0x2468:
        return (char)(code_point - 0x2460 + '1');
    case 0x24ea:
        return '0';
    case 0x24b6 ... 0x24e9:
        return (char)((code_point - 0x24b6) % 26 + 'a');
    case 0x1d7ce ... 0x1d7ff:
        return (char)((code_point - 0x1d7ce) % 10 + '0');
    default:
        return code_point < 0x80 ? (char)code_point : '?';
    }
}

/* `text` is shorter than MAX_SPELLING. */
static void normalise(struct text text, char name[MAX_SPELLING])
{
    char bytes[MAX_SPELLING];
    struct text decoded = { bytes, 0 };
    size_t len = 0;

    while (text.len)
        bytes[decoded.len++] = (char)url_take_byte(&text);
    while (decoded.len) {
        uint32_t code_point = 0;
        size_t taken = utf8_decode(decoded, &code_point);
        char byte = taken ? plain_form(code_point) : '?';
        decoded = text_skip(decoded, MAX(taken, 1));
        if (byte)
            name[len++] = (char)tolower(byte);
    }
    name[len - (len && name[len - 1] == '.')] = '\0';
}

static const char *check_spelling(struct text text)
{
    for (size_t i = 0; i < text.len; i++) {
        uint8_t byte = text.ptr[i];
        if (byte >= 0x80)
            return "the URL's host is not in ASCII; an international name needs its xn-- form";
        if (!isalnum(byte) && byte != '-' && byte != '_' && byte != '.')
            return "the URL's host has a character that parsers read differently";
        if (byte == '.' && (i == 0 || text.ptr[i - 1] == '.'))
            return "the URL's host has an empty label";
    }
    return text.len ? NULL : "the URL has no host";
}

const char *url_host_parse(struct text text, struct url_host *host)
{
    char name[MAX_SPELLING];

    host->name[0] = host->embedded[0] = '\0';
    host->reach = URL_PRIVATE;
    if (text_starts_with(text, TEXT("[")))
        return parse_ipv6(text, host);
    if (text.len >= sizeof(name))
        return "the URL's host is too long";
    normalise(text, name);
    const char *fault = check_spelling(text);
    if (ends_in_number(name)) {
        const char *address_fault = parse_ipv4(name, host);
        return fault ?: address_fault;
    }
    size_t len = strlen(name);
    if (len >= sizeof(host->name))
        return "the URL's host is too long";
    memcpy(host->name, name, len + 1);
    host->reach = name_reach(name);
    return fault;
}
