/* task_upload and task_download. An engine's own copying works from the host, as root, and Docker's
 * cannot see a tmpfs. So scripts do it inside the task, with no more rights than a command has. */
#include <inttypes.h>
#include <openssl/evp.h>

#include "audit/emit.h"
#include "policy/base64.h"
#include "sandbox/execution.h"
#include "sandbox/job.h"

#define USUAL_DOWNLOAD_BYTES (64 * KIB)

enum {
    SCRIPT_LINK = 71,
    SCRIPT_NOT_REGULAR = 72,
    SCRIPT_MISSING = 73,
    SCRIPT_OTHER_SIZE = 74,
};

/* Walks to the directory of path $1, through no link, and names the file. `absent` is called for a
 * directory that is not there. */
#define WALK                                                                                       \
    "rest=$1\n"                                                                                    \
    "while [ \"${rest#*/}\" != \"$rest\" ]; do\n"                                                  \
    "  step=./${rest%%/*} rest=${rest#*/}\n"                                                       \
    "  [ ! -L \"$step\" ] || exit 71\n"                                                            \
    "  [ -e \"$step\" ] || absent \"$step\" || exit\n"                                             \
    "  [ -d \"$step\" ] || exit 72\n"                                                              \
    "  cd -P \"$step\" || exit 1\n"                                                                \
    "done\n"                                                                                       \
    "file=./$rest\n"                                                                               \
    "[ ! -L \"$file\" ] || exit 71\n"                                                              \
    "[ ! -e \"$file\" ] || [ -f \"$file\" ] || exit 72\n"

/* Prints the size on a line, and $3 bytes from offset $2. */
static const char read_script[] = "absent() { exit 73; }\n" WALK "[ -e \"$file\" ] || absent\n"
                                  "wc -c <\"$file\" || exit 1\n"
                                  "tail -c +$(($2 + 1)) \"$file\" | head -c $3\n";

/* Puts stdin at offset $2, which must be the file's end unless $3 is set, and prints the new size.
 * $4 makes it executable. A chunk that does not fit is taken out again. Stdin is always read, or
 * the engine would report its own failure to write. */
static const char write_script[] =
    "trap 'cat >/dev/null' EXIT\n"
    "at=$2 size=0\n"
    "absent() { [ $at = 0 ] || exit 74; mkdir \"$1\"; }\n" WALK
    "[ ! -e \"$file\" ] || size=$(wc -c <\"$file\") || exit 1\n"
    "[ $size -eq $at ] || { [ \"$3\" ] && [ $size -gt $at ]; } || exit 74\n"
    "trim() { dd if=/dev/null of=\"$file\" bs=1 seek=$at 2>/dev/null; }\n"
    ": >>\"$file\" && trim && cat >>\"$file\" || { trim; exit 1; }\n"
    "[ -z \"$4\" ] || chmod +x \"$file\" || exit 1\n"
    "wc -c <\"$file\"\n";

/* What a script said. */
struct finding {
    int code; /* 0, SCRIPT_MISSING or SCRIPT_OTHER_SIZE */
    uint64_t size;
    struct text bytes;
    struct buf output;
};

static void finding_free(struct finding *finding)
{
    buf_free(&finding->output);
}

struct digits {
    char text[24];
};

static struct digits digits_of(uint64_t number)
{
    struct digits digits;

    snprintf(digits.text, sizeof(digits.text), "%" PRIu64, number);
    return digits;
}

