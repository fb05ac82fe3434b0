/* callgate preview: check a change before it lands, and land it. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>

#include "base/directory.h"
#include "base/file.h"
#include "base/log.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "preview/lines.h"
#include "preview/proposals.h"

static const char help[] =
    "Usage: callgate preview [OPTIONS] --repo DIR [PATCH]\n"
    "       callgate preview [OPTIONS] --apply ID\n"
    "       callgate preview [OPTIONS] --list\n"
    "       callgate preview [OPTIONS] --show ID\n"
    "       callgate preview [OPTIONS] --recover --repo DIR\n\n"
    "Tries a change on a throwaway view of a repository, runs the policy's checks on it, and "
    "prints\n"
    "whether it is allowed, diagnostics and a proposal's id, as JSON. PATCH, by default stdin, is "
    "a\n"
    "unified diff or a JSON list of operations. Exits with 0 if the change is allowed or has\n"
    "landed, 1 if it is refused, and 2 for bad usage or configuration.\n\n"
    "Options:\n"
    "  --repo DIR      the repository, unless the policy's entry names it\n"
    "  --policy FILE   the policy; without one, the default checks apply\n"
    "  --server NAME   the policy entry whose `preview` to use, if there are several\n"
    "  --state DIR     where proposals are kept (default: ~/.local/state/callgate)\n"
    "  --apply ID      land an approved proposal: once, whole, and only if its files are "
    "unchanged\n"
    "  --dry-run       with --apply, only say whether it would land\n"
    "  --list          list the proposals that are kept, oldest first\n"
    "  --show ID       print a proposal, with its diagnostics and what it changes\n"
    "  --recover       undo an apply that was cut short, and do nothing else\n"
    "  -h, --help      print this help\n";

enum {
    OPTION_REPO = OPTION_OWN,
    OPTION_DRY_RUN,
    OPTION_APPLY,
    OPTION_LIST,
    OPTION_SHOW,
    OPTION_RECOVER,
};

static const struct option rows[] = {
    { "policy", required_argument, NULL, OPTION_POLICY },
    { "server", required_argument, NULL, OPTION_SERVER },
    { "state", required_argument, NULL, OPTION_STATE },
    { "repo", required_argument, NULL, OPTION_REPO },
    { "dry-run", no_argument, NULL, OPTION_DRY_RUN },
    { "apply", required_argument, NULL, OPTION_APPLY },
    { "list", no_argument, NULL, OPTION_LIST },
    { "show", required_argument, NULL, OPTION_SHOW },
    { "recover", no_argument, NULL, OPTION_RECOVER },
    { "help", no_argument, NULL, OPTION_HELP },
    { 0 },
};

struct invocation {
    struct common_options common;
    int action; /* one of the last four options, or 0 */
    const char *id;
    const char *repository;
    const char *patch;
    bool dry_run;
};

static int print(const struct buf *out, int status)
{
    int r = out->failed ? -ENOMEM : file_write_all(STDOUT_FILENO, buf_text(out));

    return r < 0 ? log_error(EXIT_USAGE, "cannot write to stdout: %s", strerror(-r)) : status;
}

static int report(const struct preview_outcome *outcome)
{
    AUTO(buf_free) struct buf out = { 0 };

    preview_add_json(&out, outcome);
    buf_add_char(&out, '\n');
    /* For a person, who would otherwise have to read them through JSON's escapes. */
    if (isatty(STDERR_FILENO))
        file_write_all(STDERR_FILENO, buf_text(&outcome->diagnostics));
    return print(&out, outcome->allowed ? EXIT_SUCCESS : EXIT_REFUSED);
}

/* Previewing */

