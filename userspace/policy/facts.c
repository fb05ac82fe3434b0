#include "policy/facts.h"

#include <errno.h>

#include "policy/labour.h"

static struct fact *add(struct facts *facts, struct question question, struct text key)
{
    struct fact *fact = arena_alloc(&facts->memory, 1, sizeof(*fact));
    const char *url = arena_copy(&facts->memory, text_of(question.url));

    question.subject.ptr = arena_copy(&facts->memory, question.subject);
    question.url = url;
    if (!fact || !url || !question.subject.ptr)
        return NULL;
    *fact = (struct fact){ .question = question, .number = facts->by_question.count };
    if (table_put(&facts->by_question, key, fact) < 0)
        return NULL;
    *(facts->last ? &facts->last->next : &facts->first) = fact;
    facts->last = fact;
    facts->unanswered++;
    return fact;
}

const struct fact *facts_ask(struct facts *facts, struct question question)
{
    static const struct fact too_many = { .answered = true, .error = -E2BIG };
    static const struct fact too_late = { .answered = true, .error = -ETIME };
    static const struct fact no_memory = { .answered = true, .error = -ENOMEM };
    const uint64_t key[] = { question.kind, table_hash(text_of(question.url)),
                             table_hash(question.subject), question.subject.len };

    const struct fact *fact = table_get(&facts->by_question, TABLE_KEY(key));
    if (fact && !text_equal(fact->question.subject, question.subject))
        return &too_many;
    if (fact && fact->answered)
        return fact;
    if (!fact && facts->closed)
        return &too_late;
    if (!fact && facts->by_question.count == FACTS_MAX)
        return &too_many;
    if (!fact && !add(facts, question, TABLE_KEY(key)))
        return &no_memory;
    facts->waits++;
    return NULL;
}

void facts_answer(struct facts *facts, struct fact *fact, int error, struct text answer)
{
    if (fact->answered)
        return;
    const char *copy = arena_copy(&facts->memory, answer);
    fact->answer = (struct text){ copy, copy ? answer.len : 0 };
    fact->error = copy ? error : -ENOMEM;
    fact->answered = true;
    facts->unanswered--;
}

void facts_await_labour(struct facts *facts)
{
    facts->unanswered += !facts->awaits_labour;
    facts->awaits_labour = true;
    facts->waits++;
}

void facts_end_labour(struct facts *facts, bool done)
{
    if (!facts->awaits_labour)
        return;
    facts->awaits_labour = false;
    facts->labour_failed = !done;
    facts->unanswered--;
}

void facts_fail(struct facts *facts, int error)
{
    facts_end_labour(facts, false);
    for (struct fact *fact = facts->first; fact; fact = fact->next)
        facts_answer(facts, fact, error, (struct text){ 0 });
}

void facts_clear(struct facts *facts)
{
    labour_free(facts->labour);
    arena_free(&facts->memory);
    table_free(&facts->by_question);
    *facts = (struct facts){ 0 };
}
