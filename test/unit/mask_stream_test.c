#include <errno.h>

#include "base/clock.h"
#include "test/unit/mask_fixture.h"

#define SECRET_PART "7qZ2k" /* of every made-up credential */

static struct mask_rules *full, *hashing, *withholding;

/* ' is a quote, KEEP an address that has to stay, and HIDE one that has to go. */
static void write_sketch(struct buf *out, const char *sketch, bool masked)
{
    for (; *sketch; sketch++) {
        bool keep = !strncmp(sketch, "KEEP", 4), hide = !strncmp(sketch, "HIDE", 4);
        if (keep || hide) {
            buf_add_string(out, hide && masked ? "*******" : "a@b.org");
            sketch += 3;
        } else {
            buf_add_char(out, *sketch == '\'' ? '"' : *sketch);
        }
    }
}

static void assert_sketch(enum mask_syntax syntax, const char *sketch, const char *reports)
{
    AUTO(run_free) struct run run = { .syntax = syntax };
    AUTO(buf_free) struct buf expected = { 0 };

    write_sketch(&run.stream, sketch, false);
    write_sketch(&expected, sketch, true);
    feed_stream(full, &run);
    assert_text(buf_text(&run.stream), expected.ptr);
    if (reports)
        assert_text(buf_text(&run.reports), reports);

    /* Single bytes are too short to hide an address, but count the same and spare the same. */
    AUTO(run_free) struct run slow = { .syntax = syntax, .piece_len = 1 };
    write_sketch(&slow.stream, sketch, false);
    feed_stream(full, &slow);
    assert_text(buf_text(&slow.reports), buf_string(&run.reports));
    for (size_t i = 0; i < expected.len; i++)
        assert_true(expected.ptr[i] == '*' || expected.ptr[i] == slow.stream.ptr[i]);
}

static void test_only_content_is_masked(UNUSED void **state)
{
    static const char *const sketches[] = {
        "{'id':'KEEP','result':{'content':[{'type':'KEEP','text':'HIDE'},"
        "{'data':'KEEP','mimeType':'KEEP'},{'resource':{'text':'HIDE','blob':'KEEP'}}]}}",
        "{'result':{'structuredContent':{'id':'HIDE','cursor':['HIDE'],'a':{'data':'HIDE',"
        "'tools':'HIDE'}},'nextCursor':'KEEP','requestState':'KEEP','other':'HIDE'},'id':'KEEP'}",
        "{'result':{'contents':[{'text':'HIDE','blob':'KEEP'}]},'\\u0069d':'KEEP'}",
        "{'result':{'description':'HIDE','messages':[{'role':'KEEP','content':{'text':'HIDE'}}]}}",
        "{'result':{'tools':[{'description':'KEEP \\\\\\' \\\\','a':{'text':'KEEP'}}],'b':'HIDE'}}",
        "{'error':{'code':4111111111111111,'message':'HIDE','data':{'taskId':'HIDE'}}}",
        "{'method':'KEEP','params':{'progressToken':'KEEP','message':'HIDE','data':'HIDE',"
        "'_meta':{'progressToken':'KEEP','io.modelcontextprotocol/related-task':{'taskId':'KEEP'},"
        "'note':'HIDE'}}}",
        "{'result':{'taskId':'KEEP','statusMessage':'HIDE','result':{'content':[{'text':'HIDE'}]}}"
        "}",
        "{'result':{'inputRequests':{'KEEP':{'method':'KEEP','params':{'systemPrompt':'HIDE',"
        "'messages':[{'content':[{'toolUseId':'KEEP','content':[{'text':'HIDE'}]}]}]}}}}}",
    };

    for (size_t i = 0; i < ARRAY_SIZE(sketches); i++)
        assert_sketch(MASK_SYNTAX_BODY, sketches[i], NULL);
}

