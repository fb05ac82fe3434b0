#include "audit/sources.h"

#include <errno.h>
#include <fnmatch.h>
#include <sys/stat.h>

#include "audit/agents.h"
#include "audit/merge.h"
#include "base/file.h"
#include "base/log.h"
#include "policy/tools_file.h"

#define MAX_TOOLS_FILE_BYTES (32 * MIB)
#define MAX_INVENTORY_FILE_BYTES (1024 * MIB) /* it may hold a whole fleet's */
#define MAX_INVENTORIES_A_FILE 100000

int sources_read_file(const char *path, size_t limit, struct buf *content)
{
    return strcmp(path, "-") == 0 ? file_read_fd(STDIN_FILENO, limit, content)
                                  : file_read(path, limit, content);
}

static struct text name_of_file(const char *path)
{
    return text_of(strcmp(path, "-") == 0 ? "stdin" : path);
}

static void note_file_error(struct fleet *fleet, struct source *source, int error, size_t limit)
{
    if (source && error == -EFBIG)
        fleet_note_problem(fleet, source, "it is over %zu MiB", limit / MIB);
    else if (source)
        fleet_note_problem(fleet, source, "%s", strerror(-error));
}

static void add_server(struct fleet *fleet, struct source *source, struct text name,
                       struct text tools, struct text protocol_version)
{
    AUTO(json_doc_free) struct json_doc doc = { 0 };
    struct json_failure failure;
    struct tool_list *list;
    struct toolset *set;

    protocol_version = fleet_keep(fleet, protocol_version);
    const struct json_node *array = json_scan(&doc, tools, JSON_MAX_DEPTH, &failure);
    if (!json_is(array, JSON_KIND_ARRAY)) {
        fleet_note_problem(fleet, source, "its tools cannot be read: %s",
                           array ? "not an array" : failure.reason);
        return;
    }
    source->read =
        toolsets_find_list(&fleet->toolsets, array, &list) == 0 &&
        toolsets_find(&fleet->toolsets, list, protocol_version, &set) == 0 &&
        fleet_add_replica(fleet, &(struct place){ .source = source },
                          name.len ? fleet_keep(fleet, name) : source->name,
                          &(struct traits){ .toolset = set, .protocol_version = protocol_version },
                          &(struct replica){ .source = source });
    source->replica_count = source->read;
    if (!source->read)
        fleet_note_problem(fleet, source, "the audit has no room for its tools");
}

/* The reader of tools files logs "PATH:LINE: why", and the source has its path already. */
static void note_logged_error(struct fleet *fleet, struct source *source)
{
    struct text message = text_of(log_last_error());

    if (text_starts_with(message, source->name) && message.ptr[source->name.len] == ':')
        fleet_note_problem(fleet, source, "line %s", message.ptr + source->name.len + 1);
    else
        fleet_note_problem(fleet, source, "%s", message.ptr);
}

void sources_add_tools_file(struct fleet *fleet, const char *path)
{
    AUTO(buf_free) struct buf content = { 0 }, tools = { 0 };
    struct source *source = fleet_add_source(fleet, SOURCE_TOOLS_FILE, name_of_file(path));
    bool was_quiet = log_quiet, has_more = false;

    int r = sources_read_file(path, MAX_TOOLS_FILE_BYTES, &content);
    if (r < 0 || !source) {
        note_file_error(fleet, source, r, MAX_TOOLS_FILE_BYTES);
        return;
    }
    log_quiet = true;
    r = tools_file_extract(name_of_file(path).ptr, buf_text(&content), &tools, &has_more);
    log_quiet = was_quiet;
    if (r < 0) {
        note_logged_error(fleet, source);
        return;
    }
    char *kept = fleet_alloc(fleet, tools.len, 1);
    if (!kept)
        return;
    source->content = (struct text){ memcpy(kept, tools.ptr, tools.len), tools.len };
    add_server(fleet, source, TEXT(""), source->content, TEXT(""));
    if (has_more)
        fleet_note_problem(fleet, source,
                           "it has a nextCursor, so it is only one page of the list; join the "
                           "pages, or audit the server itself");
}

static void take_fetched(struct fleet *fleet, struct source *source, int error,
                         const struct fetched *fetched, const struct buf *why)
{
    if (source && error < 0)
        fleet_note_problem(fleet, source, "%s", why->len ? why->ptr : strerror(-error));
    else if (source)
        add_server(fleet, source, buf_text(&fetched->name), buf_text(&fetched->tools),
                   buf_text(&fetched->protocol_version));
}

