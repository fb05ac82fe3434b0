#include "sandbox/blueprint.h"

#include <inttypes.h>

#include "audit/emit.h"

#define CPU_PERIOD_US 100000
#define SHM_BYTES (16 * MIB)
#define SMALL_TMPFS_BYTES (1 * MIB)
#define GRACE_S 2 /* lets a running server be the one to end a task, and note that */

/* The task's first process. SIGUSR1 has it kill all the others, which takes no new process and so
 * works at the limit on pids too. It reaps orphans, and exits after $1 seconds. */
static const char warden_script[] =
    "[ $$ = 1 ] || exit\n"
    "trap 'kill -9 -1' USR1\n"
    "read now _ </proc/uptime; end=$((${now%.*} + $1))\n"
    "while read now _ </proc/uptime; left=$((end - ${now%.*})); [ $left -gt 0 ]; do\n"
    "  sleep $left &\n"
    "  until wait; do :; done\n"
    "done\n";

/* Podman would otherwise mount the last two without a bound. */
static const struct {
    const char *path;
    bool is_small;
} writable_places[] = {
    { SANDBOX_WORKSPACE, false },
    { "/tmp", false },
    { "/var/tmp", true },
    { "/run", true },
};

/* Left alone, an engine asks for more than it may have itself. `nproc` counts a user's processes in
 * all containers, so it is the cgroup that bounds one task's. */
static const struct {
    const char *name;
    uint64_t value;
} rlimits[] = {
    { "nofile", 4096 },
    { "nproc", SANDBOX_MAX_PIDS },
    { "core", 0 },
};

static uint64_t cpu_quota_us(const struct sandbox_settings *settings)
{
    return settings->millicpus * CPU_PERIOD_US / 1000;
}

static uint64_t last_second(const struct task *task)
{
    return (task->expires_unix_ms - task->created_unix_ms) / 1000 + GRACE_S;
}

static uint64_t tmpfs_bytes(const struct sandbox_settings *settings, size_t index)
{
    return writable_places[index].is_small ? SMALL_TMPFS_BYTES : settings->workspace_bytes;
}

static void add_number_as_string(struct buf *out, const char *name, uint64_t number)
{
    emit_open(out, name, "\"");
    buf_printf(out, "%" PRIu64 "\"", number);
}

static void add_labels(struct buf *out, const char *name, const struct blueprint *blueprint)
{
    const struct task *task = blueprint->task;

    emit_open(out, name, "{");
    emit_string(out, TASK_LABEL_OWNER, blueprint->owner);
    emit_string(out, TASK_LABEL_ID, task->id);
    emit_string(out, TASK_LABEL_IMAGE, task->image);
    add_number_as_string(out, TASK_LABEL_NETWORK, task->has_network);
    add_number_as_string(out, TASK_LABEL_CREATED, task->created_unix_ms);
    add_number_as_string(out, TASK_LABEL_EXPIRES, task->expires_unix_ms);
    buf_add_char(out, '}');
}

static void add_warden(struct buf *out, const char *entrypoint, const char *command,
                       const struct task *task)
{
    emit_open(out, entrypoint, "[\"/bin/sh\",\"-c\"");
    emit_string(out, NULL, warden_script);
    buf_add_string(out, ",\"warden\"]");
    emit_open(out, command, "[");
    add_number_as_string(out, NULL, last_second(task));
    buf_add_char(out, ']');
}

static void add_rlimits(struct buf *out, const char *name, const char *const keys[3])
{
    emit_open(out, name, "[");
    for (size_t i = 0; i < ARRAY_SIZE(rlimits); i++) {
        emit_open(out, NULL, "{");
        emit_string(out, keys[0], rlimits[i].name);
        emit_number(out, keys[1], rlimits[i].value);
        emit_number(out, keys[2], rlimits[i].value);
        buf_add_char(out, '}');
    }
    buf_add_char(out, ']');
}

static void add_podman_mounts(struct buf *out, const struct sandbox_settings *settings)
{
    emit_open(out, "mounts", "[");
    for (size_t i = 0; i < ARRAY_SIZE(writable_places); i++) {
        emit_open(out, NULL, "{\"type\":\"tmpfs\",\"source\":\"tmpfs\"");
        emit_string(out, "destination", writable_places[i].path);
        buf_printf(out,
                   ",\"options\":[\"rw\",\"exec\",\"nosuid\",\"nodev\",\"notmpcopyup\","
                   "\"mode=1777\",\"size=%" PRIu64 "\"]}",
                   tmpfs_bytes(settings, i));
    }
    buf_add_char(out, ']');
}

