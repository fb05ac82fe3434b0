/* The gate's side of verdict.mjs: verdict OPENING
 *
 * OPENING holds a tools/list request and its answer, a line each. For each line "ROUNDS FILE" on
 * stdin, this frames and judges the calls in FILE that many times over, and prints the thread's CPU
 * time in nanoseconds, how many calls it allowed, and the rule of the last refusal or "-". */
#include <inttypes.h>
#include <limits.h>

#include "base/clock.h"
#include "base/file.h"
#include "policy/judge.h"

#define MAX_FILE (64 * MIB)

struct bench {
    struct judge *judge;
    struct session session;
    struct facts facts;
    struct framer framer;
    struct judge_request request;
    uint64_t allowed;
    const char *refusal;
};

static void judge_calls(struct bench *bench, struct text input)
{
    while (input.len) {
        struct framer_step step = framer_feed(&bench->framer, input);
        struct text bytes = { input.ptr + step.skipped, step.taken };
        input = text_skip(input, step.skipped + step.taken);
        if (!step.ended)
            continue;
        bench->request.frame = (struct frame){ bytes, bytes.len, &bench->framer.hints };
        const struct decision *decision = judge_message(bench->judge, &bench->request)->decisions;
        if (decision->rule)
            bench->refusal = decision->rule;
        else
            bench->allowed++;
    }
}

static bool learn_tools(struct bench *bench, const char *path)
{
    AUTO(buf_free) struct buf opening = { 0 };
    const struct judge_request *request = &bench->request;

    if (file_read(path, MAX_FILE, &opening) < 0)
        return false;
    size_t request_len = strcspn(buf_string(&opening), "\n");
    judge_calls(bench, (struct text){ opening.ptr, MIN(request_len + 1, opening.len) });
    unsigned news = judge_note_output(bench->judge, request->server, request->session, request->now,
                                      text_skip(buf_text(&opening), request_len));
    judge_review(bench->judge, request->server, request->session);
    return news & CONVERSATION_CONTRACTS_CHANGED;
}

static bool take_turn(struct bench *bench, char *order)
{
    AUTO(buf_free) struct buf calls = { 0 };
    char *path;
    unsigned long rounds = strtoul(order, &path, 10);

    path[strcspn(path, "\n")] = '\0';
    if (*path != ' ' || file_read(path + 1, MAX_FILE, &calls) < 0)
        return false;
    bench->allowed = 0;
    bench->refusal = "-";
    uint64_t start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    while (rounds--)
        judge_calls(bench, buf_text(&calls));
    printf("%" PRIu64 " %" PRIu64 " %s\n", clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns,
           bench->allowed, bench->refusal);
    return fflush(stdout) == 0;
}

int main(int argc, char **argv)
{
    static struct bench bench;
    AUTO(policy_freep) struct policy *policy = NULL;
    char order[PATH_MAX + 32];

    if (argc != 2) {
        fputs("Usage: verdict OPENING (verdict.mjs runs it)\n", stderr);
        return 2;
    }
    if (policy_load(&(struct policy_options){ .default_mode = MODE_ENFORCE }, &policy) < 0)
        return 1;
    bench.judge = judge_new(policy, &(struct judge_host){ 0 });
    bench.request = (struct judge_request){ .server = policy_fallback(policy, true),
                                            .session = &bench.session,
                                            .facts = &bench.facts,
                                            .now = { unix_ns(), monotonic_ns() } };
    if (!bench.judge || judge_begin_session(bench.judge, &bench.session) < 0 ||
        !learn_tools(&bench, argv[1])) {
        fprintf(stderr, "verdict: cannot learn tools from %s\n", argv[1]);
        return 1;
    }
    while (fgets(order, sizeof(order), stdin)) {
        if (!take_turn(&bench, order)) {
            fprintf(stderr, "verdict: cannot carry out '%s'\n", order);
            return 1;
        }
    }
    judge_end_session(bench.judge, &bench.session);
    judge_free(bench.judge);
    return 0;
}
