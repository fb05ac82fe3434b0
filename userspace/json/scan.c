/* The grammar. It keeps no stack: while a container is open, its `span` says how far back its
 * parent is, its `len` a filter of its keys, and `escaped` whether two of those might be equal. */
#include "base/simd.h"
#include "json/internal.h"
#include "json/plain.h"

#define FIRST_CAPACITY 64
#define KEPT_CAPACITY (64 * KIB)

struct scanner {
    struct json_doc *doc;
    const char *start, *at, *end;
    struct json_node *next, *limit; /* of the document's free nodes */
    struct json_node *open;         /* the innermost open container */
    unsigned depth, max_depth;
    struct json_failure *failure;
};

/* Tells the compiler which paths need not be quick. */
__attribute__((cold, noinline)) static void
note_failure(struct json_failure *failure, enum json_fault fault, size_t offset, const char *reason)
{
    *failure = (struct json_failure){ fault, offset, reason };
}

static bool fail(struct scanner *s, enum json_fault fault, const char *reason)
{
    note_failure(s->failure, fault, (size_t)(s->at - s->start), reason);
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

/* Returns the byte after it, as peek() does. */
static char skip_space(struct scanner *s)
{
    for (; __builtin_expect(s->at < s->end, true); s->at++) {
        char byte = *s->at;
        if (__builtin_expect((uint8_t)byte > ' ', true) ||
            (byte != ' ' && byte != '\n' && byte != '\r' && byte != '\t'))
            return byte;
    }
    return '\0';
}

/* Returns NULL, or why not. */
__attribute__((cold, noinline)) static const char *grow_nodes(struct json_doc *doc)
{
    size_t capacity = MAX(doc->node_capacity * 2, FIRST_CAPACITY);

    if (capacity > JSON_MAX_NODES)
        return "too many values";
    struct json_node *nodes = realloc(doc->nodes, capacity * sizeof(*nodes));
    if (!nodes)
        return "out of memory";
    doc->nodes = nodes;
    doc->node_capacity = capacity;
    return NULL;
}

static bool make_room(struct scanner *s)
{
    struct json_doc *doc = s->doc;
    size_t count = doc->node_capacity, open = s->depth ? (size_t)(s->open - doc->nodes) : 0;
    const char *error = grow_nodes(doc);

    if (error)
        return fail(s, JSON_FAULT_SIZE, error);
    s->open = doc->nodes + open;
    s->next = doc->nodes + count;
    s->limit = doc->nodes + doc->node_capacity;
    return true;
}

/* Adds a node for the text from `start` to the cursor. */
static bool add_node(struct scanner *s, enum json_kind kind, const char *start, bool escaped)
{
    if (s->next == s->limit && !make_room(s))
        return false;
    *s->next++ = (struct json_node){ .start = start,
                                     .len = (uint32_t)(s->at - start),
                                     .span = 1,
                                     .kind = kind,
                                     .escaped = escaped };
    return true;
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

/* Goes from the start of any character to just past the closing quote. */
__attribute__((noinline)) static bool finish_string(struct scanner *s, bool *escaped)
{
    if (simd_enabled && s->end - s->at >= BLOCK_BYTES && s->at - s->start >= STRING_LOOKBEHIND)
        s->at = json_skip_string_blocks(s->at, s->end, escaped);
    for (;;) {
        s->at = json_skip_plain(s->at, s->end);
        if (take(s, '"'))
            return true;
        if (take(s, '\\')) {
            *escaped = true;
            if (!scan_escape(s))
                return false;
        } else if ((uint8_t)peek(s) < ' ') {
            return fail_syntax(s, "unescaped control character in a string");
        } else if (!scan_non_ascii(s)) {
            return false;
        }
    }
}

static bool scan_string(struct scanner *s)
{
    const char *start = s->at;

    s->at = json_skip_plain(start + 1, s->end);
    if (__builtin_expect(take(s, '"'), true))
        return add_node(s, JSON_KIND_STRING, start, false);

    /* A copy, since a scanner whose address is never given out can live in registers. */
    struct scanner rest = { .start = s->start, .at = s->at, .end = s->end, .failure = s->failure };
    bool escaped = false;
    if (!finish_string(&rest, &escaped))
        return false;
    s->at = rest.at;
    return add_node(s, JSON_KIND_STRING, start, escaped);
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
    if (s->depth == s->max_depth)
        return fail(s, JSON_FAULT_DEPTH, "nested too deeply");
    if (!add_node(s, kind, s->at, false))
        return false;
    struct json_node *container = s->next - 1;
    container->span = (uint32_t)(container - s->open);
    s->open = container;
    s->depth++;
    s->at++;
    return true;
}

static bool close_container(struct scanner *s)
{
    struct json_node *container = s->open;
    const struct json_node *repeated;

    s->at++;
    s->depth--;
    s->open -= container->span;
    container->span = (uint32_t)(s->next - container);
    container->len = (uint32_t)(s->at - container->start);
    if (!container->escaped)
        return true;
    container->escaped = false;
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
    char first = skip_space(s);

    if (first == '"')
        return scan_string(s);
    switch (first) {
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

/* Plain keys that differ in their length or at either end cannot be equal. */
static void filter_key(struct json_node *object, const struct json_node *key)
{
    const uint8_t *bytes = (const uint8_t *)key->start;
    uint32_t print = bytes[1] | bytes[key->len - 2] << 8 | key->len << 16;
    uint32_t bit = UINT32_C(1) << (print * UINT32_C(0x9e3779b1) >> 27);
    if (object->len & bit || key->escaped)
        object->escaped = true;
    object->len |= bit;
}

static bool scan_key(struct scanner *s)
{
    if (skip_space(s) != '"')
        return fail_syntax(s, "expected a quoted key");
    if (!scan_string(s))
        return false;
    filter_key(s->open, s->next - 1);
    if (skip_space(s) != ':')
        return fail_syntax(s, "expected ':'");
    s->at++;
    return true;
}

/* Closes the containers that end here, and goes on to where the next value starts, if one does. */
static bool find_next_value(struct scanner *s)
{
    while (s->depth) {
        bool is_object = s->open->kind == JSON_KIND_OBJECT;
        char byte = skip_space(s);

        if (byte == ',' && s->open->count > 0) {
            s->at++;
        } else if (byte == (is_object ? '}' : ']')) {
            if (!close_container(s))
                return false;
            continue;
        } else if (s->open->count > 0) {
            return fail_syntax(s, is_object ? "expected ',' or '}'" : "expected ',' or ']'");
        }
        s->open->count++;
        return !is_object || scan_key(s);
    }
    return true;
}

static bool scan_document(struct scanner *s)
{
    if (s->end - s->start > UINT32_MAX)
        return fail(s, JSON_FAULT_SIZE, "the text is too long");
    do {
        if (!begin_value(s) || !find_next_value(s))
            return false;
    } while (s->depth);
    skip_space(s);
    return s->at == s->end || fail_syntax(s, "text follows the value");
}

__attribute__((flatten)) const struct json_node *
json_scan(struct json_doc *doc, struct text text, unsigned max_depth, struct json_failure *failure)
{
    const char *start = text.len ? text.ptr : "";
    struct json_failure unwanted;

    /* One huge message must not pin its memory for good. */
    if (doc->node_capacity > MAX(KEPT_CAPACITY, text.len)) {
        free(MOVE(doc->nodes));
        doc->node_capacity = 0;
        buf_clear(&doc->key_slots);
    }
    struct scanner s = {
        .doc = doc,
        .start = start,
        .at = start,
        .end = start + text.len,
        .next = doc->nodes,
        .limit = doc->nodes ? doc->nodes + doc->node_capacity : NULL,
        .open = doc->nodes,
        .max_depth = MIN(max_depth, JSON_MAX_DEPTH),
        .failure = failure ? failure : &unwanted,
    };
    bool scanned = scan_document(&s);

    doc->node_count = scanned ? (size_t)(s.next - doc->nodes) : 0;
    return scanned ? doc->nodes : NULL;
}

void json_doc_free(struct json_doc *doc)
{
    free(doc->nodes);
    buf_free(&doc->scratch);
    buf_free(&doc->key_slots);
    *doc = (struct json_doc){ 0 };
}
