#include "mcp/conversation.h"

#include <errno.h>

#include "mcp/catalog.h"
#include "mcp/envelope.h"
#include "mcp/pending.h"
#include "wire/framer.h"

#define SAVED_FORMAT "1"
#define MAX_RESPONSES_READ 128
#define MAX_KEPT_NODES 128

struct conversation {
    struct mcp_limits limits;
    struct catalog catalog;
    struct pending pending;
    uint64_t initialize_key; /* 0 unless its answer is awaited */
    char protocol_version[32];

    /* An answer that looks like a list, while a foreign method with its id is unanswered too. */
    struct {
        uint64_t key; /* 0 if there is none */
        uint64_t page;
        struct buf result;
    } doubtful;

    /* Whether the process is a server, or only passes on what it reads. */
    bool has_answered;
    bool read_request; /* perhaps in a form that only the server can parse */
    bool copies_input; /* it wrote a request that only clients send */
    uint64_t responses_read[MAX_RESPONSES_READ];
    size_t responses_read_count;

    struct json_doc doc;
    struct buf scratch;
};

struct conversation *conversation_new(const struct mcp_limits *limits)
{
    struct conversation *conversation = calloc(1, sizeof(*conversation));
    if (conversation)
        conversation->limits = *limits;
    return conversation;
}

void conversation_free(struct conversation *conversation)
{
    if (!conversation)
        return;
    catalog_free(&conversation->catalog);
    pending_free(&conversation->pending);
    buf_free(&conversation->doubtful.result);
    json_doc_free(&conversation->doc);
    buf_free(&conversation->scratch);
    free(conversation);
}

void conversation_set_limits(struct conversation *conversation, const struct mcp_limits *limits)
{
    conversation->limits = *limits;
}

struct text conversation_protocol_version(const struct conversation *conversation)
{
    return text_of(conversation->protocol_version);
}

const struct catalog *conversation_catalog(const struct conversation *conversation)
{
    return &conversation->catalog;
}

/* By content and not by id: otherwise a client could pass a server off as a copier, and keep it
 * from the gate, by following each request with an empty response. */
static uint64_t hash_response(struct conversation *conversation, const struct envelope *response)
{
    buf_clear(&conversation->scratch);
    json_add_canonical(&conversation->scratch, response->message);
    uint64_t hash = table_hash(buf_text(&conversation->scratch));
    buf_clear(&conversation->scratch);
    return hash;
}

static bool was_read(struct conversation *conversation, const struct envelope *response)
{
    size_t count = MIN(conversation->responses_read_count, MAX_RESPONSES_READ);
    uint64_t hash = count ? hash_response(conversation, response) : 0;

    for (size_t i = 0; i < count; i++)
        if (conversation->responses_read[i] == hash)
            return true;
    return false;
}

static void note_request(struct conversation *conversation, const struct envelope *request)
{
    struct pending *pending = &conversation->pending;
    uint64_t key = pending_key(request->id, &conversation->scratch);

    if (request->method == MCP_METHOD_TOOLS_LIST) {
        const struct json_node *cursor = json_member(request->params, "cursor");
        pending_add_list(pending, key, page_of_cursor(cursor, &conversation->scratch));
    } else if (request->method == MCP_METHOD_FOREIGN) {
        pending_add_foreign(pending, key);
    } else {
        pending_add_ordinary(pending, key);
        if (request->method == MCP_METHOD_INITIALIZE)
            conversation->initialize_key = key;
    }
}

void conversation_note_input(struct conversation *conversation, const struct envelope *message)
{
    if (message->is_response) {
        if (!conversation->has_answered)
            conversation
                ->responses_read[conversation->responses_read_count++ % MAX_RESPONSES_READ] =
                hash_response(conversation, message);
    } else if (message->method == MCP_METHOD_CANCELLED) {
        const struct json_node *id = json_member(message->params, "requestId");
        if (id && id->len <= WIRE_MAX_ID)
            pending_give_up_list(&conversation->pending, pending_key(id, &conversation->scratch));
    } else if (message->id && message->method != MCP_METHOD_NONE) {
        note_request(conversation, message);
    }
}

