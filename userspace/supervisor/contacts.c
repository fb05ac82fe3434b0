#include "supervisor/contacts.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/log.h"
#include "supervisor/anchor.h"
#include "supervisor/bpffs.h"
#include "supervisor/detacher.h"
#include "supervisor/remains.h"
#include "supervisor/site.h"

#define LABEL_PREFIX "contact"

enum trait {
    TRAIT_RETURNS = 1 << 0,
    TRAIT_WITNESS = 1 << 1,
};

#define CONTACT_PATIENCE_NS (30 * NS_PER_S) /* many servers may start at once */
#define MAX_CONTACTS 64 /* of one address space; real runtimes make one to three */

/* A first contact: a job while it is pending, then the owner of its probes. */
struct contact {
    struct job job;
    struct supervisor *supervisor;
    struct contact *next;
    pid_t pid;
    uint64_t image;
    struct site site;
    int error;
    uint64_t since_ns;
    bool pending;
    bool pinned;
    bool stops;   /* the process waits for it */
    bool closed;  /* however long that takes */
    bool wanted;  /* since it was asked for early, TLS has come */
    bool retired; /* its address space went while it was pending */
};

static void spell_label(const struct contact *contact, char name[NAME_MAX])
{
    const struct site *site = &contact->site;

    snprintf(name, NAME_MAX, LABEL_PREFIX "-%x-%" PRIx64 "-%x-%" PRIx64 "-%" PRIx64 "-%x-%" PRIx64,
             contact->pid, contact->image, site->kind, site->address, site->caller,
             (site->returns ? TRAIT_RETURNS : 0) | (site->has_witness ? TRAIT_WITNESS : 0),
             contact->since_ns);
}

bool contact_label_parse(const char *name, struct contact_label *ret)
{
    uint64_t fields[7];

    if (!text_starts_with(text_of(name), TEXT(LABEL_PREFIX)))
        return false;
    char *rest = (char *)name + strlen(LABEL_PREFIX);
    for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
        if (*rest != '-')
            return false;
        fields[i] = strtoull(rest + 1, &rest, 16);
    }
    *ret = (struct contact_label){ (pid_t)fields[0], fields[1], fields[2], fields[3],
                                   fields[4],        fields[5], fields[6] };
    return true;
}

/* All of its links or none. */
static int pin(struct contact *contact)
{
    int build_fd = contact->supervisor->anchor.build_fd;
    const struct links *links = &contact->site.links;
    char name[NAME_MAX];

    if (build_fd < 0 || contact->error < 0)
        return 0;
    directory_remove(build_fd, REMAINS_UNFINISHED);
    if (mkdirat(build_fd, REMAINS_UNFINISHED, 0700) < 0)
        return -errno;
    AUTO(closep) int directory = directory_open(build_fd, REMAINS_UNFINISHED);
    int r = MIN(directory, 0);
    for (size_t i = 0; r == 0 && i < links->count; i++) {
        snprintf(name, sizeof(name), "%zu", i);
        r = bpffs_pin(directory, name, links->fds[i]);
    }
    spell_label(contact, name);
    if (r == 0 && renameat(build_fd, REMAINS_UNFINISHED, build_fd, name) < 0)
        r = -errno;
    contact->pinned = r == 0;
    return r;
}

int contacts_pin(const struct contacts *contacts)
{
    int r = 0;

    for (struct contact *contact = contacts->first; r == 0 && contact; contact = contact->next)
        r = contact->pending ? 0 : pin(contact);
    return r;
}

static void withdraw(const struct contact *contact)
{
    struct supervisor *supervisor = contact->supervisor;
    char name[NAME_MAX];

    probes_forget_site(&supervisor->probes,
                       (struct site_key){ contact->image, contact->site.address });
    probes_forget_site(&supervisor->probes,
                       (struct site_key){ contact->image, contact->site.caller });
    spell_label(contact, name);
    if (anchor_is_down(supervisor))
        directory_remove(supervisor->anchor.build_fd, name);
}

