#include "base/grid.h"

#include <stdarg.h>
#include <utf8proc.h>

#define GAP 2
#define ELLIPSIS "\xe2\x80\xa6"
#define MAX_MARKS 3 /* on one character; a pile of them reaches into other lines */

struct glyph {
    char bytes[sizeof("\\u{10ffff}")];
    size_t len;
    size_t width;
};

/* Terminals disagree on the width of these, or show nothing for them. */
static bool is_unseen(uint32_t c)
{
    const utf8proc_property_t *property = utf8proc_get_property((utf8proc_int32_t)c);

    switch (property->category) {
    case UTF8PROC_CATEGORY_CC:
    case UTF8PROC_CATEGORY_CF:
    case UTF8PROC_CATEGORY_CN:
    case UTF8PROC_CATEGORY_CO:
    case UTF8PROC_CATEGORY_ZL:
    case UTF8PROC_CATEGORY_ZP:
        return true;
    default:
        return property->ignorable;
    }
}

/* `marks` counts the characters of no width in a row. */
static struct glyph next_glyph(struct text *rest, unsigned *marks)
{
    struct glyph glyph = { .bytes = { rest->ptr[0] }, .len = 1, .width = 1 };
    uint32_t c = (uint8_t)rest->ptr[0];
    size_t len = c >= ' ' && c <= '~' ? 1 : utf8_decode(*rest, &c);

    if (len == 0) {
        glyph.len = glyph.width =
            snprintf(glyph.bytes, sizeof(glyph.bytes), "\\x%02x", (uint8_t)rest->ptr[0]);
    } else if (c < ' ' || c > '~') {
        glyph.width = utf8proc_charwidth((utf8proc_int32_t)c);
        glyph.len = len;
        memcpy(glyph.bytes, rest->ptr, len);
        if (is_unseen(c) || (glyph.width == 0 && *marks >= MAX_MARKS))
            glyph.len = glyph.width = snprintf(glyph.bytes, sizeof(glyph.bytes),
                                               c > 0xffff ? "\\u{%x}" : "\\u%04x", c & 0x1fffff);
    }
    *marks = glyph.width ? 0 : *marks + 1;
    *rest = text_skip(*rest, MAX(len, 1));
    return glyph;
}

size_t buf_add_fitted(struct buf *out, struct text text, size_t width)
{
    size_t used = 0, cut_len = out->len, cut_used = 0;

    for (unsigned marks = MAX_MARKS; text.len && width;) {
        struct glyph glyph = next_glyph(&text, &marks);
        if (glyph.width > width - used) {
            buf_truncate(out, cut_len);
            buf_add_string(out, ELLIPSIS);
            return cut_used + 1;
        }
        buf_add(out, glyph.bytes, glyph.len);
        used += glyph.width;
        if (used < width) {
            cut_len = out->len;
            cut_used = used;
        }
    }
    return used;
}

size_t buf_add_fitted_name(struct buf *out, struct text text, size_t width)
{
    struct text rest = text;
    unsigned marks = MAX_MARKS;
    size_t left = 0, used = 1;

    /* The second is a path that has been cut before. */
    if (text_starts_with(text, TEXT("/")) || text_starts_with(text, TEXT(ELLIPSIS)))
        while (rest.len)
            left += next_glyph(&rest, &marks).width;
    if (left <= width || width == 0)
        return buf_add_fitted(out, text, width);

    buf_add_string(out, ELLIPSIS);
    for (marks = MAX_MARKS; text.len;) {
        struct glyph glyph = next_glyph(&text, &marks);
        if (left < width && (glyph.width || used > 1)) {
            buf_add(out, glyph.bytes, glyph.len);
            used += glyph.width;
        }
        left -= glyph.width;
    }
    return used;
}

void grid_free(struct grid *grid)
{
    buf_free(&grid->cells);
}

void grid_add(struct grid *grid, struct text text)
{
    size_t column = grid->cell_count++ % grid->column_count;
    unsigned limit = grid->columns[column].max_width;
    size_t width = buf_add_fitted_name(&grid->cells, text, limit ? limit : SIZE_MAX);

    buf_add_char(&grid->cells, '\0');
    grid->widths[column] = MAX(grid->widths[column], width);
}

void grid_printf(struct grid *grid, const char *format, ...)
{
    AUTO(freep) char *cell = NULL;
    va_list arguments;

    va_start(arguments, format);
    if (vasprintf(&cell, format, arguments) < 0)
        cell = NULL;
    va_end(arguments);
    grid_add(grid, text_of(cell));
}

/* A column that is left out gets 0. The widest give way first, and then the last are dropped. */
static void choose_widths(const struct grid *grid, size_t limit, size_t *widths)
{
    size_t total = 0;

    for (size_t i = 0; i < grid->column_count; i++) {
        const struct grid_column *column = &grid->columns[i];
        if (!column->optional || grid->widths[i])
            widths[i] = MAX(MAX(grid->widths[i], strlen(column->title)), 1);
        total += widths[i] ? widths[i] + GAP : 0;
    }
    for (; limit && total > limit + GAP; total--) {
        size_t *widest = NULL;
        for (size_t i = 0; i < grid->column_count; i++)
            if (grid->columns[i].min_width && widths[i] > grid->columns[i].min_width &&
                (!widest || widths[i] >= *widest))
                widest = &widths[i];
        if (!widest)
            break;
        --*widest;
    }
    for (size_t i = grid->column_count; limit && total > limit + GAP && --i > 0;) {
        total -= widths[i] ? widths[i] + GAP : 0;
        widths[i] = 0;
    }
    if (limit)
        widths[0] = MIN(widths[0], limit);
}

static void add_line(const struct grid *grid, const char *const *cells, const size_t *widths,
                     struct buf *out)
{
    AUTO(buf_free) struct buf fitted = { 0 };
    size_t owed = 0; /* spaces, which the last cell of a line does without */

    for (size_t i = 0; i < grid->column_count; i++) {
        if (!widths[i])
            continue;
        buf_clear(&fitted);
        size_t spare = widths[i] - buf_add_fitted_name(&fitted, text_of(cells[i]), widths[i]);
        bool right = grid->columns[i].right;
        buf_printf(out, "%*s%s", (int)(owed + (right ? spare : 0)), "", buf_string(&fitted));
        owed = GAP + (right ? 0 : spare);
    }
    buf_add_char(out, '\n');
}

void grid_render(const struct grid *grid, size_t width, struct buf *out)
{
    size_t widths[GRID_MAX_COLUMNS] = { 0 };
    const char *cells[GRID_MAX_COLUMNS] = { 0 }, *next = grid->cells.ptr;

    out->failed |= grid->cells.failed;
    if (out->failed)
        return;
    choose_widths(grid, width, widths);
    for (size_t i = 0; i < grid->column_count; i++)
        cells[i] = grid->columns[i].title;
    add_line(grid, cells, widths, out);
    for (size_t i = 0; i < grid->cell_count; i++, next += strlen(next) + 1) {
        cells[i % grid->column_count] = *next ? next : "-";
        if ((i + 1) % grid->column_count == 0)
            add_line(grid, cells, widths, out);
    }
}
