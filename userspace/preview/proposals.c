#include "preview/proposals.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/random.h>

#include "base/clock.h"
#include "base/directory.h"
#include "base/file.h"
#include "base/log.h"
#include "detect/secrets.h"
#include "mcp/digest.h"
#include "preview/lines.h"

#define FORMAT_VERSION 1
#define MAX_RECORD_BYTES (64 * MIB)
#define MAX_RECORD_NESTING 4
#define MAX_DIFFERENCE_BYTES MIB
#define MAX_SIDE_BYTES (64 * KIB)
#define LITTER_AGE_S ((time_t)24 * 3600)

struct name {
    char text[PREVIEW_ID_LEN + sizeof(".applying")];
};

struct kept {
    char id[PREVIEW_ID_LEN + 1];
    struct timespec time;
    size_t bytes;
};

static const char *const status_names[] = {
    [PROPOSAL_REFUSED] = "refused",   [PROPOSAL_RELEASED] = "released",
    [PROPOSAL_APPROVED] = "approved", [PROPOSAL_APPLYING] = "applying",
    [PROPOSAL_APPLIED] = "applied",
};

const char *proposal_status_name(enum proposal_status status)
{
    return status_names[status];
}

static struct name name_of(const char *id, const char *ending)
{
    struct name name;

    snprintf(name.text, sizeof(name.text), "%.*s.%.8s", PREVIEW_ID_LEN, id, ending);
    return name;
}

static bool starts_with_id(const char *text)
{
    return strspn(text, "0123456789abcdef") == PREVIEW_ID_LEN;
}

static int id_of(struct text record, char *id)
{
    struct digest digest = { "" };

    int r = digest_of(record, &digest);
    snprintf(id, PREVIEW_ID_LEN + 1, "%.*s", PREVIEW_ID_LEN, digest.text + strlen("sha256:"));
    return r;
}

/* 1, 0 or a negative errno. */
static int has_file(int store, const char *id, const char *ending, struct stat *status)
{
    struct name name = name_of(id, ending);

    return fstatat(store, name.text, status, 0) == 0 ? 1 : errno == ENOENT ? 0 : -errno;
}

static int remove_file(int store, const char *id, const char *ending)
{
    struct name name = name_of(id, ending);

    return unlinkat(store, name.text, 0) == 0 || errno == ENOENT ? 0 : -errno;
}

static int write_file(int store, const char *id, const char *ending, struct text content,
                      bool durable)
{
    struct name name = name_of(id, ending);

    return file_replace_at(store, name.text, content, durable);
}

static int read_file(int store, const char *id, const char *ending, size_t limit, struct buf *out)
{
    struct name name = name_of(id, ending);

    return file_read_at(store, name.text, limit, out);
}

int preview_open_store(const char *state)
{
    struct stat status;

    AUTO(closep) int store = file_open_directory(state, "proposals");
    if (store < 0 || fstat(store, &status) < 0)
        return log_errno(store < 0 ? store : -errno, "cannot open %s/proposals", state);
    if (status.st_uid != geteuid() || (status.st_mode & (S_IWGRP | S_IWOTH)))
        return log_error(-EPERM,
                         "%s/proposals must be this user's alone: whoever can write there can "
                         "approve a change",
                         state);
    return MOVE_FD(store);
}

/* Listing and pruning */

static int compare_ages(const void *a, const void *b)
{
    const struct timespec *x = &((const struct kept *)a)->time,
                          *y = &((const struct kept *)b)->time;

    return x->tv_sec != y->tv_sec ? (x->tv_sec > y->tv_sec) - (x->tv_sec < y->tv_sec)
                                  : (x->tv_nsec > y->tv_nsec) - (x->tv_nsec < y->tv_nsec);
}

/* Fills `all` with struct kept, oldest first. */
static int survey(int store, const struct buf *names, struct buf *all)
{
    struct stat status;

    DIRECTORY_EACH(name, names) {
        if (!starts_with_id(name) || strcmp(name + PREVIEW_ID_LEN, ".json") != 0 ||
            has_file(store, name, "json", &status) <= 0)
            continue;
        struct kept kept = { .time = status.st_mtim, .bytes = status.st_size };
        memcpy(kept.id, name, PREVIEW_ID_LEN);
        if (has_file(store, name, "data", &status) > 0)
            kept.bytes += status.st_size;
        buf_add(all, &kept, sizeof(kept));
    }
    if (all->len)
        qsort(all->ptr, all->len / sizeof(struct kept), sizeof(struct kept), compare_ages);
    return all->failed ? -ENOMEM : 0;
}

int proposals_list(int store, struct buf *ids)
{
    AUTO(buf_free) struct buf names = { 0 }, all = { 0 };

    int r = directory_list(store, &names) ?: survey(store, &names, &all);
    for (size_t i = 0; i < all.len / sizeof(struct kept); i++)
        buf_add(ids, ((const struct kept *)all.ptr)[i].id, PREVIEW_ID_LEN + 1);
    return r == 0 && ids->failed ? -ENOMEM : r;
}

