#include "mcp/digest.h"

#include <errno.h>
#include <openssl/sha.h>

int digest_of(struct text bytes, struct digest *ret)
{
    static const char hex[] = "0123456789abcdef";
    unsigned char hash[SHA256_DIGEST_LENGTH];

    if (!SHA256((const unsigned char *)(bytes.len ? bytes.ptr : ""), bytes.len, hash))
        return -ENOMEM;
    char *out = stpcpy(ret->text, "sha256:");
    for (size_t i = 0; i < sizeof(hash); i++) {
        *out++ = hex[hash[i] >> 4];
        *out++ = hex[hash[i] & 0xf];
    }
    *out = '\0';
    return 0;
}
