#include "policy/remote_holder.h"

#include "base/glob.h"
#include "policy/callers.h"

struct claim_condition {
    const char *name; /* or a path of names, each after a slash */
    struct string_list globs;
};

/* Reading */

static int read_address(const struct field *field, void *holder)
{
    return networks_read(field, &((struct remote_holder *)holder)->addresses);
}

static int read_uid(const struct field *field, void *target)
{
    struct remote_holder *holder = target;
    uint64_t uid = 0;

    int r = field_read_number(field, 0, UINT32_MAX - 1, &uid);
    holder->has_uid = true;
    holder->uid = (uint32_t)uid;
    return r;
}

static int read_header(const struct field *field, void *holder)
{
    return field_read_globs(field, &((struct remote_holder *)holder)->header);
}

static int read_unverified(const struct field *field, void *holder)
{
    return field_read_bool(field, &((struct remote_holder *)holder)->takes_unverified);
}

static int read_claims(const struct field *field, void *target)
{
    struct remote_holder *holder = target;

    int r = field_expect(field, TREE_MAPPING);
    if (r < 0)
        return r;
    if (field->value->count == 0)
        return field_error(field, "'claims' is empty; for any verified token write {sub: \"*\"}");
    holder->claims = arena_alloc(field->arena, field->value->count, sizeof(*holder->claims));
    if (!holder->claims)
        return field_error(field, "out of memory");
    for (const struct tree_item *item = field->value->items; item && r == 0; item = item->next) {
        struct claim_condition *claim = &holder->claims[holder->claim_count++];
        struct field member = field_of_item(field, item);
        claim->name = member.name;
        r = field_read_globs(&member, &claim->globs);
    }
    return r;
}

int remote_holder_read(const struct field *field, struct remote_holder *holder)
{
    static const struct key keys[] = {
        { "address", read_address },       { "uid", read_uid },       { "header", read_header },
        { "unverified", read_unverified }, { "claims", read_claims }, { 0 },
    };

    holder->line = field->line;
    int r = field_read_mapping(field, keys, holder);
    if (r < 0)
        return r;
    if (!holder->addresses.count && !holder->has_uid && !holder->header.count &&
        !holder->claim_count)
        return field_error(field, "'remote' needs 'address', 'uid', 'header' or 'claims'");
    if (holder->takes_unverified && !holder->header.count)
        return field_error(field, "'unverified' is for 'header'");
    return 0;
}

int remote_holder_verify(const struct remote_holder *holder, const struct policy *policy)
{
    if (!holder->claim_count && !holder->header.count)
        return 0;
    for (size_t i = 0; i <= policy->server_count; i++) {
        const struct policy_server *server =
            i < policy->server_count ? &policy->servers[i] : &policy->named_fallback;
        if ((!holder->claim_count || callers_use_jwt(server)) &&
            (!holder->header.count || callers_use_header(server, !holder->takes_unverified)))
            return 0;
    }
    return tree_error(
        policy->path, holder->line, "this holder can never match: no 'callers' has %s",
        holder->claim_count        ? holder->header.count ? "both 'jwt' and 'header'" : "'jwt'"
        : holder->takes_unverified ? "'header'"
                                   : "'header' and 'proxies'");
}

/* Matching */

static bool any_glob_matches(const struct string_list *globs, struct text text)
{
    for (size_t i = 0; i < globs->count; i++)
        if (glob_matches(globs->items[i], text))
            return true;
    return false;
}

static bool any_word_matches(const struct string_list *globs, struct text text)
{
    while (text.len) {
        const char *space = memchr(text.ptr, ' ', text.len);
        size_t len = space ? (size_t)(space - text.ptr) : text.len;
        if (len && any_glob_matches(globs, (struct text){ text.ptr, len }))
            return true;
        text = text_skip(text, MIN(len + 1, text.len));
    }
    return false;
}

static const struct json_node *find_claim(const struct json_node *claims, const char *name)
{
    AUTO(buf_free) struct buf step = { 0 };

    if (name[0] != '/')
        return json_member(claims, name);
    for (; *name; name = strchrnul(name + 1, '/')) {
        buf_clear(&step);
        buf_add(&step, name + 1, strcspn(name + 1, "/"));
        claims = json_member(claims, buf_string(&step));
    }
    return claims;
}

/* Only scopes are split at spaces: a user may be free to put any word in a name. */
static bool value_matches(const struct claim_condition *condition, const struct json_node *value)
{
    AUTO(buf_free) struct buf scratch = { 0 };

    if (!value || value->kind == JSON_KIND_NULL || value->kind >= JSON_KIND_ARRAY)
        return false;
    struct text text =
        value->kind == JSON_KIND_STRING ? json_decode(value, &scratch) : json_source(value);
    if (strcmp(condition->name, "scope") == 0 || strcmp(condition->name, "scp") == 0)
        return any_word_matches(&condition->globs, text);
    return any_glob_matches(&condition->globs, text);
}

static bool claim_matches(const struct claim_condition *condition, const struct json_node *claims)
{
    const struct json_node *claim = find_claim(claims, condition->name);

    if (json_is(claim, JSON_KIND_ARRAY))
        JSON_EACH_ELEMENT(element, claim)
            if (value_matches(condition, element))
                return true;
    return value_matches(condition, claim);
}

bool remote_holder_matches(const struct remote_holder *holder, const struct call *call)
{
    if (!call->http)
        return false;
    const struct peer *peer = call->http->peer;
    if ((holder->addresses.count && !networks_have(&holder->addresses, peer)) ||
        (holder->has_uid && (peer->family != PEER_UNIX || peer->uid != holder->uid)))
        return false;

    struct caller caller = caller_of(call->ledger, call->server, call->http, call->now);
    if (holder->header.count &&
        !(caller.header.len && (caller.verified || holder->takes_unverified) &&
          any_glob_matches(&holder->header, caller.header)))
        return false;
    for (size_t i = 0; i < holder->claim_count; i++)
        if (!claim_matches(&holder->claims[i], caller.claims))
            return false;
    return true;
}
