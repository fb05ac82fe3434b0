#include "engine/standing.h"

void standing_note_decision(struct standing *standing, const struct decision *decision)
{
    if (!verdict_refuses(decision->verdict))
        standing->allowed += decision->is_call && !decision->output.from_server;
    else if (decision->enforced)
        standing->refused++;
    else
        standing->would_refuse++;
}

bool standing_note_gap(struct standing *standing, const char *kind)
{
    for (size_t i = 0; i < STANDING_GAPS; i++) {
        if (!standing->gaps[i].kind)
            standing->gaps[i].kind = kind;
        if (strcmp(standing->gaps[i].kind, kind) == 0)
            return standing->gaps[i].count++ == 0;
    }
    return true;
}
