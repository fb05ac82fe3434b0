/* Exact arithmetic on numbers as they are spelt. Nothing is rounded, and no exponent is expanded.
 */
#include "json/internal.h"

/* Far beyond any count of digits, so a saturated exponent still decides every comparison. */
#define HUGE_EXPONENT INT64_C(100000000000000000)
#define LIMB_DIGITS 18
#define LIMB_BASE UINT64_C(1000000000000000000)
#define MAX_LIMBS (JSON_MAX_DIVISOR_DIGITS / LIMB_DIGITS + 1)
#define MAX_SPELT_ZEROS 20

/* sign * digits * 10^(exponent + shift), where the digits neither begin nor end with a zero. */
struct decimal {
    int sign; /* 0 for zero, which has no digits */
    const char *digits;
    size_t count;
    size_t point; /* the decimal point precedes this digit, if there is such a digit */
    int exponent_sign;
    struct text exponent;
    int64_t shift;
};

static const struct decimal no_exponent;

static void parse_exponent(struct decimal *d, const char *at, const char *end)
{
    d->exponent_sign = *at == '-' ? -1 : 1;
    while (at < end && (*at < '1' || *at > '9'))
        at++;
    d->exponent = (struct text){ at, (size_t)(end - at) };
}

static struct decimal parse(const struct json_node *number)
{
    const char *first = number->start, *end = first + number->len, *point = NULL;
    struct decimal d = { .sign = *first == '-' ? -1 : 1, .point = SIZE_MAX };

    first += d.sign < 0;
    const char *last = first;
    for (; last < end && (*last | 0x20) != 'e'; last++)
        if (*last == '.')
            point = last;
    if (last < end)
        parse_exponent(&d, last + 1, end);
    point = point ? point : last;

    while (first < last && (*first == '0' || *first == '.'))
        first++;
    if (first == last)
        return (struct decimal){ 0 };
    while (last[-1] == '0' || last[-1] == '.')
        last--;
    d.digits = first;
    d.count = (size_t)(last - first);
    d.shift = point - last + (point < last);
    if (first < point && point < last) {
        d.point = (size_t)(point - first);
        d.count--;
    }
    return d;
}

/* Zero beyond the last digit. */
static unsigned digit_at(const struct decimal *d, size_t index)
{
    return index < d->count ? (unsigned)(d->digits[index + (index >= d->point)] - '0') : 0;
}

static int exponent_digit(const struct decimal *d, size_t place)
{
    if (place > d->exponent.len)
        return 0;
    return d->exponent_sign * (d->exponent.ptr[d->exponent.len - place] - '0');
}

/* How many places the last digit of `a` stands to the left of that of `b`. The exponents are
 * subtracted digit by digit, so two enormous ones that are close give an exact answer. */
static int64_t scale_difference(const struct decimal *a, const struct decimal *b)
{
    int64_t difference = 0;

    for (size_t place = MAX(a->exponent.len, b->exponent.len);
         place > 0 && llabs(difference) < HUGE_EXPONENT; place--)
        difference = difference * 10 + exponent_digit(a, place) - exponent_digit(b, place);
    return difference + a->shift - b->shift;
}

static int64_t scale_of(const struct decimal *d)
{
    return scale_difference(d, &no_exponent);
}

/* Digits alone, as most numbers are. JSON allows them no leading zero. */
static bool is_natural(const struct json_node *number)
{
    for (size_t i = 0; i < number->len; i++)
        if (!is_digit(number->start[i]))
            return false;
    return true;
}

bool json_is_integral(const struct json_node *number)
{
    if (is_natural(number))
        return true;
    struct decimal d = parse(number);
    return scale_of(&d) >= 0;
}

static int compare_magnitudes(const struct decimal *a, const struct decimal *b)
{
    int64_t order = scale_difference(a, b) + (int64_t)a->count - (int64_t)b->count;

    for (size_t i = 0; order == 0 && i < MAX(a->count, b->count); i++)
        order = (int64_t)digit_at(a, i) - (int64_t)digit_at(b, i);
    return (order > 0) - (order < 0);
}

int json_compare_numbers(const struct json_node *a, const struct json_node *b)
{
    struct decimal left = parse(a), right = parse(b);

    if (left.sign != right.sign)
        return left.sign < right.sign ? -1 : 1;
    return left.sign * compare_magnitudes(&left, &right);
}

bool json_read_count(const struct json_node *node, uint64_t *ret)
{
    if (!json_is(node, JSON_KIND_NUMBER))
        return false;
    struct decimal d = parse(node);
    int64_t scale = scale_of(&d);
    if (d.sign < 0 || scale < 0)
        return false;

    uint64_t value = 0;
    for (size_t i = 0; i < d.count + (size_t)scale && value < UINT64_MAX; i++)
        if (__builtin_mul_overflow(value, 10, &value) ||
            __builtin_add_overflow(value, digit_at(&d, i), &value))
            value = UINT64_MAX;
    *ret = value;
    return true;
}

