/* The rules `within` and `deny_paths`. Each asks for all its facts before it looks at any, so that
 * one round of answers is enough. */
#include <errno.h>
#include <limits.h>

#include "policy/argument_readings.h"
#include "workload/resolve.h"

#define STEPS_PER_FACT 8

struct denied_paths {
    struct string_list globs;
    bool resolve;
};

static const struct fact *ask(struct inspection *inspection, struct text path, bool clean_first)
{
    if (!inspection_spend(inspection, STEPS_PER_FACT + path.len / BYTES_PER_STEP))
        return NULL;
    return facts_ask(
        inspection->call->facts,
        (struct question){ .kind = clean_first ? FACT_CLEAN_PATH : FACT_PATH, .subject = path });
}

static const char *why_unusable(struct text path)
{
    uint32_t code_point;

    if (path.len >= PATH_MAX - 2)
        return "the path is too long";
    for (size_t len; path.len; path = text_skip(path, len)) {
        len = utf8_decode(path, &code_point);
        if (len == 0)
            return "the path holds a lone surrogate, which runtimes spell differently";
    }
    return NULL;
}

/* Whether all have been answered. */
static bool resolve_readings(struct inspection *inspection, const struct readings *readings,
                             const struct fact *answers[MAX_READINGS])
{
    const char *why = why_unusable(inspection->string);
    bool answered = true;

    if (why)
        inspection_refuse(inspection, "path.invalid", why, "Send a plain absolute path.");
    for (size_t i = 0; i < readings->count; i++) {
        const struct reading *reading = &readings->items[i];
        answers[i] = inspection_is_over(inspection)
                         ? NULL
                         : ask(inspection, reading->path, reading->clean_first);
        answered &= answers[i] != NULL;
    }
    return answered;
}

static void refuse_unresolved(struct inspection *inspection, const char *what, int error)
{
    char reason[128];

    snprintf(reason, sizeof(reason), "%s could not be resolved: %s", what,
             error == -EXDEV   ? "it leads through a link in /proc"
             : error == -ENOTUNIQ ? "part of it exists only in another Unicode form"
             : error == -E2BIG ? "the message has too many paths"
                               : strerrordesc_np(-error) ?: "unknown error");
    inspection_refuse(inspection, "path.unresolved", reason,
                      "Send a plain absolute path, and fewer at once if there were many. If this "
                      "was one, try again.");
}

/* Whether `path` is `directory` or below it. `rest` is then empty or starts with a slash. */
static bool is_within(struct text path, struct text directory, struct text *rest)
{
    directory.len -= text_is(directory, "/");
    if (!text_starts_with(path, directory))
        return false;
    *rest = text_skip(path, directory.len);
    return rest->len == 0 || rest->ptr[0] == '/';
}

/* No data stands for the entry's `roots`. */
static int read_within(const struct field *field, struct argument_rule *rule)
{
    if (strcmp(field->value->text, "roots") == 0)
        return 0;
    struct string_list *roots = argument_rule_alloc(field, rule, sizeof(*roots));
    if (!roots || field_read_strings(field, roots) < 0)
        return -EINVAL;
    if (roots->count == 0)
        return field_error(field, "'within' is empty, and so can never match");
    for (size_t i = 0; i < roots->count; i++) {
        const char *root = roots->items[i];
        if (root[root[0] == '~'] != '/' && strcmp(root, "~") != 0)
            return field_error(
                field, "'within' takes absolute paths, or the word 'roots', but has '%s'", root);
        if (strchr(root, '*'))
            return field_error(field, "the root '%s' is a glob; name the directory itself", root);
    }
    return 0;
}

static int verify_within(const struct argument_rule *rule, const struct guard *guard,
                         UNUSED struct policy *policy, struct policy_server *server)
{
    if (rule->data || guard->preset || server->roots.count)
        return 0;
    return tree_error(guard->path, rule->line,
                      "'within: roots' can never match: the entry '%s' has no 'roots'",
                      server->name);
}

static bool within_is_active(const struct argument_rule *rule, const struct call *call)
{
    return rule->data || call->server->roots.count;
}

