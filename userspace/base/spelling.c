#include "base/spelling.h"

#include <ctype.h>

#include "base/macro.h"

#define COMPARED_BYTES 48

static bool alike(struct text a, size_t i, struct text b, size_t j)
{
    return tolower((uint8_t)a.ptr[i - 1]) == tolower((uint8_t)b.ptr[j - 1]);
}

/* Swapping two neighbours counts as one edit. */
static size_t edit_distance(struct text a, struct text b)
{
    uint8_t cost[COMPARED_BYTES + 1][COMPARED_BYTES + 1];

    a.len = MIN(a.len, COMPARED_BYTES);
    b.len = MIN(b.len, COMPARED_BYTES);
    for (size_t j = 0; j <= b.len; j++)
        cost[0][j] = j;
    for (size_t i = 1; i <= a.len; i++) {
        cost[i][0] = i;
        for (size_t j = 1; j <= b.len; j++) {
            int replace = cost[i - 1][j - 1] + !alike(a, i, b, j);
            int insert_or_delete = MIN(cost[i - 1][j], cost[i][j - 1]) + 1;
            cost[i][j] = MIN(replace, insert_or_delete);
            if (i > 1 && j > 1 && alike(a, i, b, j - 1) && alike(a, i - 1, b, j))
                cost[i][j] = MIN(cost[i][j], cost[i - 2][j - 2] + 1);
        }
    }
    return cost[a.len][b.len];
}

void spelling_consider(struct spelling *spelling, struct text candidate)
{
    size_t distance = edit_distance(spelling->wrong, candidate);

    if (!spelling->nearest.ptr || distance < spelling->distance) {
        spelling->nearest = candidate;
        spelling->distance = distance;
    }
}

bool spelling_is_close(const struct spelling *spelling)
{
    size_t len = MIN(spelling->wrong.len, COMPARED_BYTES);
    return spelling->nearest.ptr && spelling->distance <= (len + 2) / 4;
}
