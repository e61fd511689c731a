# All collectors of one database report the same values, hence `max without (instance)` before any sum.
groups:
  - name: failtrace-agents
    rules:
      - alert: AgentRunsFailing
        expr: |
          sum by (service) (max without (instance) (failtrace_recent_failed_runs))
            / sum by (service) (max without (instance) (failtrace_recent_runs)) > 0.2
          and sum by (service) (max without (instance) (failtrace_recent_failed_runs)) >= 5
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of the last hour's runs of {{ $labels.service }} failed"
      - alert: AgentBlamedRepeatedly
        expr: max without (instance) (failtrace_recent_blamed_runs{agent!="(other)"}) >= 10
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.agent }} of {{ $labels.service }} was blamed {{ $value }} times within an hour
            for {{ $labels.category }}

  - name: failtrace-collector
    rules:
      - alert: FailtraceDown
        expr: up{job="failtrace"} == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} does not answer, so senders may be dropping spans"
      - alert: FailtraceQueueBehind
        expr: max without (instance) (failtrace_queue_lag_seconds{queue!="forwarding"}) > 900
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The {{ $labels.queue }} queue is {{ $value | humanizeDuration }} behind"
          description: Attribution waits for a judge that is down or out of budget, or for a worker.
      - alert: FailtraceVerdictErrors
        expr: max without (instance) (failtrace_recent_verdicts{status="error"}) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} runs of the last hour got an error in place of a verdict"
          description: "`failtrace show` gives the cause."
      - alert: FailtraceForwardingBehind
        expr: max without (instance) (failtrace_forward_lag_seconds) > 300
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.destination }} is {{ $value | humanizeDuration }} behind"
          description: Its spans are kept. The collector's log says why they do not go; else raise --forward-rate.
      - alert: FailtraceForwardingRejected
        expr: max without (instance) (increase(failtrace_forward_rejected_total[15m])) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.destination }} refuses some spans for good"
