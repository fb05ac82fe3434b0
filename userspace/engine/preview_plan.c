#include "engine/preview_plan.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "workload/resolve.h"
#include "json/json.h"

/* What a reply has room for. A command says what it is first, and how it failed last. */
#define ADVICE_HEAD_BYTES 300
#define ADVICE_TAIL_BYTES 500

struct planner {
    struct preview_plan *plan;
    struct path_view view;
    struct buf repository; /* as the server sees it */
    struct buf *answer;
};

static void planner_free(struct planner *planner)
{
    buf_free(&planner->repository);
}

void preview_plan_free(struct preview_plan *plan)
{
    free(plan->repository);
    buf_free(&plan->caller);
    buf_free(&plan->roles);
    buf_free(&plan->proposal);
    *plan = (struct preview_plan){ 0 };
}

static void begin_answer(struct buf *answer, bool allowed, const char *id, const char *proposal)
{
    buf_printf(answer, "{\"allowed\":%s,\"id\":\"%s\",\"proposal\":\"%s\"",
               allowed ? "true" : "false", id, proposal);
}

static void end_refusal(struct buf *answer, const char *rule, const char *reason,
                        struct text advice)
{
    buf_printf(answer, ",\"rule\":\"%s\",\"reason\":", rule);
    buf_add_json_string(answer, text_of(reason));
    buf_add_string(answer, ",\"advice\":");
    buf_add_json_string(answer, advice);
    buf_add_char(answer, '}');
}

void preview_add_refusal(struct buf *answer, const char *rule, const char *id, const char *reason,
                         struct text advice)
{
    begin_answer(answer, false, id, "");
    end_refusal(answer, rule, reason, advice);
}

static bool refuse(struct planner *planner, const char *rule, const char *reason,
                   const char *advice)
{
    preview_add_refusal(planner->answer, rule, "", reason, text_of(advice));
    return false;
}

static bool doubt(struct planner *planner, const char *reason, const char *advice)
{
    return refuse(planner, "preview.unsure", reason, advice);
}

static bool give_up(struct planner *planner, const char *reason)
{
    return refuse(planner, "preview.unavailable", reason,
                  "Nothing was written. Repeat the call, and tell the user if this lasts.");
}

/* Paths */

static int resolve_all_but_last(const struct path_view *view, struct text path, struct buf *out)
{
    AUTO(freep) char *clean = calloc(path.len + 2, 1);
    if (!clean)
        return -ENOMEM;
    path_clean(path, clean);
    const char *last = strrchr(clean, '/');

    int r = path_resolve(view, (struct text){ clean, last + 1 - clean }, false, out);
    buf_add_string(out, last + (out->len == 1));
    return r;
}

/* Servers differ in whether `..` goes before or after a link, and in whether a link at the end is
 * followed or is itself replaced. The path must be one that they all take to the same place. */
static bool resolve(struct planner *planner, struct text path, struct buf *out)
{
    AUTO(buf_free) struct buf cleaned_first = { 0 }, unfollowed = { 0 };

    if (!text_starts_with(path, TEXT("/")))
        return doubt(planner, "only the server knows where a relative path starts",
                     "Send an absolute path.");
    int r = path_resolve(&planner->view, path, false, out)
                ?: path_resolve(&planner->view, path, true, &cleaned_first)
                ?: resolve_all_but_last(&planner->view, path, &unfollowed);
    if (r < 0)
        return doubt(planner,
                     r == -ENOTUNIQ ? "part of a path exists only in another Unicode form"
                                    : "a path could not be resolved",
                     "Send a plain absolute path, spelt as a listing spells it.");
    if (!text_equal(buf_text(out), buf_text(&cleaned_first)) ||
        !text_equal(buf_text(out), buf_text(&unfollowed)))
        return doubt(planner, "a path ends in a symbolic link, or has '..' after one",
                     "Name the file that the link leads to.");
    return true;
}

/* A mount can give the server other files than ours under the same names. `rest` is what follows
 * the repository. */
static bool sees_same_file(const struct planner *planner, struct text rest)
{
    AUTO(buf_free) struct buf path = { 0 };
    struct stat theirs, ours;

    for (size_t len = rest.len;;) {
        buf_clear(&path);
        buf_printf(&path, ".%s%.*s", buf_string(&planner->repository), (int)len, rest.ptr);
        int their_result =
            fstatat(planner->view.root_fd, buf_string(&path), &theirs, AT_SYMLINK_NOFOLLOW);
        buf_clear(&path);
        buf_printf(&path, "%s%.*s", planner->plan->repository, (int)len, rest.ptr);
        if (their_result != lstat(buf_string(&path), &ours))
            return false;
        if (their_result == 0 || len == 0)
            return their_result == 0 && theirs.st_dev == ours.st_dev &&
                   theirs.st_ino == ours.st_ino;
        while (len && rest.ptr[--len] != '/')
            continue;
    }
}

static bool add_path(struct planner *planner, struct text written)
{
    AUTO(buf_free) struct buf path = { 0 };
    size_t len = planner->repository.len;

    if (!resolve(planner, written, &path))
        return false;
    if (!text_starts_with(buf_text(&path), buf_text(&planner->repository)) || path.len <= len ||
        path.ptr[len] != '/')
        return refuse(planner, "preview.escape", "a path is not inside the repository",
                      "This tool can change only what is in the repository.");
    struct text rest = text_skip(buf_text(&path), len);
    if (!text_is_utf8(written) || !text_is_utf8(rest))
        return doubt(planner, "a path is not well-formed Unicode, or leads to one that is not",
                     "Use another name.");
    if (!sees_same_file(planner, rest))
        return give_up(planner, "the server has other files mounted in the repository");
    buf_add_json_string(&planner->plan->proposal, text_skip(rest, 1));
    return true;
}

