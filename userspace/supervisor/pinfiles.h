/* The files of STATE/pins/, which we read and write for the engine without looking inside. */
#pragma once

#include "supervisor/context.h"

/* `name` comes from the engine. Returns the length, or a negative errno. */
int pinfiles_load(struct supervisor *supervisor, struct text name,
                  char content[LINK_PAYLOAD_BYTES]);

/* Only what the engine has seen: what is accepted is for the operator to write. */
int pinfiles_save(struct supervisor *supervisor, struct text name, struct text content);
