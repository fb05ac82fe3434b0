#include "workload/placement.h"

#include <sys/utsname.h>

#include "base/macro.h"

void placement_format_owner(const struct placement *placement, char out[POD_OWNER_SIZE])
{
    out[0] = '\0';
    if (placement->owner[0])
        snprintf(out, POD_OWNER_SIZE, "%s/%s", placement->owner_kind, placement->owner);
}

void placement_format_home(const struct placement *placement, char out[PLACEMENT_HOME_SIZE])
{
    if (placement->owner[0])
        snprintf(out, PLACEMENT_HOME_SIZE, "%s/%s/%s", placement->namespace, placement->owner_kind,
                 placement->owner);
    else if (placement->pod[0] && placement->image[0]) /* such pods are often made for one use */
        snprintf(out, PLACEMENT_HOME_SIZE, "%s/%.*s", placement->namespace,
                 TEXT_ARGS(image_repository(text_of(placement->image))));
    else if (placement->pod[0])
        snprintf(out, PLACEMENT_HOME_SIZE, "%s/Pod/%s", placement->namespace, placement->pod);
    else /* a pod that we expect to be told of must not take the pins of all the others */
        snprintf(out, PLACEMENT_HOME_SIZE, "%s", placement->awaited ? placement->pod_uid : "");
}

bool placement_find_label(const struct placement *placement, const char *name, struct text *ret)
{
    size_t name_len = strlen(name);

    for (const char *line = placement->labels, *end; (end = strchr(line, '\n')); line = end + 1) {
        if ((size_t)(end - line) > name_len && line[name_len] == '=' &&
            memcmp(line, name, name_len) == 0) {
            *ret = text_skip((struct text){ line, end - line }, name_len + 1);
            return true;
        }
    }
    return false;
}

struct text image_repository(struct text image)
{
    const char *digest = image.len ? memchr(image.ptr, '@', image.len) : NULL;

    if (digest)
        image.len = digest - image.ptr;
    /* A colon before the last slash is a registry's port. */
    for (size_t len = image.len; len && image.ptr[len - 1] != '/'; len--)
        if (image.ptr[len - 1] == ':' && !text_is((struct text){ image.ptr, len }, "sha256:"))
            return (struct text){ image.ptr, len - 1 };
    return image;
}

void node_name(char out[NODE_NAME_SIZE])
{
    const char *name = getenv("NODE_NAME");
    struct utsname system = { 0 };

    if (!name || !*name) {
        uname(&system);
        name = system.nodename;
    }
    snprintf(out, NODE_NAME_SIZE, "%s", name);
}
