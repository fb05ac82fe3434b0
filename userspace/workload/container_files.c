#include "workload/container_files.h"

#include <limits.h>

#include "base/file.h"
#include "workload/pod_object.h"

#define MAX_FILE_BYTES (4 * MIB)

struct json_file {
    struct buf text;
    struct json_doc doc;
};

static void json_file_free(struct json_file *file)
{
    buf_free(&file->text);
    json_doc_free(&file->doc);
}

static const struct json_node *scan(struct json_doc *doc, struct text text)
{
    struct json_failure failure;
    return json_scan(doc, text, JSON_DEFAULT_DEPTH, &failure);
}

static const struct json_node *json_file_read(struct json_file *file, const char *path)
{
    return file_read(path, MAX_FILE_BYTES, &file->text) < 0
               ? NULL
               : scan(&file->doc, buf_text(&file->text));
}

static const char *root_of(const char *variable, const char *usual)
{
    const char *root = getenv(variable);
    return root && *root ? root : usual;
}

static void take_names(struct placement *placement, const char *name, const char *image)
{
    snprintf(placement->container, sizeof(placement->container), "%.*s",
             (int)sizeof(placement->container) - 1, name);
    snprintf(placement->image, sizeof(placement->image), "%s", image);
    placement->unknown &= ~((*name ? UNKNOWN_CONTAINER : 0) | (*image ? UNKNOWN_IMAGE : 0));
}

static void ask_docker(struct placement *placement)
{
    AUTO(json_file_free) struct json_file file = { 0 };
    char path[PATH_MAX], name[sizeof(placement->container) + 1], image[sizeof(placement->image)];

    snprintf(path, sizeof(path), "%s/containers/%s/config.v2.json",
             root_of("CALLGATE_DOCKER_ROOT", "/var/lib/docker"), placement->container_id);
    const struct json_node *container = json_file_read(&file, path);
    pod_object_copy(container, "Name", name, sizeof(name));
    pod_object_copy(json_member(container, "Config"), "Image", image, sizeof(image));
    take_names(placement, name + (*name == '/'), image);
}

/* Its `metadata` is JSON inside a string. */
static void take_podman_container(struct placement *placement, const struct json_node *metadata)
{
    AUTO(json_file_free) struct json_file inner = { 0 };
    char name[sizeof(placement->container)], image[sizeof(placement->image)];

    if (!json_is(metadata, JSON_KIND_STRING))
        return;
    const struct json_node *names = scan(&inner.doc, json_decode(metadata, &inner.text));
    pod_object_copy(names, "name", name, sizeof(name));
    pod_object_copy(names, "image-name", image, sizeof(image));
    take_names(placement, name, image);
}

static void ask_podman(struct placement *placement, const char *list)
{
    AUTO(json_file_free) struct json_file file = { 0 };
    char path[PATH_MAX];

    snprintf(path, sizeof(path), "%s/overlay-containers/%s",
             root_of("CALLGATE_PODMAN_ROOT", "/var/lib/containers/storage"), list);
    const struct json_node *containers = json_file_read(&file, path);
    if (!json_is(containers, JSON_KIND_ARRAY))
        return;
    JSON_EACH_ELEMENT(container, containers)
        if (json_decodes_to(json_member(container, "id"), text_of(placement->container_id)))
            take_podman_container(placement, json_member(container, "metadata"));
}

void container_files_complete(struct placement *placement)
{
    if (placement->pod_uid[0])
        return;
    if (strcmp(placement->runtime, "docker") == 0) {
        ask_docker(placement);
    } else if (strcmp(placement->runtime, "podman") == 0) {
        ask_podman(placement, "containers.json");
        ask_podman(placement, "volatile-containers.json"); /* those run with --rm */
    }
}
