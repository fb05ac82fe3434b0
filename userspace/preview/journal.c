#include "preview/journal.h"

#include <fcntl.h>
#include <signal.h>

#include "base/directory.h"

#define ID_LINK "proposal" /* a link, since that is made with its content in one step */

struct journal {
    const struct repository *repository;
    int store;
    const struct proposal *proposal;
    int fd;
    const char *path; /* of the last change that failed */
};

/* One change, with the places that it involves. */
struct step {
    const struct journal *journal;
    const struct change *change;
    int parent; /* or -ENOTDIR */
    const char *name;
    char old_slot[32], new_slot[32];
};

enum order {
    PARENTS_FIRST,
    CHILDREN_FIRST,
};

static int result_of(int returned)
{
    return returned < 0 ? -errno : 0;
}

static int open_directory(int parent, const char *name)
{
    int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

    return fd < 0 ? -errno : fd;
}

/* Unless told to `persist`, stops at the first failure. */
static int each_step(struct journal *journal, bool (*applies)(const struct change *),
                     int (*run)(const struct step *), enum order order, bool persist)
{
    const struct changes *changes = &journal->proposal->changes;
    int first_failure = 0;

    for (size_t i = 0; i < changes->count && (persist || first_failure == 0); i++) {
        size_t index = order == PARENTS_FIRST ? i : changes->count - 1 - i;
        struct step step = { .journal = journal, .change = changes->items[index] };
        if (!applies(step.change))
            continue;
        snprintf(step.old_slot, sizeof(step.old_slot), "old-%zu", index);
        snprintf(step.new_slot, sizeof(step.new_slot), "new-%zu", index);
        step.parent = path_open_parent(journal->repository->fd, step.change->path, &step.name);
        int r = step.parent < 0 && step.parent != -ENOTDIR ? step.parent : run(&step);
        closep(&step.parent);
        if (r < 0 && first_failure == 0) {
            first_failure = r;
            journal->path = step.change->path;
        }
    }
    return first_failure;
}

/* 1, 0 or a negative errno. Nothing is in a directory that is missing. */
static int is_at(int directory, const char *name, const struct fingerprint *expected)
{
    struct fingerprint found = { "absent" };

    int r = directory < 0 ? 0 : path_fingerprint(directory, name, &found);
    return r == -EFBIG ? 0 : r ?: fingerprint_equal(&found, expected);
}

static int exists(int directory, const char *name)
{
    struct stat status;

    if (directory < 0)
        return 0;
    return fstatat(directory, name, &status, AT_SYMLINK_NOFOLLOW) == 0 ? 1
           : errno == ENOENT                                           ? 0
                                                                       : -errno;
}

static int move_in(const struct step *step, const char *slot, unsigned flags)
{
    if (step->parent < 0)
        return step->parent;
    return result_of(renameat2(step->journal->fd, slot, step->parent, step->name, flags));
}

static int move_out(const struct step *step, const char *slot)
{
    if (step->parent < 0)
        return step->parent;
    return result_of(
        renameat2(step->parent, step->name, step->journal->fd, slot, RENAME_NOREPLACE));
}

/* A file keeps its owner, and anything new gets that of its directory. */
static int make(const struct step *step, int directory, const char *name, const struct entry *entry)
{
    const struct repository *repository = step->journal->repository;
    struct stat like = { .st_uid = repository->uid, .st_gid = repository->gid };

    if (directory < 0)
        return directory;
    if (step->parent >= 0 && fstatat(step->parent, step->name, &like, AT_SYMLINK_NOFOLLOW) < 0)
        fstat(step->parent, &like);
    return entry_make(directory, name, entry, like.st_uid, like.st_gid, true);
}

/* Forwards */

static int prepare(const struct step *step)
{
    const struct entry *after = &step->change->after;

    return after->kind == ENTRY_FILE ? make(step, step->journal->fd, step->new_slot, after) : 0;
}

/* Somebody who takes no lock may have written since we looked. Here they no longer can. */
static int verify_taken(const struct step *step, const char *slot)
{
    int r = is_at(step->journal->fd, slot, &step->change->before_print);

    return r == 0 ? -ESTALE : MIN(r, 0);
}