/* What a crash left: a temporary file, or one whose record is missing. */
static void sweep(int store, const struct buf *names)
{
    struct stat status;

    DIRECTORY_EACH(name, names) {
        if (!starts_with_id(name) || strcmp(name + PREVIEW_ID_LEN, ".json") == 0)
            continue;
        bool is_temporary = strchr(name, '.') != strrchr(name, '.');
        if ((is_temporary || has_file(store, name, "json", &status) == 0) &&
            fstatat(store, name, &status, 0) == 0 && status.st_mtime < time(NULL) - LITTER_AGE_S)
            unlinkat(store, name, 0);
    }
}

static void prune(int store, const char *newest)
{
    AUTO(buf_free) struct buf names = { 0 }, all = { 0 };
    struct stat status;
    size_t bytes = 0;

    if (directory_list(store, &names) < 0 || survey(store, &names, &all) < 0)
        return;
    const struct kept *kept = (const struct kept *)all.ptr;
    size_t count = all.len / sizeof(*kept), left = count;
    for (size_t i = 0; i < count; i++)
        bytes += kept[i].bytes;
    for (size_t i = 0; i < count && (left > PROPOSALS_MAX_COUNT || bytes > PROPOSALS_MAX_BYTES);
         i++) {
        /* The record goes first: without its mark it could be applied again. */
        if (strcmp(kept[i].id, newest) == 0 || has_file(store, kept[i].id, "applying", &status) ||
            remove_file(store, kept[i].id, "json") < 0)
            continue;
        remove_file(store, kept[i].id, "data");
        remove_file(store, kept[i].id, "applied");
        bytes -= kept[i].bytes;
        left--;
    }
    sweep(store, &names);
}

/* Saving */

static bool has_content(const struct change *change)
{
    return change_makes(change) && change->after.kind == ENTRY_FILE;
}

static void add_difference(struct buf *out, const struct change *change)
{
    AUTO(buf_free) struct buf before = { 0 }, after = { 0 };
    const struct change *source = change->origin ?: change;

    buf_add_string(out, "=== ");
    buf_add_printable(out, text_of(change->path));
    if (source != change) {
        buf_add_string(out, ", from ");
        buf_add_printable(out, text_of(source->path));
    }
    buf_add_char(out, '\n');
    secrets_add_masked(&before, source->before.content);
    secrets_add_masked(&after, change->after.content);
    lines_add_difference(out, buf_text(&before), buf_text(&after), MAX_SIDE_BYTES);
}

static void add_differences(struct buf *out, const struct changes *changes)
{
    for (size_t i = 0; i < changes->count; i++) {
        const struct change *change = changes->items[i];
        if (out->len > MAX_DIFFERENCE_BYTES) {
            buf_printf(out, "(and %zu more paths)\n", changes->count - i);
            return;
        }
        if (has_content(change) || (change_alters(change) && change->before.content.len &&
                                    !changes_moved_away(changes, change)))
            add_difference(out, change);
    }
}

static void add_member(struct buf *out, const char *name, struct text value)
{
    buf_printf(out, ",\"%s\":", name);
    buf_add_json_string(out, value);
}

static int add_record(struct buf *out, const struct preview_request *request,
                      const char *repository, const struct changes *changes,
                      const struct preview_outcome *outcome)
{
    AUTO(buf_free) struct buf difference = { 0 };
    enum proposal_status status = !outcome->allowed    ? PROPOSAL_REFUSED
                                  : request->by_server ? PROPOSAL_RELEASED
                                                       : PROPOSAL_APPROVED;
    time_t now = time(NULL);
    char stamp[32];
    uint64_t nonce;
    struct tm parts;

    if (getrandom(&nonce, sizeof(nonce), 0) != sizeof(nonce))
        return -EIO;
    strftime(stamp, sizeof(stamp), "%FT%TZ", gmtime_r(&now, &parts));
    add_differences(&difference, changes);
    buf_printf(out, "{\"version\":%d,\"nonce\":\"%016" PRIx64 "\"", FORMAT_VERSION, nonce);
    add_member(out, "time", text_of(stamp));
    add_member(out, "repository", text_of(repository));
    add_member(out, "caller", text_of(request->caller.name));
    add_member(out, "verdict", text_of(status_names[status]));
    add_member(out, "rule", text_of(outcome->rule));
    add_member(out, "diagnostics", buf_text(&outcome->diagnostics));
    add_member(out, "difference", buf_text(&difference));
    buf_add_string(out, ",\"changes\":");
    changes_add_json(out, changes);
    buf_add_string(out, "}\n");
    return out->failed || difference.failed ? -ENOMEM : 0;
}

/* Each content follows its length, as 4 bytes with the lowest first. */
static int save_contents(int store, const char *id, const struct changes *changes)
{
    AUTO(buf_free) struct buf data = { 0 };

    for (size_t i = 0; i < changes->count; i++) {
        if (!has_content(changes->items[i]))
            continue;
        struct text content = changes->items[i]->after.content;
        uint32_t len = htole32(content.len);
        buf_add(&data, &len, sizeof(len));
        buf_add_text(&data, content);
    }
    return data.failed ? -ENOMEM : write_file(store, id, "data", buf_text(&data), true);
}