bool json_is_divisor(const struct json_node *node)
{
    if (!json_is(node, JSON_KIND_NUMBER))
        return false;
    struct decimal d = parse(node);
    return d.sign > 0 && d.count <= JSON_MAX_DIVISOR_DIGITS;
}

/* Limbs run from the least significant. The caller leaves room for the new digit. */
static void append_digit(uint64_t *limbs, size_t count, unsigned digit)
{
    uint64_t carry = digit;

    for (size_t i = 0; i < count; i++) {
        uint64_t limb = limbs[i] * 10 + carry;
        limbs[i] = limb % LIMB_BASE;
        carry = limb / LIMB_BASE;
    }
}

/* False, with `from` untouched, if the result would be negative. */
static bool subtract(uint64_t *from, const uint64_t *amount, size_t count)
{
    size_t top = count - 1;
    bool borrow = false;

    while (top > 0 && from[top] == amount[top])
        top--;
    if (from[top] < amount[top])
        return false;
    for (size_t i = 0; i < count; i++) {
        uint64_t taken = amount[i] + borrow;
        borrow = from[i] < taken;
        from[i] = from[i] + (borrow ? LIMB_BASE : 0) - taken;
    }
    return true;
}

/* Long division of the digits of `a`, followed by `zeros` zeros, by the digits of `b`. */
static bool divides_evenly(const struct decimal *a, size_t zeros, const struct decimal *b)
{
    uint64_t divisor[MAX_LIMBS] = { 0 }, remainder[MAX_LIMBS] = { 0 }, any = 0;
    size_t limbs = b->count / LIMB_DIGITS + 1;

    for (size_t i = 0; i < b->count; i++)
        append_digit(divisor, limbs, digit_at(b, i));
    for (size_t i = 0; i < a->count + zeros; i++) {
        append_digit(remainder, limbs, digit_at(a, i));
        while (subtract(remainder, divisor, limbs))
            ;
    }
    for (size_t i = 0; i < limbs; i++)
        any |= remainder[i];
    return any == 0;
}

bool json_is_multiple(const struct json_node *number, const struct json_node *divisor)
{
    struct decimal a = parse(number), b = parse(divisor);

    if (a.sign == 0)
        return true;
    int64_t zeros = scale_difference(&a, &b);
    if (zeros < 0 || b.sign == 0 || b.count > JSON_MAX_DIVISOR_DIGITS)
        return false;
    /* Zeros only supply twos and fives, and n digits hold fewer than 4n of either. */
    return divides_evenly(&a, MIN((size_t)zeros, 4 * b.count), &b);
}

static void add_digits(struct buf *out, const struct decimal *d, size_t from, size_t to)
{
    char *room = buf_extend(out, to - from);

    for (size_t i = from; room && i < to; i++)
        *room++ = (char)('0' + digit_at(d, i));
}

/* Adds the magnitude of exponent + shift, for an exponent too long for an integer. */
static void add_huge_scale(struct buf *out, const struct decimal *d)
{
    size_t start = out->len;
    int64_t carry = d->exponent_sign * d->shift;

    buf_add_char(out, '0');
    buf_add_text(out, d->exponent);
    if (out->failed)
        return;
    for (char *digit = out->ptr + out->len - 1; carry != 0; digit--) {
        int64_t sum = *digit - '0' + carry, kept = (sum % 10 + 10) % 10;
        *digit = (char)('0' + kept);
        carry = (sum - kept) / 10;
    }
    size_t zeros = strspn(out->ptr + start, "0");
    memmove(out->ptr + start, out->ptr + start + zeros, out->len - start - zeros);
    buf_truncate(out, out->len - zeros);
}

/* Everyday numbers come out as people write them, and the rest as digits and an exponent. */
void json_add_canonical_number(struct buf *out, const struct json_node *number)
{
    struct decimal d = parse(number);
    int64_t scale = scale_of(&d), whole_digits = (int64_t)d.count + scale;

    if (d.sign < 0)
        buf_add_char(out, '-');
    if (scale >= 0 && scale <= MAX_SPELT_ZEROS) {
        add_digits(out, &d, 0, (size_t)MAX(whole_digits, 1));
    } else if (scale < 0 && whole_digits > 0) {
        add_digits(out, &d, 0, (size_t)whole_digits);
        buf_add_char(out, '.');
        add_digits(out, &d, (size_t)whole_digits, d.count);
    } else if (scale < 0 && whole_digits >= -MAX_SPELT_ZEROS) {
        buf_add_string(out, "0.");
        add_digits(out, &d, d.count, d.count + (size_t)-whole_digits);
        add_digits(out, &d, 0, d.count);
    } else {
        add_digits(out, &d, 0, d.count);
        buf_add_string(out, scale < 0 ? "e-" : "e");
        if (d.exponent.len < LIMB_DIGITS)
            buf_add_uint(out, (uint64_t)llabs(scale));
        else
            add_huge_scale(out, &d);
    }
}
