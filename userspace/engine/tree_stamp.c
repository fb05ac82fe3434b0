#include "engine/tree_stamp.h"

#include <errno.h>
#include <ftw.h>

#include "base/table.h"

#define OPEN_DIRECTORIES 32

/* nftw() passes no context. */
static uint64_t sum;
static size_t count;

static int visit(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    uint64_t facts[7] = { table_hash(text_of(path)), kind };

    if (place->level == 1 && strcmp(path + place->base, ".git") == 0)
        return FTW_SKIP_SUBTREE;
    if (kind != FTW_NS)
        facts[2] = status->st_mode;
    /* A directory's times move with files that come and go. */
    if (kind == FTW_F || kind == FTW_SL) {
        facts[3] = status->st_ino;
        facts[4] = status->st_size;
        facts[5] = status->st_ctim.tv_sec;
        facts[6] = status->st_ctim.tv_nsec;
    }
    sum += table_hash(TABLE_KEY(facts));
    return ++count > TREE_STAMP_MAX_FILES ? FTW_STOP : FTW_CONTINUE;
}

int tree_stamp(const char *top, uint64_t *ret)
{
    sum = count = 0;
    int r = nftw(top, visit, OPEN_DIRECTORIES, FTW_PHYS | FTW_ACTIONRETVAL);
    if (r != 0)
        return r < 0 ? -errno : -E2BIG;
    *ret = sum;
    return 0;
}
