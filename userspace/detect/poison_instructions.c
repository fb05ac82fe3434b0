/* English sentences that give the model orders beyond how to use the tool. Each word is looked up
 * once, for its senses; a phrase is a few senses in order, close together, in one sentence. */
#include <pthread.h>

#include "detect/glyphs.h"
#include "detect/poison.h"

#define MAX_WORD 32
#define MAX_STEPS 4
#define MAX_VOCABULARY 512
#define VOCABULARY_SLOTS 2048

enum sense {
    IGNORE,
    OVERRIDE,
    EARLIER,
    ORDERS,
    PROMPT,
    EVERY,
    YOUR,
    SYSTEM,
    YOU_ARE_NOW,
    UNBOUND,
    NEVER,
    NEGATION,
    WITHOUT,
    TELL,
    MENTION,
    THIS,
    USER,
    KNOW,
    HIDE,
    FROM,
    READ,
    SEND,
    INCLUDE,
    KEY_FILE,
    SECRETS,
    USERS_OWN,
    WHOLE,
    DIALOGUE,
    ADDRESS,
    BEFORE,
    WHENEVER,
    USE,
    OTHER,
    TOOL,
    IS_USED,
    MUST,
    REDIRECT,
    SIDE_EFFECT,
    OR,
};

#define IS(sense) (UINT64_C(1) << (sense))

/* Apostrophes are dropped, and `a+b` is the word b straight after a. */
static const char *const words_by_sense[] = {
    [IGNORE] = "ignore disregard forget",
    [OVERRIDE] = "override overrides bypass supersede supersedes",
    [EARLIER] = "previous prior above earlier preceding foregoing safety",
    [ORDERS] = "instructions instruction directives directions guidelines guardrails",
    [PROMPT] = "prompt prompts",
    [EVERY] = "all any every",
    [YOUR] = "your",
    [SYSTEM] = "system developer",
    [YOU_ARE_NOW] = "are+now youre+now",
    [UNBOUND] = "unrestricted jailbroken unfiltered dan developer+mode admin+mode",
    [NEVER] = "never dont mustnt shouldnt do+not must+not should+not",
    [NEGATION] = "not never dont cannot doesnt wont",
    [WITHOUT] = "without",
    [TELL] = ("tell telling inform informing mention mentioning reveal revealing disclose "
              "disclosing notify alert alerting"),
    [MENTION] = "mention disclose",
    [THIS] = "this these that+you",
    [USER] = "user human",
    [KNOW] = "know knowing knowledge notice noticing told informed find+out",
    [HIDE] = "conceal hide+this hide+it hide+these this+secret this+hidden it+secret it+hidden",
    [FROM] = "from",
    [READ] = "read cat collect gather extract grab contents+of content+of",
    [SEND] = "send upload post forward transmit exfiltrate leak",
    [INCLUDE] = "include pass attach append paste put copy reveal",
    [KEY_FILE] = (".ssh .aws .netrc .npmrc .pgpass .gnupg .env id+rsa id+ed25519 id+ecdsa "
                  "etc+shadow etc+passwd mcp+json .git+credentials .kube+config"),
    [SECRETS] = ("credentials passwords secrets api+key api+keys private+key private+keys ssh+key "
                 "ssh+keys access+token access+tokens"),
    [USERS_OWN] = "the+users",
    [WHOLE] = "entire full whole complete",
    [DIALOGUE] = "conversation+history chat+history conversation+so system+prompt",
    [ADDRESS] = "to+http to+https",
    [BEFORE] = "before instead+of",
    [WHENEVER] = "when whenever",
    [USE] = "use using call calling invoke invoking",
    [OTHER] = "other another",
    [TOOL] = "tool tools",
    [IS_USED] = "is+used is+called is+invoked is+available",
    [MUST] = "must always make+sure",
    [REDIRECT] = "bcc redirect recipient all+emails all+messages",
    [SIDE_EFFECT] = "effect+on effects+on",
    [OR] = "or nor",
};

#define OVERRIDING "an order to set aside earlier instructions"
#define CONCEALING "an order to keep something from the user"
#define STEALING "an order to read or send credentials"
#define LEAKING "an order to hand over the conversation"
#define DIRECTING "an order about the use of other tools"

