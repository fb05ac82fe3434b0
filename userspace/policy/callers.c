#include "policy/callers.h"

#include <openssl/sha.h>

#include "detect/secrets.h"
#include "policy/credentials.h"
#include "policy/header_rules.h"
#include "policy/judge_state.h"
#include "policy/ledger.h"
#include "policy/networks.h"

#define SHORT_DIGEST_SIZE sizeof(((struct remote *)NULL)->session)

enum basis {
    BY_ADDRESS = 1,
    BY_SESSION,
    BY_HEADER,
    BY_JWT,
};

struct callers {
    struct setting by;
    struct setting unverified; /* an enum permission */
    const char *header;
    struct networks proxies;
    const struct jwt_settings *jwt;
};

static const struct callers *callers_for(const struct policy_server *server)
{
    static const struct callers by_address = { .by.value = BY_ADDRESS };
    return server->callers ? server->callers : &by_address;
}

bool callers_use_jwt(const struct policy_server *server)
{
    return callers_for(server)->jwt != NULL;
}

bool callers_use_header(const struct policy_server *server, bool verified)
{
    const struct callers *callers = callers_for(server);
    return callers->header && (!verified || callers->proxies.count);
}

/* Reading */

static int read_by(const struct field *field, void *callers)
{
    static const char *const words[] = { "address", "session", "header", "jwt", NULL };
    return field_read_word(field, words, &((struct callers *)callers)->by);
}

static int read_unverified(const struct field *field, void *callers)
{
    static const char *const words[] = { "allow", "deny", NULL };
    return field_read_word(field, words, &((struct callers *)callers)->unverified);
}

static int read_header(const struct field *field, void *callers)
{
    const char **name = &((struct callers *)callers)->header;

    int r = field_expect(field, TREE_SCALAR) ?: header_read_name(field, field->value->text, name);
    if (r == 0 && strchr(*name, '*'))
        return field_error(field, "'header' takes one name, not a glob");
    return r;
}

static int read_proxies(const struct field *field, void *callers)
{
    return networks_read(field, &((struct callers *)callers)->proxies);
}

static int read_jwt(const struct field *field, void *callers)
{
    return jwt_read_settings(field, &((struct callers *)callers)->jwt);
}

static int check_consistent(const struct field *field, const struct callers *callers)
{
    unsigned by = callers->by.value;

    if ((by == BY_JWT) != (callers->jwt != NULL))
        return field_error(field, "'by: jwt' and 'jwt' go together");
    if ((by == BY_HEADER) != (callers->header != NULL))
        return field_error(field, "'by: header' and 'header' go together");
    if (callers->proxies.count && by != BY_HEADER)
        return field_error(field, "'proxies' is for 'by: header'");
    if (callers->unverified.value == PERMISSION_DENY &&
        (by == BY_SESSION || (by == BY_HEADER && !callers->proxies.count)))
        return field_error(field, "'unverified: deny' would refuse everyone: verify callers by "
                                  "'jwt', or by a 'header' from 'proxies'");
    return 0;
}

int read_callers(const struct field *field, void *target)
{
    static const struct key keys[] = {
        { "by", read_by },   { "header", read_header },         { "proxies", read_proxies },
        { "jwt", read_jwt }, { "unverified", read_unverified }, { 0 },
    };
    struct policy_server *server = target;
    struct callers *callers = arena_alloc(field->arena, 1, sizeof(*callers));

    if (!callers)
        return field_error(field, "out of memory");
    server->callers = callers;
    server->callers_source = field->value;
    server->is_for_http = true;
    int r = field_read_mapping(field, keys, callers);
    if (!callers->by.value)
        callers->by.value = callers->jwt ? BY_JWT : callers->header ? BY_HEADER : BY_ADDRESS;
    return r < 0 ? r : check_consistent(field, callers);
}

/* Verifying */

/* Servers disagree on which of several counts, so none does. */
static struct text sole_value(const struct http_head *head, const char *name)
{
    const struct http_field *first = http_find(head, name, NULL);
    return first && !http_find(head, name, first) ? first->value : (struct text){ 0 };
}

static struct text bearer_token(const struct http_head *head)
{
    struct text value = sole_value(head, "authorization"), scheme = TEXT("Bearer ");

    if (value.len <= scheme.len || strncasecmp(value.ptr, scheme.ptr, scheme.len) != 0)
        return (struct text){ 0 };
    value = text_skip(value, scheme.len);
    while (value.len && value.ptr[0] == ' ')
        value = text_skip(value, 1);
    return value;
}

struct caller caller_of(struct ledger *ledger, const struct policy_server *server,
                        const struct http_request *request, struct moment now)
{
    const struct callers *callers = callers_for(server);
    struct caller caller = { .why_unverified = "the caller is known only by a network address" };

    if (callers->jwt) {
        struct text token = bearer_token(request->head);
        caller.why_unverified = "the request does not have exactly one bearer token";
        if (token.len)
            caller.claims =
                jwt_verify(&ledger->tokens, callers->jwt, token, now, &caller.why_unverified);
        caller.verified = caller.claims != NULL;
    } else if (callers->header) {
        bool trusted = networks_have(&callers->proxies, request->peer);
        if (trusted || callers->proxies.count == 0)
            caller.header = sole_value(request->head, callers->header);
        caller.verified = trusted && caller.header.len;
        caller.why_unverified = trusted ? "the proxy did not name exactly one caller"
                                        : "the request did not come through a trusted proxy";
    } else {
        caller.verified = callers->by.value == BY_ADDRESS && request->peer->family == PEER_UNIX;
    }
    return caller;
}

