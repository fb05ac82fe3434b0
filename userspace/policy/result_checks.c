#include "policy/result_checks.h"

#include "detect/poison.h"
#include "detect/secrets.h"
#include "policy/review.h"

#define MAX_QUOTED 512
#define STEPS_PER_BYTE 4

static const char *const rule_ids[RESULT_CHECKS] = {
    [RESULT_OUTPUT_SCHEMA] = "result.schema",      [RESULT_HIDDEN_TEXT] = "result.hidden_text",
    [RESULT_INSTRUCTIONS] = "result.instructions", [RESULT_SAMPLING] = "result.sampling",
    [RESULT_ELICITATION] = "result.elicitation",
};

void result_memory_free(struct result_memory *memory)
{
    output_schemas_free(&memory->schemas);
    json_doc_free(&memory->id);
    json_doc_free(&memory->doc);
    buf_free(&memory->unframed);
    buf_free(&memory->scratch);
    arena_free(&memory->texts);
}

/* These quote member names, which may be data. */
static struct text keep(struct hearing *hearing, struct text text)
{
    AUTO(buf_free) struct buf masked = { 0 };

    if (text.len == 0)
        return text;
    secrets_add_masked(&masked, text);
    text = text_clip(buf_text(&masked), MAX_QUOTED);
    text.ptr = arena_copy(&hearing->memory->texts, text);
    return text.ptr ? text : TEXT("");
}

void hearing_complain(struct hearing *hearing, struct complaint complaint)
{
    struct complaint *slot = hearing->complaints, *end = slot + hearing->count;

    while (slot < end && strcmp(slot->rule, complaint.rule) != 0)
        slot++;
    if (slot < end && slot->verdict >= complaint.verdict)
        return;
    complaint.pointer = keep(hearing, complaint.pointer);
    complaint.reason = keep(hearing, complaint.reason);
    *slot = complaint;
    hearing->count += slot == end;
}

static bool is_on(const struct result_rules *rules, enum result_check check)
{
    return rules->checks[check].value >= RESULT_RECORD;
}

bool result_checks_read(const struct result_rules *rules)
{
    for (enum result_check check = 0; check < RESULT_CHECKS; check++)
        if (is_on(rules, check))
            return true;
    return false;
}

static void object(struct hearing *hearing, enum result_check check, struct text pointer,
                   struct text reason)
{
    struct setting setting = hearing->rules->checks[check];
    enum verdict verdict = setting.value == RESULT_DENY ? VERDICT_DENY : VERDICT_ALLOW;

    hearing_complain(hearing,
                     (struct complaint){ rule_ids[check], verdict, setting, pointer, reason });
}

/* `node` is in the message. */
static void object_to(struct hearing *hearing, enum result_check check,
                      const struct json_node *node, const char *opening, const char *what)
{
    AUTO(buf_free) struct buf pointer = { 0 }, reason = { 0 };

    if (node)
        json_add_pointer(&pointer, hearing->root, node);
    buf_printf(&reason, "%s %s", opening, what);
    object(hearing, check, buf_text(&pointer), buf_text(&reason));
}

static void give_up(struct hearing *hearing, enum result_check check, const char *why)
{
    AUTO(buf_free) struct buf reason = { 0 };
    struct setting setting = hearing->rules->checks[check];
    bool refuses = setting.value == RESULT_DENY &&
                   hearing->call.server->on_failure.value == ON_FAILURE_CLOSED &&
                   !call_is_excused_from(&hearing->call, rule_ids[check]);

    buf_printf(&reason, "'%s' was not checked: %s", result_check_keys[check], why);
    hearing_complain(hearing, (struct complaint){ .rule = RULE_RESULT_UNCHECKED,
                                                  .verdict = refuses ? VERDICT_DENY : VERDICT_ALLOW,
                                                  .origin = setting,
                                                  .reason = buf_text(&reason) });
}

static void give_up_unread(struct hearing *hearing, enum result_check check)
{
    size_t whole_len = hearing->message->whole.len;

    give_up(hearing, check,
            whole_len == 0 ? "the message spans several writes"
            : whole_len > hearing->call.policy->limits.message_bytes
                ? "the message is over limits.message_size"
                : "the message is not strict JSON within limits.nesting");
}

/* Size */

