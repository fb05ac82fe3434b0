/*
 * An MCP server over HTTPS that forks for each connection and blocks in the TLS library.
 *
 * usage: SERVER --tls PEM EFFECTS_FILE
 */
#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "mcp.h"
#include "tls.h"

#define REQUEST_MAX (1 << 20)

static void send_text(const char *text)
{
    for (size_t left = strlen(text); left > 0;) {
        ssize_t sent = tls_write(text, left);
        if (sent <= 0)
            exit(EXIT_FAILURE);
        text += sent;
        left -= (size_t)sent;
    }
}

static void respond(const char *status, const char *body)
{
    char head[128];
    (void)snprintf(head, sizeof(head),
                   "HTTP/1.1 %s\r\nContent-Type: application/json\r\nContent-Length: %zu\r\n\r\n",
                   status, strlen(body));
    send_text(head);
    send_text(body);
}

static void serve_body(const char *body, int effects_fd)
{
    json_auto_t *request = json_loads(body, 0, NULL);
    json_auto_t *answer = mcp_answer(request, effects_fd);
    char *text = json_dumps(answer, JSON_COMPACT);
    if (text)
        respond("200 OK", text);
    else
        respond(request ? "202 Accepted" : "400 Bad Request", "");
    free(text);
}

/* Returns the next request's body, or NULL at the end. Knows neither chunks nor pipelining. */
static const char *receive_body(void)
{
    static const char length_header[] = "\r\ncontent-length:";
    static char request[REQUEST_MAX + 1];

    for (size_t len = 0;;) {
        ssize_t received = tls_read(request + len, REQUEST_MAX - len);
        if (received <= 0)
            return NULL;
        len += (size_t)received;
        request[len] = '\0';
        const char *body = strstr(request, "\r\n\r\n");
        if (!body)
            continue;
        body += strlen("\r\n\r\n");
        const char *length = strcasestr(request, length_header);
        if (!length || strlen(body) >= strtoul(length + strlen(length_header), NULL, 10))
            return body;
    }
}

static int listen_on_loopback(void)
{
    struct sockaddr_in address = { .sin_family = AF_INET, .sin_addr = { htonl(INADDR_LOOPBACK) } };
    socklen_t len = sizeof(address);
    int on = 1;
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    if (fd < 0 || setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) < 0 ||
        bind(fd, (struct sockaddr *)&address, len) < 0 || listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, (struct sockaddr *)&address, &len) < 0)
        err(EXIT_FAILURE, "listen");
    dprintf(STDOUT_FILENO, "listening on 127.0.0.1:%d\n", ntohs(address.sin_port));
    return fd;
}

int main(int argc, char **argv)
{
    if (argc != 4 || !tls_load(argv[2]))
        errx(EXIT_FAILURE, "usage: %s --tls PEM EFFECTS_FILE", argv[0]);
    int effects_fd = open(argv[3], O_WRONLY | O_CREAT | O_APPEND, 0644);
    if (effects_fd < 0)
        err(EXIT_FAILURE, "%s", argv[3]);
    (void)signal(SIGCHLD, SIG_IGN);

    for (int listener = listen_on_loopback();;) {
        int fd = accept(listener, NULL, NULL);
        if (fd < 0)
            err(EXIT_FAILURE, "accept");
        if (fork() == 0) {
            if (!tls_accept(fd))
                return EXIT_FAILURE;
            for (const char *body = receive_body(); body; body = receive_body())
                serve_body(body, effects_fd);
            return EXIT_SUCCESS;
        }
        close(fd);
    }
}
