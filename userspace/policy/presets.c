#include "policy/presets.h"

#include "base/spelling.h"
#include "policy/grammar.h"
#include "policy/head_rules.h"
#include "policy/result_rules.h"

const struct preset_source preset_sources[] = {
#include "presets.inc"
    { NULL, NULL },
};

const struct preset_source *preset_source_find(const char *name)
{
    for (const struct preset_source *source = preset_sources; source->name; source++)
        if (strcmp(source->name, name) == 0)
            return source;
    return NULL;
}

static int read_description(const struct field *field, void *preset)
{
    ((struct policy_server *)preset)->description = field->value->text;
    return field_expect(field, TREE_SCALAR);
}

static const struct key preset_keys[] = {
    { "description", read_description },
    { "presets", read_presets },
    { "unknown_arguments", read_server_setting },
    { "unknown_contract", read_server_setting },
    { "on_drift", read_server_setting },
    { "on_poisoned", read_server_setting },
    { "http", read_http },
    { "tags", read_tags },
    { "tools", read_tools },
    { "resources", read_resources },
    { "prompts", read_prompts },
    { "mask", read_mask },
    { "results", read_results },
    { NULL, NULL },
};

static int report_unknown(const struct field *field, const char *name)
{
    struct spelling spelling = { .wrong = text_of(name) };

    for (const struct preset_source *source = preset_sources; source->name; source++)
        spelling_consider(&spelling, text_of(source->name));
    return field_error(field,
                       "there is no preset '%s'; the nearest is '%s' ('callgate presets' "
                       "lists them)",
                       name, spelling.nearest.ptr);
}

/* Each is read once, and shared by the entries that use it. */
static int load(const struct field *where, const char *name, const struct policy_server **ret)
{
    struct policy *policy = where->policy;
    const struct preset_source *source = preset_source_find(name);
    const struct tree *root = NULL;

    *ret = table_get(&policy->presets, text_of(name));
    if (*ret)
        return 0;
    if (!source)
        return report_unknown(where, name);
    struct policy_server *preset = arena_alloc(&policy->arena, 1, sizeof(*preset));
    if (!preset || table_put(&policy->presets, text_of(name), preset) < 0)
        return field_error(where, "out of memory");
    *preset = (struct policy_server){ .name = source->name, .is_preset = true };
    *ret = preset;

    int r = tree_parse(source->name, text_of(source->yaml), &policy->arena, &root);
    if (r < 0)
        return r;
    const struct field file = { .path = source->name,
                                .arena = &policy->arena,
                                .name = "preset",
                                .line = root->line,
                                .value = root,
                                .policy = policy,
                                .preset = source->name };
    return field_read_mapping(&file, preset_keys, preset);
}

static int add_once(const struct field *field, struct policy_server *server,
                    const struct policy_server *preset)
{
    for (size_t i = 0; i < server->preset_count; i++)
        if (server->presets[i] == preset)
            return 0;
    if (server->preset_count == MAX_PRESETS)
        return field_error(field, "more than %d presets", MAX_PRESETS);
    server->presets[server->preset_count++] = preset;
    return 0;
}

int server_add_preset(const struct field *field, struct policy_server *server, const char *name)
{
    const struct policy_server *preset = NULL, *layer;
    int r = load(field, name, &preset);

    for (size_t i = 0; r == 0 && preset && (layer = server_layer(preset, i)); i++)
        r = add_once(field, server, layer);
    return r;
}

int read_presets(const struct field *field, void *server)
{
    struct string_list names = { 0 };
    int r = field_read_strings(field, &names);

    for (size_t i = 0; r == 0 && i < names.count; i++)
        r = server_add_preset(field, server, names.items[i]);
    return r;
}