static void check_size(struct hearing *hearing)
{
    AUTO(buf_free) struct buf reason = { 0 };
    struct setting limit = hearing->rules->max_size;

    if (!limit.value || hearing->message->len <= limit.value)
        return;
    buf_printf(&reason, "it has %zu bytes, and the limit is %u", hearing->message->len,
               limit.value);
    hearing_complain(hearing, (struct complaint){ .rule = "result.too_large",
                                                  .verdict = VERDICT_DENY,
                                                  .origin = limit,
                                                  .reason = buf_text(&reason) });
}

/* Sampling and elicitation */

static void check_input_requests(struct hearing *hearing, enum result_check check,
                                 const char *method)
{
    static const char *const payloads[] = { "result", "params" }; /* of a task's notification */

    for (size_t i = 0; i < ARRAY_SIZE(payloads); i++) {
        const struct json_node *requests =
            json_member(json_member(hearing->root, payloads[i]), "inputRequests");
        if (!json_is(requests, JSON_KIND_OBJECT))
            continue;
        JSON_EACH_MEMBER(key, requests)
            if (json_decodes_to(json_member(key + 1, "method"), text_of(method)))
                object_to(hearing, check, key + 1, "it asks for", result_check_keys[check]);
    }
}

/* 2025-11-25 can also send the user to a URL with an error. */
static void check_elicitation_error(struct hearing *hearing)
{
    const struct json_node *data = json_member(json_member(hearing->root, "error"), "data");
    const struct json_node *list = json_member(data, "elicitations");

    if (json_is(list, JSON_KIND_ARRAY) && list->count)
        object_to(hearing, RESULT_ELICITATION, list, "it asks for", "elicitation");
}

static void check_asking(struct hearing *hearing, enum result_check check, const char *method)
{
    const struct mask_message *message = hearing->message;
    const struct result_calls *calls = hearing->call.session->calls;

    if (!is_on(hearing->rules, check))
        return;
    if (text_is(message->method, method))
        object_to(hearing, check, NULL, "it asks for", result_check_keys[check]);
    else if (hearing->root)
        check_input_requests(hearing, check, method);
    else if (message->role == MASK_ROLE_RESPONSE && (!calls || calls->is_stateless))
        give_up_unread(hearing, check);
    if (check == RESULT_ELICITATION)
        check_elicitation_error(hearing);
}

/* Hidden text and instructions */

/* Pictures, sounds and state that the model never reads as text. */
static bool is_opaque(const struct json_node *object, const struct json_node *key)
{
    if (!json_is(key + 1, JSON_KIND_STRING))
        return false;
    if (!json_decodes_to(key, TEXT("data")) && !json_decodes_to(key, TEXT("blob")) &&
        !json_decodes_to(key, TEXT("requestState")))
        return false;
    return json_member(object, "mimeType") || json_member(object, "uri") ||
           json_member(object, "resultType");
}

struct reading {
    struct hearing *hearing;
    enum result_check check;
    uint64_t bytes_left;
    bool done;
};

static void read_string(struct reading *reading, const struct json_node *string)
{
    struct hearing *hearing = reading->hearing;
    struct buf *scratch = &hearing->memory->scratch;
    struct text text = text_skip_bom(json_decode(string, scratch));
    struct text part = text_clip(text, reading->bytes_left);
    const char *what = reading->check == RESULT_HIDDEN_TEXT ? poison_find_hidden(part, false)
                                                            : poison_find_instructions(part);

    reading->bytes_left -= part.len;
    reading->done = what || part.len < text.len || (string->escaped && scratch->failed);
    if (what)
        object_to(hearing, reading->check, string, "it holds", what);
    else if (reading->done)
        give_up(hearing, reading->check, "there is more text than limits.steps allows");
}

/* NOLINTNEXTLINE(misc-no-recursion): limits.nesting bounds it */
static void read_value(struct reading *reading, const struct json_node *value)
{
    if (reading->done)
        return;
    if (value->kind == JSON_KIND_STRING)
        read_string(reading, value);
    if (value->kind == JSON_KIND_ARRAY)
        JSON_EACH_ELEMENT(element, value)
            read_value(reading, element);
    if (value->kind != JSON_KIND_OBJECT)
        return;
    JSON_EACH_MEMBER(key, value) {
        read_value(reading, key);
        if (!is_opaque(value, key))
            read_value(reading, key + 1);
    }
}

