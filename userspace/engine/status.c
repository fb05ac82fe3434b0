#include "engine/status.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/version.h"
#include "engine/gaps.h"

#define GRADE_PATIENCE_NS NS_PER_S
#define PIECE_BYTES (8 * KIB)

enum part {
    PART_HEAD,
    PART_SERVERS,
    PART_DEFINITIONS,
    PART_NONE,
};

void status_writer_free(struct status_writer *writer)
{
    TABLE_EACH(entry, &writer->editions)
        edition_release(entry->value);
    table_free(&writer->editions);
    buf_free(&writer->walk.keys);
    buf_free(&writer->out);
}

/* `since` may be NULL. */
static void add_losses(struct buf *out, const struct engine *engine, const uint64_t *since)
{
    const char *separator = "";

    buf_add_string(out, ",\"losses\":{");
    for (enum loss loss = 0; loss < LOSS_KINDS; loss++) {
        uint64_t count = __atomic_load_n(&engine->setup.board->losses[loss], __ATOMIC_RELAXED) -
                         (since ? since[loss] : 0);
        if (!count)
            continue;
        buf_printf(out, "%s\"%s\":%" PRIu64, separator, gap_of_loss(loss)->kind, count);
        separator = ",";
    }
    buf_add_char(out, '}');
}

static void add_pulse(struct buf *out, const struct pulse *pulse)
{
    const struct recent_refusal *refusal;

    status_add_count(out, "allowed", pulse->allowed);
    status_add_count(out, "refused", pulse->refused);
    status_add_count(out, "would_refuse", pulse->would_refuse);
    buf_add_string(out, ",\"holds\":[");
    for (size_t i = 0; i < PULSE_HOLD_BUCKETS; i++)
        buf_printf(out, "%s%" PRIu64, i ? "," : "", pulse->holds[i]);
    buf_add_string(out, "],\"recent\":[");
    for (size_t age = 0; (refusal = pulse_recent(pulse, age)); age++) {
        buf_printf(out, "%s{\"pid\":%d", age ? "," : "", refusal->pid);
        status_add_count(out, "unix_ns", refusal->unix_ns);
        status_add_flag(out, "enforced", refusal->enforced);
        status_add_text(out, "server", text_of(refusal->server));
        status_add_text(out, "tool", text_of(refusal->tool));
        status_add_text(out, "rule", text_of(refusal->rule));
        status_add_text(out, "pointer", text_of(refusal->pointer));
        buf_add_char(out, '}');
    }
    buf_add_char(out, ']');
}

static void add_watch(struct buf *out, const struct engine *engine)
{
    const struct roster *roster = &engine->roster;

    buf_printf(out, ",\"watch\":{\"seconds\":%" PRIu64,
               (monotonic_ns() - roster->baseline.monotonic_ns) / NS_PER_S);
    status_add_count(out, "decisions",
                     pulse_count_decisions(&roster->pulse) - roster->baseline.decisions);
    status_add_count(out, "forgotten", roster->departed.forgotten);
    add_losses(out, engine, roster->baseline.losses);
    buf_add_char(out, '}');
}

static void add_head(const struct engine *engine, struct status_writer *writer)
{
    struct buf *out = &writer->out;

    buf_add_string(out, "{\"format\":1");
    if (writer->document == DOCUMENT_INVENTORY)
        status_add_text(out, "kind", TEXT("callgate-inventory"));
    status_add_text(out, "node", text_of(engine->roster.node));
    status_add_time(out, "time", unix_ns());
    status_add_text(out, "version", TEXT(CALLGATE_VERSION));
    status_add_text(out, "policy_hash", text_of(policy_hash(engine->setup.policy)));
    add_losses(out, engine, NULL);
    if (writer->document == DOCUMENT_SURVEY) {
        add_pulse(out, &engine->roster.pulse);
        add_watch(out, engine);
    }
    buf_add_string(out, ",\"servers_omitted\":0,\"servers\":[");
    writer->grades_due_ns = monotonic_ns() + GRADE_PATIENCE_NS;
    writer->part = PART_SERVERS;
}

