/* callgate pin: shows how tool definitions have drifted, and accepts, revokes or exports them. */
#include <errno.h>

#include "base/file.h"
#include "base/log.h"
#include "cli/commands.h"
#include "cli/control.h"
#include "cli/offline.h"
#include "cli/options.h"
#include "cli/pin_store.h"
#include "cli/pin_text.h"
#include "policy/tools_file.h"

static const char help[] =
    "Usage: callgate pin [OPTIONS] [TOOL|HASH]...           show what has drifted\n"
    "       callgate pin [OPTIONS] --accept [TOOL|HASH]...  accept it; by default all of it\n"
    "       callgate pin [OPTIONS] --revoke HASH...         withdraw accepted versions\n"
    "       callgate pin [OPTIONS] --export DIR/|FILE|-     write what is accepted, for "
    "`contracts:`\n\n"
    "Without state or privileges, as in CI:\n"
    "       callgate pin --policy FILE [--server NAME] --tools NEW\n"
    "       callgate pin --tools OLD --tools NEW\n"
    "       callgate pin --tools NEW --export FILE|-\n\n"
    "Options:\n"
    "  --state DIR      the gates' state directory (default: " DEFAULT_STATE_PATH ")\n"
    "  --server NAME    only this policy entry\n"
    "  --workload NAME  only this workload\n"
    "  --policy FILE    compare with its `contracts`, and not with those that a gate last used\n"
    "  --tools FILE     take the new definitions from FILE, and not from what gates have seen\n"
    "  --list           also list every accepted version, with its hash\n"
    "  -h, --help       print this help\n\n"
    "A HASH is 'sha256:' and at least twelve digits. Running gates take up changes at once.\n\n"
    "Exit status: 0 done, or no drift; 1 there is drift; 2 bad usage, or a failure.\n";

enum {
    OPTION_WORKLOAD = OPTION_OWN,
    OPTION_ACCEPT,
    OPTION_REVOKE,
    OPTION_EXPORT,
    OPTION_LIST
};

static const struct option rows[] = {
    { "state", required_argument, NULL, OPTION_STATE },
    { "server", required_argument, NULL, OPTION_SERVER },
    { "policy", required_argument, NULL, OPTION_POLICY },
    { "tools", required_argument, NULL, OPTION_TOOLS },
    { "workload", required_argument, NULL, OPTION_WORKLOAD },
    { "accept", no_argument, NULL, OPTION_ACCEPT },
    { "revoke", no_argument, NULL, OPTION_REVOKE },
    { "export", required_argument, NULL, OPTION_EXPORT },
    { "list", no_argument, NULL, OPTION_LIST },
    { "help", no_argument, NULL, OPTION_HELP },
    { 0 },
};

struct request {
    struct common_options options;
    const char *workload, *export_path;
    bool accepts, revokes, lists;
    char **operands;
    size_t operand_count;
    bool *matched; /* for each operand */

    struct policy *policy;
    struct versions offered; /* by --tools */
    struct pin_store store;
    struct buf output;
    size_t found; /* definitions that drifted, or were accepted or revoked */
};

static void request_free(struct request *request)
{
    free(request->matched);
    policy_free(request->policy);
    versions_free(&request->offered);
    pin_store_close(&request->store);
    buf_free(&request->output);
}

static bool is_hash(const char *operand)
{
    return text_starts_with(text_of(operand), TEXT("sha256:")) &&
           strlen(operand) >= PIN_SHORT_HASH_LEN;
}

static bool is_named(struct request *request, const struct contract *contract, bool by_hash_only)
{
    bool named = request->operand_count == 0 && !by_hash_only;

    for (size_t i = 0; i < request->operand_count; i++) {
        const char *operand = request->operands[i];
        /* A tool could be named like another's hash, so as to be accepted along with it. */
        if (is_hash(operand) ? text_starts_with(text_of(contract->hash.text), text_of(operand))
                             : !by_hash_only && text_is(contract->name, operand))
            named = request->matched[i] = true;
    }
    return named;
}

static int check_operands_matched(const struct request *request)
{
    for (size_t i = 0; i < request->operand_count; i++)
        if (!request->matched[i])
            return log_error(-ENOENT, "no definition here is named '%s'; see 'callgate pin --list'",
                             request->operands[i]);
    return 0;
}

