/* Temporary: lets the branch link while modules are written. Weak, so real ones win. */
#include "base/log.h"
#include "detect/secrets.h"
#include "export/metrics.h"
#include "export/reporter.h"
#include "export/service_client.h"
#include "policy/capture.h"
#include "policy/definitions.h"
#include "policy/handles.h"
#include "policy/history.h"
#include "workload/resolve.h"
#include <errno.h>
#pragma GCC diagnostic ignored "-Wunused-parameter"
#define W __attribute__((weak))
W const struct guard_kind argument_guards[1], history_guards[1];
W int read_roles(const struct field *f, void *p)
{
    return field_error(f, "scaffold");
}
W int read_approvers(const struct field *f, void *p)
{
    return field_error(f, "scaffold");
}
W int read_grants(const struct field *f, void *p)
{
    return field_error(f, "scaffold");
}
W int read_decision_service(const struct field *f, void *p)
{
    return field_error(f, "scaffold");
}
W int read_contracts(const struct field *f, void *p)
{
    return field_error(f, "scaffold");
}
W struct ledger *ledger_new(void)
{
    return malloc(1);
}
W void ledger_free(struct ledger *l)
{
    free(l);
}
W void ledger_sweep(struct ledger *l, struct moment n)
{
}
W void history_note_call(struct call *c)
{
}
W void history_serve_approvals(struct ledger *l, const struct judge_host *h, struct moment n,
                               struct text q, struct buf *r)
{
}
W int handle_rule_read(const struct field *f, struct handle_rule **r)
{
    return field_error(f, "scaffold");
}
W int handle_rule_verify(const struct handle_rule *r, const struct guard *g, struct policy *p,
                         struct policy_server *s)
{
    return 0;
}
W bool handle_rule_check(const struct handle_rule *r, struct call *c, const struct json_node *v,
                         struct text p)
{
    return false;
}
W void handles_note_request(struct session *s, const struct policy_server *e,
                            const struct envelope *r, const struct target *t)
{
}
W void handles_note_output(struct ledger *l, struct session *s, const struct policy_server *e,
                           struct moment n, struct text t)
{
}
W bool handles_await_output(const struct session *s)
{
    return false;
}
W void awaited_results_free(struct awaited_results *a)
{
}
W struct registry *registry_new(void)
{
    return malloc(1);
}
W void registry_free(struct registry *r)
{
    free(r);
}
W void registry_refresh(struct registry *r)
{
}
W void definitions_review(struct registry *r, const struct judge_host *h, struct session *s,
                          const struct policy *p, const struct policy_server *e)
{
}
W void definitions_forget(struct registry *r, struct session *s)
{
}
W struct text capture_describe(struct call *c)
{
    return (struct text){ 0 };
}
W int secrets_prepare(void)
{
    return 0;
}
W const char *secrets_find(struct text t)
{
    return NULL;
}
W void secrets_add_masked(struct buf *o, struct text t)
{
    buf_add_text(o, t);
}
W int path_resolve(const struct path_view *v, struct text p, bool c, struct buf *o)
{
    return -ENOSYS;
}
W struct service_client *service_client_new(void)
{
    return malloc(1);
}
W void service_client_free(struct service_client *c)
{
    free(c);
}
W int service_client_post(struct service_client *c, uint64_t t, const char *u, unsigned m,
                          struct text b)
{
    return -ENOSYS;
}
W int service_client_fd(const struct service_client *c)
{
    return -1;
}
W bool service_client_take(struct service_client *c, uint64_t *t, int *e, struct buf *a)
{
    return false;
}
W void reporter_set_policy_hash(struct reporter *r, const char *h)
{
}
W int metrics_listen(const char *a)
{
    return -ENOSYS;
}
W size_t metrics_size(void)
{
    return 1;
}
W void metrics_count_decision(struct metrics *m, const struct decision_report *r)
{
}
W void metrics_count_event(struct metrics *m, const struct event_report *r)
{
}
W void metrics_set_policy(struct metrics *m, const char *h)
{
}
W void metrics_set_ready(struct metrics *m, bool r)
{
}
W int metrics_serve(struct metrics *m, int f)
{
    return 0;
}
int command_approve(int, char **);
W int command_approve(int c, char **v)
{
    return 2;
}
int command_explain(int, char **);
W int command_explain(int c, char **v)
{
    return 2;
}
int command_learn(int, char **);
W int command_learn(int c, char **v)
{
    return 2;
}
int command_mode(int, char **);
W int command_mode(int c, char **v)
{
    return 2;
}
int command_pin(int, char **);
W int command_pin(int c, char **v)
{
    return 2;
}
int command_presets(int, char **);
W int command_presets(int c, char **v)
{
    return 2;
}
