#include "detect/mask_search.h"

#include <errno.h>
#include <strings.h>

#include "detect/mask_rules.h"
#include "detect/pii.h"

struct scan {
    struct mask_search search;
    /* Vectorscan reports every end of a match; each pattern's latest finding takes them in. */
    struct mask_finding growing[MASK_MAX_PATTERNS];
};

bool mask_mentions(struct text text, const char *const *words)
{
    for (size_t at = 0; at < text.len; at++)
        for (const char *const *word = words; *word; word++)
            if ((text.ptr[at] | 0x20) == (**word | 0x20) && strlen(*word) <= text.len - at &&
                !strncasecmp(text.ptr + at, *word, strlen(*word)))
                return true;
    return false;
}

bool mask_is_word(struct text text, const char *const *words)
{
    for (; *words && text.len > 0; words++)
        if ((text.ptr[0] | 0x20) == (**words | 0x20) && strlen(*words) == text.len &&
            !strncasecmp(text.ptr, *words, text.len))
            return true;
    return false;
}

size_t mask_search_add(struct mask_search *search, struct mask_finding finding)
{
    finding.is_open = search->more && (finding.is_open || finding.end == search->text.len);
    if (finding.start < finding.end)
        buf_add(search->findings, &finding, sizeof(finding));
    return finding.end;
}

static bool is_in_joint(const struct mask_search *search, size_t at)
{
    return mask_byte(search, at) >= 0xfe ||
           (mask_byte(search, at) == '\n' &&
            (mask_byte(search, at - 1) >= 0xfe || mask_byte(search, at + 1) >= 0xfe));
}

/* Patterns match bytes, so one may end inside a character or run on into a joint. */
static void add_pattern_finding(struct mask_search *search, struct mask_finding finding)
{
    while (finding.start < finding.end && is_in_joint(search, finding.start))
        finding.start++;
    while (finding.start < finding.end && is_in_joint(search, finding.end - 1))
        finding.end--;
    if (finding.start == finding.end)
        return;
    for (int i = 0; i < 3 && finding.start > 0; i++)
        finding.start -= (mask_byte(search, finding.start) & 0xc0) == 0x80;
    for (int i = 0; i < 3; i++)
        finding.end += (mask_byte(search, finding.end) & 0xc0) == 0x80;
    finding.context = finding.start;
    mask_search_add(search, finding);
}

static void grow_pattern_finding(struct scan *scan, size_t pattern, size_t start, size_t end)
{
    struct mask_finding *finding = &scan->growing[pattern];

    if (start < finding->end) {
        finding->start = MIN(finding->start, start);
        finding->end = MAX(finding->end, end);
        return;
    }
    add_pattern_finding(&scan->search, *finding);
    *finding = (struct mask_finding){
        .kind = scan->search.rules->pattern_names[pattern],
        .start = start,
        .end = end,
    };
}

static int on_match(unsigned id, unsigned long long start, unsigned long long end,
                    UNUSED unsigned flags, void *context)
{
    struct scan *scan = context;
    struct mask_search *search = &scan->search;

    if (id >= search->rules->mark_count) {
        grow_pattern_finding(scan, id - search->rules->mark_count, start, end);
        return 0;
    }
    const struct mask_mark *mark = &search->rules->marks[id];
    if (mark->any_case)
        for (const char *rest = mark->text + strnlen(mark->text, MASK_SOUGHT_LEN); *rest; rest++)
            if (tolower(mask_byte(search, end++)) != tolower((uint8_t)*rest))
                return 0;
    if (end > search->resume[mark->family]) {
        size_t resume = mark->detect(search, mark, end);
        search->resume[mark->family] = MAX(search->resume[mark->family], resume);
    }
    return 0;
}

static int stop(UNUSED unsigned id, UNUSED unsigned long long start, UNUSED unsigned long long end,
                UNUSED unsigned flags, UNUSED void *context)
{
    return 1;
}

static bool is_excepted(const struct mask_search *search, const struct mask_finding *finding)
{
    const struct mask_rules *rules = search->rules;

    return rules->exceptions && hs_scan(rules->exceptions, search->text.ptr + finding->start,
                                        finding->end - finding->start, 0, rules->scratch, stop,
                                        NULL) == HS_SCAN_TERMINATED;
}

/* Of two that start together, the longer names the kind. */
static int compare_findings(const void *left, const void *right)
{
    const struct mask_finding *a = left, *b = right;

    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    if (a->end != b->end)
        return a->end > b->end ? -1 : 1;
    return a->is_vague - b->is_vague ?: strcmp(a->kind, b->kind);
}

static void sort_and_merge(struct mask_search *search)
{
    struct mask_finding *findings = (struct mask_finding *)search->findings->ptr, *last = NULL;
    size_t count = search->findings->len / sizeof(*findings), kept = 0, sorted = 1;

    while (sorted < count && compare_findings(&findings[sorted - 1], &findings[sorted]) <= 0)
        sorted++;
    if (sorted < count)
        qsort(findings, count, sizeof(*findings), compare_findings);
    for (size_t i = 0; i < count; i++) {
        if (is_excepted(search, &findings[i]))
            continue;
        if (last && findings[i].start < last->end) {
            last->context = MIN(last->context, findings[i].context);
            last->end = MAX(last->end, findings[i].end);
            last->is_open |= findings[i].is_open;
            last->is_opaque |= findings[i].is_opaque;
        } else {
            last = &findings[kept++];
            *last = findings[i];
        }
    }
    buf_truncate(search->findings, kept * sizeof(*findings));
}

int mask_search_run(struct mask_rules *rules, struct text text, bool more, struct buf *findings)
{
    struct scan scan;

    buf_clear(findings);
    if (text.len == 0)
        return 0;
    scan.search = (struct mask_search){ rules, text, more, rules->pii, findings, { 0 } };
    memset(scan.growing, 0, rules->pattern_count * sizeof(scan.growing[0]));
    if (rules->database && hs_scan(rules->database, text.ptr, text.len, 0, rules->scratch, on_match,
                                   &scan) != HS_SUCCESS)
        return -ENOMEM;
    if (rules->pii & PII_NUMBERS)
        pii_detect_numbers(&scan.search);
    for (size_t i = 0; i < rules->pattern_count; i++)
        add_pattern_finding(&scan.search, scan.growing[i]);
    sort_and_merge(&scan.search);
    return findings->failed ? -ENOMEM : 0;
}
