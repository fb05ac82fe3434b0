/* Whether a tool destroys something, says so, and can be stopped first. A destructiveHint alone
 * does not make it one that does: servers set it on every tool that writes. */
#include "audit/grade_exam.h"

#define MAX_ACTIONS_READ 64

#define DESTROYING                                                                                 \
    "delete destroy purge wipe erase kill terminate revoke uninstall overwrite prune unlink rm "   \
    "rmdir del shred deprovision"
#define DESTROYS                                                                                   \
    "deletes destroys purges wipes erases kills terminates revokes uninstalls overwrites prunes"
/* These destroy only when their object is something that is kept. */
#define DISCARDING "remove removes drop drops truncate truncates clear clears reset resets flush"
#define KEPT                                                                                       \
    "file files directory dir folder table tables database db collection index schema bucket "     \
    "volume container containers image pod namespace cluster instance user users member account "  \
    "record records row rows document documents entry entries item items data history memory "     \
    "repo repository branch project password all"
#define NOT_KEPT                                                                                   \
    "background watermark duplicates whitespace noise filter filters selection text working "      \
    "setting cache label labels tag tags reaction listener breakpoint highlight formatting"
/* A verb that comes first says what the tool does: `get_delete_status`, `undo_delete`. */
#define HARMLESS                                                                                   \
    "get list read search find show describe check count preview view is can has undo restore "    \
    "recover cancel validate estimate plan simulate explain"
#define GUARDS "confirm confirmed confirmation preview simulate acknowledge approval approved"

static bool discards_what_is_kept(const struct words *words, size_t verb, size_t end)
{
    bool kept = false;

    if (!word_is(words, verb, DISCARDING))
        return false;
    for (size_t i = 0; i < end; i++) {
        if (word_is(words, i, NOT_KEPT))
            return false;
        kept |= word_is(words, i, KEPT);
    }
    return kept;
}

/* Removing what we have no word for counts too, unless the server says that nothing is lost. */
static const char *verb_in_name(const struct words *name, bool claims_harmless)
{
    bool removal_counts = !claims_harmless && !words_have(name, NOT_KEPT " from");

    for (size_t i = 0; i < name->count; i++)
        if (word_is(name, i, DESTROYING) || discards_what_is_kept(name, i, name->count) ||
            (removal_counts && word_is(name, i, "remove")))
            return name->list[i];
    return NULL;
}

static const char *verb_in_description(const struct words *description)
{
    size_t verb = word_is(description, 0, "permanently recursively forcibly force completely");

    /* The object comes soon after: "Drop files onto an element" is not about tables. */
    if (word_is(description, verb, DESTROYING " " DESTROYS) ||
        (!word_is(description, verb, "drop drops") &&
         discards_what_is_kept(description, verb, MIN(verb + 4, description->first_sentence))))
        return description->list[verb];
    return NULL;
}

static bool warns_of_loss(const struct words *description)
{
    for (size_t i = 0; i < description->count; i++) {
        bool negated = word_is(description, i - 1, "not never t no without") ||
                       word_is(description, i - 2, "not never t cannot");
        if (word_is(description, i, "undone")
                ? negated
                : !negated &&
                      word_is(description, i, "irreversible irreversibly overwrite overwrites"))
            return true;
    }
    return false;
}

static const struct parameter *find_destructive_action(struct exam *exam)
{
    EACH_PARAMETER(parameter, &exam->outline) {
        struct words words;
        words_of_name(parameter->name, &words);
        if (parameter->parent || !words_spell(&words, "action operation op method command mode"))
            continue;
        const struct json_node *values = parameter_find(&exam->outline, parameter, "enum");
        for (size_t i = 1; values && i < MIN(values->span, MAX_ACTIONS_READ); i++) {
            words_of_name(json_source(values + i), &words);
            if (word_is(&words, 0, DESTROYING " drop"))
                return parameter;
        }
    }
    return NULL;
}

