# Prometheus rules. They take any job with "callgate" in its name for callgate's.
#
# increase() cannot see what a counter reached before its first scrape. Where one event matters,
# a second clause fires for a series that is new and already above zero.
groups:
  - name: callgate-agents
    rules:
      - alert: CallgateDown
        expr: up{job=~".*callgate.*"} == 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer, so its servers may be ungated."
          runbook: docs/runbook.md#callgatedown

      - alert: CallgateAbsent
        expr: absent(up{job=~".*callgate.*"})
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Prometheus knows of no callgate agent.
          runbook: docs/runbook.md#callgateabsent

      - alert: CallgateNotReady
        expr: callgate_ready == 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is running but not watching."
          runbook: docs/runbook.md#callgatenotready

      - alert: CallgateRestarting
        expr: changes(callgate_start_time_seconds[30m]) >= 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} started {{ $value }} times in 30 minutes."
          runbook: docs/runbook.md#callgaterestarting

      - alert: CallgateEngineDied
        expr: increase(callgate_engine_restarts_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The engine of {{ $labels.instance }} died and was replaced."
          runbook: docs/runbook.md#callgateenginedied

      - alert: CallgateEngineStuck
        expr: callgate_heartbeat_age_seconds > 10
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The engine of {{ $labels.instance }} has stopped judging."
          runbook: docs/runbook.md#callgateenginestuck

      - alert: CallgatePodsUnwatched
        expr: callgate_pod_watch_failing == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot watch its pods, so new ones have no identity."
          runbook: docs/runbook.md#callgatepodsunwatched

      - alert: CallgateHoldsSlow
        expr: |
          histogram_quantile(0.99, rate(callgate_hold_seconds_bucket[5m])) > 0.1
          and rate(callgate_hold_seconds_count[5m]) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "On {{ $labels.instance }}, over 1% of {{ $labels.operation }}s are held for more than 100 ms."
          runbook: docs/runbook.md#callgateholdsslow

      - alert: CallgateRingFilling
        expr: callgate_ring_peak_bytes / callgate_ring_size_bytes > 0.5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The event ring of {{ $labels.instance }} gets {{ $value | humanizePercentage }} full."
          runbook: docs/runbook.md#callgateringfilling

  - name: callgate-losses
    rules:
      - alert: CallgateCallsUnjudged
        expr: |
          increase(callgate_unjudged_total{kind!="stream.before_first_answer"}[15m]) > 0
          or callgate_unjudged_total{kind!="stream.before_first_answer"} > 0
            unless last_over_time(callgate_unjudged_total[1d] offset 15m)
        labels: {severity: critical}
        annotations:
          summary: "On {{ $labels.instance }}, calls ran without a verdict ({{ $labels.kind }})."
          runbook: docs/runbook.md#callgatecallsunjudged

      - alert: CallgateFailedClosed
        expr: |
          increase(callgate_gaps_total{kind=~"hold.abandoned|hold.killed"}[15m]) > 0
          or callgate_gaps_total{kind=~"hold.abandoned|hold.killed"} > 0
            unless last_over_time(callgate_gaps_total{kind=~"hold[.].+"}[1d] offset 15m)
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} stopped calls that it could not judge ({{ $labels.kind }})."
          runbook: docs/runbook.md#callgatefailedclosed

      - alert: CallgateGatedLate
        expr: increase(callgate_unjudged_total{kind="stream.before_first_answer"}[15m]) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "On {{ $labels.instance }}, servers keep taking calls before they are recognised."
          runbook: docs/runbook.md#callgategatedlate

      - alert: CallgateLosses
        expr: increase(callgate_losses_total{stage=~"capture|contracts|reply|effects|other"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has losses at the {{ $labels.stage }} stage."
          runbook: docs/runbook.md#callgatelosses

      - alert: CallgateRecordsLost
        expr: increase(callgate_losses_total{stage="record"}[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is losing records."
          runbook: docs/runbook.md#callgaterecordslost

      - alert: CallgateExportLosses
        expr: increase(callgate_losses_total{stage="export"}[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is dropping what it should send to the collector."
          runbook: docs/runbook.md#callgateexportlosses

      - alert: CallgateSpoolWaiting
        # Every refusal passes through the spool, so a busy agent's is seldom empty.
        expr: callgate_spooled > 0 and resets(callgate_spooled[5m]) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has {{ $labels.signal }} on disk that the collector has not taken."
          runbook: docs/runbook.md#callgatespoolwaiting

  - name: callgate-policy
    rules:
      - alert: CallgatePolicyNotLoaded
        expr: callgate_policy_last_reload_successful == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} could not load its new policy, and keeps the old one."
          runbook: docs/runbook.md#callgatepolicynotloaded

      - alert: CallgatePoliciesDiffer
        expr: count by (job) (count by (job, hash) (callgate_policy_info)) > 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The agents of {{ $labels.job }} have {{ $value }} different policies."
          runbook: docs/runbook.md#callgatepoliciesdiffer

      - alert: CallgateModeOverridden
        expr: callgate_mode_override == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is held in {{ $labels.mode }} mode, whatever its policy says."
          runbook: docs/runbook.md#callgatemodeoverridden

  - name: callgate-servers
    rules:
      - alert: CallgateManyRefusals
        expr: |
          sum by (job, server, server_namespace) (rate(callgate_calls_total{outcome="refused"}[10m]))
            / sum by (job, server, server_namespace) (rate(callgate_calls_total[10m])) > 0.25
          and sum by (job, server, server_namespace) (increase(callgate_calls_total{outcome="refused"}[10m])) >= 20
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the calls to {{ $labels.server }} are refused."
          runbook: docs/runbook.md#callgatemanyrefusals

      - alert: CallgateServerKilled
        expr: |
          increase(callgate_decisions_total{verdict="kill", enforced="true"}[15m]) > 0
          or callgate_decisions_total{verdict="kill", enforced="true"} > 0
            unless last_over_time(callgate_decisions_total{verdict="kill"}[1d] offset 15m)
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} killed a server for {{ $labels.rule }}."
          runbook: docs/runbook.md#callgateserverkilled

      - alert: CallgateEffectRefused
        expr: |
          increase(callgate_effects_total{verdict="deny", enforced="true"}[15m]) > 0
          or callgate_effects_total{verdict="deny", enforced="true"} > 0
            unless last_over_time(callgate_effects_total{verdict="deny"}[1d] offset 15m)
        labels: {severity: warning}
        annotations:
          summary: "On {{ $labels.instance }}, a server was stopped from an unlisted {{ $labels.kind }}."
          runbook: docs/runbook.md#callgateeffectrefused

      - alert: CallgateToolDrift
        expr: sum by (job, server, server_namespace) (callgate_drifted_tools) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.server }} publishes tool definitions that are not accepted."
          runbook: docs/runbook.md#callgatetooldrift

      - alert: CallgateFinding
        expr: |
          increase(callgate_events_total{event="finding", kind!="contract.shadow"}[1h]) > 0
          or callgate_events_total{event="finding", kind!="contract.shadow"} > 0
            unless last_over_time(callgate_events_total{event="finding"}[1d] offset 1h)
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} found {{ $labels.kind }} in a server."
          runbook: docs/runbook.md#callgatefinding

      - alert: CallgateServerNotCovered
        expr: |
          sum by (job, server, server_namespace, kind) (
            callgate_uncovered_servers{kind=~"uncovered[.].+|result.unmasked|effect.unenforced"}
          ) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.server }} is not fully gated ({{ $labels.kind }})."
          runbook: docs/runbook.md#callgateservernotcovered

      - alert: CallgateServerNotInPolicy
        expr: sum by (job, server_namespace) (callgate_servers{named="false"}) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "MCP servers that no policy entry matches: {{ $value }}."
          runbook: docs/runbook.md#callgateservernotinpolicy