static const struct versions *news_of(const struct request *request, const struct pin *pin)
{
    return request->options.policy.tools_path_count ? &request->offered : &pin->seen.later;
}

static void add_change(struct request *request, const struct pin *pin,
                       const struct contract *contract, const char *label)
{
    struct contract *accepted[PIN_MAX_ACCEPTED];
    size_t count = pin_accepted_versions(pin, pin_contracts(pin), contract->name, accepted);

    if (!label)
        label = count ? "changed" : "added";
    pin_text_add_change(&request->output, label, count ? accepted[0] : NULL, contract);
    request->found++;
}

static void add_title(struct request *request, const struct pin *pin)
{
    const char *origin = pin->seen.has_contracts ? "pinned by contracts"
                         : pin->seen.complete    ? "pinned by its baseline"
                         : pin->choices.exist    ? "pinned by the operator"
                                                 : "no whole listing yet, so new tools still pass";

    buf_printf(&request->output, "%s (%s): %s\n", buf_string(&pin->entry),
               buf_string(&pin->workload), origin);
}

static void add_accepted_list(struct request *request, const struct pin *pin)
{
    VERSIONS_EACH(contract, pin_origin(pin))
        if (is_named(request, contract, false) && request->lists)
            pin_text_add_heading(&request->output,
                                 pin_revokes(pin, contract) ? "revoked" : "accepted", contract);
    VERSIONS_EACH(contract, &pin->choices.accepted)
        if (is_named(request, contract, false) && request->lists &&
            !versions_have(pin_origin(pin), contract))
            pin_text_add_heading(&request->output, "accepted", contract);
}

static void show(struct request *request, const struct pin *pin)
{
    bool from_file = request->options.policy.tools_path_count > 0;

    add_accepted_list(request, pin);
    VERSIONS_EACH(contract, news_of(request, pin)) {
        if (!is_named(request, contract, false) || pin_accepts(pin, pin_contracts(pin), contract))
            continue;
        /* A revoked version that a gate once saw has been dealt with. */
        if (!pin_revokes(pin, contract))
            add_change(request, pin, contract, NULL);
        else if (from_file)
            add_change(request, pin, contract, "revoked");
        else if (request->lists && !versions_have(pin_origin(pin), contract))
            pin_text_add_heading(&request->output, "revoked", contract);
    }
    VERSIONS_EACH(contract, pin_origin(pin))
        if (from_file && !versions_of(&request->offered, contract->name))
            pin_text_add_heading(&request->output, "removed", contract);
}

/* Only its hash brings back a version that was revoked. */
static int accept_from(struct request *request, struct pin *pin, const struct versions *versions)
{
    VERSIONS_EACH(contract, versions) {
        if (!is_named(request, contract, pin_revokes(pin, contract)) ||
            pin_accepts(pin, pin_contracts(pin), contract))
            continue;
        add_change(request, pin, contract, "accepted");
        if (pin_accept(&pin->choices, contract) < 0)
            return log_error(-E2BIG, "no room for another version of '%.*s'; revoke an old one",
                             TEXT_ARGS(contract->name));
    }
    return 0;
}

static int revoke_named(struct request *request, struct pin *pin)
{
    const struct versions *sources[] = { pin_origin(pin), &pin->choices.accepted,
                                         news_of(request, pin) };
    AUTO(versions_free) struct versions named = { 0 };
    int r = 0;

    for (size_t i = 0; i < ARRAY_SIZE(sources); i++)
        VERSIONS_EACH(contract, sources[i])
            if (r == 0 && is_named(request, contract, true) && !pin_revokes(pin, contract))
                r = versions_add(&named, contract);
    VERSIONS_EACH(contract, &named) {
        pin_text_add_heading(&request->output, "revoked", contract);
        request->found++;
        r = r < 0 ? r : pin_revoke(&pin->choices, contract);
    }
    return r < 0 ? log_errno(r, "cannot revoke") : 0;
}

/* Leaves `exist` saying whether the choices are to be written. */
static int choose(struct request *request, struct pin *pin)
{
    size_t before = request->found;
    bool closes_baseline = request->accepts && request->operand_count == 0 && !pin->choices.exist &&
                           !pin->seen.complete && !pin->seen.has_contracts;

    int r = request->revokes ? revoke_named(request, pin)
                             : accept_from(request, pin, news_of(request, pin));
    if (r == 0 && request->accepts)
        r = accept_from(request, pin, pin_origin(pin));
    if (closes_baseline)
        buf_add_string(&request->output, "  closed the baseline: any other tool is now drift\n");
    pin->choices.exist = closes_baseline || request->found > before;
    return r;
}

