#include "export/series.h"

#include "base/macro.h"

void series_key_add(struct series_key *key, struct text value)
{
    if (key->len >= SERIES_KEY_BYTES)
        return;
    value = text_clip(value, MIN(SERIES_LABEL_BYTES, SERIES_KEY_BYTES - 1 - key->len));
    while (value.len) {
        uint32_t code_point = (uint8_t)value.ptr[0];
        size_t len = code_point < 0x80 ? 1 : utf8_decode(value, &code_point);
        if (len == 0 || code_point < 0x20 || (code_point >= 0x7f && code_point < 0xa0)) {
            key->bytes[key->len++] = '_';
            value = text_skip(value, MAX(len, 1));
            continue;
        }
        for (size_t i = 0; i < len; i++)
            key->bytes[key->len++] = value.ptr[i];
        value = text_skip(value, len);
    }
    key->bytes[key->len++] = '\0';
}

struct text series_key_text(const struct series_key *key)
{
    return (struct text){ key->bytes, MIN(key->len, SERIES_KEY_BYTES) };
}

struct text series_next_label(struct text *rest)
{
    struct text label = { rest->ptr, strnlen(rest->ptr, rest->len) };

    *rest = text_skip(*rest, MIN(label.len + 1, rest->len));
    return label;
}

size_t series_count(const struct series *series)
{
    size_t count = series->count;
    return MIN(count, SERIES_ROWS);
}

/* FNV-1a. A keyed hash would change with the engine, and a search is short at its worst. */
static uint32_t hash_of(struct text bytes)
{
    uint32_t hash = 2166136261U;

    for (size_t i = 0; i < bytes.len; i++)
        hash = (hash ^ (uint8_t)bytes.ptr[i]) * 16777619U;
    return hash;
}

struct series_row *series_find(struct series *series, const struct series_key *key, size_t limit)
{
    struct text wanted = series_key_text(key);
    size_t count = series_count(series), start = hash_of(wanted);

    for (size_t step = 0; step < ARRAY_SIZE(series->slots); step++) {
        uint16_t *slot = &series->slots[(start + step) % ARRAY_SIZE(series->slots)];
        /* A slot beyond the count was left by a writer that died. */
        if (*slot && *slot <= count) {
            struct series_row *row = &series->rows[*slot - 1];
            if (text_equal(series_key_text(&row->key), wanted))
                return row;
            continue;
        }
        if (count >= MIN(limit, SERIES_ROWS))
            return NULL;
        series->rows[count] = (struct series_row){ .key = *key };
        *slot = (uint16_t)(count + 1);
        series->count = count + 1;
        return &series->rows[count];
    }
    return NULL;
}

void series_clear(struct series *series)
{
    series->count = 0;
    memset(series->slots, 0, sizeof(series->slots));
}
