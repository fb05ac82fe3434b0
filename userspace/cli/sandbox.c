/* callgate sandbox: an MCP server that runs work in throwaway containers. */
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/timespec.h"
#include "base/transfer.h"
#include "cli/commands.h"
#include "cli/sandbox_gate.h"

#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_.-"
#define LONGEST_S (30 * UINT64_C(86400))

// clang-format off
static const char help[] =
    "Usage: callgate sandbox [OPTIONS] --engine PATH --image NAME\n\n"
    "Serves MCP on stdin and stdout, with tools that run programs in throwaway containers of Podman\n"
    "or Docker, and with a repository also tools that preview and apply changes to it. Each call is\n"
    "judged and recorded as under the gate.\n\n"
    "Options:\n"
    "  --engine PATH   the Unix socket of Podman's or Docker's API\n"
    "  --image NAME    an image that tasks may use, and that the engine has; may be repeated, and\n"
    "                  the first is the default\n"
    "  --runtime NAME  run tasks with this OCI runtime, such as runsc or kata, or not at all\n"
    "  --network NAME  let a task ask to join this network of the engine's (default: none)\n"
    "  --block-npm-scripts  keep npm, pnpm and Yarn from running packages' install scripts\n"
    "  --max-tasks N   how many tasks can exist at once (default: 8)\n"
    "  --memory SIZE   of each task, its files included (default: 1GiB)\n"
    "  --cpus N        of each task, such as 0.5 (default: 1)\n"
    "  --pids N        processes and threads of each task (default: 256)\n"
    "  --workspace-size SIZE  of /workspace, and of /tmp (default: a quarter of the memory)\n"
    "  --max-output SIZE  what a call returns of stdout, and of stderr (default: 64KiB)\n"
    "  --timeout DURATION  the longest that a command can run (default: 10m)\n"
    "  --lifetime DURATION  the longest that a task can exist (default: 1h)\n"
    "  --repo DIR      offer preview and apply for this repository, if the policy names none\n"
    "  --state DIR     where tasks' events, proposals and pins are kept (default:\n"
    "                  ~/.local/state/callgate)\n"
    "  --policy FILE   the policy, in YAML or JSON; without one, only contracts apply\n"
    "  --preset NAME   add a built-in policy, as 'callgate presets' lists; may be repeated\n"
    "  --mode MODE     audit or enforce, whatever the policy says (default: enforce)\n"
    "  --server NAME   use this policy entry, whatever its `match` says\n"
    "  --log FILE      append records to FILE (default, or with '-': stderr)\n"
    "  --log-max-size SIZE  rotate that file before it outgrows SIZE, such as 64MiB\n"
    "  --log-keep N    how many rotated files to keep, or 'all' (default: 10)\n"
    "  -v, --verbose   say more on stderr\n"
    "  -h, --help      print this help\n"
    "\nExit status: 0 at the end of input or on a signal; 1 if the policy stops the server, or input\n"
    "or output fails; 2 for bad usage or configuration.\n";
// clang-format on

enum {
    OPTION_ENGINE = OPTION_OWN,
    OPTION_IMAGE,
    OPTION_RUNTIME,
    OPTION_NETWORK,
    OPTION_BLOCK_NPM_SCRIPTS,
    OPTION_MAX_TASKS,
    OPTION_MEMORY,
    OPTION_CPUS,
    OPTION_PIDS,
    OPTION_WORKSPACE_SIZE,
    OPTION_MAX_OUTPUT,
    OPTION_TIMEOUT,
    OPTION_LIFETIME,
    OPTION_REPO,
};

