/* Which parts of a message are content, and which the protocol needs unchanged. */
#pragma once

#include "base/text.h"

/* The elements of an array have the array's place. */
enum mask_place {
    MASK_PLACE_DATA, /* all of it is content, keys too */
    MASK_PLACE_KEPT,
    MASK_PLACE_STRING, /* kept if it is one, else data */
    MASK_PLACE_NUMBER, /* likewise */
    MASK_PLACE_URL,    /* an elicitation's, which the user has to reach */
    MASK_PLACE_TAG,    /* searched, but not blanked: a client would reject the message */
    MASK_PLACE_ID,
    MASK_PLACE_METHOD,
    MASK_PLACE_ENVELOPE,
    MASK_PLACE_PAYLOAD,  /* a result, an error or a task */
    MASK_PLACE_PARAMS,   /* a payload that may be an elicitation */
    MASK_PLACE_REQUESTS, /* by a key that the client has to repeat */
    MASK_PLACE_REQUEST,
    MASK_PLACE_BLOCK,
    MASK_PLACE_ANNOTATIONS,
    MASK_PLACE_META,
};

/* Returns whether the protocol defines `key`. A member that it does not define is data. */
bool mask_place_of_member(enum mask_place object, struct text key, enum mask_place *ret);
