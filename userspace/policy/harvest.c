#include "policy/harvest.h"

#include <ctype.h>

#define MAX_STEPS 31
#define MAX_EMBEDDING 3 /* JSON within a string within JSON */
#define MAX_FOLDED 1024

/* Text is cut at each of these in turn, and the pieces of every level are candidates. */
static const char *const cuts[] = { "\r\n", " \t\"'`()[]{}<>,;|*", "=:#" };
static const char sentence_ends[] = " \t.:!?";

struct harvester {
    const struct result_pattern *pattern;
    void (*take)(void *context, struct text value);
    void *context;
    size_t left;
    unsigned embedding;
};

static int read_step(const struct field *field, struct text written, struct text *ret)
{
    char *step = arena_alloc(field->arena, written.len + 1, 1);
    size_t len = 0;

    if (!step)
        return field_error(field, "out of memory");
    for (size_t i = 0; i < written.len; i++) {
        step[len++] = written.ptr[i];
        if (written.ptr[i] != '~')
            continue;
        if (written.ptr[++i] == '1')
            step[len - 1] = '/';
        else if (written.ptr[i] != '0')
            return field_error(field, "in a pointer, write '~' as ~0 and '/' as ~1");
    }
    *ret = (struct text){ step, len };
    return 0;
}

int result_pattern_read(const struct field *field, struct result_pattern *ret)
{
    const char *rest = field->value->text;
    int r = 0;

    if (*rest != '/')
        return field_error(field, "'%s' takes a JSON Pointer, such as /items/*/id", field->name);
    *ret = (struct result_pattern){ arena_alloc(field->arena, MAX_STEPS, sizeof(struct text)), 0 };
    if (!ret->steps)
        return field_error(field, "out of memory");
    while (*rest && r == 0) {
        struct text step = { rest + 1, strcspn(rest + 1, "/") };
        if (ret->count == MAX_STEPS)
            return field_error(field, "a pointer has at most %d steps", MAX_STEPS);
        r = read_step(field, step, &ret->steps[ret->count++]);
        rest = step.ptr + step.len;
    }
    return r;
}

struct text handle_spelling(const struct json_node *value, struct buf *scratch)
{
    uint64_t count;

    if (json_is(value, JSON_KIND_STRING))
        return json_decode(value, scratch);
    if (!json_read_count(value, &count) || count == UINT64_MAX)
        return json_source(value);
    buf_clear(scratch);
    buf_add_uint(scratch, count);
    return buf_text(scratch);
}

static void offer(struct harvester *harvester, struct text value)
{
    if (harvester->left == 0)
        return;
    harvester->left--;
    if (value.len)
        harvester->take(harvester->context, value);
}

/* Plain text */

static bool is_one_of(char byte, const char *set)
{
    return byte && strchr(set, byte);
}

static struct text trim(struct text text)
{
    while (text.len && is_one_of(text.ptr[0], " \t"))
        text = text_skip(text, 1);
    while (text.len && is_one_of(text.ptr[text.len - 1], sentence_ends))
        text.len--;
    return text;
}

static void offer_pieces(struct harvester *harvester, struct text text, size_t level)
{
    for (size_t start = 0, end; start < text.len && harvester->left; start = end + 1) {
        for (end = start; end < text.len && !is_one_of(text.ptr[end], cuts[level]);)
            end++;
        struct text piece = trim((struct text){ text.ptr + start, end - start });
        if (level == 0 || piece.len < text.len)
            offer(harvester, piece);
        if (level + 1 < ARRAY_SIZE(cuts))
            offer_pieces(harvester, piece, level + 1);
    }
}

/* JSON. A state has a bit for each count of the pattern's steps that the way here can match. */

static uint32_t skip_any_depth(const struct result_pattern *pattern, uint32_t state)
{
    for (size_t i = 0; i < pattern->count; i++)
        if ((state & 1U << i) && text_is(pattern->steps[i], "**"))
            state |= 2U << i;
    return state;
}

/* `key` is NULL for an element. */
static uint32_t step_into(const struct result_pattern *pattern, uint32_t state,
                          const struct json_node *key, size_t index)
{
    char digits[24];
    uint32_t next = 0;

    for (size_t i = 0; i < pattern->count; i++) {
        struct text step = pattern->steps[i];
        if (!(state & 1U << i))
            continue;
        if (text_is(step, "**"))
            next |= 1U << i;
        else if (text_is(step, "*") || json_decodes_to(key, step) ||
                 (!key && isdigit((uint8_t)step.ptr[0]) &&
                  snprintf(digits, sizeof(digits), "%zu", index) > 0 && text_is(step, digits)))
            next |= 2U << i;
    }
    return skip_any_depth(pattern, next);
}

static void walk(struct harvester *harvester, const struct json_node *node, uint32_t state)
{
    const struct result_pattern *pattern = harvester->pattern;
    size_t index = 0;

    if (!state || !harvester->left)
        return;
    if (json_is(node, JSON_KIND_OBJECT)) {
        JSON_EACH_MEMBER(key, node)
            walk(harvester, key + 1, step_into(pattern, state, key, 0));
    } else if (json_is(node, JSON_KIND_ARRAY)) {
        JSON_EACH_ELEMENT(element, node)
            walk(harvester, element, step_into(pattern, state, NULL, index++));
    } else if ((state & 1U << pattern->count) &&
               (json_is(node, JSON_KIND_STRING) || json_is(node, JSON_KIND_NUMBER))) {
        AUTO(buf_free) struct buf scratch = { 0 };
        offer(harvester, handle_spelling(node, &scratch));
    }
}

