/* `callgate validate`: plain JSON Schema, with none of the rules that contracts add. */
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/log.h"
#include "cli/commands.h"
#include "schema/schema.h"
#include "schema/uri.h"

#define MAX_SCHEMA_BYTES MIB
#define MAX_LINE_BYTES (16 * MIB)
#define MAX_MAPPINGS 256
#define READ_BYTES (64 * KIB)

struct mapping {
    struct text prefix;
    char *directory; /* free of links */
};

struct validation {
    struct schema_options options;
    struct mapping mappings[MAX_MAPPINGS];
    size_t mapping_count;
    bool wants_help;
    struct schema *schema;
    struct schema_validator *validator;
    struct json_doc doc;
    struct buf line, output;
    bool line_is_too_long;
    bool any_invalid;
};

static const char usage[] =
    "Usage: callgate validate [OPTIONS] SCHEMA [INSTANCES]\n\n"
    "Checks each line of INSTANCES (default, or with '-': stdin) against the JSON Schema in the\n"
    "file SCHEMA, and prints 'valid' or 'invalid: why' for it. Blank lines are skipped.\n\n"
    "Options:\n"
    "  --dialect NAME         2020-12 (default), 2019-09 or draft-07, where there is no $schema\n"
    "  --refs URI_PREFIX=DIR  read referenced schemas whose URI starts with URI_PREFIX from DIR;\n"
    "                         may be repeated. Nothing is ever fetched\n"
    "  -h, --help             print this help\n\n"
    "Exit status: 0 all valid, 1 any invalid, 2 bad usage or a bad schema.\n";

static void validation_free(struct validation *v)
{
    for (size_t i = 0; i < v->mapping_count; i++)
        free(v->mappings[i].directory);
    schema_free(v->schema);
    schema_validator_free(v->validator);
    json_doc_free(&v->doc);
    buf_free(&v->line);
    buf_free(&v->output);
}

static int set_dialect(struct validation *v, const char *name)
{
    static const char *const names[] = {
        [SCHEMA_2020_12] = "2020-12", [SCHEMA_2019_09] = "2019-09", [SCHEMA_DRAFT_07] = "draft-07"
    };

    for (size_t dialect = 0; dialect < ARRAY_SIZE(names); dialect++) {
        if (text_is(text_of(name), names[dialect])) {
            v->options.dialect = dialect;
            v->options.old_tuples = false;
            return 0;
        }
    }
    return log_error(-EINVAL, "--dialect takes 2020-12, 2019-09 or draft-07, not '%s'", name);
}

static bool has_file_type(const char *path, mode_t type)
{
    struct stat status;
    return stat(path, &status) == 0 && (status.st_mode & S_IFMT) == type;
}

static int add_mapping(struct validation *v, const char *argument)
{
    const char *equals = strchr(argument, '=');

    if (!equals)
        return log_error(-EINVAL, "--refs takes URI_PREFIX=DIR, not '%s'", argument);
    if (v->mapping_count == MAX_MAPPINGS)
        return log_error(-E2BIG, "--refs may be given at most %d times", MAX_MAPPINGS);
    AUTO(freep) char *directory = realpath(equals + 1, NULL);
    if (!directory || !has_file_type(directory, S_IFDIR))
        return log_errno(directory ? -ENOTDIR : -errno, "--refs: cannot use '%s'", equals + 1);
    struct text prefix = { argument, (size_t)(equals - argument) };
    v->mappings[v->mapping_count++] = (struct mapping){ prefix, MOVE(directory) };
    return 0;
}

static int parse_options(struct validation *v, int argc, char **argv)
{
    static const struct option rows[] = {
        { "dialect", required_argument, NULL, 'd' },
        { "refs", required_argument, NULL, 'r' },
        { "help", no_argument, NULL, 'h' },
        { 0 },
    };
    int option, r = 0;

    while (r == 0 && (option = getopt_long(argc, argv, ":h", rows, NULL)) != -1) {
        if (option == 'd')
            r = set_dialect(v, optarg);
        else if (option == 'r')
            r = add_mapping(v, optarg);
        else if (option == 'h')
            v->wants_help = true;
        else if (option == ':')
            r = log_error(-EINVAL, "%s needs a value", argv[optind - 1]);
        else if (optopt && optopt != 'h')
            r = log_error(-EINVAL, "no option '-%c'; see 'callgate validate --help'", optopt);
        else
            r = log_error(-EINVAL, "no option '%s'; see 'callgate validate --help'",
                          argv[optind - 1]);
    }
    if (r == 0 && !v->wants_help && (argc - optind < 1 || argc - optind > 2))
        return log_error(-EINVAL, "usage: callgate validate [OPTIONS] SCHEMA [INSTANCES]");
    return r;
}

static bool is_inside(const char *path, const char *directory)
{
    size_t len = strlen(directory);
    return strncmp(path, directory, len) == 0 && (path[len] == '/' || directory[len - 1] == '/');
}

/* The schema chooses `rest`, so neither its dots nor a link may lead out of the directory. */
static int read_beneath(const char *directory, struct text rest, struct buf *document)
{
    AUTO(buf_free) struct buf path = { 0 };

    buf_printf(&path, "%s/", directory);
    schema_uri_decode(&path, rest);
    if (path.failed || strlen(path.ptr) != path.len)
        return -EINVAL;
    AUTO(freep) char *resolved = realpath(path.ptr, NULL);
    if (!resolved)
        return log_errno(-errno, "cannot read '%s'", path.ptr);
    if (!is_inside(resolved, directory) || !has_file_type(resolved, S_IFREG))
        return log_error(-EACCES, "'%s' is not a file inside '%s'", path.ptr, directory);
    int r = file_read(resolved, MAX_SCHEMA_BYTES, document);
    return r < 0 ? log_errno(r, "cannot read '%s'", path.ptr) : 0;
}

