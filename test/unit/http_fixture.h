/* A judge whose messages come over HTTP. */
#pragma once

#include <arpa/inet.h>

#include "test/unit/judge_fixture.h"

static struct {
    char lines[8192];
    struct http_field fields[16];
    struct http_head head;
    struct peer peer;
    struct http_request request;
} web;

static inline void set_address(uint8_t address[16], const char *text)
{
    char mapped[64];

    snprintf(mapped, sizeof(mapped), "%s%s", strchr(text, ':') ? "" : "::ffff:", text);
    assert_int_equal(inet_pton(AF_INET6, mapped, address), 1);
}

/* Sets what comes with the next messages. `lines` is "name: value\n" for each field. */
static inline void connect_from(const char *address, const char *lines)
{
    char *rest = web.lines;

    snprintf(web.lines, sizeof(web.lines), "%s", lines);
    web.head = (struct http_head){
        .version = HTTP_1_1, .method = TEXT("POST"), .target = TEXT("/mcp"), .fields = web.fields
    };
    for (char *line; (line = strsep(&rest, "\n")) && *line;) {
        char *value = strstr(line, ": ");
        web.fields[web.head.field_count++] =
            (struct http_field){ { line, value - line }, text_of(value + 2) };
    }
    web.peer = (struct peer){ .family = PEER_IP, .port = 40000, .local_port = 8000 };
    set_address(web.peer.address, address);
    set_address(web.peer.local_address, peer_is_loopback(web.peer.address) ? address : "10.0.0.1");
    web.request = (struct http_request){ .head = &web.head,
                                         .peer = &web.peer,
                                         .session_id = http_value(&web.head, "mcp-session-id") };
}

static inline const struct remote *identify(void)
{
    judge_identify(gate.judge, policy_server_at(gate.policy, 0), &web.request, gate.now,
                   &gate.session.party.remote);
    return &gate.session.party.remote;
}

static inline const struct decision *post_as(const char *quoted, struct judge_request request)
{
    struct text body = json_from_quotes(&gate.line, quoted);
    struct framer framer = { .lenient = true };

    framer_feed(&framer, body);
    identify();
    request.server = policy_server_at(gate.policy, 0);
    request.session = &gate.session;
    request.facts = &gate.facts;
    request.now = gate.now;
    request.http = &web.request;
    request.frame = (struct frame){ body, body.len, &framer.hints };
    gate.ruling = judge_message(gate.judge, &request);
    facts_clear(&gate.facts);
    for (size_t i = 0; i < gate.ruling->count; i++)
        assert_int_equal(gate.ruling->decisions[i].reply.len, 0);
    if (gate.ruling->replacement.len) {
        assert_int_equal(gate.ruling->replacement.len, body.len);
        assert_memory_equal(gate.ruling->replacement.ptr, body.ptr, request.released);
    }
    return gate.ruling->decisions;
}

static inline const struct decision *post(const char *quoted)
{
    return post_as(quoted, (struct judge_request){ 0 });
}

static inline void publish(struct session *session, const char *tools)
{
    AUTO(buf_free) struct buf quoted = { 0 }, line = { 0 };
    const struct policy_server *server = policy_server_at(gate.policy, 0);
    struct text list = json_from_quotes(&line, "{'jsonrpc':'2.0','id':1,'method':'tools/list'}");

    judge_message(gate.judge, &(struct judge_request){ .server = server,
                                                       .session = session,
                                                       .facts = &gate.facts,
                                                       .frame = { list, list.len, NULL } });
    buf_printf(&quoted, "{'jsonrpc':'2.0','id':1,'result':{'tools':%s}}", tools);
    judge_note_output(gate.judge, server, session, gate.now, json_from_quotes(&line, quoted.ptr));
    judge_review(gate.judge, server, session);
}

/* `expected` is a rule, or "" for a plain allow. */
#define assert_posted(quoted, expected)                                                            \
    do {                                                                                           \
        const struct decision *posted_ = post(quoted);                                             \
        assert_string_equal(posted_->rule ? posted_->rule : "", expected);                         \
        assert_int_equal(verdict_refuses(posted_->verdict), *(expected) != '\0');                  \
    } while (0)
