/* Times and durations as people write them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* RFC 3339, or just a date, which means its start in UTC. From 1970 to 2499. */
bool parse_time(const char *text, uint64_t *unix_ns);

/* A whole number and a unit: 500ms, 30s, 10m or 10min, 2h, 7d. Up to ten years. */
bool parse_duration(const char *text, uint64_t *ns);
