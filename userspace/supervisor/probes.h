/* The loaded BPF object. Functions that return int return a negative errno on failure. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/text.h"
#include "bpf/gate.h"

#define PROBES_TRACEPOINTS 6

struct probes {
    struct gate_bpf *bpf;
    struct ring_buffer *notices;
    struct board *board;
    struct holds *holds;
    struct charter *charter;
    struct reply_write *reply;
    int ring_fd;
    int notices_fd;
    struct gate_settings *settings;
    bool attached;
    /* Of inherited tracepoints; 0 for none. */
    int link_fds[PROBES_TRACEPOINTS], program_fds[PROBES_TRACEPOINTS];
    uint64_t misses_counted;
    void (*on_notice)(void *context, const struct notice *notice);
    void *context;
};

/* Set `on_notice` and `context` first. Both log the cause of a failure. Unless `pins_fd` is
 * negative, the maps and tracepoints are those that probes_pin() put in that directory. */
int probes_load(struct probes *probes, const struct gate_scope *scope, const int *cgroup_fds,
                int pins_fd);
int probes_attach(struct probes *probes);
int probes_pin(const struct probes *probes, int directory);

/* The embedded object file. */
struct text probes_object(void);

/* Loads the optional programs whose section starts with `prefix`, in a second copy of the object
 * that shares every map with the first. */
int probes_load_optional(const struct probes *probes, const char *prefix, struct gate_bpf **ret);

void probes_set_attendance(struct probes *probes, enum attendance attendance);
enum attendance probes_attendance(const struct probes *probes);
void probes_free(struct probes *probes);

void probes_take_notices(struct probes *probes);

/* Adds the runs that the kernel skipped to their loss counter. */
void probes_count_misses(struct probes *probes);

/* 0 is failure. */
uint32_t probes_command(struct probes *probes, enum command command, uint64_t a, uint64_t b,
                        uint64_t c, uint64_t d);

/* Whether our descriptor `fd` is that file. */
bool probes_is_file(struct probes *probes, int fd, const struct file_id *file);

int probes_get_stream(const struct probes *probes, uint32_t id, struct stream *ret);
int probes_get_process(const struct probes *probes, pid_t pid, struct process *ret);
int probes_get_opening(const struct probes *probes, uint32_t connection, struct opening *ret);

/* Start with `*pid` 0. False after the last. */
bool probes_next_process(const struct probes *probes, pid_t *pid);

uint32_t probes_site_flags(const struct probes *probes, struct site_key site);
int probes_add_site_flags(struct probes *probes, struct site_key site, uint32_t flags);
void probes_forget_site(struct probes *probes, struct site_key site);

enum uprobe {
    UPROBE_GATE,
    UPROBE_CONFIRM,
    UPROBE_SSL_ENTRY,
    UPROBE_SSL_RETURN,
    UPROBE_GO_ENTRY,
    UPROBE_GO_RETURN,
    UPROBE_GO_CONFIRM,
    UPROBE_WRITE,
    UPROBE_GO_WRITE,
    UPROBE_KINDS,
};

/* These two may be called on any thread. */
int probes_program_fd(const struct probes *probes, enum uprobe which);

/* Returns the cookie by which a write's probe finds that shape, or 0 if there is no room. */
uint64_t probes_add_write_shape(const struct probes *probes, const struct write_shape *shape);
