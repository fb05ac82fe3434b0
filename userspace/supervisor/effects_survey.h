/* Which `effects` this node can enforce, found by trying. It restricts no process. */
#pragma once

typedef void effects_survey_fn(const char *name, const char *detail);

void effects_survey(effects_survey_fn *tell);