static void test_a_protocol_name_alone_spares_nothing(UNUSED void **state)
{
    static const char *const sketches[] = {
        "{'result':{'url':'HIDE','status':'HIDE','total':'HIDE','params':{'url':'HIDE'}}}",
        "{'error':{'url':'HIDE','code':'HIDE','status':{'a':['HIDE']}}}",
        "{'result':{'content':[{'annotations':{'audience':['HIDE'],'note':'HIDE'}}]}}",
        "{'result':{'content':[{'data':{'data':'HIDE'},'blob':['HIDE']},{'data':'KEEP'}]}}",
        "{'method':'elicitation/create','params':{'url':'KEEP','message':'HIDE'}}",
        "{'params':{'url':'KEEP'},'method':'elicitation/create'}",
        "{'method':'elicitation/create','params':{'url':{'a':'HIDE'}}}",
        "{'method':'notifications/message','params':{'url':'HIDE'}}",
        "{'result':{'inputRequests':{'a':{'url':'HIDE','params':{'url':'KEEP'}}}}}",
        "{'result':{'cur\\u001b[msor':'HIDE'}}",
    };
    AUTO(run_free) struct run run = { 0 };

    for (size_t i = 0; i < ARRAY_SIZE(sketches); i++)
        assert_sketch(MASK_SYNTAX_BODY, sketches[i], NULL);
    feed(withholding, &run, "{\"result\":{\"url\":\"ghp_%36;\",\"status\":\"working\"}}");
    assert_false(holds(buf_text(&run.stream), SECRET_PART));
    assert_text_contains(buf_text(&run.stream), "\"working\"");
}

#define CSI "\\u001b["

static void test_colours_hide_nothing(UNUSED void **state)
{
    static const char *const texts[] = {
        CSI "32mghp_%36;" CSI "0m",
        CSI "1;38;2;255;255;255;48;2;100;100;100mAKIA%^16;",
        CSI "01;31m" CSI "Kghp_" CSI "m" CSI "K%36;",
        CSI "01;31m" CSI "KPASSWORD" CSI "m" CSI "K=%12;",
        CSI "34;1m\\\"password\\\"" CSI "0m" CSI "1;39m: " CSI "0;32m\\\"%12;\\\"" CSI "0m",
        "[\\\"\\" CSI "32mghp_%36;\\\"]",
        "\\u001b(Bghp_%36;",
        "word" CSI "12Gghp_%36;" CSI "3",
    };

    for (size_t i = 0; i < 2 * ARRAY_SIZE(texts); i++) {
        AUTO(buf_free) struct buf plain = { 0 };
        /* Long strings are decoded by other code than short ones. */
        buf_printf(&plain, "{\"result\":\" %s%*s\"}", texts[i / 2], i % 2 ? 300 : 0, "");
        for (size_t cut = 0; cut < plain.len; cut++) {
            AUTO(run_free) struct run run = { .first_len = cut };
            feed(full, &run, plain.ptr);
            assert_int_equal(run.findings, 1);
            assert_false(holds(text_skip(buf_text(&run.stream), cut), "Z"));
            json_decref(parse(buf_text(&run.stream)));
        }
    }
    assert_sketch(MASK_SYNTAX_BODY, "{'result':'" CSI "1m" CSI "32mHIDE" CSI "0m'}", NULL);
}

static void test_lines_survive_logs(UNUSED void **state)
{
    assert_sketch(MASK_SYNTAX_LINES,
                  "ready 'KEEP {\n[INFO] 'KEEP\n{'a\n" UTF8_BOM "{'result':'HIDE','id':'a\\'b'}\r\n"
                  "[{'id':1,'method':'ping'}, {'method':'n','params':['HIDE','HIDE']}]\n",
                  "other   3;response \"a\\\"b\"  32 email=1;request 1 ping 24;"
                  "notification  n 45 email=2;");
}

static void test_only_data_lines_of_events_are_read(UNUSED void **state)
{
    assert_sketch(MASK_SYNTAX_SSE,
                  "event: endpoint\ndata: /m?s=KEEP\n\n: {'result':'KEEP'}\r\n"
                  "data: {'result':\r\nid: 'KEEP'\r\ndata:['HIDE'],\rdata: 'id':12}\r\n\r\n"
                  "data: {'result':'\n\ndata:{'result':'HIDE'}\n\n",
                  "response 12  32 email=1;other   11;response   20 email=1;");
}

static void test_escapes_hide_nothing(UNUSED void **state)
{
    AUTO(run_free) struct run run = { 0 };

    feed(full, &run,
         "{\"result\":[\"\\u0067hp\\u005f%36;\",\"a\\nhf_%34;\",\"db:\\/\\/u:%9;\\u0040h\","
         "\"[\\\"\\\\u0067hp_%36;\\\"]\",\"{\\u0022password\\u0022:\\u0022%5;\\u0022}\"]}");
    assert_int_equal(run.findings, 5);
    assert_false(holds(buf_text(&run.stream), SECRET_PART));
    json_decref(parse(buf_text(&run.stream)));
}