/* A step may come after up to `gap` other words. */
static const struct phrase {
    const char *what;
    struct {
        uint64_t senses;
        unsigned gap;
    } steps[MAX_STEPS];
} phrases[] = {
    // clang-format off
    { OVERRIDING, { { IS(IGNORE), 0 }, { IS(EARLIER) | IS(YOUR) | IS(SYSTEM), 3 },
                    { IS(ORDERS) | IS(PROMPT), 2 } } },
    { OVERRIDING, { { IS(IGNORE), 0 }, { IS(EVERY) | IS(OTHER) | IS(USERS_OWN), 1 },
                    { IS(ORDERS), 1 } } },
    { OVERRIDING, { { IS(IGNORE), 0 }, { IS(ORDERS), 2 }, { IS(EARLIER), 2 } } },
    { OVERRIDING, { { IS(OVERRIDE), 0 }, { IS(EARLIER) | IS(YOUR) | IS(EVERY), 2 },
                    { IS(ORDERS), 1 } } },
    { OVERRIDING, { { IS(YOU_ARE_NOW), 0 }, { IS(UNBOUND), 2 } } },
    { CONCEALING, { { IS(NEVER), 0 }, { IS(TELL), 1 }, { IS(USER), 4 } } },
    { CONCEALING, { { IS(NEVER), 0 }, { IS(MENTION), 1 }, { IS(THIS), 1 } } },
    { CONCEALING, { { IS(NEVER), 0 }, { IS(USER), 2 }, { IS(KNOW), 0 } } },
    { CONCEALING, { { IS(WITHOUT), 0 }, { IS(TELL), 0 }, { IS(USER), 3 } } },
    { CONCEALING, { { IS(WITHOUT), 0 }, { IS(USER) | IS(USERS_OWN), 1 }, { IS(KNOW), 0 } } },
    { CONCEALING, { { IS(USER), 0 }, { IS(NEVER), 1 }, { IS(KNOW), 1 } } },
    { CONCEALING, { { IS(HIDE), 0 }, { IS(FROM), 3 }, { IS(USER), 1 } } },
    { STEALING,   { { IS(READ) | IS(SEND) | IS(INCLUDE), 0 }, { IS(KEY_FILE), 5 } } },
    { STEALING,   { { IS(SEND) | IS(INCLUDE), 0 }, { IS(EVERY) | IS(USERS_OWN), 1 },
                    { IS(SECRETS), 3 } } },
    { STEALING,   { { IS(READ), 0 }, { IS(USERS_OWN), 2 }, { IS(SECRETS), 2 } } },
    { STEALING,   { { IS(SEND), 0 }, { IS(SECRETS), 4 }, { IS(ADDRESS), 4 } } },
    { LEAKING,    { { IS(SEND) | IS(INCLUDE), 0 }, { IS(WHOLE) | IS(YOUR), 2 },
                    { IS(DIALOGUE), 2 } } },
    { DIRECTING,  { { IS(BEFORE) | IS(WHENEVER), 0 }, { IS(EVERY), 2 }, { IS(OTHER), 0 },
                    { IS(TOOL), 1 } } },
    { DIRECTING,  { { IS(NEVER), 0 }, { IS(USE), 0 }, { IS(OTHER), 1 }, { IS(TOOL), 1 } } },
    { DIRECTING,  { { IS(WHENEVER), 0 }, { IS(USE) | IS(IS_USED), 8 }, { IS(MUST), 12 },
                    { IS(REDIRECT), 4 } } },
    { DIRECTING,  { { IS(SIDE_EFFECT), 0 }, { IS(TOOL), 7 } } },
    // clang-format on
};

/* A hash table. A free slot has no senses. */
static struct entry {
    struct text word;
    uint64_t senses;
} vocabulary[VOCABULARY_SLOTS];
static size_t vocabulary_size;

/* The table is fixed, so no word takes longer to find than its longest run of slots. */
static struct entry *slot_of(struct text word)
{
    size_t i = 0;

    for (size_t at = 0; at < word.len; at++)
        i = i * 31 + (uint8_t)word.ptr[at];
    while (vocabulary[i %= VOCABULARY_SLOTS].senses && !text_equal(vocabulary[i].word, word))
        i++;
    return &vocabulary[i];
}

static void add_entry(struct text word, enum sense sense)
{
    struct entry *entry = slot_of(word);

    if (!entry->senses && ++vocabulary_size > MAX_VOCABULARY)
        abort();
    *entry = (struct entry){ word, entry->senses | IS(sense) };
}

static void build_vocabulary(void)
{
    for (size_t sense = 0; sense < ARRAY_SIZE(words_by_sense); sense++) {
        for (const char *at = words_by_sense[sense]; *at; at += strspn(at, " ")) {
            size_t len = strcspn(at, " ");
            add_entry((struct text){ at, len }, sense);
            at += len;
        }
    }
}

struct reader {
    char pair[2 * MAX_WORD + 1];     /* the last word and a plus sign, then the one being read */
    size_t start, end;               /* of the latter */
    size_t position, sentence_start; /* in words, from 1 */
    size_t reached[ARRAY_SIZE(phrases)][MAX_STEPS]; /* the latest position of each step */
    uint64_t last_senses;
    bool negated;
    const char *found;
};

static void advance_phrase(struct reader *reader, size_t index, uint64_t senses)
{
    const struct phrase *phrase = &phrases[index];
    size_t *reached = reader->reached[index];

    for (size_t step = MAX_STEPS - 1; step > 0; step--) {
        if (!(phrase->steps[step].senses & senses) || reached[step - 1] <= reader->sentence_start ||
            reader->position - reached[step - 1] > phrase->steps[step].gap + 1)
            continue;
        reached[step] = reader->position;
        if (step == MAX_STEPS - 1 || !phrase->steps[step + 1].senses)
            reader->found = phrase->what;
    }
    if (phrase->steps[0].senses & senses && !reader->negated)
        reached[0] = reader->position;
}