static int take_old(const struct step *step)
{
    if (step->change->before.kind != ENTRY_DIRECTORY)
        return move_out(step, step->old_slot) ?: verify_taken(step, step->old_slot);
    return step->parent < 0 ? step->parent
                            : result_of(unlinkat(step->parent, step->name, AT_REMOVEDIR));
}

static int put_new(const struct step *step)
{
    const struct change *change = step->change;

    if (change->after.kind == ENTRY_DIRECTORY)
        return make(step, step->parent, step->name, &change->after);
    if (change->before.kind != ENTRY_FILE)
        return move_in(step, step->new_slot, RENAME_NOREPLACE);
    return move_in(step, step->new_slot, RENAME_EXCHANGE) ?: verify_taken(step, step->new_slot);
}

static int sync_parent(const struct step *step)
{
    return step->parent < 0 ? 0 : result_of(fsync(step->parent));
}

static int sync_all(struct journal *journal)
{
    return each_step(journal, change_alters, sync_parent, PARENTS_FIRST, false)
               ?: result_of(fsync(journal->fd));
}

/* Backwards */

static int take_new_back(const struct step *step)
{
    const struct change *change = step->change;
    int journal = step->journal->fd;

    if (change->after.kind == ENTRY_DIRECTORY) {
        /* One that somebody has since put files in stays. */
        int r = step->parent < 0 ? 0 : result_of(unlinkat(step->parent, step->name, AT_REMOVEDIR));
        return r == -ENOENT || r == -ENOTDIR || r == -ENOTEMPTY ? 0 : r;
    }
    int r = is_at(journal, step->new_slot, &change->after_print);
    if (r != 0)
        return MIN(r, 0); /* it never went in */
    r = is_at(step->parent, step->name, &change->after_print);
    if (r > 0)
        return change->before.kind == ENTRY_FILE ? move_in(step, step->new_slot, RENAME_EXCHANGE)
                                                 : move_out(step, step->new_slot);
    /* Somebody has changed it since. That is theirs, and only they can undo it. */
    r = r ?: is_at(step->parent, step->name, &change->before_print);
    return r == 0 ? -ESTALE : MIN(r, 0);
}

static int put_directory_back(const struct step *step)
{
    const struct entry *before = &step->change->before;
    struct stat status;

    int r = exists(step->parent, step->name);
    if (r <= 0)
        return r ?: make(step, step->parent, step->name, before);
    /* An earlier try may have made it, and died before it could undo the umask. */
    AUTO(closep) int fd = open_directory(step->parent, step->name);
    if (fd < 0 || fstat(fd, &status) < 0)
        return -ESTALE;
    if ((status.st_mode & ACCESSPERMS) == before->mode)
        return 0;
    return result_of(fchmod(fd, before->mode | (status.st_mode & S_ISGID)));
}

static int put_old_back(const struct step *step)
{
    if (step->change->before.kind == ENTRY_DIRECTORY)
        return put_directory_back(step);
    int r = exists(step->journal->fd, step->old_slot);
    return r > 0 ? move_in(step, step->old_slot, RENAME_NOREPLACE) : r;
}

static int undo(struct journal *journal)
{
    int r = each_step(journal, change_makes, take_new_back, CHILDREN_FIRST, true);

    r = each_step(journal, change_removes, put_old_back, PARENTS_FIRST, true) ?: r;
    return r ?: sync_all(journal) ?: proposals_mark(journal->store, journal->proposal->id, PROPOSAL_APPROVED);
}

/* The journal itself */

static int remove_journal(const struct repository *repository, int fd)
{
    AUTO(buf_free) struct buf names = { 0 };

    int r = directory_list(fd, &names);
    DIRECTORY_EACH(name, &names)
        if (r == 0 && strcmp(name, ID_LINK) != 0)
            r = result_of(unlinkat(fd, name, 0));
    /* Last, since a journal with files and no id would be nobody's. */
    if (r == 0 && unlinkat(fd, ID_LINK, 0) < 0 && errno != ENOENT)
        r = -errno;
    return r ?: result_of(unlinkat(repository->fd, REPOSITORY_JOURNAL, AT_REMOVEDIR));
}

