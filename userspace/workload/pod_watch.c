#include "workload/pod_watch.h"

#include <errno.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/packet.h"
#include "workload/kube_client.h"
#include "workload/pod_feed.h"

#define PAGE_PODS 500
#define FEWEST_PAGE_PODS 4 /* that many fit, however large the API server lets them be */
#define MAX_PAGES 1000
#define MAX_PAGE_BYTES (64 * MIB)
#define LIST_TIMEOUT_S 60
#define MIN_WATCH_S 300
#define WATCH_GRACE_S 30
/* A watch that ends sooner, and has brought nothing, is followed by a longer pause. */
#define SOUND_WATCH_NS (5 * NS_PER_S)
#define FIRST_PAUSE_MS 50
#define LONGEST_PAUSE_MS 10000
/* One failure is a connection that broke; the next watch misses nothing. */
#define OUTAGE_FAILURES 2

struct pod_watch {
    const struct pod_watch_setup *setup;
    struct kube_client *client;
    struct pod_feed feed;
    struct buf page;
    unsigned page_pods;
    bool has_listed;
    uint64_t watching_since_ns; /* 0 until the server has accepted the watch */
    uint64_t announced_generation;
    unsigned failures; /* in a row */
    unsigned pause_ms;
    char error[KUBE_ERROR_SIZE];
};

/* Between `least` and twice that, so that the nodes of a cluster do not keep step. */
static unsigned jittered(unsigned least)
{
    uint64_t now_ns = monotonic_ns();
    return least + (unsigned)(now_ns / NS_PER_US % least);
}

static void announce(struct pod_watch *watch)
{
    watch->announced_generation = atlas_generation(watch->feed.atlas);
    packet_send(watch->setup->lifeline_fd, TEXT("!"), NULL, MSG_DONTWAIT);
}

static void set_health(struct pod_watch *watch, enum atlas_health health)
{
    struct atlas *atlas = watch->feed.atlas;

    if (health == atlas_health(atlas))
        return;
    if (health == ATLAS_STALE)
        snprintf(atlas->trouble, sizeof(atlas->trouble), "%s", watch->error);
    __atomic_store_n(&atlas->health, health, __ATOMIC_RELEASE);
    announce(watch);
}

static void begin_target(const struct pod_watch *watch, struct buf *target)
{
    buf_add_string(target, "/api/v1/pods?fieldSelector=spec.nodeName%3D");
    kube_add_escaped(target, watch->setup->node);
}

static int get(struct pod_watch *watch, const struct buf *target, long timeout_s,
               int (*take)(void *context, struct text bytes))
{
    const struct kube_request request = { buf_string(target), timeout_s, take, watch };

    return target->failed ? -ENOMEM : kube_client_get(watch->client, &request, watch->error);
}

static int take_page(void *context, struct text bytes)
{
    struct buf *page = &((struct pod_watch *)context)->page;

    if (page->len + bytes.len > MAX_PAGE_BYTES)
        return -EFBIG;
    buf_add_text(page, bytes);
    return page->failed ? -ENOMEM : 0;
}

static int list_page(struct pod_watch *watch)
{
    AUTO(buf_free) struct buf target = { 0 };

    begin_target(watch, &target);
    buf_printf(&target, "&limit=%u", watch->page_pods);
    if (watch->feed.next_page[0]) {
        buf_add_string(&target, "&continue=");
        kube_add_escaped(&target, watch->feed.next_page);
    } else if (!watch->has_listed && watch->page_pods == PAGE_PODS) {
        /* From the server's cache, which spares etcd a scan of all pods for each node, but may
         * ignore the limit. A later list must not take us back in time. */
        buf_add_string(&target, "&resourceVersion=0");
    }
    int r = get(watch, &target, LIST_TIMEOUT_S, take_page)
                ?: pod_feed_take_page(&watch->feed, buf_text(&watch->page));
    buf_free(&watch->page);
    if (r != -EFBIG || watch->page_pods <= FEWEST_PAGE_PODS)
        return r;
    /* The same page again, in smaller parts: anyone who can make pods can make large ones. */
    watch->page_pods /= 5;
    return 0;
}

