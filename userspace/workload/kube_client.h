/* GET requests to the Kubernetes API server, one at a time. */
#pragma once

#include "base/buf.h"

#define KUBE_ERROR_SIZE 320

/* Whoever holds the other end of `lifeline_fd` sends a packet with two open files, the token and
 * the CA's certificates, at first and whenever they change. */
struct kube_client;
struct kube_client *kube_client_new(const char *base_url, int lifeline_fd);
void kube_client_free(struct kube_client *client);
DEFINE_AUTO(struct kube_client *, kube_client_free)

struct kube_request {
    const char *target; /* the path and query */
    long timeout_s;
    /* Gets no bytes when a response with status 200 begins, and then its body. A negative errno
     * ends the request with that result. */
    int (*take)(void *context, struct text bytes);
    void *context;
};

/* Returns 0, -ESTALE for 410 Gone, -ESHUTDOWN if the lifeline has ended, what `take` returned, or
 * -EIO with the cause in `error`. */
int kube_client_get(struct kube_client *client, const struct kube_request *request,
                    char error[KUBE_ERROR_SIZE]);

/* Returns early for new credentials, and with -ESHUTDOWN if the lifeline ends. */
int kube_client_pause(struct kube_client *client, int ms);

/* Adds `text` as a value in a query. */
void kube_add_escaped(struct buf *out, const char *text);
