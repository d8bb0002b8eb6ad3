groups:
  - name: toolgate
    rules:
      - alert: ToolgateDown
        expr: absent(up{job="toolgate"} == 1)
        for: 1m
        labels: { severity: critical }
        annotations: { summary: "No gateway answers, so agents have no tools." }

      - alert: ToolgateReplicaDown
        expr: up{job="toolgate"} == 0
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.instance }} does not answer." }

      - alert: ToolgateJournalUnavailable
        expr: toolgate_journal_healthy == 0
        for: 1m
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.instance }} refuses every call. Check the database or the disk." }

      - alert: ToolgateExportBehind
        expr: max by (job) (toolgate_export_backlog) > 10000
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "Events wait in the journal. Check the collector." }

      - alert: ToolgateReloadRefused
        expr: toolgate_reload_refused == 1
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.instance }} refused changed rules, and kept its old ones. Run `toolgate check`." }

      # A rolling update has two versions for a while.
      - alert: ToolgateRulesDiffer
        expr: count by (job) (count by (job, rulebook) (toolgate_rules_info)) > 1
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "Replicas judge by different rules. Compare their files and versions." }

      - alert: ToolgateAlertsFailing
        expr: |
          increase(toolgate_alerts_total{outcome="failed"}[15m]) > 0
            unless ignoring (outcome) increase(toolgate_alerts_total{outcome="sent"}[15m]) > 0
        for: 15m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.instance }} cannot post its alerts. Check the webhook." }

      - alert: ToolgateOverloaded
        expr: sum by (job, room) (rate(toolgate_shed_total[5m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "Requests are refused for want of room: {{ $labels.room }}." }

      - alert: ToolgateServerFailing
        expr: |
          sum by (job, server) (rate(toolgate_tool_executed_total{outcome=~"failed|timeout"}[5m]))
            / sum by (job, server) (rate(toolgate_tool_executed_total[5m])) > 0.1
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "Over a tenth of the calls to {{ $labels.server }} fail or time out." }

      # A series begins with its first denial, which `increase` cannot see. The second half catches that.
      - alert: ToolgateSuspectCall
        expr: |
          sum by (job, server, code) (
            increase(toolgate_tool_denied_total{code=~"protected_path|tool_changed|policy_error"}[10m]) > 0
              or (
                toolgate_tool_denied_total{code=~"protected_path|tool_changed|policy_error"}
                  unless toolgate_tool_denied_total offset 10m
              )
          )
        labels: { severity: warning }
        annotations: { summary: "A call to {{ $labels.server }} was denied with {{ $labels.code }}. See the journal." }

      - alert: ToolgateBadCredentials
        expr: sum by (job) (rate(toolgate_unauthenticated_total[5m])) > 1
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "More than one request a second has no valid credential." }
