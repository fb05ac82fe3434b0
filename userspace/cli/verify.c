/* callgate verify: has a log been changed since it was written? */
#include <errno.h>
#include <inttypes.h>
#include <zlib.h>

#include "base/file.h"
#include "base/log.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "cli/verify_files.h"
#include "export/chain_check.h"

#define MAX_LINE (64 * KIB) /* far more than a record; the rest of a line is not looked at */

enum {
    OPTION_HEAD = OPTION_OWN,
    OPTION_MIXED,
};

static const char help[] =
    "Usage: callgate verify [OPTIONS] FILE...\n\n"
    "Follows the hash chain through a log, and names each line that was edited, removed, repeated\n"
    "or reordered. One FILE brings its rotated files along; several are read oldest first; '-' is\n"
    "stdin. They may be compressed with gzip. Only a head that was kept elsewhere shows that a "
    "log\n"
    "was cut short or written anew.\n\n"
    "Options:\n"
    "  --head HEAD     a record that the log must hold: CHAIN:SEQ:HASH, a hash, or the four words\n"
    "                  of callgate_record_chain_head with commas; may be repeated\n"
    "  --mixed         pass over lines without a chain, as in a log that shares stderr\n"
    "  -h, --help      print this help\n\n"
    "Exit status: 0 if the chain is intact; 1 if it is broken, or the log has lines and no chain;\n"
    "2 for bad usage, or if input or output fails.\n";

static const struct option rows[] = {
    { "head", required_argument, NULL, OPTION_HEAD },
    { "mixed", no_argument, NULL, OPTION_MIXED },
    { "help", no_argument, NULL, OPTION_HELP },
    { 0 },
};

DEFINE_AUTO(gzFile, gzclose)

static void feed(struct chain_check *check, struct buf *line, struct text input)
{
    while (input.len) {
        const char *newline = memchr(input.ptr, '\n', input.len);
        size_t len = newline ? (size_t)(newline - input.ptr) : input.len;

        buf_add(line, input.ptr, MIN(len, MAX_LINE - line->len));
        input = text_skip(input, len + (newline != NULL));
        check->out_of_memory |= line->failed;
        if (!newline)
            continue;
        /* Cut short, it would pass for an unfinished record. */
        chain_check_line(check, line->len == MAX_LINE ? TEXT("too long") : buf_text(line));
        buf_truncate(line, 0);
    }
}

static int read_file(struct chain_check *check, struct verify_file *file)
{
    AUTO(gzclosep) gzFile input = gzdopen(MOVE_FD(file->fd), "rb");
    AUTO(buf_free) struct buf line = { 0 };
    char block[64 * KIB];
    int error = Z_MEM_ERROR;

    chain_check_begin_file(check, file->name);
    for (int len; input && (len = gzread(input, block, sizeof(block))) > 0;)
        feed(check, &line, (struct text){ block, len });
    if (input)
        gzerror(input, &error);
    if (error == Z_DATA_ERROR || error == Z_BUF_ERROR)
        return log_error(-EINVAL, "cannot read %s: its compression is damaged", file->name);
    if (error != Z_OK)
        return log_errno(error == Z_ERRNO ? -errno : -ENOMEM, "cannot read %s", file->name);
    if (line.len)
        feed(check, &line, TEXT("\n"));
    return 0;
}

static void add_place(struct buf *out, struct chain_place place)
{
    buf_add_printable(out, text_of(place.file));
    buf_printf(out, ":%" PRIu64, place.line);
}

static void add_findings(struct buf *out, const struct chain_findings *findings, const char *label)
{
    for (size_t i = 0; i < MIN(findings->count, CHAIN_FINDINGS_KEPT); i++) {
        const struct chain_finding *finding = &findings->kept[i];
        if (finding->place.file) {
            add_place(out, finding->place);
            buf_add_string(out, ": ");
        }
        buf_add_string(out, label);
        buf_add_printable(out, buf_text(&finding->text));
        buf_add_char(out, '\n');
    }
    if (findings->count > CHAIN_FINDINGS_KEPT)
        buf_printf(out, "%sand %" PRIu64 " more\n", label, findings->count - CHAIN_FINDINGS_KEPT);
}

