#include "supervisor/effects_survey.h"

#include "supervisor/effects_cordon.h"
#include "supervisor/effects_landlock.h"

static void tell_of_files(struct guards *guards, struct probes *probes, effects_survey_fn *tell)
{
    const char *detail = "by BPF-LSM";

    if (guards_cover_files(guards, probes) < 0)
        detail = landlock_version() < 0 ? "not enforced: neither BPF-LSM nor Landlock works"
                                        : "by Landlock, under `run` only: BPF-LSM does not work";
    tell("effects: read, write", detail);
}

static void tell_of_sockets(struct guards *guards, struct probes *probes, effects_survey_fn *tell)
{
    AUTO(cordon_close) struct cordon cordon = { 0 };
    AUTO(buf_free) struct buf detail = { 0 };

    int r = cordon_open(&cordon, guards, probes, getpid(), 0);
    if (r < 0)
        buf_printf(&detail, "not enforced: cannot make a cgroup and attach to it (%s)",
                   strerror(-r));
    tell("effects: connect", r < 0 ? buf_string(&detail) : "by cgroup programs");
}

void effects_survey(effects_survey_fn *tell)
{
    AUTO(probes_free) struct probes probes = { 0 };
    AUTO(guards_free) struct guards guards = { 0 };

    if (probes_load(&probes, &(struct gate_scope){ 0 }, NULL, -1) < 0)
        return;
    tell("effects: exec", "by a tracepoint");
    tell_of_sockets(&guards, &probes, tell);
    tell_of_files(&guards, &probes, tell);
}
