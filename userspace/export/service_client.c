#include "export/service_client.h"

#include <assert.h>
#include <errno.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/transfer.h"
#include "export/worker.h"

#define MAX_REQUESTS 256
#define MAX_REQUEST_BYTES MIB
#define MAX_RESPONSE_BYTES (64 * KIB)
#define IDLE_WAIT_MS 60000 /* libcurl shortens it to its next deadline */

struct request {
    struct request *next;
    uint64_t tag;
    uint64_t deadline_ns;
    struct buf url, body;
    struct transfer_body answer;
    CURL *curl;
    int error;
};

struct requests {
    struct request *first, *last;
};

struct service_client {
    int ready_fd; /* counts the outcomes */
    size_t untaken;
    bool has_curl, started;
    pthread_t thread;
    CURLM *multi;
    struct curl_slist *headers;

    pthread_mutex_t lock;
    struct requests posted, finished;
    bool stopping;

    struct request *running[MAX_REQUESTS]; /* the thread's own */
};

static void request_free(struct request *request)
{
    buf_free(&request->url);
    buf_free(&request->body);
    buf_free(&request->answer.bytes);
    free(request);
}
DEFINE_AUTO(struct request *, request_free)

static void push(struct service_client *client, struct requests *queue, struct request *request)
{
    request->next = NULL;
    pthread_mutex_lock(&client->lock);
    *(queue->first ? &queue->last->next : &queue->first) = request;
    queue->last = request;
    pthread_mutex_unlock(&client->lock);
}

static struct request *pop(struct service_client *client, struct requests *queue)
{
    pthread_mutex_lock(&client->lock);
    struct request *request = queue->first;
    if (request)
        queue->first = request->next;
    pthread_mutex_unlock(&client->lock);
    return request;
}

/* The thread */

static bool configure(const struct service_client *client, struct request *request)
{
    uint64_t now_ns = monotonic_ns();
    uint64_t left_ns = request->deadline_ns > now_ns ? request->deadline_ns - now_ns : 0;
    CURL *curl = request->curl;

    request->answer.limit = MAX_RESPONSE_BYTES;
    return transfer_prepare(curl, buf_string(&request->url)) &&
           transfer_collect(curl, &request->answer) &&
           !(curl_easy_setopt(curl, CURLOPT_PROXY, "") ||
             curl_easy_setopt(curl, CURLOPT_HTTPHEADER, client->headers) ||
             curl_easy_setopt(curl, CURLOPT_POSTFIELDS, buf_string(&request->body)) ||
             curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE, (long)request->body.len) ||
             /* To libcurl 0 is for ever. */
             curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long)MAX(left_ns / NS_PER_MS, 1)));
}

static void set_failure(struct request *request, int error, const char *cause)
{
    request->error = error;
    buf_clear(&request->answer.bytes);
    buf_add_string(&request->answer.bytes, cause);
}

/* The body of an error may repeat the question, so only its status is passed on. */
static void judge_outcome(struct request *request, const CURLMsg *done)
{
    CURLcode code = done->data.result;
    char cause[32];
    long status = 0;

    curl_easy_getinfo(done->easy_handle, CURLINFO_RESPONSE_CODE, &status);
    snprintf(cause, sizeof(cause), "it answered HTTP %ld", status);
    if (status > 200)
        set_failure(request, status == 413 ? -EMSGSIZE : status == 400 ? -EBADMSG : -EPROTO, cause);
    else if (code == CURLE_WRITE_ERROR)
        set_failure(request, -EBADMSG, "its answer is too large");
    else if (code == CURLE_OPERATION_TIMEDOUT)
        set_failure(request, -ETIMEDOUT, "it did not answer in time");
    else if (code != CURLE_OK)
        set_failure(request, -EIO, curl_easy_strerror(code));
}

static void finish(struct service_client *client, struct request **slot)
{
    struct request *request = MOVE(*slot);

    if (request->curl)
        curl_multi_remove_handle(client->multi, request->curl);
    curl_easy_cleanup(MOVE(request->curl));
    push(client, &client->finished, request);
    eventfd_write(client->ready_fd, 1);
}

/* With NULL, a free slot; there is one, since no more requests are accepted than there are slots.
 */
static struct request **slot_of(struct service_client *client, const CURL *curl)
{
    struct request **slot = client->running;

    while ((*slot ? (*slot)->curl : NULL) != curl)
        slot++;
    return slot;
}

