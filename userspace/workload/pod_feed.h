/* Keeps an atlas in step with the API server's lists and watch events. It does no I/O. */
#pragma once

#include "workload/atlas.h"
#include "workload/selection.h"

#define POD_FEED_MAX_LINE (8 * MIB) /* etcd stores 1.5 MiB, and JSON is wordier */

/* Start with `atlas` and `selection`, and zeroes. */
struct pod_feed {
    struct atlas *atlas;
    const struct selection *selection;
    char version[128];    /* the resourceVersion to watch from; empty if a list is due */
    char next_page[4096]; /* the `continue` of an unfinished list */
    char complaint[200];  /* what the server said last in an ERROR event */
    uint64_t events;      /* that have been taken in */

    bool listed[ATLAS_PODS];
    struct buf line;
    bool skipping; /* the rest of a line that is too long */
    struct json_doc doc;
};

void pod_feed_free(struct pod_feed *feed);

/* Takes a page of a list: the first, unless `next_page` is set. After the last, `version` is set
 * and pods that were on none have gone. Returns 0 or -EBADMSG. */
int pod_feed_take_page(struct pod_feed *feed, struct text page);

/* Call before the first bytes of each watch. */
void pod_feed_begin_watch(struct pod_feed *feed);

/* Takes a watch's bytes, split anywhere. Returns 0, or else empties `version` and returns -ESTALE
 * if the watch has expired, -EREMOTEIO for another ERROR event, or -EBADMSG. */
int pod_feed_take_events(struct pod_feed *feed, struct text bytes);
