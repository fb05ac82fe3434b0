/* Usage: mask_matches DIRECTORY [DETECTOR...]
 * Searches each text file in a tree as a masker would. Prints every match, unmasked, on stdout, and
 * the matches per megabyte of each kind on stderr. */
#include "detect/mask_escape.h"
#include "detect/mask_rules.h"
#include "tools/bench/corpus.h"

#define MAX_KINDS 128
#define CONTEXT_LEN 30
#define SHOWN_LEN 80

static struct mask_rules *rules;
static struct mask_count totals[MAX_KINDS];
static size_t total_bytes, total_files;

static void print_match(const char *path, const struct mask_finding *finding, struct text text)
{
    AUTO(buf_free) struct buf line = { 0 };
    size_t before = MIN(finding->start, CONTEXT_LEN), len = finding->end - finding->start;

    buf_add_printable(&line, (struct text){ text.ptr + finding->start - before, before });
    buf_add_char(&line, '\t');
    buf_add_printable(&line, (struct text){ text.ptr + finding->start, MIN(len, SHOWN_LEN) });
    printf("%s\t%s\t%s\n", finding->kind, buf_string(&line), path);
}

static void count(const char *kind)
{
    size_t i = 0;

    while (i < MAX_KINDS - 1 && totals[i].kind && strcmp(totals[i].kind, kind) != 0)
        i++;
    totals[i].kind = kind;
    totals[i].count++;
}

/* Decodes as a masker does, which itself never tells what it matched. */
static void decode(struct buf *out, struct text content)
{
    AUTO(buf_free) struct buf quoted = { 0 };

    corpus_add_escaped(&quoted, content);
    for (struct text raw = buf_text(&quoted); !quoted.failed && raw.len > 0;) {
        struct mask_escape escape = { 1, 1, { raw.ptr[0] } };
        if (raw.ptr[0] == '\\')
            escape = mask_escape_read(raw, false);
        buf_add(out, escape.bytes, escape.len);
        raw = text_skip(raw, escape.raw_len);
    }
    buf_add_string(out, MASK_AFTER_VALUE);
}

static void search_file(const char *path, struct text content)
{
    AUTO(buf_free) struct buf text = { 0 }, found = { 0 };

    decode(&text, content);
    if (text.failed || mask_search_run(rules, buf_text(&text), false, &found) < 0)
        abort();
    const struct mask_finding *findings = (const struct mask_finding *)found.ptr;
    for (size_t i = 0; i < found.len / sizeof(*findings); i++) {
        print_match(path, &findings[i], buf_text(&text));
        count(findings[i].kind);
    }
    total_bytes += content.len;
    total_files++;
}

int main(int argc, char **argv)
{
    static const char *const usual[] = { "secrets", "pii" };
    struct mask_config config = { .detectors = usual, .detector_count = ARRAY_SIZE(usual) };
    AUTO(buf_free) struct buf why = { 0 };

    if (argc > 2) {
        config.detectors = (const char *const *)argv + 2;
        config.detector_count = argc - 2;
    }
    if (argc < 2 || mask_rules_new(&config, &rules, &why) < 0 ||
        !corpus_walk(argv[1], search_file)) {
        fprintf(stderr, "%s\n", why.len ? why.ptr : "usage: mask_matches DIRECTORY [DETECTOR...]");
        return 2;
    }
    double megabytes = (double)total_bytes / 1e6;
    fprintf(stderr, "%zu files, %.1f MB\n", total_files, megabytes);
    for (size_t i = 0; i < MAX_KINDS && totals[i].kind; i++)
        fprintf(stderr, "%-20s %6zu %8.2f per MB\n", totals[i].kind, totals[i].count,
                (double)totals[i].count / megabytes);
    mask_rules_free(rules);
    return 0;
}
