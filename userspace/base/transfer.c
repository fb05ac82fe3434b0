#include "base/transfer.h"

#include "base/version.h"

bool transfer_prepare(CURL *curl, const char *url)
{
    return !(curl_easy_setopt(curl, CURLOPT_URL, url) ||
             curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https") ||
             curl_easy_setopt(curl, CURLOPT_USERAGENT, "callgate/" CALLGATE_VERSION) ||
             curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L) ||
             /* Otherwise a timeout waits for a name lookup that hangs. */
             curl_easy_setopt(curl, CURLOPT_QUICK_EXIT, 1L));
}

static size_t keep(char *bytes, UNUSED size_t one, size_t len, void *context)
{
    struct transfer_body *body = context;

    if (len > body->limit - body->bytes.len)
        return 0;
    buf_add(&body->bytes, bytes, len);
    return body->bytes.failed ? 0 : len;
}

bool transfer_collect(CURL *curl, struct transfer_body *body)
{
    return !(curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, keep) ||
             curl_easy_setopt(curl, CURLOPT_WRITEDATA, body));
}

bool transfer_set_pem(CURL *curl, CURLoption option, struct text pem)
{
    struct curl_blob blob = { (void *)pem.ptr, pem.len, CURL_BLOB_NOCOPY };

    return pem.len == 0 || curl_easy_setopt(curl, option, &blob) == CURLE_OK;
}

bool transfer_add_header(struct curl_slist **headers, const char *line)
{
    struct curl_slist *longer = curl_slist_append(*headers, line);

    if (longer)
        *headers = longer;
    return longer;
}
