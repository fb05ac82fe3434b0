#include "cli/offline.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>

#include "base/file.h"
#include "base/log.h"
#include "engine/preview_plan.h"
#include "export/service_client.h"
#include "mcp/contract.h"
#include "mcp/envelope.h"
#include "policy/results.h"
#include "workload/resolve.h"

#define MAX_OUTPUT_NESTING 1024

void offline_free(struct offline *offline)
{
    if (offline->services)
        service_client_free(offline->services);
    buf_free(&offline->pins_path);
    json_doc_free(&offline->doc);
    buf_free(&offline->scratch);
}

int offline_open_state(struct offline *offline, const char *path)
{
    if (!path)
        return 0;
    if (access(path, X_OK) < 0)
        return log_errno(-errno, "--state %s", path);
    buf_printf(&offline->pins_path, "%s/pins", path);
    return 0;
}

static int load_pins(void *context, const char *name, struct buf *content)
{
    const struct offline *offline = context;

    if (offline->pins_path.len == 0)
        return -ENOENT;
    AUTO(closep) int pins = open(buf_string(&offline->pins_path), O_PATH | O_DIRECTORY | O_CLOEXEC);
    return pins < 0 ? -errno : file_read_at(pins, name, CONTRACT_SET_MAX_BYTES, content);
}

struct judge_host offline_host(struct offline *offline)
{
    return (struct judge_host){ .context = offline, .load = load_pins };
}

static int resolve_here(const struct question *question, struct buf *answer)
{
    AUTO(closep) int root_fd = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (root_fd < 0)
        return -errno;
    AUTO(freep) char *cwd = getcwd(NULL, 0);
    const struct path_view view = { root_fd, cwd, getenv("HOME") };

    return path_resolve(&view, question->subject, question->kind == FACT_CLEAN_PATH, answer);
}

/* Nobody is held, so it takes as long as it needs. No proposal is kept. */
static int preview_here(const struct policy *policy, struct text question, struct buf *answer)
{
    AUTO(preview_outcome_free) struct preview_outcome outcome = { 0 };
    AUTO(preview_plan_free) struct preview_plan plan = { 0 };
    AUTO(closep) int root_fd = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);

    if (root_fd < 0 || !policy)
        return root_fd < 0 ? -errno : -EOPNOTSUPP;
    if (preview_plan_make(&plan, policy, root_fd, question, answer))
        preview_plan_try(&plan, -1, "", &outcome, answer);
    return 0;
}

static int ask_service(struct offline *offline, const struct question *question, struct buf *answer)
{
    uint64_t tag;

    if (!offline->services)
        offline->services = service_client_new();
    int r = offline->services ? service_client_post(offline->services, 0, question->url,
                                                    question->timeout_ms, question->subject)
                              : -ENOMEM;
    if (r < 0)
        return r;
    while (!service_client_take(offline->services, &tag, &r, answer))
        poll(&(struct pollfd){ .fd = service_client_fd(offline->services), .events = POLLIN }, 1,
             -1);
    return r;
}

void offline_answer(struct offline *offline, struct facts *facts)
{
    struct buf *answer = &offline->scratch;

    for (struct fact *fact = facts->first; fact; fact = fact->next) {
        if (fact->answered)
            continue;
        buf_clear(answer);
        int r = fact->question.kind == FACT_SERVICE ? ask_service(offline, &fact->question, answer)
                : fact->question.kind == FACT_PREVIEW
                    ? preview_here(offline->policy, fact->question.subject, answer)
                    : resolve_here(&fact->question, answer);
        facts_answer(facts, fact, r, buf_text(answer));
    }
}

/* Methods that a server sends, and clients never or hardly ever. */
static bool is_from_server(struct offline *offline, const struct json_node *method)
{
    static const char *const prefixes[] = {
        "sampling/",
        "elicitation/",
        "roots/",
        "notifications/message",
        "notifications/progress",
        "notifications/tasks",
        "notifications/resources/",
        "notifications/prompts/",
        "notifications/elicitation/",
    };

    for (size_t i = 0; method && i < ARRAY_SIZE(prefixes); i++)
        if (text_starts_with(json_decode(method, &offline->scratch), text_of(prefixes[i])))
            return true;
    return false;
}

bool offline_is_output(struct offline *offline, const struct policy_server *server,
                       struct text line)
{
    struct json_failure failure;
    struct envelope envelope;

    const struct json_node *root = json_scan(&offline->doc, line, MAX_OUTPUT_NESTING, &failure);
    if (!root)
        return false;
    envelope_read(json_is(root, JSON_KIND_ARRAY) && root->count ? root + 1 : root,
                  &offline->scratch, &envelope);
    return envelope.is_response || envelope.method == MCP_METHOD_LIST_CHANGED ||
           (policy_server_result_rules(server) && is_from_server(offline, envelope.method_name));
}

const struct policy_server *offline_choose_entry(const struct policy *policy, const char *path)
{
    AUTO(buf_free) struct buf names = { 0 };
    size_t count = policy_server_count(policy);

    for (size_t i = 0; i < count; i++) {
        const struct policy_server *server = policy_server_at(policy, i);
        if (count == 1 || !policy_server_has_match(server))
            return server;
        buf_printf(&names, "%s%s", i ? ", " : "", policy_server_name(server));
    }
    log_error(0, "every entry of %s has a 'match', so choose one with --server: %s", path,
              buf_string(&names));
    return NULL;
}
