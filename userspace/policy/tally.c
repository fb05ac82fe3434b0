#include "policy/tally.h"

#include "base/macro.h"

#define PRECISION_BITS 6
#define FIRST_CAPACITY 4

void tally_free(struct tally *tally)
{
    free(tally->marks);
    *tally = (struct tally){ 0 };
}

uint64_t tally_wait_ns(struct tally *tally, uint64_t limit, uint64_t window_ns, uint64_t now_ns)
{
    tally->keep_ns = MAX(tally->keep_ns, window_ns);
    if (tally->total - tally->forgotten < limit)
        return 0;

    /* The call that has to leave the window is the `limit`th from the end. */
    size_t low = 0;
    for (size_t high = tally->count - 1; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (tally->marks[middle].total > tally->total - limit)
            high = middle;
        else
            low = middle + 1;
    }
    uint64_t leaves_ns = tally->marks[low].at_ns + window_ns;
    return leaves_ns > now_ns ? leaves_ns - now_ns : 0;
}

/* Cells are powers of two, so that they nest and merging again adds no error. */
static bool share_a_cell(uint64_t earlier_ns, uint64_t later_ns, uint64_t now_ns)
{
    uint64_t widest_ns = (now_ns > later_ns ? now_ns - later_ns : 0) >> PRECISION_BITS;
    int shift = 63 - __builtin_clzll(widest_ns | 1);

    return earlier_ns >> shift == later_ns >> shift;
}

static void compact(struct tally *tally, uint64_t now_ns)
{
    size_t first = 0, kept = 0;

    for (; first < tally->count && tally->marks[first].at_ns + tally->keep_ns <= now_ns; first++)
        tally->forgotten = tally->marks[first].total;
    bool merge = tally->count - first > TALLY_EXACT;
    for (size_t i = first; i < tally->count; i++)
        if (!merge || i + 1 == tally->count ||
            !share_a_cell(tally->marks[i].at_ns, tally->marks[i + 1].at_ns, now_ns))
            tally->marks[kept++] = tally->marks[i];
    tally->count = kept;
}

void tally_reserve(struct tally *tally, uint64_t now_ns, size_t spare_bytes)
{
    if (tally->count < tally->capacity)
        return;
    compact(tally, now_ns);

    /* Growing before it is quite full keeps compactions far apart. */
    size_t more = MAX(tally->capacity, FIRST_CAPACITY);
    if (tally->count >= tally->capacity / 4 * 3 && more * sizeof(*tally->marks) <= spare_bytes) {
        struct tally_mark *marks =
            reallocarray(tally->marks, tally->capacity + more, sizeof(*marks));
        if (marks) {
            tally->marks = marks;
            tally->capacity += more;
        }
    }
}

void tally_add(struct tally *tally, uint64_t now_ns)
{
    if (tally->count)
        now_ns = MAX(now_ns, tally->marks[tally->count - 1].at_ns);
    tally->count += tally->count < tally->capacity;
    tally->marks[tally->count - 1] = (struct tally_mark){ now_ns, ++tally->total };
}

bool tally_has_lapsed(const struct tally *tally, uint64_t now_ns)
{
    return tally->count == 0 || tally->marks[tally->count - 1].at_ns + tally->keep_ns <= now_ns;
}
