#include "base/random.h"

#include <errno.h>
#include <sys/random.h>

int random_hex(char *out, size_t len)
{
    if (getrandom(out, len, 0) != (ssize_t)len)
        return -EIO;
    for (size_t i = 0; i < len; i++)
        out[i] = "0123456789abcdef"[out[i] & 0xf];
    out[len] = '\0';
    return 0;
}
