/* Personal data that is groups of digits. */
#include "detect/mask_bits.h"
#include "detect/pii.h"

#define MAX_DIGITS 19
#define MAX_GROUPS 7
#define MIN_DIGITS 8
#define OVERLAP 24 /* between chunks: the most that MIN_DIGITS can span */
#define MAX_LABEL_DISTANCE 20

/* The first groups of a row of them. */
struct number {
    size_t start;
    size_t end;
    char digits[MAX_DIGITS];
    size_t len;
    char shape[MAX_DIGITS + 2 * MAX_GROUPS + 1]; /* as written, with `d` for each digit */
};

static bool is_separator(uint8_t byte)
{
    return byte == ' ' || byte == '-' || byte == '.' || byte == '(' || byte == ')';
}

/* Where the next group starts, or 0. */
static size_t next_group(const struct mask_search *search, size_t at)
{
    for (int i = 0; i < 2 && is_separator(mask_byte(search, at)); i++)
        at++;
    return isdigit(mask_byte(search, at)) ? at : 0;
}

/* A fraction, a version or a UUID has digits on the far side of its dot or dash. */
static bool is_boundary(const struct mask_search *search, size_t at, int direction)
{
    uint8_t byte = mask_byte(search, at), beyond = mask_byte(search, at + direction);

    if (byte == '.')
        return !isdigit(beyond);
    if (byte == '-')
        return !isxdigit(beyond) || !isxdigit(mask_byte(search, at + 2 * direction));
    return !isalnum(byte) && byte != '_';
}

static bool has_shape(const struct number *number, const char *shape)
{
    char separator = number->shape[strcspn(shape, "_")];

    if (separator != ' ' && separator != '-')
        return false;
    for (const char *written = number->shape; *shape || *written; shape++, written++)
        if (*written != (*shape == '_' ? separator : *shape))
            return false;
    return true;
}

static bool is_unbroken(const struct number *number)
{
    return number->end - number->start == number->len;
}

static unsigned value_of(const struct number *number, size_t from, size_t count)
{
    unsigned value = 0;

    for (size_t i = from; i < from + count; i++)
        value = value * 10 + number->digits[i] - '0';
    return value;
}

static bool follows_label(const struct mask_search *search, const struct number *number,
                          const char *const *labels)
{
    size_t at = number->start;

    while (at > 0 && number->start - at < MAX_LABEL_DISTANCE &&
           !isdigit(mask_byte(search, at - 1)) &&
           !mask_is_one_of(mask_byte(search, at - 1), ",\xff"))
        at--;
    return mask_mentions((struct text){ search->text.ptr + at, number->start - at }, labels);
}

static bool passes_luhn(const struct number *number)
{
    unsigned sum = 0;

    for (size_t i = 0; i < number->len; i++) {
        unsigned digit = (unsigned)(number->digits[number->len - 1 - i] - '0') << (i % 2);
        sum += digit > 9 ? digit - 9 : digit;
    }
    return sum % 10 == 0;
}

static bool is_card(const struct mask_search *search, const struct number *number)
{
    static const char *const labels[] = { "card", "visa", "unionpay", NULL };
    static const struct {
        unsigned first, last, len;
    } issuers[] = {
        { 4000, 4999, 16 }, { 4000, 4999, 19 },                     /* Visa */
        { 5100, 5599, 16 }, { 2221, 2720, 16 },                     /* Mastercard */
        { 3400, 3499, 15 }, { 3700, 3799, 15 },                     /* American Express */
        { 3000, 3059, 14 }, { 3600, 3699, 14 }, { 3800, 3899, 14 }, /* Diners Club */
        { 3528, 3589, 16 }, { 2200, 2204, 16 },                     /* JCB, Mir */
        { 6200, 6299, 16 }, { 6200, 6299, 19 },                     /* UnionPay */
        { 6000, 6099, 16 }, { 6440, 6599, 16 }, { 5085, 5089, 16 }, /* Discover, RuPay */
    };

    if (number->len < 14 ||
        !(is_unbroken(number) || has_shape(number, "dddd_dddd_dddd_dddd") ||
          has_shape(number, "dddd_dddd_dddd_dddd_ddd") || has_shape(number, "dddd_dddddd_ddddd") ||
          has_shape(number, "dddd_dddddd_dddd")))
        return false;
    /* Most numbers of this length are 64-bit integers. */
    if (number->len == MAX_DIGITS && is_unbroken(number) && !follows_label(search, number, labels))
        return false;
    unsigned prefix = value_of(number, 0, 4);
    for (size_t i = 0; i < ARRAY_SIZE(issuers); i++)
        if (prefix >= issuers[i].first && prefix <= issuers[i].last &&
            number->len == issuers[i].len)
            return passes_luhn(number);
    return false;
}

