#include "policy/pin.h"

#include <errno.h>

#define MAX_LATER_VERSIONS 4

/* A path need not be UTF-8, and a name must come back from a file as it went in. */
static void set_name(struct buf *out, struct text name)
{
    buf_clear(out);
    buf_add_printable(out, name);
}

int pin_name(struct pin *pin, struct text entry, struct text workload)
{
    AUTO(buf_free) struct buf both = { 0 };
    struct digest digest;

    set_name(&pin->entry, entry);
    set_name(&pin->workload, workload);
    buf_printf(&both, "%s\n%s", buf_string(&pin->entry), buf_string(&pin->workload));
    if (both.failed || pin->entry.failed || pin->workload.failed ||
        digest_of(buf_text(&both), &digest) < 0)
        return -ENOMEM;
    snprintf(pin->key, sizeof(pin->key), "%.*s", PIN_KEY_LEN, digest.text + strlen("sha256:"));
    return 0;
}

void pin_seen_free(struct pin_seen *seen)
{
    versions_free(&seen->baseline);
    versions_free(&seen->later);
    versions_free(&seen->contracts);
    *seen = (struct pin_seen){ 0 };
}

void pin_choices_free(struct pin_choices *choices)
{
    versions_free(&choices->accepted);
    table_free(&choices->revoked);
    *choices = (struct pin_choices){ 0 };
}

void pin_free(struct pin *pin)
{
    buf_free(&pin->entry);
    buf_free(&pin->workload);
    pin_seen_free(&pin->seen);
    pin_choices_free(&pin->choices);
}

bool pin_revokes(const struct pin *pin, const struct contract *contract)
{
    return table_get(&pin->choices.revoked, text_of(contract->hash.text)) != NULL;
}

bool pin_accepts(const struct pin *pin, const struct versions *contracts,
                 const struct contract *contract)
{
    return !pin_revokes(pin, contract) &&
           (versions_have(contracts ? contracts : &pin->seen.baseline, contract) ||
            versions_have(&pin->choices.accepted, contract));
}

size_t pin_accepted_versions(const struct pin *pin, const struct versions *contracts,
                             struct text name, struct contract *ret[PIN_MAX_ACCEPTED])
{
    const struct tool_versions *sources[] = {
        versions_of(&pin->choices.accepted, name),
        versions_of(contracts ? contracts : &pin->seen.baseline, name),
    };
    size_t count = 0;

    for (size_t i = 0; i < ARRAY_SIZE(sources); i++)
        for (size_t left = sources[i] ? sources[i]->count : 0; left > 0; left--)
            if (!pin_revokes(pin, sources[i]->items[left - 1]))
                ret[count++] = sources[i]->items[left - 1];
    return count;
}

bool pin_baseline_lacks(const struct pin *pin, struct text name)
{
    return !pin->seen.complete && !pin->choices.exist && !versions_of(&pin->seen.baseline, name);
}

static bool later_is_full(const struct pin_seen *seen, struct text name)
{
    const struct tool_versions *tool = versions_of(&seen->later, name);
    return tool && tool->count >= MAX_LATER_VERSIONS;
}

int pin_note_later(struct pin_seen *seen, const struct contract *contract)
{
    if (!versions_have(&seen->later, contract) && later_is_full(seen, contract->name))
        versions_remove(&seen->later, versions_of(&seen->later, contract->name)->items[0]);
    return versions_add(&seen->later, contract);
}

bool pin_merge_seen(struct pin_seen *seen, const struct pin_seen *other)
{
    size_t count = seen->baseline.count + seen->later.count;
    bool completes = other->complete && !seen->complete;

    if (!pin_has_baseline(seen))
        seen->shown_to = other->shown_to;
    /* What does not fit is left out, and so stays unaccepted. */
    VERSIONS_EACH(contract, &other->baseline) {
        if (!seen->complete && !versions_of(&seen->baseline, contract->name))
            versions_add(&seen->baseline, contract);
        else if (!versions_have(&seen->baseline, contract) && !later_is_full(seen, contract->name))
            versions_add(&seen->later, contract);
    }
    VERSIONS_EACH(contract, &other->later)
        if (!later_is_full(seen, contract->name))
            versions_add(&seen->later, contract);
    seen->complete |= completes;
    return completes || seen->baseline.count + seen->later.count != count;
}

int pin_accept(struct pin_choices *choices, const struct contract *contract)
{
    int r = versions_add(&choices->accepted, contract);

    if (r == 0)
        table_remove(&choices->revoked, text_of(contract->hash.text));
    return r;
}

int pin_revoke(struct pin_choices *choices, const struct contract *contract)
{
    if (choices->revoked.count >= PIN_MAX_REVOKED)
        return -E2BIG;
    versions_remove(&choices->accepted, contract);
    return table_put(&choices->revoked, text_of(contract->hash.text), choices);
}
