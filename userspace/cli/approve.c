/* callgate approve: lists the calls that await an operator, and decides on one. */
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/timespec.h"
#include "cli/commands.h"
#include "cli/control.h"
#include "policy/approvals.h"
#include "policy/grants.h"

#define DEFAULT_GRANT_NS (3600 * NS_PER_S)
#define MAX_KEY_BYTES (16 * KIB)

// clang-format off
static const char help[] =
    "Usage: callgate approve [OPTIONS] [ID]\n\n"
    "Without ID, lists the calls that await approval in the running gates. With one, shows that\n"
    "call and releases it: the identical call then passes once. On a terminal it asks first.\n\n"
    "Options:\n"
    "  --state DIR     the gates' state directory (default: " DEFAULT_STATE_PATH ")\n"
    "  --show          only show the call\n"
    "  --deny          deny the call instead\n"
    "  --sign KEY.pem  instead print a grant for the policy's `grants`, signed with this\n"
    "                  Ed25519 private key\n"
    "  --for DURATION  how long the grant lasts (default: 1h)\n"
    "  -y, --yes       do not ask, even if the arguments are too long to show whole\n"
    "  -h, --help      print this help\n\n"
    "Exit status: 0 if it was done; 1 if no gate has the call, or it was not confirmed; 2 for bad\n"
    "usage, or if the gates cannot be reached.\n";
// clang-format on

enum {
    OPTION_STATE = 0x100,
    OPTION_SHOW,
    OPTION_DENY,
    OPTION_SIGN,
    OPTION_FOR
};

static const struct option rows[] = {
    { "state", required_argument, NULL, OPTION_STATE },
    { "show", no_argument, NULL, OPTION_SHOW },
    { "deny", no_argument, NULL, OPTION_DENY },
    { "sign", required_argument, NULL, OPTION_SIGN },
    { "for", required_argument, NULL, OPTION_FOR },
    { "yes", no_argument, NULL, 'y' },
    { "help", no_argument, NULL, 'h' },
    { 0 },
};

struct approver {
    const char *state_path, *id, *key_path;
    uint64_t grant_ns;
    bool show_only, deny, yes, help;

    /* Of the request under way. */
    void (*take_call)(struct approver *approver, const struct json_node *call);
    int call_count;
    uint64_t unlisted;

    /* Of the call that was shown. */
    struct buf digest;
    uint64_t omitted_bytes;
};

static void approver_free(struct approver *approver)
{
    buf_free(&approver->digest);
}

/* Asking the gates */

static void take_reply(void *context, pid_t gate, struct text reply)
{
    AUTO(json_doc_free) struct json_doc doc = { 0 };
    struct approver *approver = context;
    struct json_failure failure;
    const struct json_node *root = json_scan(&doc, reply, JSON_DEFAULT_DEPTH, &failure);
    const struct json_node *calls = json_member(root, "calls");
    uint64_t more = 0;

    if (!json_is(calls, JSON_KIND_ARRAY)) {
        log_warning("the gate with process id %d says: %.*s", gate,
                    TEXT_ARGS(text_clip(reply, 200)));
        return;
    }
    json_read_count(json_member(root, "more"), &more);
    approver->unlisted += more;
    JSON_EACH_ELEMENT(call, calls) {
        if (approver->take_call)
            approver->take_call(approver, call);
        approver->call_count++;
    }
}

/* Returns an exit status. One gate that is stuck does not stand in the way of another's call. */
static int ask_gates(struct approver *approver, const char *verb,
                     void (*take_call)(struct approver *, const struct json_node *))
{
    char request[64];

    snprintf(request, sizeof(request), "approvals %s%s%s", verb, approver->id ? " " : "",
             approver->id ? approver->id : "");
    approver->take_call = take_call;
    approver->call_count = 0;
    int gates = control_ask_all(approver->state_path, text_of(request), take_reply, approver);
    if (approver->id && approver->call_count)
        return EXIT_SUCCESS;
    if (gates < 0)
        return EXIT_USAGE;
    if (gates == 0)
        return log_error(EXIT_USAGE, "no gate is running with --state %s", approver->state_path);
    if (approver->id)
        return log_error(EXIT_REFUSED, "no gate has a call %s; it may have expired or passed",
                         approver->id);
    return EXIT_SUCCESS;
}

/* Showing */

static void add_value(struct buf *out, const struct json_node *value, const char *otherwise)
{
    AUTO(buf_free) struct buf scratch = { 0 };
    struct text text = json_is(value, JSON_KIND_STRING)   ? json_decode(value, &scratch)
                       : json_is(value, JSON_KIND_NUMBER) ? json_source(value)
                                                          : TEXT("");

    buf_add_printable(out, text.len ? text : text_of(otherwise));
}