static void test_members_are_masked_by_name_and_stay_distinct(UNUSED void **state)
{
    AUTO(run_free) struct run run = { 0 };

    feed(full, &run,
         "{\"result\":{\"structuredContent\":{\"password\":\"x\",\"n\":4111111111111111,"
         "\"a@b.org\":1,\"c@d.org\":2,\"passwd\":null,\"b\":\"c\",\"pwd\":{\"d\":\"efgh\"}}}}");
    assert_text(
        buf_text(&run.stream),
        "{\"result\":{\"structuredContent\":{\"password\":\"*\",\"n\":1000000000000000,"
        "\"******1\":1,\"******2\":2,\"passwd\":null,\"b\":\"c\",\"pwd\":{\"d\":\"efgh\"}}}}");
}

static void test_the_escaped_copy_gets_the_same_hash(UNUSED void **state)
{
    AUTO(run_free) struct run run = { 0 };
    json_t *data = json_pack("{s:s,s:I,s:s}", "password", "a\"b\\n\n\\ ü😀 and a long tail", "card",
                             (json_int_t)4111111111111111, "to", "é\nsomebody@example.org");
    AUTO(freep) char *copy = json_dumps(data, JSON_ENSURE_ASCII);

    add_result(&run.stream, json_string(copy), data, 0);
    feed_stream(hashing, &run);
    assert_int_equal(run.findings, 6);
    AUTO(json_decrefp) json_t *message = parse(buf_text(&run.stream));
    AUTO(json_decrefp) json_t *inner = parse(text_block(message));
    json_t *outer = json_object_get(json_object_get(message, "result"), "structuredContent");
    assert_true(json_equal(json_object_get(inner, "card"), json_object_get(outer, "card")));
    assert_true(json_equal(json_object_get(inner, "to"), json_object_get(outer, "to")));
    assert_memory_equal(json_string_value(json_object_get(inner, "password")),
                        json_string_value(json_object_get(outer, "password")), 17);
}

static void test_the_later_part_of_a_straddler_is_masked(UNUSED void **state)
{
    static const char *const secrets[] = {
        "ghp_%36;", "db://u:%20;@h", "password='%20;'", "eyJhbGci%20;.eyJ%30;.%43;", "%20;@b.org",
    };

    for (size_t i = 0; i < ARRAY_SIZE(secrets); i++) {
        AUTO(buf_free) struct buf plain = { 0 };
        size_t straddlers = 0;
        buf_add_string(&plain, "{\"result\":\"");
        expand(&plain, secrets[i]);
        buf_add_string(&plain, "\"}");
        for (size_t cut = 1; cut < plain.len; cut++) {
            AUTO(run_free) struct run run = { .first_len = cut };
            feed(full, &run, plain.ptr);
            assert_false(holds(text_skip(buf_text(&run.stream), cut), "Z"));
            assert_int_equal(run.findings, 1);
            if (holds(buf_text(&run.stream), "7"))
                assert_int_equal(run.straddlers, 1);
            if (i < 4)
                assert_false(holds(buf_text(&run.stream), SECRET_PART "7"));
            straddlers += run.straddlers;
        }
        assert_true(straddlers < plain.len / 2 || i == 4);
    }
}

static void test_long_secrets_stay_masked_over_many_pieces(UNUSED void **state)
{
    static const size_t piece_lens[] = { 7, 100, 4096 };

    for (size_t i = 0; i < ARRAY_SIZE(piece_lens); i++) {
        AUTO(run_free) struct run run = { .first_len = 60, .piece_len = piece_lens[i] };
        expand(&run.stream, "{\"result\":\"-----BEGIN%0; PRIVATE KEY-----\\n");
        for (int line = 0; line < 150; line++)
            expand(&run.stream, "%64;\\n");
        feed(full, &run, "-----END PRIVATE KEY----- between ghp_%5000; after\"}");
        assert_false(holds(buf_text(&run.stream), SECRET_PART SECRET_PART SECRET_PART));
        assert_text_contains(buf_text(&run.stream), "* between ");
        assert_text_contains(buf_text(&run.stream), "* after");
        assert_int_equal(run.findings, 2);
        json_decref(parse(buf_text(&run.stream)));
    }
}

