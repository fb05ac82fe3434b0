/* Requests to the container engine, on its Unix socket. For any thread. */
#pragma once

#include "sandbox/trouble.h"
#include "json/json.h"

enum {
    API_NOT_FOUND = 404,
    API_CONFLICT = 409,
};

/* Start with zeroes. It can be used for one request after another. */
struct api_reply {
    long status;
    struct buf body;
    struct json_doc doc;
    const struct json_node *json; /* NULL unless the body is JSON */
};

void api_reply_free(struct api_reply *reply);

struct api_request {
    const char *socket;
    const char *method;
    struct text body;    /* JSON, or empty */
    const char *purpose; /* completes "the engine could not ..." */
};

/* Any status but 2xx is trouble, and is left in `reply` for callers that expect some. */
PRINTF(4)
int api_send(const struct api_request *request, struct api_reply *reply, struct trouble *trouble,
             const char *path_format, ...);

/* Sends a POST that takes its connection over. Returns that, with the response's head read. */
int api_attach(const struct api_request *request, const char *path, struct trouble *trouble);