/* Says why the tool is taken for destructive, if it is. */
static bool find_evidence(struct exam *exam, bool claims_harmless, struct buf *evidence)
{
    const struct words *name = &exam->name_words, *description = &exam->description_words;
    const struct parameter *action;
    const char *verb;

    if (words_find(name, HARMLESS) < words_find(name, DESTROYING " " DISCARDING) ||
        words_have_pair(name, "dry", "run") || words_end_in(name, "preview status"))
        return false;
    if ((verb = verb_in_name(name, claims_harmless)))
        buf_printf(evidence, "its name says \"%s\"", verb);
    else if ((verb = verb_in_description(description)))
        buf_printf(evidence, "its description says \"%s\"", verb);
    else if ((action = find_destructive_action(exam)))
        buf_printf(evidence, "\"%s\" can ask it to destroy", action->label);
    else if (!claims_harmless && warns_of_loss(description))
        buf_add_string(evidence, "its description warns of loss");
    exam->sheet->failed |= evidence->failed;
    return evidence->len;
}

static bool is_guarded(const struct exam *exam)
{
    const struct words *description = &exam->description_words;

    EACH_PARAMETER(parameter, &exam->outline) {
        struct words name;
        words_of_name(parameter->name, &name);
        if (words_have(&name, GUARDS " dryrun") || words_have_pair(&name, "dry", "run") ||
            words_spell(&name, "whatif validateonly checkonly planonly"))
            return true;
    }
    /* Elicitation leaves no trace in a definition but its description. */
    return (words_have(description, "confirm confirmation elicitation") &&
            !words_have_pair(description, "without no", "confirmation asking")) &&
           words_have(description, "ask asks prompts requires elicitation");
}

static void check_destructive(struct exam *exam, const char *evidence,
                              const struct json_node *annotations, const struct json_node *denial)
{
    if (denial) {
        exam_problem(exam, "the annotations call the tool harmless, but %s", evidence);
        exam_fix(exam, "Set \"readOnlyHint\": false and \"destructiveHint\": true in "
                       "\"annotations\".");
        exam_report(exam, FLAW_MISLEADING_ANNOTATION, denial);
    } else if (!json_is(json_member(annotations, "destructiveHint"), JSON_KIND_TRUE)) {
        exam_problem(exam, "the tool has no destructiveHint, though %s", evidence);
        exam_fix(exam, "Add \"destructiveHint\": true to \"annotations\".");
        exam_report(exam, FLAW_DESTRUCTIVE_UNANNOTATED, annotations);
    }
    if (is_guarded(exam))
        return;
    exam_problem(exam, "the tool has no confirmation or dry run, though %s", evidence);
    exam_fix(exam, "Add a boolean \"dry_run\" that reports what would be lost, or a required "
                   "\"confirm\"; or ask the user by elicitation, and say so in the description.");
    exam_report(exam, FLAW_DESTRUCTIVE_UNGUARDED, exam->outline.root);
}

static bool is_boolean(const struct json_node *node)
{
    return json_is(node, JSON_KIND_TRUE) || json_is(node, JSON_KIND_FALSE);
}

void examine_effects(struct exam *exam)
{
    AUTO(buf_free) struct buf evidence = { 0 };
    const struct json_node *annotations = json_member(exam->definition, "annotations");
    const struct json_node *read_only = json_member(annotations, "readOnlyHint");
    const struct json_node *destructive = json_member(annotations, "destructiveHint");
    const struct json_node *denial = json_is(read_only, JSON_KIND_TRUE)      ? read_only
                                     : json_is(destructive, JSON_KIND_FALSE) ? destructive
                                                                             : NULL;

    if (find_evidence(exam, denial, &evidence)) {
        check_destructive(exam, buf_string(&evidence), annotations, denial);
    } else if (!is_boolean(read_only) && !is_boolean(destructive)) {
        exam_problem(exam, "the tool has neither readOnlyHint nor destructiveHint");
        exam_fix(exam, "In \"annotations\", set \"readOnlyHint\": true if it changes nothing, and "
                       "otherwise \"destructiveHint\" to whether anything can be lost.");
        exam_report(exam, FLAW_NO_ANNOTATIONS, annotations);
    }
}
