#include "policy/effects.h"

#include <arpa/inet.h>
#include <ctype.h>

#include "policy/values.h"

#define IPV4_OFFSET 12

static const struct {
    const char *name;
    const char *rule;
} kinds[] = {
    [EFFECT_EXEC] = { "exec", "effect.exec" },
    [EFFECT_CONNECT] = { "connect", "effect.connect" },
    [EFFECT_READ] = { "read", "effect.read" },
    [EFFECT_WRITE] = { "write", "effect.write" },
};

const char *effect_name(enum effect_kind kind)
{
    return kinds[kind].name;
}

const char *effect_rule(enum effect_kind kind)
{
    return kinds[kind].rule;
}

static int read_list(const struct field *field, struct effect_list *list)
{
    struct string_list strings = { 0 };

    int r = field_read_strings(field, &strings);
    if (r == 0 && strings.count > EFFECTS_MAX_ITEMS)
        return field_error(field, "'%s' takes %d items at most", field->name, EFFECTS_MAX_ITEMS);
    *list = (struct effect_list){ field->line, strings.items, strings.count };
    return r;
}

static int read_paths(const struct field *field, void *target)
{
    struct effect_list *list = ((struct effect_rules *)target)->lists;

    for (enum effect_kind kind = 0; strcmp(effect_name(kind), field->name) != 0; kind++)
        list++;
    int r = read_list(field, list);
    for (size_t i = 0; r == 0 && i < list->count; i++) {
        if (list->items[i][0] != '/')
            r = field_error(field, "'%s' takes absolute paths, but has '%s'", field->name,
                            list->items[i]);
        else if (strchr(list->items[i], '*'))
            r = field_error(field, "'%s' is a glob; name the file or its directory",
                            list->items[i]);
    }
    return r;
}

static bool parse_number(const char *text, unsigned long max, unsigned long *ret)
{
    char *end;

    *ret = strtoul(text, &end, 10);
    return isdigit((unsigned char)*text) && !*end && *ret <= max;
}

/* Cuts the port off "HOST:PORT" or "[HOST]:PORT". Returns the host, or NULL. */
static char *take_port(char *text, struct destination *ret)
{
    char *rest = strchr(text, ':');
    unsigned long port;

    if (*text == '[') {
        rest = strchr(++text, ']');
        if (!rest)
            return NULL;
        *rest++ = '\0';
    } else if (!rest || strchr(rest + 1, ':')) {
        return text;
    }
    if (!*rest)
        return text;
    if (*rest != ':' || !parse_number(rest + 1, UINT16_MAX, &port) || port == 0)
        return NULL;
    *rest = '\0';
    ret->port = (uint16_t)port;
    return text;
}

static bool parse_block(char *text, struct destination *ret)
{
    static const uint8_t mapped[IPV4_OFFSET] = { [10] = 0xff, [11] = 0xff };
    const char *address = strsep(&text, "/");
    unsigned long width = strchr(address, ':') ? 128 : 32, bits = width;

    memcpy(ret->address, mapped, sizeof(mapped));
    if ((width == 32 ? inet_pton(AF_INET, address, ret->address + IPV4_OFFSET)
                     : inet_pton(AF_INET6, address, ret->address)) != 1 ||
        (text && !parse_number(text, width, &bits)))
        return false;
    bits += 128 - width;
    ret->prefix_bits += bits;
    ret->space = memcmp(ret->address, mapped, sizeof(mapped)) == 0 ? SPACE_IPV4 : SPACE_IPV6;
    for (; bits < 128; bits++)
        if (ret->address[bits / 8] & 0x80 >> bits % 8)
            return false;
    return true;
}

static bool parse_destination(const char *text, struct destination *ret)
{
    char copy[INET6_ADDRSTRLEN + sizeof("[/128]:65535")];

    *ret = (struct destination){ .prefix_bits = DESTINATION_HEAD_BITS, .space = SPACE_PUBLIC };
    if ((size_t)snprintf(copy, sizeof(copy), "%s", text) >= sizeof(copy))
        return false;
    char *host = take_port(copy, ret);
    return host && (strcmp(host, "public") == 0 || parse_block(host, ret));
}

static int read_connect(const struct field *field, void *target)
{
    struct effect_rules *rules = target;
    struct effect_list *list = &rules->lists[EFFECT_CONNECT];

    int r = read_list(field, list);
    if (r < 0)
        return r;
    rules->destinations = arena_alloc(field->arena, list->count + 1, sizeof(struct destination));
    if (!rules->destinations)
        return field_error(field, "out of memory");
    for (size_t i = 0; i < list->count; i++)
        if (!parse_destination(list->items[i], &rules->destinations[i]))
            return field_error(field,
                               "'connect' takes 'public', an address or the start of a block, each "
                               "with or without a port, as in 10.0.0.0/8:5432 or \"[::1]:80\", but "
                               "has '%s'; the kernel sees no host names",
                               list->items[i]);
    return 0;
}

static int read_best_effort(const struct field *field, void *rules)
{
    return field_read_bool(field, &((struct effect_rules *)rules)->best_effort);
}

int read_effects(const struct field *field, void *server)
{
    static const struct key keys[] = {
        { "exec", read_paths },  { "connect", read_connect },         { "read", read_paths },
        { "write", read_paths }, { "best_effort", read_best_effort }, { NULL, NULL },
    };
    struct effect_rules *rules = arena_alloc(field->arena, 1, sizeof(*rules));

    if (!rules)
        return field_error(field, "out of memory");
    ((struct policy_server *)server)->effects = rules;
    int r = field_read_mapping(field, keys, rules);
    if (r == 0 && !policy_server_ruled_effects(server))
        return field_error(field, "'effects' restricts nothing; give exec, connect, read or write");
    return r;
}

const struct effect_rules *policy_server_effects(const struct policy_server *server)
{
    static const struct effect_rules none;
    return server->effects ?: &none;
}

unsigned policy_server_ruled_effects(const struct policy_server *server)
{
    unsigned ruled = 0;

    for (enum effect_kind kind = 0; kind < EFFECT_KINDS; kind++)
        if (policy_server_effects(server)->lists[kind].line)
            ruled |= EFFECT_BIT(kind);
    return ruled;
}

unsigned policy_server_enforced_effects(const struct policy_server *server)
{
    bool enforces = server->settings[SETTING_MODE].value == MODE_ENFORCE;
    return enforces ? policy_server_ruled_effects(server) : 0;
}

bool policy_captures_directories(const struct policy *policy)
{
    return policy->capture & CAPTURE_DIRECTORIES;
}

bool policy_is_overridden(const struct policy *policy)
{
    return policy->override != OVERRIDE_NONE;
}