static void check_text(struct hearing *hearing, enum result_check check)
{
    struct reading reading = { hearing, check, hearing->call.max_steps / STEPS_PER_BYTE, false };

    if (!is_on(hearing->rules, check))
        return;
    if (!hearing->root) {
        give_up_unread(hearing, check);
        return;
    }
    JSON_EACH_MEMBER(key, hearing->root)
        if (!json_decodes_to(key, TEXT("id")))
            read_value(&reading, key + 1);
}

/* outputSchema */

/* A masked value keeps its type, and nothing else that a schema could ask of it. */
static uint64_t excuses_for_masks(void)
{
    static const char *const rules[] = {
        "schema.const",         "schema.enum",
        "schema.pattern",       "schema.minLength",
        "schema.maxLength",     "schema.minimum",
        "schema.maximum",       "schema.exclusiveMinimum",
        "schema.multipleOf",    "schema.exclusiveMaximum",
        "schema.propertyNames", "schema.uniqueItems",
    };
    uint64_t excuses = 0;

    for (size_t i = 0; i < ARRAY_SIZE(rules); i++)
        excuses |= schema_excuse_for(rules[i]);
    return excuses;
}

/* Returns whether the result passes. If not, and with `complains`, says why. */
static bool fits_contract(struct hearing *hearing, const struct contract *contract, bool complains)
{
    AUTO(buf_free) struct buf pointer = { 0 };
    const struct call *call = &hearing->call;
    const struct json_node *content = json_member(hearing->output, "structuredContent");
    const struct output_schema *schema =
        output_schema_of(&hearing->memory->schemas, contract, &call->policy->limits);
    const struct schema_result *result = NULL;

    if (schema && !schema->is_declared)
        return true;
    if (schema && schema->compiled && content)
        result = schema_validate_excusing(call->validator, schema->compiled, content,
                                          SCHEMA_DEFAULTS_SATISFY_REQUIRED, call->max_steps,
                                          hearing->message->findings ? excuses_for_masks() : 0);
    if (!complains || (result && result->valid))
        return result && result->valid;

    if (!hearing->root) {
        give_up_unread(hearing, RESULT_OUTPUT_SCHEMA);
    } else if (!schema || !schema->compiled) {
        give_up(hearing, RESULT_OUTPUT_SCHEMA, "the tool's outputSchema cannot be used");
    } else if (!result) {
        object_to(hearing, RESULT_OUTPUT_SCHEMA, hearing->output, "it has no structuredContent,",
                  "though the tool has an outputSchema");
    } else if (strcmp(result->rule, "schema.budget") == 0) {
        give_up(hearing, RESULT_OUTPUT_SCHEMA, "it takes more than limits.steps");
    } else {
        json_add_pointer(&pointer, hearing->root, content);
        buf_add_text(&pointer, result->pointer);
        object(hearing, RESULT_OUTPUT_SCHEMA, buf_text(&pointer), result->reason);
    }
    return false;
}

static void check_output_schema(struct hearing *hearing)
{
    struct candidates candidates;

    if (!is_on(hearing->rules, RESULT_OUTPUT_SCHEMA) ||
        json_is(json_member(hearing->output, "isError"), JSON_KIND_TRUE))
        return;
    if (hearing->root ? !hearing->output : hearing->message->role != MASK_ROLE_RESPONSE)
        return;
    if (hearing->asked.form == ANSWER_UNKNOWN || hearing->asked.form == ANSWER_PROTOCOL) {
        if (!hearing->root)
            give_up_unread(hearing, RESULT_OUTPUT_SCHEMA);
        else if (json_member(hearing->output, "content"))
            give_up(hearing, RESULT_OUTPUT_SCHEMA, "its id does not tell which tool it is from");
        return;
    }
    if (hearing->call.target.kind != TARGET_TOOL)
        return;
    review_find(&hearing->call, &candidates);
    if (candidates.count == 0)
        give_up(hearing, RESULT_OUTPUT_SCHEMA, "the tool's definition has not been seen");
    for (size_t i = 0; i < candidates.count; i++)
        if (fits_contract(hearing, candidates.items[i], i + 1 == candidates.count))
            return;
}

void result_checks_run(struct hearing *hearing)
{
    check_size(hearing);
    check_asking(hearing, RESULT_SAMPLING, "sampling/createMessage");
    check_asking(hearing, RESULT_ELICITATION, "elicitation/create");
    check_output_schema(hearing);
    check_text(hearing, RESULT_HIDDEN_TEXT);
    check_text(hearing, RESULT_INSTRUCTIONS);
}
