#include "workload/selection.h"

#include <errno.h>

#include "base/glob.h"
#include "base/log.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."
#define MAX_KEY_LEN 317 /* a prefix, a slash and a name */

/* A selector is evaluated as it is parsed: there is only one, and pods seldom change. */
struct parser {
    const char *at;
    const char *expected; /* set on a syntax error */
    const struct json_node *labels;
};

static bool take(struct parser *parser, const char *token)
{
    parser->at += strspn(parser->at, " \t");
    if (strncmp(parser->at, token, strlen(token)) != 0)
        return false;
    parser->at += strlen(token);
    return true;
}

static struct text take_word(struct parser *parser, const char *characters)
{
    take(parser, "");
    struct text word = { parser->at, strspn(parser->at, characters) };
    parser->at += word.len;
    return word;
}

static bool fail(struct parser *parser, const char *expected)
{
    parser->expected = expected;
    return false;
}

static bool is_value(struct parser *parser, const struct json_node *value)
{
    return json_decodes_to(value, take_word(parser, NAME_CHARACTERS));
}

static bool is_in_set(struct parser *parser, const struct json_node *value)
{
    bool found = false;

    if (!take(parser, "("))
        return fail(parser, "'('");
    do
        found |= is_value(parser, value);
    while (take(parser, ","));
    return take(parser, ")") ? found : fail(parser, "',' or ')'");
}

static bool meets_requirement(struct parser *parser)
{
    char key[MAX_KEY_LEN + 1];
    bool negated = take(parser, "!");
    struct text word = take_word(parser, NAME_CHARACTERS "/");

    if (word.len == 0 || word.len > MAX_KEY_LEN)
        return fail(parser, "a label's name");
    snprintf(key, sizeof(key), "%.*s", TEXT_ARGS(word));
    const struct json_node *value = json_member(parser->labels, key);
    if (negated)
        return !value;
    if (take(parser, "!="))
        return !is_value(parser, value);
    if (take(parser, "==") || take(parser, "="))
        return is_value(parser, value);
    if (take(parser, "notin"))
        return !is_in_set(parser, value);
    return take(parser, "in") ? is_in_set(parser, value) : value != NULL;
}

static bool meets_selector(struct parser *parser)
{
    bool all = true;

    if (!parser->at || (take(parser, "") && !*parser->at))
        return true;
    do
        all &= meets_requirement(parser);
    while (!parser->expected && take(parser, ","));
    if (!parser->expected && *parser->at)
        return fail(parser, "',' or one of =, !=, in and notin");
    return all;
}

static int check_globs(const struct glob_list *list, const char *option)
{
    for (size_t i = 0; i < list->count; i++) {
        const char *glob = list->items[i];
        if (!*glob || glob[strspn(glob, "abcdefghijklmnopqrstuvwxyz0123456789-*?")])
            return log_error(-EINVAL,
                             "%s '%s' can never match: a namespace has only lower-case letters, "
                             "digits and dashes; repeat the option to give several",
                             option, glob);
    }
    return 0;
}

int selection_check(const struct selection *selection)
{
    struct parser parser = { .at = selection->labels };

    meets_selector(&parser);
    if (parser.expected)
        return log_error(-EINVAL, "--selector '%s': expected %s at character %td",
                         selection->labels, parser.expected, parser.at - selection->labels + 1);
    return check_globs(&selection->namespaces, "--namespace")
               ?: check_globs(&selection->excluded_namespaces, "--exclude-namespace");
}

bool selection_is_everything(const struct selection *selection)
{
    return !selection->namespaces.count && !selection->excluded_namespaces.count &&
           !(selection->labels && *selection->labels);
}

static bool is_listed(const struct glob_list *list, const char *namespace)
{
    for (size_t i = 0; namespace && i < list->count; i++)
        if (glob_matches(list->items[i], text_of(namespace)))
            return true;
    return false;
}

bool selection_includes(const struct selection *selection, const char *namespace,
                        const struct json_node *labels)
{
    return (!selection->namespaces.count || is_listed(&selection->namespaces, namespace)) &&
           !is_listed(&selection->excluded_namespaces, namespace) &&
           meets_selector(&(struct parser){ .at = selection->labels, .labels = labels });
}
