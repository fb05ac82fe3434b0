/* Lets the framer pass over the inside of a nested value a block at a time. */
#pragma once

#include "wire/framer.h"

/* Follows the strings and brackets of some leading bytes of `input`, and returns how many. They
 * keep the depth above `floor`, and have no line end unless `spans_lines`. Only if simd_enabled. */
size_t framer_skip_nested(struct framer *framer, struct text input, uint64_t floor);
