#include "sandbox/replays.h"

#include <errno.h>
#include <sys/stat.h>
#include <time.h>

#include "base/directory.h"
#include "base/file.h"
#include "base/log.h"

#define MAX_FILE_BYTES (64 * MIB)

static const char *file_of(const struct replay *replay)
{
    return replay->name.text + strlen("sha256:");
}

static int digest_call(struct replay *replay, const char *tool, const char *key,
                       const struct json_node *arguments)
{
    AUTO(buf_free) struct buf name = { 0 }, request = { 0 };

    buf_printf(&name, "%s %s", tool, key);
    json_add_canonical(&request, arguments);
    if (name.failed || request.failed)
        return -ENOMEM;
    return digest_of(buf_text(&name), &replay->name)
               ?: digest_of(buf_text(&request), &replay->request);
}

/* Drops what has expired, and the oldest if that leaves no room for one more. */
static void make_room(int directory)
{
    AUTO(buf_free) struct buf names = { 0 };
    const char *oldest = NULL;
    time_t now = time(NULL), oldest_time = 0;
    struct stat status;
    size_t count = 0;

    if (directory_list(directory, &names) < 0)
        return;
    DIRECTORY_EACH(name, &names) {
        if (fstatat(directory, name, &status, 0) < 0 ||
            (now - status.st_mtime > REPLAYS_LIFETIME_S && unlinkat(directory, name, 0) == 0))
            continue;
        if (count++ == 0 || status.st_mtime < oldest_time) {
            oldest = name;
            oldest_time = status.st_mtime;
        }
    }
    if (count >= REPLAYS_MAX_KEYS)
        unlinkat(directory, oldest, 0);
}

static int save(const struct replay *replay, struct text result)
{
    AUTO(buf_free) struct buf content = { 0 };

    buf_printf(&content, "{\"version\":1,\"request\":\"%s\",\"result\":%.*s}\n",
               replay->request.text, TEXT_ARGS(result));
    return content.failed ? -ENOMEM
                          : file_replace_at(replay->premises->replays, file_of(replay),
                                            buf_text(&content), true);
}

static int recall(const struct replay *replay, struct text content, struct buf *result,
                  struct trouble *trouble)
{
    AUTO(json_doc_free) struct json_doc doc = { 0 };
    struct json_failure failure;
    uint64_t version = 0;

    const struct json_node *root = json_scan(&doc, content, JSON_DEFAULT_DEPTH, &failure);
    const struct json_node *earlier = json_member(root, "result");
    bool is_readable = json_read_count(json_member(root, "version"), &version) && version == 1;
    if (is_readable &&
        !json_decodes_to(json_member(root, "request"), text_of(replay->request.text)))
        return trouble_set(trouble, TROUBLE_KEY_REUSED,
                           "this idempotency_key was used with other arguments");
    if (!is_readable || !json_is(earlier, JSON_KIND_OBJECT))
        return trouble_set(trouble, TROUBLE_OUTCOME_UNKNOWN,
                           "the earlier call with this idempotency_key began, and was cut short");
    buf_add_text(result, json_source(earlier));
    return 1;
}

int replay_begin(struct replay *replay, const char *tool, const char *key,
                 const struct json_node *arguments, struct buf *result, struct trouble *trouble)
{
    AUTO(buf_free) struct buf content = { 0 };
    int directory = replay->premises->replays;

    int r = digest_call(replay, tool, key, arguments);
    if (r == 0)
        r = replay->lock = premises_lock(replay->premises, replay->name.text, 0, NULL);
    if (r == -EWOULDBLOCK)
        return trouble_set(trouble, TROUBLE_KEY_BUSY,
                           "the earlier call with this idempotency_key is still running");
    if (r >= 0)
        r = file_read_at(directory, file_of(replay), MAX_FILE_BYTES, &content);
    if (r == 0)
        return recall(replay, buf_text(&content), result, trouble);
    if (r == -ENOENT && replay->lock >= 0) {
        make_room(directory);
        r = save(replay, TEXT("null"));
    }
    if (r < 0)
        return trouble_set(trouble, TROUBLE_STATE, "cannot keep the idempotency_key: %s",
                           strerror(-r));
    return 0;
}

void replay_keep(const struct replay *replay, struct text result)
{
    int r = save(replay, result);

    if (r < 0)
        log_errno(r, "cannot keep a result for its idempotency key");
}

void replay_forget(const struct replay *replay)
{
    unlinkat(replay->premises->replays, file_of(replay), 0);
}

void replay_end(struct replay *replay)
{
    closep(&replay->lock);
}