static void check_against_roots(struct inspection *inspection, const struct string_list *roots,
                                struct text path)
{
    struct text rest;
    int error = 0;
    size_t unresolved = 0;

    for (size_t i = 0; i < roots->count; i++) {
        const struct fact *root = ask(inspection, text_of(roots->items[i]), false);
        if (!root || (!root->error && is_within(path, root->answer, &rest)))
            return;
        error = root->error ?: error;
        unresolved += root->error != 0;
    }
    /* An exception for unresolved paths must not open everything because one root is broken. */
    if (unresolved == roots->count)
        refuse_unresolved(inspection, "the permitted directories", error);
    else
        inspection_refuse_listing(inspection, "path.outside",
                                  "the path is outside the permitted directories",
                                  "Use an absolute path within:", roots);
}

/* Taken for a relative path, a file: URL names something under a directory called "file:". That
 * holds nothing to protect, and objecting to it would refuse every such URL. */
static bool stays_under_scheme(const struct fact *cwd, struct text path)
{
    struct text rest;

    return cwd && !cwd->error && is_within(path, cwd->answer, &rest) &&
           rest.len > strlen("/file:") && strncasecmp(rest.ptr, "/file:/", strlen("/file:/")) == 0;
}

static void check_within(const void *data, struct inspection *inspection)
{
    const struct string_list *roots = data ?: &inspection->call->server->roots;
    const struct fact *answers[MAX_READINGS], *cwd = NULL;
    struct readings readings;

    if (!argument_list_readings(inspection, &readings))
        return;
    bool answered = resolve_readings(inspection, &readings, answers);
    for (size_t i = 0; i < roots->count && !inspection_is_over(inspection); i++)
        answered &= ask(inspection, text_of(roots->items[i]), false) != NULL;
    for (size_t i = 0; i < readings.count; i++)
        if (readings.items[i].is_url_as_path) {
            cwd = ask(inspection, TEXT("."), false);
            answered &= cwd != NULL;
        }
    for (size_t i = 0; answered && i < readings.count; i++) {
        if (answers[i]->error)
            refuse_unresolved(inspection, "the path", answers[i]->error);
        else if (!readings.items[i].is_url_as_path || !stays_under_scheme(cwd, answers[i]->answer))
            check_against_roots(inspection, roots, answers[i]->answer);
    }
}

static int read_denied_globs(const struct field *field, void *denied)
{
    return field_read_globs(field, &((struct denied_paths *)denied)->globs);
}

static int read_resolve(const struct field *field, void *denied)
{
    return field_read_bool(field, &((struct denied_paths *)denied)->resolve);
}

static int read_deny_paths(const struct field *field, struct argument_rule *rule)
{
    static const struct key keys[] = { { "globs", read_denied_globs },
                                       { "resolve", read_resolve },
                                       { 0 } };
    struct denied_paths *denied = argument_rule_alloc(field, rule, sizeof(*denied));

    if (!denied)
        return -ENOMEM;
    denied->resolve = true;
    int r = field->value->kind == TREE_MAPPING ? field_read_mapping(field, keys, denied)
                                               : read_denied_globs(field, denied);
    if (r == 0 && denied->globs.count == 0)
        return field_error(field, "'deny_paths' needs 'globs'");
    for (size_t i = 0; r == 0 && i < denied->globs.count; i++)
        if (!strchr("/~*", denied->globs.items[i][0]))
            r = field_error(field,
                            "the glob '%s' can never match a whole path; the nearest is '*/%s'",
                            denied->globs.items[i], denied->globs.items[i]);
    return r;
}

/* The whole components that a glob starts with, before any wildcard. They may lead through links.
 */
static struct text fixed_part(const char *glob)
{
    size_t len = strcspn(glob, "*?\\");

    while (glob[len] && len && glob[len] != '/')
        len--;
    return (struct text){ glob, len };
}

/* The path with a slash at its end, so that a glob for a directory's contents matches it too. */
static struct text as_directory(struct inspection *inspection, struct text path)
{
    char *copy = inspection_alloc(inspection, path.len + 2);

