#include "export/chain_writer.h"

#include <stdatomic.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/table.h"

struct chain_writer {
    struct chain_cell written;
    atomic_bool writing; /* if an engine dies then, more may have been written */
    ino_t inode;         /* where the head is */
    off_t end;

    /* Set anew by each engine. */
    uint64_t chain;
    bool in_doubt;
    struct chain_link next;
};

struct chain_writer *chain_writer_new(void)
{
    void *memory = mmap(NULL, sizeof(struct chain_writer), PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    return memory == MAP_FAILED ? NULL : memory;
}

void chain_writer_free(struct chain_writer *writer)
{
    if (writer)
        munmap(writer, sizeof(*writer));
}

struct chain_head chain_writer_head(const struct chain_writer *writer)
{
    return chain_cell_get(&writer->written);
}

/* The hash is keyed for each process, so ids differ even where clocks agree. */
static uint64_t new_id(void)
{
    uint64_t now_ns = unix_ns();

    return table_hash(TABLE_KEY(now_ns));
}

/* Numbers that may have been used cannot be used again, so after a death in mid-write the chain
 * goes on under a new id. */
void chain_writer_resume(struct chain_writer *writer)
{
    struct chain_head head = chain_writer_head(writer);

    writer->in_doubt |= writer->writing;
    writer->chain = head.seq && !writer->in_doubt ? head.chain : new_id();
}

void chain_writer_rewind(struct chain_writer *writer, const struct log_file *file)
{
    struct chain_head head = chain_writer_head(writer), last;
    bool is_older;

    writer->next = (struct chain_link){ .previous = head };
    if (!file)
        return;
    writer->next.new_file =
        head.seq && (file->status.st_ino != writer->inode || file->status.st_size < writer->end);

    /* A file's first record links to the file just before, so that none can be removed whole. */
    bool starts_over = !head.seq || log_file_skips_past(file, writer->inode);
    if ((!starts_over && !writer->in_doubt) || !log_file_last_head(file, &last, &is_older))
        return;
    if (starts_over)
        writer->chain = new_id();
    if (starts_over || (last.chain == head.chain && last.seq > head.seq))
        writer->next = (struct chain_link){ .previous = last, .new_file = is_older };
}

struct chain_head chain_writer_seal(struct chain_writer *writer, struct buf *out, size_t start)
{
    struct chain_link link = writer->next;

    link.self.chain = writer->chain;
    link.self.seq = link.previous.chain == writer->chain ? link.previous.seq + 1 : 1;
    chain_seal(out, start, &link);
    writer->next = (struct chain_link){ .previous = link.self };
    return link.self;
}

void chain_writer_begin_write(struct chain_writer *writer)
{
    writer->writing = true;
}

void chain_writer_end_write(struct chain_writer *writer, const struct chain_head *reached,
                            const struct log_file *file)
{
    if (reached) {
        chain_cell_set(&writer->written, reached);
        writer->inode = file ? file->status.st_ino : 0;
        writer->end = file ? file->status.st_size : 0;
        writer->in_doubt = false;
    }
    writer->writing = false;
}