static void keep_edition(struct status_writer *writer, struct edition *edition)
{
    struct text key = text_of(edition->key.text);

    if (table_get(&writer->editions, key))
        return;
    if (table_put(&writer->editions, key, edition) == 0)
        edition_share(edition);
    else
        writer->out.failed = true;
}

static void add_server(void *context, const struct roster_server *server)
{
    struct status_writer *writer = context;

    if (server->ended && writer->document == DOCUMENT_STATUS)
        return;
    int score = edition_score(server->edition);
    writer->awaits_grade = !server->grade && (score == SCORE_AWAITED || score >= 0) &&
                           monotonic_ns() < writer->grades_due_ns;
    if (writer->awaits_grade)
        return;
    if (server->edition && writer->document == DOCUMENT_INVENTORY)
        keep_edition(writer, server->edition);
    buf_add_string(&writer->out, writer->server_count++ ? "," : "");
    status_add_server(&writer->out, writer->document, server);
}

static void add_next_server(struct engine *engine, struct status_writer *writer)
{
    writer->awaits_grade = false;
    if (roster_step(engine, &writer->walk, add_server, writer)) {
        writer->out.failed |= writer->walk.keys.failed;
        if (writer->awaits_grade)
            roster_step_back(&writer->walk);
        return;
    }
    bool has_definitions = writer->document == DOCUMENT_INVENTORY;
    buf_add_string(&writer->out, has_definitions ? "],\"definitions\":{" : "]}\n");
    writer->part = has_definitions ? PART_DEFINITIONS : PART_NONE;
}

/* The value stays the same, but lies on one line and cannot steer a terminal: in valid JSON, ASCII
 * controls are white space, and all others are inside strings, where an escape may stand in. */
static void add_json_piece(struct buf *out, struct text piece)
{
    while (piece.len) {
        size_t len = 0;
        while (len < piece.len && piece.ptr[len] >= ' ' && piece.ptr[len] <= '~')
            len++;
        buf_add(out, piece.ptr, len);
        piece = text_skip(piece, len);
        if (piece.len == 0)
            return;
        len = utf8_decode(piece, &(uint32_t){ 0 }) ?: 1;
        if ((uint8_t)piece.ptr[0] >= ' ')
            buf_add_printable(out, (struct text){ piece.ptr, len });
        piece = text_skip(piece, len);
    }
}

static void add_next_piece(struct status_writer *writer)
{
    const struct table_entry *entry = writer->editions.first;
    struct buf *out = &writer->out;

    if (!entry) {
        buf_add_string(out, "}}\n");
        writer->part = PART_NONE;
        return;
    }
    struct edition *edition = entry->value;
    if (writer->tool == 0 && writer->offset == 0)
        buf_printf(out, "\"%s\":[", edition->key.text);
    if (writer->tool == edition->count) {
        buf_add_string(out, entry->next ? "]," : "]");
        table_remove(&writer->editions, text_of(edition->key.text));
        edition_release(edition);
        writer->tool = 0;
        return;
    }

    struct text rest = text_skip(edition->tools[writer->tool]->definition, writer->offset);
    struct text piece = text_clip(rest, PIECE_BYTES);
    add_json_piece(out, piece);
    writer->offset += piece.len;
    if (piece.len == rest.len) {
        buf_add_string(out, ++writer->tool < edition->count ? "," : "");
        writer->offset = 0;
    }
}

enum status_progress status_step(struct engine *engine, struct status_writer *writer)
{
    if (writer->part == PART_HEAD)
        add_head(engine, writer);
    else if (writer->part == PART_SERVERS)
        add_next_server(engine, writer);
    else if (writer->part == PART_DEFINITIONS)
        add_next_piece(writer);
    if (writer->part == PART_NONE)
        return STATUS_DONE;
    return writer->awaits_grade ? STATUS_WAITING : STATUS_MORE;
}
