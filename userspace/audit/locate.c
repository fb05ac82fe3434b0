#include "audit/locate.h"

#include <errno.h>

void locator_free(struct locator *locator)
{
    json_doc_free(&locator->doc);
    table_free(&locator->tools);
    buf_free(&locator->newlines);
}

int locator_init(struct locator *locator, struct text content)
{
    AUTO(buf_free) struct buf scratch = { 0 };
    struct json_failure failure;
    const struct json_node *tools = json_scan(&locator->doc, content, JSON_MAX_DEPTH, &failure);

    if (!tools)
        return -ENOMEM;
    locator->content = content;
    for (uint32_t offset = 0; offset < content.len; offset++)
        if (content.ptr[offset] == '\n')
            buf_add(&locator->newlines, &offset, sizeof(offset));
    JSON_EACH_ELEMENT(tool, tools) {
        const struct json_node *name = json_member(tool, "name");
        if (json_is(name, JSON_KIND_STRING) &&
            table_put(&locator->tools, json_decode(name, &scratch), (void *)tool) < 0)
            return -ENOMEM;
    }
    return locator->newlines.failed ? -ENOMEM : 0;
}

/* Takes a slash and what follows it up to the next. */
static void take_step(struct text *pointer, struct buf *step)
{
    size_t at = 1;

    buf_clear(step);
    for (; at < pointer->len && pointer->ptr[at] != '/'; at++) {
        if (pointer->ptr[at] == '~' && at + 1 < pointer->len)
            buf_add_char(step, pointer->ptr[++at] == '1' ? '/' : '~');
        else
            buf_add_char(step, pointer->ptr[at]);
    }
    *pointer = text_skip(*pointer, at);
}

static const struct json_node *child_of(const struct json_node *node, const struct buf *step)
{
    if (node->kind == JSON_KIND_OBJECT) {
        JSON_EACH_MEMBER(key, node)
            if (json_decodes_to(key, buf_text(step)))
                return key + 1;
    } else if (node->kind == JSON_KIND_ARRAY) {
        unsigned long index = strtoul(buf_string(step), NULL, 10);
        JSON_EACH_ELEMENT(element, node)
            if (index-- == 0)
                return element;
    }
    return NULL;
}

size_t locator_line(const struct locator *locator, const struct finding *finding)
{
    AUTO(buf_free) struct buf step = { 0 };
    const struct json_node *next =
        finding->tool.len ? table_get(&locator->tools, finding->tool) : NULL;
    const struct json_node *node = next ? next : locator->doc.nodes;

    for (struct text pointer = finding->pointer; next && pointer.len;) {
        take_step(&pointer, &step);
        next = child_of(node, &step);
        node = next ? next : node;
    }

    const uint32_t *newlines = (const uint32_t *)locator->newlines.ptr;
    size_t offset = node->start - locator->content.ptr, before = 0;
    for (size_t end = locator->newlines.len / sizeof(*newlines); before < end;) {
        size_t middle = before + (end - before) / 2;
        if (newlines[middle] < offset)
            before = middle + 1;
        else
            end = middle;
    }
    return before + 1;
}
