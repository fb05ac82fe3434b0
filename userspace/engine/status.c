#include "engine/status.h"

#include <inttypes.h>

#include "engine/channel.h"
#include "engine/gaps.h"
#include "engine/hosts.h"
#include "mcp/catalog.h"

#define MAX_SERVERS_BYTES (112 * KIB)

struct row {
    struct report_source source;
    const struct policy_server *entry;
    const char *address;
    bool tls;
    const struct session *session; /* that has its contracts, or NULL */
    const struct standing *standing;
};

struct listing {
    struct buf *out;
    size_t shown;
    size_t omitted;
};

static void add_string(struct buf *out, const char *name, const char *value)
{
    if (!value)
        return;
    buf_printf(out, ",\"%s\":", name);
    buf_add_json_string(out, text_of(value));
}

static void add_row(struct listing *listing, const struct row *row)
{
    const struct standing *standing = row->standing;
    struct buf *out = listing->out;

    if (out->len > MAX_SERVERS_BYTES) {
        listing->omitted++;
        return;
    }
    buf_printf(out, "%s{\"pid\":%d", listing->shown++ ? "," : "", row->source.pid);
    add_string(out, "server", row->source.server);
    add_string(out, "workload", row->source.workload);
    add_string(out, "mode", policy_server_enforces(row->entry) ? "enforce" : "audit");
    add_string(out, "transport", row->source.transport);
    add_string(out, "address", row->address);
    if (row->tls)
        buf_add_string(out, ",\"tls\":true");
    const struct catalog *catalog =
        row->session ? conversation_catalog(row->session->conversation) : NULL;
    if (catalog && catalog->published)
        buf_printf(out, ",\"tools\":%zu", catalog->contracts.by_name.count);
    buf_printf(out,
               ",\"allowed\":%" PRIu64 ",\"refused\":%" PRIu64 ",\"would_refuse\":%" PRIu64
               ",\"not_covered\":{",
               standing->allowed, standing->refused, standing->would_refuse);
    for (size_t i = 0; i < STANDING_GAPS && standing->gaps[i].kind; i++)
        buf_printf(out, "%s\"%s\":%" PRIu64, i ? "," : "", standing->gaps[i].kind,
                   standing->gaps[i].count);
    buf_add_string(out, "}}");
}

static void add_servers(const struct engine *engine, struct listing *listing)
{
    TABLE_EACH(entry, &engine->channels) {
        const struct channel *channel = entry->value;
        if (channel->proven)
            add_row(listing, &(struct row){ .source = channel_source(channel),
                                            .entry = channel->entry,
                                            .session = &channel->session,
                                            .standing = &channel->standing });
    }
    TABLE_EACH(entry, &engine->listeners) {
        const struct listener *listener = entry->value;
        const struct visit *lender = listener->latest_lender;
        if (listener->proven || listener->standing.gaps[0].kind)
            add_row(listing, &(struct row){ .source = program_source(&listener->program),
                                            .entry = listener->program.entry,
                                            .address = unless_empty(listener->address),
                                            .tls = listener->tls,
                                            .session = lender ? &lender->session : NULL,
                                            .standing = &listener->standing });
    }
    TABLE_EACH(entry, &engine->hosts) {
        const struct host *host = entry->value;
        if (host->standing.gaps[0].kind)
            add_row(listing, &(struct row){ .source = program_source(&host->program),
                                            .entry = host->program.entry,
                                            .standing = &host->standing });
    }
}

void status_describe(const struct engine *engine, struct buf *out)
{
    struct listing listing = { .out = out };
    const char *separator = "";

    buf_add_string(out, "{\"format\":1");
    add_string(out, "policy_hash", policy_hash(engine->setup.policy));
    buf_add_string(out, ",\"servers\":[");
    add_servers(engine, &listing);
    buf_printf(out, "],\"servers_omitted\":%zu,\"losses\":{", listing.omitted);
    for (enum loss loss = 0; loss < LOSS_KINDS; loss++) {
        uint64_t count = __atomic_load_n(&engine->setup.board->losses[loss], __ATOMIC_RELAXED);
        if (!count)
            continue;
        buf_printf(out, "%s\"%s\":%" PRIu64, separator, gap_of_loss(loss)->kind, count);
        separator = ",";
    }
    buf_add_string(out, "}}");
}
