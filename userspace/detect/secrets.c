/* Vectorscan looks only for each format's fixed mark. Whole patterns with counted repeats would
 * take it seconds to compile, at every start. */
#include "detect/secrets.h"

#include <errno.h>
#include <hs/hs.h>
#include <limits.h>

#include "base/log.h"
#include "detect/secrets_formats.h"

#define UNSEARCHED "unsearched"

static hs_database_t *database;
static hs_scratch_t *scratch;

struct search {
    struct text text;
    size_t done; /* bytes up to the end of the last secret */
    const char *first_kind;
    struct buf *masked; /* NULL to stop at the first */
};

static int compile(void)
{
    AUTO(freep) const char **marks = calloc(secret_format_count, sizeof(*marks));
    AUTO(freep) size_t *lens = calloc(secret_format_count, sizeof(*lens));
    AUTO(freep) unsigned *flags = calloc(secret_format_count, sizeof(*flags));
    AUTO(freep) unsigned *ids = calloc(secret_format_count, sizeof(*ids));
    hs_compile_error_t *error = NULL;

    if (!marks || !lens || !flags || !ids)
        return log_errno(-ENOMEM, "cannot build the detector of secrets");
    if (hs_valid_platform() != HS_SUCCESS)
        return log_error(-ENOTSUP, "this processor cannot run Vectorscan, which finds secrets");
    for (unsigned i = 0; i < secret_format_count; i++) {
        marks[i] = secret_formats[i].mark;
        lens[i] = strlen(marks[i]);
        flags[i] = secret_formats[i].is_label ? HS_FLAG_CASELESS : 0;
        ids[i] = i;
    }
    if (hs_compile_lit_multi(marks, flags, ids, lens, secret_format_count, HS_MODE_BLOCK, NULL,
                             &database, &error) == HS_SUCCESS)
        return 0;
    log_error(-EINVAL, "cannot build the detector of secrets: %s", error ? error->message : "");
    hs_free_compile_error(error);
    return -EINVAL;
}

int secrets_prepare(void)
{
    static bool tried;
    static int result;

    if (tried)
        return result;
    tried = true;
    result = compile();
    if (result == 0 && hs_alloc_scratch(database, &scratch) != HS_SUCCESS)
        result = log_errno(-ENOMEM, "cannot build the detector of secrets");
    return result;
}

static int on_mark(unsigned id, UNUSED unsigned long long from, unsigned long long mark_end,
                   UNUSED unsigned flags, void *context)
{
    const struct secret_format *format = &secret_formats[id];
    struct search *search = context;
    size_t start = mark_end - strlen(format->mark);

    if (mark_end <= search->done || !(format->is_label || secret_starts_word(search->text, start)))
        return 0;
    struct text secret = format->find(format, text_skip(search->text, mark_end));
    if (secret.len == 0)
        return 0;
    search->first_kind = search->first_kind ?: format->kind;
    if (!search->masked)
        return 1;
    size_t offset = secret.ptr - search->text.ptr;
    start = MAX(format->is_label ? offset : start, search->done);
    buf_add(search->masked, search->text.ptr + search->done, start - search->done);
    buf_printf(search->masked, "[%s]", format->kind);
    search->done = offset + secret.len;
    return 0;
}

static bool scan(struct search *search)
{
    if (search->text.len == 0)
        return true;
    if (search->text.len > UINT_MAX || secrets_prepare() < 0)
        return false;
    hs_error_t error =
        hs_scan(database, search->text.ptr, search->text.len, 0, scratch, on_mark, search);
    return error == HS_SUCCESS || error == HS_SCAN_TERMINATED;
}

const char *secrets_find(struct text text)
{
    struct search search = { .text = text };

    return scan(&search) ? search.first_kind : UNSEARCHED;
}

void secrets_add_masked(struct buf *out, struct text text)
{
    struct search search = { .text = text, .masked = out };

    buf_add_text(out, scan(&search) ? text_skip(text, search.done) : TEXT("[" UNSEARCHED "]"));
}
