#include "preview/preview.h"

#include "preview/access.h"
#include "preview/checks.h"
#include "preview/journal.h"
#include "preview/operations.h"
#include "preview/view.h"

#define MAX_CHANGES_NESTING 4

/* Leaves the repository locked, and with no apply half done. */
static int enter(struct repository *repository, const char *path, int store,
                 struct preview_outcome *outcome)
{
    if (!path)
        return refuse(outcome, REFUSAL_UNAVAILABLE, "the policy names no repository");
    int r = repository_open(repository, path);
    if (r < 0)
        return refuse_errno(outcome, r, "cannot open the repository %s", path);
    r = repository_lock(repository);
    if (r < 0)
        return refuse_errno(outcome, r, "cannot lock the repository %s", path);
    return journal_recover(repository, store, outcome);
}

static int verify(const struct changes *changes, const struct repository *repository,
                  struct preview_outcome *outcome)
{
    const char *path = "";

    int r = changes_verify(changes, repository->fd, &path);
    if (r == -ESTALE)
        return refuse(outcome, REFUSAL_STALE,
                      "%s has changed since the preview began; preview the change again", path);
    return r < 0 ? refuse_errno(outcome, r, "cannot read %s", path) : 0;
}

static int examine(const struct preview_request *request, struct draft *draft,
                   struct changes *changes)
{
    const struct preview_rules *rules = request->rules;
    struct preview_outcome *outcome = draft->outcome;

    int r = operations_apply(draft, request->proposal) ?: draft_finish(draft, changes);
    /* The commands may take minutes, and must not keep an apply waiting. */
    repository_unlock(draft->repository);
    r = r ?: checks_run(rules, changes, outcome);
    if (r < 0 || rules->command_count == 0)
        return r;
    return view_run_commands(rules, draft->repository, changes, outcome)
               ?: verify(changes, draft->repository, outcome);
}

void preview_propose(const struct preview_request *request, struct preview_outcome *outcome)
{
    AUTO(repository_close) struct repository repository = REPOSITORY_CLOSED;
    AUTO(access_free) struct access access = { 0 };
    AUTO(draft_free)
    struct draft draft = { .repository = &repository,
                           .outcome = outcome,
                           .by_server = request->by_server,
                           .admit = access_admit,
                           .context = &access };
    struct changes changes = { 0 };

    preview_outcome_free(outcome);
    if (enter(&repository, request->repository ?: request->rules->repository, request->store,
              outcome) < 0)
        return;
    access_init(&access, request, &repository, outcome);
    outcome->allowed = examine(request, &draft, &changes) == 0;
    changes_add_json(&outcome->changes, &changes);
    if (outcome->changes.failed) {
        buf_clear(&outcome->changes);
        refuse_for_memory(outcome);
    }
    int r = request->store < 0 ? 0 : proposals_save(request, repository.path, &changes, outcome);
    if (r < 0)
        outcome_add(outcome, REFUSAL_UNAVAILABLE, "cannot keep the proposal: %s", strerror(-r));
}

bool preview_is_current(const char *path, struct text json)
{
    AUTO(repository_close) struct repository repository = REPOSITORY_CLOSED;
    AUTO(json_doc_free) struct json_doc doc = { 0 };
    AUTO(arena_free) struct arena arena = { 0 };
    struct json_failure failure;
    struct changes changes;
    const char *changed;

    const struct json_node *list = json_scan(&doc, json, MAX_CHANGES_NESTING, &failure);
    return changes_from_json(list, &arena, &changes) == 0 &&
           repository_open(&repository, path) == 0 &&
           changes_verify(&changes, repository.fd, &changed) == 0;
}

static int refuse_to_load(int error, struct preview_outcome *outcome)
{
    switch (error) {
    case -ENOENT:
        return refuse(outcome, REFUSAL_UNKNOWN,
                      "no proposal has that id; preview the change to get one");
    case -EBADMSG:
        return refuse(outcome, REFUSAL_UNAPPROVED,
                      "the stored proposal is not the one that was checked; preview it again");
    case -EPROTO:
        return refuse(outcome, REFUSAL_UNAVAILABLE,
                      "another version of callgate made the proposal; preview it again");
    default:
        return refuse_errno(outcome, error, "cannot read the proposal");
    }
}

static int load(const struct preview_landing *landing, struct proposal *proposal,
                struct preview_outcome *outcome)
{
    char real[PATH_MAX];

    int r = proposals_load(landing->store, landing->id ?: "", proposal);
    if (r == 0 && landing->repository &&
        (!realpath(landing->repository, real) || strcmp(real, proposal->repository) != 0))
        r = -ENOENT;
    return r < 0 ? refuse_to_load(r, outcome) : 0;
}

static int check_status(const struct proposal *proposal, struct preview_outcome *outcome)
{
    switch (proposal->status) {
    case PROPOSAL_REFUSED:
        return refuse(outcome, REFUSAL_UNAPPROVED, "its preview refused the proposal, as %s",
                      proposal->rule);
    case PROPOSAL_RELEASED:
        return refuse(outcome, REFUSAL_UNAPPROVED,
                      "the proposal was a call through the gate, for its server to carry out");
    case PROPOSAL_APPLIED:
        return refuse(outcome, REFUSAL_REUSED,
                      "the proposal has been applied, and lands only once");
    default:
        return 0;
    }
}

static int apply(const struct preview_landing *landing, struct preview_outcome *outcome)
{
    AUTO(repository_close) struct repository repository = REPOSITORY_CLOSED;
    AUTO(proposal_free) struct proposal first_look = { 0 }, proposal = { 0 };

    if (load(landing, &first_look, outcome) < 0)
        return REFUSED;
    memcpy(outcome->id, first_look.id, sizeof(outcome->id));
    changes_add_json(&outcome->changes, &first_look.changes);
    /* Its status counts only under the lock. */
    if (enter(&repository, first_look.repository, landing->store, outcome) < 0 ||
        load(landing, &proposal, outcome) < 0 || check_status(&proposal, outcome) < 0)
        return REFUSED;
    if (strcmp(repository.path, proposal.repository) != 0)
        return refuse(outcome, REFUSAL_STALE, "%s now leads somewhere else", proposal.repository);
    int r = proposals_load_contents(landing->store, &proposal);
    if (r < 0)
        return refuse_to_load(r, outcome);
    r = verify(&proposal.changes, &repository, outcome);
    return r < 0 || landing->dry_run
               ? r
               : journal_land(&repository, landing->store, &proposal, outcome);
}

void preview_apply(const struct preview_landing *landing, struct preview_outcome *outcome)
{
    preview_outcome_free(outcome);
    outcome->allowed = apply(landing, outcome) == 0;
}

void preview_recover(const char *path, int store, struct preview_outcome *outcome)
{
    AUTO(repository_close) struct repository repository = REPOSITORY_CLOSED;

    preview_outcome_free(outcome);
    outcome->allowed = enter(&repository, path, store, outcome) == 0;
}