static int interpret(struct job *job, const struct execution *run, struct finding *finding)
{
    struct trouble *trouble = &job->trouble;
    char *end;

    finding->code = (int)run->exit_code;
    if (run->was_cut)
        return trouble_set(trouble, TROUBLE_FILE_IO,
                           "the transfer hung, so every process in the task was killed");
    if (finding->code == SCRIPT_LINK)
        return trouble_set(trouble, TROUBLE_FILE_LINK,
                           "the path has a symbolic link, and transfers follow none");
    if (finding->code == SCRIPT_NOT_REGULAR)
        return trouble_set(trouble, TROUBLE_FILE_KIND, "the path cannot be a regular file's");
    if (finding->code == SCRIPT_MISSING || finding->code == SCRIPT_OTHER_SIZE)
        return 0;

    buf_clear(&finding->output);
    bool is_cut = streams_add_excerpt(&finding->output, &run->streams, &run->streams.out);
    finding->size = strtoull(buf_string(&finding->output), &end, 10);
    if (finding->code != 0 || is_cut || finding->output.failed || *end != '\n')
        return trouble_set(trouble, TROUBLE_FILE_IO, "the transfer failed: %.500s",
                           buf_string(&run->streams.err.head));
    finding->bytes = text_skip(buf_text(&finding->output), end + 1 - finding->output.ptr);
    return 0;
}

static int run_script(struct job *job, const char *script, const char *const *words,
                      struct text input, struct finding *finding)
{
    AUTO(execution_free)
    struct execution run = { job->task.id, .input = input,
                             .streams.limit = SANDBOX_CHUNK_BYTES + sizeof(struct digits) };

    if (execution_run_script(&job->workshop->containers, &run, script, words, &job->trouble) < 0)
        return TROUBLE;
    return interpret(job, &run, finding);
}

static int read_file(struct job *job, uint64_t offset, size_t len, struct finding *finding)
{
    struct digits from = digits_of(offset), count = digits_of(len);

    if (run_script(job, read_script,
                   (const char *[]){ job_text(job, "path").ptr, from.text, count.text, NULL },
                   TEXT(""), finding) < 0)
        return TROUBLE;
    if (offset > finding->size)
        return trouble_set(&job->trouble, TROUBLE_FILE_OFFSET,
                           "the offset is beyond the file's %" PRIu64 " bytes", finding->size);
    finding->bytes.len = MIN(finding->bytes.len, len);
    return 0;
}

static int note_transfer(struct job *job, const char *event, uint64_t offset, size_t len)
{
    AUTO(buf_free) struct buf details = { 0 };

    emit_open(&details, NULL, "{");
    emit_text(&details, "path", buf_text(&job->subject));
    emit_number(&details, "offset", offset);
    emit_number(&details, "bytes", len);
    return job_note(job, event, &details);
}

/* Uploading */

static int decode_chunk(struct job *job, struct buf *chunk)
{
    struct text content = job_text(job, "content");

    if (!text_is(job_text(job, "encoding"), "base64"))
        buf_add_text(chunk, content);
    else if (!base64_decode(content, BASE64_PADDED, chunk))
        return trouble_set(&job->trouble, TROUBLE_ARGUMENT,
                           "/content is not base64 with padding and without line breaks");
    if (chunk->len > SANDBOX_CHUNK_BYTES)
        return trouble_set(&job->trouble, TROUBLE_ARGUMENT,
                           "/content has %zu bytes; send at most %zu at a time, with offset",
                           chunk->len, SANDBOX_CHUNK_BYTES);
    return chunk->failed ? job_out_of_memory(job) : 0;
}

static int write_file(struct job *job, uint64_t offset, struct text chunk, bool replaces,
                      struct finding *finding)
{
    struct digits from = digits_of(offset);
    const char *words[] = { job_text(job, "path").ptr, from.text, replaces ? "yes" : "",
                            job_flag(job, "executable") ? "yes" : "", NULL };

    if (run_script(job, write_script, words, chunk, finding) < 0)
        return TROUBLE;
    if (finding->code == 0 && finding->size != offset + chunk.len)
        return trouble_set(&job->trouble, TROUBLE_FILE_IO,
                           "the file has %" PRIu64 " bytes after the upload, not %" PRIu64,
                           finding->size, offset + chunk.len);
    return 0;
}

/* How many bytes the chunk would do away with. None if they are the same, as on a retry. */
static int count_losses(struct job *job, uint64_t offset, struct text chunk, uint64_t *lost)
{
    AUTO(finding_free) struct finding old = { 0 };

    if (read_file(job, offset, chunk.len, &old) < 0)
        return TROUBLE;
    *lost = old.size - offset;
    if (*lost == old.bytes.len && text_starts_with(chunk, old.bytes))
        *lost = 0;
    return 0;
}

