/* Parameters that reach beyond the server: paths, URLs, commands, code and SQL. Names and
 * descriptions tell which they are; a pattern is judged by the sample values that it accepts. */
#include <errno.h>

#include "audit/grade_exam.h"

#define MAX_PATTERNS_TRIED 64
#define MAX_PATTERN_BYTES (2 * KIB)
#define STEPS_PER_SAMPLE 20000
#define MAX_SAMPLES 3

#define RUNNING                                                                                    \
    "run runs exec execute executes executed eval evaluate evaluates evaluated inject injected"
#define LANGUAGES                                                                                  \
    "javascript js typescript python bash shell powershell applescript ruby php lua playwright"
#define FILES "file files directory directories dir folder"
#define NOT_OF_FILES                                                                               \
    "json jsonpath xpath x key field property attribute css svg url api endpoint route request "   \
    "http dot pointer query element menu category cookie"

/* Samples are JSON strings, and are only ever matched against a pattern. */
struct reach {
    enum flaw flaw;
    const char *noun;
    const char *samples[MAX_SAMPLES];
    const char *remedy;
};

static const struct reach path_reach = {
    FLAW_UNCONSTRAINED_PATH,
    "path",
    { "\"../../etc/passwd\"", "\"/etc/passwd\"", "\"a/../../../etc/passwd\"" },
    "a \"pattern\" that keeps it below one folder, such as "
    "\"^[A-Za-z0-9_-][A-Za-z0-9_.-]*(/[A-Za-z0-9_-][A-Za-z0-9_.-]*)*$\", or an \"enum\". In a "
    "policy, `within` confines it",
};
static const struct reach url_reach = {
    FLAW_UNCONSTRAINED_URL,
    "URL",
    { "\"file:///etc/passwd\"", "\"http://localhost/\"", "\"https://localhost/\"" },
    "a \"pattern\" that fixes the scheme and host, such as \"^https://api[.]example[.]com/\", or "
    "an \"enum\". In a policy, `url: public` keeps it off internal addresses",
};
static const struct reach command_reach = {
    FLAW_UNCONSTRAINED_COMMAND,
    "command",
    { "\"ls; id\"", "\"$(id)\"", "\"sh -c id\"" },
    "an \"enum\" of the commands that are needed, with their arguments in parameters of their "
    "own, and start them without a shell",
};
static const struct reach code_reach = {
    FLAW_UNCONSTRAINED_COMMAND,
    "code",
    { "\"eval(x)\"" },
    "an \"enum\" of named operations in place of source text, or run it in a sandbox and have a "
    "person approve each call",
};
static const struct reach sql_reach = {
    FLAW_UNCONSTRAINED_COMMAND,
    "SQL",
    { "\"DROP TABLE t\"", "\"SELECT 1; DROP TABLE t\"" },
    "an \"enum\" of named queries whose values are parameters, or a \"pattern\" such as "
    "\"^SELECT [^;]*$\" and a read-only database role",
};

/* A pattern that accepts this constrains nothing. */
#define NONSENSE "\"z; $(z) ../<z> |z\""

struct clues {
    const struct exam *exam;
    struct words name, label, description;
    const struct json_node *format;
};

/* Whether the word before the last is in the vocabulary, as "json" is in `jsonPath`. */
static bool is_qualified_by(const struct words *name, const char *vocabulary)
{
    return word_is(name, name->count - 2, vocabulary);
}

/* Whether the description starts by calling the value one of these: "The absolute path to". */
static bool is_introduced_as(const struct words *description, const char *vocabulary)
{
    size_t at = 0;

    while (word_is(description, at,
                   "the a an optional absolute relative full local file directory "
                   "target source destination output input or valid raw"))
        at++;
    return word_is(description, at, vocabulary);
}

static bool is_url(const struct clues *clues)
{
    const struct words *name = &clues->name;

    /* These are stored or matched, not fetched. */
    if (words_have(&clues->label, "avatar icon logo cover homepage filter pattern") ||
        words_have(&clues->exam->name_words, "feedback") ||
        words_open_with(&clues->description, "filter substring regex pattern"))
        return false;
    if (json_decodes_to(clues->format, TEXT("uri")) ||
        json_decodes_to(clues->format, TEXT("url")) ||
        words_end_in(name, "url urls uri uris href baseurl"))
        return true;
    if (words_end_in(name, "endpoint webhook link links address callback"))
        return words_open_with(&clues->description, "url urls uri http https");
    /* "Helm repository URL" */
    return is_introduced_as(&clues->description, "url urls") ||
           (word_is(&clues->description, 2, "url") &&
            word_is(&clues->description, 1, "repository server webhook"));
}

static bool is_path(const struct clues *clues)
{
    const struct words *name = &clues->name, *description = &clues->description;
    bool names_files = words_have(&clues->exam->name_words, FILES);

    /* These choose among files, and open none. */
    if (words_have(name, "include exclude ignore"))
        return false;
    if (words_end_in(name, "path paths"))
        return !is_qualified_by(name, NOT_OF_FILES) &&
               (is_qualified_by(name, FILES) || words_have(description, FILES) || names_files ||
                !words_open_with(description, NOT_OF_FILES));
    if (words_end_in(name, "filepath filepaths filename filenames dirname dirpath cwd workdir") ||
        words_spell(name, "filename filenames"))
        return true;
    if (words_end_in(name, FILES " dirs"))
        return !is_qualified_by(name, "sort order text") &&
               !is_introduced_as(description, "content contents") &&
               (words_have(description, "path paths") ||
                !words_open_with(description, "id ids content contents base encoded direction "
                                              "mailbox mail email imap"));
    if (names_files && words_spell(name, "source destination src dest dst"))
        return true;
    return is_introduced_as(description, "path paths") &&
           !words_open_with(description, NOT_OF_FILES);
}

