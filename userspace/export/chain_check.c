#include "export/chain_check.h"

#include <inttypes.h>
#include <stdarg.h>

#define KEPT_HASH_BYTES CHAIN_SHORTEST_HASH_BYTES
#define RECORD_OPENING TEXT("{\"time\":\"")

struct chain {
    struct chain_head last;
    struct chain_place first_place, last_place;
    uint64_t first_seq;
    uint64_t anchored_seq;
    struct buf hashes; /* of the unbroken run of records that ends with `last` */
    struct chain *parent;
    uint64_t parent_seq;
};

/* Returns NULL if there are too many to keep. */
PRINTF(3)
static struct chain_finding *add(struct chain_findings *findings, struct chain_place place,
                                 const char *format, ...)
{
    AUTO(freep) char *text = NULL;
    va_list arguments;

    if (findings->count++ >= CHAIN_FINDINGS_KEPT)
        return NULL;
    struct chain_finding *finding = &findings->kept[findings->count - 1];
    finding->place = place;
    va_start(arguments, format);
    if (vasprintf(&text, format, arguments) < 0)
        text = NULL;
    va_end(arguments);
    buf_add_string(&finding->text, text ? text : "out of memory");
    return finding;
}

static const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

static struct chain *find_chain(const struct chain_check *check, uint64_t id)
{
    return table_get(&check->chains, TABLE_KEY(id));
}

/* NULL if that record has not been seen, or only before a break. */
static const char *hash_of(const struct chain *chain, uint64_t seq)
{
    if (seq > chain->last.seq || chain->last.seq - seq >= chain->hashes.len / KEPT_HASH_BYTES)
        return NULL;
    return chain->hashes.ptr + chain->hashes.len - (chain->last.seq - seq + 1) * KEPT_HASH_BYTES;
}

static void report_missing(struct chain_check *check, const struct chain *chain,
                           const struct chain_head *due)
{
    uint64_t first = chain && chain->last.seq < due->seq ? chain->last.seq + 1 : 1;
    uint64_t count = due->seq - first + 1;
    struct chain_finding *fault =
        first > 1 ? add(&check->faults, check->place,
                        "removed: %" PRIu64 " record%s before this line", count, plural(count))
                  : add(&check->faults, check->place, "removed: records before this line");

    if (fault) {
        fault->chain = due->chain;
        fault->first_due = first;
        fault->last_due = due->seq;
    }
}

static void report_late(struct chain_check *check, const struct chain_head *late)
{
    for (size_t i = 0; i < MIN(check->faults.count, CHAIN_FINDINGS_KEPT); i++) {
        struct chain_finding *fault = &check->faults.kept[i];
        if (fault->chain != late->chain || late->seq < fault->first_due ||
            late->seq > fault->last_due)
            continue;
        if (!fault->turned_up) {
            buf_clear(&fault->text);
            buf_printf(&fault->text, "reordered: %s:%" PRIu64 " belongs before this line",
                       check->place.file, check->place.line);
        }
        fault->turned_up = true;
        return;
    }
    add(&check->faults, check->place, "repeated: record %" PRIu64 " of this chain came earlier",
        late->seq);
}

/* Rotation deletes the oldest file, so what leads into the oldest that is left cannot be checked.
 * Nor can the past of a gate that shares the log and has long been silent; but such a gate never
 * opens a file with a link to that past. */
static bool may_come_from_deleted_file(const struct chain_check *check,
                                       const struct chain_link *link)
{
    return link->new_file && (check->records == 0 || check->records_in_file > 0);
}

static void check_previous(struct chain_check *check, const struct chain_link *link)
{
    const struct chain_head *previous = &link->previous;

    if (previous->seq == 0) {
        if (check->records)
            add(&check->notes, check->place, "a chain begins that is tied to none before it");
        return;
    }
    const struct chain *chain = find_chain(check, previous->chain);
    if (!chain || previous->seq < chain->first_seq) {
        if (may_come_from_deleted_file(check, link))
            add(&check->notes, check->place, "continues from an older file, which is not here");
        else
            report_missing(check, NULL, previous);
        return;
    }
    if (previous->seq > chain->last.seq) {
        report_missing(check, chain, previous);
        return;
    }
    const char *hash = hash_of(chain, previous->seq);
    if (!hash || memcmp(hash, previous->hash, KEPT_HASH_BYTES) == 0)
        return;
    add(&check->faults, chain->last_place,
        "edited: this line%s was given a new hash, which %s:%" PRIu64 " does not name",
        previous->seq == chain->last.seq ? "" : " or one before it", check->place.file,
        check->place.line);
}

static struct chain *begin_chain(struct chain_check *check, const struct chain_link *link)
{
    struct chain *chain = malloc(sizeof(*chain));

    if (!chain)
        return NULL;
    *chain = (struct chain){ .first_place = check->place,
                             .first_seq = link->self.seq,
                             .parent_seq = link->previous.seq };
    if (link->previous.seq)
        chain->parent = find_chain(check, link->previous.chain);
    if (table_put(&check->chains, TABLE_KEY(link->self.chain), chain) == 0)
        return chain;
    free(chain);
    return NULL;
}

static void look_for_anchors(struct chain_check *check, const struct chain_head *record)
{
    for (size_t i = 0; i < check->anchor_count; i++) {
        struct chain_anchor *anchor = &check->anchors[i];
        bool has_hash = memcmp(anchor->head.hash, record->hash, anchor->hash_bytes) == 0;
        bool has_place = anchor->head.chain == record->chain && anchor->head.seq == record->seq;

        if (has_place && !has_hash)
            add(&check->faults, check->place,
                "edited: this line is not the head given, so it or one before it was rewritten");
        if (has_place || has_hash) {
            anchor->head.chain = record->chain;
            anchor->head.seq = record->seq;
            anchor->found = check->place;
        }
    }
}

