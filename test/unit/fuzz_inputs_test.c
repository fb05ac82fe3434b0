/* Runs each fuzz target on its seeds, and on the inputs that once broke it. Those that read a
 * stream run with many cutters, since any split must give the same messages and verdicts. */
#include "base/file.h"
#include "base/log.h"
#include "test/fuzz/fuzz.h"

#define CUTTERS 32

/* Which byte of its input each of them takes its cutter from. */
static const struct {
    void (*run)(struct text input);
    size_t offset;
} cutters[] = {
    { fuzz_body, 1 }, { fuzz_http, 0 }, { fuzz_json, 0 }, { fuzz_judge, 1 }, { fuzz_mask, 3 }
};

struct target {
    const char *path;
    void (*run)(struct text input);
    unsigned line; /* 0 unless one is being run */
};

/* The escapes are those of printf(1): \n, \r, \t, \xHH and \\. */
static void unescape(struct text line, struct buf *out)
{
    for (const char *at = line.ptr, *end = at + line.len; at < end; at++) {
        char byte = *at;
        if (byte == '\\' && at[1] == 'x') {
            byte = (char)strtoul((char[]){ at[2], at[3], '\0' }, NULL, 16);
            at += 3;
        } else if (byte == '\\') {
            const char *known = strchr("nrt\\", *++at);
            assert_true(known && *known);
            byte = *at == 'n' ? '\n' : *at == 'r' ? '\r' : *at == 't' ? '\t' : '\\';
        }
        buf_add_char(out, byte);
    }
}

static void read_or_fail(const char *path, struct buf *content)
{
    int r = file_read(path, MIB, content);

    if (r < 0)
        fail_msg("%s: %s", path, strerror(-r));
}

static void run_line(const struct target *target, struct text line)
{
    AUTO(buf_free) struct buf bytes = { 0 }, path = { 0 };

    if (text_starts_with(line, TEXT("< "))) {
        buf_add_text(&path, text_skip(line, 2));
        read_or_fail(buf_string(&path), &bytes);
    } else {
        unescape(line, &bytes);
    }
    ISOLATED(input, buf_text(&bytes));
    target->run(input);
    for (size_t i = 0; i < ARRAY_SIZE(cutters); i++) {
        if (cutters[i].run != target->run || cutters[i].offset >= input.len)
            continue;
        /* From a byte at a time to pieces of up to 200. */
        for (unsigned round = 0; round < CUTTERS; round++) {
            input_bytes[cutters[i].offset] = (char)('0' + round * (round + 1) / 2);
            target->run(input);
        }
    }
}

static void replay(void **state)
{
    AUTO(buf_free) struct buf file = { 0 };
    struct target *target = *state;
    size_t inputs = 0;

    read_or_fail(target->path, &file);
    for (struct text rest = buf_text(&file); rest.len;) {
        struct text line = take_until(&rest, TEXT("\n"));
        target->line++;
        if (line.len == 0 || text_starts_with(line, TEXT("# ")))
            continue;
        run_line(target, line);
        inputs++;
    }
    target->line = 0;
    assert_true(inputs > 0);
}

static int name_the_failed_line(void **state)
{
    const struct target *target = *state;

    if (target->line)
        print_error("the input is at %s:%u\n", target->path, target->line);
    return 0;
}

#define REPLAY(name)                                                                               \
    { #name, replay, NULL, name_the_failed_line,                                                   \
      &(struct target){ "test/fuzz/inputs/" #name ".txt", fuzz_##name, 0 } },

int main(void)
{
    const struct CMUnitTest tests[] = { EACH_FUZZ_TARGET(REPLAY) };

    log_quiet = true;
    return cmocka_run_group_tests(tests, NULL, NULL);
}
