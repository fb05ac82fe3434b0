#include "sandbox/containers.h"

#include "sandbox/api.h"
#include "sandbox/blueprint.h"

/* Paths without a version get the engine's newest. Podman's own need one. */
#define LIBPOD "/v4.0.0/libpod"
#define CONTAINER "/containers/" TASK_CONTAINER
/* {"label":["callgate.owner=%s"]} */
#define OWNER_FILTER "%%7B%%22label%%22%%3A%%5B%%22" TASK_LABEL_OWNER "%%3D%s%%22%%5D%%7D"

#define ASK(containers, method_, purpose_)                                                         \
    (&(struct api_request){ (containers)->settings->socket, method_, .purpose = (purpose_) })

void task_list_free(struct task_list *list)
{
    free(list->items);
    *list = (struct task_list){ 0 };
}

const struct task *task_list_find(const struct task_list *list, const char *id)
{
    for (size_t i = 0; i < list->count; i++)
        if (strcmp(list->items[i].id, id) == 0)
            return &list->items[i];
    return NULL;
}

static void copy_label(const struct json_node *labels, const char *name, char *out, size_t size)
{
    AUTO(buf_free) struct buf scratch = { 0 };
    const struct json_node *label = json_member(labels, name);
    struct text value = json_is(label, JSON_KIND_STRING) ? json_decode(label, &scratch) : TEXT("");

    snprintf(out, size, "%.*s", TEXT_ARGS(value));
}

static uint64_t number_label(const struct json_node *labels, const char *name)
{
    char digits[16];

    copy_label(labels, name, digits, sizeof(digits));
    return strtoull(digits, NULL, 10);
}

static bool read_task(const struct json_node *container, const char *owner, struct task *task)
{
    const struct json_node *labels = json_member(container, "Labels");

    copy_label(labels, TASK_LABEL_ID, task->id, sizeof(task->id));
    copy_label(labels, TASK_LABEL_IMAGE, task->image, sizeof(task->image));
    task->has_network = number_label(labels, TASK_LABEL_NETWORK);
    task->created_unix_ms = number_label(labels, TASK_LABEL_CREATED);
    task->expires_unix_ms = number_label(labels, TASK_LABEL_EXPIRES);
    task->is_running = json_decodes_to(json_member(container, "State"), TEXT("running"));
    return json_decodes_to(json_member(labels, TASK_LABEL_OWNER), text_of(owner)) &&
           strspn(task->id, "0123456789abcdef") == TASK_ID_LEN;
}

static int compare_tasks(const void *a, const void *b)
{
    return strcmp(((const struct task *)a)->id, ((const struct task *)b)->id);
}

int containers_list(const struct containers *containers, struct task_list *list,
                    struct trouble *trouble)
{
    AUTO(api_reply_free) struct api_reply reply = { 0 };

    if (api_send(ASK(containers, "GET", "list the tasks"), &reply, trouble,
                 "/containers/json?all=true&filters=" OWNER_FILTER, containers->owner) < 0)
        return TROUBLE;
    if (!json_is(reply.json, JSON_KIND_ARRAY))
        return trouble_set(trouble, TROUBLE_ENGINE, "the socket is not Podman's or Docker's");
    task_list_free(list);
    list->items = calloc(reply.json->count + 1, sizeof(*list->items));
    if (!list->items)
        return trouble_set(trouble, TROUBLE_INTERNAL, "out of memory");
    JSON_EACH_ELEMENT(container, reply.json)
        list->count += read_task(container, containers->owner, &list->items[list->count]);
    qsort(list->items, list->count, sizeof(*list->items), compare_tasks);
    return 0;
}

int containers_find_image(const struct containers *containers, const char *name, struct buf *id,
                          struct trouble *trouble)
{
    AUTO(api_reply_free) struct api_reply reply = { 0 };
    AUTO(buf_free) struct buf scratch = { 0 };

    int r = api_send(ASK(containers, "GET", "find the image"), &reply, trouble, "/images/%s/json",
                     name);
    if (reply.status == API_NOT_FOUND)
        return trouble_set(trouble, TROUBLE_IMAGE_MISSING,
                           "the container engine lacks %s, and this server pulls no image", name);
    if (r < 0)
        return r;
    const struct json_node *found = json_member(reply.json, "Id");
    if (!json_is(found, JSON_KIND_STRING))
        return trouble_set(trouble, TROUBLE_ENGINE, "the container engine gave %s no id", name);
    buf_add_text(id, json_decode(found, &scratch));
    return 0;
}