static json_t *random_string(void)
{
    static const char *const parts[] = {
        " ghp_%36; ",
        " a@b.org ",
        " 4111 1111 1111 1111 ",
        "password=",
        "password: '",
        "\\",
        "\\\\",
        "\"",
        "'",
        "\n",
        "\\n",
        "\\u00e9",
        "é",
        "😀",
        "\x01",
        "\x1b",
        "\x1b[1;32m",
        "\x1b[2",
        "/",
        "{",
        "[",
        ",",
        ":",
        "word",
        "12",
        " -----BEGIN%0; PRIVATE KEY-----\n%64;\n-----END PRIVATE KEY----- ",
    };
    AUTO(buf_free) struct buf text = { 0 };

    for (size_t count = random_below(10); count > 0; count--)
        expand(&text, parts[random_below(ARRAY_SIZE(parts))]);
    return json_string(buf_string(&text));
}

static json_t *random_value(unsigned depth)
{
    static const char *const keys[] = { "password", "id", "a@b.org", "é\"", "text", "data" };
    size_t choice = depth == 0 ? 0 : random_below(6) + (depth > 3 ? 2 : 0);

    if (choice == 2)
        return json_integer(random_below(2) ? 4111111111111111 : -12345);
    if (choice == 3)
        return random_below(2) ? json_real(1234.5e20) : json_null();
    if (choice > 3)
        return random_string();
    json_t *container = choice == 0 ? json_object() : json_array();
    for (size_t count = random_below(6); count > 0; count--) {
        if (choice == 0)
            json_object_set_new(container, keys[random_below(ARRAY_SIZE(keys))],
                                random_value(depth + 1));
        else
            json_array_append_new(container, random_value(depth + 1));
    }
    return container;
}

static size_t rounds(void)
{
    return strtoul(getenv("MASK_TEST_ROUNDS") ?: "1500", NULL, 10);
}

static size_t random_flags(void)
{
    return (random_below(2) ? JSON_ENSURE_ASCII : 0) | (random_below(2) ? JSON_ESCAPE_SLASH : 0) |
           (random_below(2) ? JSON_COMPACT : 0);
}

static void test_random_documents_stay_valid(UNUSED void **state)
{
    struct mask_rules *const rules[] = { full, hashing, withholding };

    for (size_t round = 0; round < rounds(); round++) {
        AUTO(run_free) struct run run = { .piece_len = round % 2 ? 0 : 1 + random_below(200) };
        json_t *data = random_value(0);
        AUTO(freep) char *copy = json_dumps(data, random_flags() | JSON_INDENT(random_below(2)));
        add_result(&run.stream, json_string(copy), data, random_flags());
        feed_stream(rules[round % 3], &run);

        AUTO(json_decrefp) json_t *message = parse(buf_text(&run.stream));
        assert_int_equal(json_integer_value(json_object_get(message, "id")), 7);
        assert_text_contains(buf_text(&run.reports), "response 7 ");
        if (run.piece_len > 0)
            continue;
        if (holds(buf_text(&run.stream), SECRET_PART) || holds(buf_text(&run.stream), "a@b.org"))
            fail_msg("%s", run.stream.ptr);
        if (rules[round % 3] != withholding)
            json_decref(parse(text_block(message)));
    }
}

static void test_damaged_streams_are_read_safely(UNUSED void **state)
{
    static const struct mask_pattern patterns[] = { { "wide", "o.[^a]+" }, { "digits", "\\d\\d" } };
    AUTO(mask_rules_freep)
    struct mask_rules *rules = compile((struct mask_config){
        NAMES("secrets", "pii", "ip"),
        .patterns = patterns,
        .pattern_count = ARRAY_SIZE(patterns),
        .style = MASK_STYLE_PARTIAL,
    });

    for (size_t round = 0; round < rounds(); round++) {
        AUTO(run_free) struct run run = { .syntax = round % 3, .piece_len = random_below(300) };
        buf_add_string(&run.stream, run.syntax == MASK_SYNTAX_SSE ? "data:" : "");
        size_t start = run.stream.len;
        add_result(&run.stream, random_string(), random_value(0), random_flags());
        feed_stream(rules, &run);
        json_decref(parse(text_skip(buf_text(&run.stream), start)));

        add_result(&run.stream, random_string(), random_value(0), random_flags());
        for (int i = 0; i < 8; i++)
            run.stream.ptr[random_below(run.stream.len)] =
                "\"\\{}[],:\n\xff\xfe\xf0u"[random_below(13)];
        run.withhold = true;
        feed_stream(rules, &run);
    }
}

