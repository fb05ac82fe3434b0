#include "detect/pii.h"

#include <arpa/inet.h>

#define MAX_LOCAL_PART 64
#define MAX_DOMAIN 253
#define MAX_USERINFO 128
#define PAN_LEN 10
#define IBAN_MARK_LEN 4
#define MAX_IBAN_LETTERS 24 /* and short groups, before its first long row of digits */

const char *const pii_kind_names[PII_KIND_COUNT] = {
    "email", "phone", "ssn", "card", "iban", "ip", "aadhaar", "pan", "upi",
};

size_t pii_add(struct mask_search *search, enum pii_kind kind, size_t start, size_t end)
{
    if (!(search->pii & PII_BIT(kind)))
        return 0;
    return mask_search_add(
        search, (struct mask_finding){
                    .kind = pii_kind_names[kind], .context = start, .start = start, .end = end });
}

static bool is_word_byte(uint8_t byte)
{
    return isalnum(byte) || byte == '_';
}

static struct text between(const struct mask_search *search, size_t start, size_t end)
{
    return (struct text){ search->text.ptr + start, end - start };
}

static bool is_url_userinfo(const struct mask_search *search, size_t start)
{
    size_t at = start;

    while (start - at < MAX_USERINFO && mask_byte(search, at - 1) > ' ' &&
           !mask_is_one_of(mask_byte(search, at - 1), "/\"',?@"))
        at--;
    return mask_has_at(search, at - 3, TEXT("://"));
}

/* File names such as icon@2x.png, and versions such as name@1.2.x, have the same shape. */
static bool is_mail_domain(struct text domain)
{
    static const char *const extensions[] = {
        "png", "jpg", "jpeg", "gif",  "svg", "webp", "js",      "mjs",   "cjs",
        "ts",  "css", "json", "html", "tgz", "txt",  "service", "patch", NULL,
    };
    const char *dot = memrchr(domain.ptr, '.', domain.len);

    if (!dot || memmem(domain.ptr, domain.len, "..", 2))
        return false;
    struct text top = text_skip(domain, dot + 1 - domain.ptr);
    for (size_t i = 0; i < top.len; i++)
        if (!isalpha((uint8_t)top.ptr[i]))
            return false;
    return top.len >= 2 && !mask_is_word(top, extensions);
}

static size_t detect_address(struct mask_search *search, UNUSED const struct mask_mark *mark,
                             size_t at)
{
    static const char *const upi_handles[] = {
        "upi",     "ybl",        "ibl",     "axl",      "apl",        "yapl",   "paytm",
        "ptyes",   "ptsbi",      "pthdfc",  "ptaxis",   "okaxis",     "oksbi",  "okicici",
        "sbi",     "okhdfcbank", "icici",   "hdfcbank", "axisbank",   "kotak",  "pnb",
        "airtel",  "freecharge", "yesbank", "idfcbank", "barodampay", "waaxis", "wasbi",
        "waicici", "wahdfcbank", "fbl",     "ikwik",    NULL,
    };
    size_t sign = at - 1, start = sign;

    if (!isalnum(mask_byte(search, at)))
        return 0;
    while (sign - start < MAX_LOCAL_PART && mask_run_end(search, start - 1, "._%+-", 1) == start)
        start--;
    while (start < sign && !is_word_byte(mask_byte(search, start)))
        start++;
    if (start == sign)
        return 0;
    size_t end = mask_run_end(search, at, ".-", MAX_DOMAIN);
    while (!isalnum(mask_byte(search, end - 1)))
        end--;
    struct text domain = between(search, at, end);
    if (mask_is_word(domain, upi_handles))
        return pii_add(search, PII_UPI, start, end);
    if (!is_mail_domain(domain) || text_is(between(search, start, sign), "git") ||
        is_url_userinfo(search, start))
        return 0;
    return pii_add(search, PII_EMAIL, start, end);
}

static size_t iban_len(const char *country)
{
    static const char lengths[] =
        "AD24AE23AL28AT20AZ28BA20BE16BG22BH22BI27BR29BY28CH21CR22CY28CZ24DE22DJ27DK18DO28EE20EG29"
        "ES24FI18FK18FO18FR27GB22GE22GI23GL18GR27GT28HN28HR21HU28IE22IL23IQ23IS26IT27JO30KW30KZ20"
        "LB28LC32LI21LT20LU20LV21LY25MC27MD24ME22MK19MN20MR27MT31MU30NI28NL18NO15OM23PK24PL28PS29"
        "PT25QA29RO24RS22RU33SA24SC31SD18SE24SI19SK24SM27SO23ST25SV28TL23TN24TR26UA29VA22VG24XK20"
        "YE30";

    for (const char *entry = lengths; *entry; entry += 4)
        if (entry[0] == country[0] && entry[1] == country[1])
            return (entry[2] - '0') * 10 + entry[3] - '0';
    return 0;
}

static unsigned add_mod_97(unsigned remainder, uint8_t byte)
{
    return (isdigit(byte) ? remainder * 10 + byte - '0' : remainder * 100 + byte - 'A' + 10) % 97;
}

