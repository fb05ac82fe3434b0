/* Keeps what masking overwrites, for masker_restore(). */
#pragma once

#include "detect/mask_view.h"

/* Call it before changing those bytes of the piece. */
void mask_keep_original(struct mask_view *view, size_t start, size_t end);
