#include "cli/learn_match.h"

#include <ctype.h>

#include "cli/learn_yaml.h"
#include "policy/selector.h"
#include "workload/party.h"

#define MAX_NAME_STEM 100
#define LONGEST_WORKLOAD (sizeof(((struct party *)NULL)->workload) - 1)

enum match_kind {
    MATCH_SCRIPT, /* first, since an interpreter can be a workload of its own too */
    MATCH_EXECUTABLE,
    MATCH_NONE,
};

static enum match_kind match_kind_of(const struct learn_server *server)
{
    if (server->workload.len == 0)
        return MATCH_NONE;
    TABLE_EACH(executable, &server->executables) {
        struct text path = learn_key(executable);
        /* Of a long path, a workload keeps the end. */
        if (server->workload.len == LONGEST_WORKLOAD && path.len > LONGEST_WORKLOAD)
            path = text_skip(path, path.len - LONGEST_WORKLOAD);
        if (text_equal(path, server->workload))
            return MATCH_EXECUTABLE;
    }
    return MATCH_SCRIPT;
}

/* The glob for such a name would take in others too. */
static bool ends_in_line_break(struct text name)
{
    return name.len && name.ptr[name.len - 1] == '\n';
}

bool learn_can_match(const struct learn_server *server)
{
    static const enum place_key keys[LEARN_PLACES] = { PLACE_NAMESPACE, PLACE_OWNER, PLACE_IMAGE };

    for (enum learn_place place = 0; place < LEARN_PLACES; place++) {
        AUTO(buf_free) struct buf glob = { 0 };
        learn_add_literal_glob(&glob, server->places[place]);
        if (ends_in_line_break(server->places[place]) ||
            (glob.len && !selector_place_can_match(keys[place], glob.ptr)))
            return false;
    }
    return true;
}

/* An entry that says less of the place would take the servers of one that says more. */
static int place_detail(const struct learn_server *server)
{
    if (match_kind_of(server) == MATCH_NONE)
        return 0;
    return 4 * !!server->places[LEARN_OWNER].len + 2 * !!server->places[LEARN_NAMESPACE].len +
           !!server->places[LEARN_IMAGE].len;
}

int learn_compare_servers(const void *a, const void *b)
{
    const struct table_entry *left = *(struct table_entry *const *)a;
    const struct table_entry *right = *(struct table_entry *const *)b;
    int order = place_detail(right->value) - place_detail(left->value);

    if (order == 0)
        order = (int)match_kind_of(left->value) - (int)match_kind_of(right->value);
    if (order == 0 && match_kind_of(left->value) == MATCH_EXECUTABLE)
        order = ends_in_line_break(((const struct learn_server *)left->value)->workload) -
                ends_in_line_break(((const struct learn_server *)right->value)->workload);
    /* The longer first: a command line with mcp_server_github in it has mcp_server_git too. */
    if (order == 0)
        order = (int)right->key_len - (int)left->key_len;
    return order ? order : memcmp(left->key, right->key, left->key_len);
}

static struct text last_component(struct text path)
{
    const char *slash = path.len ? memrchr(path.ptr, '/', path.len) : NULL;
    return slash ? text_skip(path, slash + 1 - path.ptr) : path;
}

static bool says_little(struct text component)
{
    static const char *const words[] = { "",     "index", "main", "__main__", "server", "cli",
                                         "dist", "build", "bin",  "lib",      "src" };
    const char *dot = memchr(component.ptr, '.', component.len);
    struct text stem = { component.ptr, dot ? (size_t)(dot - component.ptr) : component.len };

    for (size_t i = 0; i < ARRAY_SIZE(words); i++)
        if (text_is(stem, words[i]))
            return true;
    return false;
}

/* An entry keeps its name where it had one, since pins and exceptions go by it. */
static struct text name_stem(const struct learn_server *server)
{
    struct text entry =
        server->entries.count == 1 ? learn_key(server->entries.first) : TEXT("default");
    struct text path = server->workload, component = last_component(path);

    if (!text_is(entry, "default") || path.len == 0)
        return entry;
    if (server->places[LEARN_OWNER].len || server->places[LEARN_IMAGE].len)
        return last_component(
            server->places[server->places[LEARN_OWNER].len ? LEARN_OWNER : LEARN_IMAGE]);
    while (says_little(component) && path.len > component.len + 1) {
        path.len -= component.len + 1;
        component = last_component(path);
    }
    return component.len ? component : entry;
}

void learn_add_name(struct buf *out, const struct learn_server *server, struct table *taken)
{
    AUTO(buf_free) struct buf name = { 0 };
    struct text stem = text_clip(name_stem(server), MAX_NAME_STEM);

    if (stem.len == 0)
        stem = TEXT("default");
    buf_add_text(&name, stem);
    for (unsigned number = 2; !name.failed && table_get(taken, buf_text(&name)); number++) {
        buf_truncate(&name, stem.len);
        buf_printf(&name, "-%u", number);
    }
    out->failed |= name.failed || table_put(taken, buf_text(&name), taken) < 0;
    learn_add_quoted(out, buf_text(&name));
}

/* "python" for /usr/bin/python3.11, so that an upgrade does not lose the entry. */
static struct text interpreter_in(struct text path)
{
    struct text name = last_component(path);
    size_t len = 0;

    while (len < name.len && isalpha((uint8_t)name.ptr[len]))
        len++;
    return (struct text){ name.ptr, len };
}

static struct text common_interpreter(const struct learn_server *server)
{
    struct text common = { 0 };

    TABLE_EACH(executable, &server->executables) {
        struct text interpreter = interpreter_in(learn_key(executable));
        if (executable->previous && !text_equal(interpreter, common))
            return (struct text){ 0 };
        common = interpreter;
    }
    return common;
}

static void add_condition(struct buf *out, const char *key, const char *before, struct text literal,
                          const char *after)
{
    AUTO(buf_free) struct buf glob = { 0 };

    buf_add_string(&glob, before);
    learn_add_literal_glob(&glob, literal);
    buf_add_string(&glob, after);
    buf_printf(out, "%s: ", key);
    learn_add_quoted(out, buf_text(&glob));
    out->failed |= glob.failed;
}

void learn_add_match(struct buf *out, const struct learn_server *server)
{
    enum match_kind kind = match_kind_of(server);
    struct text interpreter = common_interpreter(server);

    if (kind == MATCH_NONE) {
        buf_add_string(out,
                       "    # The records name no workload: add a `match`, or use --server.\n");
        return;
    }
    buf_add_string(out, "    match: {");
    for (enum learn_place place = 0; place < LEARN_PLACES; place++) {
        if (server->places[place].len == 0)
            continue;
        add_condition(out, learn_place_keys[place], "", server->places[place], "");
        buf_add_string(out, ", ");
    }
    if (kind == MATCH_EXECUTABLE) {
        bool is_whole = server->workload.len < LONGEST_WORKLOAD && server->workload.ptr[0] == '/';
        add_condition(out, "exe", is_whole ? "" : "*", server->workload, "");
    } else {
        if (interpreter.len) {
            add_condition(out, "exe", "*/", interpreter, "*");
            buf_add_string(out, ", ");
        }
        add_condition(out, "cmdline", "*", server->workload, "*");
    }
    buf_add_string(out, "}\n");
}
