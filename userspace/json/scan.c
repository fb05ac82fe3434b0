/* The grammar. It keeps no stack: while a container is open, its `span` holds its parent's index.
 */
#include "json/internal.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#define FIRST_CAPACITY 64
#define KEPT_CAPACITY (64 * KIB)

struct scanner {
    struct json_doc *doc;
    const char *start, *at, *end;
    uint32_t open; /* index of the innermost open container */
    unsigned depth, max_depth;
    struct json_failure failure;
};

static bool fail(struct scanner *s, enum json_fault fault, const char *reason)
{
    s->failure = (struct json_failure){ fault, (size_t)(s->at - s->start), reason };
    return false;
}

static bool fail_syntax(struct scanner *s, const char *reason)
{
    return fail(s, JSON_FAULT_SYNTAX, s->at == s->end ? "the text ends too soon" : reason);
}

/* NUL at the end, which the grammar accepts nowhere. */
static char peek(const struct scanner *s)
{
    return s->at < s->end ? *s->at : '\0';
}

static bool take(struct scanner *s, char byte)
{
    if (peek(s) != byte)
        return false;
    s->at++;
    return true;
}

static void skip_space(struct scanner *s)
{
    while (s->at < s->end && (uint8_t)*s->at <= ' ' &&
           (*s->at == ' ' || *s->at == '\n' || *s->at == '\r' || *s->at == '\t'))
        s->at++;
}

static bool grow_nodes(struct scanner *s)
{
    struct json_doc *doc = s->doc;
    size_t capacity = MAX(doc->node_capacity * 2, FIRST_CAPACITY);

    if (capacity > JSON_MAX_NODES)
        return fail(s, JSON_FAULT_SIZE, "too many values");
    struct json_node *nodes = realloc(doc->nodes, capacity * sizeof(*nodes));
    if (!nodes)
        return fail(s, JSON_FAULT_SIZE, "out of memory");
    doc->nodes = nodes;
    doc->node_capacity = capacity;
    return true;
}

/* Adds a node for the text from `start` to the cursor. */
static inline bool add_node(struct scanner *s, enum json_kind kind, const char *start, bool escaped)
{
    struct json_doc *doc = s->doc;

    if (doc->node_count == doc->node_capacity && !grow_nodes(s))
        return false;
    doc->nodes[doc->node_count++] = (struct json_node){ .start = start,
                                                        .len = (uint32_t)(s->at - start),
                                                        .span = 1,
                                                        .kind = kind,
                                                        .escaped = escaped };
    return true;
}

/* Skips ASCII that stands for itself in a string: a vector, a word, then a byte at a time. */
static const char *skip_plain(const char *at, const char *end)
{
    const uint64_t ones = UINT64_MAX / 0xff;

#ifdef __SSE2__
    for (; end - at >= 16; at += 16) {
        __m128i bytes = _mm_loadu_si128((const __m128i *)at);
        __m128i marks = _mm_or_si128(_mm_cmpeq_epi8(bytes, _mm_set1_epi8('"')),
                                     _mm_cmpeq_epi8(bytes, _mm_set1_epi8('\\')));
        /* The comparison is signed, so it finds controls and non-ASCII bytes at once. */
        int stops =
            _mm_movemask_epi8(_mm_or_si128(marks, _mm_cmplt_epi8(bytes, _mm_set1_epi8(' '))));
        if (stops)
            return at + __builtin_ctz(stops);
    }
#endif
    for (; end - at >= 8; at += 8) {
        uint64_t word;
        memcpy(&word, at, sizeof(word));
        /* Each subtraction sets the top bit of a byte that is below what it takes away. */
        uint64_t marks = ((word ^ ones * '"') - ones) | ((word ^ ones * '\\') - ones);
        if ((word | marks | (word - ones * ' ')) & ones * 0x80)
            break;
    }
    while (at < end && (int8_t)*at >= ' ' && *at != '"' && *at != '\\')
        at++;
    return at;
}

static bool scan_escape(struct scanner *s)
{
    switch (peek(s)) {
    case '"':
    case '\\':
    case '/':
    case 'b':
    case 'f':
    case 'n':
    case 'r':
    case 't':
        s->at++;
        return true;
    case 'u':
        s->at++;
        for (int i = 0; i < 4; i++, s->at++)
            if (hex_value(peek(s)) < 0)
                return fail_syntax(s, "expected four hexadecimal digits");
        return true;
    default:
        return fail_syntax(s, "unknown escape in a string");
    }
}

static bool scan_non_ascii(struct scanner *s)
{
    while ((uint8_t)peek(s) >= 0x80) {
        uint32_t code_point;
        size_t len = utf8_decode((struct text){ s->at, (size_t)(s->end - s->at) }, &code_point);
        if (len == 0)
            return fail(s, JSON_FAULT_UTF8, "invalid UTF-8");
        s->at += len;
    }
    return true;
}

static bool scan_string(struct scanner *s)
{
    const char *start = s->at++;
    bool escaped = false;

    for (;;) {
        s->at = skip_plain(s->at, s->end);
        if (take(s, '"'))
            return add_node(s, JSON_KIND_STRING, start, escaped);
        if (take(s, '\\')) {
            escaped = true;
            if (!scan_escape(s))
                return false;
        } else if ((uint8_t)peek(s) < ' ') {
            return fail_syntax(s, "unescaped control character in a string");
        } else if (!scan_non_ascii(s)) {
            return false;
        }
    }
}

