/* The parts of the policy language that several files read. Private to this folder. */
#pragma once

#include "policy/values.h"

/* Reads the key of that name into `settings`, an array of SETTING_COUNT. */
int read_setting(const struct field *field, void *settings);

/* The word for a setting's value, and the key that sets it. */
const char *setting_word(enum setting_id id, unsigned value);
const char *setting_key(enum setting_id id);

/* In the order of `enum contract_hints`, ending with NULL. */
extern const char *const hint_words[];

/* Each takes a struct policy_server. */
int read_tools(const struct field *field, void *server);
int read_resources(const struct field *field, void *server);
int read_prompts(const struct field *field, void *server);
int read_tags(const struct field *field, void *target);
int read_presets(const struct field *field, void *server);
int read_server_setting(const struct field *field, void *server);

/* Takes the struct policy. */
int read_exceptions(const struct field *field, void *target);

/* `text` is a glob, `tag:NAME` or `hint:NAME`, and must outlive the selector. */
int read_target_selector(const struct field *field, const char *text, struct target_selector *ret);

/* Adds a preset, and those that it includes, to an entry. `field` is where to report errors. */
int server_add_preset(const struct field *field, struct policy_server *server, const char *name);

/* Checks what an entry's rules and exceptions refer to, once all is read. */
int verify_server(struct policy *policy, struct policy_server *server);
int verify_exceptions(const struct policy *policy);
