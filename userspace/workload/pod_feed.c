#include "workload/pod_feed.h"

#include <errno.h>

#include "workload/pod_object.h"

#define STATUS_GONE 410

void pod_feed_free(struct pod_feed *feed)
{
    buf_free(&feed->line);
    json_doc_free(&feed->doc);
    feed->doc = (struct json_doc){ 0 };
}

static void count_loss(struct pod_feed *feed, enum atlas_loss loss)
{
    __atomic_add_fetch(&feed->atlas->losses[loss], 1, __ATOMIC_RELAXED);
}

static void take_pod(struct pod_feed *feed, const struct json_node *pod, bool deleted)
{
    struct nameplate plate;

    if (!pod_object_read(pod, feed->selection, &plate)) {
        count_loss(feed, ATLAS_LOSS_UNREADABLE);
        return;
    }
    bool gone = deleted || pod_object_has_ended(pod);
    int slot = atlas_put(feed->atlas, &plate, gone);
    if (slot >= 0)
        feed->listed[slot] = true;
    else if (!gone)
        count_loss(feed, ATLAS_LOSS_FULL);
}

static bool take_version(struct pod_feed *feed, const struct json_node *object)
{
    if (pod_object_copy(json_member(object, "metadata"), "resourceVersion", feed->version,
                        sizeof(feed->version)))
        return true;
    feed->version[0] = '\0';
    return false;
}

static const struct json_node *scan(struct pod_feed *feed, struct text text)
{
    struct json_failure failure;
    return json_scan(&feed->doc, text, JSON_MAX_DEPTH, &failure);
}

static int take_list(struct pod_feed *feed, const struct json_node *list)
{
    const struct json_node *items = json_member(list, "items");

    if (!feed->next_page[0])
        memset(feed->listed, 0, sizeof(feed->listed));
    feed->next_page[0] = '\0';
    if (!json_is(items, JSON_KIND_ARRAY) && !json_is(items, JSON_KIND_NULL))
        return -EBADMSG;
    JSON_EACH_ELEMENT(pod, items)
        take_pod(feed, pod, false);

    pod_object_copy(json_member(list, "metadata"), "continue", feed->next_page,
                    sizeof(feed->next_page));
    if (feed->next_page[0])
        return 0;
    for (size_t slot = 0; slot < ATLAS_PODS; slot++)
        if (!feed->listed[slot])
            atlas_note_gone(feed->atlas, slot);
    return take_version(feed, list) ? 0 : -EBADMSG;
}

int pod_feed_take_page(struct pod_feed *feed, struct text page)
{
    int r = take_list(feed, scan(feed, page));

    pod_feed_free(feed); /* lists are large and rare */
    return r;
}

static int take_event(struct pod_feed *feed, struct text line)
{
    const struct json_node *event = scan(feed, line);
    const struct json_node *type = json_member(event, "type");
    const struct json_node *object = json_member(event, "object");
    uint64_t code = 0;

    if (json_decodes_to(type, TEXT("ERROR"))) {
        pod_object_copy(object, "message", feed->complaint, sizeof(feed->complaint));
        json_read_count(json_member(object, "code"), &code);
        return code == STATUS_GONE ? -ESTALE : -EREMOTEIO;
    }
    if (!type || !take_version(feed, object))
        return -EBADMSG;
    feed->events++;
    if (json_decodes_to(type, TEXT("ADDED")) || json_decodes_to(type, TEXT("MODIFIED")))
        take_pod(feed, object, false);
    else if (json_decodes_to(type, TEXT("DELETED")))
        take_pod(feed, object, true);
    return 0;
}

void pod_feed_begin_watch(struct pod_feed *feed)
{
    buf_clear(&feed->line);
    feed->skipping = false;
}

static int end_line(struct pod_feed *feed)
{
    int r = 0;

    if (feed->skipping || feed->line.failed)
        count_loss(feed, ATLAS_LOSS_UNREADABLE);
    else if (feed->line.len)
        r = take_event(feed, buf_text(&feed->line));
    pod_feed_begin_watch(feed);
    if (r < 0)
        feed->version[0] = '\0';
    return r;
}

int pod_feed_take_events(struct pod_feed *feed, struct text bytes)
{
    int r = 0;

    while (r == 0 && bytes.len) {
        const char *end = memchr(bytes.ptr, '\n', bytes.len);
        size_t len = end ? (size_t)(end - bytes.ptr) : bytes.len;

        feed->skipping |= feed->line.len + len > POD_FEED_MAX_LINE;
        if (!feed->skipping)
            buf_add(&feed->line, bytes.ptr, len);
        bytes = text_skip(bytes, end ? len + 1 : len);
        if (end)
            r = end_line(feed);
    }
    return r;
}