/* Returns 1, 0 or TROUBLE. */
static int is_podman(const struct containers *containers, struct trouble *trouble)
{
    AUTO(api_reply_free) struct api_reply reply = { 0 };

    if (api_send(ASK(containers, "GET", "name itself"), &reply, trouble, "/libpod/_ping") == 0)
        return 1;
    return reply.status / 100 == 4 ? 0 : TROUBLE;
}

static int create(const struct containers *containers, const struct blueprint *blueprint,
                  bool podman, struct trouble *trouble)
{
    AUTO(api_reply_free) struct api_reply reply = { 0 };
    AUTO(buf_free) struct buf body = { 0 };
    struct api_request *request = ASK(containers, "POST", "create the task");

    (podman ? blueprint_add_for_podman : blueprint_add_for_docker)(&body, blueprint);
    if (body.failed)
        return trouble_set(trouble, TROUBLE_INTERNAL, "out of memory");
    request->body = buf_text(&body);
    return podman ? api_send(request, &reply, trouble, LIBPOD "/containers/create")
                  : api_send(request, &reply, trouble, "/containers/create?name=" TASK_CONTAINER,
                             blueprint->task->id);
}

static int verify(const struct containers *containers, const char *id, bool podman,
                  struct trouble *trouble)
{
    AUTO(api_reply_free) struct api_reply reply = { 0 };
    const struct api_request *request = ASK(containers, "GET", "describe the task");
    const char *wanted = containers->settings->runtime;

    if (api_send(request, &reply, trouble, CONTAINER "/json", id) < 0)
        return TROUBLE;
    const char *lapse = blueprint_find_lapse(containers->settings, reply.json);
    if (lapse)
        return trouble_set(trouble, TROUBLE_UNCONFINED,
                           "the container engine would run the task without %s", lapse);
    if (!wanted)
        return 0;
    if (podman && api_send(request, &reply, trouble, LIBPOD CONTAINER "/json", id) < 0)
        return TROUBLE;
    const struct json_node *runtime =
        podman ? json_member(reply.json, "OCIRuntime")
               : json_member(json_member(reply.json, "HostConfig"), "Runtime");
    if (json_decodes_to(runtime, text_of(wanted)))
        return 0;
    return trouble_set(trouble, TROUBLE_UNCONFINED,
                       "the container engine would not run the task with %s%s", wanted,
                       podman ? "; start Podman's service with that --runtime" : "");
}

int containers_launch(const struct containers *containers, const struct task *task,
                      struct text image_id, struct trouble *trouble)
{
    AUTO(api_reply_free) struct api_reply reply = { 0 };
    const struct blueprint blueprint = { containers->settings, task, containers->owner, image_id };

    int podman = is_podman(containers, trouble);
    if (podman < 0 || create(containers, &blueprint, podman, trouble) < 0 ||
        verify(containers, task->id, podman, trouble) < 0)
        return TROUBLE;
    return api_send(ASK(containers, "POST", "start the task"), &reply, trouble, CONTAINER "/start",
                    task->id);
}

bool containers_sweep(const struct containers *containers, const char *id)
{
    AUTO(api_reply_free) struct api_reply reply = { 0 };
    struct trouble ignored;

    return api_send(ASK(containers, "POST", "signal the task"), &reply, &ignored,
                    CONTAINER "/kill?signal=USR1", id) == 0;
}

bool containers_is_idle(const struct containers *containers, const char *id)
{
    AUTO(api_reply_free) struct api_reply reply = { 0 };
    struct trouble ignored;
    uint64_t count;

    return api_send(ASK(containers, "GET", "count processes"), &reply, &ignored,
                    CONTAINER "/stats?stream=false&one-shot=true", id) == 0 &&
           json_read_count(json_member(json_member(reply.json, "pids_stats"), "current"), &count) &&
           count > 0 && count <= TASK_WARDEN_PROCESSES;
}

int containers_stop(const struct containers *containers, const char *id, struct trouble *trouble)
{
    AUTO(api_reply_free) struct api_reply reply = { 0 };

    if (api_send(ASK(containers, "POST", "stop the task"), &reply, trouble,
                 CONTAINER "/kill?signal=KILL", id) == 0)
        return 1;
    return reply.status == API_NOT_FOUND || reply.status == API_CONFLICT ? 0 : TROUBLE;
}

int containers_remove(const struct containers *containers, const char *id, struct trouble *trouble)
{
    AUTO(api_reply_free) struct api_reply reply = { 0 };

    /* A forced removal begins with SIGTERM and a wait in Podman. */
    containers_stop(containers, id, trouble);
    if (api_send(ASK(containers, "DELETE", "remove the task"), &reply, trouble,
                 CONTAINER "?force=true&v=true", id) == 0)
        return 1;
    return reply.status == API_NOT_FOUND ? 0 : TROUBLE;
}