static void add_target(struct buf *out, const struct json_node *call)
{
    const struct json_node *prompt = json_member(call, "prompt");

    buf_add_string(out, prompt ? "prompt " : "");
    add_value(out, prompt ? prompt : json_member(call, "tool"), "(a resource)");
}

static void add_caller(struct buf *out, const struct json_node *caller)
{
    add_value(out, json_member(caller, "script") ?: json_member(caller, "name"), "unknown");
    if (json_is(json_member(caller, "verified"), JSON_KIND_FALSE))
        buf_add_string(out, " (unverified)");
    if (json_member(caller, "uid")) {
        buf_add_string(out, ", uid ");
        add_value(out, json_member(caller, "uid"), "");
    }
}

/* Starts the next column at `position`, or after two spaces if this one has run over. */
static void move_to(struct buf *line, size_t position)
{
    buf_printf(line, "%*s", (int)(line->len + 2 < position ? position - line->len : 2), "");
}

static void list_call(struct approver *approver, const struct json_node *call)
{
    AUTO(buf_free) struct buf line = { 0 };

    if (approver->call_count == 0)
        puts("ID                STATE     AGE     SERVER          TOOL                    CALLER");
    add_value(&line, json_member(call, "id"), "");
    move_to(&line, 18);
    add_value(&line, json_member(call, "state"), "");
    move_to(&line, 28);
    add_value(&line, json_member(call, "age_s"), "");
    buf_add_char(&line, 's');
    move_to(&line, 36);
    add_value(&line, json_member(call, "server"), "");
    move_to(&line, 52);
    add_target(&line, call);
    move_to(&line, 76);
    add_caller(&line, json_member(call, "caller"));
    puts(buf_string(&line));
}

static void add_row(struct buf *out, const struct json_node *call, const char *name)
{
    buf_printf(out, "\n%-11s", name);
    add_value(out, json_member(call, name), "unknown");
}

static void show_call(struct approver *approver, const struct json_node *call)
{
    AUTO(buf_free) struct buf out = { 0 };

    if (approver->call_count)
        return;
    add_value(&approver->digest, json_member(call, "digest"), "");
    json_read_count(json_member(call, "omitted"), &approver->omitted_bytes);
    buf_printf(&out, "%-11s%s", "call", approver->id);
    add_row(&out, call, "state");
    add_row(&out, call, "server");
    add_row(&out, call, "workload");
    buf_printf(&out, "\n%-11s", "caller");
    add_caller(&out, json_member(call, "caller"));
    buf_printf(&out, "\n%-11s", "tool");
    add_target(&out, call);
    add_row(&out, call, "arguments");
    if (json_is(json_member(call, "masked"), JSON_KIND_TRUE))
        buf_add_string(&out, "\nWhat looks like a secret is masked here; the server will get it.");
    if (approver->omitted_bytes)
        buf_printf(&out, "\nThe arguments are truncated: %" PRIu64 " more bytes are not shown.",
                   approver->omitted_bytes);
    if (out.failed)
        buf_clear(&approver->digest);
    /* A grant has stdout to itself, so that it can be redirected. */
    fprintf(approver->key_path ? stderr : stdout, "%s\n", buf_string(&out));
    fflush(stdout);
}

/* Deciding */

static bool is_confirmed(const struct approver *approver)
{
    char answer[16];

    if (approver->yes)
        return true;
    if (!isatty(STDIN_FILENO))
        return approver->omitted_bytes == 0 ||
               log_error(false, "the call could not be shown whole; --yes approves it anyway");
    fprintf(stderr, "Approve this call%s? [y/N] ",
            approver->omitted_bytes ? ", with the part that is not shown" : "");
    if (fgets(answer, sizeof(answer), stdin) &&
        (strcasecmp(answer, "y\n") == 0 || strcasecmp(answer, "yes\n") == 0))
        return true;
    return log_error(false, "not approved");
}

static int make_grant(const struct approver *approver, struct buf *grant)
{
    AUTO(buf_free) struct buf pem = { 0 };
    uint64_t until_s = (unix_ns() + approver->grant_ns + NS_PER_S - 1) / NS_PER_S;

    int r = file_read(approver->key_path, MAX_KEY_BYTES, &pem);
    if (r < 0)
        return log_errno(r, "cannot read %s", approver->key_path);
    r = grant_sign(buf_text(&pem), buf_text(&approver->digest), until_s, grant);
    if (pem.len)
        explicit_bzero(pem.ptr, pem.len);
    if (r == -EKEYREJECTED)
        return log_error(r,
                         "%s is not an unencrypted Ed25519 private key; make one with 'openssl "
                         "genpkey -algorithm ed25519'",
                         approver->key_path);
    return r < 0 ? log_errno(r, "cannot sign") : 0;
}

