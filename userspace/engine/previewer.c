#include "engine/previewer.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/packet.h"
#include "detect/secrets.h"
#include "engine/preview_job.h"
#include "engine/resolver.h"

#define MAX_JOBS 32
#define MAX_RUNNING 2
#define MAX_WAITERS 8
#define MAX_QUESTION_BYTES (PREVIEW_MAX_BYTES + MIB)
#define SWEEP_NS (10 * NS_PER_S)
#define SYSTEM_PATH "/usr/local/bin:/usr/bin:/bin"

/* A call that is being held. Its plan has no rules if there is none. */
struct waiter {
    struct previewer_head head;
    struct preview_plan plan;
    char own_job[PREVIEW_JOB_ID_LEN + 1]; /* that was started for it */
};

struct previewer {
    const struct previewer_setup *setup;
    int store;
    struct preview_job jobs[MAX_JOBS];
    struct waiter waiters[MAX_WAITERS];
};

static void answer(const struct previewer *previewer, struct waiter *waiter, int error,
                   struct text text)
{
    AUTO(buf_free) struct buf packet = { 0 };
    struct resolver_item item = { .tag = waiter->head.tag,
                                  .len = MIN(text.len, RESOLVER_PATH_BYTES),
                                  .error = (int16_t)error };

    buf_add(&packet, &item, sizeof(item));
    buf_add(&packet, text.ptr, item.len);
    packet_send(previewer->setup->answers_fd, buf_text(&packet), NULL, 0);
    preview_plan_free(&waiter->plan);
}

static void answer_busy(const struct previewer *previewer, struct waiter *waiter)
{
    AUTO(buf_free) struct buf text = { 0 };

    preview_add_refusal(&text, "preview.busy", "", "other previews for this server are running",
                        TEXT("Nothing was written. Repeat the calls that were pending until they "
                             "have their verdicts, and then this one."));
    answer(previewer, waiter, 0, buf_text(&text));
}

static void answer_pending(const struct previewer *previewer, struct waiter *waiter, const char *id)
{
    AUTO(buf_free) struct buf text = { 0 }, advice = { 0 };

    buf_printf(&advice,
               "Nothing is written yet. Preview %s goes on: repeat this call with identical "
               "arguments to get its verdict, and change nothing else meanwhile.",
               id);
    preview_add_refusal(&text, "preview.pending", id, "its checks are still running",
                        buf_text(&advice));
    answer(previewer, waiter, 0, buf_text(&text));
}

static struct preview_job *find_job(struct previewer *previewer, const struct digest *key)
{
    for (struct preview_job *job = previewer->jobs; job < previewer->jobs + MAX_JOBS; job++)
        if (strcmp(job->key.text, key->text) == 0)
            return job;
    return NULL;
}

/* An empty place, or else that of the oldest verdict. NULL if too many are running. */
static struct preview_job *make_room(struct previewer *previewer)
{
    struct preview_job *oldest = NULL;
    size_t running = 0;

    for (struct preview_job *job = previewer->jobs; job < previewer->jobs + MAX_JOBS; job++) {
        running += job->pid != 0;
        if (!job->pid && (!oldest || job->expires_ns < oldest->expires_ns))
            oldest = job;
    }
    if (!oldest || running >= MAX_RUNNING)
        return NULL;
    preview_job_free(oldest);
    return oldest;
}

/* Answers it if it can, or must. */
static void attend(struct previewer *previewer, struct waiter *waiter)
{
    struct preview_job *job = find_job(previewer, &waiter->plan.key);

    if (job && !job->pid) {
        bool is_own = strcmp(job->id, waiter->own_job) == 0;
        bool is_current = (is_own && !preview_job_allows(job)) ||
                          preview_job_is_current(job, &waiter->plan, !is_own);
        if (is_current)
            answer(previewer, waiter, 0, preview_job_answer(job));
        /* A pass is kept, since the call may yet wait for an approval. A failure may be chance. */
        if (!is_current || !preview_job_allows(job))
            preview_job_free(MOVE(job));
        if (is_current)
            return;
    }
    bool is_due = monotonic_ns() >= waiter->head.deadline_ns;
    if (!job) {
        job = make_room(previewer);
        if (!job && is_due)
            answer_busy(previewer, waiter);
        if (!job)
            return;
        int r = preview_job_start(job, &waiter->plan, previewer->store);
        if (r < 0) {
            answer(previewer, waiter, r, TEXT(""));
            return;
        }
        memcpy(waiter->own_job, job->id, sizeof(job->id));
    }
    if (is_due)
        answer_pending(previewer, waiter, job->id);
}

