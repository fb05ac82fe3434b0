/* Usage: mask_speed DIRECTORY
 * Times masking on one core: of the text files in a tree, each as one result, and of input made to
 * be slow. Takes the best of a few runs, in processor time. */
#include "base/clock.h"
#include "detect/mask.h"
#include "tools/bench/corpus.h"

#define RUNS 5
#define BATCH_LEN (256 * KIB) /* copied just before it is timed, as the engine copies a write */
#define MAX_CORPUS (128 * MIB)
#define HOSTILE_LEN (2 * MIB)

static struct buf corpus;

static void add_file(UNUSED const char *path, struct text content)
{
    if (corpus.len < MAX_CORPUS)
        corpus_add_result(&corpus, content);
}

static double cpu_seconds(void)
{
    return (double)clock_ns(CLOCK_THREAD_CPUTIME_ID) / (double)NS_PER_S;
}

/* Feeds each line in pieces of at most `limit` bytes. */
static void feed(struct masker *masker, struct buf *stream, size_t limit)
{
    struct mask_change change;

    for (size_t at = 0, len; at < stream->len; at += len) {
        len = MIN(limit, stream->len - at);
        const char *line_end = memchr(stream->ptr + at, '\n', len);
        len = line_end ? (size_t)(line_end + 1 - stream->ptr) - at : len;
        if (masker_feed(masker, stream->ptr + at, len, NULL, NULL, &change) < 0)
            abort();
    }
}

static void measure(const char *name, struct mask_rules *rules, struct text stream, size_t limit)
{
    AUTO(masker_freep) struct masker *masker = masker_new(rules, MASK_SYNTAX_LINES);
    AUTO(buf_free) struct buf copy = { 0 };
    double best = 0;

    for (int run = 0; run < RUNS; run++) {
        double seconds = 0;
        for (struct text rest = stream; rest.len > 0; rest = text_skip(rest, copy.len)) {
            size_t least = MIN(rest.len - 1, BATCH_LEN);
            const char *last = memchr(rest.ptr + least, '\n', rest.len - least);
            buf_truncate(&copy, 0);
            buf_add(&copy, rest.ptr, last + 1 - rest.ptr);
            if (!masker || copy.failed)
                abort();
            double start = cpu_seconds();
            feed(masker, &copy, limit);
            seconds += cpu_seconds() - start;
        }
        best = MAX(best, (double)stream.len / seconds);
    }
    printf("  %-44s %6.0f MB/s\n", name, best / 1e6);
}

static void measure_hostile(struct mask_rules *rules)
{
    static const char *const units[] = {
        "4", "4 ", "4111 ", "@", "a@", "a@b.co ", "\\", "-----BEGIN ", "password=", "eyJ-", "DE44 ",
    };

    for (size_t i = 0; i < ARRAY_SIZE(units); i++) {
        AUTO(buf_free) struct buf text = { 0 }, stream = { 0 }, name = { 0 };
        while (text.len < HOSTILE_LEN && !text.failed)
            buf_add_string(&text, units[i]);
        corpus_add_result(&stream, buf_text(&text));
        buf_printf(&name, "nothing but \"%s\"", units[i]);
        measure(buf_string(&name), rules, buf_text(&stream), SIZE_MAX);
    }
}

static struct mask_rules *compile(const char *const *detectors, size_t count)
{
    struct mask_config config = { .detectors = detectors, .detector_count = count };
    AUTO(buf_free) struct buf why = { 0 };
    struct mask_rules *rules;
    double start = cpu_seconds();

    if (mask_rules_new(&config, &rules, &why) < 0) {
        fprintf(stderr, "%s\n", buf_string(&why));
        exit(2);
    }
    for (size_t i = 0; i < count; i++)
        printf("%s, ", detectors[i]);
    printf("compiled in %.0f ms\n", (cpu_seconds() - start) * 1e3);
    return rules;
}

int main(int argc, char **argv)
{
    static const char *const detectors[] = { "secrets", "pii", "ip", "aadhaar", "pan", "upi" };
    static const size_t counts[] = { 1, 2, ARRAY_SIZE(detectors) };

    if (argc != 2 || !corpus_walk(argv[1], add_file) || corpus.len == 0) {
        fputs("usage: mask_speed DIRECTORY\n", stderr);
        return 2;
    }
    printf("Masking %.0f MB of results\n", (double)corpus.len / 1e6);
    for (size_t i = 0; i < ARRAY_SIZE(counts); i++) {
        AUTO(mask_rules_freep) struct mask_rules *rules = compile(detectors, counts[i]);
        measure("whole messages", rules, buf_text(&corpus), SIZE_MAX);
        measure("pieces of 4096 bytes", rules, buf_text(&corpus), 4096);
        if (counts[i] == 2)
            measure_hostile(rules);
    }
    buf_free(&corpus);
    return 0;
}
