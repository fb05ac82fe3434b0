/* `exceptions`: one rule back to audit, for a while. */
#include "base/clock.h"
#include "base/glob.h"
#include "base/log.h"
#include "base/spelling.h"
#include "base/timespec.h"
#include "policy/grammar.h"

#define MAX_EXCEPTIONS 1024
#define NS_PER_DAY (86400 * NS_PER_S)

static int read_text(const struct field *field, const char **ret)
{
    *ret = field->value->text;
    return field_expect(field, TREE_SCALAR);
}

static int read_server_name(const struct field *field, void *exception)
{
    return read_text(field, &((struct exception *)exception)->server);
}

static int read_reason(const struct field *field, void *exception)
{
    return read_text(field, &((struct exception *)exception)->reason);
}

static int read_tool(const struct field *field, void *exception)
{
    int r = read_text(field, &((struct exception *)exception)->tool);
    return r < 0 ? r : field_check_glob(field, field->value->text);
}

static int read_rule_id(const struct field *field, void *exception)
{
    struct spelling spelling = { .wrong = text_of(field->value->text) };

    if (text_starts_with(spelling.wrong, TEXT("wire.")) ||
        text_is(spelling.wrong, "policy.lockdown"))
        return field_error(field, "there can be no exception from '%s'", field->value->text);
    /* Whatever had not been checked when the steps ran out would pass. */
    if (text_is(spelling.wrong, "schema.budget") || text_is(spelling.wrong, "argument.budget"))
        return field_error(field, "there can be no exception from '%s'; raise limits.steps instead",
                           field->value->text);
    for (const char *const *id = policy_rule_ids; *id; id++) {
        if (text_is(spelling.wrong, *id))
            return read_text(field, &((struct exception *)exception)->rule);
        spelling_consider(&spelling, text_of(*id));
    }
    return field_error(field, "there is no rule '%s'; the nearest is '%s'", field->value->text,
                       spelling.nearest.ptr);
}

static int read_until(const struct field *field, void *exception)
{
    uint64_t *until_ns = &((struct exception *)exception)->until_unix_ns;
    bool whole_day = !strpbrk(field->value->text, "Tt ");

    if (!parse_time(field->value->text, until_ns))
        return field_error(field, "'until' takes a date, such as 2027-01-31, or a time, such as "
                                  "2027-01-31T18:00:00Z");
    *until_ns += whole_day ? NS_PER_DAY : 0;
    return 0;
}

static const struct key exception_keys[] = {
    { "server", read_server_name }, { "tool", read_tool },     { "rule", read_rule_id },
    { "until", read_until },        { "reason", read_reason }, { NULL, NULL },
};

int read_exceptions(const struct field *field, void *target)
{
    struct policy *policy = target;

    int r = field_expect(field, TREE_SEQUENCE);
    if (r < 0)
        return r;
    if (field->value->count > MAX_EXCEPTIONS)
        return field_error(field, "more than %d exceptions", MAX_EXCEPTIONS);
    policy->exceptions =
        arena_alloc(field->arena, field->value->count, sizeof(*policy->exceptions));
    if (!policy->exceptions)
        return field_error(field, "out of memory");
    for (const struct tree_item *item = field->value->items; item && r == 0; item = item->next) {
        struct field entry = field_of_item(field, item);
        struct exception *exception = &policy->exceptions[policy->exception_count++];
        exception->line = entry.line;
        r = field_read_mapping(&entry, exception_keys, exception);
        if (r == 0 && (!exception->rule || !exception->until_unix_ns))
            r = field_error(&entry, "an exception needs a 'rule' and an 'until'");
    }
    return r;
}

bool exception_covers(const struct exception *exception, const struct policy_server *server,
                      const struct target *target)
{
    return (!exception->server || strcmp(exception->server, server->name) == 0) &&
           (!exception->tool || glob_matches(exception->tool, target->name));
}

int verify_exceptions(const struct policy *policy)
{
    for (size_t i = 0; i < policy->exception_count; i++) {
        const struct exception *exception = &policy->exceptions[i];
        struct spelling spelling = { .wrong = text_of(exception->server) };
        bool known = !exception->server || text_is(spelling.wrong, policy->named_fallback.name);

        for (size_t j = 0; j < policy->server_count; j++) {
            known |= text_is(spelling.wrong, policy->servers[j].name);
            spelling_consider(&spelling, text_of(policy->servers[j].name));
        }
        if (!known)
            return tree_error(policy->path, exception->line,
                              "this exception can never match: there is no server '%s'; the "
                              "nearest is '%s'",
                              exception->server, spelling.nearest.ptr);
        /* Not an error: a policy must not stop loading because a day has passed. */
        if (exception->until_unix_ns <= unix_ns())
            log_warning("%s:%u: this exception has expired", policy->path, exception->line);
    }
    return 0;
}