static const struct option rows[] = {
    { "engine", required_argument, NULL, OPTION_ENGINE },
    { "image", required_argument, NULL, OPTION_IMAGE },
    { "runtime", required_argument, NULL, OPTION_RUNTIME },
    { "network", required_argument, NULL, OPTION_NETWORK },
    { "block-npm-scripts", no_argument, NULL, OPTION_BLOCK_NPM_SCRIPTS },
    { "max-tasks", required_argument, NULL, OPTION_MAX_TASKS },
    { "memory", required_argument, NULL, OPTION_MEMORY },
    { "cpus", required_argument, NULL, OPTION_CPUS },
    { "pids", required_argument, NULL, OPTION_PIDS },
    { "workspace-size", required_argument, NULL, OPTION_WORKSPACE_SIZE },
    { "max-output", required_argument, NULL, OPTION_MAX_OUTPUT },
    { "timeout", required_argument, NULL, OPTION_TIMEOUT },
    { "lifetime", required_argument, NULL, OPTION_LIFETIME },
    { "repo", required_argument, NULL, OPTION_REPO },
    { "state", required_argument, NULL, OPTION_STATE },
    { "policy", required_argument, NULL, OPTION_POLICY },
    { "preset", required_argument, NULL, OPTION_PRESET },
    { "mode", required_argument, NULL, OPTION_MODE },
    { "server", required_argument, NULL, OPTION_SERVER },
    { "log", required_argument, NULL, OPTION_LOG },
    { "log-max-size", required_argument, NULL, OPTION_LOG_MAX_SIZE },
    { "log-keep", required_argument, NULL, OPTION_LOG_KEEP },
    { "verbose", no_argument, NULL, OPTION_VERBOSE },
    { "help", no_argument, NULL, OPTION_HELP },
    { 0 },
};

struct invocation {
    struct common_options common;
    struct sandbox_settings settings;
    const char *repository;
};

/* Options. To an engine a limit of 0 means none, so each has a least value. */

static int take_count(const char *name, uint64_t least, uint64_t most, uint64_t *count)
{
    char *end;

    *count = strtoull(optarg, &end, 10);
    if (isdigit((unsigned char)*optarg) && !*end && *count >= least && *count <= most)
        return 0;
    return log_error(-EINVAL, "--%s %s: give a number from %" PRIu64 " to %" PRIu64, name, optarg,
                     least, most);
}

static int take_size(const char *name, uint64_t least, uint64_t most, const char *range,
                     uint64_t *bytes)
{
    if (parse_size(optarg, bytes) && *bytes >= least && *bytes <= most)
        return 0;
    return log_error(-EINVAL, "--%s %s: give a size from %s", name, optarg, range);
}

static int take_seconds(const char *name, uint64_t *seconds)
{
    uint64_t ns;

    if (!parse_duration(optarg, &ns) || ns < NS_PER_S || ns / NS_PER_S > LONGEST_S)
        return log_error(-EINVAL, "--%s %s: give a duration from 1s to 30d", name, optarg);
    *seconds = ns / NS_PER_S;
    return 0;
}

static int take_cpus(uint64_t *millicpus)
{
    char *end;
    double cpus = strtod(optarg, &end);

    if (*end || !(cpus >= 0.01 && cpus <= 1024))
        return log_error(-EINVAL, "--cpus %s: give a number from 0.01 to 1024", optarg);
    *millicpus = (uint64_t)(cpus * 1000);
    return 0;
}

/* Names go into the engine's URLs as they are. */
static int take_name(const char *option, const char *characters, const char **name)
{
    size_t len = strlen(optarg);

    *name = optarg;
    if (isalnum((unsigned char)*optarg) && strspn(optarg, characters) == len &&
        len <= TASK_MAX_IMAGE && !strstr(optarg, ".."))
        return 0;
    return log_error(-EINVAL, "--%s '%s': not a plain name", option, optarg);
}

static int take_socket(struct sandbox_settings *settings)
{
    const char *path = optarg;

    if (text_starts_with(text_of(path), TEXT("unix://")))
        path += strlen("unix://");
    if (!*path || strstr(path, "://") || strlen(path) >= sizeof((struct sockaddr_un){ 0 }.sun_path))
        return log_error(-EINVAL, "--engine '%s': not the path of a Unix socket", optarg);
    settings->socket = path;
    return 0;
}