static bool scan_digits(struct scanner *s)
{
    if (!is_digit(peek(s)))
        return fail_syntax(s, "expected a digit");
    while (is_digit(peek(s)))
        s->at++;
    return true;
}

static bool scan_number(struct scanner *s)
{
    const char *start = s->at;

    take(s, '-');
    if (!take(s, '0') && !scan_digits(s))
        return false;
    if (take(s, '.') && !scan_digits(s))
        return false;
    if (take(s, 'e') || take(s, 'E')) {
        if (!take(s, '+'))
            take(s, '-');
        if (!scan_digits(s))
            return false;
    }
    return add_node(s, JSON_KIND_NUMBER, start, false);
}

static bool scan_word(struct scanner *s, struct text word, enum json_kind kind)
{
    if (!text_starts_with((struct text){ s->at, (size_t)(s->end - s->at) }, word))
        return fail_syntax(s, "expected a value");
    s->at += word.len;
    return add_node(s, kind, s->at - word.len, false);
}

static bool open_container(struct scanner *s, enum json_kind kind)
{
    uint32_t index = (uint32_t)s->doc->node_count;

    if (s->depth == s->max_depth)
        return fail(s, JSON_FAULT_DEPTH, "nested too deeply");
    if (!add_node(s, kind, s->at, false))
        return false;
    s->doc->nodes[index].span = s->open;
    s->open = index;
    s->depth++;
    s->at++;
    return true;
}

static bool close_container(struct scanner *s, struct json_node *container)
{
    uint32_t parent = container->span;
    const struct json_node *repeated;

    container->span = (uint32_t)s->doc->node_count - s->open;
    container->len = (uint32_t)(s->at - container->start);
    s->open = parent;
    s->depth--;
    if (container->kind == JSON_KIND_ARRAY || container->count < 2)
        return true;
    if (json_find_repeated_key(s->doc, container, &repeated) < 0)
        return fail(s, JSON_FAULT_SIZE, "out of memory");
    if (!repeated)
        return true;
    s->at = repeated->start;
    return fail(s, JSON_FAULT_REPEATED_KEY, "a key is repeated");
}

/* Scans a scalar, or only the opening bracket of a container. */
static bool begin_value(struct scanner *s)
{
    skip_space(s);
    switch (peek(s)) {
    case '"':
        return scan_string(s);
    case '{':
        return open_container(s, JSON_KIND_OBJECT);
    case '[':
        return open_container(s, JSON_KIND_ARRAY);
    case '-':
    case '0' ... '9':
        return scan_number(s);
    case 't':
        return scan_word(s, TEXT("true"), JSON_KIND_TRUE);
    case 'f':
        return scan_word(s, TEXT("false"), JSON_KIND_FALSE);
    default:
        return scan_word(s, TEXT("null"), JSON_KIND_NULL);
    }
}

static bool scan_key(struct scanner *s)
{
    skip_space(s);
    if (peek(s) != '"')
        return fail_syntax(s, "expected a quoted key");
    if (!scan_string(s))
        return false;
    skip_space(s);
    return take(s, ':') || fail_syntax(s, "expected ':'");
}

/* Closes the innermost container, or begins its next child. */
static bool continue_container(struct scanner *s)
{
    struct json_node *container = &s->doc->nodes[s->open];
    bool is_object = container->kind == JSON_KIND_OBJECT;

    skip_space(s);
    if (take(s, is_object ? '}' : ']'))
        return close_container(s, container);
    if (container->count > 0 && !take(s, ','))
        return fail_syntax(s, is_object ? "expected ',' or '}'" : "expected ',' or ']'");
    container->count++;
    return (!is_object || scan_key(s)) && begin_value(s);
}

static bool scan_document(struct scanner *s)
{
    if (s->end - s->start > UINT32_MAX)
        return fail(s, JSON_FAULT_SIZE, "the text is too long");
    do {
        if (!(s->depth ? continue_container(s) : begin_value(s)))
            return false;
    } while (s->depth);
    skip_space(s);
    return s->at == s->end || fail_syntax(s, "text follows the value");
}

const struct json_node *json_scan(struct json_doc *doc, struct text text, unsigned max_depth,
                                  struct json_failure *failure)
{
    const char *start = text.len ? text.ptr : "";
    struct scanner s = {
        .doc = doc,
        .start = start,
        .at = start,
        .end = start + text.len,
        .max_depth = MIN(max_depth, JSON_MAX_DEPTH),
    };

    /* One huge message must not pin its memory for good. */
    if (doc->node_capacity > MAX(KEPT_CAPACITY, text.len)) {
        free(MOVE(doc->nodes));
        doc->node_capacity = 0;
        buf_clear(&doc->key_slots);
    }
    doc->node_count = 0;
    if (scan_document(&s))
        return doc->nodes;
    doc->node_count = 0;
    if (failure)
        *failure = s.failure;
    return NULL;
}

void json_doc_free(struct json_doc *doc)
{
    free(doc->nodes);
    buf_free(&doc->scratch);
    buf_free(&doc->key_slots);
    *doc = (struct json_doc){ 0 };
}
