/* Origins and hosts, as a request names them and as a policy lists them. Private to this folder. */
#pragma once

#include "detect/url.h"
#include "policy/values.h"

struct site {
    char scheme[URL_MAX_SCHEME]; /* empty for a host alone */
    char host[URL_MAX_HOST];     /* in lower case, with no final dot; IPv6 in brackets */
    int port;                    /* or one of these */
};

#define SITE_NO_PORT (-1)
#define SITE_ANY_PORT (-2)

/* Both are false for anything but the plain form, in which no parser could see another host. */
bool site_parse_origin(struct text text, struct site *ret);
bool site_parse_host(struct text text, struct site *ret);

bool site_is_loopback(const struct site *site);

struct site_list {
    unsigned line; /* 0 if the policy has no such key */
    struct site *patterns;
    size_t count;
    bool has_null; /* the origin of sandboxed frames and files */
};

int site_list_read_origins(const struct field *field, struct site_list *ret);
int site_list_read_hosts(const struct field *field, struct site_list *ret);

/* `usual_port` is the one that a site without a port is on. */
bool site_list_has(const struct site_list *list, const struct site *site, int usual_port);
