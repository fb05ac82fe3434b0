/* Lays a sample out as lines of text. */
#pragma once

#include "cli/terminal.h"
#include "cli/top_order.h"

struct top_view {
    const struct top_order *order;
    bool reversed;
    bool hides_ended;
    size_t first_row;        /* rendering keeps it in range */
    size_t page_rows;        /* as last rendered */
    struct screen_size size; /* all zeroes for plain text of any size */
};

void top_render(const struct top_sample *sample, struct top_view *view, struct buf *out);
