/* The rule `url`. */
#include <ctype.h>
#include <errno.h>

#include "base/glob.h"
#include "detect/url.h"
#include "policy/argument_rule.h"

#define STEPS_PER_URL 16

struct url_rule {
    struct string_list schemes;
    struct string_list hosts;
    struct string_list denied_hosts;
    bool only_public;
    bool only_not_metadata; /* anything else passes, even what is no URL */
};

static int lower_all(const struct field *field, struct string_list *list)
{
    for (size_t i = 0; i < list->count; i++) {
        struct text item = { list->items[i], strlen(list->items[i]) };
        char *copy = arena_copy(field->arena, item);
        if (!copy)
            return field_error(field, "out of memory");
        for (char *at = copy; *at; at++)
            *at = (char)tolower((uint8_t)*at);
        list->items[i] = copy;
    }
    return 0;
}

static int read_schemes(const struct field *field, void *rule)
{
    struct string_list *schemes = &((struct url_rule *)rule)->schemes;

    if (field_read_globs(field, schemes) < 0 || lower_all(field, schemes) < 0)
        return -EINVAL;
    for (size_t i = 0; i < schemes->count; i++) {
        const char *scheme = schemes->items[i];
        size_t len = strspn(scheme, "abcdefghijklmnopqrstuvwxyz0123456789+-.");
        if (scheme[len])
            return field_error(field, "the scheme '%s' can never match; the nearest is '%.*s'",
                               scheme, (int)len, scheme);
    }
    return 0;
}

/* Gives a host the one spelling that URLs are compared in. */
static int respell_host(const struct field *field, const char **written)
{
    AUTO(buf_free) struct buf spelling = { 0 };
    const char *text = *written;
    struct url_host host;
    bool valid = false;

    if (glob_is_literal(text)) {
        buf_printf(&spelling, strchr(text, ':') && text[0] != '[' ? "[%s]" : "%s", text);
        valid = !url_host_parse(buf_text(&spelling), &host);
        text = arena_copy(field->arena, text_of(host.name));
    } else {
        bool is_ipv6 = !text[strspn(text, "abcdef0123456789:*?")];
        valid = is_ipv6 || (!text[strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789-_.*?")] &&
                            text[0] != '.' && text[strlen(text) - 1] != '.');
    }
    if (!valid)
        return field_error(field,
                           "the host '%s' can never match; write a name, an address or a glob "
                           "such as '*.example.com', in ASCII, with no scheme, port or path",
                           *written);
    if (!text)
        return field_error(field, "out of memory");
    *written = text;
    return 0;
}

static int read_hosts(const struct field *field, void *target)
{
    struct url_rule *rule = target;
    struct string_list *hosts = !strcmp(field->name, "hosts") ? &rule->hosts : &rule->denied_hosts;

    if (field_read_globs(field, hosts) < 0 || lower_all(field, hosts) < 0)
        return -EINVAL;
    for (size_t i = 0; i < hosts->count; i++)
        if (respell_host(field, &hosts->items[i]) < 0)
            return -EINVAL;
    return 0;
}

static int read_public(const struct field *field, void *rule)
{
    return field_read_bool(field, &((struct url_rule *)rule)->only_public);
}

static int check_hosts_can_pass(const struct field *field, const struct url_rule *rule)
{
    for (size_t i = 0; i < rule->hosts.count; i++) {
        const char *name = rule->hosts.items[i];
        char spelling[URL_MAX_HOST + 2];
        struct url_host host;

        if (!glob_is_literal(name))
            continue;
        snprintf(spelling, sizeof(spelling), strchr(name, ':') ? "[%s]" : "%s", name);
        url_host_parse(text_of(spelling), &host);
        if (rule->only_public && host.reach != URL_PUBLIC)
            return field_error(field, "the host '%s' can never match: it is not public", name);
        for (size_t j = 0; j < rule->denied_hosts.count; j++)
            if (glob_matches(rule->denied_hosts.items[j], text_of(name)))
                return field_error(field, "the host '%s' can never match: it is also denied", name);
    }
    return 0;
}

static int read_url(const struct field *field, struct argument_rule *rule)
{
    static const char *const words[] = { "public", "not_metadata", NULL };
    static const char *web_schemes[] = { "http", "https" };
    static const struct key keys[] = { { "schemes", read_schemes },
                                       { "hosts", read_hosts },
                                       { "deny_hosts", read_hosts },
                                       { "public", read_public },
                                       { 0 } };
    struct url_rule *url = argument_rule_alloc(field, rule, sizeof(*url));
    struct setting word = { 0 };

    if (!url)
        return -ENOMEM;
    url->schemes = (struct string_list){ web_schemes, ARRAY_SIZE(web_schemes) };
    if (field->value->kind == TREE_MAPPING)
        return field_read_mapping(field, keys, url) ?: check_hosts_can_pass(field, url);
    int r = field_read_word(field, words, &word);
    url->only_public = word.value == 1;
    url->only_not_metadata = word.value == 2;
    return r;
}

static void check_host(const struct url_rule *rule, const struct url_host *host,
                       struct inspection *inspection)
{
    struct text name = text_of(host->name), embedded = text_of(host->embedded);

    if (inspection_any_glob_matches(inspection, &rule->denied_hosts, name) ||
        (embedded.len && inspection_any_glob_matches(inspection, &rule->denied_hosts, embedded)))
        inspection_refuse(inspection, "url.host", "the policy denies this host",
                          "Use another source, or ask the operator to allow this one.");
    if (rule->hosts.count && !inspection_any_glob_matches(inspection, &rule->hosts, name))
        inspection_refuse_listing(inspection, "url.host", "the policy does not list this host",
                                  "Use a URL on one of these hosts:", &rule->hosts);
}

static void refuse_private(struct inspection *inspection, enum url_reach reach)
{
    inspection_refuse(inspection, "url.private",
                      reach == URL_METADATA ? "the URL names a link-local or cloud metadata address"
                                            : "the URL's host is not on the public internet",
                      "Use a URL on a public host.");
}

static void check_url(const void *data, struct inspection *inspection)
{
    const struct url_rule *rule = data;
    struct url url;

    if (!inspection_spend(inspection, STEPS_PER_URL + inspection->string.len))
        return;
    if (rule->only_not_metadata) {
        if (url_may_name_metadata(inspection->string))
            refuse_private(inspection, URL_METADATA);
        return;
    }
    const char *fault = url_parse(inspection->string, &url);
    if (url.scheme[0] &&
        !inspection_any_glob_matches(inspection, &rule->schemes, text_of(url.scheme)))
        inspection_refuse_listing(inspection, "url.scheme", "the URL's scheme is not permitted",
                                  "Use one of these schemes:", &rule->schemes);
    /* A disguised private address is reported as what it is, not as a slip of spelling. */
    if (rule->only_public && url.host.reach != URL_PUBLIC && (url.host.name[0] || !fault))
        refuse_private(inspection, url.host.reach);
    if (fault)
        inspection_refuse(inspection, "url.invalid", fault,
                          "Send a plain absolute URL, such as https://example.com/page.");
    check_host(rule, &url.host, inspection);
}

const struct argument_rule_kind argument_url_rules[] = {
    { "url", read_url, check_url, .types = TYPE_STRING },
    { 0 },
};
