#include "preview/access.h"

#include <ctype.h>
#include <strings.h>

#include "base/directory.h"
#include "base/glob.h"
#include "json/json.h"

#define MAX_ROLES_NESTING 2
#define MAX_LINKS 40 /* the kernel follows no more in one path */

static void find_roles(struct access *access, struct text roles)
{
    AUTO(json_doc_free) struct json_doc doc = { 0 };
    struct json_failure failure;
    const struct json_node *list =
        roles.len ? json_scan(&doc, roles, MAX_ROLES_NESTING, &failure) : NULL;

    for (size_t i = 0; i < access->rules->entitlement_count; i++) {
        const char *role = access->rules->entitlements[i].role;
        access->holds[i] = strcmp(role, "*") == 0;
        if (!json_is(list, JSON_KIND_ARRAY))
            continue;
        JSON_EACH_ELEMENT(name, list)
            access->holds[i] |= json_decodes_to(name, text_of(role));
    }
}

static void add_name(struct access *access, const struct repository *repository, const char *path)
{
    char name[REPOSITORY_MAX_PATH];
    struct text rest;

    if (repository_holds(repository, text_of(path), &rest) && path_tidy(rest, name) == 0)
        buf_add(&access->own, name, strlen(name) + 1);
}

/* Replacing any link on the way would replace what the path names. `is_whole` is false for a link
 * to one of its directories, whose other files are not ours. */
static void add_own(struct access *access, const struct repository *repository, const char *path,
                    bool is_whole, unsigned *links)
{
    char step[2 * PATH_MAX], real[PATH_MAX], target[PATH_MAX];

    for (const char *start = path, *end; *(start += strspn(start, "/")); start = end) {
        end = strchrnul(start, '/');
        bool is_last = is_whole && !end[strspn(end, "/")];
        snprintf(step, sizeof(step), "%.*s.", (int)(start - path), path);
        if (!realpath(step, real))
            return;
        const char *directory = real[1] ? real : "";
        snprintf(step, sizeof(step), "%s/%.*s", directory, (int)(end - start), start);
        ssize_t len = readlink(step, target, sizeof(target));
        if (len > 0 || is_last)
            add_name(access, repository, len < 0 && realpath(step, target) ? target : step);
        if (len <= 0 || ++*links > MAX_LINKS)
            continue;
        snprintf(step, sizeof(step), "%s/%.*s", target[0] == '/' ? "" : directory, (int)len,
                 target);
        add_own(access, repository, step, is_last, links);
    }
}

void access_init(struct access *access, const struct preview_request *request,
                 const struct repository *repository, struct preview_outcome *outcome)
{
    const char *own[] = { request->rules->policy_path, request->state };

    *access = (struct access){ .rules = request->rules, .outcome = outcome };
    find_roles(access, request->caller.roles);
    for (size_t i = 0; i < ARRAY_SIZE(own); i++)
        if (own[i])
            add_own(access, repository, own[i], true, &(unsigned){ 0 });
}

void access_free(struct access *access)
{
    buf_free(&access->own);
}

static bool glob_covers(const char *glob, const char *path)
{
    for (const char *end = path; *end;) {
        end = strchrnul(end + 1, '/');
        if (glob_matches(glob, (struct text){ path, end - path }))
            return true;
    }
    return false;
}

const char *access_match(const struct string_list *globs, const char *path)
{
    for (size_t i = 0; i < globs->count; i++)
        if (glob_covers(globs->items[i], path))
            return globs->items[i];
    return NULL;
}

static char *fold_case(const char *text)
{
    char *folded = strdup(text);

    for (char *at = folded; at && *at; at++)
        *at = (char)tolower((uint8_t)*at);
    return folded;
}

/* Some file systems ignore case. Without memory to tell, the path counts as covered. */
static bool covers_in_any_case(const char *glob, const char *path)
{
    AUTO(freep) char *folded_glob = fold_case(glob);
    AUTO(freep) char *folded_path = fold_case(path);

    return !folded_glob || !folded_path || glob_covers(folded_glob, folded_path);
}

static int check_protected(const struct access *access, const char *path)
{
    static const char *const always[] = { ".git", "*/.git", REPOSITORY_JOURNAL,
                                          ("*/" REPOSITORY_JOURNAL) };
    const struct string_list *globs = &access->rules->protected;

    for (size_t i = 0; i < ARRAY_SIZE(always); i++)
        if (covers_in_any_case(always[i], path))
            return refuse(access->outcome, REFUSAL_PROTECTED, "%s is always protected", path);
    if (access->own.failed)
        return refuse_for_memory(access->outcome);
    DIRECTORY_EACH(own, &access->own) {
        size_t len = strlen(own);
        if (len == 0 || (strncasecmp(path, own, len) == 0 && (!path[len] || path[len] == '/')))
            return refuse(access->outcome, REFUSAL_PROTECTED, "%s is callgate's policy or state",
                          path);
    }
    for (size_t i = 0; i < globs->count; i++)
        if (covers_in_any_case(globs->items[i], path))
            return refuse(access->outcome, REFUSAL_PROTECTED, "%s is protected by '%s'", path,
                          globs->items[i]);
    return 0;
}

static int check_entitlement(const struct access *access, const char *path)
{
    const struct preview_rules *rules = access->rules;
    const char *role = NULL;

    for (size_t i = 0; i < rules->entitlement_count; i++) {
        if (!access_match(&rules->entitlements[i].paths, path))
            continue;
        if (access->holds[i])
            return 0;
        role = role ?: rules->entitlements[i].role;
    }
    if (role)
        return refuse(access->outcome, REFUSAL_ENTITLEMENT,
                      "changing %s takes a role that the caller lacks, such as '%s'", path, role);
    if (rules->entitlement_count)
        return refuse(access->outcome, REFUSAL_ENTITLEMENT, "no role may change %s", path);
    return 0;
}

int access_admit(const void *context, const char *path, bool implied)
{
    return check_protected(context, path) ?: implied ? 0 : check_entitlement(context, path);
}