static int list_pods(struct pod_watch *watch)
{
    int r = 0;

    watch->feed.next_page[0] = '\0';
    for (int page = 0; r == 0 && !watch->feed.version[0]; page++)
        r = page < MAX_PAGES ? list_page(watch) : -EFBIG;
    watch->has_listed |= r == 0;
    announce(watch);
    return r;
}

static int take_events(void *context, struct text bytes)
{
    struct pod_watch *watch = context;

    if (!watch->watching_since_ns) {
        watch->watching_since_ns = monotonic_ns();
        set_health(watch, ATLAS_CURRENT);
    }
    int r = pod_feed_take_events(&watch->feed, bytes);
    if (watch->announced_generation != atlas_generation(watch->feed.atlas))
        announce(watch);
    return r;
}

static int watch_pods(struct pod_watch *watch)
{
    AUTO(buf_free) struct buf target = { 0 };
    unsigned timeout_s = jittered(MIN_WATCH_S);

    begin_target(watch, &target);
    buf_printf(&target, "&watch=true&allowWatchBookmarks=true&timeoutSeconds=%u&resourceVersion=",
               timeout_s);
    kube_add_escaped(&target, watch->feed.version);
    pod_feed_begin_watch(&watch->feed);
    uint64_t events = watch->feed.events;
    int r = get(watch, &target, timeout_s + WATCH_GRACE_S, take_events);
    if (watch->feed.events != events ||
        (watch->watching_since_ns && monotonic_ns() > watch->watching_since_ns + SOUND_WATCH_NS))
        watch->failures = watch->pause_ms = 0;
    if (r == -ESTALE)
        watch->feed.version[0] = '\0';
    return r;
}

static void describe_failure(struct pod_watch *watch, int error)
{
    const char *cause = error == -EREMOTEIO ? watch->feed.complaint
                        : error == -EBADMSG ? "its answer is not a list of pods or a watch event"
                        : error == -EFBIG   ? "its list of pods is too large"
                        : error == -ENOMEM  ? "out of memory"
                                            : NULL;
    if (cause)
        snprintf(watch->error, sizeof(watch->error), "%s", cause);
}

/* One list, if that is due, and one watch. Returns how that ended. */
static int take_turn(struct pod_watch *watch)
{
    watch->watching_since_ns = 0;
    int r = (watch->feed.version[0] ? 0 : list_pods(watch)) ?: watch_pods(watch);
    bool accepted = watch->watching_since_ns != 0;

    /* Watches end, expire and break in the usual course of things. */
    if (r == 0 || (accepted && (r == -ESTALE || r == -EIO))) {
        watch->failures = r == -EIO;
    } else if (r != -ESHUTDOWN && ++watch->failures >= OUTAGE_FAILURES) {
        describe_failure(watch, r);
        set_health(watch, ATLAS_STALE);
    }
    return r;
}

int pod_watch_run(const struct pod_watch_setup *setup)
{
    AUTO(kube_client_freep)
    struct kube_client *client = kube_client_new(setup->api_url, setup->lifeline_fd);
    struct pod_watch watch = { .setup = setup,
                               .client = client,
                               .page_pods = PAGE_PODS,
                               .has_listed = atlas_generation(setup->atlas) > 0,
                               .feed = { .atlas = setup->atlas, .selection = setup->selection } };

    if (!client)
        return -ENOMEM;
    while (take_turn(&watch) != -ESHUTDOWN) {
        watch.pause_ms =
            watch.pause_ms ? MIN(2 * watch.pause_ms, LONGEST_PAUSE_MS / 2) : FIRST_PAUSE_MS;
        if (kube_client_pause(client, (int)jittered(watch.pause_ms)) < 0)
            break;
    }
    pod_feed_free(&watch.feed);
    return 0;
}
