#include "supervisor/access_files.h"

#include <errno.h>
#include <openssl/ssl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/log.h"

#define SAFE_TOKEN_LEN 16

struct watched_file {
    struct buf content;
    const char *fault; /* static, or NULL */
    bool was_read;
};

struct access_files {
    struct watched_file token, certificate, key;
    struct access_terms terms;
};

static const char *read_small_file(const char *path, struct buf *content)
{
    struct stat status;

    /* A pipe would block us, and could not be read twice. */
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return "it is not a regular file";
    int r = file_read(path, ACCESS_PEM_BYTES - 1, content);
    return r < 0 ? strerrordesc_np(-r) : NULL;
}

/* Returns whether it has changed. */
static bool read_again(struct watched_file *file, const char *path)
{
    struct watched_file now = { .was_read = true };

    if (!path)
        return false;
    now.fault = read_small_file(path, &now.content);
    bool changed = !file->was_read || now.fault != file->fault ||
                   !text_equal(buf_text(&now.content), buf_text(&file->content));
    buf_free(&file->content);
    *file = now;
    return changed;
}

static int take_tokens(struct access_files *files, const char *path)
{
    struct access_tokens *tokens = &files->terms.tokens;

    *tokens = (struct access_tokens){ 0 };
    const char *fault =
        files->token.fault ?: access_read_tokens(buf_text(&files->token.content), tokens);
    if (fault)
        return log_error(-EINVAL, "--inventory-token %s: %s", path, fault);
    if (tokens->shortest < SAFE_TOKEN_LEN)
        log_warning("--inventory-token %s: a token of under %d characters can be guessed", path,
                    SAFE_TOKEN_LEN);
    return 0;
}

static int take_certificate(struct access_files *files, const struct access_paths *paths)
{
    struct access_terms terms = { .tokens = files->terms.tokens };
    const char *fault;

    if (files->certificate.fault)
        return log_error(-EINVAL, "--listen-cert %s: %s", paths->certificate,
                         files->certificate.fault);
    if (files->key.fault)
        return log_error(-EINVAL, "--listen-key %s: %s", paths->key, files->key.fault);
    snprintf(terms.certificate, sizeof(terms.certificate), "%s",
             buf_string(&files->certificate.content));
    snprintf(terms.key, sizeof(terms.key), "%s", buf_string(&files->key.content));
    SSL_CTX_free(access_new_tls(&terms, &fault));
    if (fault)
        return log_error(-EINVAL, "--listen-cert %s, --listen-key %s: %s", paths->certificate,
                         paths->key, fault);
    files->terms = terms;
    return 0;
}

static int follow(struct supervisor *supervisor)
{
    const struct access_paths *paths = &supervisor->options->access;
    struct access_files *files = supervisor->access_files;
    bool new_tokens = read_again(&files->token, paths->token);
    bool new_certificate = read_again(&files->certificate, paths->certificate);
    bool new_key = read_again(&files->key, paths->key);

    int r = new_tokens ? take_tokens(files, paths->token) : 0;
    if (new_certificate || new_key)
        r = take_certificate(files, paths) ?: r;
    if (new_tokens || new_certificate || new_key)
        access_publish(supervisor->access, &files->terms);
    return r;
}

int access_files_open(struct supervisor *supervisor)
{
    const struct access_paths *paths = &supervisor->options->access;

    if (!paths->token && !paths->certificate && !paths->key)
        return 0;
    if (!supervisor->options->listen)
        return log_error(-EINVAL, "--%s needs --listen",
                         paths->token ? "inventory-token" : "listen-cert");
    if (!paths->certificate != !paths->key)
        return log_error(-EINVAL, "--listen-cert and --listen-key go together");

    void *shared = mmap(NULL, sizeof(struct access), PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    supervisor->access = shared == MAP_FAILED ? NULL : shared;
    supervisor->access_files = calloc(1, sizeof(struct access_files));
    if (!supervisor->access || !supervisor->access_files)
        return log_errno(-ENOMEM, "cannot prepare for --listen");
    return follow(supervisor);
}

void access_files_tick(struct supervisor *supervisor)
{
    if (supervisor->access_files)
        follow(supervisor);
}

void access_files_close(struct supervisor *supervisor)
{
    struct access_files *files = MOVE(supervisor->access_files);

    if (supervisor->access)
        munmap(MOVE(supervisor->access), sizeof(struct access));
    if (!files)
        return;
    buf_free(&files->token.content);
    buf_free(&files->certificate.content);
    buf_free(&files->key.content);
    free(files);
}
