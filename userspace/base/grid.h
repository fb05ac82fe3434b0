/* A table for a terminal. Whatever a cell is given stays text, and columns line up by the width
 * that it takes on a screen. */
#pragma once

#include "base/buf.h"

struct grid_column {
    const char *title;
    bool right;         /* aligned */
    bool optional;      /* left out if all its cells are empty */
    unsigned max_width; /* 0 for no limit */
    unsigned min_width; /* to which it may shrink for the table to fit; 0 if it may not */
};

#define GRID_MAX_COLUMNS 32

/* Set the first two members, and zero the rest. */
struct grid {
    const struct grid_column *columns;
    size_t column_count;
    struct buf cells; /* each ends in NUL */
    size_t cell_count;
    size_t widths[GRID_MAX_COLUMNS];
};

void grid_free(struct grid *grid);

/* Each adds the next cell, row by row. An empty one is shown as "-". */
void grid_add(struct grid *grid, struct text text);
PRINTF(2) void grid_printf(struct grid *grid, const char *format, ...);

/* Adds a line of titles and one for each row. Unless `width` is 0, none is wider than that. */
void grid_render(const struct grid *grid, size_t width, struct buf *out);

/* As buf_add_printable(), and characters that cannot be seen are escaped too. Stops with an
 * ellipsis where it would take more than `width` columns. Returns how many it took. */
size_t buf_add_fitted(struct buf *out, struct text text, size_t width);

/* The same, but a path loses its start, since its end is what tells it from others. */
size_t buf_add_fitted_name(struct buf *out, struct text text, size_t width);