static int use_contracts(struct pin *pin, const struct versions *contracts)
{
    versions_free(&pin->seen.contracts);
    pin->seen.has_contracts = contracts != NULL;
    int r = contracts ? versions_add_all(&pin->seen.contracts, contracts) : 0;
    return r < 0 ? log_errno(r, "cannot read the contracts") : 0;
}

static int visit(struct request *request, struct pin *pin)
{
    for (size_t i = 0; request->policy && i < policy_server_count(request->policy); i++) {
        const struct policy_server *server = policy_server_at(request->policy, i);
        if (text_is(buf_text(&pin->entry), policy_server_name(server)) &&
            use_contracts(pin, policy_server_contracts(server)) < 0)
            return -ENOMEM;
    }
    add_title(request, pin);
    if (request->accepts || request->revokes)
        return choose(request, pin);
    show(request, pin);
    return 0;
}

static int flush(struct request *request)
{
    int r = request->output.failed ? -ENOMEM
                                   : file_write_all(STDOUT_FILENO, buf_text(&request->output));

    buf_clear(&request->output);
    return r < 0 ? log_errno(r, "cannot write") : 0;
}

static int conclude_showing(struct request *request)
{
    if (request->found)
        buf_printf(&request->output, "%zu definition%s not accepted\n", request->found,
                   request->found == 1 ? " is" : "s are");
    else if (!request->store.incomplete)
        buf_add_string(&request->output, "no drift\n");
    if (flush(request) < 0 || request->store.incomplete)
        return EXIT_USAGE;
    return request->found ? EXIT_REFUSED : EXIT_SUCCESS;
}

static int save_choices(struct request *request)
{
    const struct pin_store *store = &request->store;

    for (size_t i = 0; i < store->count; i++)
        if (store->pins[i]->choices.exist && pin_store_save_choices(store, store->pins[i]) < 0)
            return -EIO;
    if (request->found == 0)
        buf_printf(&request->output, "nothing to %s\n", request->accepts ? "accept" : "revoke");
    /* Also with nothing new, so that trying again reaches a gate that missed it. */
    int gates = control_reload_all(store->state_path);
    if (gates >= 0)
        buf_printf(&request->output, "told %d running gate%s\n", gates, gates == 1 ? "" : "s");
    int r = flush(request);
    return gates < 0 ? log_error(gates, "the pins are saved, but not every gate has them in force")
                     : r;
}

static int use_state(struct request *request)
{
    const struct policy_options *options = &request->options.policy;
    struct pin_store *store = &request->store;
    bool changes = request->accepts || request->revokes;
    bool creates =
        request->accepts && options->tools_path_count && options->server && request->workload;

    store->state_path =
        request->options.state_path ? request->options.state_path : DEFAULT_STATE_PATH;
    if (pin_store_open(store, options->server, request->workload, creates) < 0)
        return EXIT_USAGE;
    if (store->count == 0 &&
        (options->server || request->workload || request->export_path || options->tools_path_count))
        return log_error(EXIT_USAGE, "%s has no such pins; 'callgate pin' lists those that it has",
                         store->state_path);
    if (store->count > 1 && options->tools_path_count && !options->server && !request->workload)
        return log_error(EXIT_USAGE,
                         "say whose definitions those are, with --server or --workload");
    for (size_t i = 0; i < store->count; i++)
        if (visit(request, store->pins[i]) < 0)
            return EXIT_USAGE;
    if (check_operands_matched(request) < 0)
        return EXIT_USAGE;
    if (!changes && !request->export_path)
        return conclude_showing(request);
    if ((changes && save_choices(request) < 0) || store->incomplete ||
        (request->export_path && pin_store_export(store, request->export_path) < 0))
        return EXIT_USAGE;
    return EXIT_SUCCESS;
}

static int read_tools(const char *path, struct versions *versions)
{
    AUTO(buf_free) struct buf content = { 0 };

    int r = file_read(path, CONTRACT_SET_MAX_BYTES, &content);
    return r < 0 ? log_errno(r, "cannot read the tools file %s", path)
                 : tools_file_add_versions(path, buf_text(&content), versions);
}