static int upload(struct job *job, uint64_t offset, struct text chunk, uint64_t *lost)
{
    AUTO(finding_free) struct finding written = { 0 };

    /* To add at the end is the usual case, and takes one script. */
    if (write_file(job, offset, chunk, false, &written) < 0)
        return TROUBLE;
    if (written.code == 0)
        return 0;
    if (count_losses(job, offset, chunk, lost) < 0)
        return TROUBLE;
    if (*lost && !job_flag(job, "confirm"))
        return trouble_set(&job->trouble, TROUBLE_UNCONFIRMED,
                           "this would replace %" PRIu64 " bytes that the file has", *lost);
    if (write_file(job, offset, chunk, true, &written) < 0)
        return TROUBLE;
    if (written.code != 0)
        return trouble_set(&job->trouble, TROUBLE_FILE_OFFSET, "the file changed meanwhile");
    return 0;
}

int tool_task_upload(struct job *job)
{
    AUTO(buf_free) struct buf chunk = { 0 };
    uint64_t offset = job_number(job, "offset", 0), lost = 0;
    bool dry_run = job_flag(job, "dry_run");

    if (decode_chunk(job, &chunk) < 0 || job_enter_task(job) < 0 ||
        (dry_run ? count_losses : upload)(job, offset, buf_text(&chunk), &lost) < 0 ||
        (!dry_run && note_transfer(job, "uploaded", offset, chunk.len) < 0))
        return TROUBLE;
    emit_number(&job->result, "size", offset + chunk.len);
    emit_number(&job->result, "replaced_bytes", lost);
    emit_flag(&job->result, "dry_run", dry_run);
    return 0;
}

/* Downloading */

/* Whether it is text, once a character that the chunk's end cut in two is left for the next. */
static bool take_text(struct text *bytes, bool is_last)
{
    size_t len = 0, step;
    uint32_t c;

    while (len < bytes->len && (step = utf8_decode(text_skip(*bytes, len), &c)) && c)
        len += step;
    if (len < bytes->len && (is_last || len == 0 || bytes->len - len > 3))
        return false;
    bytes->len = len;
    return true;
}

static void add_base64(struct buf *out, const char *name, struct text bytes)
{
    emit_open(out, name, "\"");
    char *room = buf_extend(out, (bytes.len + 2) / 3 * 4);
    if (room)
        EVP_EncodeBlock((unsigned char *)room, (const unsigned char *)bytes.ptr, (int)bytes.len);
    buf_add_char(out, '"');
}

int tool_task_download(struct job *job)
{
    AUTO(finding_free) struct finding file = { 0 };
    uint64_t offset = job_number(job, "offset", 0);
    struct buf *out = &job->result;

    if (job_enter_task(job) < 0)
        return TROUBLE;
    int r = read_file(job, offset, job_number(job, "limit", USUAL_DOWNLOAD_BYTES), &file);
    if (file.code == SCRIPT_MISSING)
        return trouble_set(&job->trouble, TROUBLE_FILE_MISSING, "the workspace has no such file");
    if (r < 0)
        return r;
    if (file.bytes.len == 0 && offset < file.size)
        return trouble_set(&job->trouble, TROUBLE_FILE_IO, "the file gave none of its bytes");

    bool is_text = !text_is(job_text(job, "encoding"), "base64") &&
                   take_text(&file.bytes, offset + file.bytes.len >= file.size);
    (is_text ? emit_text : add_base64)(out, "content", file.bytes);
    emit_string(out, "encoding", is_text ? "text" : "base64");
    emit_number(out, "size", file.size);
    if (offset + file.bytes.len < file.size)
        emit_number(out, "next_offset", offset + file.bytes.len);
    return note_transfer(job, "downloaded", offset, file.bytes.len);
}
