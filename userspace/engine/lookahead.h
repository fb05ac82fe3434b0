/* Waits a little for the rest of a message whose head is held, so that it can be judged whole. */
#pragma once

#include "engine/reads.h"

struct channel;

enum look {
    LOOK_COMPLETE, /* the framer has ended the frame, and `rest` is what that took */
    LOOK_WAITING,  /* until `piece->retry_ns` */
    LOOK_HOPELESS,
};

/* `rest` is valid until the next request to the supervisor. */
enum look look_ahead(struct channel *channel, struct piece *piece, struct text *rest);
