/* Whether a tool that returns a list lets the caller take it in parts. */
#include "audit/grade_exam.h"

#define LISTING "list search ls enumerate"
#define FETCHING "get fetch read find query retrieve"
/* Before "list", these make it a noun: `create_list`, `add_to_list`. */
#define OTHER_VERBS                                                                                \
    "create add update delete remove set edit rename move append insert clear save sort generate " \
    "start stop cancel run archive subscribe unsubscribe send submit"
/* Lists that stay short however much data there is. */
#define FEW                                                                                        \
    "allowed supported available capabilities tabs contexts types formats languages regions "      \
    "models tools commands env connections screen"
/* What piles up, so that fetching them is listing them. */
#define MANY                                                                                       \
    "comments reviews replies messages emails posts logs events issues tickets orders "            \
    "transactions commits rows records users customers history"
#define SIZES                                                                                      \
    "limit pagesize perpage pagelen pagelimit max count top topk topn first last take size k n "   \
    "num head tail"
#define POSITIONS                                                                                  \
    "cursor offset page pageidx pageindex pagenumber pagenum pageno pagetoken nextpagetoken "      \
    "nexttoken continuationtoken continue marker skip startat startindex startingafter "           \
    "pagination paging"

static bool is_page_size(const struct words *name)
{
    return words_spell(name, SIZES) || words_end_in(name, "limit") ||
           (word_is(name, 0, "max maximum num number") &&
            words_end_in(name, "results items count rows records entries hits matches"));
}

static bool is_page_position(const struct words *name, const struct words *description)
{
    return words_spell(name, POSITIONS) || words_end_in(name, "cursor offset") ||
           words_open_with(description, "cursor paging pagination");
}

static bool returns_list(const struct exam *exam)
{
    const struct words *name = &exam->name_words, *description = &exam->description_words;
    size_t verb = words_find(name, LISTING);

    if (words_have(name, FEW " replace") || words_find(name, OTHER_VERBS) < verb ||
        word_is(description, 0, OTHER_VERBS) || words_have_pair(description, "open", "in"))
        return false;
    if (verb < name->count)
        return !words_have(name, FETCHING) || verb < words_find(name, FETCHING) ||
               (verb == name->count - 1 && verb > words_find(name, FETCHING) + 1);
    if (words_have(name, FETCHING) && (words_have(name, "all") || words_end_in(name, MANY)))
        return true;
    /* "List, create or close a tab" is not mainly a list. */
    if (word_is(description, 0, "list lists search searches"))
        return !word_is(description, 1, OTHER_VERBS);
    return word_is(description, 0, FETCHING " gets fetches retrieves return returns") &&
           (word_is(description, 1, "all") || word_is(description, 2, "list") ||
            word_is(description, 3, "list"));
}

static bool has_maximum(UNUSED struct outline *outline, const struct json_node *schema,
                        UNUSED void *context)
{
    const struct json_node *most =
        json_member(schema, "maximum") ?: json_member(schema, "exclusiveMaximum");
    uint64_t count = 0;

    /* Zod gives every integer the maximum 2^53 - 1, which bounds nothing. */
    json_read_count(most, &count);
    return (most && count < INT32_MAX) ||
           (subschema_settles(schema, "integer") && subschema_settles(schema, "number"));
}

static void check_page_size(struct exam *exam, const struct parameter *parameter)
{
    if (parameter_ensures(&exam->outline, parameter, has_maximum, NULL))
        return;
    exam_problem(exam, "\"%s\" has no useful maximum", parameter->label);
    exam_fix(exam, "Give \"%s\" a \"maximum\", such as 100.", parameter->label);
    exam_report(exam, FLAW_UNBOUNDED_LIMIT, parameter->declarations[0]);
}

void examine_paging(struct exam *exam)
{
    bool is_list = returns_list(exam), is_paged = false;

    EACH_PARAMETER(parameter, &exam->outline) {
        struct words name, description;
        words_of_name(parameter->name, &name);
        exam_read_prose(exam, parameter->description, &description);
        is_paged |= is_page_position(&name, &description) || is_page_size(&name);
        if (is_list ? is_page_size(&name) : words_spell(&name, "pagesize perpage maxresults"))
            check_page_size(exam, parameter);
    }
    if (!is_list || is_paged)
        return;
    exam_problem(exam, "the tool returns a list, and takes no limit or cursor");
    exam_fix(exam, "Add \"limit\": {\"type\": \"integer\", \"minimum\": 1, \"maximum\": 100} and a "
                   "string \"cursor\", and return the next cursor with each page.");
    exam_report(exam, FLAW_NO_PAGINATION, exam->outline.root);
}
