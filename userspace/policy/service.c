#include "policy/service.h"

#include <errno.h>

#include "base/clock.h"
#include "detect/secrets.h"
#include "policy/disclose.h"
#include "policy/ledger.h"
#include "policy/roles.h"

#define DEFAULT_TIMEOUT_NS NS_PER_S
#define MAX_TIMEOUT_NS (2 * NS_PER_S) /* well within the time that the gate can hold a call */
#define MAX_URL 2048
#define MAX_REASON 300
#define SHORTEST_TELLING_VALUE 4

enum sharing {
    SHARING_NONE = 1,
    SHARING_MASKED,
    SHARING_FULL,
};

struct service {
    const char *url;
    uint64_t timeout_ns;
    struct setting on_failure; /* an enum permission */
    struct setting sharing;
};

/* Reading */

static int read_url(const struct field *field, void *service)
{
    const char *url = field->value->text, *host = strstr(url, "://");
    struct text text = text_of(url);

    if (!host ||
        !(text_starts_with(text, TEXT("http://")) || text_starts_with(text, TEXT("https://"))) ||
        strcspn(host + 3, "/?#") == 0 || strpbrk(url, " \t\r\n") || text.len > MAX_URL)
        return field_error(field, "'url' takes an http or https URL, such as "
                                  "http://127.0.0.1:8181/v1/data/mcp/allow");
    ((struct service *)service)->url = url;
    return 0;
}

static int read_timeout(const struct field *field, void *target)
{
    struct service *service = target;

    int r = field_read_duration(field, &service->timeout_ns);
    if (r == 0 && service->timeout_ns > MAX_TIMEOUT_NS)
        return field_error(field, "'timeout' is at most 2s, since the server is held meanwhile");
    return r;
}

static int read_on_failure(const struct field *field, void *service)
{
    static const char *const words[] = { "allow", "deny", NULL };
    return field_read_word(field, words, &((struct service *)service)->on_failure);
}

static int read_sharing(const struct field *field, void *service)
{
    static const char *const words[] = { "none", "masked", "full", NULL };
    return field_read_word(field, words, &((struct service *)service)->sharing);
}

int read_decision_service(const struct field *field, void *policy)
{
    static const struct key keys[] = { { "url", read_url },
                                       { "timeout", read_timeout },
                                       { "on_failure", read_on_failure },
                                       { "arguments", read_sharing },
                                       { 0 } };
    struct history_settings *settings = history_settings_of(policy);
    struct service *service = arena_alloc(field->arena, 1, sizeof(*service));
    if (!settings || !service)
        return field_error(field, "out of memory");

    *service = (struct service){ .timeout_ns = DEFAULT_TIMEOUT_NS, .sharing.value = SHARING_NONE };
    settings->service = service;
    int r = field_read_mapping(field, keys, service);
    if (r < 0)
        return r;
    if (!service->url)
        return field_error(field, "'decision_service' needs a 'url'");
    if (!service->on_failure.value)
        return field_error(field, "'decision_service' needs 'on_failure: deny' or 'on_failure: "
                                  "allow', for when it does not answer");
    return service->sharing.value == SHARING_MASKED ? secrets_prepare() : 0;
}

int ask_read(const struct field *field, void **ret)
{
    bool *wanted = *ret = arena_alloc(field->arena, 1, sizeof(*wanted));
    return wanted ? field_read_bool(field, wanted) : field_error(field, "out of memory");
}

int ask_verify(const struct guard *guard, struct policy *policy,
               UNUSED struct policy_server *server)
{
    if (!*(const bool *)guard->data || (policy->history && policy->history->service))
        return 0;
    return tree_error(guard->path, guard->line, "'ask' needs a 'decision_service' in the file");
}

/* Asking */

/* Nothing in it may vary, such as the time: the answer is found again by the question's bytes. */
static void write_question(struct buf *out, const struct service *service, const struct call *call)
{
    static const char *const methods[TARGET_KINDS] = { "tools/call", "resources/read",
                                                       "prompts/get" };

    buf_printf(out, "{\"input\":{\"method\":\"%s\",", methods[call->target.kind]);
    disclose_parties(out, call);
    buf_add_string(out, ",\"roles\":");
    roles_add_held(out, call);
    if (service->sharing.value != SHARING_NONE)
        buf_printf(out, ",\"%s\":", call->target.kind == TARGET_RESOURCE ? "uri" : "arguments");
    if (service->sharing.value == SHARING_MASKED)
        disclose_masked(out, disclosed_arguments(call));
    else if (service->sharing.value == SHARING_FULL)
        buf_add_text(out, json_source(disclosed_arguments(call)));
    buf_add_string(out, "}}");
}

