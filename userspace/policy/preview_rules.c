#include "policy/preview_rules.h"

#include "base/clock.h"
#include "policy/ledger.h"
#include "policy/roles.h"

#define MAX_TIME_NS (3600 * NS_PER_S)
#define MIN_MEMORY_BYTES (16 * MIB)
#define MAX_MEMORY_BYTES (MIB * MIB)
#define MAX_PROCESSES 4096

const struct preview_rules preview_default_rules = {
    .checks_licences = true,
    .checks_secrets = true,
    .limits = { .files = 200,
                .file_bytes = 4 * MIB,
                .added_bytes = 4 * MIB,
                .deleted_files = 20,
                .deleted_lines = 2000,
                .time_ns = 60 * NS_PER_S,
                .memory_bytes = 1024 * MIB,
                .output_bytes = 8 * KIB,
                .processes = 256 },
};

static int check_count(const struct field *field, size_t count, size_t max)
{
    if (count == 0 || count > max)
        return field_error(field, "'%s' takes 1 to %zu items", field->name, max);
    return 0;
}

static bool has_empty_or_dotted_part(const char *path)
{
    for (const char *end;; path = end + 1) {
        end = strchrnul(path, '/');
        if (end - path <= 2 && strspn(path, ".") == (size_t)(end - path))
            return true;
        if (!*end)
            return false;
    }
}

static int read_path_globs(const struct field *field, struct string_list *globs)
{
    int r = field_read_globs(field, globs) ?: check_count(field, globs->count, PREVIEW_MAX_ITEMS);

    for (size_t i = 0; r == 0 && i < globs->count; i++)
        if (has_empty_or_dotted_part(globs->items[i]))
            r = field_error(field,
                            "'%s' can never match: write a path from the repository's top, such "
                            "as docs or src/*.c",
                            globs->items[i]);
    return r;
}

static int check_absolute(const struct field *field, const char *path)
{
    if (path[0] != '/' || has_empty_or_dotted_part(path + 1))
        return field_error(field,
                           "'%s' takes an absolute path with no '.', '..' or final '/', but has "
                           "'%s'",
                           field->name, path);
    return 0;
}

/* Commands */

static int read_command_name(const struct field *field, void *command)
{
    ((struct preview_command *)command)->name = field->value->text;
    return field_expect(field, TREE_SCALAR);
}

/* `len` bytes of `program` name it. */
static int check_program(const struct field *field, const char *program, size_t len)
{
    if (program[0] == '/' || !memchr(program, '/', len))
        return 0;
    return field_error(field, "'%.*s' would come from the tree under test; keep it elsewhere",
                       (int)len, program);
}

static int read_run(const struct field *field, void *command)
{
    struct string_list *arguments = &((struct preview_command *)command)->arguments;

    if (field->value->kind != TREE_SCALAR)
        return field_read_strings(field, arguments)
                   ?: check_count(field, arguments->count, PREVIEW_MAX_ITEMS)
                   ?: check_program(field, arguments->items[0], strlen(arguments->items[0]));
    const char **items = arena_alloc(field->arena, 3, sizeof(*items));
    if (!items)
        return field_error(field, "out of memory");
    items[0] = "sh";
    items[1] = "-c";
    items[2] = field->value->text;
    *arguments = (struct string_list){ .items = items, .count = 3 };
    return check_program(field, items[2], strcspn(items[2], " \t\n;&|<>()=$~#'\"`"));
}

static int read_when(const struct field *field, void *command)
{
    return read_path_globs(field, &((struct preview_command *)command)->when);
}

static int read_command(const struct field *field, void *target)
{
    static const struct key keys[] = {
        { "name", read_command_name }, { "run", read_run }, { "when", read_when }, { 0 }
    };
    const struct preview_command *command = target;

    int r = field_read_mapping(field, keys, target);
    if (r == 0 && (!command->name || !command->arguments.count))
        return field_error(field, "each of 'commands' needs a 'name' and a 'run'");
    return r;
}

static int read_commands(const struct field *field, void *target)
{
    struct preview_rules *rules = target;
    void *commands = NULL;

    int r = field_read_items(field, sizeof(struct preview_command), read_command, &commands);
    rules->commands = commands;
    rules->command_count = field_item_count(field);
    return r ?: check_count(field, rules->command_count, PREVIEW_MAX_COMMANDS);
}

/* Checks */

static int read_protected(const struct field *field, void *rules)
{
    return read_path_globs(field, &((struct preview_rules *)rules)->protected);
}

static int read_licences(const struct field *field, void *rules)
{
    return field_read_bool(field, &((struct preview_rules *)rules)->checks_licences);
}

static int read_secrets(const struct field *field, void *rules)
{
    return field_read_bool(field, &((struct preview_rules *)rules)->checks_secrets);
}

static int read_entitlements(const struct field *field, void *target)
{
    struct preview_rules *rules = target;

    int r = field_expect(field, TREE_MAPPING)
                ?: check_count(field, field->value->count, PREVIEW_MAX_ITEMS);
    if (r < 0)
        return r;
    rules->entitlements =
        arena_alloc(field->arena, field->value->count, sizeof(*rules->entitlements));
    if (!rules->entitlements)
        return field_error(field, "out of memory");
    for (const struct tree_item *item = field->value->items; item && r == 0; item = item->next) {
        struct field member = field_of_item(field, item);
        struct preview_entitlement *entitlement = &rules->entitlements[rules->entitlement_count++];
        *entitlement = (struct preview_entitlement){ .role = member.name, .line = member.line };
        r = read_path_globs(&member, &entitlement->paths);
    }
    return r;
}