static bool is_same_directory(const char *a, const char *b)
{
    struct stat first, second;

    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

/* Never falls back to the defaults where the policy has checks, which would skip those. */
static const struct preview_rules *choose_rules(const struct policy *policy, const char *repository)
{
    const struct preview_rules *named = NULL, *general = NULL;
    size_t named_count = 0, general_count = 0, count = 0;

    for (size_t i = 0; i < policy_server_count(policy); i++) {
        const struct preview_rules *rules = policy_server_preview(policy_server_at(policy, i));
        count += rules->line != 0;
        if (rules->repository &&
            (!repository || is_same_directory(rules->repository, repository))) {
            named = rules;
            named_count++;
        } else if (rules->line && !rules->repository) {
            general = rules;
            general_count++;
        }
    }
    if (count == 0)
        log_error(0, "the policy has no entry with a 'preview'");
    else if (named_count + general_count == 0)
        log_error(0, "the policy has no 'preview' for the repository %s", repository);
    else if ((named_count ?: general_count) > 1)
        log_error(0, "several entries of the policy have a 'preview'; choose one with --server");
    else
        return named ?: general;
    return NULL;
}

/* The caller is whoever ran us, with the user id that we have. */
static void describe_caller(const struct policy *policy, struct buf *name, struct buf *roles)
{
    struct party party = { 0 };

    if (identity_read(getppid(), &party.caller) < 0)
        party.caller = (struct identity){ .pid = getpid() };
    party.caller.uid = geteuid();
    buf_printf(name, "uid:%u", party.caller.uid);
    if (policy)
        policy_add_roles_of(roles, policy, &party);
}

static int read_patch(const char *path, struct buf *patch)
{
    bool is_stdin = !path || strcmp(path, "-") == 0;

    /* One byte too many is enough for the preview to refuse it. */
    int r = is_stdin ? file_read_fd(STDIN_FILENO, PREVIEW_MAX_BYTES + 1, patch)
                     : file_read(path, PREVIEW_MAX_BYTES + 1, patch);
    return r < 0 && r != -EFBIG ? log_errno(r, "cannot read %s", is_stdin ? "stdin" : path) : 0;
}

static int check_repository(const char *path)
{
    AUTO(repository_close) struct repository repository = REPOSITORY_CLOSED;

    if (!path)
        return log_error(-EINVAL, "name the repository with --repo");
    int r = repository_open(&repository, path);
    return r < 0 ? log_errno(r, "cannot use %s as a repository", path) : 0;
}

static int propose(const struct invocation *invocation, int store)
{
    AUTO(preview_outcome_free) struct preview_outcome outcome = { 0 };
    AUTO(buf_free) struct buf patch = { 0 }, name = { 0 }, roles = { 0 };
    AUTO(policy_freep) struct policy *policy = NULL;
    const struct policy_options *options = &invocation->common.policy;
    const struct preview_rules *rules = &preview_default_rules;

    if ((options->path || options->server) &&
        (policy_load(options, &policy) < 0 ||
         !(rules = choose_rules(policy, invocation->repository))))
        return EXIT_USAGE;
    const char *repository = invocation->repository ?: rules->repository;
    if (check_repository(repository) < 0)
        return EXIT_USAGE;
    if (invocation->action == OPTION_RECOVER) {
        preview_recover(repository, store, &outcome);
        return report(&outcome);
    }
    if (read_patch(invocation->patch, &patch) < 0)
        return EXIT_USAGE;
    describe_caller(policy, &name, &roles);
    preview_propose(&(struct preview_request){ .rules = rules,
                                               .repository = repository,
                                               .caller = { buf_string(&name), buf_text(&roles) },
                                               .proposal = buf_text(&patch),
                                               .store = store,
                                               .state = invocation->common.state_path },
                    &outcome);
    return report(&outcome);
}

static int apply(const struct invocation *invocation, int store)
{
    AUTO(preview_outcome_free) struct preview_outcome outcome = { 0 };

    preview_apply(&(struct preview_landing){ .store = store,
                                             .id = invocation->id,
                                             .repository = invocation->repository,
                                             .dry_run = invocation->dry_run },
                  &outcome);
    return report(&outcome);
}

/* Reviewing */

static void add_summary(struct buf *out, const struct proposal *proposal)
{
    AUTO(buf_free) struct buf line = { 0 };

    buf_printf(&line, "%s  %s  %-8s  %s  %s%s%s", proposal->id, proposal->time,
               proposal_status_name(proposal->status), proposal->caller, proposal->repository,
               *proposal->rule ? "  " : "", proposal->rule);
    buf_add_printable(out, buf_text(&line));
    buf_add_char(out, '\n');
}

static int list(const struct invocation *invocation, int store)
{
    AUTO(buf_free) struct buf ids = { 0 }, out = { 0 };
    const char *wanted = invocation->repository;

    int r = proposals_list(store, &ids);
    if (r < 0)
        return log_error(EXIT_USAGE, "cannot list the proposals: %s", strerror(-r));
    DIRECTORY_EACH(id, &ids) {
        AUTO(proposal_free) struct proposal proposal = { 0 };
        r = proposals_load(store, id, &proposal);
        if (r < 0)
            log_warning("cannot read the proposal %s: %s", id, strerror(-r));
        else if (!wanted || is_same_directory(wanted, proposal.repository))
            add_summary(&out, &proposal);
    }
    return print(&out, EXIT_SUCCESS);
}

static const char *verb_of(const struct change *change)
{
    return !change_alters(change)                ? "same    "
           : change->before.kind == ENTRY_ABSENT ? "add     "
           : change->after.kind == ENTRY_ABSENT  ? "delete  "
                                                 : "change  ";
}

static int show(const char *id, int store)
{
    AUTO(proposal_free) struct proposal proposal = { 0 };
    AUTO(buf_free) struct buf out = { 0 };

    int r = proposals_load(store, id, &proposal);
    if (r == -ENOENT)
        return log_error(EXIT_REFUSED, "no proposal has the id %s", id);
    if (r < 0)
        return log_error(EXIT_REFUSED, "cannot read the proposal %s: %s", id, strerror(-r));
    add_summary(&out, &proposal);
    lines_add_printable(&out, "", text_of(proposal.diagnostics));
    for (size_t i = 0; i < proposal.changes.count; i++) {
        const struct change *change = proposal.changes.items[i];
        lines_add_printable(&out, verb_of(change), text_of(change->path));
        if (change->before.kind == change->after.kind && change->before.mode != change->after.mode)
            buf_printf(&out, "        mode %03o to %03o\n", change->before.mode,
                       change->after.mode);
    }
    lines_add_printable(&out, "", text_of(proposal.difference));
    return print(&out, EXIT_SUCCESS);
}

static int take_option(struct invocation *invocation, int option)
{
    if (option == OPTION_REPO) {
        invocation->repository = optarg;
    } else if (option == OPTION_DRY_RUN) {
        invocation->dry_run = true;
    } else if (option < OPTION_APPLY) {
        return -EINVAL;
    } else if (invocation->action) {
        return log_error(-EINVAL, "give one of --apply, --list, --show and --recover");
    } else {
        invocation->action = option;
        invocation->id = optarg;
    }
    return 0;
}

static int open_store(struct invocation *invocation, struct buf *usual_state)
{
    AUTO(buf_free) struct buf path = { 0 };
    const char **state = &invocation->common.state_path;

    /* A gate keeps proposals as its server's user, and root may look at those. */
    if (*state && (invocation->action == OPTION_LIST || invocation->action == OPTION_SHOW)) {
        buf_printf(&path, "%s/proposals", *state);
        int store = directory_open(AT_FDCWD, buf_string(&path));
        return store < 0 ? log_errno(store, "cannot open %s/proposals", *state) : store;
    }
    *state = *state ?: file_usual_state(usual_state);
    return *state ? preview_open_store(*state)
                  : log_error(-ENOENT, "HOME is not set, so give --state");
}

int command_preview(int argc, char **argv)
{
    AUTO(buf_free) struct buf usual_state = { 0 };
    struct invocation invocation = { .common.policy.default_mode = MODE_ENFORCE };

    for (int option;
         (option = options_next(&invocation.common, argc, argv, rows)) != OPTIONS_END;) {
        if (option == OPTION_HELP) {
            fputs(help, stdout);
            return EXIT_SUCCESS;
        }
        if (take_option(&invocation, option) < 0)
            return EXIT_USAGE;
    }
    if (!invocation.action && optind < argc)
        invocation.patch = argv[optind++];
    if (optind < argc)
        return log_error(EXIT_USAGE, "unexpected operand '%s'", argv[optind]);
    if (invocation.dry_run && invocation.action != OPTION_APPLY)
        return log_error(EXIT_USAGE, "--dry-run is for --apply; a preview changes nothing");

    signal(SIGCHLD, SIG_DFL);
    AUTO(closep) int store = open_store(&invocation, &usual_state);
    if (store < 0)
        return EXIT_USAGE;
    switch (invocation.action) {
    case OPTION_APPLY:
        return apply(&invocation, store);
    case OPTION_LIST:
        return list(&invocation, store);
    case OPTION_SHOW:
        return show(invocation.id, store);
    default:
        return propose(&invocation, store);
    }
}
