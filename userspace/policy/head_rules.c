#include "policy/head_rules.h"

#include "policy/agreement.h"
#include "policy/callers.h"
#include "policy/header_rules.h"
#include "policy/sites.h"

#define HTTP_PORT 80
#define HTTPS_PORT 443

enum decoy_kind {
    DECOY_NAME = 1,
    DECOY_METHOD,
};

struct head_rules {
    struct site_list origins;
    struct site_list hosts;
    struct setting rebinding; /* an enum permission */
    struct setting decoy;     /* an enum decoy_kind */
    const struct header_rule *headers;
    const char *preset;
};

/* Reading */

static int read_origins(const struct field *field, void *rules)
{
    return site_list_read_origins(field, &((struct head_rules *)rules)->origins);
}

static int read_hosts(const struct field *field, void *rules)
{
    return site_list_read_hosts(field, &((struct head_rules *)rules)->hosts);
}

static int read_rebinding(const struct field *field, void *rules)
{
    static const char *const words[] = { "allow", "deny", NULL };
    return field_read_word(field, words, &((struct head_rules *)rules)->rebinding);
}

static int read_decoy(const struct field *field, void *rules)
{
    static const char *const words[] = { "name", "method", NULL };
    return field_read_word(field, words, &((struct head_rules *)rules)->decoy);
}

static int read_headers(const struct field *field, void *rules)
{
    return header_rules_read(field, &((struct head_rules *)rules)->headers);
}

int read_http(const struct field *field, void *target)
{
    static const struct key keys[] = { { "origins", read_origins },     { "hosts", read_hosts },
                                       { "rebinding", read_rebinding }, { "headers", read_headers },
                                       { "decoy", read_decoy },         { 0 } };
    struct policy_server *server = target;
    struct head_rules *rules = arena_alloc(field->arena, 1, sizeof(*rules));

    if (!rules)
        return field_error(field, "out of memory");
    rules->preset = field->preset;
    server->http = rules;
    server->http_source = field->value;
    server->is_for_http = true;
    return field_read_mapping(field, keys, rules);
}

/* Checking */

static void refuse_origin(struct call *call, unsigned line, const char *preset, const char *reason)
{
    call_refuse(call, &(struct objection){
                          .rule = "http.origin",
                          .line = line,
                          .preset = preset,
                          .reason = text_of(reason),
                          .mend = TEXT("The operator can list the page under http.origins.") });
}

static bool lists_origin(const struct site_list *list, struct text text)
{
    struct site origin;

    if (text_is(text, "null"))
        return list->has_null;
    return site_parse_origin(text, &origin) &&
           site_list_has(list, &origin, strcmp(origin.scheme, "https") ? HTTP_PORT : HTTPS_PORT);
}

static void check_origins(struct call *call, const struct head_rules *rules)
{
    HTTP_EACH_FIELD(field, call->http->head, "origin")
        if (!lists_origin(&rules->origins, field->value))
            refuse_origin(call, rules->origins.line, rules->preset,
                          "the policy does not list the request's Origin");
}

/* No web page can have another scheme; desktop clients built on a browser do. */
static bool is_foreign_page(struct text text)
{
    struct site origin;

    if (!site_parse_origin(text, &origin))
        return true;
    return (!strcmp(origin.scheme, "http") || !strcmp(origin.scheme, "https")) &&
           !site_is_loopback(&origin);
}

/* A published port of a container is loopback only in the Host. */
static bool is_on_loopback(const struct http_request *request)
{
    struct site host;

    return (request->peer->family == PEER_IP && peer_is_loopback(request->peer->local_address)) ||
           (site_parse_host(http_value(request->head, "host"), &host) && site_is_loopback(&host));
}

/* By Origin and not by Host: a browser sends one with every POST, while port-forwards, sidecars and
 * proxies reach loopback under any name. */
static void check_rebinding(struct call *call, const struct head_rules *rules)
{
    HTTP_EACH_FIELD(field, call->http->head, "origin")
        if (is_foreign_page(field->value) && is_on_loopback(call->http))
            refuse_origin(call, rules->rebinding.line, rules->preset,
                          "a web page from elsewhere is calling a server on loopback");
}

static bool lists_host(const struct site_list *list, const struct http_request *request,
                       struct text text)
{
    struct site host;

    return site_parse_host(text, &host) &&
           site_list_has(list, &host, request->peer->tls ? HTTPS_PORT : HTTP_PORT);
}

/* Of a target that is a whole URL. Anything that is not a path is taken for one. */
static bool lists_target(const struct site_list *list, const struct http_request *request)
{
    struct text target = request->head->target;

    if (target.len == 0 || target.ptr[0] == '/' || text_is(target, "*"))
        return true;
    const char *colon = memchr(target.ptr, ':', target.len);
    struct text rest = text_skip(target, colon ? (size_t)(colon - target.ptr) : 0);
    if (!text_starts_with(rest, TEXT("://")))
        return false;
    rest = text_skip(rest, strlen("://"));
    size_t len = 0;
    while (len < rest.len && rest.ptr[len] != '/' && rest.ptr[len] != '?')
        len++;
    return lists_host(list, request, (struct text){ rest.ptr, len });
}

static void check_hosts(struct call *call, const struct head_rules *rules)
{
    const struct http_request *request = call->http;
    bool listed = http_find(request->head, "host", NULL) && lists_target(&rules->hosts, request);

    HTTP_EACH_FIELD(field, request->head, "host")
        listed &= lists_host(&rules->hosts, request, field->value);
    if (!listed)
        call_refuse(call, &(struct objection){
                              .rule = "http.host",
                              .line = rules->hosts.line,
                              .preset = rules->preset,
                              .reason = TEXT("the policy does not list the request's Host"),
                              .mend = TEXT("Use a name that is listed under http.hosts.") });
}

void head_rules_check(struct call *call)
{
    const struct head_rules *origins = NULL, *hosts = NULL, *rebinding = NULL;
    const struct policy_server *layer;

    if (!call->http)
        return;
    for (size_t i = 0; (layer = http_layer(call->policy, call->server, i)); i++) {
        const struct head_rules *rules = layer->http;
        if (!rules)
            continue;
        origins = !origins && rules->origins.line ? rules : origins;
        hosts = !hosts && rules->hosts.line ? rules : hosts;
        rebinding = !rebinding && rules->rebinding.value ? rules : rebinding;
    }
    if (origins)
        check_origins(call, origins);
    else if (rebinding && rebinding->rebinding.value == PERMISSION_DENY)
        check_rebinding(call, rebinding);
    if (hosts)
        check_hosts(call, hosts);
    callers_check(call);
    for (size_t i = 0; (layer = http_layer(call->policy, call->server, i)); i++)
        if (layer->http)
            header_rules_check(layer->http->headers, call);
    agreement_check(call);
}

bool head_rules_forbid_named_decoys(const struct policy *policy, const struct policy_server *server)
{
    const struct policy_server *layer;

    for (size_t i = 0; (layer = http_layer(policy, server, i)); i++)
        if (layer->http && layer->http->decoy.value)
            return layer->http->decoy.value == DECOY_METHOD;
    return false;
}
