#include "sandbox/previewer.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/file.h"

struct letter_head {
    uint64_t order;
    uint64_t len;
};

static int send_letter(int fd, enum previewer_order order, struct text content)
{
    const struct letter_head head = { order, content.len };

    return file_write_all(fd, (struct text){ (const char *)&head, sizeof(head) })
               ?: file_write_all(fd, content);
}

static bool receive_all(int fd, void *bytes, size_t len)
{
    for (size_t done = 0; done < len;) {
        ssize_t count = TEMP_FAILURE_RETRY(read(fd, (char *)bytes + done, len - done));
        if (count <= 0)
            return false;
        done += count;
    }
    return true;
}

/* Returns its order, or a negative errno. */
static int receive_letter(int fd, struct buf *content)
{
    struct letter_head head;

    if (!receive_all(fd, &head, sizeof(head)))
        return -EPIPE;
    char *room = head.len <= PREVIEW_MAX_BYTES ? buf_extend(content, head.len) : NULL;
    if (!room && head.len)
        return -EMSGSIZE;
    return receive_all(fd, room, head.len) ? (int)head.order : -EPIPE;
}

static int serve_one(int fd, struct preview_request request)
{
    AUTO(preview_outcome_free) struct preview_outcome outcome = { 0 };
    AUTO(buf_free) struct buf subject = { 0 }, answer = { 0 };

    int order = receive_letter(fd, &subject);
    if (order < 0)
        return order;
    request.proposal = buf_text(&subject);
    if (order == PREVIEWER_PROPOSE)
        preview_propose(&request, &outcome);
    else
        preview_apply(&(struct preview_landing){ .store = request.store,
                                                 .id = buf_string(&subject),
                                                 .repository = request.repository,
                                                 .dry_run = order == PREVIEWER_REHEARSE },
                      &outcome);
    preview_add_json(&answer, &outcome);
    return answer.failed ? -ENOMEM : send_letter(fd, order, buf_text(&answer));
}

static _Noreturn void serve(int fd, const struct preview_request *terms)
{
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);

    /* The client waits for every copy of our stdout to close. */
    if (null < 0 || dup2(null, STDIN_FILENO) < 0 || dup2(null, STDOUT_FILENO) < 0 ||
        prctl(PR_SET_PDEATHSIG, SIGTERM) < 0)
        _exit(EXIT_FAILURE);
    signal(SIGCHLD, SIG_DFL);
    signal(SIGTERM, SIG_DFL);
    while (serve_one(fd, *terms) == 0)
        continue;
    _exit(EXIT_SUCCESS);
}

int previewer_start(struct previewer *previewer, const struct preview_request *terms)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    AUTO(closep) int ours = ends[0], theirs = ends[1];
    pid_t pid = fork();
    if (pid < 0)
        return -errno;
    if (pid == 0) {
        closep(&ours);
        serve(theirs, terms);
    }
    *previewer = (struct previewer){ pid, MOVE_FD(ours), PTHREAD_MUTEX_INITIALIZER };
    return 0;
}

void previewer_interrupt(const struct previewer *previewer)
{
    if (previewer->pid)
        kill(previewer->pid, SIGTERM);
}

void previewer_stop(struct previewer *previewer)
{
    if (!previewer->pid)
        return;
    closep(&previewer->fd);
    TEMP_FAILURE_RETRY(waitpid(previewer->pid, NULL, 0));
    previewer->pid = 0;
}

int previewer_ask(struct previewer *previewer, enum previewer_order order, struct text subject,
                  struct buf *outcome)
{
    if (subject.len > PREVIEW_MAX_BYTES)
        return -EMSGSIZE;
    pthread_mutex_lock(&previewer->turn);
    int r = send_letter(previewer->fd, order, subject) ?: receive_letter(previewer->fd, outcome);
    /* Half a letter would pass for the start of the next. */
    if (r < 0)
        shutdown(previewer->fd, SHUT_RDWR);
    pthread_mutex_unlock(&previewer->turn);
    return MIN(r, 0);
}
