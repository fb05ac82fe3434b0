#include "cli/learn_usage.h"

#include "cli/learn_match.h"
#include "cli/learn_roots.h"
#include "detect/url.h"
#include "mcp/envelope.h"
#include "workload/placement.h"

#define MAX_BYTES (128 * MIB)
#define MAX_RECORD_DEPTH 16
#define HOST_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789.-_:"
#define MAX_POINTER_STEPS 64

const char *const learn_place_keys[LEARN_PLACES] = { "namespace", "owner", "image" };

struct learn_table_link {
    struct learn_table_link *next;
    struct table *table;
};

void learn_usage_free(struct learn_usage *usage)
{
    for (struct learn_table_link *link = usage->tables; link; link = link->next)
        table_free(link->table);
    arena_free(&usage->memory);
    json_doc_free(&usage->doc);
    buf_free(&usage->scratch);
}

static bool adopt(struct learn_usage *usage, struct table *table)
{
    struct learn_table_link *link = arena_alloc(&usage->memory, 1, sizeof(*link));

    if (link) {
        *link = (struct learn_table_link){ usage->tables, table };
        usage->tables = link;
    }
    return link;
}

void *learn_usage_slot(struct learn_usage *usage, struct table *table, struct text key, size_t size)
{
    void *value = table_get(table, key);
    if (value)
        return value;

    usage->table_bytes += 2 * sizeof(struct table_entry) + key.len;
    if (usage->memory.total + usage->table_bytes <= MAX_BYTES &&
        (table->count || adopt(usage, table)))
        value = arena_alloc(&usage->memory, 1, size);
    if (value && table_put(table, key, value) == 0)
        return value;
    usage->overflowed = true;
    return NULL;
}

/* Valid until the next. Empty if `node` is not a string that a policy could hold. */
static struct text text_in(struct learn_usage *usage, const struct json_node *node)
{
    struct text text =
        json_is(node, JSON_KIND_STRING) ? json_decode(node, &usage->scratch) : TEXT("");
    uint32_t character;

    for (size_t at = 0, len; at < text.len; at += len) {
        len = utf8_decode(text_skip(text, at), &character);
        if (len == 0 || character == 0)
            return TEXT("");
    }
    return text;
}

static struct text field_of(struct learn_usage *usage, const struct json_node *record,
                            const char *name)
{
    return text_in(usage, json_member(record, name));
}

static void tally(struct learn_usage *usage, struct table *table, struct text key, uint64_t count)
{
    struct learn_tally *tally =
        key.len ? learn_usage_slot(usage, table, key, sizeof(*tally)) : NULL;

    if (tally)
        tally->count += MIN(count, UINT64_MAX - tally->count);
}

static bool is_step(struct text step)
{
    for (size_t i = 0; i < step.len; i++)
        if (step.ptr[i] == '*' ||
            (step.ptr[i] == '~' && (i + 1 == step.len || !strchr("01", step.ptr[i + 1]))))
            return false;
    return step.len > 0;
}

/* A star stands for the elements of an array. In a member's name it would become a pattern. */
static bool is_pointer(struct text text)
{
    size_t steps = 0;

    for (; text_starts_with(text, TEXT("/")); steps++) {
        struct text step = { text.ptr + 1, 0 };
        while (step.len + 1 < text.len && step.ptr[step.len] != '/')
            step.len++;
        if (!is_step(step) && !(steps && text_is(step, "*")))
            return false;
        text = text_skip(text, step.len + 1);
    }
    return steps > 0 && steps <= MAX_POINTER_STEPS;
}

/* Whether a policy would take it for that one host: not a pattern, nor a masked secret. */
static bool is_host(struct text text)
{
    AUTO(buf_free) struct buf spelling = { 0 };
    struct url_host host;

    for (size_t i = 0; i < text.len; i++)
        if (!strchr(HOST_CHARACTERS, text.ptr[i]))
            return false;
    buf_printf(&spelling, text.len && memchr(text.ptr, ':', text.len) ? "[%.*s]" : "%.*s",
               TEXT_ARGS(text));
    return spelling.len && !url_host_parse(buf_text(&spelling), &host);
}