static int take_image(struct sandbox_settings *settings)
{
    if (settings->image_count == SANDBOX_MAX_IMAGES)
        return log_error(-EINVAL, "--image is given more than %d times", SANDBOX_MAX_IMAGES);
    return take_name("image", NAME_CHARACTERS "/:@", &settings->images[settings->image_count++]);
}

static int take_network(struct sandbox_settings *settings)
{
    if (strcmp(optarg, "host") == 0)
        return log_error(-EINVAL, "--network host: a task never shares the host's network");
    settings->network = NULL;
    return strcmp(optarg, "none") ? take_name("network", NAME_CHARACTERS, &settings->network) : 0;
}

static int take_option(struct invocation *invocation, int option)
{
    struct sandbox_settings *settings = &invocation->settings;

    switch (option) {
    case OPTION_ENGINE:
        return take_socket(settings);
    case OPTION_IMAGE:
        return take_image(settings);
    case OPTION_RUNTIME:
        return take_name("runtime", NAME_CHARACTERS, &settings->runtime);
    case OPTION_NETWORK:
        return take_network(settings);
    case OPTION_BLOCK_NPM_SCRIPTS:
        settings->blocks_npm_scripts = true;
        return 0;
    case OPTION_MAX_TASKS:
        return take_count("max-tasks", 1, SANDBOX_MAX_TASKS, &settings->tasks);
    case OPTION_PIDS:
        return take_count("pids", 16, SANDBOX_MAX_PIDS, &settings->pids);
    case OPTION_CPUS:
        return take_cpus(&settings->millicpus);
    case OPTION_MEMORY:
        return take_size("memory", 16 * MIB, MIB * MIB, "16MiB to 1TiB", &settings->memory_bytes);
    case OPTION_WORKSPACE_SIZE:
        return take_size("workspace-size", MIB, MIB * MIB, "1MiB to 1TiB",
                         &settings->workspace_bytes);
    case OPTION_MAX_OUTPUT:
        return take_size("max-output", KIB, MIB, "1KiB to 1MiB", &settings->output_bytes);
    case OPTION_TIMEOUT:
        return take_seconds("timeout", &settings->timeout_s);
    case OPTION_LIFETIME:
        return take_seconds("lifetime", &settings->lifetime_s);
    case OPTION_REPO:
        invocation->repository = optarg;
        return 0;
    default:
        return -EINVAL;
    }
}

/* Starting */

static int check_repository(const struct sandbox_gate *gate, const char *path)
{
    const struct preview_rules *rules = policy_server_preview(gate->server);
    struct stat given, named;

    if (stat(path, &given) < 0 || !S_ISDIR(given.st_mode))
        return log_error(-ENOTDIR, "the repository %s is not a directory", path);
    if (rules->repository && (stat(rules->repository, &named) < 0 || named.st_dev != given.st_dev ||
                              named.st_ino != given.st_ino))
        return log_error(-EINVAL, "the policy's entry is for the repository %s", rules->repository);
    /* The defaults would skip the checks that the operator wrote. */
    for (size_t i = 0; !rules->line && i < policy_server_count(gate->policy); i++)
        if (policy_server_preview(policy_server_at(gate->policy, i))->line)
            return log_error(-EINVAL, "the entry '%s' has no 'preview'; choose one with --server",
                             policy_server_name(gate->server));
    return 0;
}

static int start_previewer(struct previewer *previewer, const struct sandbox_gate *gate,
                           const char *repository, const char *state)
{
    AUTO(buf_free) struct buf roles = { 0 };

    if (check_repository(gate, repository) < 0)
        return -EINVAL;
    AUTO(closep) int store = preview_open_store(state);
    if (store < 0)
        return store;
    policy_add_roles_of(&roles, gate->policy, &gate->session.party);
    int r = previewer_start(previewer,
                            &(struct preview_request){ .rules = policy_server_preview(gate->server),
                                                       .repository = repository,
                                                       .caller = { gate->caller, buf_text(&roles) },
                                                       .store = store,
                                                       .state = state });
    return r < 0 ? log_errno(r, "cannot start the process that runs previews") : 0;
}