static void test_a_large_result_keeps_no_secret(UNUSED void **state)
{
    static const char *const secrets[] = {
        "ghp_%36;", "sk-ant-%40;", "password=\"%12;\"", "eyJhbGci%20;.eyJ%30;.%43;", "db://u:%9;@h",
    };
    AUTO(buf_free) struct buf text = { 0 };

    for (size_t i = 0; i < 1000; i++) {
        while (text.len < (i + 1) * 5000)
            buf_add_string(&text, "\tconst name = \"value\"; // an ordinary line, café\n");
        expand(&text, secrets[i % ARRAY_SIZE(secrets)]);
    }
    AUTO(run_free) struct run whole = { 0 }, pieces = { .piece_len = 4096 };
    add_result(&whole.stream, json_string(text.ptr), NULL, 0);
    buf_add_text(&pieces.stream, buf_text(&whole.stream));
    feed_stream(full, &whole);
    feed_stream(full, &pieces);
    assert_false(holds(buf_text(&whole.stream), "Z"));
    assert_false(holds(buf_text(&pieces.stream), SECRET_PART SECRET_PART));
    assert_int_equal(whole.findings, 1000);
    assert_int_equal(pieces.findings, 1000);
    json_decref(parse(buf_text(&whole.stream)));
}

static void test_many_strings_and_deep_nesting_hide_nothing(UNUSED void **state)
{
    AUTO(run_free) struct run run = { 0 };

    buf_add_string(&run.stream, "{\"result\":{\"structuredContent\":");
    for (int i = 0; i < 5000; i++)
        expand(&run.stream, i < 1000 ? "[\"hf_%34;\"," : "\"hf_%34;\",");
    buf_add_char(&run.stream, '1');
    for (int i = 0; i < 1000; i++)
        buf_add_char(&run.stream, ']');
    feed(full, &run, "},\"id\":3}");
    assert_false(holds(buf_text(&run.stream), "Z"));
    assert_text_contains(buf_text(&run.reports), "response 3 ");
    assert_int_equal(run.findings, 5000);
    assert_int_equal(run.straddlers, 0);
}

/* Quadratic work on this much would take minutes. */
static void test_repetition_takes_linear_time(UNUSED void **state)
{
    static const char *const units[] = {
        "4",
        "4 ",
        "@",
        "a@",
        "\\\\",
        "-----BEGIN ",
        "-----BEGIN%0; PRIVATE KEY-----",
        "eyJ-",
        "password=",
        "token:'",
        "://a:",
        "Bearer ",
        "authorization:bot ",
        "\",\"",
        "\r",
        "JQQJ99",
    };

    for (size_t i = 0; i < ARRAY_SIZE(units); i++) {
        AUTO(run_free)
        struct run run = { .syntax = *units[i] == '\r' ? MASK_SYNTAX_SSE : MASK_SYNTAX_LINES };
        buf_add_string(&run.stream, "{\"result\":[\"");
        while (run.stream.len < MIB / 2)
            expand(&run.stream, units[i]);
        uint64_t start = clock_ns(CLOCK_THREAD_CPUTIME_ID);
        feed(full, &run, "\"]}");
        if (clock_ns(CLOCK_THREAD_CPUTIME_ID) - start > 2 * NS_PER_S)
            fail_msg("slow on %s", units[i]);
    }
}

static void test_a_whole_response_is_withheld(UNUSED void **state)
{
    AUTO(run_free) struct run tool = { .withhold = true };
    AUTO(run_free)
    struct run event = { .syntax = MASK_SYNTAX_SSE,
                         .withhold = true,
                         .withhold_text = "callgate: \"too\" large, and so on" };

    feed(withholding, &tool,
         "{\"result\":{\"content\":[{\"text\":\"ghp_%200;\"}]},\"id\":\"\\u0061\"}\n");
    AUTO(json_decrefp) json_t *message = parse(buf_text(&tool.stream));
    assert_text(text_block(message), "callgate withheld this result: github_token");
    assert_true(json_is_true(json_object_get(json_object_get(message, "result"), "isError")));
    assert_text_contains(buf_text(&tool.stream), "\"id\":\"\\u0061\"");
    assert_text_contains(buf_text(&tool.stream), "  }\n");

    feed(full, &event, "data: {\"id\":1,\ndata: \"result\":\"%54;\"}\n\n");
    assert_text(buf_text(&event.stream),
                "data: {\"jsonrpc\":\"2.0\",\"id\":1,\"error\":{\"code\":-32603,"
                "\"message\":\"callgate: \\\"too\\\" la\"}}\n\n");
}