static bool is_ssn(const struct mask_search *search, const struct number *number)
{
    static const char *const labels[] = { "ssn", "social", NULL };

    if (number->len != 9)
        return false;
    unsigned area = value_of(number, 0, 3);
    if (area == 0 || area == 666 || area >= 900 || !value_of(number, 3, 2) ||
        !value_of(number, 5, 4))
        return false;
    return !strcmp(number->shape, "ddd-dd-dddd") ||
           ((is_unbroken(number) || has_shape(number, "ddd_dd_dddd")) &&
            follows_label(search, number, labels));
}

/* In the dihedral group of order 10, where 0 to 4 are rotations and 5 to 9 reflections. */
static unsigned compose(unsigned a, unsigned b)
{
    return (a < 5 ? a + b : a + 10 - b) % 5 + ((a < 5) == (b < 5) ? 0 : 5);
}

static bool passes_verhoeff(const struct number *number)
{
    static const uint8_t permutation[] = { 1, 5, 7, 6, 2, 8, 3, 0, 9, 4 };
    unsigned check = 0;

    for (size_t i = 0; i < number->len; i++) {
        unsigned digit = number->digits[number->len - 1 - i] - '0';
        for (size_t turns = 0; turns < i % 8; turns++)
            digit = permutation[digit];
        check = compose(check, digit);
    }
    return check == 0;
}

/* One number in ten passes the check, so those in a row of others are taken for a table. */
static bool is_aadhaar(const struct mask_search *search, const struct number *number)
{
    if ((mask_byte(search, number->start - 1) == ' ' &&
         isxdigit(mask_byte(search, number->start - 2)) &&
         isxdigit(mask_byte(search, number->start - 3)) &&
         isxdigit(mask_byte(search, number->start - 4))) ||
        next_group(search, number->end))
        return false;
    return number->len == 12 && number->digits[0] >= '2' &&
           (is_unbroken(number) || has_shape(number, "dddd_dddd_dddd")) && passes_verhoeff(number);
}

static bool is_phone(const struct mask_search *search, const struct number *number)
{
    static const char *const labels[] = { "phone", "mobile", "tel:", "fax", NULL };
    static const char *const north_american[] = {
        "ddd-ddd-dddd",   "ddd.ddd.dddd", "ddd) ddd-dddd", "ddd)ddd-dddd", "ddd) ddd dddd",
        "d-ddd-ddd-dddd", NULL,
    };

    if (number->len < 9 || number->len > 15)
        return false;
    const char *dot = strchr(number->shape, '.');
    if (!strncmp(number->shape, "dddd-dd-dd", 10) || (dot && !strchr(dot + 1, '.')))
        return false;
    if (mask_byte(search, number->start - 1) == '+' &&
        !isalnum(mask_byte(search, number->start - 2))) {
        if (number->digits[0] == '1')
            return number->len == 11 && number->digits[1] >= '2' &&
                   strstr(number->shape + strlen(number->shape) - 4, "dddd");
        return number->digits[0] != '0' && !dot &&
               (is_unbroken(number) ? number->len >= 11 && number->len <= 13
                                    : strspn(number->shape, "d") <= 3);
    }
    if (number->len < 10)
        return false;
    if (!is_unbroken(number) && mask_is_word(text_of(number->shape), north_american))
        return number->digits[number->len - 10] >= '2';
    return follows_label(search, number, labels);
}

