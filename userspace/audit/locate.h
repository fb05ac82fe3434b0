/* Finds the line of a tools file that a finding is about. */
#pragma once

#include "audit/grade.h"
#include "base/table.h"
#include "json/json.h"

/* All zeroes is an empty one. */
struct locator {
    struct json_doc doc;
    struct table tools;  /* by name; of two with one name, the later */
    struct buf newlines; /* their offsets, each a uint32_t */
    struct text content;
};

/* `content` is a JSON array of tools, and must outlive the locator. Returns 0 or -ENOMEM. */
int locator_init(struct locator *locator, struct text content);
void locator_free(struct locator *locator);

/* From 1. Where the pointer leads to something that is missing, the line of what should hold it. */
size_t locator_line(const struct locator *locator, const struct finding *finding);
