/* Text as lines, and what two versions of it have in common. */
#pragma once

#include "base/buf.h"

/* Takes the first line, with its LF if it has one. */
struct text lines_take(struct text *rest);

/* A line without its LF. */
struct text line_body(struct text line);

/* Takes `prefix` off the front, if it is there. */
bool text_take(struct text *text, const char *prefix);

/* Adds each line after `prefix`, made safe for a terminal, with its tabs as spaces. */
void lines_add_printable(struct buf *out, const char *prefix, struct text text);

/* The lines of a text in no order, each as often as it occurs. All zeroes is an empty one. */
struct line_bag {
    struct line_slot *slots;
    size_t slot_count;
    size_t left; /* lines that have not been drawn */
};

#define LINE_BAG_MAX_LINES (2 * MIB)

/* Borrows the text. Returns 0, -ENOMEM, or -EFBIG for too many lines. */
int line_bag_fill(struct line_bag *bag, struct text text);
void line_bag_free(struct line_bag *bag);

/* Removes one such line, if any is left. */
bool line_bag_draw(struct line_bag *bag, struct text line);

/* Adds, for a person to read, the lines from the first that differs to the last. */
void lines_add_difference(struct buf *out, struct text before, struct text after, size_t limit);
