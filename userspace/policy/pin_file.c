/* The formats of KEY.seen.json and KEY.accepted.json. */
#include <errno.h>

#include "policy/pin.h"

#define FORMAT_VERSION 1

static int read_head(struct pin *pin, const char *key, const struct json_node *root)
{
    AUTO(buf_free) struct buf entry_text = { 0 }, workload_text = { 0 };
    const struct json_node *entry = json_member(root, "entry");
    const struct json_node *workload = json_member(root, "workload");
    uint64_t version;

    if (!json_read_count(json_member(root, "version"), &version))
        return -EBADMSG;
    if (version != FORMAT_VERSION)
        return -EPROTONOSUPPORT;
    if (!json_is(entry, JSON_KIND_STRING) || !json_is(workload, JSON_KIND_STRING))
        return -EBADMSG;
    int r = pin_name(pin, json_decode(entry, &entry_text), json_decode(workload, &workload_text));
    return r == 0 && strcmp(pin->key, key) != 0 ? -EBADMSG : r;
}

static int read_seen(struct pin *pin, const struct json_node *root)
{
    const struct json_node *contracts = json_member(root, "contracts");
    struct pin_seen *seen = &pin->seen;
    uint64_t shown_to = 0;

    json_read_count(json_member(root, "shown_to"), &shown_to);
    seen->shown_to = (uint32_t)shown_to;
    seen->complete = !json_is(json_member(root, "complete"), JSON_KIND_FALSE);
    seen->has_contracts = contracts != NULL;
    int r = versions_add_array(&seen->baseline, json_member(root, "baseline"));
    if (r == 0)
        r = versions_add_array(&seen->later, json_member(root, "later"));
    return r == 0 && contracts ? versions_add_array(&seen->contracts, contracts) : r;
}

static bool could_be_digest(struct text text)
{
    for (size_t i = 0; i < text.len; i++)
        if ((uint8_t)text.ptr[i] >= 0x80)
            return false;
    return text.len == sizeof(struct digest) - 1;
}

static int read_choices(struct pin *pin, const struct json_node *root)
{
    AUTO(buf_free) struct buf scratch = { 0 };
    const struct json_node *revoked = json_member(root, "revoked");
    struct pin_choices *choices = &pin->choices;

    if (!json_is(revoked, JSON_KIND_ARRAY) || revoked->count > PIN_MAX_REVOKED)
        return -EBADMSG;
    JSON_EACH_ELEMENT(hash, revoked) {
        struct text text = json_is(hash, JSON_KIND_STRING) ? json_decode(hash, &scratch) : TEXT("");
        if (!could_be_digest(text))
            return -EBADMSG;
        if (table_put(&choices->revoked, text, choices) < 0)
            return -ENOMEM;
    }
    choices->exist = true;
    return versions_add_array(&choices->accepted, json_member(root, "accepted"));
}

static int read_file(struct pin *pin, const char *key, struct text content,
                     int (*read_body)(struct pin *pin, const struct json_node *root))
{
    AUTO(json_doc_free) struct json_doc doc = { 0 };
    struct json_failure failure;
    const struct json_node *root =
        json_scan(&doc, text_skip_bom(content), JSON_MAX_DEPTH, &failure);

    int r = root ? read_head(pin, key, root) : -EBADMSG;
    if (r == 0)
        r = read_body(pin, root);
    return r == -EINVAL || r == -E2BIG ? -EBADMSG : r;
}

int pin_read_seen(struct pin *pin, const char *key, struct text content)
{
    return read_file(pin, key, content, read_seen);
}

int pin_read_choices(struct pin *pin, const char *key, struct text content)
{
    return read_file(pin, key, content, read_choices);
}

static void write_head(const struct pin *pin, struct buf *out)
{
    buf_printf(out, "{\"version\":%d,\"entry\":", FORMAT_VERSION);
    buf_add_json_string(out, buf_text(&pin->entry));
    buf_add_string(out, ",\"workload\":");
    buf_add_json_string(out, buf_text(&pin->workload));
}

static void write_member(const char *name, const struct versions *versions, struct buf *out)
{
    buf_printf(out, ",\n\"%s\":", name);
    versions_write(versions, out);
}

void pin_write_seen(const struct pin *pin, struct buf *out)
{
    write_head(pin, out);
    buf_printf(out, ",\"complete\":%s", pin->seen.complete ? "true" : "false");
    if (pin->seen.shown_to)
        buf_printf(out, ",\"shown_to\":%u", pin->seen.shown_to);
    write_member("baseline", &pin->seen.baseline, out);
    write_member("later", &pin->seen.later, out);
    if (pin->seen.has_contracts)
        write_member("contracts", &pin->seen.contracts, out);
    buf_add_string(out, "}\n");
}

void pin_write_choices(const struct pin *pin, struct buf *out)
{
    write_head(pin, out);
    write_member("accepted", &pin->choices.accepted, out);
    buf_add_string(out, ",\n\"revoked\":[");
    TABLE_EACH(entry, &pin->choices.revoked) {
        buf_add_json_string(out, (struct text){ entry->key, entry->key_len });
        buf_add_string(out, entry->next ? ",\n" : "");
    }
    buf_add_string(out, "]}\n");
}

const char *pin_file_error(int error)
{
    if (error == -EBADMSG)
        return "it is damaged, or belongs under another name";
    if (error == -EPROTONOSUPPORT)
        return "it was written by another version of callgate";
    return strerror(-error);
}