void blueprint_add_for_podman(struct buf *out, const struct blueprint *blueprint)
{
    const struct sandbox_settings *settings = blueprint->settings;
    const struct task *task = blueprint->task;

    buf_printf(out,
               "{\"name\":\"" TASK_CONTAINER "\",\"user\":\"" TASK_WARDEN_USER "\","
               "\"work_dir\":\"" SANDBOX_WORKSPACE "\",\"cap_drop\":[\"ALL\"],"
               "\"no_new_privileges\":true,\"read_only_filesystem\":true,"
               "\"pidns\":{\"nsmode\":\"private\"},\"ipcns\":{\"nsmode\":\"private\"},"
               "\"utsns\":{\"nsmode\":\"private\"},\"cgroupns\":{\"nsmode\":\"private\"},"
               "\"httpproxy\":false,\"image_volume_mode\":\"ignore\",\"systemd\":\"false\","
               "\"log_configuration\":{\"driver\":\"none\"},\"healthconfig\":{\"Test\":[\"NONE\"]},"
               "\"resource_limits\":{\"memory\":{\"limit\":%" PRIu64 ",\"swap\":%" PRIu64 "},"
               "\"cpu\":{\"quota\":%" PRIu64 ",\"period\":%d},\"pids\":{\"limit\":%" PRIu64 "}}",
               task->id, settings->memory_bytes, settings->memory_bytes, cpu_quota_us(settings),
               CPU_PERIOD_US, settings->pids);
    emit_text(out, "image", blueprint->image_id);
    add_warden(out, "entrypoint", "command", task);
    add_labels(out, "labels", blueprint);
    add_rlimits(out, "r_limits", (const char *[]){ "type", "soft", "hard" });
    add_podman_mounts(out, settings);
    emit_number(out, "shm_size", SHM_BYTES);
    emit_number(out, "timeout", last_second(task));
    emit_known_text(out, "oci_runtime", text_of(settings->runtime));
    emit_open(out, "netns",
              task->has_network ? "{\"nsmode\":\"bridge\"}" : "{\"nsmode\":\"none\"}");
    if (task->has_network) {
        emit_open(out, "Networks", "{");
        emit_open(out, settings->network, "{}}");
    }
    buf_add_char(out, '}');
}

void blueprint_add_for_docker(struct buf *out, const struct blueprint *blueprint)
{
    const struct sandbox_settings *settings = blueprint->settings;

    buf_add_string(out, "{\"User\":\"" TASK_WARDEN_USER "\",\"WorkingDir\":\"" SANDBOX_WORKSPACE
                        "\",\"Healthcheck\":{\"Test\":[\"NONE\"]}");
    emit_text(out, "Image", blueprint->image_id);
    add_warden(out, "Entrypoint", "Cmd", blueprint->task);
    add_labels(out, "Labels", blueprint);
    emit_open(out, "HostConfig",
              "{\"CapDrop\":[\"ALL\"],\"SecurityOpt\":[\"no-new-privileges\"],"
              "\"ReadonlyRootfs\":true,\"IpcMode\":\"private\",\"CgroupnsMode\":\"private\","
              "\"Init\":false,\"LogConfig\":{\"Type\":\"none\"}");
    emit_number(out, "Memory", settings->memory_bytes);
    emit_number(out, "MemorySwap", settings->memory_bytes);
    emit_number(out, "CpuQuota", cpu_quota_us(settings));
    emit_number(out, "CpuPeriod", CPU_PERIOD_US);
    emit_number(out, "PidsLimit", settings->pids);
    emit_number(out, "ShmSize", SHM_BYTES);
    emit_string(out, "NetworkMode", blueprint->task->has_network ? settings->network : "none");
    emit_known_text(out, "Runtime", text_of(settings->runtime));
    add_rlimits(out, "Ulimits", (const char *[]){ "Name", "Soft", "Hard" });
    emit_open(out, "Tmpfs", "{");
    for (size_t i = 0; i < ARRAY_SIZE(writable_places); i++) {
        emit_open(out, writable_places[i].path, "\"rw,exec,nosuid,nodev,mode=1777,");
        buf_printf(out, "size=%" PRIu64 "\"", tmpfs_bytes(settings, i));
    }
    buf_add_string(out, "}}}");
}

static bool has_number(const struct json_node *object, const char *name, uint64_t expected)
{
    uint64_t found;

    return json_read_count(json_member(object, name), &found) && found == expected;
}

const char *blueprint_find_lapse(const struct sandbox_settings *settings,
                                 const struct json_node *container)
{
    const struct json_node *host = json_member(container, "HostConfig");
    const struct json_node *mounts = json_member(container, "Mounts");

    if (!has_number(host, "Memory", settings->memory_bytes))
        return "the limit on memory";
    if (!has_number(host, "CpuQuota", cpu_quota_us(settings)))
        return "the limit on CPU";
    if (!has_number(host, "PidsLimit", settings->pids))
        return "the limit on processes";
    if (!json_is(json_member(host, "ReadonlyRootfs"), JSON_KIND_TRUE))
        return "a read-only root";
    if (!json_is(mounts, JSON_KIND_ARRAY))
        return NULL;
    JSON_EACH_ELEMENT(mount, mounts)
        if (!json_decodes_to(json_member(mount, "Type"), TEXT("tmpfs")))
            return "the ban on host mounts and volumes, which an image can declare too";
    return NULL;
}
