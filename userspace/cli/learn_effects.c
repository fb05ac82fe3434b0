#include "cli/learn_effects.h"

#include <inttypes.h>

#include "cli/learn_roots.h"
#include "cli/learn_yaml.h"
#include "policy/effects.h"
#include "workload/peer.h"

static bool is_listable(struct text path)
{
    return text_starts_with(path, TEXT("/")) && !memchr(path.ptr, '*', path.len);
}

void learn_take_exec(struct learn_usage *usage, struct learn_effects *effects, struct text target)
{
    if (is_listable(target))
        learn_usage_slot(usage, &effects->programs, target, sizeof(struct learn_tally));
    else
        effects->unnamed_programs++;
}

void learn_take_connect(struct learn_usage *usage, struct learn_effects *effects,
                        struct text target, uint64_t port)
{
    AUTO(buf_free) struct buf address = { 0 }, item = { 0 };
    uint8_t parsed[16];

    buf_add_text(&address, target);
    /* The C library connects to port 0 only to learn its own address, and can do without. */
    if (port == 0 || port > UINT16_MAX || !peer_parse_address(buf_string(&address), parsed))
        return;
    buf_printf(&item, strchr(address.ptr, ':') ? "[%s]:%" PRIu64 : "%s:%" PRIu64, address.ptr,
               port);
    if (!item.failed)
        learn_usage_slot(usage, &effects->destinations, buf_text(&item),
                         sizeof(struct learn_tally));
}

void learn_take_write(struct learn_usage *usage, struct learn_effects *effects, struct text target)
{
    if (!is_listable(target) || !learn_roots_add(usage, &effects->roots, target))
        effects->unnamed_writes++;
}

struct items {
    struct text texts[EFFECTS_MAX_ITEMS];
    size_t count; /* may be more than were kept */
};

static void keep(struct items *items, struct text text)
{
    if (items->count < EFFECTS_MAX_ITEMS)
        items->texts[items->count] = text;
    items->count++;
}

static int compare_texts(const void *a, const void *b)
{
    const struct text *left = a, *right = b;
    return memcmp(left->ptr, right->ptr, MIN(left->len, right->len))
               ?: (int)left->len - (int)right->len;
}

/* A list that is known to be short of something would break the server. Returns whether it was
 * added. */
static bool add_list(struct buf *out, enum effect_kind kind, struct items *items, const char *lack)
{
    if (!lack && items->count > EFFECTS_MAX_ITEMS)
        lack = "there were more than a list can hold";
    if (lack) {
        buf_printf(out, "      # No `%s`: %s\n", effect_name(kind), lack);
        return false;
    }
    qsort(items->texts, items->count, sizeof(*items->texts), compare_texts);
    buf_printf(out, "      %s: [", effect_name(kind));
    for (size_t i = 0; i < items->count; i++) {
        buf_add_string(out, i ? ", " : "");
        learn_add_quoted(out, items->texts[i]);
    }
    buf_add_string(out, "]\n");
    return true;
}

void learn_add_effects(struct buf *out, const struct learn_effects *effects)
{
    AUTO(buf_free) struct buf lists = { 0 };
    struct items programs = { 0 }, destinations = { 0 }, roots = { 0 };

    TABLE_EACH(entry, &effects->programs)
        keep(&programs, learn_key(entry));
    TABLE_EACH(entry, &effects->destinations)
        keep(&destinations, learn_key(entry));
    TABLE_EACH(entry, &effects->roots)
        if (!learn_roots_cover(&effects->roots, *(const struct text *)entry->value))
            keep(&roots, *(const struct text *)entry->value);
    if (!programs.count && !destinations.count && !roots.count && !effects->unnamed_programs &&
        !effects->unnamed_writes)
        return;

    bool any = add_list(&lists, EFFECT_EXEC, &programs,
                        effects->unnamed_programs ? "a program has no usable path" : NULL);
    any |= add_list(&lists, EFFECT_CONNECT, &destinations, NULL);
    any |=
        add_list(&lists, EFFECT_WRITE, &roots,
                 effects->unnamed_writes
                     ? "files were written in unknown places; record with `capture: [directories]`"
                     : NULL);
    buf_printf(out, "    %seffects:  # seen during calls; audit it to find what happens between\n",
               any ? "" : "# ");
    buf_add_text(out, buf_text(&lists));
    out->failed |= lists.failed;
}
