/* The options of `agent` that are about its node and pods. */
#pragma once

#include "cli/options.h"
#include "supervisor/supervisor.h"

enum {
    OPTION_KUBERNETES = 0x800,
    OPTION_KUBE_CREDENTIALS,
    OPTION_NODE,
    OPTION_NAMESPACE,
    OPTION_EXCLUDE_NAMESPACE,
    OPTION_SELECTOR,
};

// clang-format off
#define KUBERNETES_OPTION_ROWS                                                  \
    { "kubernetes", no_argument, NULL, OPTION_KUBERNETES },                     \
    { "kube-credentials", required_argument, NULL, OPTION_KUBE_CREDENTIALS },   \
    { "node", required_argument, NULL, OPTION_NODE },                           \
    { "namespace", required_argument, NULL, OPTION_NAMESPACE },                 \
    { "exclude-namespace", required_argument, NULL, OPTION_EXCLUDE_NAMESPACE }, \
    { "selector", required_argument, NULL, OPTION_SELECTOR }

#define KUBERNETES_OPTIONS_HELP                                                                  \
    "Kubernetes:\n"                                                                              \
    "  --kubernetes    watch this node's pods, to name them in records and match them\n"         \
    "  --node NAME     this node (default: $NODE_NAME, else the host name)\n"                    \
    "  --namespace GLOB\n"                                                                       \
    "                  leave alone all but the pods of this namespace; may be repeated\n"        \
    "  --exclude-namespace GLOB\n"                                                               \
    "                  leave the pods of this namespace alone; may be repeated\n"                \
    "  --selector LABELS\n"                                                                      \
    "                  leave alone all that this label selector does not pick\n"                 \
    "  --kube-credentials DIR\n"                                                                 \
    "                  where 'token' and 'ca.crt' are (default: the pod's service account)\n\n"
// clang-format on

/* All zeroes is none of them. */
struct kubernetes_flags {
    bool enabled;
    struct kubernetes_options options;
};

static inline bool is_kubernetes_option(int option)
{
    return option >= OPTION_KUBERNETES && option <= OPTION_SELECTOR;
}

/* Both log the cause and return -EINVAL for bad usage. */
int kubernetes_take_option(struct kubernetes_flags *flags, int option);
int kubernetes_apply(const struct kubernetes_flags *flags, struct supervisor_options *options);