void conversation_note_glimpsed_request(struct conversation *conversation)
{
    conversation->read_request = true;
}

static unsigned news_of_catalog(unsigned news)
{
    return (news & CATALOG_CHANGED ? CONVERSATION_CONTRACTS_CHANGED : 0) |
           (news & CATALOG_PAGE_UNREADABLE ? CONVERSATION_LIST_UNREADABLE : 0);
}

static unsigned note_unreadable_list(struct conversation *conversation)
{
    return news_of_catalog(catalog_outdate(&conversation->catalog) | CATALOG_PAGE_UNREADABLE);
}

static unsigned learn_page(struct conversation *conversation, uint64_t page,
                           const struct json_node *result)
{
    pending_prune_lists(&conversation->pending);
    return news_of_catalog(
        catalog_take_page(&conversation->catalog, page, result, &conversation->limits));
}

/* Whether the result has a member that marks it as the answer to some other request. */
static bool belongs_to_another_method(const struct json_node *result)
{
    static const char *const marks[] = { "content",  "structuredContent", "toolResult", "isError",
                                         "contents", "messages",          "task",       "taskId" };

    for (size_t i = 0; i < ARRAY_SIZE(marks); i++)
        if (json_member(result, marks[i]))
            return true;
    const struct json_node *type = json_member(result, "resultType");
    return type && !json_decodes_to(type, TEXT("complete"));
}

static bool looks_like_list(const struct json_node *result)
{
    return json_is(json_member(result, "tools"), JSON_KIND_ARRAY) &&
           !belongs_to_another_method(result);
}

static unsigned settle_doubt(struct conversation *conversation, bool genuine)
{
    AUTO(json_doc_free) struct json_doc doc = { 0 };
    struct json_failure failure;
    const struct json_node *result =
        genuine ? json_scan(&doc, buf_text(&conversation->doubtful.result),
                            contract_nesting(&conversation->limits), &failure)
                : NULL;
    unsigned news = result ? learn_page(conversation, conversation->doubtful.page, result)
                           : note_unreadable_list(conversation);

    buf_free(&conversation->doubtful.result);
    conversation->doubtful.key = 0;
    return news;
}

static unsigned note_list(struct conversation *conversation, uint64_t key,
                          const struct json_node *result)
{
    uint64_t page;

    if (!pending_take_list(&conversation->pending, key, &page)) {
        pending_take_foreign(&conversation->pending, key);
        return conversation->doubtful.key == key ? settle_doubt(conversation, false) : 0;
    }
    if (!pending_has_foreign(&conversation->pending, key))
        return CONVERSATION_ANSWERED | learn_page(conversation, page, result);

    unsigned news = conversation->doubtful.key ? settle_doubt(conversation, false) : 0;
    conversation->doubtful.key = key;
    conversation->doubtful.page = page;
    buf_add_text(&conversation->doubtful.result, json_source(result));
    return news | CONVERSATION_ANSWERED;
}

/* Any error but "no such method" might be the list's, with the foreign method free to forge one. */
static bool cannot_answer_list(const struct envelope *response)
{
    const struct json_node *code = json_member(response->error, "code");
    return response->result || (code && text_is(json_source(code), "-32601"));
}

static unsigned note_foreign_answer(struct conversation *conversation, uint64_t key,
                                    const struct envelope *response)
{
    struct pending *pending = &conversation->pending;
    bool in_doubt = conversation->doubtful.key == key;

    if (cannot_answer_list(response)) {
        pending_take_foreign(pending, key);
        return in_doubt && !pending_has_foreign(pending, key) ? settle_doubt(conversation, true)
                                                              : 0;
    }
    if (pending_give_up_list(pending, key))
        return 0;
    pending_take_foreign(pending, key);
    return in_doubt ? settle_doubt(conversation, false) : 0;
}

