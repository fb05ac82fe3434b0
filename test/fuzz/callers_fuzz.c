/* Tokens, and the rules on a request's head. Input, as parts: the fields, one a line; a message;
 * and the header and claims of a token, which is signed here. */
#include <openssl/hmac.h>

#include "base/log.h"
#include "test/fuzz/sealed_policy.h"

#define SECRET "a key for the tests, and no more"
#define MAX_FIELDS 16
#define POLICY                                                                                     \
    "version: 1\n"                                                                                 \
    "http:\n"                                                                                      \
    "  origins: ['https://*.example.com']\n"                                                       \
    "  hosts: [mcp.example.com, 'localhost:8000']\n"                                               \
    "  headers: {X-*-Url: {url: public}, X-Debug: {forbid: true}}\n"                               \
    "servers: [{name: a}]\n"
#define BY_TOKEN "callers: {jwt: {keys: /keys, issuer: i, audience: a}}\n"
#define BY_HEADER "callers: {header: X-User, proxies: 10.0.0.0/24}\n"
#define TOOLS                                                                                      \
    "[{name: a, inputSchema: {properties: {s: {type: string, x-mcp-header: S},"                    \
    " n: {type: integer, x-mcp-header: N}}}}]"

static const struct policy *by_token, *by_header;

static void add_base64url(struct buf *out, struct text bytes)
{
    AUTO(freep) char *spelt = malloc(bytes.len * 2 + 8);

    EVP_EncodeBlock((uint8_t *)spelt, (const uint8_t *)bytes.ptr, (int)bytes.len);
    for (const char *at = spelt; *at && *at != '='; at++)
        buf_add_char(out, *at == '+' ? '-' : *at == '/' ? '_' : *at);
}

static const struct policy *load_policy(struct text yaml)
{
    AUTO(buf_free) struct buf keys = { 0 };

    buf_add_string(&keys, "{\"kty\":\"oct\",\"k\":\"");
    add_base64url(&keys, TEXT(SECRET));
    buf_add_string(&keys, "\"}");
    struct policy *policy = load_sealed_policy(
        (struct policy_texts){ .yaml = yaml, .tools = TEXT(TOOLS), .keys = buf_text(&keys) });
    if (!policy)
        fail_msg("%s", log_last_error());
    return policy;
}

static void add_bearer(struct buf *out, struct text header, struct text claims, struct text secret)
{
    uint8_t signature[32];

    buf_add_string(out, "Bearer ");
    size_t start = out->len;
    add_base64url(out, header);
    buf_add_char(out, '.');
    add_base64url(out, claims);
    HMAC(EVP_sha256(), secret.ptr, (int)secret.len, (const uint8_t *)out->ptr + start,
         out->len - start, signature, NULL);
    buf_add_char(out, '.');
    add_base64url(out, (struct text){ (const char *)signature, sizeof(signature) });
}

/* Returns whether the caller counts as verified. The peer is none of the proxies. */
static bool post(const struct policy *policy, const struct http_field *fields, size_t count,
                 struct text message)
{
    struct http_request request = *plain_post();
    struct http_head head = *request.head;
    BENCH(bench, policy);

    head.fields = fields;
    head.field_count = count;
    request.head = &head;
    request.session_id = http_value(&head, "mcp-session-id");
    bench.session.over_http = true;
    judge_identify(bench.judge, bench.server, &request, SOME_MOMENT, &bench.session.party.remote);
    const struct ruling *ruling =
        bench_judge(&bench, (struct judge_request){ .frame = { message, message.len, NULL },
                                                    .http = &request });
    assert_true(ruling->replacement.len == 0 || ruling->replacement.len == message.len);
    return bench.session.party.remote.verified;
}

static bool is_verified(struct text header, struct text claims, struct text secret)
{
    AUTO(buf_free) struct buf bearer = { 0 };

    add_bearer(&bearer, header, claims, secret);
    ISOLATED(value, buf_text(&bearer));
    return post(by_token, &(struct http_field){ TEXT("authorization"), value }, 1, TEXT(""));
}

static void check_token(struct text header, struct text claims)
{
    AUTO(json_doc_free) struct json_doc doc = { 0 };

    assert_false(is_verified(header, claims, TEXT("another key")));
    if (!is_verified(header, claims, TEXT(SECRET)))
        return;
    const struct json_node *root = json_scan(&doc, header, JSON_DEFAULT_DEPTH, NULL);
    assert_true(json_decodes_to(json_member(root, "alg"), TEXT("HS256")));
    root = json_scan(&doc, claims, JSON_DEFAULT_DEPTH, NULL);
    assert_true(json_decodes_to(json_member(root, "iss"), TEXT("i")));
    assert_true(strtod(json_member(root, "exp")->start, NULL) > 1.7e9);
}

static void check_head(struct text lines, struct text message)
{
    struct http_field fields[MAX_FIELDS] = { 0 };
    char *values[MAX_FIELDS];
    size_t count = 0;

    for (; lines.len && count < MAX_FIELDS; count++) {
        struct text line = take_until(&lines, TEXT("\n"));
        fields[count].name = take_until(&line, TEXT(": "));
        values[count] = copy_exactly(line);
        fields[count].value = (struct text){ values[count], line.len };
    }
    assert_false(post(by_token, fields, count, message));
    assert_false(post(by_header, fields, count, message));
    while (count)
        free(values[--count]);
}

static void set_up(void)
{
    by_token = load_policy(TEXT(POLICY BY_TOKEN));
    by_header = load_policy(TEXT(POLICY BY_HEADER));
    assert_true(is_verified(TEXT("{\"alg\":\"HS256\"}"),
                            TEXT("{\"iss\":\"i\",\"aud\":\"a\",\"sub\":\"s\",\"exp\":2e9}"),
                            TEXT(SECRET)));
}

void fuzz_callers(struct text input)
{
    struct text lines = take_part(&input);
    ISOLATED(message, take_part(&input));
    struct text header = take_part(&input);

    if (!by_token)
        set_up();
    check_head(lines, message);
    if (header.len)
        check_token(header, input);
}
