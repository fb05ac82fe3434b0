/* The finding for a server that anyone on the internet can use. */
#include "detect/url_host.h"
#include "policy/judge_state.h"
#include "policy/ledger.h"
#include "policy/registry.h"

static bool is_public(const uint8_t address[16])
{
    char plain[PEER_ADDRESS_SIZE], spelling[PEER_ADDRESS_SIZE + sizeof("[]")];
    struct url_host host;

    if (peer_is_loopback(address))
        return false;
    peer_format_address(address, plain);
    snprintf(spelling, sizeof(spelling), strchr(plain, ':') ? "[%s]" : "%s", plain);
    return !url_host_parse(text_of(spelling), &host) && host.reach == URL_PUBLIC;
}

void judge_note_http_answer(struct judge *judge, const struct policy_server *server,
                            struct session *session, const struct http_request *request,
                            unsigned status)
{
    const struct peer *peer = request->peer;
    char reason[128];

    if (status / 100 != 2 || peer->family != PEER_IP || !judge->host.report)
        return;
    bool on_public = is_public(peer->local_address);
    if (!(on_public || is_public(peer->address)) || http_request_has_credentials(server, request))
        return;
    uint64_t identity = key_with_text(peer->local_port, text_of(server->name));
    if (!registry_is_news(judge->registry,
                          key_with_text(identity, text_of(session->party.workload))))
        return;
    snprintf(reason, sizeof(reason),
             "port %u answered a request with no credentials %s a public address", peer->local_port,
             on_public ? "on" : "from");
    judge->host.report(judge->host.context, session,
                       &(struct policy_event){ .event = "finding",
                                               .kind = "http.unauthenticated",
                                               .reason = reason,
                                               .server = server->name });
}