static void offer_json(struct harvester *harvester, const struct json_node *root)
{
    if (root)
        walk(harvester, root, skip_any_depth(harvester->pattern, 1));
}

static void offer_text(struct harvester *harvester, const struct json_node *string, bool words)
{
    AUTO(buf_free) struct buf scratch = { 0 };
    AUTO(json_doc_free) struct json_doc doc = { 0 };
    struct json_failure failure;

    if (!json_is(string, JSON_KIND_STRING))
        return;
    struct text text = json_decode(string, &scratch);
    const struct json_node *root = json_scan(&doc, text, JSON_DEFAULT_DEPTH, &failure);
    offer_json(harvester, root);
    /* An id such as 12e4 is also a number, which has another spelling. */
    if (words && (!root || root->kind < JSON_KIND_STRING))
        offer_pieces(harvester, text, 0);
}

void harvest_result(const struct json_node *result, const struct result_pattern *pattern,
                    void (*take)(void *context, struct text value), void *context)
{
    struct text any_depth = TEXT("**");
    const struct result_pattern everything = { &any_depth, 1 };
    struct harvester harvester = { pattern ? pattern : &everything, take, context,
                                   HARVEST_MAX_VALUES, 0 };
    const struct json_node *content = json_member(result, "content");

    offer_json(&harvester, json_member(result, "structuredContent"));
    if (!json_is(content, JSON_KIND_ARRAY))
        return;
    JSON_EACH_ELEMENT(block, content) {
        const struct json_node *resource = json_member(block, "resource");
        offer_text(&harvester, json_member(resource ? resource : block, "text"), !pattern);
        if (!pattern)
            offer_json(&harvester, json_member(resource ? resource : block, "uri"));
    }
}

/* Echoes. A server may change the case of what it was sent, or return a part of it, so a call is
 * cut more finely than a result is. */

static uint64_t folded_hash(struct text value)
{
    char folded[MAX_FOLDED];
    size_t len = MIN(value.len, sizeof(folded));

    for (size_t i = 0; i < len; i++)
        folded[i] = (char)tolower((uint8_t)value.ptr[i]);
    return table_hash((struct text){ folded, len }) + value.len;
}

static void take_echo(void *hashes, struct text value)
{
    uint64_t hash = folded_hash(value);
    buf_add(hashes, &hash, sizeof(hash));
}

static void offer_names(struct harvester *harvester, struct text text)
{
    for (size_t start = 0, end; start < text.len && harvester->left; start = end + 1) {
        for (end = start;
             end < text.len && (isalnum((uint8_t)text.ptr[end]) || is_one_of(text.ptr[end], "-_"));)
            end++;
        if (end > start)
            offer(harvester, (struct text){ text.ptr + start, end - start });
    }
}

static void offer_sent(struct harvester *harvester, const struct json_node *root);

static void offer_sent_scalar(struct harvester *harvester, const struct json_node *node)
{
    AUTO(buf_free) struct buf scratch = { 0 };
    AUTO(json_doc_free) struct json_doc doc = { 0 };
    struct json_failure failure;
    struct text text = handle_spelling(node, &scratch);

    if (scratch.failed)
        harvester->left = 0;
    offer(harvester, text);
    if (json_is(node, JSON_KIND_NUMBER)) {
        offer(harvester, json_source(node));
        return;
    }
    offer_pieces(harvester, text, 0);
    offer_names(harvester, text);
    if (harvester->embedding < MAX_EMBEDDING) {
        harvester->embedding++;
        offer_sent(harvester, json_scan(&doc, text, JSON_DEFAULT_DEPTH, &failure));
        harvester->embedding--;
    }
}

static void offer_sent(struct harvester *harvester, const struct json_node *root)
{
    for (size_t i = 0; root && i < root->span && harvester->left; i++)
        if (json_is(&root[i], JSON_KIND_STRING) || json_is(&root[i], JSON_KIND_NUMBER))
            offer_sent_scalar(harvester, &root[i]);
}

static int compare_hashes(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

void echoes_gather(struct echoes *echoes, const struct json_node *params)
{
    struct buf *hashes = &echoes->hashes;
    struct harvester harvester = { .take = take_echo,
                                   .context = hashes,
                                   .left = HARVEST_MAX_VALUES };

    offer_sent(&harvester, json_member(params, "arguments"));
    offer_sent(&harvester, json_member(params, "inputResponses"));
    echoes->incomplete = harvester.left == 0 || hashes->failed;
    if (echoes->incomplete)
        buf_free(hashes);
    if (hashes->len)
        qsort(hashes->ptr, hashes->len / sizeof(uint64_t), sizeof(uint64_t), compare_hashes);
}

bool echoes_hold(const struct echoes *echoes, struct text value)
{
    const struct buf *hashes = &echoes->hashes;
    uint64_t hash = folded_hash(value);

    return echoes->incomplete ||
           (hashes->len &&
            bsearch(&hash, hashes->ptr, hashes->len / sizeof(hash), sizeof(hash), compare_hashes));
}