/* Kept as printable text, so that it comes back from a saved conversation as it went in. */
static bool set_protocol_version(struct conversation *conversation, const struct json_node *version)
{
    AUTO(buf_free) struct buf printable = { 0 };
    const size_t longest = sizeof(conversation->protocol_version) - 1;

    if (!json_is(version, JSON_KIND_STRING))
        return false;
    buf_add_printable(&printable, text_clip(json_decode(version, &conversation->scratch), longest));
    struct text text = text_clip(buf_text(&printable), longest);
    snprintf(conversation->protocol_version, sizeof(conversation->protocol_version), "%.*s",
             TEXT_ARGS(text));
    return true;
}

static unsigned note_ordinary_answer(struct conversation *conversation, uint64_t key,
                                     const struct envelope *response)
{
    if (key != conversation->initialize_key)
        return CONVERSATION_ANSWERED;
    conversation->initialize_key = 0;
    if (!set_protocol_version(conversation, json_member(response->result, "protocolVersion")))
        return CONVERSATION_ANSWERED;
    return CONVERSATION_ANSWERED | CONVERSATION_CONTRACTS_CHANGED;
}

static unsigned note_response(struct conversation *conversation, const struct envelope *response)
{
    struct pending *pending = &conversation->pending;
    uint64_t key = pending_key(response->id, &conversation->scratch);

    if (looks_like_list(response->result)) {
        unsigned news = note_list(conversation, key, response->result);
        if (news)
            return news;
    }
    if (!response->id)
        return 0;
    if (pending_take_ordinary(pending, key) || key == conversation->initialize_key)
        return note_ordinary_answer(conversation, key, response);
    if (pending_has_foreign(pending, key))
        return note_foreign_answer(conversation, key, response);
    if (belongs_to_another_method(response->result) || !pending_give_up_list(pending, key))
        return 0;
    /* A result without `tools` may answer a request that we have forgotten, and must not let a
     * client turn a complete list into an incomplete one. */
    if (json_member(response->result, "tools"))
        return CONVERSATION_ANSWERED | note_unreadable_list(conversation);
    return CONVERSATION_ANSWERED | (response->error ? 0 : CONVERSATION_LIST_UNREADABLE);
}

static bool is_mcp_result(const struct json_node *result)
{
    return json_is(json_member(result, "content"), JSON_KIND_ARRAY) ||
           json_is(json_member(result, "tools"), JSON_KIND_ARRAY) ||
           json_member(result, "serverInfo");
}

static unsigned note_message(struct conversation *conversation, const struct json_node *node)
{
    struct envelope message;

    envelope_read(node, &conversation->scratch, &message);
    if (message.method == MCP_METHOD_LIST_CHANGED)
        return news_of_catalog(catalog_outdate(&conversation->catalog));
    if (!conversation->has_answered) {
        conversation->copies_input |= message.is_mcp_request;
        if (message.is_response && was_read(conversation, &message))
            return 0;
    }
    unsigned news = message.is_response ? note_response(conversation, &message) : 0;
    /* Otherwise a client could keep a server from the gate by disguising every request. */
    if (conversation->read_request && is_mcp_result(message.result))
        news |= CONVERSATION_ANSWERED;
    if (conversation->copies_input)
        news &= ~CONVERSATION_ANSWERED;
    conversation->has_answered |= (news & CONVERSATION_ANSWERED) != 0;
    return news;
}

