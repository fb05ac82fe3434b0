#include "audit/merge.h"

#include <errno.h>
#include <inttypes.h>

#include "base/timespec.h"

#define FORMAT 1
#define MAX_SERVERS 65536

/* Those that no server refers to are never looked at. */
struct offered_list {
    const struct json_node *array;
    struct tool_list *list;
    int error;
};

struct reader {
    struct fleet *fleet;
    struct source *source;
    char where[48]; /* a pointer to the object that is being read */
    struct buf scratch;
    struct table lists;
    struct arena memory;
};

static void reader_free(struct reader *reader)
{
    reader->fleet->failed |= reader->scratch.failed;
    buf_free(&reader->scratch);
    table_free(&reader->lists);
    arena_free(&reader->memory);
}

static void complain(struct reader *reader, const char *name, const char *expected)
{
    fleet_note_problem(reader->fleet, reader->source, "%s/%s is not %s", reader->where, name,
                       expected);
}

/* NULL if it is absent or null, or after a complaint. */
static const struct json_node *member(struct reader *reader, const struct json_node *object,
                                      const char *name, enum json_kind kind, const char *expected)
{
    const struct json_node *value = json_member(object, name);

    if (!value || value->kind == JSON_KIND_NULL)
        return NULL;
    if (value->kind == kind || (kind == JSON_KIND_TRUE && value->kind == JSON_KIND_FALSE))
        return value;
    complain(reader, name, expected);
    return NULL;
}

static struct text keep_string(struct reader *reader, const struct json_node *string)
{
    return fleet_keep(reader->fleet, string ? json_decode(string, &reader->scratch) : TEXT(""));
}

static struct text read_text(struct reader *reader, const struct json_node *object,
                             const char *name)
{
    return keep_string(reader, member(reader, object, name, JSON_KIND_STRING, "a string"));
}

static bool read_flag_is(struct reader *reader, const struct json_node *object, const char *name,
                         enum json_kind value)
{
    return json_is(member(reader, object, name, JSON_KIND_TRUE, "true or false"), value);
}

static uint64_t read_count(struct reader *reader, const struct json_node *object, const char *name)
{
    const struct json_node *number = member(reader, object, name, JSON_KIND_NUMBER, "a count");
    uint64_t count = 0;

    if (number && !json_read_count(number, &count))
        complain(reader, name, "a count");
    return count;
}

static struct count *read_counts(struct reader *reader, const struct json_node *object,
                                 const char *name)
{
    static const char expected[] = "an object of counts";
    const struct json_node *counts = member(reader, object, name, JSON_KIND_OBJECT, expected);
    struct count *list = NULL;
    uint64_t count;

    if (!counts)
        return NULL;
    JSON_EACH_MEMBER(key, counts) {
        if (!json_read_count(key + 1, &count))
            complain(reader, name, expected);
        else if (count)
            fleet_count(reader->fleet, &list, keep_string(reader, key), (struct text){ 0 }, count);
    }
    return list;
}

static struct count *read_drift(struct reader *reader, const struct json_node *server)
{
    static const char expected[] = "an array of objects";
    const struct json_node *drift = member(reader, server, "drift", JSON_KIND_ARRAY, expected);
    struct count *list = NULL;

    if (!drift)
        return NULL;
    JSON_EACH_ELEMENT(item, drift) {
        if (item->kind != JSON_KIND_OBJECT) {
            complain(reader, "drift", expected);
            continue;
        }
        struct text tool = read_text(reader, item, "tool");
        fleet_count(reader->fleet, &list, tool, read_text(reader, item, "kind"), 1);
    }
    if (read_count(reader, server, "drift_omitted"))
        fleet_count(reader->fleet, &list, fleet_keep(reader->fleet, TEXT(COUNT_OTHERS)),
                    (struct text){ 0 }, 1);
    return list;
}

static void index_lists(struct reader *reader, const struct json_node *root)
{
    const struct json_node *lists =
        member(reader, root, "definitions", JSON_KIND_OBJECT, "an object");

    if (!lists)
        return;
    JSON_EACH_MEMBER(hash, lists) {
        struct offered_list *offered = arena_alloc(&reader->memory, 1, sizeof(*offered));
        if (!offered || table_put(&reader->lists, json_decode(hash, &reader->scratch), offered)) {
            reader->fleet->failed = true;
            return;
        }
        offered->array = hash + 1;
    }
}

static const struct toolset *read_toolset(struct reader *reader, const struct json_node *server,
                                          struct text protocol_version)
{
    const struct json_node *hash =
        member(reader, server, "definitions", JSON_KIND_STRING, "a string");
    struct toolsets *sets = &reader->fleet->toolsets;
    struct toolset *set = NULL;

    if (!hash)
        return NULL;
    struct offered_list *offered = table_get(&reader->lists, json_decode(hash, &reader->scratch));
    if (!offered || offered->array->kind != JSON_KIND_ARRAY) {
        complain(reader, "definitions", "the key of an array in /definitions");
        return NULL;
    }
    if (!offered->list && !offered->error)
        offered->error = toolsets_find_list(sets, offered->array, &offered->list);
    int r =
        offered->list ? toolsets_find(sets, offered->list, protocol_version, &set) : offered->error;
    if (r < 0)
        fleet_note_problem(reader->fleet, reader->source,
                           "%s: the audit has no room for more tool definitions", reader->where);
    return set;
}

/* An owner is KIND/NAME. */
static struct text name_of(struct fleet *fleet, const struct place *place, struct text entry)
{
    AUTO(buf_free) struct buf name = { 0 };
    const char *slash = place->owner.len ? memchr(place->owner.ptr, '/', place->owner.len) : NULL;
    const struct text choices[] = {
        text_skip(place->owner, slash ? slash + 1 - place->owner.ptr : 0),
        place->container,
        place->program,
        entry,
        TEXT("(unknown)"),
    };
    const struct text *choice = choices;

