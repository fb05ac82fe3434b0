#include "cli/pin_store.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/log.h"
#include "cli/pin_text.h"

#define MAX_PINS 65536

static void pin_delete(struct pin *pin)
{
    pin_free(pin);
    free(pin);
}
DEFINE_AUTO(struct pin *, pin_delete)

void pin_store_close(struct pin_store *store)
{
    for (size_t i = 0; i < store->count; i++)
        pin_delete(store->pins[i]);
    free(MOVE(store->pins));
    store->count = 0;
    closep(&store->directory);
}

static int read_part(struct pin_store *store, struct pin *pin, const char *key, const char *suffix,
                     __typeof__(pin_read_seen) *read_file)
{
    AUTO(buf_free) struct buf content = { 0 };
    char name[PIN_KEY_LEN + sizeof(PIN_ACCEPTED_SUFFIX)];

    snprintf(name, sizeof(name), "%s%s", key, suffix);
    int r = file_read_at(store->directory, name, PIN_FILE_MAX_BYTES, &content);
    if (r == 0)
        r = read_file(pin, key, buf_text(&content));
    if (r == 0 || r == -ENOENT)
        return 0;
    store->incomplete = true;
    return log_error(r, "cannot read %s/pins/%s: %s; restore it or remove it", store->state_path,
                     name, pin_file_error(r));
}

/* With a `model` to name it after, the pin is added even if it has no files. */
static int add_pin(struct pin_store *store, const char *key, const struct pin *model,
                   const char *entry, const char *workload)
{
    AUTO(pin_deletep) struct pin *pin = calloc(1, sizeof(*pin));

    if (!pin || (model && pin_name(pin, buf_text(&model->entry), buf_text(&model->workload)) < 0))
        return log_errno(-ENOMEM, "cannot read the pins");
    if (read_part(store, pin, key, PIN_SEEN_SUFFIX, pin_read_seen) < 0 ||
        read_part(store, pin, key, PIN_ACCEPTED_SUFFIX, pin_read_choices) < 0 || !pin->key[0] ||
        (entry && !text_is(buf_text(&pin->entry), entry)) ||
        (workload && !text_is(buf_text(&pin->workload), workload)))
        return 0;
    if (store->count == MAX_PINS)
        return log_error(-E2BIG, "more than %d pins; choose some with --server", MAX_PINS);
    store->pins[store->count++] = MOVE(pin);
    return 0;
}

/* A pin has one file or two, and is to be read once. */
static bool leads_a_pin(const struct pin_store *store, const char *name, char key[PIN_KEY_LEN + 1])
{
    char seen_name[PIN_KEY_LEN + sizeof(PIN_SEEN_SUFFIX)];

    if (strspn(name, "0123456789abcdef") != PIN_KEY_LEN)
        return false;
    snprintf(key, PIN_KEY_LEN + 1, "%.*s", PIN_KEY_LEN, name);
    snprintf(seen_name, sizeof(seen_name), "%s" PIN_SEEN_SUFFIX, key);
    return strcmp(name, seen_name) == 0 || (strcmp(name + PIN_KEY_LEN, PIN_ACCEPTED_SUFFIX) == 0 &&
                                            faccessat(store->directory, seen_name, F_OK, 0) < 0);
}

static int compare_pins(const void *left, const void *right)
{
    const struct pin *a = *(struct pin *const *)left, *b = *(struct pin *const *)right;
    int order = strcmp(buf_string(&a->entry), buf_string(&b->entry));

    return order ? order : strcmp(buf_string(&a->workload), buf_string(&b->workload));
}

static int add_matching_pins(struct pin_store *store, const char *entry, const char *workload)
{
    AUTO(closedirp) DIR *listing = fdopendir(dup(store->directory));
    char key[PIN_KEY_LEN + 1];
    int r = listing ? 0 : log_errno(-errno, "cannot read %s/pins", store->state_path);

    for (struct dirent *file; listing && r == 0 && (file = readdir(listing));)
        if (leads_a_pin(store, file->d_name, key))
            r = add_pin(store, key, NULL, entry, workload);
    qsort(store->pins, store->count, sizeof(*store->pins), compare_pins);
    return r;
}