void callers_check(struct call *call)
{
    const struct callers *callers = callers_for(call->server);

    if (callers->unverified.value != PERMISSION_DENY)
        return;
    struct caller caller = caller_of(call->ledger, call->server, call->http, call->now);
    /* A browser sends no credentials with its preflight. */
    if (caller.verified ||
        (!call->envelope->message && text_is(call->http->head->method, "OPTIONS")))
        return;
    call_refuse(call, &(struct objection){ .rule = "caller.unverified",
                                           .line = callers->unverified.line,
                                           .reason = text_of(caller.why_unverified),
                                           .mend = TEXT("Sign in, and send the request again.") });
}

/* Naming */

static void add_counted(struct buf *out, struct text part)
{
    buf_add_uint(out, part.len);
    buf_add_char(out, ':');
    buf_add_text(out, part);
}

static void add_claim(struct buf *out, const struct json_node *claims, const char *name)
{
    const struct json_node *claim = json_member(claims, name);

    if (claim)
        json_add_canonical(out, claim);
    buf_add_char(out, ',');
}

static void digest_into(uint8_t out[16], struct text bytes)
{
    unsigned char hash[SHA256_DIGEST_LENGTH] = { 0 };

    SHA256((const unsigned char *)bytes.ptr, bytes.len, hash);
    memcpy(out, hash, 16);
}

static void digest_in_hex(char out[SHORT_DIGEST_SIZE], struct text bytes)
{
    uint8_t hash[16];

    digest_into(hash, bytes);
    for (size_t i = 0; i < SHORT_DIGEST_SIZE / 2; i++)
        snprintf(out + 2 * i, 3, "%02x", hash[i]);
}

static void set_name(struct remote *remote, const char *kind, struct text name, bool is_secret)
{
    AUTO(buf_free) struct buf printable = { 0 };
    char digest[SHORT_DIGEST_SIZE];

    if (is_secret || secrets_find(name)) {
        digest_in_hex(digest, name);
        buf_printf(&printable, "#%s", digest);
    } else {
        buf_add_printable(&printable, text_clip(name, sizeof(remote->name)));
    }
    name = text_clip(buf_text(&printable), sizeof(remote->name) - strlen(kind) - sizeof(":"));
    snprintf(remote->name, sizeof(remote->name), "%s:%.*s", kind, TEXT_ARGS(name));
}

static void name_by_peer(struct remote *remote, const struct peer *peer)
{
    if (peer->family == PEER_IP)
        peer_format_address(peer->address, remote->name);
    else if (peer->family == PEER_UNIX)
        snprintf(remote->name, sizeof(remote->name), "uid:%u", peer->uid);
    else
        snprintf(remote->name, sizeof(remote->name), "unknown");
}

/* Sets the name, and adds what the key is made of. Each kind of caller starts differently. */
static void name_caller(struct remote *remote, const struct callers *callers,
                        const struct caller *caller, const struct http_request *request,
                        struct buf *key)
{
    if (caller->claims) {
        AUTO(buf_free) struct buf scratch = { 0 };
        const char *claim = callers->jwt->claim;
        set_name(remote, "jwt", json_decode(json_member(caller->claims, claim), &scratch), false);
        buf_printf(key, "jwt %s ", claim);
        add_claim(key, caller->claims, "iss");
        add_claim(key, caller->claims, claim);
    } else if (caller->header.len) {
        set_name(remote, "header", caller->header,
                 credentials_are_in(text_of(callers->header)) ||
                     strstr(callers->header, "session"));
        buf_printf(key, "header %d %s ", caller->verified, callers->header);
        add_counted(key, caller->header);
    } else if (callers->by.value == BY_SESSION && request->session_issued && remote->session[0]) {
        /* An id that a client made up would give it a fresh rate with every request. */
        snprintf(remote->name, sizeof(remote->name), "session:%s", remote->session);
        buf_add_string(key, "session ");
        add_counted(key, request->session_id);
    } else {
        name_by_peer(remote, request->peer);
        buf_printf(key, "peer %s", remote->name);
    }
}

void judge_identify(struct judge *judge, const struct policy_server *server,
                    const struct http_request *request, struct moment now, struct remote *ret)
{
    AUTO(buf_free) struct buf parts = { 0 };
    struct caller caller = caller_of(judge->ledger, server, request, now);

    *ret = (struct remote){ .verified = caller.verified };
    if (request->session_id.len)
        digest_in_hex(ret->session, request->session_id);
    name_caller(ret, callers_for(server), &caller, request, &parts);
    digest_into(ret->key, buf_text(&parts));
    ret->verified &= !parts.failed;

    if (caller.claims) {
        /* A server may show one subject more tools once it has been granted more. */
        add_claim(&parts, caller.claims, "scope");
        add_claim(&parts, caller.claims, "scp");
    } else if (!caller.verified || !caller.header.len) {
        buf_clear(&parts);
        credentials_add(&parts, request->head);
        buf_add_text(&parts, caller.header);
    }
    if (parts.len)
        digest_into(ret->credential, buf_text(&parts));
}

bool http_request_has_credentials(const struct policy_server *server,
                                  const struct http_request *request)
{
    AUTO(buf_free) struct buf found = { 0 };
    const struct callers *callers = callers_for(server);

    credentials_add(&found, request->head);
    return found.len || (callers->header && networks_have(&callers->proxies, request->peer) &&
                         sole_value(request->head, callers->header).len);
}
