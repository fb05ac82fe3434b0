/* Rules against what a string must not hold. */
#include "detect/shell.h"
#include "policy/argument_rule.h"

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

const struct argument_rule_kind argument_text_rules[] = {
    { "no_shell", TYPE_STRING, read_switch, .check = check_shell },
    { "no_option", TYPE_STRING, read_switch, .check = check_option },
    { 0 },
};
