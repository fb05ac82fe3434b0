/* Diffs and lists of operations, on a small repository that is only read, and stored proposals.
 * Input: a choice of a proposal, one for a server, or a record; then that. */
#include "preview/licence.h"
#include "test/fuzz/fuzz.h"
#include "test/unit/preview_fixture.h"

static struct playground ground;

static void remove_ground(void)
{
    playground_remove(&ground);
}

static const struct change *find_change(const struct changes *changes, struct text path)
{
    for (size_t i = 0; i < changes->count; i++)
        if (text_is(path, changes->items[i]->path))
            return changes->items[i];
    return NULL;
}

/* Whatever is there afterwards lies in a directory, and so neither under a link nor outside. */
static void assert_has_directory(const struct changes *changes, const char *path)
{
    const char *slash = strrchr(path, '/');
    struct text name = { path, slash ? (size_t)(slash - path) : 0 };
    const struct change *parent = find_change(changes, name);

    assert_string_not_equal(slash ? slash + 1 : path, "..");
    if (parent)
        assert_int_equal(parent->after.kind, ENTRY_DIRECTORY);
    else
        assert_true(!slash || text_is(name, "d"));
}

static void assert_sound(const struct preview_outcome *outcome)
{
    AUTO(json_doc_free) struct json_doc doc = { 0 };
    AUTO(arena_free) struct arena arena = { 0 };
    struct text json = buf_text(&outcome->changes);
    struct json_failure failure;
    struct changes changes;

    assert_int_equal(changes_from_json(json_scan(&doc, json, 4, &failure), &arena, &changes), 0);
    assert_true(preview_is_current(ground.path, json));
    for (size_t i = 0; i < changes.count; i++) {
        const struct change *change = changes.items[i];
        if (change->after.kind != ENTRY_ABSENT)
            assert_has_directory(&changes, change->path);
        if (outcome->allowed && strcmp(change->path, "LICENSE") == 0)
            assert_false(change_alters(change));
    }
}

static void check_proposal(struct text proposal, bool by_server)
{
    AUTO(preview_outcome_free) struct preview_outcome outcome = { 0 };
    AUTO(buf_free) struct buf json = { 0 };

    if (!ground.home[0]) {
        playground_make(&ground);
        assert_int_equal(atexit(remove_ground), 0);
    }
    preview_propose(&(struct preview_request){ .rules = &preview_default_rules,
                                               .repository = ground.path,
                                               .proposal = proposal,
                                               .store = -1,
                                               .by_server = by_server },
                    &outcome);
    assert_true(outcome.allowed == !outcome.rule && outcome.allowed == !outcome.diagnostics.len);
    assert_string_not_equal(outcome.rule ?: "", "preview.unavailable");
    assert_printable(buf_text(&outcome.diagnostics));
    preview_add_json(&json, &outcome);
    assert_json(buf_text(&json));
    assert_sound(&outcome);
}

static void check_record(struct text record)
{
    AUTO(proposal_free) struct proposal proposal = { 0 };

    if (proposal_parse(record, &proposal) < 0)
        return;
    for (size_t i = 0; i < proposal.changes.count; i++) {
        const char *path = proposal.changes.items[i]->path;
        assert_true(path[0] != '/' && strncmp(path, "../", 3) != 0 && !strstr(path, "/../"));
    }
}

void fuzz_preview(struct text input)
{
    unsigned choice = take_choice(&input, 3);

    assert_true(licence_header(input).len <= input.len);
    if (choice == 2)
        check_record(input);
    else
        check_proposal(input, choice == 1);
}
