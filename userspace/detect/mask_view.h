/* The decoded content of a message, with the way back to the bytes of the piece that it came from.
 * Between pieces only its end is kept; the rest lives in memory that the rules share out. */
#pragma once

#include "detect/mask_escape.h"
#include "detect/mask_rules.h"

/* Kept between pieces: the last bytes, and the first ones of a long finding that is still open. */
#define MASK_KEPT_TAIL 512
#define MASK_KEPT_HEAD 1024

enum mask_token {
    MASK_TOKEN_STRING,
    MASK_TOKEN_TAG, /* a string that is masked but never blanked */
    MASK_TOKEN_KEY,
    MASK_TOKEN_NUMBER,
};

/* One place, as an offset in the piece and as one in the text. */
struct mask_position {
    uint32_t raw;
    uint32_t text;
};

/* As much of a token as can be changed. */
struct mask_segment {
    struct mask_position start;
    struct mask_position end;
    enum mask_token token;
    bool holds_json;
};

struct mask_view {
    struct mask_rules *rules;
    char *piece;
    struct mask_change change;
    int error;

    char *text;
    size_t len;
    size_t gone;    /* this much of the text can no longer be changed */
    size_t counted; /* findings that start before this have been counted */
    bool blanking;
    unsigned masked_keys;

    enum mask_token token;
    uint8_t first_byte; /* of the token; 0 until it has one */
    char cut_escape[MASK_MAX_ESCAPE];
    size_t cut_escape_len;
    char kept[MASK_KEPT_HEAD + MASK_KEPT_TAIL];
};

int mask_view_start_piece(struct mask_view *view, char *piece, size_t len);

/* Masks what has been added, counts it in `message`, and keeps the context for more. */
void mask_view_flush(struct mask_view *view, struct mask_message *message);
void mask_view_end_piece(struct mask_view *view, struct mask_message *message);
void mask_view_end_message(struct mask_view *view, struct mask_message *message);

void mask_view_start_token(struct mask_view *view, enum mask_token token);

/* Returns the string's closing quote, or `end`. */
const char *mask_view_add_string(struct mask_view *view, const char *at, const char *end);
void mask_view_add_number(struct mask_view *view, const char *at, const char *end);

/* Adds a joint or a short name, which helps detectors and is never changed. */
void mask_view_add_context(struct mask_view *view, struct text text, struct mask_message *message);

/* Widens the piece's change. */
void mask_view_touch(struct mask_view *view, size_t start, size_t end);