static void take_value(struct learn_usage *usage, struct learn_argument *argument, bool hosts,
                       struct text value)
{
    bool kept = hosts ? is_host(value) && learn_usage_slot(usage, &argument->hosts, value,
                                                           sizeof(struct learn_tally))
                      : learn_roots_add(usage, &argument->roots, value);

    argument->unusable |= !kept;
}

static void take_captured(struct learn_usage *usage, struct learn_target *target,
                          const struct json_node *by_pointer, bool hosts)
{
    if (!json_is(by_pointer, JSON_KIND_OBJECT))
        return;
    JSON_EACH_MEMBER(key, by_pointer) {
        struct text pointer = text_in(usage, key);
        if (!is_pointer(pointer) || !json_is(key + 1, JSON_KIND_ARRAY) || key[1].count == 0)
            continue;
        struct learn_argument *argument =
            learn_usage_slot(usage, &target->arguments, pointer, sizeof(*argument));
        if (!argument)
            continue;
        argument->calls++;
        JSON_EACH_ELEMENT(value, key + 1)
            take_value(usage, argument, hosts, text_in(usage, value));
    }
}

/* A pod's name changes with each replica, and an image's tag with each version. */
static void add_place(struct learn_usage *usage, const struct json_node *record, struct buf *key,
                      size_t lens[LEARN_PLACES])
{
    for (enum learn_place place = 0; place < LEARN_PLACES; place++) {
        struct text value = field_of(usage, record, learn_place_keys[place]);
        if (place == LEARN_IMAGE)
            value = lens[LEARN_OWNER] ? (struct text){ 0 } : image_repository(value);
        lens[place] = value.len;
        buf_add_text(key, value);
        buf_add_char(key, '\0');
    }
}

static void find_parts(struct learn_server *server, struct text key,
                       const size_t lens[LEARN_PLACES])
{
    for (enum learn_place place = 0; place < LEARN_PLACES; place++) {
        server->places[place] = (struct text){ key.ptr, lens[place] };
        key = text_skip(key, lens[place] + 1);
    }
    if (key.ptr[0] == 'w')
        server->workload = text_skip(key, 1);
}

static struct learn_server *server_of(struct learn_usage *usage, const struct json_node *record)
{
    AUTO(buf_free) struct buf key = { 0 };
    size_t lens[LEARN_PLACES] = { 0 };

    add_place(usage, record, &key, lens);
    struct text workload = field_of(usage, record, "workload");
    if (workload.len == 0)
        workload = field_of(usage, record, "exe");
    buf_add_char(&key, workload.len ? 'w' : 's');
    buf_add_text(&key, workload.len ? workload : field_of(usage, record, "server"));

    struct learn_server *server = table_get(&usage->servers, buf_text(&key));
    struct learn_server named = { 0 };
    if (!server && !key.failed)
        find_parts(&named, buf_text(&key), lens);
    if (!server && !learn_can_match(&named)) {
        usage->other_lines++;
        return NULL;
    }
    if (!server && usage->servers.count < LEARN_MAX_SERVERS && !key.failed) {
        server = learn_usage_slot(usage, &usage->servers, buf_text(&key), sizeof(*server));
        if (server)
            find_parts(server, learn_key(usage->servers.last), lens);
    }
    usage->overflowed |= !server;
    return server;
}

static bool kind_of(const struct json_node *record, enum learn_kind *ret)
{
    static const char *const methods[] = { "tools/call", "prompts/get", "resources/read" };

    for (*ret = 0; *ret < LEARN_KINDS; (*ret)++)
        if (json_decodes_to(json_member(record, "method"), text_of(methods[*ret])))
            return true;
    return false;
}

static struct text name_of(struct learn_usage *usage, const struct json_node *record,
                           enum learn_kind kind)
{
    if (kind == LEARN_RESOURCES)
        return TEXT("*");
    struct text name = field_of(usage, record, kind == LEARN_TOOLS ? "tool" : "prompt");
    return name.len <= MCP_MAX_NAME ? name : TEXT("");
}

static void note_use_of_tool(struct learn_usage *usage, const struct json_node *record)
{
    struct table *used = learn_usage_slot(usage, &usage->used_by_entry,
                                          field_of(usage, record, "server"), sizeof(*used));
    if (used)
        tally(usage, used, field_of(usage, record, "tool"), 1);
}

