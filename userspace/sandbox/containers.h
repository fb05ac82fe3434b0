/* The tasks' containers, through the engine's API. For any thread. */
#pragma once

#include "sandbox/settings.h"
#include "sandbox/task.h"
#include "sandbox/trouble.h"

struct containers {
    const struct sandbox_settings *settings;
    const char *owner; /* only containers with this label are ever listed or touched */
};

struct task_list {
    struct task *items; /* oldest first */
    size_t count;
};

void task_list_free(struct task_list *list);
const struct task *task_list_find(const struct task_list *list, const char *id);

int containers_list(const struct containers *containers, struct task_list *list,
                    struct trouble *trouble);

/* The id of an image that the engine has. Nothing is pulled. */
int containers_find_image(const struct containers *containers, const char *name, struct buf *id,
                          struct trouble *trouble);

/* Creates it, checks that it is confined, and starts it. After trouble, remove it. */
int containers_launch(const struct containers *containers, const struct task *task,
                      struct text image_id, struct trouble *trouble);

/* Has the first process kill the others. Returns whether it was told to. */
bool containers_sweep(const struct containers *containers, const char *id);

/* Whether the engine sees nothing in it but the first process and its timer. */
bool containers_is_idle(const struct containers *containers, const char *id);

/* These return 1, or 0 if it was so already, or TROUBLE. */
int containers_stop(const struct containers *containers, const char *id, struct trouble *trouble);
int containers_remove(const struct containers *containers, const char *id, struct trouble *trouble);