    while (!choice->len)
        choice++;
    buf_add_text(&name, place->namespace);
    buf_add_string(&name, name.len ? "/" : "");
    buf_add_text(&name, *choice);
    fleet->failed |= name.failed;
    return fleet_keep(fleet, buf_text(&name));
}

static bool read_server(struct reader *reader, const struct json_node *server)
{
    struct replica replica = { .source = reader->source };
    struct traits traits = { 0 };
    struct place place = { 0 };

    replica.pid = read_count(reader, server, "pid");
    replica.pod = read_text(reader, server, "pod");
    replica.address = read_text(reader, server, "address");
    replica.ended = read_count(reader, server, "ended");
    replica.calls.allowed = read_count(reader, server, "allowed");
    replica.calls.refused = read_count(reader, server, "refused");
    replica.calls.would_refuse = read_count(reader, server, "would_refuse");
    replica.calls.rules = read_counts(reader, server, "rules");
    replica.calls.not_covered = read_counts(reader, server, "not_covered");
    replica.calls.drift = read_drift(reader, server);

    traits.ended = replica.ended > 0;
    traits.unnamed = read_flag_is(reader, server, "named", JSON_KIND_FALSE);
    traits.tls = read_flag_is(reader, server, "tls", JSON_KIND_TRUE);
    traits.entry = traits.unnamed ? (struct text){ 0 } : read_text(reader, server, "server");
    traits.mode = read_text(reader, server, "mode");
    traits.image = read_text(reader, server, "image");
    traits.protocol_version = read_text(reader, server, "protocol_version");
    traits.toolset = read_toolset(reader, server, traits.protocol_version);

    place.namespace = read_text(reader, server, "namespace");
    place.owner = read_text(reader, server, "owner");
    place.container = read_text(reader, server, "container");
    place.program = read_text(reader, server, "workload");
    place.transport = read_text(reader, server, "transport");
    if (!place.owner.len)
        place.owner = replica.pod;

    return fleet_add_replica(reader->fleet, &place, name_of(reader->fleet, &place, traits.entry),
                             &traits, &replica);
}

static void read_servers(struct reader *reader, const struct json_node *servers)
{
    struct source *source = reader->source;
    size_t index = 0;

    JSON_EACH_ELEMENT(server, servers) {
        snprintf(reader->where, sizeof(reader->where), "/servers/%zu", index);
        if (server->kind != JSON_KIND_OBJECT) {
            fleet_note_problem(reader->fleet, source, "%s is not an object", reader->where);
        } else if (index < MAX_SERVERS && read_server(reader, server)) {
            source->replica_count++;
        } else {
            fleet_note_problem(reader->fleet, source,
                               "the audit has no room for %zu of its servers",
                               servers->count - index);
            return;
        }
        index++;
    }
}

/* What is wrong with it as a whole, or NULL. */
static const char *check_envelope(const struct json_node *root)
{
    uint64_t format = 0;

    if (!json_decodes_to(json_member(root, "kind"), TEXT("callgate-inventory"))) {
        if (json_is(root, JSON_KIND_ARRAY) || json_member(root, "tools") ||
            json_member(root, "result"))
            return "not an inventory; a list of tools goes with --tools";
        return "not an inventory, as 'callgate status --inventory' prints one";
    }
    if (!json_read_count(json_member(root, "format"), &format) || format == 0)
        return "the inventory does not say its format";
    if (format > FORMAT)
        return "the inventory is of a newer format; upgrade callgate here";
    return json_is(json_member(root, "servers"), JSON_KIND_ARRAY) ? NULL
                                                                  : "/servers is not an array";
}

static void note_unreadable(struct fleet *fleet, struct source *source, struct text text,
                            const struct json_failure *failure)
{
    if (text.len == 0)
        fleet_note_problem(fleet, source, "it is empty");
    else if (memchr(text.ptr, '\0', MIN(text.len, 4)))
        fleet_note_problem(fleet, source, "it seems to be UTF-16 or binary; save it as UTF-8");
    else
        fleet_note_problem(fleet, source, "not JSON at byte %zu of %zu: %s", failure->offset,
                           text.len, failure->reason);
}

void merge_inventory(struct fleet *fleet, struct source *source, struct text inventory)
{
    AUTO(reader_free) struct reader reader = { .fleet = fleet, .source = source };
    AUTO(json_doc_free) struct json_doc doc = { 0 };
    struct json_failure failure;

    inventory = text_skip_bom(inventory);
    const struct json_node *root = json_scan(&doc, inventory, JSON_MAX_DEPTH, &failure);
    if (!root) {
        note_unreadable(fleet, source, inventory, &failure);
        return;
    }
    const char *fault = check_envelope(root);
    if (fault) {
        fleet_note_problem(fleet, source, "%s", fault);
        return;
    }

    source->read = true;
    source->node = read_text(&reader, root, "node");
    source->version = read_text(&reader, root, "version");
    source->policy_hash = read_text(&reader, root, "policy_hash");
    source->losses = read_counts(&reader, root, "losses");
    source->time = read_text(&reader, root, "time");
    if (source->time.len && !parse_time(source->time.ptr, &source->time_ns))
        complain(&reader, "time", "a time");
    uint64_t omitted = read_count(&reader, root, "servers_omitted");
    if (omitted)
        fleet_note_problem(fleet, source, "the agent left out %" PRIu64 " of its servers", omitted);
    index_lists(&reader, root);
    read_servers(&reader, json_member(root, "servers"));
}
