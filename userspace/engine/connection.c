#include "engine/connection.h"

#include <errno.h>

#include "engine/intake.h"
#include "engine/responses.h"
#include "engine/slots.h"

static bool judge_piece(struct feed *feed, struct piece *piece, enum patience patience)
{
    struct connection *connection = (struct connection *)feed;
    struct program *program = &connection->host->program;

    if (piece->event.kind == EVENT_OFFERED) {
        responses_take_offer(connection, piece);
        return true;
    }
    if (!piece->started && tenancy_delays(&program->tenancy, feed, piece, patience))
        return false;
    if (piece->started || !program_is_spared(program))
        return intake_judge(feed, piece, patience);
    if (connection->course == COURSE_FOLLOWING)
        connection_set_course(connection, COURSE_SEEKING);
    host_note_traffic(connection->host, piece->bytes.len, piece_is_held(piece));
    return true;
}

static const struct feed_kind http = { judge_piece, responses_take_write, NULL };

void connection_charge(struct connection *connection)
{
    size_t memory = connection->requests_memory + connection->out_patches.bytes.capacity +
                    connection->patches.list.capacity + connection->patches.bytes.capacity +
                    (connection->http ? http_memory(connection->http) : 0);

    connection->feed.engine->http_memory += memory - connection->charged;
    connection->charged = memory;
}

void connection_set_course(struct connection *connection, enum course course)
{
    connection->course = course;
    requests_drop_ready(connection);
    http_free(MOVE(connection->http));
    buf_free(&connection->spans);
    connection->advice.read_from =
        course == COURSE_IGNORING && !connection->patches.end ? ADVICE_NEVER : 0;
    connection->advice.write_from = course == COURSE_IGNORING ? ADVICE_NEVER : 0;
    connection->advice.hold |= course == COURSE_ENDING;
    board_advise(connection->feed.engine->setup.board, &connection->advice);
    connection_charge(connection);
}

static void free_connection(struct connection *connection)
{
    struct engine *engine = connection->feed.engine;

    table_remove(&engine->connections, TABLE_KEY(connection->feed.id));
    reads_free(&connection->feed);
    requests_drop_ready(connection);
    http_free(connection->http);
    buf_free(&connection->spans);
    patches_free(&connection->patches);
    patches_free(&connection->out_patches);
    engine->http_memory -= connection->charged;
    listener_put(connection->listener);
    host_put(connection->host);
    free(connection);
}

/* Not before its reads are done: a server that is only audited can be gone while they wait. */
static void close_connection(struct connection *connection)
{
    connection->feed.closed = true;
    if (!connection->feed.reads.first)
        free_connection(connection);
}

static struct peer peer_of(const struct opening *opening)
{
    struct peer peer = {
        .family = opening->family == SOCKET_IP     ? PEER_IP
                  : opening->family == SOCKET_UNIX ? PEER_UNIX
                                                   : PEER_UNKNOWN,
        .tls = opening->tls,
        .port = opening->port,
        .local_port = opening->local_port,
        .uid = opening->uid,
    };

    memcpy(peer.address, opening->address, sizeof(peer.address));
    memcpy(peer.local_address, opening->local_address, sizeof(peer.local_address));
    return peer;
}

static struct connection *add_connection(struct engine *engine, uint32_t id, struct host *host,
                                         const struct opening *opening)
{
    /* The probes follow no more than this, so we have missed a close. If the oldest is open after
     * all, it is introduced again. */
    if (engine->connections.count >= GATE_CONNECTIONS) {
        close_connection(engine->connections.first->value);
        board_begin_era(engine->setup.board);
    }
    struct listener *listener = host_listener(host, opening);
    struct connection *connection = listener ? calloc(1, sizeof(*connection)) : NULL;
    if (!connection || table_put(&engine->connections, TABLE_KEY(id), connection) < 0) {
        if (listener)
            listener_put(listener);
        free(connection);
        return NULL;
    }
    connection->feed = (struct feed){ .kind = &http, .engine = engine, .id = id };
    connection->listener = listener;
    connection->peer = peer_of(opening);
    connection->fresh = opening->fresh;
    connection->advice.connection = id;
    STAILQ_INIT(&connection->ready);
    return connection;
}

