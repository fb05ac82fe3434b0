/* The policies in presets/, which are built into the program. */
#pragma once

struct preset_source {
    const char *name;
    const char *yaml;
};

/* In order of name, ending with a NULL one. */
extern const struct preset_source preset_sources[];

/* NULL if there is none of that name. */
const struct preset_source *preset_source_find(const char *name);
