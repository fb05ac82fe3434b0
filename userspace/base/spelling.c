#include "base/spelling.h"

#include <ctype.h>

#include "base/macro.h"

#define COMPARED_BYTES 48

static size_t edit_distance(struct text a, struct text b)
{
    size_t row[COMPARED_BYTES + 1];

    a.len = MIN(a.len, COMPARED_BYTES);
    b.len = MIN(b.len, COMPARED_BYTES);
    for (size_t j = 0; j <= b.len; j++)
        row[j] = j;
    for (size_t i = 1; i <= a.len; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= b.len; j++) {
            size_t replace =
                diagonal + (tolower((uint8_t)a.ptr[i - 1]) != tolower((uint8_t)b.ptr[j - 1]));
            size_t insert_or_delete = MIN(row[j], row[j - 1]) + 1;
            diagonal = row[j];
            row[j] = MIN(replace, insert_or_delete);
        }
    }
    return row[b.len];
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
    return spelling->nearest.ptr && spelling->distance <= (len + 2) / 3;
}