static void take_question(struct previewer *previewer, int root_fd, struct text request)
{
    AUTO(buf_free) struct buf refusal = { 0 };
    struct waiter waiter = { .plan.state = previewer->setup->state_path };

    if (request.len < sizeof(waiter.head))
        return;
    memcpy(&waiter.head, request.ptr, sizeof(waiter.head));
    if (!preview_plan_make(&waiter.plan, previewer->setup->policy, root_fd,
                           text_skip(request, sizeof(waiter.head)), &refusal)) {
        answer(previewer, &waiter, 0, buf_text(&refusal));
        return;
    }
    for (size_t i = 0; i < MAX_WAITERS; i++) {
        if (!previewer->waiters[i].plan.rules) {
            previewer->waiters[i] = waiter;
            return;
        }
    }
    answer_busy(previewer, &waiter);
}

/* Returns false once the requests have ended. */
static bool take_request(struct previewer *previewer)
{
    AUTO(buf_free) struct buf request = { 0 };
    int fds[PACKET_FDS];
    char byte;

    if (packet_receive(previewer->setup->requests_fd, &byte, 1, fds, 0) <= 0)
        return false;
    if (file_read_fd(fds[1], MAX_QUESTION_BYTES, &request) == 0)
        take_question(previewer, fds[0], buf_text(&request));
    closep(&fds[0]);
    closep(&fds[1]);
    return true;
}

/* Returns when there is next something to do. */
static uint64_t attend_all(struct previewer *previewer)
{
    uint64_t now_ns = monotonic_ns(), until_ns = now_ns + SWEEP_NS;

    for (struct preview_job *job = previewer->jobs; job < previewer->jobs + MAX_JOBS; job++)
        if (preview_job_exists(job) && now_ns > job->expires_ns)
            preview_job_free(job);
    for (struct waiter *waiter = previewer->waiters; waiter < previewer->waiters + MAX_WAITERS;
         waiter++) {
        if (waiter->plan.rules)
            attend(previewer, waiter);
        if (waiter->plan.rules)
            until_ns = MIN(until_ns, waiter->head.deadline_ns);
    }
    return until_ns;
}

static bool serve_once(struct previewer *previewer)
{
    struct pollfd sources[MAX_JOBS + 1];
    uint64_t until_ns = attend_all(previewer), now_ns = monotonic_ns();
    struct timespec timeout = timespec_of(until_ns > now_ns ? until_ns - now_ns : 0);

    for (size_t i = 0; i < MAX_JOBS; i++)
        sources[i] = (struct pollfd){ .fd = previewer->jobs[i].pid ? previewer->jobs[i].fd : -1,
                                      .events = POLLIN };
    sources[MAX_JOBS] = (struct pollfd){ .fd = previewer->setup->requests_fd, .events = POLLIN };
    ppoll(sources, ARRAY_SIZE(sources), &timeout, NULL);
    for (size_t i = 0; i < MAX_JOBS; i++)
        if (sources[i].revents)
            preview_job_read(&previewer->jobs[i]);
    return !sources[MAX_JOBS].revents || take_request(previewer);
}

/* Each user's proposals are apart, and behind a directory that only we can enter. */
static int open_store(const struct previewer_setup *setup)
{
    AUTO(buf_free) struct buf path = { 0 };
    const struct credentials *who = setup->credentials;

    if (!setup->state_path)
        return -1;
    buf_printf(&path, "%s/previews/%u", setup->state_path, who->uid);
    AUTO(closep) int store = path.failed ? -ENOMEM : file_open_directory(path.ptr, "proposals");
    if (store >= 0 && fchown(store, who->uid, who->gid) == 0)
        return MOVE_FD(store);
    log_warning("proposals cannot be kept in %s", buf_string(&path));
    return -1;
}

/* The programs that we start must not inherit the supervisor's secrets or its way with signals. Its
 * working directory stays, since the paths of the policy and the state may start there. */
static int leave_supervisor(void)
{
    sigset_t none;

    sigemptyset(&none);
    setsid();
    signal(SIGPIPE, SIG_DFL);
    signal(SIGXFSZ, SIG_DFL);
    sigprocmask(SIG_SETMASK, &none, NULL);
    return clearenv() != 0 || setenv("PATH", SYSTEM_PATH, true) < 0 ? -errno : 0;
}

int previewer_run(const struct previewer_setup *setup)
{
    static struct previewer previewer;

    prctl(PR_SET_NAME, "callgate-writes");
    previewer.setup = setup;
    previewer.store = open_store(setup);
    if (leave_supervisor() < 0 || confine_previewer(setup->credentials) < 0)
        return EXIT_FAILURE;
    secrets_prepare(); /* once, not in each job */
    while (serve_once(&previewer))
        continue;
    return EXIT_SUCCESS;
}