/* An edited line keeps the place that it claims, so that one edit makes one fault. */
static void take_record(struct chain_check *check, const struct chain_link *link, bool sound)
{
    struct chain *chain = find_chain(check, link->self.chain);
    bool is_late = chain && link->self.seq <= chain->last.seq;

    if (!sound)
        add(&check->faults, check->place, "edited: this line does not match its hash");
    else if (is_late)
        report_late(check, &link->self);
    else
        check_previous(check, link);
    check->records++;
    check->records_in_file++;
    look_for_anchors(check, &link->self);
    if (is_late || (!sound && chain && link->self.seq != chain->last.seq + 1))
        return;

    chain = chain ? chain : begin_chain(check, link);
    if (chain && link->self.seq != chain->last.seq + 1)
        buf_truncate(&chain->hashes, 0);
    if (chain) {
        buf_add(&chain->hashes, link->self.hash, KEPT_HASH_BYTES);
        chain->last = check->last = link->self;
        chain->last_place = check->place;
    }
    check->out_of_memory |= !chain || chain->hashes.failed;
}

/* Whether the object that the line opens also ends in it. */
static bool is_closed(struct text line)
{
    bool in_string = false;
    size_t depth = 0;

    for (size_t i = 0; i < line.len; i++) {
        if (in_string && line.ptr[i] == '\\')
            i++;
        else if (line.ptr[i] == '"')
            in_string = !in_string;
        else if (!in_string && line.ptr[i] == '{')
            depth++;
        else if (!in_string && line.ptr[i] == '}' && --depth == 0)
            return true;
    }
    return false;
}

static void take_unchained(struct chain_check *check, struct text line)
{
    bool opens = text_starts_with(line, RECORD_OPENING) || text_starts_with(RECORD_OPENING, line);

    if (opens && !is_closed(line)) {
        add(&check->notes, check->place, "unfinished, as after a crash or on a full disk");
    } else if (check->mixed) {
        check->other_lines++;
    } else if (!opens) {
        add(&check->faults, check->place, "edited: this line is not a record");
    } else if (check->records) {
        add(&check->faults, check->place, "edited: this record is not chained");
    } else if (check->older_records++ == 0) {
        check->first_older = check->place;
    }
}

void chain_check_begin_file(struct chain_check *check, const char *name)
{
    check->place = (struct chain_place){ name, 0 };
    check->records_in_file = 0;
}

void chain_check_line(struct chain_check *check, struct text line)
{
    struct chain_link link;

    /* What a terminal or an editor adds on the way is no part of a record. */
    if (check->place.line++ == 0)
        line = text_skip_bom(line);
    if (line.len && line.ptr[line.len - 1] == '\r')
        line.len--;
    if (line.len == 0)
        return;

    enum chain_state state = chain_read(line, &link);
    if (state == CHAIN_ABSENT)
        take_unchained(check, line);
    else
        take_record(check, &link, state == CHAIN_SOUND);
}

static void settle_anchor(struct chain_check *check, const struct chain_anchor *anchor)
{
    uint64_t seq = anchor->head.seq;
    struct chain *chain = seq ? find_chain(check, anchor->head.chain) : NULL;

    if (anchor->found.file) {
        /* A parent began before its child, so this ends. */
        for (; chain && seq > chain->anchored_seq; seq = chain->parent_seq, chain = chain->parent)
            chain->anchored_seq = seq;
    } else if (chain && seq > chain->last.seq) {
        add(&check->faults, chain->last_place,
            "truncated: the head given is %" PRIu64 " record%s after this line",
            seq - chain->last.seq, plural(seq - chain->last.seq));
    } else {
        AUTO(buf_free) struct buf hash = { 0 };
        chain_add_hash(&hash, anchor->head.hash, anchor->hash_bytes);
        add(&check->faults, (struct chain_place){ 0 },
            "truncated: no record has the hash %s; the log was cut or rewritten, unless that "
            "record's file has been rotated out",
            buf_string(&hash));
    }
}

static void count_anchored(struct chain_check *check)
{
    TABLE_EACH(entry, &check->chains) {
        const struct chain *chain = entry->value;
        if (chain->anchored_seq >= chain->first_seq)
            check->anchored_records += chain->anchored_seq - chain->first_seq + 1;
        else
            add(&check->notes, chain->first_place, "no head given vouches for this line's chain");
    }
}

void chain_check_end(struct chain_check *check)
{
    if (check->older_records)
        add(&check->notes, check->first_older,
            "%" PRIu64 " record%s without a chain, which nothing vouches for", check->older_records,
            plural(check->older_records));
    for (size_t i = 0; i < check->anchor_count; i++)
        settle_anchor(check, &check->anchors[i]);
    if (check->anchor_count && !check->faults.count)
        count_anchored(check);
}

void chain_check_free(struct chain_check *check)
{
    TABLE_EACH(entry, &check->chains) {
        struct chain *chain = entry->value;
        buf_free(&chain->hashes);
        free(chain);
    }
    table_free(&check->chains);
    for (size_t i = 0; i < CHAIN_FINDINGS_KEPT; i++) {
        buf_free(&check->faults.kept[i].text);
        buf_free(&check->notes.kept[i].text);
    }
}
