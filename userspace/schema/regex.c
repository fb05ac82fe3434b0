/* PCRE2's match limit starts afresh at each position in the subject and does not count plain
 * scanning, so alone it lets a search take quadratic time. Callouts do the accounting instead. */
#include "schema/regex.h"

#include <errno.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "schema/pattern.h"

#define MAX_PATTERN_BYTES (32 * KIB)
#define MAX_BACKTRACK_BYTES (64 * MIB)
#define COMPARISONS_PER_STEP 64
#define MATCH_LIMIT_PER_STEP 16

struct regex {
    struct regex *next;
    pcre2_code *code;
    uint64_t callout_steps;
    uint64_t byte_weight;
    bool has_backreference;
};

struct matcher {
    pcre2_match_context *context;
    pcre2_match_data *data;
    /* The search in progress. */
    const struct regex *regex;
    struct budget *budget;
    uint64_t callout_steps;
    size_t position;
};

static uint64_t steps_to_scan(const struct regex *regex, size_t bytes)
{
    return bytes * regex->byte_weight / BYTES_PER_STEP;
}

static pcre2_code *compile_translation(struct text pcre, struct buf *why)
{
    const uint32_t options = PCRE2_UTF | PCRE2_NEVER_UCP | PCRE2_DOLLAR_ENDONLY |
                             PCRE2_ALLOW_EMPTY_CLASS | PCRE2_MATCH_UNSET_BACKREF;
    pcre2_compile_context *context = pcre2_compile_context_create(NULL);
    pcre2_code *code = NULL;
    int error = PCRE2_ERROR_NOMEMORY;
    PCRE2_UCHAR message[128];
    PCRE2_SIZE offset;

    if (context) {
        pcre2_set_compile_extra_options(context, PCRE2_EXTRA_ALLOW_SURROGATE_ESCAPES);
        code = pcre2_compile((PCRE2_SPTR)pcre.ptr, pcre.len, options, &error, &offset, context);
        pcre2_compile_context_free(context);
    }
    if (!code && pcre2_get_error_message(error, message, sizeof(message)) > 0)
        buf_add_string(why, (const char *)message);
    return code;
}

int schema_regex_compile(struct text source, bool use_jit, struct regex **list, struct buf *why)
{
    AUTO(freep) struct regex *regex = calloc(1, sizeof(*regex));
    struct pattern pattern = { 0 };

    if (!regex)
        return -ENOMEM;
    const char *error = source.len > MAX_PATTERN_BYTES ? "it is over 32 KiB long"
                                                       : schema_pattern_translate(source, &pattern);
    if (error)
        buf_add_string(why, error);
    else
        regex->code = compile_translation(buf_text(&pattern.pcre), why);
    buf_free(&pattern.pcre);
    if (!regex->code)
        return -EINVAL;
    /* Where executable memory is refused this fails, and pcre2_match() interprets instead. */
    if (use_jit)
        pcre2_jit_compile(regex->code, PCRE2_JIT_COMPLETE);
    regex->byte_weight = 1 + pattern.longest_class / COMPARISONS_PER_STEP;
    regex->callout_steps =
        1 + source.len / COMPARISONS_PER_STEP + steps_to_scan(regex, pattern.forced_repeats);
    regex->has_backreference = pattern.has_backreference;
    regex->next = *list;
    *list = MOVE(regex);
    return 0;
}

void schema_regex_free_list(struct regex *list)
{
    while (list) {
        struct regex *regex = list;
        list = regex->next;
        pcre2_code_free(regex->code);
        free(regex);
    }
}

size_t schema_regex_bytes(const struct regex *regex)
{
    size_t interpreted = 0, native = 0;

    pcre2_pattern_info(regex->code, PCRE2_INFO_SIZE, &interpreted);
    pcre2_pattern_info(regex->code, PCRE2_INFO_JITSIZE, &native);
    return interpreted + native;
}

static int charge_callout(pcre2_callout_block *block, void *context)
{
    struct matcher *matcher = context;
    size_t now = block->current_position;
    size_t moved = MAX(now, matcher->position) - MIN(now, matcher->position);

    matcher->position = now;
    uint64_t steps = matcher->callout_steps + steps_to_scan(matcher->regex, moved);
    return budget_spend(matcher->budget, steps) ? 0 : PCRE2_ERROR_CALLOUT;
}

struct matcher *schema_matcher_new(void)
{
    struct matcher *matcher = calloc(1, sizeof(*matcher));

    if (!matcher)
        return NULL;
    matcher->context = pcre2_match_context_create(NULL);
    matcher->data = pcre2_match_data_create(1, NULL);
    if (!matcher->context || !matcher->data) {
        schema_matcher_free(matcher);
        return NULL;
    }
    pcre2_set_callout(matcher->context, charge_callout, matcher);
    pcre2_set_heap_limit(matcher->context, MAX_BACKTRACK_BYTES / KIB);
    return matcher;
}

void schema_matcher_free(struct matcher *matcher)
{
    if (!matcher)
        return;
    pcre2_match_context_free(matcher->context);
    pcre2_match_data_free(matcher->data);
    free(matcher);
}

/* The scanner has checked the UTF-8, and PCRE2's own check would refuse lone surrogates. */
static int run(struct matcher *matcher, struct text subject)
{
    uint64_t steps = MIN(matcher->budget->steps, UINT32_MAX / MATCH_LIMIT_PER_STEP);

    matcher->position = 0;
    pcre2_set_match_limit(matcher->context, (uint32_t)steps * MATCH_LIMIT_PER_STEP);
    return pcre2_match(matcher->regex->code, (PCRE2_SPTR)subject.ptr, subject.len, 0,
                       PCRE2_NO_UTF_CHECK, matcher->data, matcher->context);
}

/* Few searches need such a stack, so it is not kept. */
static int run_on_large_stack(struct matcher *matcher, struct text subject)
{
    pcre2_jit_stack *stack = pcre2_jit_stack_create(MIB, MAX_BACKTRACK_BYTES, NULL);

    if (!stack)
        return PCRE2_ERROR_NOMEMORY;
    pcre2_jit_stack_assign(matcher->context, NULL, stack);
    int r = run(matcher, subject);
    pcre2_jit_stack_assign(matcher->context, NULL, NULL);
    pcre2_jit_stack_free(stack);
    return r;
}

bool schema_regex_search(const struct regex *regex, struct text subject, struct matcher *matcher,
                         struct budget *budget)
{
    /* One pass is paid for beforehand, since no callout can interrupt it. */
    if (!budget_spend(budget, 2 + steps_to_scan(regex, subject.len)))
        return false;
    matcher->regex = regex;
    matcher->budget = budget;
    matcher->callout_steps = regex->callout_steps;
    if (regex->has_backreference)
        matcher->callout_steps += subject.len / BYTES_PER_STEP;

    int r = run(matcher, subject);
    if (r == PCRE2_ERROR_JIT_STACKLIMIT)
        r = run_on_large_stack(matcher, subject);
    if (r < 0 && r != PCRE2_ERROR_NOMATCH)
        return budget_exhaust(budget, r == PCRE2_ERROR_MATCHLIMIT ? "steps" : "memory");
    return r >= 0;
}