static int read_checks(const struct field *field, void *rules)
{
    static const struct key keys[] = {
        { "protected", read_protected }, { "licences", read_licences },
        { "secrets", read_secrets },     { "entitlements", read_entitlements },
        { "commands", read_commands },   { 0 },
    };

    return field_read_mapping(field, keys, rules);
}

/* Limits */

static int read_files(const struct field *field, void *limits)
{
    return field_read_number(field, 1, PREVIEW_MAX_FILES,
                             &((struct preview_limits *)limits)->files);
}

static int read_file_size(const struct field *field, void *limits)
{
    return field_read_size(field, PREVIEW_MAX_BYTES,
                           &((struct preview_limits *)limits)->file_bytes);
}

static int read_added_size(const struct field *field, void *limits)
{
    return field_read_size(field, PREVIEW_MAX_BYTES,
                           &((struct preview_limits *)limits)->added_bytes);
}

static int read_deleted_files(const struct field *field, void *limits)
{
    return field_read_number(field, 0, PREVIEW_MAX_FILES,
                             &((struct preview_limits *)limits)->deleted_files);
}

static int read_deleted_lines(const struct field *field, void *limits)
{
    return field_read_number(field, 0, PREVIEW_MAX_BYTES,
                             &((struct preview_limits *)limits)->deleted_lines);
}

static int read_time(const struct field *field, void *limits)
{
    uint64_t *ns = &((struct preview_limits *)limits)->time_ns;

    int r = field_read_duration(field, ns);
    if (r == 0 && (*ns < NS_PER_S || *ns > MAX_TIME_NS))
        return field_error(field, "'time' is from 1s to 1h");
    return r;
}

static int read_memory(const struct field *field, void *limits)
{
    size_t *bytes = &((struct preview_limits *)limits)->memory_bytes;

    int r = field_read_size(field, MAX_MEMORY_BYTES, bytes);
    if (r == 0 && *bytes < MIN_MEMORY_BYTES)
        return field_error(field, "no command could start in less 'memory' than 16MiB");
    return r;
}

static int read_output(const struct field *field, void *limits)
{
    return field_read_size(field, MIB, &((struct preview_limits *)limits)->output_bytes);
}

static int read_processes(const struct field *field, void *limits)
{
    return field_read_number(field, 1, MAX_PROCESSES,
                             &((struct preview_limits *)limits)->processes);
}

static int read_limits(const struct field *field, void *rules)
{
    static const struct key keys[] = {
        { "files", read_files },
        { "file_size", read_file_size },
        { "added_size", read_added_size },
        { "deleted_files", read_deleted_files },
        { "deleted_lines", read_deleted_lines },
        { "time", read_time },
        { "memory", read_memory },
        { "output", read_output },
        { "processes", read_processes },
        { 0 },
    };

    return field_read_mapping(field, keys, &((struct preview_rules *)rules)->limits);
}

/* The block */

static int read_repository(const struct field *field, void *rules)
{
    ((struct preview_rules *)rules)->repository = field->value->text;
    return field_expect(field, TREE_SCALAR) ?: check_absolute(field, field->value->text);
}

static int read_mounts(const struct field *field, void *rules)
{
    struct string_list *mounts = &((struct preview_rules *)rules)->mounts;
    int r =
        field_read_strings(field, mounts) ?: check_count(field, mounts->count, PREVIEW_MAX_ITEMS);

    for (size_t i = 0; r == 0 && i < mounts->count; i++)
        r = check_absolute(field, mounts->items[i]);
    return r;
}

static int read_environment(const struct field *field, void *rules)
{
    struct string_list *list = &((struct preview_rules *)rules)->environment;
    int r = field_read_strings(field, list) ?: check_count(field, list->count, PREVIEW_MAX_ITEMS);

    for (size_t i = 0; r == 0 && i < list->count; i++)
        if (list->items[i][0] == '=' || !strchr(list->items[i], '='))
            r = field_error(field, "each item of 'environment' is NAME=VALUE");
    return r;
}

int read_preview_rules(const struct field *field, void *server)
{
    static const struct key keys[] = {
        { "repository", read_repository },   { "checks", read_checks },
        { "limits", read_limits },           { "mounts", read_mounts },
        { "environment", read_environment }, { 0 },
    };
    struct preview_rules *rules = arena_alloc(field->arena, 1, sizeof(*rules));

    if (!rules)
        return field_error(field, "out of memory");
    *rules = preview_default_rules;
    rules->line = field->line;
    rules->policy_path = arena_copy(field->arena, text_of(field->path));
    if (!rules->policy_path)
        return field_error(field, "out of memory");
    ((struct policy_server *)server)->preview = rules;
    return field_read_mapping(field, keys, rules);
}

int verify_preview_rules(const struct policy *policy, const struct policy_server *server)
{
    const struct preview_rules *rules = policy_server_preview(server);
    int r = 0;

    for (size_t i = 0; r == 0 && i < rules->entitlement_count; i++) {
        const struct preview_entitlement *entitlement = &rules->entitlements[i];
        if (strcmp(entitlement->role, "*") != 0)
            r = roles_verify_name(policy, entitlement->role, rules->policy_path, entitlement->line);
    }
    return r;
}

const struct preview_rules *policy_server_preview(const struct policy_server *server)
{
    return server->preview ?: &preview_default_rules;
}