/* Operations */

static bool add_member(struct planner *planner, const struct json_node *key)
{
    AUTO(buf_free) struct buf scratch = { 0 };
    struct buf *proposal = &planner->plan->proposal;

    if (!json_is(key + 1, JSON_KIND_STRING))
        return give_up(planner, "the question makes no sense");
    buf_add_text(proposal, json_source(key));
    buf_add_char(proposal, ':');
    if (json_decodes_to(key, TEXT("path")) || json_decodes_to(key, TEXT("to")))
        return add_path(planner, json_decode(key + 1, &scratch));
    buf_add_text(proposal, json_source(key + 1));
    return true;
}

static bool add_operations(struct planner *planner, const struct json_node *operations)
{
    struct buf *proposal = &planner->plan->proposal;

    JSON_EACH_ELEMENT(operation, operations) {
        if (!json_member(operation, "op"))
            return give_up(planner, "the question makes no sense");
        buf_add_string(proposal, proposal->len ? "},{" : "[{");
        JSON_EACH_MEMBER(key, operation) {
            buf_add_string(proposal, key == operation + 1 ? "" : ",");
            if (!add_member(planner, key))
                return false;
        }
    }
    buf_add_string(proposal, "}]");
    return true;
}

static const struct preview_rules *find_rules(const struct policy *policy,
                                              const struct json_node *question)
{
    if (!json_decodes_to(json_member(question, "policy"), text_of(policy_hash(policy))))
        return NULL;
    for (size_t i = 0; i < policy_server_count(policy); i++) {
        const struct policy_server *server = policy_server_at(policy, i);
        if (json_decodes_to(json_member(question, "server"), text_of(policy_server_name(server))))
            return policy_server_preview(server);
    }
    return NULL;
}

static bool find_repository(struct planner *planner)
{
    struct preview_plan *plan = planner->plan;
    struct text written = text_of(plan->rules->repository);

    plan->repository = realpath(plan->rules->repository, NULL);
    if (!plan->repository)
        return give_up(planner, "the repository is missing, or closed to the server's user");
    if (path_resolve(&planner->view, written, false, &planner->repository) < 0 ||
        !sees_same_file(planner, TEXT("")))
        return give_up(planner, "the server does not have the repository at the policy's path");
    return true;
}

static int make_key(struct preview_plan *plan)
{
    AUTO(buf_free) struct buf whole = { 0 };

    buf_printf(&whole, "%u %s ", plan->rules->line, buf_string(&plan->roles));
    buf_add_json_string(&whole, text_of(plan->repository));
    buf_add_json_string(&whole, buf_text(&plan->caller));
    buf_add_text(&whole, buf_text(&plan->proposal));
    return whole.failed || plan->proposal.failed || plan->roles.failed
               ? -ENOMEM
               : digest_of(buf_text(&whole), &plan->key);
}

bool preview_plan_make(struct preview_plan *plan, const struct policy *policy, int root_fd,
                       struct text question, struct buf *answer)
{
    AUTO(planner_free) struct planner planner = { plan, { .root_fd = root_fd }, .answer = answer };
    AUTO(json_doc_free) struct json_doc doc = { 0 };
    AUTO(buf_free) struct buf scratch = { 0 };
    struct json_failure failure;
    const struct json_node *root = json_scan(&doc, question, JSON_DEFAULT_DEPTH, &failure);
    const struct json_node *caller = json_member(root, "caller");
    const struct json_node *roles = json_member(root, "roles");
    const struct json_node *operations = json_member(root, "operations");

    if (!json_is(caller, JSON_KIND_STRING) || !json_is(roles, JSON_KIND_ARRAY) ||
        !json_is(operations, JSON_KIND_ARRAY))
        return give_up(&planner, "the question makes no sense");
    plan->rules = find_rules(policy, root);
    if (!plan->rules || !plan->rules->repository)
        return give_up(&planner, "the policy is being replaced");
    buf_add_text(&plan->caller, json_decode(caller, &scratch));
    buf_add_text(&plan->roles, json_source(roles));
    return find_repository(&planner) && add_operations(&planner, operations) &&
           (make_key(plan) == 0 || give_up(&planner, "out of memory"));
}

static void add_advice(struct buf *out, struct text diagnostics)
{
    while (diagnostics.len && diagnostics.ptr[diagnostics.len - 1] == '\n')
        diagnostics.len--;
    buf_add_string(out, "Nothing was written. ");
    if (diagnostics.len > ADVICE_HEAD_BYTES + ADVICE_TAIL_BYTES) {
        buf_add_text(out, text_clip(diagnostics, ADVICE_HEAD_BYTES));
        buf_add_string(out, " [...] ");
        diagnostics =
            text_skip(diagnostics, text_clip(diagnostics, diagnostics.len - ADVICE_TAIL_BYTES).len);
    }
    buf_add_text(out, diagnostics);
}

void preview_plan_try(const struct preview_plan *plan, int store, const char *id,
                      struct preview_outcome *outcome, struct buf *answer)
{
    AUTO(buf_free) struct buf advice = { 0 };
    const struct preview_request request = {
        .rules = plan->rules,
        .repository = plan->repository,
        .caller = { plan->caller.ptr, buf_text(&plan->roles) },
        .proposal = buf_text(&plan->proposal),
        .store = store,
        .state = plan->state,
        .by_server = true,
    };

    preview_propose(&request, outcome);
    begin_answer(answer, outcome->allowed, id, outcome->id);
    if (outcome->allowed) {
        buf_add_char(answer, '}');
        return;
    }
    add_advice(&advice, buf_text(&outcome->diagnostics));
    end_refusal(answer, outcome->rule, outcome->summary, buf_text(&advice));
}