/* No grant is printed unless the gate has recorded that it was signed. */
static int sign(struct approver *approver)
{
    AUTO(buf_free) struct buf grant = { 0 };

    if (make_grant(approver, &grant) < 0)
        return EXIT_USAGE;
    int status = ask_gates(approver, "signed", NULL);
    if (status == EXIT_SUCCESS)
        puts(buf_string(&grant));
    return status;
}

static int decide(struct approver *approver)
{
    int status = ask_gates(approver, "show", show_call);

    if (status != EXIT_SUCCESS || approver->show_only)
        return status;
    if (approver->digest.len == 0)
        return log_error(EXIT_USAGE, "the call could not be shown");
    if (!approver->deny && !is_confirmed(approver))
        return EXIT_REFUSED;
    if (approver->key_path)
        return sign(approver);
    status = ask_gates(approver, approver->deny ? "deny" : "release", NULL);
    if (status == EXIT_SUCCESS)
        puts(approver->deny            ? "Denied."
             : approver->omitted_bytes ? "Released, with the part that was not shown."
                                       : "Released: the identical call will pass once.");
    return status;
}

static int list(struct approver *approver)
{
    int status = ask_gates(approver, "list", list_call);

    if (approver->unlisted)
        log_info("%" PRIu64 " more are not listed", approver->unlisted);
    else if (status == EXIT_SUCCESS && approver->call_count == 0)
        log_info("no call awaits approval");
    return status;
}

/* Options */

static int take_option(struct approver *approver, int option, const char *written)
{
    switch (option) {
    case OPTION_STATE:
        approver->state_path = optarg;
        return 0;
    case OPTION_SHOW:
        approver->show_only = true;
        return 0;
    case OPTION_DENY:
        approver->deny = true;
        return 0;
    case OPTION_SIGN:
        approver->key_path = optarg;
        return 0;
    case OPTION_FOR:
        if (parse_duration(optarg, &approver->grant_ns))
            return 0;
        return log_error(-EINVAL, "--for %s: not a duration such as 30m or 2h", optarg);
    case 'y':
        approver->yes = true;
        return 0;
    case 'h':
        approver->help = true;
        return 0;
    case ':':
        return log_error(-EINVAL, "%s needs a value", written);
    default:
        return log_error(-EINVAL, "unknown option %s; see 'callgate approve --help'", written);
    }
}

static int check_usage(const struct approver *approver, int operand_count)
{
    const char *id = approver->id;
    int actions = approver->show_only + approver->deny + (approver->key_path != NULL);

    if (operand_count > 1)
        return log_error(-EINVAL, "approve takes one id at a time");
    if (actions > 1)
        return log_error(-EINVAL, "give only one of --show, --deny and --sign");
    if (actions && !id)
        return log_error(-EINVAL, "give the call's id; 'callgate approve' lists them");
    if (approver->grant_ns && !approver->key_path)
        return log_error(-EINVAL, "--for is a grant's lifetime, so it needs --sign");
    if (id && (strspn(id, "0123456789abcdef") != APPROVAL_ID_LEN || id[APPROVAL_ID_LEN]))
        return log_error(-EINVAL, "'%s' is not an id, which has %d hex digits", id,
                         APPROVAL_ID_LEN);
    return 0;
}

int command_approve(int argc, char **argv)
{
    AUTO(approver_free) struct approver approver = { .state_path = DEFAULT_STATE_PATH };

    for (int option; (option = getopt_long(argc, argv, ":yh", rows, NULL)) != -1;)
        if (take_option(&approver, option, argv[optind - 1]) < 0)
            return EXIT_USAGE;
    if (approver.help) {
        fputs(help, stdout);
        return EXIT_SUCCESS;
    }
    approver.id = argv[optind];
    if (check_usage(&approver, argc - optind) < 0)
        return EXIT_USAGE;
    if (!approver.grant_ns)
        approver.grant_ns = DEFAULT_GRANT_NS;

    int status = approver.id ? decide(&approver) : list(&approver);
    return fflush(stdout) == 0 ? status : log_error(EXIT_USAGE, "cannot write to stdout");
}
