# A job is a cluster. Critical means that results have stopped, or soon will.
groups:
  - name: gridtide
    rules:
      - alert: GridtideNoLeader
        # From `up`, so that it also fires when no coordinator answers.
        expr: group by (job) (up{job=~"gridtide.*"}) unless on (job) gridtide_raft_is_leader{log="catalogue"} == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No coordinator leads {{ $labels.job }}"

      - alert: GridtideStreamHasNoLeader
        expr: max by (job, stream) (gridtide_stream_has_leader) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No ingest node leads {{ $labels.stream }}"

      - alert: GridtideNoWorker
        expr: sum by (job) (gridtide_cluster_nodes{role="worker", state="alive"}) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No worker is alive in {{ $labels.job }}"

      - alert: GridtideCertificateExpiresThisWeek
        expr: gridtide_certificate_expiry_timestamp_seconds - time() < 7 * 86400
        labels: {severity: critical}
        annotations:
          summary: "The certificate of {{ $labels.instance }} expires within 7 days"

      - alert: GridtideCertificateExpiresSoon
        expr: gridtide_certificate_expiry_timestamp_seconds - time() < 30 * 86400
        labels: {severity: warning}
        annotations:
          summary: "The certificate of {{ $labels.instance }} expires within 30 days"

      - alert: GridtideNodeDown
        expr: up{job=~"gridtide.*"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped"

      - alert: GridtideNodeNotReady
        expr: gridtide_ready == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is not ready; its /readyz says why"

      - alert: GridtideMemberDead
        # Workers come and go, and are forgotten by themselves.
        expr: max by (job, role) (gridtide_cluster_nodes{role!="worker", state="dead"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Dead {{ $labels.role }} nodes: {{ $value }}"

      - alert: GridtideTooFewCopies
        expr: max by (job, log) (gridtide_raft_voters and gridtide_raft_is_leader == 1) < 3
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The log {{ $labels.log }} has too few copies to lose one"

      - alert: GridtideFrequentElections
        expr: max by (job, log) (changes(gridtide_raft_term[15m])) > 5
        labels: {severity: warning}
        annotations:
          summary: "The log {{ $labels.log }} keeps electing leaders"

      - alert: GridtideStreamLags
        # Half of the default --max-lag, at which producers wait.
        expr: max by (job, stream) (gridtide_stream_lag_events) > 1e6
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Queries are over a million events behind {{ $labels.stream }}"

      - alert: GridtideResultsLate
        expr: histogram_quantile(0.99, sum by (job, le) (rate(gridtide_result_delay_seconds_bucket[5m]))) > 2.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One result in a hundred takes over 2.5 s in {{ $labels.job }}"

      - alert: GridtideEventsRejected
        expr: |
          sum by (job, stream) (rate(gridtide_stream_rejected_total[5m]))
            > sum by (job, stream) (rate(gridtide_stream_accepted_total[5m])) / 19
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over 5% of the events of {{ $labels.stream }} are rejected"

      - alert: GridtideQueryFailed
        expr: max by (job) (gridtide_queries{state="failed"}) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Failed queries: {{ $value }}"

      - alert: GridtideConnectorRetrying
        expr: max by (job) (gridtide_connectors{state="retrying"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Connectors that cannot reach their peers: {{ $value }}"

      - alert: GridtideCallsRefused
        expr: sum by (job, reason) (rate(gridtide_refused_total[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "More than one call a second is refused, for the reason {{ $labels.reason }}"

      - alert: GridtideMessagesDropped
        expr: rate(gridtide_peer_dropped_messages_total[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps dropping messages for other nodes"
