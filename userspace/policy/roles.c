#include "policy/roles.h"

#include "base/glob.h"
#include "base/spelling.h"
#include "policy/grammar.h"
#include "policy/ledger.h"
#include "policy/preview_rules.h"
#include "policy/remote_holder.h"

/* Conditions that must all hold. */
struct role_holder {
    struct selector caller;
    const char *workload;
    struct remote_holder remote;
};

struct role {
    const char *name;
    struct role_holder *holders;
    size_t holder_count;
};

static int read_caller(const struct field *field, void *holder)
{
    return read_process_selector(field, &((struct role_holder *)holder)->caller);
}

static int read_workload(const struct field *field, void *holder)
{
    int r = field_expect(field, TREE_SCALAR);

    ((struct role_holder *)holder)->workload = field->value->text;
    return r < 0 ? r : field_check_glob(field, field->value->text);
}

static int read_remote(const struct field *field, void *holder)
{
    return remote_holder_read(field, &((struct role_holder *)holder)->remote);
}

static int read_holder(const struct field *field, void *target)
{
    static const struct key keys[] = {
        { "caller", read_caller }, { "workload", read_workload }, { "remote", read_remote }, { 0 }
    };
    const struct role_holder *holder = target;

    int r = field_read_mapping(field, keys, target);
    if (r == 0 && field->value->count == 0)
        return field_error(field, "'%s' needs a 'caller', a 'remote' or a 'workload'", field->name);
    if (r == 0 && holder->caller.line && holder->remote.line)
        return field_error(field, "this holder can never match: 'caller' is for stdio and 'remote' "
                                  "for HTTP; list them as two");
    return r;
}

int read_roles(const struct field *field, void *policy)
{
    struct history_settings *settings = history_settings_of(policy);

    int r = field_expect(field, TREE_MAPPING);
    if (r < 0)
        return r;
    struct role *roles = arena_alloc(field->arena, field->value->count, sizeof(*roles));
    if (!settings || !roles)
        return field_error(field, "out of memory");
    settings->roles = roles;
    for (const struct tree_item *item = field->value->items; item && r == 0; item = item->next) {
        struct field member = field_of_item(field, item);
        void *holders = NULL;
        r = field_read_items(&member, sizeof(struct role_holder), read_holder, &holders);
        roles[settings->role_count++] =
            (struct role){ member.name, holders, field_item_count(&member) };
    }
    return r;
}

int roles_read(const struct field *field, void **ret)
{
    struct string_list *names = *ret = arena_alloc(field->arena, 1, sizeof(*names));
    if (!names)
        return field_error(field, "out of memory");

    int r = field_read_strings(field, names);
    if (r == 0 && names->count == 0)
        return field_error(field, "'roles' is empty, so nobody could call; use 'deny'");
    return r;
}

static size_t role_count(const struct policy *policy)
{
    return policy->history ? policy->history->role_count : 0;
}

static const struct role *find_role(const struct policy *policy, const char *name)
{
    for (size_t i = 0; i < role_count(policy); i++)
        if (strcmp(policy->history->roles[i].name, name) == 0)
            return &policy->history->roles[i];
    return NULL;
}

int roles_verify_name(const struct policy *policy, const char *name, const char *path,
                      unsigned line)
{
    struct spelling spelling = { .wrong = text_of(name) };

    if (find_role(policy, name))
        return 0;
    for (size_t i = 0; i < role_count(policy); i++)
        spelling_consider(&spelling, text_of(policy->history->roles[i].name));
    if (!spelling.nearest.ptr)
        return tree_error(path, line, "the role '%s' is not defined; the file has no 'roles'",
                          name);
    return tree_error(path, line, "the role '%s' is not defined; the nearest is '%s'", name,
                      spelling.nearest.ptr);
}

int roles_verify(const struct guard *guard, struct policy *policy,
                 UNUSED struct policy_server *server)
{
    const struct string_list *names = guard->data;
    int r = 0;

    for (size_t i = 0; r == 0 && i < names->count; i++)
        r = roles_verify_name(policy, names->items[i], guard->path, guard->line);
    return r;
}

int roles_verify_holders(const struct policy *policy)
{
    int r = 0;

    for (size_t i = 0; i < role_count(policy); i++) {
        const struct role *role = &policy->history->roles[i];
        for (size_t j = 0; j < role->holder_count && r == 0; j++)
            r = remote_holder_verify(&role->holders[j].remote, policy);
    }
    return r;
}

/* What is unknown matches nothing: all zeroes would otherwise pass for root. */
static bool is_holder(const struct role_holder *holder, const struct call *call)
{
    const struct party *party = &call->session->party;

    if (holder->remote.line && !remote_holder_matches(&holder->remote, call))
        return false;
    if (holder->caller.line && (call->http || party->caller.pid == 0 ||
                                !selector_matches_process(&holder->caller, &party->caller)))
        return false;
    return !holder->workload ||
           (party->workload[0] && glob_matches(holder->workload, text_of(party->workload)));
}

static bool has_role(const struct role *role, const struct call *call)
{
    for (size_t i = 0; role && i < role->holder_count; i++)
        if (is_holder(&role->holders[i], call))
            return true;
    return false;
}

void roles_check(const void *data, struct call *call)
{
    AUTO(buf_free) struct buf reason = { 0 };
    const struct string_list *names = data;
    const struct party *party = &call->session->party;

    for (size_t i = 0; i < names->count; i++)
        if (has_role(find_role(call->policy, names->items[i]), call))
            return;
    buf_printf(&reason, "the caller %s the role",
               call->http ? (party->remote.verified ? "lacks" : "is not verified, and lacks")
               : party->caller.pid ? "lacks"
                                   : "is unknown, and so lacks");
    for (size_t i = 0; i < names->count; i++)
        buf_printf(&reason, "%s '%s'", i ? " or" : "", names->items[i]);
    call_refuse(call,
                &(struct objection){
                    .rule = "role.missing",
                    .reason = buf_text(&reason),
                    .mend = TEXT("Do without this call, or ask the operator for the role.") });
}

void roles_add_held(struct buf *out, const struct call *call)
{
    const char *separator = "";

    buf_add_char(out, '[');
    for (size_t i = 0; i < role_count(call->policy); i++) {
        const struct role *role = &call->policy->history->roles[i];
        if (!has_role(role, call))
            continue;
        buf_add_string(out, separator);
        buf_add_json_string(out, text_of(role->name));
        separator = ",";
    }
    buf_add_char(out, ']');
}

void policy_add_roles_of(struct buf *out, const struct policy *policy, const struct party *party)
{
    struct session session = { .party = *party };

    roles_add_held(out, &(struct call){ .policy = policy, .session = &session });
}
