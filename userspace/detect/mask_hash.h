/* HMAC-SHA-256 of a decoded value. */
#pragma once

#include "detect/mask_rules.h"

void mask_hash_set_key(struct mask_rules *rules, struct text key);

/* Leaves out backslashes, whose number depends on how deeply the value was quoted. */
void mask_hash(const struct mask_rules *rules, struct text value,
               uint8_t digest[SHA256_DIGEST_LENGTH]);