/* Most such lines are a server's logging. One that has the id of an awaited list was the list. */
static unsigned note_unreadable_line(struct conversation *conversation, struct text line)
{
    struct framer framer = { 0 };
    struct json_failure failure;

    if (conversation->pending.awaited_lists == 0)
        return 0;
    if (!framer_feed(&framer, line).ended)
        framer_finish(&framer);
    if (framer.hints.has_method || framer.hints.id_len == 0)
        return 0;
    const struct json_node *id = json_scan(
        &conversation->doc, (struct text){ framer.hints.id, framer.hints.id_len }, 1, &failure);
    if (!id)
        return 0;
    uint64_t key = pending_key(id, &conversation->scratch);
    if (pending_take_ordinary(&conversation->pending, key) ||
        !pending_give_up_list(&conversation->pending, key))
        return 0;
    return note_unreadable_list(conversation);
}

unsigned conversation_note_output(struct conversation *conversation, struct text line)
{
    const struct mcp_limits *limits = &conversation->limits;
    const struct json_node *root = NULL;
    struct json_failure failure;
    unsigned news = 0;

    /* Most lines are results that nothing waits for, and the next call waits behind them. */
    if (conversation->has_answered && !conversation_wants_long_lines(conversation) &&
        !(line.len && memmem(line.ptr, line.len, "list_changed", strlen("list_changed"))))
        return 0;

    line = text_skip_bom(line);
    if (line.len <= limits->message_bytes)
        root = json_scan(&conversation->doc, line, contract_nesting(limits), &failure);
    if (!root)
        news = note_unreadable_line(conversation, line);
    else if (!json_is(root, JSON_KIND_ARRAY))
        news = note_message(conversation, root);
    else
        JSON_EACH_ELEMENT(member, root)
            news |= note_message(conversation, member);

    /* There is one of these for every stream on the node, and most lines are short. */
    if (conversation->doc.node_capacity > MAX_KEPT_NODES) {
        json_doc_free(&conversation->doc);
        conversation->doc = (struct json_doc){ 0 };
    }
    buf_clear(&conversation->scratch);
    return news;
}

bool conversation_awaits_list(const struct conversation *conversation)
{
    return conversation->pending.awaited_lists > 0;
}

bool conversation_wants_long_lines(const struct conversation *conversation)
{
    const struct pending *pending = &conversation->pending;
    bool unproven = !conversation->has_answered && !conversation->copies_input;

    return pending->lists.count || pending->untracked_lists || pending->foreign.count ||
           conversation->initialize_key ||
           (unproven && (conversation->read_request || pending_has_ordinary(pending)));
}

void conversation_note_loss(struct conversation *conversation)
{
    catalog_outdate(&conversation->catalog);
    pending_give_up_lists(&conversation->pending);
}

void conversation_save(const struct conversation *conversation, struct buf *out)
{
    buf_add_string(out, "{\"format\":" SAVED_FORMAT ",\"protocol_version\":");
    buf_add_json_string(out, conversation_protocol_version(conversation));
    buf_add_char(out, ',');
    catalog_save(&conversation->catalog, out);
    buf_add_char(out, '}');
}

int conversation_restore(struct conversation *conversation, struct text saved, struct buf *why)
{
    AUTO(json_doc_free) struct json_doc doc = { 0 };
    struct json_failure failure;

    const struct json_node *root =
        json_scan(&doc, saved, contract_nesting(&conversation->limits), &failure);
    if (!root) {
        buf_printf(why, "%s at byte %zu", failure.reason, failure.offset);
        return -EBADMSG;
    }
    const struct json_node *format = json_member(root, "format");
    if (!format || !text_is(json_source(format), SAVED_FORMAT)) {
        buf_add_string(why, "it is not in format " SAVED_FORMAT ", the one this version reads");
        return -EPROTONOSUPPORT;
    }
    int r = catalog_restore(&conversation->catalog, root, &conversation->limits);
    if (r < 0) {
        buf_add_string(why, r == -E2BIG    ? "it has more tools than the limits allow"
                            : r == -EINVAL ? "its list of tools is malformed"
                                           : "out of memory");
        return r;
    }
    set_protocol_version(conversation, json_member(root, "protocol_version"));
    return 0;
}
