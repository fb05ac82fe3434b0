#include "workload/pod_object.h"

#define COPY(object, name, field) pod_object_copy(object, name, field, sizeof(field))

#define STATIC_UID_LEN 32
/* A CronJob names each Job after the minute since 1970 that it is for. */
#define MINUTE_DIGITS 8

static bool copy_text(struct text text, char *out, size_t size)
{
    snprintf(out, size, "%.*s", TEXT_ARGS(text_clip(text, size - 1)));
    return strlen(out) == text.len;
}

static struct text string_of(const struct json_node *node, struct buf *scratch)
{
    return json_is(node, JSON_KIND_STRING) ? json_decode(node, scratch) : (struct text){ 0 };
}

bool pod_object_copy(const struct json_node *object, const char *name, char *out, size_t size)
{
    AUTO(buf_free) struct buf scratch = { 0 };

    return copy_text(string_of(json_member(object, name), &scratch), out, size) && *out;
}

static bool member_is(const struct json_node *object, const char *name, const char *value)
{
    return json_decodes_to(json_member(object, name), text_of(value));
}

/* An empty one in place of anything else. */
static const struct json_node *array_in(const struct json_node *object, const char *name)
{
    static const struct json_node empty = { .kind = JSON_KIND_ARRAY, .span = 1 };
    const struct json_node *member = json_member(object, name);

    return json_is(member, JSON_KIND_ARRAY) ? member : &empty;
}

static void read_labels(const struct json_node *labels, struct nameplate *plate)
{
    AUTO(buf_free) struct buf line = { 0 }, scratch = { 0 };
    size_t len = 0;

    if (!json_is(labels, JSON_KIND_OBJECT))
        return;
    JSON_EACH_MEMBER(key, labels) {
        buf_clear(&line);
        buf_add_text(&line, string_of(key, &scratch));
        buf_add_char(&line, '=');
        buf_add_text(&line, string_of(key + 1, &scratch));
        if (line.failed || strcspn(line.ptr, "\n") != line.len ||
            len + line.len + 1 >= sizeof(plate->labels))
            plate->labels_cut = true;
        else
            len += snprintf(plate->labels + len, sizeof(plate->labels) - len, "%s\n", line.ptr);
    }
}

/* We may read nothing but pods, so the owner's owner is told from the name that it gave. */
static void promote_owner(const struct json_node *labels, struct nameplate *plate)
{
    char *dash = strrchr(plate->owner, '-');
    const char *kind = NULL;

    if (dash && strcmp(plate->owner_kind, "ReplicaSet") == 0) {
        if (member_is(labels, "pod-template-hash", dash + 1))
            kind = "Deployment";
        else if (member_is(labels, "rollouts-pod-template-hash", dash + 1))
            kind = "Rollout";
    } else if (dash && strcmp(plate->owner_kind, "Job") == 0 && strlen(dash + 1) == MINUTE_DIGITS &&
               strspn(dash + 1, "0123456789") == MINUTE_DIGITS) {
        kind = "CronJob";
    }
    if (kind) {
        *dash = '\0';
        snprintf(plate->owner_kind, sizeof(plate->owner_kind), "%s", kind);
    }
}

static void read_owner(const struct json_node *metadata, struct nameplate *plate)
{
    JSON_EACH_ELEMENT(owner, array_in(metadata, "ownerReferences")) {
        if (json_is(json_member(owner, "controller"), JSON_KIND_TRUE) &&
            !member_is(owner, "kind", "Node")) {
            COPY(owner, "kind", plate->owner_kind);
            COPY(owner, "name", plate->owner);
            promote_owner(json_member(metadata, "labels"), plate);
            return;
        }
    }
}

/* A static pod runs under another uid than its mirror in the API has. That one has no dashes, so
 * the annotation cannot be used to speak for an ordinary pod. */
static bool read_uid(const struct json_node *metadata, struct nameplate *plate)
{
    return (COPY(json_member(metadata, "annotations"), "kubernetes.io/config.mirror", plate->uid) &&
            strlen(plate->uid) == STATIC_UID_LEN) ||
           COPY(metadata, "uid", plate->uid);
}

/* From "containerd://ID". */
static void read_container_id(const struct json_node *holder, char out[CONTAINER_ID_SIZE])
{
    char address[2 * CONTAINER_ID_SIZE];
    const char *slash = COPY(holder, "containerID", address) ? strrchr(address, '/') : NULL;

    if (slash)
        copy_text(text_of(slash + 1), out, CONTAINER_ID_SIZE);
}

static void read_status(const struct json_node *status, bool runs_once,
                        struct container_plate *container)
{
    const struct json_node *end = json_member(json_member(status, "state"), "terminated");
    uint64_t exit_code;

    read_container_id(status, container->id);
    read_container_id(json_member(json_member(status, "lastState"), "terminated"),
                      container->last_id);
    container->finished =
        runs_once && json_read_count(json_member(end, "exitCode"), &exit_code) && exit_code == 0;
}

static void read_containers(const struct json_node *pod, struct nameplate *plate)
{
    static const struct {
        const char *specs, *statuses;
        bool run_once;
    } lists[] = {
        { "containers", "containerStatuses", false },
        { "initContainers", "initContainerStatuses", true },
        { "ephemeralContainers", "ephemeralContainerStatuses", true },
    };

    for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
        const struct json_node *statuses = array_in(json_member(pod, "status"), lists[i].statuses);

        JSON_EACH_ELEMENT(spec, array_in(json_member(pod, "spec"), lists[i].specs)) {
            plate->containers_cut = plate->container_count == POD_CONTAINERS;
            if (plate->containers_cut)
                return;
            struct container_plate *container = &plate->containers[plate->container_count++];
            bool is_sidecar = member_is(spec, "restartPolicy", "Always");
            COPY(spec, "name", container->name);
            COPY(spec, "image", container->image);
            JSON_EACH_ELEMENT(status, statuses)
                if (member_is(status, "name", container->name))
                    read_status(status, lists[i].run_once && !is_sidecar, container);
        }
    }
}

bool pod_object_read(const struct json_node *pod, const struct selection *selection,
                     struct nameplate *ret)
{
    const struct json_node *metadata = json_member(pod, "metadata");
    const struct json_node *labels = json_member(metadata, "labels");

    memset(ret, 0, sizeof(*ret));
    if (!read_uid(metadata, ret) || !COPY(metadata, "name", ret->name) ||
        !COPY(metadata, "namespace", ret->namespace))
        return false;
    COPY(json_member(pod, "spec"), "serviceAccountName", ret->service_account);
    read_labels(labels, ret);
    read_owner(metadata, ret);
    read_containers(pod, ret);
    ret->spared = !selection_includes(selection, ret->namespace, labels);
    return true;
}

bool pod_object_has_ended(const struct json_node *pod)
{
    const struct json_node *status = json_member(pod, "status");

    return member_is(status, "phase", "Succeeded") || member_is(status, "phase", "Failed");
}
