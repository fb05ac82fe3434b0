/* Usage: rewrites TOOLS <MESSAGES
 * Judges each line as if the server already had each count of its first bytes, over stdio and over
 * HTTP. Prints the line's number, the verdicts' initials, and in hex what the server would read. */
#include "base/file.h"
#include "test/fuzz/sealed_policy.h"

#define POLICY "version: 1\nservers: [{name: a}]\n"

static void print_outcome(struct bench *bench, size_t number, struct judge_request request)
{
    const struct ruling *ruling = bench_judge(bench, request);
    struct text read = ruling->replacement.len ? ruling->replacement : request.frame.bytes;

    printf("%zu ", number);
    for (size_t i = 0; i < ruling->count; i++)
        putchar(verdict_name(ruling->decisions[i].verdict)[0]);
    putchar(' ');
    for (size_t i = 0; i < read.len; i++) {
        uint8_t byte = (i < request.released ? request.frame.bytes : read).ptr[i];
        putchar("0123456789abcdef"[byte >> 4]);
        putchar("0123456789abcdef"[byte & 0xf]);
    }
    putchar('\n');
}

static void judge_every_split(struct bench *bench, size_t number, struct text line)
{
    for (size_t released = 0; released < line.len; released++) {
        struct framer framer = { 0 };
        framer_feed(&framer, (struct text){ line.ptr, released });
        framer_feed(&framer, text_skip(line, released));
        struct judge_request request = { .frame = { line, framer.len, &framer.hints },
                                         .released = released };
        print_outcome(bench, number, request);
        request.http = plain_post();
        print_outcome(bench, number, request);
    }
}

int main(int argc, char **argv)
{
    AUTO(buf_free) struct buf lines = { 0 };
    AUTO(policy_freep)
    struct policy *policy = load_sealed_policy(
        (struct policy_texts){ .yaml = TEXT(POLICY), .tools = text_of(argv[argc - 1]) });

    if (!policy || file_read_fd(STDIN_FILENO, MIB, &lines) < 0)
        return EXIT_FAILURE;
    BENCH(bench, policy);
    struct text rest = buf_text(&lines);
    for (size_t number = 0; rest.len; number++)
        judge_every_split(&bench, number, take_until(&rest, TEXT("\n")));
    return EXIT_SUCCESS;
}