/* Also when another process has taken a known connection over. */
static void take_opening(struct engine *engine, struct connection *connection,
                         const struct event *event, const struct opening *opening)
{
    struct host *host = host_take(engine, opening, (pid_t)event->pid);
    if (!host)
        return;

    if (connection)
        host_put(connection->host);
    else
        connection = add_connection(engine, event->stream, host, opening);
    if (!connection) {
        host_put(host);
        return;
    }
    connection->host = host;
    connection->feed.stream = host->id;
    connection->feed.pid = (pid_t)event->pid;
}

/* It was an earlier engine that was told of it. */
static struct connection *ask_for_opening(struct engine *engine, const struct event *event)
{
    struct opening opening;

    if (link_introduce(&engine->setup.link, event->stream, &opening) == 0)
        take_opening(engine, NULL, event, &opening);
    return table_get(&engine->connections, TABLE_KEY(event->stream));
}

void connections_take_event(struct engine *engine, const struct event *event, struct text bytes)
{
    struct connection *connection = table_get(&engine->connections, TABLE_KEY(event->stream));

    if (!connection && (event->flags & EVENT_HELD) && event->offset == 0)
        connection = ask_for_opening(engine, event);
    if (event->kind == EVENT_OPENED && bytes.len == sizeof(struct opening)) {
        take_opening(engine, connection, event, (const struct opening *)bytes.ptr);
    } else if (!connection) {
        if (event->kind == EVENT_READ && event->offset == 0 && !(event->flags & EVENT_CLOSES))
            board_count_loss(engine->setup.board, LOSS_READ, 1);
        slots_forsake(engine->setup.board, &engine->setup.link, event->ticket);
    } else if (event->kind == EVENT_READ || event->kind == EVENT_OFFERED) {
        reads_take_chunk(&connection->feed, event, bytes);
    } else if (event->kind == EVENT_WROTE) {
        reads_take_write(&connection->feed, event, bytes);
    } else if (event->kind == EVENT_CLOSED) {
        close_connection(connection);
    }
}

void connections_note_exit(struct engine *engine, const struct host *host)
{
    TABLE_EACH(entry, &engine->connections)
        if (((struct connection *)entry->value)->host == host)
            close_connection(entry->value);
}

void connections_tick(struct engine *engine, uint64_t now_ns)
{
    TABLE_EACH(entry, &engine->connections) {
        struct connection *connection = entry->value;
        reads_expire(&connection->feed, now_ns);
        if (connection->feed.closed)
            close_connection(connection);
    }
}

void connection_note_proof(struct connection *connection)
{
    listener_note_proof(connection->listener);
    host_note_proof(connection->host);
}

void connection_note_mcp(struct connection *connection)
{
    if (program_is_named(&connection->host->program))
        connection_note_proof(connection);
    if (connection->advice.hold)
        return;
    connection->advice.hold = true;
    board_advise(connection->feed.engine->setup.board, &connection->advice);
}

static int alter(struct connection *connection, struct piece *piece, size_t mark,
                 struct alteration alteration)
{
    AUTO(buf_free) struct buf bytes = { 0 };

    alteration.offset =
        patches_render(&connection->patches, mark, piece->bytes, piece->event.position, &bytes);
    alteration.kill |= bytes.failed;
    if (!bytes.failed)
        alteration.bytes = buf_text(&bytes);
    if (!piece_is_held(piece))
        return -ESTALE;
    if (!alteration.bytes.len && !alteration.kill && !alteration.hang_up)
        return 0;

    int r = link_alter(&connection->feed.engine->setup.link, piece->event.ticket, &alteration);
    if (r != 0)
        piece_release(&connection->feed, piece);
    return r;
}

int connection_alter(struct connection *connection, struct piece *piece, size_t mark, bool kill)
{
    return alter(connection, piece, mark, (struct alteration){ .kill = kill });
}

int connection_end(struct connection *connection, struct piece *piece, uint64_t position, bool kill)
{
    size_t mark = patches_mark(&connection->patches);

    patches_fill(&connection->patches, position, UINT64_MAX / 2, SPOILER);
    connection->course = COURSE_ENDING;
    /* What comes before `position` may still be waiting in the socket, and is read all the same. */
    return alter(connection, piece, mark, (struct alteration){ .kill = kill, .hang_up = true });
}
