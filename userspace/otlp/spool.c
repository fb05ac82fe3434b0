/* The file is a header and then frames, all little-endian. An item exists once the header says so,
 * so a write that is cut short adds nothing. */
#include "otlp/spool.h"

#include <endian.h>
#include <errno.h>
#include <sys/stat.h>
#include <zlib.h>

#define FILE_MAGIC "cg-spool"
#define FORMAT_VERSION 1
/* No UTF-8 holds these bytes, so no client's text can pass for a frame. */
#define FRAME_MAGIC "\xff\xfe\xc0\xc1\xff\xfe\xc0\xc1"
#define MAGIC_LEN 8

struct header {
    char magic[MAGIC_LEN];
    uint32_t version;
    uint32_t crc; /* of the places */
    uint64_t places[4];
};
_Static_assert(sizeof(struct header) == 48, "the spool's layout changed");

struct frame {
    char magic[MAGIC_LEN];
    uint32_t crc; /* of all that follows it, the item included */
    uint32_t len;
    uint64_t number;
};
_Static_assert(sizeof(struct frame) == 24, "the spool's layout changed");

#define FIRST_OFFSET sizeof(struct header)

static int write_at(int fd, const void *bytes, size_t len, uint64_t offset)
{
    for (size_t done = 0; done < len;) {
        ssize_t step = pwrite(fd, (const char *)bytes + done, len - done, (off_t)(offset + done));
        if (step <= 0)
            return step < 0 ? -errno : -EIO;
        done += step;
    }
    return 0;
}

static bool read_at(int fd, void *bytes, size_t len, uint64_t offset)
{
    return bytes && pread(fd, bytes, len, (off_t)offset) == (ssize_t)len;
}

static uint32_t header_crc(const struct header *header)
{
    return htole32(crc32(0, (const Bytef *)header->places, sizeof(header->places)));
}

static uint32_t frame_crc(const struct frame *frame, struct text item)
{
    size_t start = offsetof(struct frame, len);
    uLong crc = crc32(0, (const Bytef *)frame + start, sizeof(*frame) - start);

    return htole32(item.len ? crc32(crc, (const Bytef *)item.ptr, item.len) : crc);
}

static int commit(const struct spool *spool)
{
    struct header header = {
        .version = htole32(FORMAT_VERSION),
        .places = { htole64(spool->head.offset), htole64(spool->head.number),
                    htole64(spool->tail.offset), htole64(spool->tail.number) },
    };

    memcpy(header.magic, FILE_MAGIC, MAGIC_LEN);
    header.crc = header_crc(&header);
    return write_at(spool->fd, &header, sizeof(header), 0);
}

static int advance_tail(struct spool *spool, uint64_t bytes, uint64_t count)
{
    struct spool longer = *spool;

    longer.tail.offset += bytes;
    longer.tail.number += count;
    int r = commit(&longer);
    if (r == 0)
        *spool = longer;
    return r;
}

int spool_append(struct spool *spool, struct text item, uint64_t limit)
{
    struct frame frame = { .len = htole32(item.len), .number = htole64(spool->tail.number) };
    uint64_t offset = spool->tail.offset;

    if (item.len > SPOOL_ITEM_MAX || offset + sizeof(frame) + item.len > limit)
        return -EFBIG;
    memcpy(frame.magic, FRAME_MAGIC, MAGIC_LEN);
    frame.crc = frame_crc(&frame, item);
    int r = write_at(spool->fd, &frame, sizeof(frame), offset);
    if (r == 0)
        r = write_at(spool->fd, item.ptr, item.len, offset + sizeof(frame));
    return r < 0 ? r : advance_tail(spool, sizeof(frame) + item.len, 1);
}

int spool_append_losses(struct spool *spool, uint64_t count)
{
    return count ? advance_tail(spool, 0, count) : 0;
}

/* Frames with older numbers are what is left of items that have been removed. */
static bool read_frame(const struct spool *spool, uint64_t offset, struct spool_place *at,
                       struct buf *item)
{
    struct frame frame;

    if (!read_at(spool->fd, &frame, sizeof(frame), offset))
        return false;
    uint64_t len = le32toh(frame.len), number = le64toh(frame.number);
    uint64_t end = offset + sizeof(frame) + len;
    if (memcmp(frame.magic, FRAME_MAGIC, MAGIC_LEN) != 0 || len > SPOOL_ITEM_MAX ||
        end > spool->tail.offset || number < at->number || number >= spool->tail.number)
        return false;
    buf_clear(item);
    if (!read_at(spool->fd, buf_extend(item, len), len, offset + sizeof(frame)) ||
        frame.crc != frame_crc(&frame, buf_text(item)))
        return false;
    *at = (struct spool_place){ end, number + 1 };
    return true;
}

/* The next place where a frame may begin, or the tail. */
static uint64_t find_magic(const struct spool *spool, uint64_t offset)
{
    char block[4 * KIB];

    while (offset < spool->tail.offset) {
        ssize_t len = pread(spool->fd, block, sizeof(block), (off_t)offset);
        if (len < MAGIC_LEN)
            break;
        const char *found = memmem(block, len, FRAME_MAGIC, MAGIC_LEN);
        if (found)
            return offset + (found - block);
        offset += len - (MAGIC_LEN - 1);
    }
    return spool->tail.offset;
}

bool spool_read(const struct spool *spool, struct spool_place *at, struct buf *item)
{
    for (uint64_t offset = at->offset; offset < spool->tail.offset;
         offset = find_magic(spool, offset + 1))
        if (read_frame(spool, offset, at, item))
            return true;
    *at = spool->tail;
    return false;
}

void spool_remove(struct spool *spool, struct spool_place at)
{
    spool->head = at;
    if (spool_count(spool) == 0)
        spool->head.offset = spool->tail.offset = FIRST_OFFSET;
    commit(spool); /* if this fails, a restart repeats them */
}

/* Without a header, what was removed since the spool was last empty comes back. */
static void rebuild(struct spool *spool, uint64_t size)
{
    const struct spool whole = { .fd = spool->fd, .tail = { size, UINT64_MAX } };
    AUTO(buf_free) struct buf item = { 0 };

    spool->head = spool->tail = (struct spool_place){ FIRST_OFFSET, 0 };
    for (struct spool_place at = spool->head; spool_read(&whole, &at, &item); spool->tail = at) {
        if (spool->tail.offset > FIRST_OFFSET)
            continue;
        /* Whatever preceded the first intact frame was one item at least. */
        bool is_first = at.offset == FIRST_OFFSET + sizeof(struct frame) + item.len;
        spool->head.number = at.number - MIN(at.number, is_first ? 1 : 2);
    }
    if (spool_count(spool) == 0 && size > FIRST_OFFSET)
        spool->tail.number++;
}

int spool_load(struct spool *spool)
{
    struct header header;
    struct stat file;

    if (fstat(spool->fd, &file) < 0)
        return -errno;
    if (read_at(spool->fd, &header, sizeof(header), 0) &&
        memcmp(header.magic, FILE_MAGIC, MAGIC_LEN) == 0) {
        if (le32toh(header.version) != FORMAT_VERSION)
            return -EPROTONOSUPPORT;
        spool->head = (struct spool_place){ le64toh(header.places[0]), le64toh(header.places[1]) };
        spool->tail = (struct spool_place){ le64toh(header.places[2]), le64toh(header.places[3]) };
        if (header.crc == header_crc(&header) && spool->head.offset >= FIRST_OFFSET &&
            spool->head.offset <= spool->tail.offset && spool->head.number <= spool->tail.number)
            return 0;
    }
    rebuild(spool, file.st_size);
    return 0;
}
