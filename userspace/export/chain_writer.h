/* Where one gate's chain has got to. It moves on only over records that reached the log, so those
 * that are lost leave no hole in it. */
#pragma once

#include "export/log_file.h"

struct chain_writer;

/* In memory that forked engines share, so each carries on from the last. NULL on failure. */
struct chain_writer *chain_writer_new(void);
void chain_writer_free(struct chain_writer *writer);

/* For any thread: the last record written. */
struct chain_head chain_writer_head(const struct chain_writer *writer);

/* The rest is for the thread that writes, which calls this first. */
void chain_writer_resume(struct chain_writer *writer);

/* Begins a batch for `file`, which is NULL for a stream. */
void chain_writer_rewind(struct chain_writer *writer, const struct log_file *file);

/* Chains the record that fills `out` from `start`, and returns its name. */
struct chain_head chain_writer_seal(struct chain_writer *writer, struct buf *out, size_t start);

/* These go around each write(). `reached` is the last record that it completed, or NULL. */
void chain_writer_begin_write(struct chain_writer *writer);
void chain_writer_end_write(struct chain_writer *writer, const struct chain_head *reached,
                            const struct log_file *file);
