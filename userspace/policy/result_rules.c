/* Merges an entry's rules on results with those of its presets, and compiles them. */
#include "policy/result_rules.h"

#include <errno.h>

#include "base/log.h"
#include "policy/results.h"

/* Compiling is slow, so it is left to the process that scans. */
struct scanner {
    struct scanner *next;
    const struct mask_config *config;
    struct mask_rules *compiled;
};

static void scanner_clear(void *scanner)
{
    mask_rules_free(((struct scanner *)scanner)->compiled);
}

static struct mask_rules *scanner_compile(struct scanner *scanner, const char *server)
{
    AUTO(buf_free) struct buf why = { 0 };

    if (!scanner->compiled && mask_rules_new(scanner->config, &scanner->compiled, &why) < 0)
        log_error(0, "cannot compile the 'mask' of '%s': %s", server, buf_string(&why));
    return scanner->compiled;
}

static bool masks_alike(const struct mask_config *a, const struct mask_config *b)
{
    if (a->detector_count != b->detector_count || a->style != b->style ||
        a->withhold != b->withhold || !text_equal(a->hash_key, b->hash_key) ||
        a->patterns != b->patterns || a->exceptions != b->exceptions)
        return false;
    for (size_t i = 0; i < a->detector_count; i++)
        if (strcmp(a->detectors[i], b->detectors[i]) != 0)
            return false;
    return true;
}

static struct scanner *scanner_for(struct policy *policy, const struct mask_config *config)
{
    for (struct scanner *known = policy->scanners; known; known = known->next)
        if (masks_alike(known->config, config))
            return known;
    struct scanner *scanner = arena_alloc(&policy->arena, 1, sizeof(*scanner));
    if (!scanner || policy_own(policy, scanner_clear, scanner) < 0)
        return NULL;
    *scanner = (struct scanner){ .next = policy->scanners, .config = config };
    return policy->scanners = scanner;
}

/* Both lists as one, or NULL without memory. */
static const void *join(struct arena *arena, const void *own, size_t *count, const void *more,
                        size_t more_count, size_t size)
{
    size_t own_count = *count;

    *count += more_count;
    if (own_count == 0 || more_count == 0)
        return own_count ? own : more;
    char *both = arena_alloc(arena, *count, size);
    if (both)
        memcpy(mempcpy(both, own, own_count * size), more, more_count * size);
    return both;
}

static bool add_lists(struct arena *arena, struct mask_config *to, const struct mask_config *from)
{
    to->detectors = join(arena, to->detectors, &to->detector_count, from->detectors,
                         from->detector_count, sizeof(*to->detectors));
    to->patterns = join(arena, to->patterns, &to->pattern_count, from->patterns,
                        from->pattern_count, sizeof(*to->patterns));
    to->exceptions = join(arena, to->exceptions, &to->exception_count, from->exceptions,
                          from->exception_count, sizeof(*to->exceptions));
    return (to->detectors || !to->detector_count) && (to->patterns || !to->pattern_count) &&
           (to->exceptions || !to->exception_count);
}

/* What the entry leaves unsaid comes from the strictest of its presets. */
static void inherit(struct setting *setting, const struct setting *offered, bool is_stricter)
{
    if (offered->line && (!setting->line || (setting->preset && is_stricter)))
        *setting = *offered;
}

static bool add_preset(struct arena *arena, struct result_rules *to,
                       const struct result_rules *from)
{
    if (!to->masking.value && from->masking.value)
        to->masking = from->masking;
    inherit(&to->style, &from->style, from->style.value < to->style.value);
    inherit(&to->withhold, &from->withhold, from->withhold.value);
    inherit(&to->max_size, &from->max_size, from->max_size.value < to->max_size.value);
    for (size_t i = 0; i < RESULT_CHECKS; i++)
        inherit(&to->checks[i], &from->checks[i], from->checks[i].value > to->checks[i].value);
    return add_lists(arena, &to->mask, &from->mask);
}

static bool has_rule(const struct result_rules *rules, enum result_action least)
{
    for (size_t i = 0; i < RESULT_CHECKS; i++)
        if (rules->checks[i].value >= least)
            return true;
    return rules->masking.value || rules->max_size.value;
}

static int merge_presets(struct policy *policy, struct policy_server *server)
{
    for (size_t i = 0; i < server->preset_count; i++) {
        const struct result_rules *offered = server->presets[i]->results;
        if (!offered)
            continue;
        if (!server->results)
            server->results = arena_alloc(&policy->arena, 1, sizeof(*server->results));
        if (!server->results || !add_preset(&policy->arena, server->results, offered))
            return log_errno(-ENOMEM, "cannot load the policy");
    }
    return 0;
}

int result_rules_settle(struct policy *policy, struct policy_server *server)
{
    int r = merge_presets(policy, server);
    struct result_rules *rules = server->results;

    if (r < 0 || !rules)
        return r;
    if (rules->masking.line && !rules->masking.value)
        return tree_error(policy->path, rules->masking.line,
                          "this 'mask' can never match: it has no detectors and no patterns");
    if (!has_rule(rules, RESULT_RECORD)) {
        server->results = NULL;
        return 0;
    }
    rules->mask.style = rules->style.value ? rules->style.value - 1 : MASK_STYLE_FULL;
    rules->mask.withhold = rules->withhold.value;
    rules->scanner = scanner_for(policy, &rules->mask);
    if (!rules->scanner)
        return log_errno(-ENOMEM, "cannot load the policy");
    /* The engine, whose files are sealed, must not find out with a write held that it cannot. */
    return !policy->files->sealed || scanner_compile(rules->scanner, server->name) ? 0 : -EINVAL;
}

bool policy_server_has_result_rules(const struct policy_server *server)
{
    return server->results;
}

struct mask_rules *policy_server_result_rules(const struct policy_server *server)
{
    return server->results ? scanner_compile(server->results->scanner, server->name) : NULL;
}

bool policy_server_holds_results(const struct policy_server *server)
{
    return server->results && server->settings[SETTING_MODE].value == MODE_ENFORCE &&
           has_rule(server->results, RESULT_DENY);
}
