# promtool test rules alerts_test.yaml
#
# A sample a minute. Each test has series that must not fire, or a time at which none may.
rule_files: [alerts.yaml]
tests:
  - name: a restart and another job's failure are not an agent that is down
    interval: 1m
    input_series:
      - {series: 'up{instance="n1", job="mcp/callgate"}', values: 1 0x10}
      - {series: 'up{instance="n2", job="mcp/callgate"}', values: 1 0 0 1x10}
      - {series: 'up{instance="n1", job="node"}', values: 0x10}
    alert_rule_test:
      - {eval_time: 2m, alertname: CallgateDown, exp_alerts: []}
      - eval_time: 5m
        alertname: CallgateDown
        exp_alerts:
          - exp_labels: {severity: critical, instance: n1, job: mcp/callgate}
            exp_annotations:
              summary: n1 does not answer, so its servers may be ungated.
              runbook: docs/runbook.md#callgatedown

  - name: the last agent leaves service discovery
    interval: 1m
    input_series:
      - {series: 'up{instance="n1", job="callgate"}', values: 1x5 stale}
      - {series: 'up{instance="n1", job="node"}', values: 1x20}
    alert_rule_test:
      - {eval_time: 10m, alertname: CallgateAbsent, exp_alerts: []}
      - eval_time: 17m
        alertname: CallgateAbsent
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: Prometheus knows of no callgate agent.
              runbook: docs/runbook.md#callgateabsent

  - name: start-up is no fault
    interval: 1m
    input_series:
      - {series: 'callgate_ready{instance="n1"}', values: 0x10}
      - {series: 'callgate_ready{instance="n2"}', values: 0 0 1x10}
    alert_rule_test:
      - {eval_time: 1m, alertname: CallgateNotReady, exp_alerts: []}
      - eval_time: 4m
        alertname: CallgateNotReady
        exp_alerts:
          - exp_labels: {severity: critical, instance: n1}
            exp_annotations:
              summary: n1 is running but not watching.
              runbook: docs/runbook.md#callgatenotready

  - name: one restart is an upgrade
    interval: 1m
    input_series:
      - {series: 'callgate_start_time_seconds{instance="n1"}', values: 1 60 60 180 180 300x5}
      - {series: 'callgate_start_time_seconds{instance="n2"}', values: 1 60x10}
    alert_rule_test:
      - {eval_time: 4m, alertname: CallgateRestarting, exp_alerts: []}
      - eval_time: 6m
        alertname: CallgateRestarting
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1}
            exp_annotations:
              summary: n1 started 3 times in 30 minutes.
              runbook: docs/runbook.md#callgaterestarting

  - name: an engine's death is told for a while
    interval: 1m
    input_series:
      - {series: 'callgate_engine_restarts_total{instance="n1"}', values: 0 0 1x30}
      - {series: 'callgate_engine_restarts_total{instance="n2"}', values: 2x30}
    alert_rule_test:
      - eval_time: 3m
        alertname: CallgateEngineDied
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1}
            exp_annotations:
              summary: The engine of n1 died and was replaced.
              runbook: docs/runbook.md#callgateenginedied
      - {eval_time: 20m, alertname: CallgateEngineDied, exp_alerts: []}

  - name: the heartbeat stops
    interval: 1m
    input_series:
      - {series: 'callgate_heartbeat_age_seconds{instance="n1"}', values: 0.5 30+60x5}
      - {series: 'callgate_heartbeat_age_seconds{instance="n2"}', values: 0.5 12 0.5x5}
    alert_rule_test:
      - {eval_time: 1m, alertname: CallgateEngineStuck, exp_alerts: []}
      - eval_time: 2m
        alertname: CallgateEngineStuck
        exp_alerts:
          - exp_labels: {severity: critical, instance: n1}
            exp_annotations:
              summary: The engine of n1 has stopped judging.
              runbook: docs/runbook.md#callgateenginestuck

  - name: a restart of the API server is borne
    interval: 1m
    input_series:
      - {series: 'callgate_pod_watch_failing{instance="n1"}', values: 0 1x7}
      - {series: 'callgate_pod_watch_failing{instance="n2"}', values: 0 1 1 0x5}
    alert_rule_test:
      - {eval_time: 2m, alertname: CallgatePodsUnwatched, exp_alerts: []}
      - eval_time: 6m
        alertname: CallgatePodsUnwatched
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1}
            exp_annotations:
              summary: n1 cannot watch its pods, so new ones have no identity.
              runbook: docs/runbook.md#callgatepodsunwatched

  - name: slow holds count only when they are many, and not on an idle agent
    interval: 1m
    input_series:
      - series: 'callgate_hold_seconds_bucket{instance="n1", operation="read", le="0.1"}'
        values: 0+950x20
      - series: 'callgate_hold_seconds_bucket{instance="n1", operation="read", le="1"}'
        values: 0+1000x20
      - series: 'callgate_hold_seconds_bucket{instance="n1", operation="read", le="+Inf"}'
        values: 0+1000x20
      - {series: 'callgate_hold_seconds_count{instance="n1", operation="read"}', values: 0+1000x20}
      - series: 'callgate_hold_seconds_bucket{instance="n2", operation="read", le="0.1"}'
        values: 0+995x20
      - series: 'callgate_hold_seconds_bucket{instance="n2", operation="read", le="1"}'
        values: 0+1000x20
      - series: 'callgate_hold_seconds_bucket{instance="n2", operation="read", le="+Inf"}'
        values: 0+1000x20
      - {series: 'callgate_hold_seconds_count{instance="n2", operation="read"}', values: 0+1000x20}
      - series: 'callgate_hold_seconds_bucket{instance="n3", operation="read", le="0.1"}'
        values: 0+0x20
      - series: 'callgate_hold_seconds_bucket{instance="n3", operation="read", le="1"}'
        values: 0+1x20
      - series: 'callgate_hold_seconds_bucket{instance="n3", operation="read", le="+Inf"}'
        values: 0+1x20
      - {series: 'callgate_hold_seconds_count{instance="n3", operation="read"}', values: 0+1x20}
    alert_rule_test:
      - {eval_time: 5m, alertname: CallgateHoldsSlow, exp_alerts: []}
      - eval_time: 15m
        alertname: CallgateHoldsSlow
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, operation: read}
            exp_annotations:
              summary: On n1, over 1% of reads are held for more than 100 ms.
              runbook: docs/runbook.md#callgateholdsslow

  - name: one burst is what the ring is for
    interval: 1m
    input_series:
      - {series: 'callgate_ring_peak_bytes{instance="n1"}', values: 60x10}
      - {series: 'callgate_ring_size_bytes{instance="n1"}', values: 100x10}
      - {series: 'callgate_ring_peak_bytes{instance="n2"}', values: 90 90 1x10}
      - {series: 'callgate_ring_size_bytes{instance="n2"}', values: 100x10}
    alert_rule_test:
      - {eval_time: 1m, alertname: CallgateRingFilling, exp_alerts: []}
      - eval_time: 6m
        alertname: CallgateRingFilling
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1}
            exp_annotations:
              summary: The event ring of n1 gets 60% full.
              runbook: docs/runbook.md#callgateringfilling

  - name: one unjudged call is enough
    interval: 1m
    input_series:
      - {series: 'callgate_unjudged_total{instance="n1", kind="hold.expired"}', values: 0x20 1x30}
      - {series: 'callgate_unjudged_total{instance="n2", kind="hold.expired"}', values: 0x50}
      - series: 'callgate_unjudged_total{instance="n1", kind="stream.before_first_answer"}'
        values: 1+1x50
    alert_rule_test:
      - {eval_time: 20m, alertname: CallgateCallsUnjudged, exp_alerts: []}
      - eval_time: 21m
        alertname: CallgateCallsUnjudged
        exp_alerts:
          - exp_labels: {severity: critical, instance: n1, kind: hold.expired}
            exp_annotations:
              summary: On n1, calls ran without a verdict (hold.expired).
              runbook: docs/runbook.md#callgatecallsunjudged
      - {eval_time: 40m, alertname: CallgateCallsUnjudged, exp_alerts: []}

  - name: calls unjudged before the first scrape are told, and not again after an outage
    interval: 1m
    input_series:
      - series: 'callgate_unjudged_total{instance="n1", kind="hold.expired"}'
        values: 3x30 _x30 3x30
    alert_rule_test:
      - eval_time: 0m
        alertname: CallgateCallsUnjudged
        exp_alerts:
          - exp_labels: {severity: critical, instance: n1, kind: hold.expired}
            exp_annotations:
              summary: On n1, calls ran without a verdict (hold.expired).
              runbook: docs/runbook.md#callgatecallsunjudged
      - {eval_time: 20m, alertname: CallgateCallsUnjudged, exp_alerts: []}
      - {eval_time: 65m, alertname: CallgateCallsUnjudged, exp_alerts: []}

  - name: calls stopped before the first scrape, and a server killed later
    interval: 1m
    input_series:
      - {series: 'callgate_gaps_total{instance="n1", kind="hold.abandoned"}', values: 2x18}
      - {series: 'callgate_gaps_total{instance="n1", kind="hold.killed"}', values: 0x16 1 1}
      - {series: 'callgate_gaps_total{instance="n1", kind="hold.expired"}', values: 0+1x18}
    alert_rule_test:
      - eval_time: 0m
        alertname: CallgateFailedClosed
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, kind: hold.abandoned}
            exp_annotations:
              summary: n1 stopped calls that it could not judge (hold.abandoned).
              runbook: docs/runbook.md#callgatefailedclosed
      - {eval_time: 16m, alertname: CallgateFailedClosed, exp_alerts: []}
      - eval_time: 18m
        alertname: CallgateFailedClosed
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, kind: hold.killed}
            exp_annotations:
              summary: n1 stopped calls that it could not judge (hold.killed).
              runbook: docs/runbook.md#callgatefailedclosed

  - name: the calls that follow an agent's start are expected
    interval: 1m
    input_series:
      - series: 'callgate_unjudged_total{instance="n1", kind="stream.before_first_answer"}'
        values: 0+1x40
      - series: 'callgate_unjudged_total{instance="n2", kind="stream.before_first_answer"}'
        values: 0 9x40
    alert_rule_test:
      - {eval_time: 10m, alertname: CallgateGatedLate, exp_alerts: []}
      - eval_time: 35m
        alertname: CallgateGatedLate
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, kind: stream.before_first_answer}
            exp_annotations:
              summary: On n1, servers keep taking calls before they are recognised.
              runbook: docs/runbook.md#callgategatedlate

  - name: stages with alerts of their own are left to them
    interval: 1m
    input_series:
      - {series: 'callgate_losses_total{instance="n1", stage="capture"}', values: 0 0 5x20}
      - {series: 'callgate_losses_total{instance="n1", stage="coverage"}', values: 0+1x20}
      - {series: 'callgate_losses_total{instance="n1", stage="hold"}', values: 0+1x20}
      - {series: 'callgate_losses_total{instance="n1", stage="engine"}', values: 0+1x20}
      - {series: 'callgate_losses_total{instance="n1", stage="record"}', values: 0+1x20}
      - {series: 'callgate_losses_total{instance="n1", stage="export"}', values: 0+1x20}
    alert_rule_test:
      - {eval_time: 1m, alertname: CallgateLosses, exp_alerts: []}
      - eval_time: 3m
        alertname: CallgateLosses
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, stage: capture}
            exp_annotations:
              summary: n1 has losses at the capture stage.
              runbook: docs/runbook.md#callgatelosses

  - name: a lost record, and a counter that a restart has reset
    interval: 1m
    input_series:
      - {series: 'callgate_losses_total{instance="n1", stage="record"}', values: 0 0 1x20}
      - {series: 'callgate_losses_total{instance="n2", stage="record"}', values: 7 7 0x20}
      - {series: 'callgate_losses_total{instance="n1", stage="export"}', values: 0+1x20}
    alert_rule_test:
      - eval_time: 3m
        alertname: CallgateRecordsLost
        exp_alerts:
          - exp_labels: {severity: critical, instance: n1, stage: record}
            exp_annotations:
              summary: n1 is losing records.
              runbook: docs/runbook.md#callgaterecordslost
      - {eval_time: 20m, alertname: CallgateRecordsLost, exp_alerts: []}

  - name: a collector's restart is borne
    interval: 1m
    input_series:
      - {series: 'callgate_losses_total{instance="n1", stage="export"}', values: 0+10x20}
      - {series: 'callgate_losses_total{instance="n2", stage="export"}', values: 0 500x20}
    alert_rule_test:
      - {eval_time: 4m, alertname: CallgateExportLosses, exp_alerts: []}
      - eval_time: 12m
        alertname: CallgateExportLosses
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, stage: export}
            exp_annotations:
              summary: n1 is dropping what it should send to the collector.
              runbook: docs/runbook.md#callgateexportlosses

  - name: a spool that drains, or keeps moving, is doing its job
    interval: 1m
    input_series:
      - {series: 'callgate_spooled{instance="n1", signal="traces"}', values: 4x16}
      - {series: 'callgate_spooled{instance="n1", signal="logs"}', values: 9x5 0x11}
      - {series: 'callgate_spooled{instance="n2", signal="traces"}', values: 3x3 2x3 5 4x3 1x3}
    alert_rule_test:
      - {eval_time: 5m, alertname: CallgateSpoolWaiting, exp_alerts: []}
      - eval_time: 15m
        alertname: CallgateSpoolWaiting
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, signal: traces}
            exp_annotations:
              summary: n1 has traces on disk that the collector has not taken.
              runbook: docs/runbook.md#callgatespoolwaiting

  - name: a typo that is soon mended is borne
    interval: 1m
    input_series:
      - {series: 'callgate_policy_last_reload_successful{instance="n1"}', values: 1 0x10}
      - {series: 'callgate_policy_last_reload_successful{instance="n2"}', values: 1 0 0 1x10}
    alert_rule_test:
      - {eval_time: 2m, alertname: CallgatePolicyNotLoaded, exp_alerts: []}
      - eval_time: 7m
        alertname: CallgatePolicyNotLoaded
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1}
            exp_annotations:
              summary: n1 could not load its new policy, and keeps the old one.
              runbook: docs/runbook.md#callgatepolicynotloaded

  - name: a rollout that ends, and one that does not
    interval: 1m
    input_series:
      - {series: 'callgate_policy_info{instance="n1", job="stuck", hash="a"}', values: 1x40}
      - {series: 'callgate_policy_info{instance="n2", job="stuck", hash="b"}', values: 1x40}
      - {series: 'callgate_policy_info{instance="n3", job="stuck", hash="b"}', values: 1x40}
      - {series: 'callgate_policy_info{instance="n4", job="done", hash="b"}', values: 1x40}
      - {series: 'callgate_policy_info{instance="n5", job="done", hash="a"}', values: 1x9 stale}
      - {series: 'callgate_policy_info{instance="n5", job="done", hash="b"}', values: _x10 1x30}
    alert_rule_test:
      - {eval_time: 9m, alertname: CallgatePoliciesDiffer, exp_alerts: []}
      - eval_time: 35m
        alertname: CallgatePoliciesDiffer
        exp_alerts:
          - exp_labels: {severity: warning, job: stuck}
            exp_annotations:
              summary: The agents of stuck have 2 different policies.
              runbook: docs/runbook.md#callgatepoliciesdiffer

  - name: an override that was left on
    interval: 1m
    input_series:
      - {series: 'callgate_mode_override{instance="n1", mode="lockdown"}', values: 1x20}
      - {series: 'callgate_mode_override{instance="n1", mode="audit"}', values: 0x20}
    alert_rule_test:
      - {eval_time: 10m, alertname: CallgateModeOverridden, exp_alerts: []}
      - eval_time: 16m
        alertname: CallgateModeOverridden
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, mode: lockdown}
            exp_annotations:
              summary: n1 is held in lockdown mode, whatever its policy says.
              runbook: docs/runbook.md#callgatemodeoverridden

  - name: refusals count across agents, when they are both many and a large share
    interval: 1m
    input_series:
      - series: 'callgate_calls_total{instance="n1", server="files", outcome="refused"}'
        values: 0+10x30
      - series: 'callgate_calls_total{instance="n2", server="files", outcome="allowed"}'
        values: 0+10x30
      - series: 'callgate_calls_total{instance="n1", server="busy", outcome="refused"}'
        values: 0+10x30
      - series: 'callgate_calls_total{instance="n1", server="busy", outcome="allowed"}'
        values: 0+900x30
      - series: 'callgate_calls_total{instance="n1", server="quiet", outcome="refused"}'
        values: 0+1x30
      - series: 'callgate_calls_total{instance="n1", server="audited", outcome="would_refuse"}'
        values: 0+50x30
    alert_rule_test:
      - {eval_time: 8m, alertname: CallgateManyRefusals, exp_alerts: []}
      - eval_time: 25m
        alertname: CallgateManyRefusals
        exp_alerts:
          - exp_labels: {severity: warning, server: files}
            exp_annotations:
              summary: 50% of the calls to files are refused.
              runbook: docs/runbook.md#callgatemanyrefusals

  - name: the first kill, whose series is new, and the second
    interval: 1m
    input_series:
      - series: 'callgate_decisions_total{instance="n1", verdict="kill", enforced="true", rule="path.escape"}'
        values: _x5 1x29 2x10
      - series: 'callgate_decisions_total{instance="n1", verdict="kill", enforced="false", rule="path.escape"}'
        values: 1+1x40
      - series: 'callgate_decisions_total{instance="n1", verdict="deny", enforced="true", rule="path.escape"}'
        values: 1+1x40
    alert_rule_test:
      - eval_time: 5m
        alertname: CallgateServerKilled
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, verdict: kill, enforced: "true", rule: path.escape}
            exp_annotations:
              summary: n1 killed a server for path.escape.
              runbook: docs/runbook.md#callgateserverkilled
      - {eval_time: 25m, alertname: CallgateServerKilled, exp_alerts: []}
      - eval_time: 36m
        alertname: CallgateServerKilled
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, verdict: kill, enforced: "true", rule: path.escape}
            exp_annotations:
              summary: n1 killed a server for path.escape.
              runbook: docs/runbook.md#callgateserverkilled

  - name: the first refused effect, whose series is new, and the second
    interval: 1m
    input_series:
      - series: 'callgate_effects_total{instance="n1", verdict="deny", enforced="true", kind="exec"}'
        values: _x5 1x29 2x10
      - series: 'callgate_effects_total{instance="n1", verdict="deny", enforced="false", kind="exec"}'
        values: 1+1x40
      - series: 'callgate_effects_total{instance="n1", verdict="allow", enforced="true", kind="exec"}'
        values: 1+1x40
    alert_rule_test:
      - eval_time: 5m
        alertname: CallgateEffectRefused
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, verdict: deny, enforced: "true", kind: exec}
            exp_annotations:
              summary: On n1, a server was stopped from an unlisted exec.
              runbook: docs/runbook.md#callgateeffectrefused
      - {eval_time: 25m, alertname: CallgateEffectRefused, exp_alerts: []}
      - eval_time: 36m
        alertname: CallgateEffectRefused
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, verdict: deny, enforced: "true", kind: exec}
            exp_annotations:
              summary: On n1, a server was stopped from an unlisted exec.
              runbook: docs/runbook.md#callgateeffectrefused

  - name: drift on many agents is one alert, until it is accepted
    interval: 1m
    input_series:
      - series: 'callgate_drifted_tools{instance="n1", server="files", server_namespace="a"}'
        values: 1x9 0x5
      - series: 'callgate_drifted_tools{instance="n2", server="files", server_namespace="a"}'
        values: 2x9 0x5
      - series: 'callgate_drifted_tools{instance="n1", server="search", server_namespace="a"}'
        values: 0x15
    alert_rule_test:
      - eval_time: 6m
        alertname: CallgateToolDrift
        exp_alerts:
          - exp_labels: {severity: warning, server: files, server_namespace: a}
            exp_annotations:
              summary: files publishes tool definitions that are not accepted.
              runbook: docs/runbook.md#callgatetooldrift
      - {eval_time: 11m, alertname: CallgateToolDrift, exp_alerts: []}

  - name: a finding before the first scrape, and a later one; honest servers shadow each other
    interval: 1m
    input_series:
      - series: 'callgate_events_total{instance="n1", event="finding", kind="contract.hidden_text"}'
        values: 1x69 2x5
      - series: 'callgate_events_total{instance="n1", event="finding", kind="http.unauthenticated"}'
        values: 0x75
      - series: 'callgate_events_total{instance="n1", event="finding", kind="contract.shadow"}'
        values: 1+1x75
      - series: 'callgate_events_total{instance="n1", event="pin", kind="baseline"}'
        values: 1+1x75
    alert_rule_test:
      - eval_time: 0m
        alertname: CallgateFinding
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, event: finding, kind: contract.hidden_text}
            exp_annotations:
              summary: n1 found contract.hidden_text in a server.
              runbook: docs/runbook.md#callgatefinding
      - {eval_time: 65m, alertname: CallgateFinding, exp_alerts: []}
      - eval_time: 71m
        alertname: CallgateFinding
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, event: finding, kind: contract.hidden_text}
            exp_annotations:
              summary: n1 found contract.hidden_text in a server.
              runbook: docs/runbook.md#callgatefinding

  - name: a lasting hole, and not a gap that has passed
    interval: 1m
    input_series:
      - series: 'callgate_uncovered_servers{instance="n1", server="files", kind="uncovered.tls"}'
        values: 1x20
      - series: 'callgate_uncovered_servers{instance="n1", server="files", kind="connection.unsynced"}'
        values: 1x20
    alert_rule_test:
      - {eval_time: 10m, alertname: CallgateServerNotCovered, exp_alerts: []}
      - eval_time: 16m
        alertname: CallgateServerNotCovered
        exp_alerts:
          - exp_labels: {severity: warning, server: files, kind: uncovered.tls}
            exp_annotations:
              summary: files is not fully gated (uncovered.tls).
              runbook: docs/runbook.md#callgateservernotcovered

  - name: servers that the policy has missed for an hour
    interval: 1m
    input_series:
      - series: 'callgate_servers{instance="n1", server_namespace="a", named="false"}'
        values: 1x70
      - series: 'callgate_servers{instance="n2", server_namespace="a", named="false"}'
        values: 2x70
      - series: 'callgate_servers{instance="n1", server_namespace="a", named="true"}'
        values: 5x70
    alert_rule_test:
      - {eval_time: 30m, alertname: CallgateServerNotInPolicy, exp_alerts: []}
      - eval_time: 61m
        alertname: CallgateServerNotInPolicy
        exp_alerts:
          - exp_labels: {severity: info, server_namespace: a}
            exp_annotations:
              summary: "MCP servers that no policy entry matches: 3."
              runbook: docs/runbook.md#callgateservernotinpolicy