static enum pii_kind classify(const struct mask_search *search, const struct number *number)
{
    if (search->pii & PII_BIT(PII_CARD) && is_card(search, number))
        return PII_CARD;
    if (search->pii & PII_BIT(PII_SSN) && is_ssn(search, number))
        return PII_SSN;
    if (search->pii & PII_BIT(PII_PHONE) && is_phone(search, number))
        return PII_PHONE;
    if (search->pii & PII_BIT(PII_AADHAAR) && is_aadhaar(search, number))
        return PII_AADHAAR;
    return PII_KIND_COUNT;
}

/* Takes in the separators and digits up to the end of the group at `at`. */
static bool add_group(const struct mask_search *search, struct number *number, size_t at)
{
    for (; number->end < at; number->end++)
        number->shape[number->end - number->start] = search->text.ptr[number->end];
    for (; isdigit(mask_byte(search, number->end)); number->end++) {
        if (number->len == MAX_DIGITS)
            return false;
        number->digits[number->len++] = search->text.ptr[number->end];
        number->shape[number->end - number->start] = 'd';
    }
    return true;
}

/* The longest reading wins. Returns its end, or 0. */
static size_t detect_at(struct mask_search *search, size_t start)
{
    struct number number = { .start = start, .end = start };
    enum pii_kind found = PII_KIND_COUNT;
    size_t at = start, end = 0;

    for (int groups = 0; groups < MAX_GROUPS && add_group(search, &number, at); groups++) {
        enum pii_kind kind = number.len >= MIN_DIGITS && is_boundary(search, number.end, 1)
                                 ? classify(search, &number)
                                 : PII_KIND_COUNT;
        if (kind != PII_KIND_COUNT) {
            found = kind;
            end = number.end;
        }
        at = next_group(search, number.end);
        if (at == 0)
            break;
    }
    if (found == PII_KIND_COUNT)
        return 0;
    uint8_t before = mask_byte(search, start - 1);
    bool has_lead = before == '+' || (before == '(' && strchr(number.shape, ')'));
    return pii_add(search, found, start - (found == PII_PHONE && has_lead), end);
}

/* Tries each group of the row that starts at `at`. Returns the row's end. */
static size_t detect_in_row(struct mask_search *search, size_t at)
{
    size_t end;

    pii_detect_iban_before(search, at);
    do {
        end = is_boundary(search, at - 1, -1) ? detect_at(search, at) : 0;
        end = MAX(at, end);
        while (isdigit(mask_byte(search, end)))
            end++;
        at = next_group(search, end);
    } while (at > 0);
    return end;
}

static mask_lanes pick_digits(mask_lanes bytes)
{
    return (mask_lanes)(bytes - '0' <= 9);
}

static mask_lanes pick_separators(mask_lanes bytes)
{
    return (mask_lanes)((bytes == ' ') | (bytes - '-' <= 1) | (bytes - '(' <= 1));
}

/* The digits that start a row of MIN_DIGITS. */
static uint64_t find_row_starts(const char *chunk)
{
    uint64_t digits = mask_bits(chunk, pick_digits), starts = digits;

    if (!(digits & digits >> 1))
        return 0;
    uint64_t separators = mask_bits(chunk, pick_separators);
    for (int i = 1; i < MIN_DIGITS; i++) {
        starts |= separators & starts >> 1;
        starts |= separators & starts >> 1;
        starts = digits & starts >> 1;
    }
    return starts;
}

/* As a Vectorscan expression this would be an automaton, which costs as much as all the marks. */
void pii_detect_numbers(struct mask_search *search)
{
    for (size_t at = 0; at < search->text.len;) {
        const char *chunk = search->text.ptr + at;
        char padded[MASK_CHUNK];
        if (search->text.len - at < MASK_CHUNK)
            chunk = memcpy(memset(padded, 0, sizeof(padded)), chunk, search->text.len - at);
        uint64_t starts = find_row_starts(chunk);
        at = starts ? detect_in_row(search, at + __builtin_ctzll(starts))
                    : at + MASK_CHUNK - OVERLAP;
    }
}
