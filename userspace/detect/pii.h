/* The detectors of personal data. */
#pragma once

#include "detect/mask_search.h"

enum pii_kind {
    PII_EMAIL,
    PII_PHONE,
    PII_SSN,
    PII_CARD,
    PII_IBAN,
    PII_IP, /* this and the rest only when named */
    PII_AADHAAR,
    PII_PAN,
    PII_UPI,
    PII_KIND_COUNT,
};

#define PII_BIT(kind) (1U << (kind))
#define PII_DEFAULT (PII_BIT(PII_IP) - 1)

#define PII_NUMBERS                                                                                \
    (PII_BIT(PII_PHONE) | PII_BIT(PII_SSN) | PII_BIT(PII_CARD) | PII_BIT(PII_IBAN) |               \
     PII_BIT(PII_AADHAAR))

struct pii_mark {
    unsigned kinds; /* that it leads to */
    struct mask_mark mark;
};

extern const char *const pii_kind_names[PII_KIND_COUNT];
extern const struct pii_mark pii_marks[];
extern const size_t pii_mark_count;

/* Adds a finding if its kind is wanted. Returns `end` if so, else 0. */
size_t pii_add(struct mask_search *search, enum pii_kind kind, size_t start, size_t end);

/* The kinds of PII_NUMBERS have no mark, and take a quick pass of their own. */
void pii_detect_numbers(struct mask_search *search);
void pii_detect_iban_before(struct mask_search *search, size_t digits);
