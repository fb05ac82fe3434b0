#include "policy/networks.h"

#include "policy/ledger.h"

struct network {
    enum peer_family family;
    uint8_t address[16];
    unsigned prefix_bits; /* of the IPv6 form */
};

static void keep_prefix(uint8_t address[16], unsigned bits)
{
    for (unsigned bit = bits; bit < 128; bit++)
        address[bit / 8] &= ~(0x80 >> bit % 8);
}

static bool parse_block(const char *text, struct network *network)
{
    char address[PEER_ADDRESS_SIZE], *end;
    size_t len = strcspn(text, "/");
    unsigned width = memchr(text, ':', len) ? 128 : 32;

    snprintf(address, sizeof(address), "%.*s", (int)len, text);
    if (len >= sizeof(address) || !peer_parse_address(address, network->address))
        return false;
    network->prefix_bits = 128;
    if (!text[len])
        return true;
    unsigned long bits = strtoul(text + len + 1, &end, 10);
    network->prefix_bits = 128 - width + (unsigned)bits;
    return end > text + len + 1 && !*end && bits <= width;
}

static int read_network(const struct field *field, void *item)
{
    struct network *network = item;
    const char *text = field->value->text;
    uint8_t first[16];

    network->family = strcmp(text, "unix") == 0 ? PEER_UNIX : PEER_IP;
    if (network->family == PEER_UNIX)
        return 0;
    if (!parse_block(text, network))
        return field_error(field, "'%s' takes addresses, blocks such as 10.0.0.0/8, or 'unix'",
                           field->name);
    memcpy(first, network->address, sizeof(first));
    keep_prefix(first, network->prefix_bits);
    if (memcmp(first, network->address, sizeof(first)) != 0)
        return field_error(field,
                           "'%s' has bits set after its prefix; write one address, or the "
                           "block's first",
                           text);
    return 0;
}

int networks_read(const struct field *field, struct networks *ret)
{
    void *items = NULL;

    int r = field_read_items(field, sizeof(struct network), read_network, &items);
    *ret = (struct networks){ items, field_item_count(field) };
    return r;
}

bool networks_have(const struct networks *networks, const struct peer *peer)
{
    for (size_t i = 0; i < networks->count; i++) {
        const struct network *network = &networks->items[i];
        uint8_t first[16];

        memcpy(first, peer->address, sizeof(first));
        keep_prefix(first, network->prefix_bits);
        if (network->family == peer->family && memcmp(first, network->address, sizeof(first)) == 0)
            return true;
    }
    return false;
}
