#include "engine/inquiry.h"

#include <errno.h>
#include <sys/socket.h>

#include "engine/feed.h"
#include "engine/labourer.h"
#include "engine/previewer.h"
#include "engine/resolver.h"
#include "export/service_client.h"

#define SHORTEST_POLL_NS (100 * NS_PER_US)
#define LONGEST_POLL_NS (10 * NS_PER_MS)
#define MAX_MISSED_PREVIEWS 3 /* a new previewer loses those that are running */
#define NUMBER_BITS 12
_Static_assert(FACTS_MAX <= 1 << NUMBER_BITS, "a fact's number must fit its tag");

static uint64_t tag_of(const struct feed *feed, const struct fact *fact)
{
    return (uint64_t)feed->id << 32 | (uint32_t)(feed->inquiry.round << NUMBER_BITS) | fact->number;
}

static bool is_due(const struct fact *fact)
{
    return !fact->sent && !fact->answered;
}

static void note_sending(struct feed *feed, struct fact *fact, int error)
{
    fact->sent = true;
    if (error < 0)
        facts_answer(&feed->inquiry.facts, fact, error, (struct text){ 0 });
    else
        feed->inquiry.in_flight++;
}

static void ask_service(struct feed *feed, struct fact *fact)
{
    struct engine *engine = feed->engine;
    const struct question *question = &fact->question;

    if (!engine->services)
        engine->services = service_client_new();
    note_sending(feed, fact,
                 engine->services
                     ? service_client_post(engine->services, tag_of(feed, fact), question->url,
                                           question->timeout_ms, question->subject)
                     : -ENOMEM);
}

/* The previewer's deadline leaves its answer time to reach us. */
static void ask_previewer(struct feed *feed, struct fact *fact, uint64_t deadline_ns)
{
    uint64_t now_ns = monotonic_ns(), left_ns = deadline_ns > now_ns ? deadline_ns - now_ns : 0;
    const struct previewer_head head = { tag_of(feed, fact), now_ns + left_ns * 2 / 3 };
    bool is_stuck = feed->inquiry.missed_previews >= MAX_MISSED_PREVIEWS;

    if (is_stuck)
        feed->inquiry.missed_previews = 0;
    note_sending(feed, fact,
                 link_preview(&feed->engine->setup.link, feed->stream, feed->pid,
                              (struct text){ (const char *)&head, sizeof(head) },
                              fact->question.subject, is_stuck));
}

/* One packet's worth, starting at `first`. */
static void ask_resolver(struct feed *feed, struct fact *first)
{
    AUTO(buf_free) struct buf packet = { 0 };
    struct fact *end = first;

    for (; end && packet.len + RESOLVER_ITEM_BYTES <= RESOLVER_QUESTION_BYTES; end = end->next) {
        struct text path = end->question.subject;
        if (is_due(end) && path.len > RESOLVER_PATH_BYTES)
            note_sending(feed, end, -ENAMETOOLONG);
        if (!is_due(end))
            continue;
        struct resolver_item item = { .tag = tag_of(feed, end),
                                      .len = path.len,
                                      .clean_first = end->question.kind == FACT_CLEAN_PATH };
        buf_add(&packet, &item, sizeof(item));
        buf_add_text(&packet, path);
    }
    int r = packet.failed ? -ENOMEM
                          : link_resolve(&feed->engine->setup.link, feed->stream, feed->pid,
                                         buf_text(&packet), feed->inquiry.resolver_stuck);
    feed->inquiry.resolver_stuck = false;
    for (struct fact *fact = first; fact != end; fact = fact->next)
        if (is_due(fact))
            note_sending(feed, fact, r);
}

