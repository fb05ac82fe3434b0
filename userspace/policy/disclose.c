#include "policy/disclose.h"

#include "detect/secrets.h"
#include "policy/ledger.h"

static void add_member(struct buf *out, const char *lead, struct text value)
{
    buf_add_string(out, lead);
    buf_add_json_string(out, value);
}

void disclose_parties(struct buf *out, const struct call *call)
{
    const struct party *party = &call->session->party;
    struct caller_name caller;

    add_member(out, "\"server\":", text_of(call->server->name));
    add_member(out, ",\"workload\":", text_of(party->workload));
    if (call->target.kind != TARGET_RESOURCE)
        add_member(out, call->target.kind == TARGET_TOOL ? ",\"tool\":" : ",\"prompt\":",
                   call->target.name);
    if (party_is_remote(party)) {
        add_member(out, ",\"caller\":{\"name\":", text_of(party->remote.name));
        buf_printf(out, ",\"verified\":%s}", party->remote.verified ? "true" : "false");
        return;
    }
    if (party->caller.pid == 0) {
        buf_add_string(out, ",\"caller\":null");
        return;
    }
    caller_name_of(party, &caller);
    add_member(out, ",\"caller\":{\"exe\":", caller.exe);
    add_member(out, ",\"script\":", text_of(caller.script));
    buf_printf(out, ",\"uid\":%u}", caller.uid);
}

const struct json_node *disclosed_arguments(const struct call *call)
{
    return call->target.kind == TARGET_RESOURCE ? call->envelope->target : call->arguments;
}

struct masker {
    struct buf *out;
    struct buf decoded, masked;
    bool changed;
};

/* Some secrets are known only by the name before them. */
static const char *find_by_name(struct masker *masker, const struct json_node *key)
{
    struct buf *member = &masker->masked;

    buf_clear(member);
    buf_add_json_string(member, json_decode(key, &masker->decoded));
    if (secrets_find(buf_text(member)))
        return NULL;
    buf_add_char(member, ':');
    buf_add_json_string(member, json_decode(key + 1, &masker->decoded));
    return secrets_find(buf_text(member));
}

/* Strings are searched decoded, since an escape could hide a secret. */
static void mask_string(struct masker *masker, const struct json_node *string,
                        const struct json_node *key)
{
    struct text text = json_decode(string, &masker->decoded);

    buf_clear(&masker->masked);
    secrets_add_masked(&masker->masked, text);
    masker->out->failed |= masker->decoded.failed || masker->masked.failed;
    bool changed = !text_equal(text, buf_text(&masker->masked));
    size_t start = masker->out->len;
    buf_add_json_string(masker->out, buf_text(&masker->masked));

    const char *kind = key && !changed ? find_by_name(masker, key) : NULL;
    if (kind) {
        buf_truncate(masker->out, start);
        buf_printf(masker->out, "\"[%s]\"", kind);
    }
    masker->changed |= changed || kind;
}

/* `key` is NULL unless `value` is a member's. */
static void mask_value(struct masker *masker, const struct json_node *value,
                       const struct json_node *key)
{
    struct buf *out = masker->out;

    if (json_is(value, JSON_KIND_OBJECT)) {
        buf_add_char(out, '{');
        JSON_EACH_MEMBER(name, value) {
            buf_add_string(out, name == value + 1 ? "" : ",");
            mask_string(masker, name, NULL);
            buf_add_char(out, ':');
            mask_value(masker, name + 1, name);
        }
        buf_add_char(out, '}');
    } else if (json_is(value, JSON_KIND_ARRAY)) {
        buf_add_char(out, '[');
        JSON_EACH_ELEMENT(element, value) {
            buf_add_string(out, element == value + 1 ? "" : ",");
            mask_value(masker, element, NULL);
        }
        buf_add_char(out, ']');
    } else if (json_is(value, JSON_KIND_STRING)) {
        mask_string(masker, value, key);
    } else {
        buf_add_text(out, json_source(value));
    }
}

bool disclose_masked(struct buf *out, const struct json_node *value)
{
    struct masker masker = { .out = out };

    mask_value(&masker, value, NULL);
    buf_free(&masker.decoded);
    buf_free(&masker.masked);
    return masker.changed;
}
