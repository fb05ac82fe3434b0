#include "policy/selector.h"

#include "base/glob.h"

#define SHORT_ID_LEN 12

static bool field_matches(const char *glob, const char *field, size_t size)
{
    return !glob || glob_matches(glob, (struct text){ field, strnlen(field, size) });
}

bool selector_matches_process(const struct selector *selector, const struct identity *process)
{
    return (!selector->has_uid || selector->uid == process->uid) &&
           field_matches(selector->exe, process->exe, sizeof(process->exe)) &&
           field_matches(selector->cmdline, process->cmdline, sizeof(process->cmdline));
}

/* An empty fact is one that it does not have, which not even "*" matches. */
static enum match match_fact(const char *glob, const char *fact, bool unknown)
{
    return unknown                                      ? MATCH_UNKNOWN
           : *fact && glob_matches(glob, text_of(fact)) ? MATCH_YES
                                                        : MATCH_NO;
}

static bool is_container_id(const char *glob)
{
    size_t len = strspn(glob, "0123456789abcdef");
    return !glob[len] && (len == SHORT_ID_LEN || len == CONTAINER_ID_SIZE - 1);
}

static enum match match_place(enum place_key key, const char *glob,
                              const struct placement *placement)
{
    bool pod_is_unknown = placement->unknown & UNKNOWN_POD;
    char room[MAX(POD_OWNER_SIZE, NODE_NAME_SIZE)];

    switch (key) {
    case PLACE_IMAGE:
        if (placement->image[0] && glob_matches(glob, image_repository(text_of(placement->image))))
            return MATCH_YES;
        return match_fact(glob, placement->image, placement->unknown & UNKNOWN_IMAGE);
    case PLACE_CONTAINER:
        if (placement->container_id[0] && is_container_id(glob) &&
            strncmp(glob, placement->container_id, strlen(glob)) == 0)
            return MATCH_YES;
        return match_fact(glob, placement->container,
                          (placement->unknown & UNKNOWN_CONTAINER) &&
                              !(placement->container_id[0] && is_container_id(glob)));
    case PLACE_NAMESPACE:
        return match_fact(glob, placement->namespace, pod_is_unknown);
    case PLACE_POD:
        return match_fact(glob, placement->pod, pod_is_unknown);
    case PLACE_OWNER:
        placement_format_owner(placement, room);
        return match_fact(glob, room, pod_is_unknown);
    case PLACE_SERVICE_ACCOUNT:
        return match_fact(glob, placement->service_account, pod_is_unknown);
    default:
        node_name(room);
        return match_fact(glob, room, false);
    }
}

static enum match match_label(const struct label_condition *label,
                              const struct placement *placement)
{
    struct text value;

    if (!placement_find_label(placement, label->name, &value))
        return placement->unknown & (UNKNOWN_POD | UNKNOWN_LABELS) ? MATCH_UNKNOWN : MATCH_NO;
    for (size_t i = 0; i < label->globs.count; i++)
        if (glob_matches(label->globs.items[i], value))
            return MATCH_YES;
    return MATCH_NO;
}

enum match selector_match(const struct selector *selector, const struct identity *process,
                          const struct placement *placement)
{
    static const struct placement nowhere = { .unknown = UINT8_MAX };
    enum match all = selector_matches_process(selector, process) ? MATCH_YES : MATCH_NO;

    placement = placement ?: &nowhere;
    for (enum place_key key = 0; key < PLACE_KEYS; key++) {
        const struct string_list *globs = &selector->places[key];
        enum match any = globs->count ? MATCH_NO : MATCH_YES;

        for (size_t i = 0; all && i < globs->count; i++)
            any = match_either(any, match_place(key, globs->items[i], placement));
        all = match_both(all, any);
    }
    for (size_t i = 0; all && i < selector->label_count; i++)
        all = match_both(all, match_label(&selector->labels[i], placement));
    return all;
}

bool selector_needs_pod(const struct selector *selector)
{
    for (enum place_key key = PLACE_NAMESPACE; key <= PLACE_SERVICE_ACCOUNT; key++)
        if (selector->places[key].count)
            return true;
    return selector->label_count > 0;
}

static bool glob_covers(const char *wide, const char *narrow)
{
    if (!wide || glob_matches_everything(wide))
        return true;
    if (!narrow)
        return false;
    return strcmp(wide, narrow) == 0 ||
           (!strpbrk(narrow, "*?\\") && glob_matches(wide, text_of(narrow)));
}

static bool list_covers(const struct string_list *wide, const struct string_list *narrow)
{
    size_t covered = 0;

    for (size_t i = 0; i < narrow->count; i++) {
        size_t j = 0;
        while (j < wide->count && !glob_covers(wide->items[j], narrow->items[i]))
            j++;
        covered += j < wide->count;
    }
    return wide->count == 0 || (narrow->count && covered == narrow->count);
}

static bool label_covers(const struct label_condition *wide, const struct selector *narrow)
{
    for (size_t i = 0; i < narrow->label_count; i++)
        if (strcmp(narrow->labels[i].name, wide->name) == 0)
            return list_covers(&wide->globs, &narrow->labels[i].globs);
    return false;
}

bool selector_covers(const struct selector *wide, const struct selector *narrow)
{
    for (enum place_key key = 0; key < PLACE_KEYS; key++)
        if (!list_covers(&wide->places[key], &narrow->places[key]))
            return false;
    for (size_t i = 0; i < wide->label_count; i++)
        if (!label_covers(&wide->labels[i], narrow))
            return false;
    return glob_covers(wide->cmdline, narrow->cmdline) && glob_covers(wide->exe, narrow->exe) &&
           (!wide->has_uid || (narrow->has_uid && narrow->uid == wide->uid));
}