static void send_questions(struct feed *feed, uint64_t deadline_ns)
{
    struct inquiry *inquiry = &feed->inquiry;

    if (inquiry->in_flight)
        return;
    for (struct fact *fact = inquiry->facts.first; fact; fact = fact->next)
        if (is_due(fact) && fact->question.kind == FACT_SERVICE)
            ask_service(feed, fact);
        else if (is_due(fact) && fact->question.kind == FACT_PREVIEW)
            ask_previewer(feed, fact, deadline_ns);
    for (struct fact *fact = inquiry->facts.first; fact && !inquiry->in_flight; fact = fact->next)
        if (is_due(fact))
            ask_resolver(feed, fact);
}

static void expire(struct feed *feed)
{
    struct inquiry *inquiry = &feed->inquiry;

    for (const struct fact *fact = inquiry->facts.first; fact; fact = fact->next) {
        if (!fact->sent || fact->answered)
            continue;
        if (fact->question.kind == FACT_PREVIEW)
            inquiry->missed_previews++;
        else
            inquiry->resolver_stuck |= fact->question.kind != FACT_SERVICE;
    }
    facts_fail(&inquiry->facts, -ETIMEDOUT);
    inquiry->in_flight = 0;
}

bool inquiry_advance(struct feed *feed, struct piece *piece, const struct buf *message,
                     uint64_t deadline_ns)
{
    struct facts *facts = &feed->inquiry.facts;
    uint64_t now_ns = monotonic_ns();

    if (now_ns >= deadline_ns) {
        expire(feed);
        return true;
    }
    if (!feed->inquiry.labourer)
        feed->inquiry.hired_ns = now_ns;
    if (facts->awaits_labour)
        labourer_attend(&feed->inquiry.labourer, facts, buf_text(message));
    send_questions(feed, deadline_ns);
    uint64_t poll_ns =
        MIN(SHORTEST_POLL_NS + (now_ns - feed->inquiry.hired_ns) / 8, LONGEST_POLL_NS);
    piece->retry_ns = facts->awaits_labour ? now_ns + poll_ns : deadline_ns;
    return facts->unanswered == 0;
}

void inquiry_end(struct feed *feed, struct buf *message)
{
    struct inquiry *inquiry = &feed->inquiry;
    bool has_facts = inquiry->facts.first || inquiry->facts.closed || inquiry->facts.labour;

    if (inquiry->labourer)
        labourer_dismiss(MOVE(inquiry->labourer), &inquiry->facts, message);
    if (has_facts)
        facts_clear(&inquiry->facts);
    inquiry->in_flight = 0;
    inquiry->round++;
}

static void take_answer(struct engine *engine, uint64_t tag, int error, struct text answer)
{
    uint32_t id = tag >> 32;
    struct feed *feed = table_get(&engine->waiting, TABLE_KEY(id));
    struct fact *fact = feed ? feed->inquiry.facts.first : NULL;

    while (fact && tag_of(feed, fact) != tag)
        fact = fact->next;
    if (!fact || !fact->sent || fact->answered)
        return;
    if (fact->question.kind == FACT_PREVIEW)
        feed->inquiry.missed_previews = 0;
    facts_answer(&feed->inquiry.facts, fact, error, answer);
    if (--feed->inquiry.in_flight == 0)
        reads_retry(feed, false);
}

void inquiry_collect(struct engine *engine)
{
    AUTO(buf_free) struct buf body = { 0 };
    struct {
        struct resolver_item item;
        char path[RESOLVER_PATH_BYTES];
    } answer;
    uint64_t tag;
    int error;

    for (int i = 0; i < FACTS_MAX; i++) {
        ssize_t len = recv(engine->setup.answers_fd, &answer, sizeof(answer), MSG_DONTWAIT);
        if (len < (ssize_t)sizeof(answer.item))
            break;
        take_answer(engine, answer.item.tag, MIN(answer.item.error, 0),
                    (struct text){ answer.path, len - sizeof(answer.item) });
    }
    while (engine->services && service_client_take(engine->services, &tag, &error, &body)) {
        take_answer(engine, tag, error, buf_text(&body));
        buf_clear(&body);
    }
}
