#include "policy/claims.h"

#include "detect/glyphs.h"

#define MAX_CLAIMS 200000

/* The first few claims to a name keep their places while anyone holds it. Otherwise an owner that
 * restarted would come back to find that it is now the impostor. */
#define KEPT_PLACES 8

struct queue {
    struct claim *first;
    size_t holders; /* over all of its claims */
    size_t skeleton_len;
    char skeleton[];
};

struct claim {
    struct claim *next;
    struct queue *queue;
    size_t holders;
    char workload[];
};

static struct queue *queue_for(struct claims *claims, struct text name)
{
    AUTO(buf_free) struct buf skeleton = { 0 };

    glyphs_add_skeleton(&skeleton, name);
    if (skeleton.failed)
        return NULL;
    struct queue *queue = table_get(&claims->by_skeleton, buf_text(&skeleton));
    if (queue)
        return queue;
    queue = calloc(1, sizeof(*queue) + skeleton.len);
    if (!queue || table_put(&claims->by_skeleton, buf_text(&skeleton), queue) < 0) {
        free(queue);
        return NULL;
    }
    queue->skeleton_len = skeleton.len;
    memcpy(queue->skeleton, buf_string(&skeleton), skeleton.len);
    return queue;
}

static void prune(struct claims *claims, struct queue *queue)
{
    size_t place = 0;

    for (struct claim **link = &queue->first, *claim; (claim = *link); place++) {
        if (claim->holders || (queue->holders && place < KEPT_PLACES)) {
            link = &claim->next;
            continue;
        }
        *link = claim->next;
        claims->count--;
        free(claim);
    }
    if (!queue->first)
        free(table_remove(&claims->by_skeleton,
                          (struct text){ queue->skeleton, queue->skeleton_len }));
}

static struct claim *claim_new(struct claims *claims, struct queue *queue, const char *workload)
{
    size_t size = strlen(workload) + 1;
    struct claim *claim = claims->count < MAX_CLAIMS ? calloc(1, sizeof(*claim) + size) : NULL;

    if (!claim)
        return NULL;
    claim->queue = queue;
    memcpy(claim->workload, workload, size);
    claims->count++;
    return claim;
}

struct claim *claim_acquire(struct claims *claims, struct text name, const char *workload)
{
    struct queue *queue = queue_for(claims, name);
    if (!queue)
        return NULL;

    struct claim **link = &queue->first;
    while (*link && strcmp((*link)->workload, workload) != 0)
        link = &(*link)->next;
    if (!*link)
        *link = claim_new(claims, queue, workload);
    if (!*link) {
        prune(claims, queue);
        return NULL;
    }
    (*link)->holders++;
    queue->holders++;
    return *link;
}

void claim_release(struct claims *claims, struct claim *claim)
{
    if (!claim)
        return;
    claim->queue->holders--;
    if (--claim->holders == 0)
        prune(claims, claim->queue);
}

const char *claim_earlier_owner(const struct claim *claim)
{
    for (const struct claim *other = claim ? claim->queue->first : NULL; other != claim;
         other = other->next)
        if (other->holders)
            return other->workload;
    return NULL;
}