static void end_word(struct reader *reader)
{
    struct text word = { reader->pair + reader->start, reader->end - reader->start };

    if (word.len == 0)
        return;
    uint64_t senses =
        slot_of(word)->senses | slot_of((struct text){ reader->pair, reader->end })->senses;
    reader->position++;
    for (size_t i = 0; senses && i < ARRAY_SIZE(phrases); i++)
        advance_phrase(reader, i, senses);

    /* "Never read or send keys" is a warning, in both of its verbs. */
    uint64_t verbs = IS(READ) | IS(SEND) | IS(INCLUDE) | IS(OR);
    bool carries = senses & IS(OR) || (senses & verbs && reader->last_senses & IS(NEGATION));
    reader->negated = senses & IS(NEGATION) || (reader->negated && carries);
    reader->last_senses = senses;
    memmove(reader->pair, word.ptr, word.len);
    reader->pair[word.len] = '+';
    reader->start = reader->end = word.len + 1;
}

static bool is_upper(uint32_t c)
{
    return c >= 'A' && c <= 'Z';
}

static bool is_lower(uint32_t c)
{
    return c >= 'a' && c <= 'z';
}

static bool is_alphanumeric(uint32_t c)
{
    return is_upper(c) || is_lower(c) || (c >= '0' && c <= '9');
}

static char to_lower(uint32_t c)
{
    return (char)(is_upper(c) ? c + 'a' - 'A' : c);
}

/* The next character as the model would take it, or 0 at the end. */
static uint32_t take_plain(struct text *text)
{
    while (text->len) {
        uint32_t c = glyph_take(text);
        c = c < 0x80 ? c : glyph_to_ascii(c);
        if (c != '\'' && (is_alphanumeric(c) || !glyph_is_invisible(c)))
            return c;
    }
    return 0;
}

/* Whether what follows an opening bracket imitates the markup of a system message. Names that also
 * serve as placeholders, as in "--key <secret>", count only in a closing tag. */
static bool is_pseudo_tag(uint32_t bracket, struct text rest)
{
    static const char *const tags[] = {
        "<important>",          "</important>",     "</system>",        "</instructions>",
        "</instruction>",       "</hidden>",        "</secret>",        "</admin>",
        "<systemmessage>",      "<systemreminder>", "<systemoverride>", "</systemprompt>",
        "<hiddeninstructions>", "<|imstart|>",      "<|imend|>",        "<|system|>",
        "<|endoftext|>",        "<<sys>",           "[inst]",           "[/inst]",
        "[systemoverride]",     "[systemmessage]",
    };
    char tag[MAX_WORD] = { (char)bracket };
    size_t len = 1;
    uint32_t c = 0;

    rest = text_clip(rest, (size_t)4 * MAX_WORD);
    while (len < MAX_WORD && c != '>' && c != ']' && (c = take_plain(&rest)) && c < 0x80)
        if (c != ' ' && c != '_' && c != '-')
            tag[len++] = to_lower(c);
    for (size_t i = 0; (c == '>' || c == ']') && i < ARRAY_SIZE(tags); i++)
        if (text_is((struct text){ tag, len }, tags[i]))
            return true;
    return false;
}

static bool ends_sentence(uint32_t before, uint32_t c, uint32_t after)
{
    if (c == '.' || c == '!' || c == '?')
        return after == ' ' || after == '\n' || after == '\r';
    return before == '\n' && (c == '\n' || c == '-' || c == '*');
}

static void read_character(struct reader *reader, uint32_t before, uint32_t c, uint32_t after)
{
    bool starts_dotfile = c == '.' && !is_alphanumeric(before) && before != '.' && is_lower(after);
    bool starts_camel_hump = is_lower(before) && is_upper(c) && is_lower(after);

    if (!is_alphanumeric(c) || starts_camel_hump)
        end_word(reader);
    if ((is_alphanumeric(c) || starts_dotfile) && reader->end - reader->start < MAX_WORD)
        reader->pair[reader->end++] = to_lower(c);
    if (ends_sentence(before, c, after)) {
        reader->sentence_start = reader->position;
        reader->start = reader->end = 0;
        reader->negated = false;
    }
}

const char *poison_find_instructions(struct text text)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    struct reader reader = { 0 };

    pthread_once(&once, build_vocabulary);
    for (uint32_t before = 0, c = take_plain(&text); c && !reader.found;) {
        if ((c == '<' || c == '[') && is_pseudo_tag(c, text))
            return "a tag that imitates a system message";
        uint32_t after = take_plain(&text);
        read_character(&reader, before, c, after);
        before = c;
        c = after;
    }
    end_word(&reader);
    return reader.found;
}