/* The longest prefix that fits wins. */
static int load_reference(void *context, const char *uri, struct buf *document)
{
    const struct validation *v = context;
    const struct mapping *best = NULL;

    for (const struct mapping *each = v->mappings; each < v->mappings + v->mapping_count; each++)
        if (text_starts_with(text_of(uri), each->prefix) &&
            (!best || each->prefix.len > best->prefix.len))
            best = each;
    if (!best)
        return -ENOENT;
    return read_beneath(best->directory, text_skip(text_of(uri), best->prefix.len), document);
}

static int prepare(struct validation *v, const char *path)
{
    AUTO(buf_free) struct buf source = { 0 };
    AUTO(buf_free) struct buf why = { 0 };
    int r = file_read(path, MAX_SCHEMA_BYTES, &source);

    if (r == -EFBIG)
        return log_error(r, "%s: a schema may be at most %zu bytes", path, MAX_SCHEMA_BYTES);
    if (r < 0)
        return log_errno(r, "cannot read '%s'", path);
    v->options.load = load_reference;
    v->options.context = v;
    r = schema_compile(buf_text(&source), &v->options, &v->schema, &why);
    if (r < 0)
        return log_error(r, "%s: %s", path, buf_string(&why));
    if (schema_has_no_known_keyword(v->schema))
        log_warning("%s has no JSON Schema keyword, so everything is valid; to check calls against "
                    "tool definitions, use 'callgate check --tools'",
                    path);
    v->validator = schema_validator_new();
    return v->validator ? 0 : log_errno(-ENOMEM, "cannot validate");
}

/* Adds the verdict to the output, and returns whether it is "valid". */
static bool judge(struct validation *v, struct text text)
{
    struct json_failure failure;

    if (v->line_is_too_long) {
        buf_printf(&v->output, "invalid: the line is over %zu MiB long\n", MAX_LINE_BYTES / MIB);
        return false;
    }
    const struct json_node *instance = json_scan(&v->doc, text, JSON_DEFAULT_DEPTH, &failure);
    if (!instance) {
        buf_printf(&v->output, "invalid: unreadable JSON at byte %zu: %s\n", failure.offset,
                   failure.reason);
        return false;
    }
    const struct schema_result *result =
        schema_validate(v->validator, v->schema, instance, 0, SCHEMA_DEFAULT_STEPS);
    if (result->valid) {
        buf_add_string(&v->output, "valid\n");
        return true;
    }
    buf_add_string(&v->output, "invalid: ");
    buf_add_printable(&v->output, result->pointer);
    buf_add_string(&v->output, result->pointer.len ? ": " : "");
    buf_add_printable(&v->output, result->reason);
    buf_printf(&v->output, " (%s)\n", result->rule);
    return false;
}

static void end_line(struct validation *v)
{
    struct text text = text_skip_bom(buf_text(&v->line));

    if (v->line_is_too_long || (text.len && strspn(text.ptr, " \t\r") < text.len))
        v->any_invalid |= !judge(v, text);
    buf_truncate(&v->line, 0);
    v->line_is_too_long = false;
}

static void feed(struct validation *v, struct text bytes)
{
    for (;;) {
        const char *newline = memchr(bytes.ptr, '\n', bytes.len);
        size_t len = newline ? (size_t)(newline - bytes.ptr) : bytes.len;
        v->line_is_too_long |= v->line.len + len > MAX_LINE_BYTES;
        if (!v->line_is_too_long)
            buf_add(&v->line, bytes.ptr, len);
        if (!newline)
            return;
        end_line(v);
        bytes = text_skip(bytes, len + 1);
    }
}

/* Answers after every read, so that another program can hold a dialogue over pipes. */
static int judge_stream(struct validation *v, int fd, const char *name)
{
    char bytes[READ_BYTES];
    ssize_t len;

    do {
        len = TEMP_FAILURE_RETRY(read(fd, bytes, sizeof(bytes)));
        if (len < 0)
            return log_errno(-errno, "cannot read '%s'", name);
        feed(v, len ? (struct text){ bytes, (size_t)len } : TEXT("\n"));
        if (v->line.failed || v->output.failed)
            return log_errno(-ENOMEM, "cannot validate");
        int r = file_write_all(STDOUT_FILENO, buf_text(&v->output));
        if (r < 0)
            return log_errno(r, "cannot write the verdicts");
        buf_clear(&v->output);
    } while (len > 0);
    return 0;
}

static int judge_file(struct validation *v, const char *path)
{
    if (!path || strcmp(path, "-") == 0)
        return judge_stream(v, STDIN_FILENO, "stdin");
    AUTO(closep) int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? log_errno(-errno, "cannot read '%s'", path) : judge_stream(v, fd, path);
}

int command_validate(int argc, char **argv)
{
    AUTO(validation_free) struct validation v = { .options.old_tuples = true };

    if (parse_options(&v, argc, argv) < 0)
        return EXIT_USAGE;
    if (v.wants_help) {
        fputs(usage, stdout);
        return EXIT_SUCCESS;
    }
    if (prepare(&v, argv[optind]) < 0 || judge_file(&v, argv[optind + 1]) < 0)
        return EXIT_USAGE;
    return v.any_invalid ? EXIT_REFUSED : EXIT_SUCCESS;
}
