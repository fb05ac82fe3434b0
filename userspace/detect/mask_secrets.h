/* The detectors of `secrets`. */
#pragma once

#include "detect/mask_search.h"

/* False past the last one. */
bool mask_secret_mark(size_t index, struct mask_mark *ret);

/* What follows a name in source code, a configuration file or JSON. */
size_t mask_detect_password(struct mask_search *search, const struct mask_mark *mark, size_t at);
size_t mask_detect_named_secret(struct mask_search *search, const struct mask_mark *mark,
                                size_t at);
size_t mask_detect_authorization(struct mask_search *search, const struct mask_mark *mark,
                                 size_t at);