static void begin(struct service_client *client, struct request *request)
{
    struct request **slot = slot_of(client, NULL);

    *slot = request;
    request->curl = curl_easy_init();
    if (request->curl && configure(client, request) &&
        curl_multi_add_handle(client->multi, request->curl) == CURLM_OK)
        return;
    set_failure(request, -ENOMEM, "the request could not be set up");
    finish(client, slot);
}

static bool is_stopping(struct service_client *client)
{
    pthread_mutex_lock(&client->lock);
    bool stopping = client->stopping;
    pthread_mutex_unlock(&client->lock);
    return stopping;
}

static void *serve(void *context)
{
    struct service_client *client = context;
    int count;

    while (!is_stopping(client)) {
        for (struct request *request; (request = pop(client, &client->posted));)
            begin(client, request);
        curl_multi_perform(client->multi, &count);
        for (CURLMsg *message; (message = curl_multi_info_read(client->multi, &count));) {
            struct request **slot = slot_of(client, message->easy_handle);
            assert(*slot);
            judge_outcome(*slot, message);
            finish(client, slot);
        }
        curl_multi_poll(client->multi, NULL, 0, IDLE_WAIT_MS, NULL);
    }
    for (size_t i = 0; i < MAX_REQUESTS; i++)
        if (client->running[i])
            finish(client, &client->running[i]);
    return NULL;
}

/* The owner */

struct service_client *service_client_new(void)
{
    AUTO(closep) int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK | EFD_SEMAPHORE);
    struct service_client *client = fd < 0 ? NULL : malloc(sizeof(*client));

    if (client)
        *client =
            (struct service_client){ .ready_fd = MOVE_FD(fd), .lock = PTHREAD_MUTEX_INITIALIZER };
    return client;
}

void service_client_free(struct service_client *client)
{
    if (!client)
        return;
    if (client->started) {
        pthread_mutex_lock(&client->lock);
        client->stopping = true;
        pthread_mutex_unlock(&client->lock);
        curl_multi_wakeup(client->multi);
        pthread_join(client->thread, NULL);
    }
    for (struct request *request; (request = pop(client, &client->posted));)
        request_free(request);
    for (struct request *request; (request = pop(client, &client->finished));)
        request_free(request);
    if (client->multi)
        curl_multi_cleanup(client->multi);
    curl_slist_free_all(client->headers);
    if (client->has_curl)
        curl_global_cleanup();
    close(client->ready_fd);
    free(client);
}

/* Each step is kept, so that a later request goes on from where a failure stopped this one. */
static int start(struct service_client *client)
{
    client->has_curl = client->has_curl || curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK;
    if (!client->has_curl)
        return -ENOMEM;
    if (!client->multi)
        client->multi = curl_multi_init();
    if (!client->headers)
        client->headers = curl_slist_append(NULL, "Content-Type: application/json");
    if (!client->multi || !client->headers ||
        (!client->headers->next && !curl_slist_append(client->headers, "Expect:")))
        return -ENOMEM;
    int r = worker_start(&client->thread, serve, client);
    client->started = r == 0;
    return r;
}

int service_client_post(struct service_client *client, uint64_t tag, const char *url,
                        unsigned timeout_ms, struct text body)
{
    if (body.len > MAX_REQUEST_BYTES)
        return -EMSGSIZE;
    if (client->untaken == MAX_REQUESTS)
        return -EBUSY;
    int r = client->started ? 0 : start(client);
    if (r < 0)
        return r;

    AUTO(request_freep) struct request *request = calloc(1, sizeof(*request));
    if (!request)
        return -ENOMEM;
    request->tag = tag;
    request->deadline_ns = monotonic_ns() + timeout_ms * NS_PER_MS;
    buf_add_string(&request->url, url);
    buf_add_text(&request->body, body);
    if (request->url.failed || request->body.failed)
        return -ENOMEM;
    client->untaken++;
    push(client, &client->posted, MOVE(request));
    curl_multi_wakeup(client->multi);
    return 0;
}

int service_client_fd(const struct service_client *client)
{
    return client->ready_fd;
}

bool service_client_take(struct service_client *client, uint64_t *tag, int *error,
                         struct buf *answer)
{
    eventfd_t one;

    if (eventfd_read(client->ready_fd, &one) < 0)
        return false;
    AUTO(request_freep) struct request *request = pop(client, &client->finished);
    client->untaken--;
    buf_clear(answer);
    buf_add_text(answer, buf_text(&request->answer.bytes));
    *tag = request->tag;
    *error = answer->failed ? -ENOMEM : request->error;
    return true;
}
