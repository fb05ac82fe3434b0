/* Masks secrets and personal data in a server's output: in place, at the same length, and leaving
 * valid JSON. Does no I/O. Rules and all the maskers that use them belong to one thread. */
#pragma once

#include "base/buf.h"

#define MASK_MAX_PATTERNS 64
#define MASK_MAX_EXCEPTIONS 256
#define MASK_MAX_PIECE (256 * MIB)
#define MASK_MAX_ID (64 * KIB)
#define MASK_MAX_COUNTS 16

/* A number stays a number in every style: a one, then zeroes or the digits that the style shows. */
enum mask_style {
    MASK_STYLE_FULL,    /* ******************** */
    MASK_STYLE_PARTIAL, /* ****************1234; shows nothing of a password or a short value */
    MASK_STYLE_LABEL,   /* [card]************** */
    MASK_STYLE_HASH,    /* #5d41402abc4b2a76***, from HMAC-SHA-256 of the decoded value */
};

/* Expressions are PCRE without back-references and look-around, and match bytes of decoded text. */
struct mask_pattern {
    const char *name; /* the kind that its matches count as: letters, digits, `_` and `-` */
    const char *regex;
};

/* A match is left alone if the whole of it is this. */
struct mask_exception {
    const char *text;
    bool is_regex;
};

/* Nothing in it has to outlive mask_rules_new(). With no detector and no pattern, a masker only
 * reports messages. */
struct mask_config {
    const char *const *detectors; /* "secrets", "pii" or single kinds: see mask_detector_name() */
    size_t detector_count;
    const struct mask_pattern *patterns;
    size_t pattern_count;
    const struct mask_exception *exceptions;
    size_t exception_count;
    enum mask_style style;
    struct text hash_key;
    bool withhold; /* from a message's first finding on, blank all its text */
};

/* Each name that `detectors` may hold, then NULL. */
const char *mask_detector_name(size_t index);

struct mask_rules;

/* On failure returns a negative errno and explains in `why`. */
int mask_rules_new(const struct mask_config *config, struct mask_rules **ret, struct buf *why);

/* The rules last until their last masker is freed too, so a reload can drop them at once. */
void mask_rules_free(struct mask_rules *rules);
DEFINE_AUTO(struct mask_rules *, mask_rules_free)

/* What is not JSON, such as a log line or an `endpoint` event, is passed over unchanged. */
enum mask_syntax {
    MASK_SYNTAX_LINES,
    MASK_SYNTAX_BODY,
    MASK_SYNTAX_SSE,
};

enum mask_role {
    MASK_ROLE_OTHER, /* an object that is not JSON-RPC, or one that broke off */
    MASK_ROLE_RESPONSE,
    MASK_ROLE_REQUEST,
    MASK_ROLE_NOTIFICATION,
};

struct mask_count {
    const char *kind; /* lasts as long as the rules */
    size_t count;
};

/* Valid during the callback. Each member of a batch is a message. */
struct mask_message {
    enum mask_role role;
    struct text id;     /* as written, with its quotes; empty if absent or over MASK_MAX_ID */
    struct text method; /* decoded, and cut at 64 bytes */
    size_t len;         /* from brace to brace, without SSE framing */
    /* The message, already masked, if all of it is in this piece. Several `data:` lines come with
     * the framing between them, and so are longer than `len`. */
    struct text whole;
    size_t findings;
    size_t straddlers; /* findings of which a part had left, unmasked, in an earlier piece */
    bool blanked;      /* some of its text was, by `withhold` or masker_blank_rest() */
    struct mask_count counts[MASK_MAX_COUNTS]; /* the first kinds found */
    size_t kind_count;
};

/* Bytes `start` up to but not including `end` of a piece. Both are 0 if nothing changed. */
struct mask_change {
    size_t start;
    size_t end;
};

struct masker;

/* Called at the end of each message. It may not feed or free a masker. */
typedef void mask_message_fn(struct masker *masker, const struct mask_message *message,
                             void *context);

/* One for each stream or body; about 3 KiB. NULL without memory. */
struct masker *masker_new(struct mask_rules *rules, enum mask_syntax syntax);
void masker_free(struct masker *masker);
DEFINE_AUTO(struct masker *, masker_free)

/* Masks the next piece of the stream; offer each byte once. `on_message` may be NULL. After -ENOMEM
 * or -EMSGSIZE the piece may still hold secrets, and the masker has lost its place. */
int masker_feed(struct masker *masker, char *piece, size_t len, mask_message_fn *on_message,
                void *context, struct mask_change *change);

/* The message that has begun and not ended, as far as it is known, or NULL. Valid until the next
 * piece. For a size limit, and for the counts of a stream that closes early. */
const struct mask_message *masker_unfinished(struct masker *masker);

/* Blanks the text in later pieces of the unfinished message, as `withhold` does. */
void masker_blank_rest(struct masker *masker);

/* For the callback: puts back what was masked or blanked in its message. Changes nothing and
 * returns -EINVAL unless the message is whole, or -ENOMEM. */
int masker_restore(struct masker *masker);

/* For the callback: overwrites its message with a response that has the same id, and widens the
 * piece's change. That is an `isError` result if the message had `content`, else a JSON-RPC error,
 * which any method may return. `text` is cut to fit; NULL names callgate and the kinds found.
 * Changes nothing and returns -EINVAL unless the message is a whole response with an id, or -ENOSPC
 * if it is too short to say even "callgate". */
int masker_withhold(struct masker *masker, const char *text);