static void free_contact(struct contact *contact)
{
    struct links *links = &contact->site.links;

    /* Detaching waits for every thread that spins in a probe, and a closed one may be waiting for
     * our successor. If the pin goes last, the kernel waits, and no thread of ours delays our end.
     * But a kernel too old to share links would have this very thread wait, in unlink(). */
    while (contact->pinned && anchor_is_down(contact->supervisor) && uprobes_share_links() &&
           links->count)
        close(links->fds[--links->count]);
    if (!contact->supervisor->anchor.stays)
        withdraw(contact);
    while (links->count)
        detacher_add(links->fds[--links->count]);
    free(contact);
}

void contacts_retire(struct contacts *contacts)
{
    while (contacts->first) {
        struct contact *contact = contacts->first;
        contacts->first = contact->next;
        if (contact->pending)
            contact->retired = true;
        else
            free_contact(contact);
    }
    contacts->count = 0;
}

static void run_contact(struct job *job)
{
    struct contact *contact = (struct contact *)job;

    detacher_wait_for_room();
    contact->error = site_attach(&contact->site);
}

static bool is_about_tls(enum contact_kind kind)
{
    return kind == CONTACT_TLS || kind == CONTACT_TLS_EARLY;
}

static void publish_tls(struct probes *probes, const struct contact *contact)
{
    const struct site *site = &contact->site;

    if (site->kind == CONTACT_TLS_EARLY && contact->error == -ENOENT && !contact->wanted)
        return;
    probes_command(probes, COMMAND_TLS, contact->pid, contact->image,
                   contact->error < 0 ? TLS_UNREADABLE : TLS_PROBED, !site->has_witness);
    if (contact->error == -ENOENT && site->why)
        log_warning("cannot follow the TLS library of process %d: %s", contact->pid, site->why);
    else if (contact->error < 0 && contact->error != -ENOENT && contact->error != -ESRCH)
        log_errno(contact->error, "cannot probe the TLS library of process %d", contact->pid);
}

static int publish(struct probes *probes, const struct contact *contact)
{
    const struct site *site = &contact->site;
    struct site_key gate = { contact->image, site->address };
    struct site_key caller = { contact->image, site->caller };

    if (site->kind != CONTACT_READ)
        return probes_add_site_flags(probes, caller,
                                     contact->error < 0 ? SITE_UNPROBED : SITE_CONFIRM);
    if (contact->error < 0)
        return probes_add_site_flags(probes, site->has_gate ? caller : gate, SITE_UNPROBED);
    int r = site->returns ? probes_add_site_flags(probes, caller, SITE_CONFIRM) : 0;
    return r < 0 ? r
                 : probes_add_site_flags(probes, gate,
                                         SITE_GATE | (site->returns ? SITE_RETURNS : 0));
}

static void announce(const struct contact *contact)
{
    if (contact->site.kind == CONTACT_WRITES)
        return;
    if (is_about_tls(contact->site.kind)) {
        publish_tls(&contact->supervisor->probes, contact);
        return;
    }
    int r = publish(&contact->supervisor->probes, contact);
    if (contact->error < 0)
        r = contact->error;
    if (r < 0 && r != -ESRCH && contact->site.kind == CONTACT_READ)
        log_errno(r, "cannot place a probe in process %d, whose calls will not be held",
                  contact->pid);
}

static void finish_contact(struct job *job)
{
    struct contact *contact = (struct contact *)job;

    contact->pending = false;
    contact->supervisor->pending_contacts--;
    if (contact->retired) {
        free_contact(contact);
        return;
    }
    int r = pin(contact);
    if (r < 0)
        log_errno(r, "cannot pin the probes of process %d, which will end with us", contact->pid);
    announce(contact);
}

/* Another thread, or this one after a foreign SIGCONT, may have asked first. */
static bool is_provided_for(struct probes *probes, const struct contacts *contacts,
                            const struct notice *notice, uint32_t flags)
{
    struct process process;

    /* Contacts about TLS have neither address. */
    for (struct contact *contact = contacts->first; contact; contact = contact->next) {
        if (contact->pending && contact->site.kind != CONTACT_WRITES &&
            contact->site.address == notice->address && contact->site.caller == notice->caller) {
            contact->stops |= notice->stopped;
            contact->closed |= notice->closed;
            contact->wanted |= notice->contact == CONTACT_TLS;
            return true;
        }
    }
    if (is_about_tls(notice->contact))
        return probes_get_process(probes, contacts->pid, &process) < 0 || process.tls >= TLS_PROBED;
    if ((flags & SITE_RETURNS) || notice->contact != CONTACT_READ)
        return probes_site_flags(probes, (struct site_key){ notice->image, notice->caller }) &
               (SITE_CONFIRM | SITE_UNPROBED);
    return flags & (SITE_GATE | SITE_UNPROBED);
}

