#include "cli/status_inventory.h"

#include <inttypes.h>

#include "base/log.h"
#include "base/table.h"

static void print_node(const struct json_node *node)
{
    fwrite(node->start, 1, node->len, stdout);
}

static bool all_agree(const struct survey *survey, const char *name)
{
    const struct json_node *first = json_member(survey->gates->root, name);

    SURVEY_EACH(gate, survey) {
        const struct json_node *value = json_member(gate->root, name);
        if (!first || !value || !text_equal(json_source(value), json_source(first)))
            return false;
    }
    return true;
}

static void print_head(const struct survey *survey)
{
    static const char *const names[] = { "node", "version", "policy_hash" };

    fputs("{\"format\":1,\"kind\":\"callgate-inventory\"", stdout);
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        const struct json_node *value = json_member(survey->gates->root, names[i]);
        if (value && (i == 0 || all_agree(survey, names[i])))
            printf(",\"%s\":%.*s", names[i], TEXT_ARGS(json_source(value)));
    }
    const struct json_node *time = json_member(survey->gates->root, "time");
    if (time)
        printf(",\"time\":%.*s", TEXT_ARGS(json_source(time)));
}

static void print_total_loss(const struct survey *survey, const struct json_node *key)
{
    AUTO(buf_free) struct buf kind = { 0 };
    uint64_t total = 0;

    buf_add(&kind, key->start + 1, key->len - 2);
    SURVEY_EACH(gate, survey)
        total += member_count(json_member(gate->root, "losses"), buf_string(&kind));
    printf("%" PRIu64, total);
}

static void print_value(UNUSED const struct survey *survey, const struct json_node *key)
{
    print_node(key + 1);
}

/* Prints each key that any gate's object of that name has, once. */
static bool print_union(const struct survey *survey, const char *name,
                        void (*print)(const struct survey *survey, const struct json_node *key))
{
    AUTO(table_free) struct table seen = { 0 };

    printf(",\"%s\":{", name);
    SURVEY_EACH(gate, survey) {
        const struct json_node *object = member_object(gate->root, name);
        JSON_EACH_MEMBER(key, object) {
            if (table_get(&seen, json_source(key)))
                continue;
            printf("%s%.*s:", seen.count ? "," : "", TEXT_ARGS(json_source(key)));
            print(survey, key);
            if (table_put(&seen, json_source(key), gate) < 0)
                return log_error(false, "out of memory");
        }
    }
    putchar('}');
    return true;
}

static void print_servers(const struct survey *survey)
{
    const char *separator = "";

    fputs(",\"servers_omitted\":0,\"servers\":[", stdout);
    SURVEY_EACH(gate, survey)
        JSON_EACH_ELEMENT(server, gate->servers) {
            fputs(separator, stdout);
            print_node(server);
            separator = ",";
        }
    putchar(']');
}

bool print_inventory(struct survey *survey)
{
    if (survey->count == 1) {
        fwrite(survey->gates->text.ptr, 1, survey->gates->text.len, stdout);
        return true;
    }
    SURVEY_EACH(gate, survey)
        if (!survey_parse(gate))
            return false;
    print_head(survey);
    if (!print_union(survey, "losses", print_total_loss))
        return false;
    print_servers(survey);
    return print_union(survey, "definitions", print_value) && puts("}") >= 0;
}
