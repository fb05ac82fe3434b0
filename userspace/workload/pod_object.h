/* Reads a Pod, as the API server writes one. */
#pragma once

#include "workload/atlas.h"
#include "workload/selection.h"

/* Returns false if it lacks a uid, a name or a namespace. */
bool pod_object_read(const struct json_node *pod, const struct selection *selection,
                     struct nameplate *ret);

/* Whether it will never run a container again. */
bool pod_object_has_ended(const struct json_node *pod);

/* Copies a string member, or makes `out` empty. False unless it is there whole. */
bool pod_object_copy(const struct json_node *object, const char *name, char *out, size_t size);