static size_t detect_iban(struct mask_search *search, size_t start)
{
    size_t at = start + IBAN_MARK_LEN;
    unsigned remainder = 0;

    if (is_word_byte(mask_byte(search, start - 1)))
        return 0;
    size_t len = iban_len(search->text.ptr + start);
    for (size_t i = IBAN_MARK_LEN; i < len; i++, at++) {
        at += i % 4 == 0 && mask_byte(search, at) == ' ';
        if (!isdigit(mask_byte(search, at)) && !isupper(mask_byte(search, at)))
            return 0;
        remainder = add_mod_97(remainder, mask_byte(search, at));
    }
    for (size_t i = 0; i < IBAN_MARK_LEN; i++)
        remainder = add_mod_97(remainder, mask_byte(search, start + i));
    if (len == 0 || remainder != 1 || is_word_byte(mask_byte(search, at)))
        return 0;
    return pii_add(search, PII_IBAN, start, at);
}

void pii_detect_iban_before(struct mask_search *search, size_t digits)
{
    size_t *resume = &search->resume[MASK_FAMILY_IBAN];

    for (size_t at = digits; at >= *resume + 2 && digits - at <= MAX_IBAN_LETTERS; at--) {
        uint8_t before = mask_byte(search, at - 1);
        if (!isupper(before) && !isdigit(before) && before != ' ')
            return;
        if (isupper(before) && isupper(mask_byte(search, at - 2)) &&
            isdigit(mask_byte(search, at)) && isdigit(mask_byte(search, at + 1)))
            *resume = detect_iban(search, at - 2) ?: *resume;
    }
}

static size_t detect_pan(struct mask_search *search, UNUSED const struct mask_mark *mark, size_t at)
{
    size_t start = at - PAN_LEN;
    uint8_t before = mask_byte(search, start - 1), after = mask_byte(search, at);

    if (is_word_byte(before) || is_word_byte(after) || before == '+' || after == '+')
        return 0;
    return pii_add(search, PII_PAN, start, at);
}

/* Loopback, the unspecified address, netmasks and multicast are nobody's. */
static bool is_host_address(int family, struct text text)
{
    char copy[INET6_ADDRSTRLEN] = { 0 };
    uint8_t address[sizeof(struct in6_addr)];

    if (text.len >= sizeof(copy))
        return false;
    memcpy(copy, text.ptr, text.len);
    if (inet_pton(family, copy, address) != 1)
        return false;
    if (family == AF_INET6)
        return ((address[0] & 0xe0) == 0x20 || (address[0] >= 0xfc && address[0] < 0xff)) &&
               copy[text.len - 1] != ':';
    return address[0] != 0 && address[0] != 127 && address[0] < 224;
}

static size_t detect_ip(struct mask_search *search, const struct mask_mark *mark, size_t at)
{
    static const char *const numberings[] = { "version", "section", "#sec", "§", NULL };
    int family = strchr(mark->text, ':') ? AF_INET6 : AF_INET;
    const char *set = family == AF_INET6 ? "0123456789abcdefABCDEF:." : "0123456789.";
    size_t start = at, end = at;

    while (at - start < INET6_ADDRSTRLEN && mask_is_one_of(mask_byte(search, start - 1), set))
        start--;
    while (end - at < INET6_ADDRSTRLEN && mask_is_one_of(mask_byte(search, end), set))
        end++;
    end -= mask_byte(search, end - 1) == '.';
    if (family == AF_INET6 && is_word_byte(mask_byte(search, start - 1))) {
        while (start < at && mask_byte(search, start) != ':')
            start++;
    }
    start += start < at && mask_byte(search, start) == ':';
    if (is_word_byte(mask_byte(search, start - 1)) || is_word_byte(mask_byte(search, end)) ||
        !is_host_address(family, between(search, start, end)) ||
        mask_mentions(between(search, start - MIN(start, 12), start), numberings))
        return family == AF_INET ? end : 0;
    return pii_add(search, PII_IP, start, end);
}

#define MARK(regex, detect, family)                                                                \
    {                                                                                              \
        "pii", regex, detect, family, true, false, NULL                                            \
    }

const struct pii_mark pii_marks[] = {
    { PII_BIT(PII_EMAIL) | PII_BIT(PII_UPI), MARK("\\w@", detect_address, MASK_FAMILY_ADDRESS) },

    { PII_BIT(PII_PAN), MARK("[A-Z]{3}[ABCFGHJLPT][A-Z]\\d{4}[A-Z]", detect_pan, MASK_FAMILY_PAN) },
    { PII_BIT(PII_IP), MARK("\\d\\.\\d{1,3}\\.\\d{1,3}\\.\\d", detect_ip, MASK_FAMILY_IP) },
    { PII_BIT(PII_IP),
      MARK("[[:xdigit:]]{4}:[[:xdigit:]]{0,4}:[[:xdigit:]:]", detect_ip, MASK_FAMILY_IP) },
};
const size_t pii_mark_count = ARRAY_SIZE(pii_marks);
