/* How a task's container is confined, in each engine's words. */
#pragma once

#include "sandbox/settings.h"
#include "sandbox/task.h"
#include "json/json.h"

struct blueprint {
    const struct sandbox_settings *settings;
    const struct task *task;
    const char *owner;
    struct text image_id;
};

/* The bodies of a request to create it. Podman takes Docker's too, but only its own can keep out
 * the service's proxy variables and an image's volumes, and have the engine end the task. */
void blueprint_add_for_podman(struct buf *out, const struct blueprint *blueprint);
void blueprint_add_for_docker(struct buf *out, const struct blueprint *blueprint);

/* An engine drops what it cannot enforce, with a warning at most. Given its Docker-style account of
 * the container, names what is missing, or returns NULL. */
const char *blueprint_find_lapse(const struct sandbox_settings *settings,
                                 const struct json_node *container);
