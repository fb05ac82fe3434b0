#include "test/unit/policy_fixture.h"

#include <arpa/inet.h>

#include "detect/url_host.h"
#include "policy/effects.h"

static struct buf logged;

static struct policy *load_entry(const char *keys)
{
    AUTO(buf_free) struct buf yaml = { 0 };

    buf_printf(&yaml, "{version: 1, servers: [{name: a, %s}]}", keys);
    return load_policy(buf_string(&yaml), NULL, (struct policy_options){ 0 }, &logged);
}

static struct policy *load_destination(const char *item)
{
    AUTO(buf_free) struct buf keys = { 0 };

    buf_printf(&keys, "effects: {connect: ['%s']}", item);
    return load_entry(buf_string(&keys));
}

static void destinations_are_read(UNUSED void **state)
{
    static const struct {
        const char *item, *address;
        unsigned bits, port, space;
    } cases[] = {
        { "public", "::", 0, 0, SPACE_PUBLIC },
        { "public:443", "::", 0, 443, SPACE_PUBLIC },
        { "192.0.2.1", "::ffff:192.0.2.1", 128, 0, SPACE_IPV4 },
        { "10.0.0.0/8:65535", "::ffff:10.0.0.0", 104, 65535, SPACE_IPV4 },
        { "0.0.0.0/0", "::ffff:0.0.0.0", 96, 0, SPACE_IPV4 },
        { "::ffff:192.0.2.1", "::ffff:192.0.2.1", 128, 0, SPACE_IPV4 },
        { "::1", "::1", 128, 0, SPACE_IPV6 },
        { "[::1]", "::1", 128, 0, SPACE_IPV6 },
        { "::/0", "::", 0, 0, SPACE_IPV6 },
        { "[fd00::/8]:53", "fd00::", 8, 53, SPACE_IPV6 },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO(policy_freep) struct policy *policy = load_destination(cases[i].item);
        uint8_t address[16];

        assert_non_null(policy);
        const struct destination *read =
            policy_server_effects(policy_server_at(policy, 0))->destinations;
        assert_int_equal(inet_pton(AF_INET6, cases[i].address, address), 1);
        assert_memory_equal(read->address, address, sizeof(address));
        assert_int_equal(read->prefix_bits, DESTINATION_HEAD_BITS + cases[i].bits);
        assert_int_equal(read->port, cases[i].port);
        assert_int_equal(read->space, cases[i].space);
    }
}

static void bad_destinations_are_named(UNUSED void **state)
{
    static const char *const items[] = {
        "",        "localhost",  "example.com:443", "public:0",  "public:65536",
        "public:", "10.0.0.1/8", "10.0.0.0/33",     "10.0.0.0/", "10.0.0:80",
        "[::1",    "[::1]80",    "::1/129",         "public:+1", "fd00::/8:53",
    };

    for (size_t i = 0; i < ARRAY_SIZE(items); i++) {
        if (load_destination(items[i]))
            fail_msg("'%s' was accepted", items[i]);
        assert_non_null(strstr(buf_string(&logged), "'connect' takes"));
    }
}

static void only_the_entrys_own_mode_enforces(UNUSED void **state)
{
    const unsigned both = EFFECT_BIT(EFFECT_EXEC) | EFFECT_BIT(EFFECT_WRITE);
    AUTO(policy_freep) struct policy *enforcing = load_entry("effects: {exec: [], write: /srv}");
    AUTO(policy_freep)
    struct policy *auditing =
        load_entry("mode: audit, tools: {t: {mode: enforce}}, effects: {exec: [], write: /srv}");

    assert_int_equal(policy_server_enforced_effects(policy_server_at(enforcing, 0)), both);
    assert_int_equal(policy_server_ruled_effects(policy_server_at(auditing, 0)), both);
    assert_int_equal(policy_server_enforced_effects(policy_server_at(auditing, 0)), 0);
    assert_null(load_entry("effects: {best_effort: true}"));
}

static bool holds(const struct url_block *block, const uint8_t address[16])
{
    for (unsigned bit = 0; bit < block->bits; bit++)
        if ((block->address[bit / 8] ^ address[bit / 8]) & 0x80 >> bit % 8)
            return false;
    return true;
}

/* As the probes decide it. */
static bool is_public(const uint8_t address[16])
{
    struct url_block block, smallest = { .reach = URL_PRIVATE };
    uint8_t inner[16] = { [10] = 0xff, [11] = 0xff };

    for (size_t i = 0; url_block_at(i, &block); i++)
        if (holds(&block, address) && block.bits >= smallest.bits)
            smallest = block;
    memcpy(inner + 12, address + smallest.ipv4_offset, 4);
    return smallest.reach == URL_PUBLIC && (!smallest.ipv4_offset || is_public(inner));
}

static void public_means_what_it_does_in_a_url(UNUSED void **state)
{
    struct url_block block;
    size_t public_count = 0;

    /* Each block's first address, and all that are one bit from it. */
    for (size_t i = 0; url_block_at(i, &block); i++) {
        for (unsigned bit = 0; bit <= 128; bit++) {
            char written[INET6_ADDRSTRLEN], bracketed[INET6_ADDRSTRLEN + 2];
            struct url_block near = block;
            struct url_host host;

            if (bit < 128)
                near.address[bit / 8] ^= 0x80 >> bit % 8;
            inet_ntop(AF_INET6, near.address, written, sizeof(written));
            snprintf(bracketed, sizeof(bracketed), "[%s]", written);
            url_host_parse(text_of(bracketed), &host);
            if (is_public(near.address) != (host.reach == URL_PUBLIC))
                fail_msg("they differ on %s", written);
            public_count += host.reach == URL_PUBLIC;
        }
    }
    assert_true(public_count > 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(destinations_are_read),
        cmocka_unit_test(bad_destinations_are_named),
        cmocka_unit_test(only_the_entrys_own_mode_enforces),
        cmocka_unit_test(public_means_what_it_does_in_a_url),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
