#include "policy/judge_state.h"

void judge_identify(UNUSED struct judge *judge, UNUSED const struct policy_server *server,
                    const struct http_request *request, UNUSED struct moment now,
                    struct remote *ret)
{
    const struct peer *peer = request->peer;

    *ret = (struct remote){ 0 };
    memcpy(ret->key, peer->address, sizeof(ret->key));
    if (peer->family == PEER_IP)
        peer_format_address(peer->address, ret->name);
    else if (peer->family == PEER_UNIX)
        snprintf(ret->name, sizeof(ret->name), "uid:%u", peer->uid);
}

bool http_request_has_credentials(UNUSED const struct policy_server *server,
                                  const struct http_request *request)
{
    return http_find(request->head, "authorization", NULL) != NULL;
}

void judge_note_http_answer(UNUSED struct judge *judge, UNUSED const struct policy_server *server,
                            UNUSED struct session *session,
                            UNUSED const struct http_request *request, UNUSED unsigned status)
{
}
