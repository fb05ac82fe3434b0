/* Rules against what a string must not hold. */
#include "detect/secrets.h"
#include "detect/shell.h"
#include "detect/sql.h"
#include "policy/argument_rule.h"

#define SQL_STEPS_PER_BYTE 16

static int read_switch(const struct field *field, struct argument_rule *rule)
{
    bool on = false;
    int r = field_read_bool(field, &on);

    if (!on)
        rule->types = 0;
    return r;
}

static bool pay_for_scan(struct inspection *inspection)
{
    return inspection_spend(inspection, 1 + inspection->string.len / 4);
}

static void check_shell(UNUSED const void *data, struct inspection *inspection)
{
    if (pay_for_scan(inspection) && shell_has_metacharacter(inspection->string))
        inspection_refuse(inspection, "argument.shell", "the value holds a shell metacharacter",
                          "Send plain text on one line, without quotes, backslashes, brackets or "
                          "any of ; & | < > $ ` * ?, and with no word that starts with # or ~.");
}

static void check_option(UNUSED const void *data, struct inspection *inspection)
{
    if (pay_for_scan(inspection) && shell_has_option(inspection->string))
        inspection_refuse(inspection, "argument.option",
                          "the value could be read as a command-line option",
                          "Send a value in which no word starts with a dash.");
}

static int read_sql(const struct field *field, UNUSED struct argument_rule *rule)
{
    static const char *const words[] = { "read_only", NULL };
    struct setting word;

    return field_read_word(field, words, &word);
}

static void check_sql(UNUSED const void *data, struct inspection *inspection)
{
    if (!inspection_spend(inspection, 1 + inspection->string.len * SQL_STEPS_PER_BYTE))
        return;
    const char *why = sql_why_not_read_only(inspection->string);
    if (why)
        inspection_refuse(inspection, "argument.sql", why,
                          "Send one SELECT that only reads, without comments. Put a name that is "
                          "also a keyword in double quotes, and write a quote in a string as ''.");
}

static int read_no_secret(const struct field *field, struct argument_rule *rule)
{
    int r = read_switch(field, rule);

    return r == 0 && rule->types ? secrets_prepare() : r;
}

static void check_secret(UNUSED const void *data, struct inspection *inspection)
{
    char reason[128];
    const char *kind = pay_for_scan(inspection) ? secrets_find(inspection->string) : NULL;

    if (!kind)
        return;
    snprintf(reason, sizeof(reason), "the value holds a credential (%s)", kind);
    inspection_refuse(inspection, "argument.secret", reason,
                      "Call again without the credential, and do not encode or split it.");
}

const struct argument_rule_kind argument_text_rules[] = {
    { "no_shell", read_switch, check_shell, .types = TYPE_STRING },
    { "no_option", read_switch, check_option, .types = TYPE_STRING },
    { "sql", read_sql, check_sql, .types = TYPE_STRING },
    { "no_secret", read_no_secret, check_secret, .takes_member_names = true, .types = TYPE_STRING },
    { 0 },
};