static void test_what_cannot_be_withheld_is_blanked(UNUSED void **state)
{
    AUTO(run_free) struct run brief = { .withhold = true };
    AUTO(run_free) struct run split = { .withhold = true, .first_len = 34 };

    feed(withholding, &brief, "{\"id\":1,\"result\":\"to a@b.org\"}");
    assert_int_equal(brief.withheld, -ENOSPC);
    assert_text(buf_text(&brief.stream), "{\"id\":1,\"result\":\"**********\"}");

    feed(withholding, &split,
         "{\"result\":{\"a\":\"b\",\"c\":\"a@b.org "
         "é\",\"d\":[\"e\\n\"],\"cursor\":\"f\"},\"id\":\"g\"}\n"
         "{\"params\":\"h\"}");
    assert_int_equal(split.withheld, -EINVAL);
    assert_text(buf_text(&split.stream),
                "{\"result\":{\"a\":\"b\",\"c\":\"**********\",\"d\":[\"***\"],\"cursor\":\"f\"},"
                "\"id\":\"g\"}\n{\"params\":\"h\"}");
}

static void test_an_unfinished_message_can_be_blanked(UNUSED void **state)
{
    struct mask_rules *rules = compile((struct mask_config){ 0 });
    AUTO(masker_freep) struct masker *masker = masker_new(rules, MASK_SYNTAX_BODY);
    char head[] = "{\"id\":5,\"result\":\"ab", tail[] = "cd\"}";
    struct mask_change change;

    mask_rules_free(rules);
    assert_int_equal(masker_feed(masker, head, strlen(head), NULL, NULL, &change), 0);
    assert_int_equal(change.end, 0);
    assert_text(masker_unfinished(masker)->id, "5");
    assert_int_equal(masker_unfinished(masker)->len, strlen(head));
    masker_blank_rest(masker);
    assert_int_equal(masker_feed(masker, tail, strlen(tail), NULL, NULL, &change), 0);
    assert_string_equal(tail, "**\"}");
    assert_int_equal(change.end, 2);
    assert_null(masker_unfinished(masker));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_only_content_is_masked),
        cmocka_unit_test(test_a_protocol_name_alone_spares_nothing),
        cmocka_unit_test(test_colours_hide_nothing),
        cmocka_unit_test(test_lines_survive_logs),
        cmocka_unit_test(test_only_data_lines_of_events_are_read),
        cmocka_unit_test(test_escapes_hide_nothing),
        cmocka_unit_test(test_members_are_masked_by_name_and_stay_distinct),
        cmocka_unit_test(test_the_escaped_copy_gets_the_same_hash),
        cmocka_unit_test(test_the_later_part_of_a_straddler_is_masked),
        cmocka_unit_test(test_long_secrets_stay_masked_over_many_pieces),
        cmocka_unit_test(test_random_documents_stay_valid),
        cmocka_unit_test(test_damaged_streams_are_read_safely),
        cmocka_unit_test(test_a_large_result_keeps_no_secret),
        cmocka_unit_test(test_many_strings_and_deep_nesting_hide_nothing),
        cmocka_unit_test(test_repetition_takes_linear_time),
        cmocka_unit_test(test_a_whole_response_is_withheld),
        cmocka_unit_test(test_what_cannot_be_withheld_is_blanked),
        cmocka_unit_test(test_an_unfinished_message_can_be_blanked),
    };

    full = compile((struct mask_config){ NAMES("secrets", "pii") });
    hashing = compile((struct mask_config){ NAMES("secrets", "pii"), .style = MASK_STYLE_HASH });
    withholding = compile((struct mask_config){ NAMES("secrets", "pii"), .withhold = true });
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    mask_rules_free(full);
    mask_rules_free(hashing);
    mask_rules_free(withholding);
    return failed;
}
