/* What the operator allows. No call can go beyond it. */
#pragma once

#include "base/macro.h"
#include "base/text.h"

#define SANDBOX_MAX_IMAGES 64
#define SANDBOX_MAX_TASKS 256
#define SANDBOX_MAX_PIDS 16384
#define SANDBOX_CHUNK_BYTES (512 * KIB) /* of one upload or download */
#define SANDBOX_WORKSPACE "/workspace"

struct sandbox_settings {
    const char *socket; /* of Podman's or Docker's API */
    const char *images[SANDBOX_MAX_IMAGES];
    size_t image_count;
    const char *runtime; /* or NULL for the engine's default */
    const char *network; /* that a call can ask for, or NULL */
    bool blocks_npm_scripts;
    uint64_t tasks;
    uint64_t memory_bytes;
    uint64_t millicpus;
    uint64_t pids;
    uint64_t workspace_bytes;
    uint64_t output_bytes; /* of each of stdout and stderr */
    uint64_t timeout_s;
    uint64_t lifetime_s;
};

static inline uint64_t settings_usual_timeout_s(const struct sandbox_settings *settings)
{
    return MIN(settings->timeout_s, 30); /* clients commonly give up after 60 */
}