static void workshop_close(struct workshop *workshop)
{
    expiry_stop(&workshop->expiry);
    previewer_stop(&workshop->previewer);
    premises_close(&workshop->premises);
}

static int serve(const struct invocation *invocation, const struct policy *policy)
{
    const struct common_options *common = &invocation->common;
    AUTO(sandbox_gate_free) struct sandbox_gate gate = { .log_fd = -1 };
    AUTO(toolbox_free) struct toolbox toolbox = { 0 };
    AUTO(workshop_close)
    struct workshop workshop = {
        .settings = &invocation->settings,
        .premises = PREMISES_CLOSED,
        .containers = { &invocation->settings, workshop.premises.owner },
        .expiry = { .containers = &workshop.containers, .premises = &workshop.premises },
    };
    struct serve_gate hooks;

    if (sandbox_gate_prepare(&gate, policy, common->policy.path) < 0)
        return EXIT_USAGE;
    const char *repository =
        invocation->repository ?: policy_server_preview(gate.server)->repository;
    if ((repository &&
         start_previewer(&workshop.previewer, &gate, repository, common->state_path) < 0) ||
        premises_open(&workshop.premises, common->state_path) < 0 ||
        toolbox_fill(&toolbox, workshop.settings, repository) < 0)
        return EXIT_USAGE;
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        return log_error(EXIT_FAILURE, "cannot start libcurl");
    if (sandbox_gate_start(&gate, common, buf_text(&toolbox.definitions), &hooks) < 0)
        return EXIT_USAGE;

    int r = expiry_start(&workshop.expiry);
    r = r < 0 ? log_errno(r, "cannot start") : serve_tools(&workshop, &toolbox, &hooks);
    int lost = reporter_stop(gate.reporter);
    if (lost < 0)
        log_errno(lost, "records were lost");
    return r < 0 || lost < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

int command_sandbox(int argc, char **argv)
{
    AUTO(policy_freep) struct policy *policy = NULL;
    AUTO(buf_free) struct buf usual_state = { 0 };
    struct invocation invocation = {
        .common.policy.default_mode = MODE_ENFORCE,
        .settings = { .tasks = 8,
                      .memory_bytes = 1024 * MIB,
                      .millicpus = 1000,
                      .pids = 256,

                      .output_bytes = 64 * KIB,
                      .timeout_s = 600,
                      .lifetime_s = 3600 },
    };
    struct common_options *common = &invocation.common;

    for (int option; (option = options_next(common, argc, argv, rows)) != OPTIONS_END;) {
        if (option == OPTION_HELP) {
            fputs(help, stdout);
            return EXIT_SUCCESS;
        }
        if (take_option(&invocation, option) < 0)
            return EXIT_USAGE;
    }
    if (optind < argc)
        return log_error(EXIT_USAGE, "sandbox takes no operand, but was given '%s'", argv[optind]);
    if (!invocation.settings.socket)
        return log_error(EXIT_USAGE, "name the socket of Podman or Docker with --engine");
    if (invocation.settings.image_count == 0)
        return log_error(EXIT_USAGE, "name an image that tasks may use with --image");
    invocation.settings.workspace_bytes =
        invocation.settings.workspace_bytes ?: invocation.settings.memory_bytes / 4;
    common->state_path = common->state_path ?: file_usual_state(&usual_state);
    if (!common->state_path)
        return log_error(EXIT_USAGE, "HOME is not set, so give --state");
    return policy_load(&common->policy, &policy) < 0 ? EXIT_USAGE : serve(&invocation, policy);
}
