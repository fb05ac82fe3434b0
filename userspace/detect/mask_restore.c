#include "detect/mask_restore.h"

#include <errno.h>

#include "detect/mask_stream.h"

/* The place follows the bytes, so that the list can be read from its end. */
void mask_keep_original(struct mask_view *view, size_t start, size_t end)
{
    const struct mask_change place = { start, end };

    buf_add(&view->rules->originals, view->piece + start, end - start);
    buf_add(&view->rules->originals, &place, sizeof(place));
}

int masker_restore(struct masker *masker)
{
    struct buf *originals = &masker->view.rules->originals;
    struct mask_change place;

    if (masker->message.report.whole.len == 0)
        return -EINVAL;
    if (originals->failed)
        return -ENOMEM;
    for (size_t at = originals->len; at > 0;) {
        at -= sizeof(place);
        memcpy(&place, originals->ptr + at, sizeof(place));
        at -= place.end - place.start;
        memcpy(masker->view.piece + place.start, originals->ptr + at, place.end - place.start);
    }
    masker->message.report.blanked = false;
    return 0;
}