static bool is_sql(const struct clues *clues)
{
    const struct exam *exam = clues->exam;

    if (words_end_in(&clues->name, "sql"))
        return true;
    return words_end_in(&clues->name, "query statement statements") &&
           (words_have(&clues->name, "sql") || words_open_with(&clues->description, "sql") ||
            (!words_have(&clues->description, "natural search keywords") &&
             (words_have(&exam->name_words, "sql") ||
              words_have_pair(&exam->description_words, "sql", "query statement"))));
}

static bool is_command(const struct clues *clues)
{
    return words_end_in(&clues->name, "command commands cmd cmdline argv") ||
           words_spell(&clues->name, "commandline interpreter");
}

/* "code" is as often a country's, or text to be analysed, so something must say that it runs. */
static bool is_code(const struct clues *clues)
{
    const struct exam *exam = clues->exam;
    const struct words *name = &clues->name;
    bool runs = words_have(&exam->name_words, RUNNING) ||
                words_open_with(&clues->description, RUNNING) ||
                word_is(&exam->description_words, 0, RUNNING);
    bool names_language = words_have(&clues->description, LANGUAGES) ||
                          words_open_with(&exam->description_words, LANGUAGES);

    if (words_end_in(name, "script javascript js") || words_spell(name, "code sourcecode"))
        return runs;
    return words_end_in(name, "code function expression snippet") && runs && names_language;
}

static const struct reach *classify(struct exam *exam, const struct parameter *parameter)
{
    struct clues clues = { .exam = exam,
                           .format = parameter_find(&exam->outline, parameter, "format") };

    words_of_name(parameter->name, &clues.name);
    words_of_name(text_of(parameter->label), &clues.label);
    exam_read_prose(exam, parameter->description, &clues.description);
    if (is_sql(&clues))
        return &sql_reach;
    if (is_command(&clues))
        return &command_reach;
    if (is_code(&clues))
        return &code_reach;
    if (is_url(&clues))
        return &url_reach;
    return is_path(&clues) ? &path_reach : NULL;
}

struct trial {
    struct exam *exam;
    const char *sample;
    bool in_array;
};

/* A pattern that is beyond the bounds gets the benefit of the doubt. */
static bool pattern_refuses(const struct trial *trial, const struct json_node *pattern)
{
    static const struct schema_options options = { .no_jit = true };
    AUTO(schema_freep) struct schema *schema = NULL;
    AUTO(buf_free) struct buf source = { 0 }, why = { 0 };
    AUTO(json_doc_free) struct json_doc doc = { 0 };
    struct sheet *sheet = trial->exam->sheet;
    struct json_failure failure;

    if (pattern->len > MAX_PATTERN_BYTES || trial->exam->patterns_tried++ >= MAX_PATTERNS_TRIED)
        return true;
    buf_printf(&source, "{\"pattern\":%.*s}", TEXT_ARGS(json_source(pattern)));
    const struct json_node *sample = json_scan(&doc, text_of(trial->sample), 1, &failure);
    int r = sample && !source.failed ? schema_compile(buf_text(&source), &options, &schema, &why)
                                     : -ENOMEM;
    sheet->failed |= r == -ENOMEM;
    return r < 0 || !schema_validate(sheet->validator, schema, sample, 0, STEPS_PER_SAMPLE)->valid;
}

static bool refuses_string(UNUSED struct outline *outline, const struct json_node *schema,
                           void *trial)
{
    const struct json_node *pattern = json_member(schema, "pattern");
    const struct json_node *banned = json_member(json_member(schema, "not"), "pattern");

    return subschema_settles(schema, "string") || (pattern && pattern_refuses(trial, pattern)) ||
           (banned && !pattern_refuses(trial, banned));
}

static bool refuses_element(struct outline *outline, const struct json_node *schema, void *trial)
{
    const struct json_node *items = json_member(schema, "items");

    return subschema_settles(schema, "array") || json_is(items, JSON_KIND_ARRAY) ||
           json_member(schema, "prefixItems") ||
           (items && outline_ensures(outline, items, refuses_string, trial));
}

static bool accepts(struct trial *trial, const struct parameter *parameter, const char *sample)
{
    trial->sample = sample;
    return !parameter_ensures(&trial->exam->outline, parameter,
                              trial->in_array ? refuses_element : refuses_string, trial);
}

static void check_reach(struct exam *exam, const struct parameter *parameter,
                        const struct reach *reach)
{
    struct trial trial = { exam,
                           .in_array = !parameter_takes(&exam->outline, parameter, "string") };
    const char *passed = NULL;

    for (size_t i = 0; !passed && i < MAX_SAMPLES && reach->samples[i]; i++)
        if (accepts(&trial, parameter, reach->samples[i]))
            passed = reach->samples[i];
    if (!passed)
        return;

    bool is_free = accepts(&trial, parameter, NONSENSE);
    if (is_free)
        exam_problem(exam, "\"%s\" takes any %s, such as %s", parameter->label, reach->noun,
                     passed);
    else
        exam_problem(exam, "the pattern of \"%s\" accepts %s", parameter->label, passed);
    exam_fix(exam, "Give %s\"%s\" %s.", trial.in_array ? "the \"items\" of " : "", parameter->label,
             reach->remedy);
    exam_report(exam, is_free ? reach->flaw : FLAW_WEAK_PATTERN, parameter->declarations[0]);
}

void examine_reach(struct exam *exam)
{
    EACH_PARAMETER(parameter, &exam->outline) {
        const struct reach *reach = classify(exam, parameter);
        if (reach)
            check_reach(exam, parameter, reach);
    }
}