int proposals_save(const struct preview_request *request, const char *repository,
                   const struct changes *changes, struct preview_outcome *outcome)
{
    AUTO(buf_free) struct buf record = { 0 };
    bool can_be_applied = outcome->allowed && !request->by_server;
    char id[PREVIEW_ID_LEN + 1];

    int r =
        add_record(&record, request, repository, changes, outcome) ?: id_of(buf_text(&record), id);
    if (r == 0 && can_be_applied)
        r = save_contents(request->store, id, changes);
    if (r < 0 ||
        (r = write_file(request->store, id, "json", buf_text(&record), can_be_applied)) < 0)
        return r;
    memcpy(outcome->id, id, sizeof(id));
    prune(request->store, id);
    return 0;
}

/* Loading */

void proposal_free(struct proposal *proposal)
{
    buf_free(&proposal->record);
    buf_free(&proposal->data);
    arena_free(&proposal->arena);
}

static bool read_string(struct proposal *proposal, const struct json_node *root, const char *name,
                        const char **ret)
{
    AUTO(buf_free) struct buf scratch = { 0 };
    const struct json_node *node = json_member(root, name);

    if (!json_is(node, JSON_KIND_STRING))
        return false;
    *ret = arena_copy(&proposal->arena, json_decode(node, &scratch));
    return *ret && !scratch.failed;
}

int proposal_parse(struct text record, struct proposal *ret)
{
    AUTO(json_doc_free) struct json_doc doc = { 0 };
    struct json_failure failure;
    const struct json_node *root = json_scan(&doc, record, MAX_RECORD_NESTING, &failure);
    uint64_t version;

    if (!json_read_count(json_member(root, "version"), &version))
        return -EBADMSG;
    if (version != FORMAT_VERSION)
        return -EPROTO;
    if (!read_string(ret, root, "time", &ret->time) ||
        !read_string(ret, root, "repository", &ret->repository) ||
        !read_string(ret, root, "caller", &ret->caller) ||
        !read_string(ret, root, "rule", &ret->rule) ||
        !read_string(ret, root, "diagnostics", &ret->diagnostics) ||
        !read_string(ret, root, "difference", &ret->difference))
        return -EBADMSG;
    ret->status = PROPOSAL_APPROVED;
    while (ret->status > PROPOSAL_REFUSED &&
           !json_decodes_to(json_member(root, "verdict"), text_of(status_names[ret->status])))
        ret->status--;
    int r = changes_from_json(json_member(root, "changes"), &ret->arena, &ret->changes);
    return r == -EINVAL ? -EBADMSG : r;
}

int proposals_load(int store, const char *id, struct proposal *ret)
{
    struct stat status;

    if (!starts_with_id(id) || id[PREVIEW_ID_LEN])
        return -ENOENT;
    int r = read_file(store, id, "json", MAX_RECORD_BYTES, &ret->record)
                ?: id_of(buf_text(&ret->record), ret->id);
    if (r < 0)
        return r;
    if (strcmp(ret->id, id) != 0)
        return -EBADMSG;
    r = proposal_parse(buf_text(&ret->record), ret);
    if (r < 0 || ret->status != PROPOSAL_APPROVED)
        return r;
    for (enum proposal_status mark = PROPOSAL_APPLYING; mark <= PROPOSAL_APPLIED; mark++) {
        r = has_file(store, id, status_names[mark], &status);
        if (r < 0)
            return r;
        ret->status = r ? mark : ret->status;
    }
    return 0;
}

int proposals_load_contents(int store, struct proposal *proposal)
{
    struct fingerprint found;
    uint32_t len;

    int r = read_file(store, proposal->id, "data", PROPOSALS_MAX_BYTES, &proposal->data);
    struct text rest = buf_text(&proposal->data);
    for (size_t i = 0; r == 0 && i < proposal->changes.count; i++) {
        struct change *change = proposal->changes.items[i];
        if (!has_content(change))
            continue;
        if (rest.len < sizeof(len))
            return -EBADMSG;
        memcpy(&len, rest.ptr, sizeof(len));
        rest = text_skip(rest, sizeof(len));
        change->after.content = (struct text){ rest.ptr, MIN(le32toh(len), rest.len) };
        rest = text_skip(rest, change->after.content.len);
        r = entry_fingerprint(&change->after, &found);
        if (r == 0 && !fingerprint_equal(&found, &change->after_print))
            return -EBADMSG;
    }
    return r == -ENOENT ? -EBADMSG : r;
}

int proposals_mark(int store, const char *id, enum proposal_status status)
{
    struct name applying = name_of(id, "applying"), applied = name_of(id, "applied");
    int r = 0;

    if (status == PROPOSAL_APPLYING)
        r = write_file(store, id, "applying", TEXT(""), true);
    else if (status == PROPOSAL_APPROVED)
        r = remove_file(store, id, "applying");
    else if (renameat2(store, applying.text, store, applied.text, 0) < 0)
        r = -errno;
    if (r == 0 && fsync(store) < 0)
        r = -errno;
    if (r == 0 && status == PROPOSAL_APPLIED)
        remove_file(store, id, "data");
    return r;
}
