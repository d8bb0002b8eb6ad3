# promtool test rules alerts.test.yaml
rule_files: [alerts.yaml]
tests:
  - name: a healthy gateway, with ordinary denials and one old suspect call, raises nothing
    interval: 1m
    input_series:
      - { series: 'up{job="toolgate", instance="a"}', values: 1x30 }
      - { series: 'toolgate_journal_healthy{job="toolgate"}', values: 1x30 }
      - { series: 'toolgate_export_backlog{job="toolgate"}', values: 500x30 }
      - { series: 'toolgate_reload_refused{job="toolgate"}', values: 1x25 0x5 }
      - { series: 'toolgate_rules_info{job="toolgate", instance="a", rulebook="new"}', values: _x24 1x6 }
      - { series: 'toolgate_rules_info{job="toolgate", instance="b", rulebook="new"}', values: 1x30 }
      - { series: 'toolgate_alerts_total{job="toolgate", outcome="failed"}', values: 0+1x30 }
      - { series: 'toolgate_alerts_total{job="toolgate", outcome="sent"}', values: 0+1x30 }
      - { series: 'toolgate_shed_total{job="toolgate", room="requests"}', values: 7x30 }
      - { series: 'toolgate_unauthenticated_total{job="toolgate"}', values: 0+5x30 }
      - { series: 'toolgate_tool_executed_total{job="toolgate", server="s", outcome="ok"}', values: 0+100x30 }
      - { series: 'toolgate_tool_executed_total{job="toolgate", server="s", outcome="tool_error"}', values: 0+50x30 }
      - { series: 'toolgate_tool_executed_total{job="toolgate", server="s", outcome="failed"}', values: 0+1x30 }
      - { series: 'toolgate_tool_denied_total{job="toolgate", server="s", code="no_permit"}', values: 0+50x30 }
      - { series: 'toolgate_tool_denied_total{job="toolgate", server="s", code="protected_path"}', values: 1x30 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 30m, exp_samples: [] }

  - name: each fault raises its alert
    interval: 1m
    input_series:
      - { series: 'up{job="toolgate", instance="a"}', values: 0x30 }
      - { series: 'toolgate_journal_healthy{job="toolgate"}', values: 0x30 }
      - { series: 'toolgate_export_backlog{job="toolgate"}', values: 0+1000x30 }
      - { series: 'toolgate_reload_refused{job="toolgate"}', values: 1x30 }
      - { series: 'toolgate_rules_info{job="toolgate", instance="a", rulebook="old"}', values: 1x30 }
      - { series: 'toolgate_rules_info{job="toolgate", instance="b", rulebook="new"}', values: 1x30 }
      - { series: 'toolgate_alerts_total{job="toolgate", outcome="failed"}', values: 0+1x30 }
      - { series: 'toolgate_alerts_total{job="toolgate", outcome="sent"}', values: 3x30 }
      - { series: 'toolgate_shed_total{job="toolgate", room="requests"}', values: 0+1x30 }
      - { series: 'toolgate_unauthenticated_total{job="toolgate"}', values: 0+100x30 }
      - { series: 'toolgate_tool_executed_total{job="toolgate", server="s", outcome="ok"}', values: 0+100x30 }
      - { series: 'toolgate_tool_executed_total{job="toolgate", server="s", outcome="timeout"}', values: 0+20x30 }
      - { series: 'toolgate_tool_denied_total{job="toolgate", server="s", code="protected_path"}', values: _x25 1x5 }
      - { series: 'toolgate_tool_denied_total{job="toolgate", server="s", code="tool_changed"}', values: 1x25 2x5 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - { labels: '{alertname="ToolgateDown"}', value: 1 }
          - { labels: '{alertname="ToolgateReplicaDown"}', value: 1 }
          - { labels: '{alertname="ToolgateJournalUnavailable"}', value: 1 }
          - { labels: '{alertname="ToolgateExportBehind"}', value: 1 }
          - { labels: '{alertname="ToolgateReloadRefused"}', value: 1 }
          - { labels: '{alertname="ToolgateRulesDiffer"}', value: 1 }
          - { labels: '{alertname="ToolgateAlertsFailing"}', value: 1 }
          - { labels: '{alertname="ToolgateOverloaded"}', value: 1 }
          - { labels: '{alertname="ToolgateServerFailing"}', value: 1 }
          - { labels: '{alertname="ToolgateSuspectCall"}', value: 2 }
          - { labels: '{alertname="ToolgateBadCredentials"}', value: 1 }
