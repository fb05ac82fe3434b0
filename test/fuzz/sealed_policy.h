/* Loads a policy from memory, as the engine does, so that no input can have a file opened. */
#pragma once

#include <errno.h>

#include "base/clock.h"
#include "policy/judge.h"
#include "test/fuzz/fuzz.h"

#define SOME_MOMENT ((struct moment){ 1800000000 * NS_PER_S, NS_PER_S })

struct policy_texts {
    struct text yaml, tools; /* without tools, there is no --tools */
    struct text keys;        /* the file /keys */
    struct text zone;        /* the time zone Zone */
};

static inline void pack_file(struct buf *packed, const char *path, struct text content)
{
    const uint64_t head[] = { strlen(path), content.len, 0 };

    buf_add(packed, head, sizeof(head));
    buf_add_string(packed, path);
    buf_add_text(packed, content);
}

static inline struct policy *load_sealed_policy(struct policy_texts texts)
{
    AUTO(policy_files_free) struct policy_files files = { 0 };
    AUTO(buf_free) struct buf packed = { 0 };
    const struct policy_options options = {
        .path = "/policy",
        .tools_paths = (const char *const[]){ "/tools" },
        .tools_path_count = texts.tools.len > 0,
        .files = &files,
        .default_mode = MODE_ENFORCE,
    };
    struct policy *policy = NULL;

    pack_file(&packed, "/policy", texts.yaml);
    pack_file(&packed, "/tools", texts.tools);
    pack_file(&packed, "/keys", texts.keys);
    pack_file(&packed, "/usr/share/zoneinfo/Zone", texts.zone);
    assert_int_equal(policy_files_unpack(&files, buf_text(&packed)), 0);
    int r = policy_load(&options, &policy);
    assert_int_equal(r == 0, policy != NULL);
    return policy;
}

/* A judge with one stream. */
struct bench {
    struct judge *judge;
    const struct policy_server *server;
    struct session session;
};

static inline void bench_open(struct bench *bench, const struct policy *policy)
{
    *bench = (struct bench){ .judge = judge_new(policy, &(struct judge_host){ 0 }),
                             .server = policy_server_at(policy, 0) };
    assert_int_equal(judge_begin_session(bench->judge, &bench->session), 0);
}

static inline void bench_close(struct bench *bench)
{
    judge_end_session(bench->judge, &bench->session);
    judge_free(bench->judge);
}

#define BENCH(name, policy)                                                                        \
    AUTO(bench_close) struct bench name;                                                           \
    bench_open(&(name), policy)

/* Every path resolves to itself, and no service is asked. */
static inline const struct ruling *bench_judge(struct bench *bench, struct judge_request request)
{
    AUTO(facts_clear) struct facts facts = { 0 };

    request.server = bench->server;
    request.session = &bench->session;
    request.facts = &facts;
    request.now = SOME_MOMENT;
    for (;;) {
        const struct ruling *ruling = judge_message(bench->judge, &request);
        if (!ruling->needs_facts)
            return ruling;
        assert_true(facts.unanswered > 0);
        for (struct fact *fact = facts.first; fact; fact = fact->next)
            if (!fact->answered && fact->question.kind != FACT_SERVICE)
                facts_answer(&facts, fact, 0, fact->question.subject);
        facts_fail(&facts, -ECONNREFUSED);
    }
}

static inline const struct http_request *plain_post(void)
{
    static const struct http_head head = { .version = HTTP_1_1,
                                           .method = { "POST", 4 },
                                           .target = { "/mcp", 4 } };
    static const struct peer peer = { .family = PEER_IP };
    static const struct http_request request = { .head = &head, .peer = &peer };

    return &request;
}
