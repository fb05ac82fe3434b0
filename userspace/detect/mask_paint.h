/* Overwrites the bytes of a piece that findings in its view came from. */
#pragma once

#include "detect/mask_view.h"

/* Start with `{ .view = view }`. It only moves forward, so findings must come in order. */
struct mask_painter {
    struct mask_view *view;
    size_t segment;
    size_t waypoint;
    struct mask_position at;
};

void mask_paint_finding(struct mask_painter *painter, const struct mask_finding *finding);

/* Overwrites every string, keys apart, that ends after this offset in the text. */
void mask_paint_blank(struct mask_view *view, size_t from);