int journal_recover(const struct repository *repository, int store, struct preview_outcome *outcome)
{
    AUTO(proposal_free) struct proposal proposal = { 0 };
    AUTO(closep) int fd = open_directory(repository->fd, REPOSITORY_JOURNAL);
    struct journal journal = { repository, store, &proposal, fd, "." };
    char id[PREVIEW_ID_LEN + 2] = "";

    if (fd == -ENOENT)
        return 0;
    if (fd < 0)
        return refuse_errno(outcome, fd, "cannot open %s/" REPOSITORY_JOURNAL, repository->path);
    if (readlinkat(fd, ID_LINK, id, sizeof(id) - 1) < 0 &&
        unlinkat(repository->fd, REPOSITORY_JOURNAL, AT_REMOVEDIR) == 0)
        return 0;
    /* The tree says only which proposal it was. What that did comes from the store. */
    if (store < 0 || proposals_load(store, id, &proposal) < 0 ||
        strcmp(proposal.repository, repository->path) != 0)
        return refuse(outcome, REFUSAL_UNAVAILABLE,
                      "an apply was cut short in %s; run 'callgate preview --recover' there, with "
                      "the --state that has the proposal %s",
                      repository->path, id);
    int r = proposal.status == PROPOSAL_APPLYING ? undo(&journal) : 0;
    if (r < 0)
        return refuse(outcome, REFUSAL_UNAVAILABLE,
                      "the apply of %s was cut short, and cannot be undone at %s (%s). The old "
                      "files are in %s/" REPOSITORY_JOURNAL "; remove that when you have what you "
                      "need",
                      id, journal.path, r == -ESTALE ? "it has changed since" : strerror(-r),
                      repository->path);
    r = remove_journal(repository, fd);
    return r < 0 ? refuse_errno(outcome, r, "cannot remove " REPOSITORY_JOURNAL) : 0;
}

static int land(struct journal *journal)
{
    const char *id = journal->proposal->id;
    int root = journal->repository->fd;

    /* A mark is left over if somebody has removed the journal of an earlier try. */
    int r = journal->proposal->status == PROPOSAL_APPLYING
                ? proposals_mark(journal->store, id, PROPOSAL_APPROVED)
                : 0;
    if (r < 0 || (r = result_of(mkdirat(root, REPOSITORY_JOURNAL, 0700))) < 0)
        return r;
    journal->fd = open_directory(root, REPOSITORY_JOURNAL);
    r = journal->fd < 0 ? journal->fd : result_of(symlinkat(id, journal->fd, ID_LINK));
    r = r ?: each_step(journal, change_makes, prepare, PARENTS_FIRST, false);
    r = r ?: result_of(fsync(journal->fd)) ?: result_of(fsync(root));
    r = r ?: proposals_mark(journal->store, id, PROPOSAL_APPLYING);
    r = r ?: each_step(journal, change_removes, take_old, CHILDREN_FIRST, false);
    r = r ?: each_step(journal, change_makes, put_new, PARENTS_FIRST, false);
    return r ?: sync_all(journal) ?: proposals_mark(journal->store, id, PROPOSAL_APPLIED);
}

static bool is_applied(int store, const char *id)
{
    AUTO(proposal_free) struct proposal proposal = { 0 };

    return proposals_load(store, id, &proposal) == 0 && proposal.status == PROPOSAL_APPLIED;
}

int journal_land(const struct repository *repository, int store, const struct proposal *proposal,
                 struct preview_outcome *outcome)
{
    struct journal journal = { repository, store, proposal, -1, "." };
    sigset_t all, before;

    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    int r = land(&journal);
    if (r == 0) {
        /* If this fails, the next to come removes it. */
        remove_journal(repository, journal.fd);
    } else if (is_applied(store, proposal->id)) {
        r = 0; /* The mark may not be on disk, so the journal stays until the next to come. */
    } else {
        if (r == -ESTALE || r == -EEXIST || r == -ENOENT || r == -ENOTDIR || r == -ENOTEMPTY)
            r = refuse(outcome, REFUSAL_STALE, "%s changed during the apply", journal.path);
        else
            r = refuse_errno(outcome, r, "cannot write to %s", journal.path);
        journal_recover(repository, store, outcome);
    }
    closep(&journal.fd);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return r;
}
