/* Only single names are looked at, never their position: the path starts with `..` when it is read
 * from another cgroup namespace, and kubelet's root can be anywhere. The outermost pod and
 * container count, since a container can name the cgroups below its own as it likes. */
#include "workload/cgroup_path.h"

#include "base/file.h"
#include "workload/container_files.h"

#define CONTAINER_ID_LEN (CONTAINER_ID_SIZE - 1)
#define MAX_MEMBERSHIP_BYTES (64 * KIB)

static const struct {
    const char *prefix;
    const char *runtime;
} runtimes[] = {
    { "cri-containerd", "containerd" },
    { "nerdctl", "containerd" },
    { "crio", "cri-o" },
    { "docker", "docker" },
    { "libpod", "podman" },
};

/* Takes what comes before the next of `separators` off `rest`. */
static struct text next_part(struct text *rest, const char *separators)
{
    struct text part = { rest->ptr, 0 };

    while (part.len < rest->len && !strchr(separators, rest->ptr[part.len]))
        part.len++;
    *rest = text_skip(*rest, MIN(part.len + 1, rest->len));
    return part;
}

static struct text without_suffix(struct text text, struct text suffix)
{
    if (text.len >= suffix.len && text_equal(text_skip(text, text.len - suffix.len), suffix))
        text.len -= suffix.len;
    return text;
}

/* In a shape, `x` is a hex digit, and `-` is a dash or the underscore that systemd has for one. */
static bool ends_in_shape(struct text text, const char *shape)
{
    size_t len = strlen(shape);

    if (text.len < len)
        return false;
    for (const char *at = text.ptr + text.len - len; *shape; at++, shape++) {
        bool is_hex = (*at >= '0' && *at <= '9') || (*at >= 'a' && *at <= 'f');
        if (*shape == 'x' ? !is_hex : *at != *shape && !(*shape == '-' && *at == '_'))
            return false;
    }
    return true;
}

/* "podUID" or "kubepods-burstable-podUID.slice". A static pod has a hash for a uid. */
static bool take_pod(struct text name, struct placement *placement)
{
    static const char *const shapes[] = { "podxxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx",
                                          "podxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx" };

    name = without_suffix(name, TEXT(".slice"));
    for (size_t i = 0; i < ARRAY_SIZE(shapes); i++) {
        if (!ends_in_shape(name, shapes[i]))
            continue;
        struct text uid = text_skip(name, name.len - strlen(shapes[i] + strlen("pod")));
        *placement = (struct placement){ 0 }; /* what came before was the node's container */
        for (size_t j = 0; j < uid.len; j++)
            placement->pod_uid[j] = uid.ptr[j] == '_' ? '-' : uid.ptr[j];
        return true;
    }
    return false;
}

/* "RUNTIME-ID.scope", "RUNTIME-ID", or the id alone, perhaps under "RUNTIME". */
static void take_container(struct text name, struct text parent, struct placement *placement)
{
    name = without_suffix(name, TEXT(".scope"));
    if (!ends_in_shape(name, "xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx"))
        return;

    struct text prefix = { name.ptr, name.len - CONTAINER_ID_LEN };
    struct text maker = prefix.len ? without_suffix(prefix, TEXT("-")) : parent;
    const char *runtime = NULL;
    for (size_t i = 0; i < ARRAY_SIZE(runtimes); i++)
        if (text_is(maker, runtimes[i].prefix))
            runtime = runtimes[i].runtime;
    /* Such as "crio-conmon-ID", which is the container's monitor. */
    if (prefix.len && !runtime)
        return;
    snprintf(placement->runtime, sizeof(placement->runtime), "%s", runtime ?: "");
    memcpy(placement->container_id, name.ptr + prefix.len, CONTAINER_ID_LEN);
}

static void parse_path(struct text path, struct placement *placement)
{
    /* Where runc is given a systemd name and does not use systemd, it is "SLICE:RUNTIME:ID". */
    for (struct text parent = { 0 }, name; path.len; parent = name) {
        name = next_part(&path, "/:");
        if (!placement->pod_uid[0] && take_pod(name, placement))
            continue;
        if (!placement->container_id[0])
            take_container(name, parent, placement);
    }
}

static int detail_of(const struct placement *placement)
{
    return 2 * (placement->pod_uid[0] != '\0') + (placement->container_id[0] != '\0');
}

void cgroup_path_parse(struct text memberships, struct placement *ret)
{
    *ret = (struct placement){ 0 };
    while (memberships.len) {
        struct text line = next_part(&memberships, "\n");
        struct placement found = { 0 };

        next_part(&line, ":"); /* the hierarchy's number */
        next_part(&line, ":"); /* its controllers */
        parse_path(line, &found);
        /* Version 2 comes last, and so wins a tie. */
        if (detail_of(&found) >= detail_of(ret))
            *ret = found;
    }
    ret->unknown = (ret->pod_uid[0] ? UNKNOWN_POD : 0) |
                   (ret->container_id[0] ? UNKNOWN_CONTAINER | UNKNOWN_IMAGE : 0);
}

void cgroup_path_read(pid_t pid, struct placement *ret)
{
    AUTO(buf_free) struct buf memberships = { 0 };
    char path[32];

    snprintf(path, sizeof(path), "/proc/%d/cgroup", pid);
    file_read(path, MAX_MEMBERSHIP_BYTES, &memberships);
    cgroup_path_parse(buf_text(&memberships), ret);
    container_files_complete(ret);
}

bool cgroup_path_is_unified(void)
{
    AUTO(buf_free) struct buf memberships = { 0 };

    return file_read("/proc/self/cgroup", MAX_MEMBERSHIP_BYTES, &memberships) == 0 &&
           text_starts_with(buf_text(&memberships), TEXT("0::"));
}