/* `on_failure: allow` must not reward what a client can bring about: a question that upsets the
 * service, or one that we gave up ourselves for lack of room or time, which has no `cause`. */
static bool could_be_provoked(int error, struct text cause)
{
    return cause.len == 0 || error == -EMSGSIZE || error == -EBADMSG || error == -ENOMEM;
}

static void note_failure(const struct service *service, struct call *call, int error,
                         struct text cause)
{
    AUTO(buf_free) struct buf reason = { 0 };

    buf_add_string(&reason, "the decision service gave no decision: ");
    buf_add_text(&reason, cause.len ? text_clip(cause, MAX_REASON) : text_of(strerror(-error)));
    const struct objection objection = {
        .rule = "service.unavailable",
        .reason = buf_text(&reason),
        .mend = error == -EMSGSIZE ? TEXT("Send smaller arguments.")
                                   : TEXT("Try again later, and tell the user if this lasts."),
    };
    if (service->on_failure.value == PERMISSION_DENY || could_be_provoked(error, cause)) {
        call_refuse(call, &objection);
        return;
    }
    /* That a call went undecided matters more than an earlier remark. */
    if (call->finding.verdict == VERDICT_ALLOW)
        call->finding.objection.rule = NULL;
    call_remark(call, &objection);
}

static bool quotes_a_value(struct text words, const struct json_node *node)
{
    AUTO(buf_free) struct buf scratch = { 0 };
    bool quotes = false;

    if (json_is(node, JSON_KIND_OBJECT)) {
        JSON_EACH_MEMBER(key, node)
            quotes = quotes || quotes_a_value(words, key + 1);
    } else if (json_is(node, JSON_KIND_ARRAY)) {
        JSON_EACH_ELEMENT(element, node)
            quotes = quotes || quotes_a_value(words, element);
    } else if (json_is(node, JSON_KIND_STRING) || json_is(node, JSON_KIND_NUMBER)) {
        struct text value =
            json_is(node, JSON_KIND_STRING) ? json_decode(node, &scratch) : json_source(node);
        quotes = value.len >= SHORTEST_TELLING_VALUE &&
                 memmem(words.ptr, words.len, value.ptr, value.len);
    }
    return quotes;
}

/* A service that has seen the arguments may repeat parts of them, so its words are not recorded. */
static void refuse_as_denied(const struct service *service, struct call *call,
                             const struct json_node *result)
{
    AUTO(buf_free) struct buf scratch = { 0 }, reason = { 0 }, mend = { 0 };
    const struct json_node *given = json_member(result, "reason");
    struct text words = json_is(given, JSON_KIND_STRING) ? json_decode(given, &scratch) : TEXT("");

    words = text_clip(words, MAX_REASON);
    buf_printf(&reason, "the decision service %s", result ? "denies it" : "has no rule for it");
    if (words.len && service->sharing.value == SHARING_NONE)
        buf_printf(&reason, ": %.*s", TEXT_ARGS(words));
    else if (words.len && !quotes_a_value(words, disclosed_arguments(call)))
        buf_printf(&mend, "It says: \"%.*s\". ", TEXT_ARGS(words));
    buf_add_string(&mend, "Do without this call, or ask the operator to allow it.");
    call_refuse(call, &(struct objection){ .rule = "service.denied",
                                           .reason = buf_text(&reason),
                                           .mend = buf_text(&mend) });
}

static void take_answer(const struct service *service, struct call *call, struct text answer)
{
    AUTO(json_doc_free) struct json_doc doc = { 0 };
    struct json_failure failure;
    const struct json_node *root = json_scan(&doc, answer, JSON_DEFAULT_DEPTH, &failure);
    const struct json_node *result = json_member(root, "result");

    if (!json_is(root, JSON_KIND_OBJECT))
        note_failure(service, call, -EBADMSG, TEXT("its answer is not a JSON object"));
    else if (!json_is(result, JSON_KIND_TRUE) &&
             !json_is(json_member(result, "allow"), JSON_KIND_TRUE))
        refuse_as_denied(service, call, result);
}

void ask_check(const void *data, struct call *call)
{
    AUTO(buf_free) struct buf body = { 0 };

    if (!*(const bool *)data)
        return;
    const struct service *service = call->policy->history->service;
    write_question(&body, service, call);
    if (body.failed) {
        note_failure(service, call, -ENOMEM, TEXT(""));
        return;
    }
    const struct fact *fact =
        facts_ask(call->facts, (struct question){ FACT_SERVICE, buf_text(&body), service->url,
                                                  (unsigned)(service->timeout_ns / NS_PER_MS) });
    if (fact && fact->error)
        note_failure(service, call, fact->error, fact->answer);
    else if (fact)
        take_answer(service, call, fact->answer);
}