static void add_count(struct buf *out, uint64_t count, const char *noun)
{
    buf_printf(out, "%" PRIu64 " %s%s", count, noun, count == 1 ? "" : "s");
}

static void add_heads(struct buf *out, const struct chain_check *check)
{
    for (size_t i = 0; i < check->anchor_count; i++) {
        add_place(out, check->anchors[i].found);
        buf_add_string(out, ": is the head given\n");
    }
    if (check->records) {
        buf_add_string(out, "head: ");
        chain_add_head(out, &check->last);
        buf_add_char(out, '\n');
    }
}

static int report(const struct chain_check *check, size_t file_count)
{
    AUTO(buf_free) struct buf out = { 0 };
    bool unchained = !check->records && (check->older_records || check->other_lines);
    bool intact = !check->faults.count && !unchained;

    add_findings(&out, &check->faults, "");
    add_findings(&out, &check->notes, "note: ");
    if (intact)
        add_heads(&out, check);
    buf_add_string(&out, intact ? "intact: " : check->faults.count ? "broken: " : "unverifiable: ");
    add_count(&out, check->records, "chained record");
    buf_add_string(&out, " in ");
    add_count(&out, file_count, "file");
    if (check->other_lines) {
        buf_add_string(&out, ", beside ");
        add_count(&out, check->other_lines, "other line");
    }
    if (intact && check->anchor_count)
        buf_printf(&out, "; --head vouches for %" PRIu64, check->anchored_records);
    else if (intact)
        buf_add_string(&out, "; without --head, a cut at the end would not show");
    buf_add_char(&out, '\n');

    int r = out.failed || check->out_of_memory ? -ENOMEM
                                               : file_write_all(STDOUT_FILENO, buf_text(&out));
    if (r < 0) {
        log_errno(r, "cannot finish the report");
        return EXIT_USAGE;
    }
    return intact ? EXIT_SUCCESS : EXIT_REFUSED;
}

static int add_anchor(struct chain_check *check, const char *text)
{
    struct chain_anchor *anchor = &check->anchors[check->anchor_count++];

    anchor->hash_bytes = chain_parse_head(text_of(text), &anchor->head);
    if (anchor->hash_bytes)
        return 0;
    return log_error(-EINVAL,
                     "--head %s: give CHAIN:SEQ:HASH, a hash of 32 to 64 lower-case hex digits, "
                     "or four numbers with commas",
                     text);
}

int command_verify(int argc, char **argv)
{
    struct common_options options = { 0 };
    AUTO(freep) struct chain_anchor *anchors = calloc(argc, sizeof(*anchors));
    AUTO(verify_files_close) struct verify_files set = { 0 };
    AUTO(chain_check_free) struct chain_check check = { .anchors = anchors };

    if (!anchors)
        return log_error(EXIT_USAGE, "out of memory");
    for (int option; (option = options_next(&options, argc, argv, rows)) != OPTIONS_END;) {
        if (option == OPTION_HELP) {
            fputs(help, stdout);
            return EXIT_SUCCESS;
        }
        if (option == OPTION_MIXED)
            check.mixed = true;
        else if (option != OPTION_HEAD || add_anchor(&check, optarg) < 0)
            return EXIT_USAGE;
    }
    if (optind == argc)
        return log_error(EXIT_USAGE, "verify: no file; give the one that --log wrote, or '-'");
    if (verify_files_open(&set, argv + optind, argc - optind) < 0)
        return EXIT_USAGE;
    for (size_t i = 0; i < set.count; i++)
        if (read_file(&check, &set.files[i]) < 0)
            return EXIT_USAGE;
    chain_check_end(&check);
    return report(&check, set.count);
}