void sources_add_command(struct fleet *fleet, char *const *command,
                         const struct fetch_options *options)
{
    AUTO(fetched_free) struct fetched fetched = { 0 };
    AUTO(buf_free) struct buf why = { 0 };
    int r = fetch_from_command(command, options, &fetched, &why);

    /* Its arguments may be secret. */
    take_fetched(fleet, fleet_add_source(fleet, SOURCE_COMMAND, text_of(command[0])), r, &fetched,
                 &why);
}

void sources_add_url(struct fleet *fleet, const char *url, const struct fetch_options *options)
{
    AUTO(fetched_free) struct fetched fetched = { 0 };
    AUTO(buf_free) struct buf why = { 0 }, name = { 0 };
    int r = fetch_from_url(url, options, &fetched, &why);

    buf_add_public_url(&name, url);
    take_fetched(fleet, fleet_add_source(fleet, SOURCE_URL, buf_text(&name)), r, &fetched, &why);
}

static bool is_blank(struct text text)
{
    while (text.len && text.ptr[0] && strchr(" \t\r\n", text.ptr[0]))
        text = text_skip(text, 1);
    return text.len == 0;
}

static struct text take_line(struct text *rest)
{
    const char *end = rest->len ? memchr(rest->ptr, '\n', rest->len) : NULL;
    struct text line = { rest->ptr, end ? (size_t)(end - rest->ptr) : rest->len };

    *rest = text_skip(*rest, line.len + (end != NULL));
    return line;
}

/* Within one JSON text a brace never opens straight after another has closed. */
static bool has_one_a_line(struct text content)
{
    static const char *const joints[] = { "}\n{", "}\r\n{", "}\n\n{", "}\r\n\r\n{" };
    struct text rest = content;

    take_line(&rest);
    for (size_t i = 0; !is_blank(rest) && i < ARRAY_SIZE(joints); i++)
        if (memmem(content.ptr, content.len, joints[i], strlen(joints[i])))
            return true;
    return false;
}

static void add_unread(struct fleet *fleet, struct text name, const char *problem)
{
    struct source *source = fleet_add_source(fleet, SOURCE_INVENTORY_FILE, name);

    if (source)
        fleet_note_problem(fleet, source, "%s", problem);
}

static void add_inventory(struct fleet *fleet, struct text name, struct text inventory)
{
    struct source *source = fleet_add_source(fleet, SOURCE_INVENTORY_FILE, name);

    if (inventory.len > MERGE_MAX_BYTES)
        note_file_error(fleet, source, -EFBIG, MERGE_MAX_BYTES);
    else if (source)
        merge_inventory(fleet, source, inventory);
}

static void add_inventory_file(struct fleet *fleet, const char *path)
{
    AUTO(buf_free) struct buf content = { 0 }, name = { 0 };

    int r = sources_read_file(path, MAX_INVENTORY_FILE_BYTES, &content);
    if (r < 0) {
        note_file_error(fleet, fleet_add_source(fleet, SOURCE_INVENTORY_FILE, name_of_file(path)),
                        r, MAX_INVENTORY_FILE_BYTES);
        return;
    }
    struct text rest = buf_text(&content);
    if (!has_one_a_line(rest)) {
        add_inventory(fleet, name_of_file(path), rest);
        return;
    }
    for (size_t number = 1, count = 0; rest.len; number++) {
        struct text line = take_line(&rest);
        if (is_blank(line))
            continue;
        buf_clear(&name);
        buf_printf(&name, "%s:%zu", name_of_file(path).ptr, number);
        if (count++ == MAX_INVENTORIES_A_FILE) {
            add_unread(fleet, buf_text(&name), "too many lines; the rest is not read");
            return;
        }
        add_inventory(fleet, buf_text(&name), line);
    }
}

static int is_inventory_name(const struct dirent *entry)
{
    return fnmatch("*.json?(l)", entry->d_name, FNM_EXTMATCH | FNM_PERIOD | FNM_CASEFOLD) == 0;
}

void sources_add_inventories(struct fleet *fleet, const char *path)
{
    AUTO(freep) struct dirent **entries = NULL;
    struct stat status;

    if (strcmp(path, "-") == 0 || stat(path, &status) < 0 || !S_ISDIR(status.st_mode)) {
        add_inventory_file(fleet, path);
        return;
    }
    int count = scandir(path, &entries, is_inventory_name, versionsort);
    if (count <= 0)
        add_unread(fleet, text_of(path),
                   count ? strerror(errno) : "the directory has no .json or .jsonl file");
    for (int i = 0; i < count; i++) {
        AUTO(buf_free) struct buf file = { 0 };
        buf_printf(&file, "%s%s%s", path, path[strlen(path) - 1] == '/' ? "" : "/",
                   entries[i]->d_name);
        add_inventory_file(fleet, buf_string(&file));
        free(entries[i]);
    }
}
