/* preview and apply. */
#include "audit/emit.h"
#include "sandbox/job.h"

struct parsed_outcome {
    struct buf text;
    struct json_doc doc;
    const struct json_node *root;
};

static void parsed_outcome_free(struct parsed_outcome *outcome)
{
    buf_free(&outcome->text);
    json_doc_free(&outcome->doc);
}

static int ask(struct job *job, enum previewer_order order, struct text subject,
               struct parsed_outcome *outcome)
{
    struct json_failure failure;

    int r = previewer_ask(&job->workshop->previewer, order, subject, &outcome->text);
    if (r == 0)
        outcome->root =
            json_scan(&outcome->doc, buf_text(&outcome->text), JSON_DEFAULT_DEPTH, &failure);
    if (outcome->root)
        return 0;
    job->may_have_acted = order == PREVIEWER_APPLY;
    return trouble_set(&job->trouble, TROUBLE_NO_PREVIEWS,
                       "the process that runs previews gave no answer: %s", strerror(-r));
}

static void copy_member(struct buf *out, const char *name, const struct json_node *value)
{
    if (!value || json_is(value, JSON_KIND_NULL))
        return;
    emit_open(out, name, "");
    buf_add_text(out, json_source(value));
}

static void add_paths(struct buf *out, const struct json_node *outcome)
{
    const struct json_node *changes = json_member(outcome, "changes");

    emit_open(out, "paths", "[");
    if (json_is(changes, JSON_KIND_ARRAY))
        JSON_EACH_ELEMENT(change, changes)
            copy_member(out, NULL, json_member(change, "path"));
    buf_add_char(out, ']');
}

int tool_preview(struct job *job)
{
    AUTO(parsed_outcome_free) struct parsed_outcome outcome = { 0 };
    const struct json_node *operations = json_member(job->arguments, "operations");
    struct text diff = job_text(job, "diff");
    struct buf *out = &job->result;

    if (!operations == !diff.ptr)
        return trouble_set(&job->trouble, TROUBLE_ARGUMENT, "give one of /diff and /operations");
    /* It would be taken for operations, which the policy's rules on arguments have not seen. */
    if (diff.ptr && text_skip_bom(diff).ptr[strspn(text_skip_bom(diff).ptr, " \t\r\n")] == '[')
        return trouble_set(&job->trouble, TROUBLE_ARGUMENT, "/diff is not a unified diff");
    if (ask(job, PREVIEWER_PROPOSE, operations ? json_source(operations) : diff, &outcome) < 0)
        return TROUBLE;
    copy_member(out, "allowed", json_member(outcome.root, "allowed"));
    copy_member(out, "rule", json_member(outcome.root, "rule"));
    copy_member(out, "proposal_id", json_member(outcome.root, "proposal"));
    copy_member(out, "diagnostics", json_member(outcome.root, "diagnostics"));
    add_paths(out, outcome.root);
    return 0;
}

static struct text member_text(const struct json_node *object, const char *name,
                               struct buf *scratch)
{
    const struct json_node *member = json_member(object, name);

    return json_is(member, JSON_KIND_STRING) ? json_decode(member, scratch) : TEXT("");
}

int tool_apply(struct job *job)
{
    AUTO(parsed_outcome_free) struct parsed_outcome outcome = { 0 };
    AUTO(buf_free) struct buf why = { 0 };
    bool dry_run = job_flag(job, "dry_run");

    if (!dry_run && !job_flag(job, "confirm"))
        return trouble_set(&job->trouble, TROUBLE_UNCONFIRMED,
                           "this would change the repository itself");
    if (ask(job, dry_run ? PREVIEWER_REHEARSE : PREVIEWER_APPLY, job_text(job, "proposal_id"),
            &outcome) < 0)
        return TROUBLE;
    if (!json_is(json_member(outcome.root, "allowed"), JSON_KIND_TRUE)) {
        /* Each line starts with its rule. */
        struct text diagnostics = member_text(outcome.root, "diagnostics", &why);
        return trouble_set(&job->trouble, TROUBLE_PROPOSAL, "%.*s", TEXT_ARGS(diagnostics));
    }
    add_paths(&job->result, outcome.root);
    emit_flag(&job->result, "dry_run", dry_run);
    return 0;
}