    if (!copy)
        return (struct text){ 0 };
    size_t len = path_clean(path, copy);
    copy[len] = '/';
    return (struct text){ copy, len + 1 };
}

static bool matches(struct inspection *inspection, const char *glob, struct text directory)
{
    /* Leaving the slash off can matter only if no star at the end would take it. */
    bool open_ended = glob[0] && glob[strlen(glob) - 1] == '*';

    return directory.len &&
           (inspection_glob_matches(inspection, glob, directory) ||
            (!open_ended &&
             inspection_glob_matches(inspection, glob,
                                     (struct text){ directory.ptr, directory.len - 1 })));
}

static bool is_beyond_reach(int error)
{
    return error == -EACCES || error == -ENOENT || error == -ELOOP || error == -EXDEV ||
           error == -EINVAL || error == -ENAMETOOLONG;
}

static bool denies_resolved(struct inspection *inspection, const char *glob, struct text directory)
{
    struct text fixed = fixed_part(glob), rest;

    if (matches(inspection, glob, directory))
        return true;
    const struct fact *base = fixed.len ? ask(inspection, fixed, false) : NULL;
    /* Where the server cannot go there is nothing to deny, but an answer that was lost says not. */
    if (base && base->error && !is_beyond_reach(base->error))
        refuse_unresolved(inspection, "a denied path", base->error);
    return base && !base->error && is_within(directory, base->answer, &rest) &&
           matches(inspection, glob + fixed.len, rest);
}

static void refuse_denied(struct inspection *inspection)
{
    inspection_refuse(inspection, "path.denied", "the policy denies this path",
                      "Leave this file alone, under any name; ask the user if it is needed.");
}

static void check_written(const struct denied_paths *denied, const struct reading *reading,
                          struct inspection *inspection)
{
    struct text cleaned = { 0 };

    /* With no working directory to go by, a relative path is taken to start at the root. */
    if (!denied->resolve || text_starts_with(reading->path, TEXT("/")))
        cleaned = as_directory(inspection, reading->path);
    bool is_clean =
        cleaned.len == reading->path.len + 1 && text_starts_with(cleaned, reading->path);
    for (size_t i = 0; i < denied->globs.count; i++) {
        const char *glob = denied->globs.items[i];
        if (matches(inspection, glob, cleaned) ||
            (!is_clean && inspection_glob_matches(inspection, glob, reading->path)))
            refuse_denied(inspection);
    }
}

static void check_resolved(const struct string_list *globs, const struct fact *answer,
                           struct inspection *inspection)
{
    if (answer->error) {
        refuse_unresolved(inspection, "the path", answer->error);
        return;
    }
    struct text directory = as_directory(inspection, answer->answer);
    for (size_t i = 0; i < globs->count && !inspection_is_over(inspection); i++)
        if (denies_resolved(inspection, globs->items[i], directory))
            refuse_denied(inspection);
}

static void check_deny_paths(const void *data, struct inspection *inspection)
{
    const struct denied_paths *denied = data;
    const struct fact *answers[MAX_READINGS];
    struct readings readings;

    if (!argument_list_readings(inspection, &readings))
        return;
    for (size_t i = 0; i < readings.count; i++)
        if (!readings.items[i].clean_first)
            check_written(denied, &readings.items[i], inspection);
    if (!denied->resolve)
        return;
    bool answered = resolve_readings(inspection, &readings, answers);
    for (size_t i = 0; i < denied->globs.count && !inspection_is_over(inspection); i++) {
        struct text fixed = fixed_part(denied->globs.items[i]);
        answered &= fixed.len == 0 || ask(inspection, fixed, false);
    }
    for (size_t i = 0; answered && i < readings.count; i++)
        check_resolved(&denied->globs, answers[i], inspection);
}

const struct argument_rule_kind argument_path_rules[] = {
    { "within", read_within, check_within, verify_within, within_is_active, .types = TYPE_STRING },
    { "deny_paths", read_deny_paths, check_deny_paths, .types = TYPE_STRING },
    { 0 },
};