static int open_directory(const char *state_path, bool create)
{
    AUTO(buf_free) struct buf path = { 0 };

    if (create)
        return file_open_directory(state_path, "pins");
    buf_printf(&path, "%s/pins", state_path);
    int fd = open(buf_string(&path), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

int pin_store_open(struct pin_store *store, const char *entry, const char *workload, bool create)
{
    AUTO(pin_free) struct pin model = { 0 };

    store->directory = open_directory(store->state_path, create);
    if (store->directory == -ENOENT && access(store->state_path, F_OK) == 0)
        return 0;
    if (store->directory < 0)
        return log_errno(store->directory, "cannot read the pins in %s (--state)",
                         store->state_path);
    if (flock(store->directory, LOCK_EX) < 0)
        return log_errno(-errno, "cannot lock %s/pins", store->state_path);
    store->pins = calloc(MAX_PINS, sizeof(*store->pins));
    if (!store->pins || pin_name(&model, text_of(entry), text_of(workload)) < 0)
        return log_errno(-ENOMEM, "cannot read the pins");
    if (entry && workload)
        return add_pin(store, model.key, create ? &model : NULL, NULL, NULL);
    return add_matching_pins(store, entry, workload);
}

int pin_store_save_choices(const struct pin_store *store, const struct pin *pin)
{
    AUTO(buf_free) struct buf content = { 0 };
    char name[PIN_KEY_LEN + sizeof(PIN_ACCEPTED_SUFFIX)];

    snprintf(name, sizeof(name), "%s" PIN_ACCEPTED_SUFFIX, pin->key);
    pin_write_choices(pin, &content);
    int r = content.failed ? -ENOMEM
                           : file_replace_at(store->directory, name, buf_text(&content), true);
    if (r == 0 && fsync(store->directory) < 0)
        r = -errno;
    return r < 0 ? log_errno(r, "cannot write %s/pins/%s", store->state_path, name) : 0;
}

/* The file is for git and for gates, so it gets the usual mode and not a private one. */
static int replace_public_file(const char *path, struct text content)
{
    AUTO(freep) char *for_parent = strdup(path), *for_name = strdup(path);
    mode_t mask = umask(0);

    umask(mask);
    if (!for_parent || !for_name)
        return -ENOMEM;
    AUTO(closep) int parent = open(dirname(for_parent), O_PATH | O_DIRECTORY | O_CLOEXEC);
    int r = parent < 0 ? -errno : file_replace_at(parent, basename(for_name), content, true);
    return r == 0 && chmod(path, 0666 & ~mask) < 0 ? -errno : r;
}

int pin_export(const char *path, const struct versions *versions)
{
    AUTO(buf_free) struct buf content = { 0 };
    bool to_stdout = strcmp(path, "-") == 0;
    struct stat status;

    if (!to_stdout && lstat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return log_error(-EINVAL, "--export: %s is not a regular file; '-' means stdout", path);
    pin_text_add_export(&content, versions);
    int r = content.failed ? -ENOMEM
            : to_stdout    ? file_write_all(STDOUT_FILENO, buf_text(&content))
                           : replace_public_file(path, buf_text(&content));
    if (r < 0)
        return log_errno(r, "cannot write %s", path);
    if (!to_stdout)
        log_info("wrote %s", path);
    return 0;
}

static int add_accepted(struct versions *all, const struct pin *pin)
{
    int r = versions_add_all(all, &pin->choices.accepted);

    VERSIONS_EACH(contract, pin_origin(pin))
        if (r == 0 && !pin_revokes(pin, contract))
            r = versions_add(all, contract);
    return r;
}

/* An entry's name is any text, and must not lead out of the directory. */
static void add_file_name(struct buf *path, const char *entry)
{
    buf_add_char(path, '/');
    for (const char *at = entry; *at; at++) {
        if (isalnum((uint8_t)*at) || *at == '-' || *at == '_' || (*at == '.' && at > entry))
            buf_add_char(path, *at);
        else
            buf_printf(path, "%%%02X", (uint8_t)*at);
    }
    buf_add_string(path, ".json");
}

static int export_entry(struct pin *const *pins, size_t count, const char *path, bool is_directory)
{
    AUTO(versions_free) struct versions all = { 0 };
    AUTO(buf_free) struct buf file = { 0 };
    const char *entry = buf_string(&pins[0]->entry);

    for (size_t i = 0; i < count; i++)
        if (add_accepted(&all, pins[i]) < 0)
            return log_error(-E2BIG, "'%s' has too many definitions for one file; use --workload",
                             entry);
    buf_add_string(&file, path);
    if (is_directory) {
        buf_truncate(&file, file.len - (path[strlen(path) - 1] == '/'));
        add_file_name(&file, entry);
    }
    return file.failed ? log_errno(-ENOMEM, "cannot export") : pin_export(file.ptr, &all);
}

static size_t entry_run_length(struct pin *const *pins, size_t count)
{
    size_t length = 1;

    while (length < count && text_equal(buf_text(&pins[length]->entry), buf_text(&pins[0]->entry)))
        length++;
    return length;
}

int pin_store_export(const struct pin_store *store, const char *path)
{
    struct stat status;

    if (path[strlen(path) - 1] == '/' && mkdir(path, 0777) < 0 && errno != EEXIST)
        return log_errno(-errno, "cannot create %s", path);
    bool is_directory = stat(path, &status) == 0 && S_ISDIR(status.st_mode);
    for (size_t first = 0, length; first < store->count; first += length) {
        length = entry_run_length(store->pins + first, store->count - first);
        if (!is_directory && length < store->count)
            return log_error(-EINVAL, "a file holds one server's tools; choose it with --server, "
                                      "or export to a directory");
        int r = export_entry(store->pins + first, length, path, is_directory);
        if (r < 0)
            return r;
    }
    return 0;
}
