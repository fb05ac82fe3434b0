/* Where a masker stands in its stream. */
#pragma once

#include "detect/mask_places.h"
#include "detect/mask_view.h"

#define MASK_MAX_DEPTH 256 /* anything deeper has the place of its container */
#define MASK_MAX_RAW_NAME 128
#define MASK_MAX_METHOD 64

enum mask_state {
    MASK_STATE_OUTSIDE, /* of any message */
    MASK_STATE_FOREIGN, /* in what is not JSON */
    MASK_STATE_STRUCTURE,
    MASK_STATE_STRING,
    MASK_STATE_SCALAR,
};

/* What becomes of the bytes of the current token. */
enum mask_sink {
    MASK_SINK_NONE,
    MASK_SINK_VIEW,
    MASK_SINK_NAME,
    MASK_SINK_ID,
};

enum mask_line {
    MASK_LINE_FIELD,
    MASK_LINE_DATA_START,
    MASK_LINE_DATA,
    MASK_LINE_OTHER,
};

struct mask_level {
    uint8_t place; /* enum mask_place */
    bool is_object;
};

struct mask_progress {
    struct mask_message report;
    bool has_id, has_method, has_outcome, has_content;
};

struct masker {
    enum mask_syntax syntax;
    enum mask_line line;
    size_t field_len;
    bool after_cr;

    enum mask_state state;
    enum mask_sink sink;
    enum mask_place place; /* of the next value */
    bool in_batch;
    bool expects_key;
    bool after_backslash;
    bool after_label; /* the view ends in a key */
    size_t depth;
    struct mask_level levels[MASK_MAX_DEPTH];
    char name[MASK_MAX_RAW_NAME];
    size_t name_len;

    struct mask_progress message;
    const char *message_start; /* NULL unless it can be whole */
    char method[MASK_MAX_METHOD];
    struct buf id;
    mask_message_fn *on_message;
    void *context;

    struct mask_view view;
};

/* Reads JSON leniently: it follows strings and brackets, and validates nothing. */
void mask_json_read(struct masker *masker, const char *at, const char *end);

/* At the end of a line or an event. Reports a message that broke off. */
void mask_json_reset(struct masker *masker);

/* Brings `message.report` up to date. */
void mask_json_describe(struct masker *masker);
