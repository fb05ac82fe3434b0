/* The writer's side of a log that has a keeper: which file to append to, and how that ends. Other
 * gates may append to it too, and anyone may rename, truncate or remove it. */
#pragma once

#include <sys/stat.h>

#include "export/chain.h"

struct log_file {
    int keeper_fd; /* borrowed */
    bool patient;  /* waits for the keeper however long it takes */
    int fd;        /* -1 until the keeper has answered */
    int older_fd;
    uint64_t max_bytes;
    uint64_t asked_ns; /* also the token of that request */
    bool unanswered;
    struct stat status; /* as of the last refresh, plus what was written since */
    bool torn;          /* its last line was unfinished then */
};

struct log_file log_file_of(int keeper_fd, bool patient);
void log_file_close(struct log_file *file);

/* Moves on to another file if it is time to. False while there is none at all. */
bool log_file_refresh(struct log_file *file);

/* How many records are sure to fit; SIZE_MAX if that does not matter, or cannot be helped. */
size_t log_file_room(const struct log_file *file);

void log_file_note_write(struct log_file *file, struct text bytes);

/* Whether the file is empty, and the one rotated before it is not `inode`. */
bool log_file_skips_past(const struct log_file *file, ino_t inode);

/* The last sound record near the end of the log. `*is_older` is set if it is in a rotated file. */
bool log_file_last_head(const struct log_file *file, struct chain_head *ret, bool *is_older);
