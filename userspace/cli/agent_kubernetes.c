#include "cli/agent_kubernetes.h"

#include <errno.h>

#include "base/log.h"
#include "workload/placement.h"

static int add_glob(struct glob_list *list, const char *name)
{
    if (list->count == ARRAY_SIZE(list->items))
        return log_error(-EINVAL, "--%s is given more than %zu times", name, list->count);
    list->items[list->count++] = optarg;
    return 0;
}

static int set_once(const char **value, const char *name)
{
    if (*value)
        return log_error(-EINVAL, "--%s is given twice", name);
    *value = optarg;
    return 0;
}

/* Records, spans and the policy all go by that variable. */
static int set_node(void)
{
    if (!*optarg || strlen(optarg) >= NODE_NAME_SIZE || strpbrk(optarg, ",=\\"))
        return log_error(-EINVAL, "--node '%s': not the name of a node", optarg);
    return setenv("NODE_NAME", optarg, true) < 0 ? log_errno(-errno, "--node") : 0;
}

int kubernetes_take_option(struct kubernetes_flags *flags, int option)
{
    struct selection *selection = &flags->options.selection;

    switch (option) {
    case OPTION_KUBE_CREDENTIALS:
        return set_once(&flags->options.credentials, "kube-credentials");
    case OPTION_NODE:
        return set_node();
    case OPTION_NAMESPACE:
        return add_glob(&selection->namespaces, "namespace");
    case OPTION_EXCLUDE_NAMESPACE:
        return add_glob(&selection->excluded_namespaces, "exclude-namespace");
    case OPTION_SELECTOR:
        return set_once(&selection->labels, "selector");
    default:
        flags->enabled = true;
        return 0;
    }
}

int kubernetes_apply(const struct kubernetes_flags *flags, struct supervisor_options *options)
{
    if (flags->enabled)
        options->kubernetes = &flags->options;
    else if (!selection_is_everything(&flags->options.selection) || flags->options.credentials)
        return log_error(-EINVAL, "agent: --namespace, --exclude-namespace, --selector and "
                                  "--kube-credentials need --kubernetes");
    return selection_check(&flags->options.selection);
}