static struct contact *add_contact(struct supervisor *supervisor, struct contacts *contacts,
                                   const struct notice *notice)
{
    struct contact *contact = contacts->count < MAX_CONTACTS ? malloc(sizeof(*contact)) : NULL;
    if (!contact)
        return NULL;

    *contact = (struct contact){
        .job = { .run = run_contact, .finish = finish_contact },
        .supervisor = supervisor,
        .next = contacts->first,
        .pid = contacts->pid,
        .image = notice->image,
        .site = { .probes = &supervisor->probes,
                  .kind = notice->contact,
                  .tid = (pid_t)notice->tid,
                  .address = notice->address,
                  .caller = notice->caller },
        .since_ns = monotonic_ns(),
        .stops = notice->stopped,
        .closed = notice->closed,
    };
    contacts->first = contact;
    contacts->count++;
    return contact;
}

static bool begin_contact(struct supervisor *supervisor, struct contacts *contacts,
                          const struct notice *notice, bool has_gate)
{
    struct contact *contact = add_contact(supervisor, contacts, notice);
    if (!contact)
        return false;

    contact->site.has_gate = has_gate;
    contact->pending = true;
    supervisor->pending_contacts++;
    worker_submit(supervisor->attacher, &contact->job);
    return true;
}

void contacts_note(struct supervisor *supervisor, struct contacts *contacts,
                   const struct notice *notice)
{
    uint32_t flags =
        probes_site_flags(&supervisor->probes, (struct site_key){ notice->image, notice->address });

    /* With no room, the thread goes on, and the probes count its read as escaped. */
    if (!is_provided_for(&supervisor->probes, contacts, notice, flags))
        begin_contact(supervisor, contacts, notice, flags & SITE_GATE);
}

int contacts_probe_writes(struct supervisor *supervisor, struct contacts *contacts)
{
    struct notice request = { .contact = CONTACT_WRITES,
                              .image = contacts->image,
                              .tid = contacts->pid };

    for (const struct contact *contact = contacts->first; contact; contact = contact->next)
        if (contact->site.kind == CONTACT_WRITES)
            return contact->pending ? -EAGAIN : contact->error;
    return begin_contact(supervisor, contacts, &request, false) ? -EAGAIN : -ENOSPC;
}

/* Not for ever: attaching can hang with a file system, and the read then counts as escaped. */
bool contacts_are_awaited(const struct contacts *contacts, uint64_t now_ns)
{
    for (const struct contact *contact = contacts->first; contact; contact = contact->next)
        if (contact->pending && contact->stops &&
            (contact->closed || now_ns - contact->since_ns < CONTACT_PATIENCE_NS))
            return true;
    return false;
}

static int take_links(int parent, const char *name, struct links *links)
{
    AUTO(closep) int directory = directory_open(parent, name);
    AUTO(buf_free) struct buf names = { 0 };

    int r = directory < 0 ? directory : directory_list(directory, &names);
    DIRECTORY_EACH(link, &names) {
        int fd = links->count < UPROBES_MAX ? bpffs_get(directory, link) : -E2BIG;
        if (fd < 0)
            return fd;
        links->fds[links->count++] = fd;
    }
    return r;
}

int contacts_restore(struct supervisor *supervisor, struct contacts *contacts, const char *name)
{
    struct contact_label label;

    if (!contact_label_parse(name, &label))
        return -EINVAL;
    struct notice notice = { .contact = label.kind,
                             .image = label.image,
                             .address = label.address,
                             .caller = label.caller };
    struct contact *contact = add_contact(supervisor, contacts, &notice);
    if (!contact)
        return -ENOMEM;
    contact->pinned = true;
    contact->since_ns = label.since_ns;
    contact->site.returns = label.traits & TRAIT_RETURNS;
    contact->site.has_witness = label.traits & TRAIT_WITNESS;
    int r = take_links(supervisor->anchor.build_fd, name, &contact->site.links);
    if (r == 0)
        announce(contact); /* its supervisor may not have got that far */
    return r;
}