static void take_passed_call(struct learn_usage *usage, const struct json_node *record,
                             struct learn_target *target)
{
    const struct json_node *captured = json_member(record, "captured");

    usage->calls++;
    usage->cut_records += json_is(json_member(record, "truncated"), JSON_KIND_TRUE);
    target->calls++;
    target->stripped |= text_is(field_of(usage, record, "verdict"), "strip");
    take_captured(usage, target, json_member(captured, "directories"), false);
    take_captured(usage, target, json_member(captured, "hosts"), true);
}

static void take_decision(struct learn_usage *usage, const struct json_node *record)
{
    struct text verdict = field_of(usage, record, "verdict");
    bool passed =
        text_is(verdict, "allow") || text_is(verdict, "strip") || text_is(verdict, "mask");
    bool audited = json_is(json_member(record, "enforced"), JSON_KIND_FALSE);
    enum learn_kind kind;

    /* A result's call has a record of its own. */
    if (json_member(record, "from"))
        return;
    usage->refused += !passed;
    if ((!passed && !audited) || !kind_of(record, &kind) || name_of(usage, record, kind).len == 0)
        return;
    struct learn_server *server = server_of(usage, record);
    struct learn_target *target =
        server ? learn_usage_slot(usage, &server->targets[kind], name_of(usage, record, kind),
                                  sizeof(*target))
               : NULL;
    if (!target)
        return;
    tally(usage, &server->entries, field_of(usage, record, "server"), 1);
    tally(usage, &server->executables, field_of(usage, record, "exe"), 1);
    if (kind == LEARN_TOOLS)
        note_use_of_tool(usage, record);
    if (passed) {
        server->lacked_contracts |= text_is(field_of(usage, record, "rule"), "contract.unknown");
        take_passed_call(usage, record, target);
    } else {
        tally(usage, &target->audited, field_of(usage, record, "rule"), 1);
    }
}

/* As with calls, what was refused or only audited is no evidence. */
static void take_effect(struct learn_usage *usage, const struct json_node *record)
{
    const struct json_node *kind = json_member(record, "kind");
    uint64_t port;

    struct learn_server *server = json_member(record, "event") ? server_of(usage, record) : NULL;
    if (!server)
        return;
    tally(usage, &server->entries, field_of(usage, record, "server"), 1);
    tally(usage, &server->executables, field_of(usage, record, "exe"), 1);
    if (json_decodes_to(kind, TEXT("exec")))
        learn_take_exec(usage, &server->effects, field_of(usage, record, "program"));
    else if (json_decodes_to(kind, TEXT("write")))
        learn_take_write(usage, &server->effects, field_of(usage, record, "directory"));
    else if (json_read_count(json_member(record, "port"), &port))
        learn_take_connect(usage, &server->effects, field_of(usage, record, "address"), port);
}

static void take_gap(struct learn_usage *usage, const struct json_node *record)
{
    struct text kind = field_of(usage, record, "kind");
    uint64_t count;

    if (!json_read_count(json_member(record, "count"), &count))
        count = 1;
    /* These hide nothing from the records. */
    if (!text_is(kind, "span.lost") && !text_is(kind, "log.lost") &&
        !text_is(kind, "metric.lost") && !text_is(kind, "reply.lost") &&
        !text_is(kind, "effect.unenforced") && !text_is(kind, "effect.landlock"))
        tally(usage, &usage->gaps, kind, count);
}

void learn_usage_take_line(struct learn_usage *usage, struct text line)
{
    struct json_failure failure;

    line = text_skip_bom(line);
    if (line.len == 0 || text_is(line, "\r"))
        return;
    const struct json_node *record = json_scan(&usage->doc, line, MAX_RECORD_DEPTH, &failure);
    if (json_member(record, "effect"))
        take_effect(usage, record);
    else if (json_member(record, "verdict") && json_member(record, "enforced"))
        take_decision(usage, record);
    else if (!json_member(record, "event") || !json_member(record, "kind"))
        usage->other_lines++;
    else if (json_decodes_to(json_member(record, "event"), TEXT("gap")))
        take_gap(usage, record);
}