static int read_accepted_offline(const struct request *request, struct pin *pin)
{
    const struct policy_options *options = &request->options.policy;

    pin->seen.has_contracts = true;
    if (!request->policy && options->tools_path_count != 2)
        return log_error(-EINVAL,
                         "compare with --policy, with --state, or as --tools OLD --tools NEW");
    if (!request->policy)
        return read_tools(options->tools_paths[0], &pin->seen.contracts);
    const struct policy_server *server = offline_choose_entry(request->policy, options->path);
    if (!server)
        return -EINVAL;
    if (!options->server && policy_server_count(request->policy) > 1)
        return log_error(-EINVAL, "%s has several entries; choose one with --server",
                         options->path);
    if (!policy_server_contracts(server))
        return log_error(-EINVAL, "'%s' has no `contracts` to compare with",
                         policy_server_name(server));
    return use_contracts(pin, policy_server_contracts(server));
}

static int use_files(struct request *request)
{
    AUTO(pin_free) struct pin pin = { 0 };

    if (request->export_path && request->policy)
        return log_error(EXIT_USAGE,
                         "--export with --tools writes those files alone; drop --policy");
    if (request->export_path)
        return pin_export(request->export_path, &request->offered) < 0 ? EXIT_USAGE : EXIT_SUCCESS;
    if (read_accepted_offline(request, &pin) < 0)
        return EXIT_USAGE;
    show(request, &pin);
    return check_operands_matched(request) < 0 ? EXIT_USAGE : conclude_showing(request);
}

static bool is_offline(const struct request *request)
{
    return request->options.policy.tools_path_count && !request->options.state_path &&
           !request->workload && !request->accepts && !request->revokes;
}

static int read_inputs(struct request *request)
{
    const struct policy_options *options = &request->options.policy;
    const struct policy_options policy_only = { .path = options->path, .server = options->server };
    bool first_is_old = is_offline(request) && !options->path && !request->export_path;

    for (size_t i = first_is_old; i < options->tools_path_count; i++)
        if (read_tools(options->tools_paths[i], &request->offered) < 0)
            return -EINVAL;
    return options->path ? policy_load(&policy_only, &request->policy) : 0;
}

static int check_usage(const struct request *request)
{
    if (request->accepts && request->revokes)
        return log_error(-EINVAL, "give --accept or --revoke, not both");
    if (request->revokes && request->operand_count == 0)
        return log_error(-EINVAL, "--revoke needs a hash; 'callgate pin --list' shows them");
    for (size_t i = 0; request->revokes && i < request->operand_count; i++)
        if (!is_hash(request->operands[i]))
            return log_error(
                -EINVAL,
                "--revoke takes a version's hash, not '%s'; 'callgate pin --list' shows them",
                request->operands[i]);
    if (!request->export_path)
        return 0;
    if (!*request->export_path)
        return log_error(-EINVAL, "--export needs a value");
    if (request->accepts || request->revokes)
        return strcmp(request->export_path, "-") == 0
                   ? log_error(-EINVAL, "stdout is for the changes; export to a file")
                   : 0;
    return request->operand_count
               ? log_error(-EINVAL, "--export writes every tool, so it takes no names")
               : 0;
}

int command_pin(int argc, char **argv)
{
    AUTO(request_free) struct request request = { .store.directory = -1 };

    for (int option; (option = options_next(&request.options, argc, argv, rows)) != OPTIONS_END;) {
        if (option == OPTION_HELP) {
            fputs(help, stdout);
            return EXIT_SUCCESS;
        }
        if (option == OPTIONS_BAD)
            return EXIT_USAGE;
        if (option == OPTION_WORKLOAD)
            request.workload = optarg;
        if (option == OPTION_EXPORT)
            request.export_path = optarg;
        request.accepts |= option == OPTION_ACCEPT;
        request.revokes |= option == OPTION_REVOKE;
        request.lists |= option == OPTION_LIST;
    }
    request.operands = argv + optind;
    request.operand_count = argc - optind;
    request.matched = calloc(argc, sizeof(*request.matched));
    if (!request.matched)
        return log_error(EXIT_USAGE, "out of memory");
    if (check_usage(&request) < 0 || read_inputs(&request) < 0)
        return EXIT_USAGE;
    return is_offline(&request) ? use_files(&request) : use_state(&request);
}
