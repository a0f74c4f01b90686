# For `promtool test rules`. Each alert is quiet first, and then fires for exactly the series that is at fault.
rule_files: [../../deploy/monitoring/alerts.yaml]
evaluation_interval: 1m

tests:
  - name: a cluster with only followers has no leader, though another has one
    interval: 1m
    input_series:
      - {series: 'up{job="gridtide", instance="a"}', values: 1x10}
      - {series: 'gridtide_raft_is_leader{job="gridtide", instance="a", log="catalogue"}', values: 1x3 0x6}
      - {series: 'gridtide_raft_is_leader{job="gridtide", instance="b", log="stream-1"}', values: 1x10}
      - {series: 'up{job="gridtide-well"}', values: 1x10}
      - {series: 'gridtide_raft_is_leader{job="gridtide-well", log="catalogue"}', values: 1x10}
    alert_rule_test:
      - {alertname: GridtideNoLeader, eval_time: 4m}
      - alertname: GridtideNoLeader
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, job: gridtide}
            exp_annotations: {summary: "No coordinator leads gridtide"}

  - name: when no node answers there is no leader; other jobs do not count
    interval: 1m
    input_series:
      - {series: 'up{job="gridtide", instance="a"}', values: 0x10}
      - {series: 'up{job="other"}', values: 0x10}
    alert_rule_test:
      - {alertname: GridtideNoLeader, eval_time: 0m}
      - alertname: GridtideNoLeader
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, job: gridtide}
            exp_annotations: {summary: "No coordinator leads gridtide"}
      - {alertname: GridtideNodeDown, eval_time: 1m}
      - alertname: GridtideNodeDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, job: gridtide, instance: a}
            exp_annotations: {summary: "a cannot be scraped"}

  - name: a stream loses its leader
    interval: 1m
    input_series:
      - {series: 'gridtide_stream_has_leader{job="gridtide", stream="trips"}', values: 1x3 0x6}
      - {series: 'gridtide_stream_has_leader{job="gridtide", stream="well"}', values: 1x10}
    alert_rule_test:
      - {alertname: GridtideStreamHasNoLeader, eval_time: 4m}
      - alertname: GridtideStreamHasNoLeader
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, job: gridtide, stream: trips}
            exp_annotations: {summary: "No ingest node leads trips"}

  - name: the last worker dies, and an ingest node is dead
    interval: 1m
    input_series:
      - {series: 'gridtide_cluster_nodes{job="gridtide", role="worker", state="alive"}', values: 1x3 0x6}
      - {series: 'gridtide_cluster_nodes{job="gridtide", role="worker", state="dead"}', values: 0x3 1x6}
      - {series: 'gridtide_cluster_nodes{job="gridtide", role="ingest", state="alive"}', values: 2x10}
      - {series: 'gridtide_cluster_nodes{job="gridtide", role="ingest", state="dead"}', values: 1x10}
    alert_rule_test:
      - {alertname: GridtideNoWorker, eval_time: 4m}
      - alertname: GridtideNoWorker
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, job: gridtide}
            exp_annotations: {summary: "No worker is alive in gridtide"}
      - {alertname: GridtideMemberDead, eval_time: 4m}
      - alertname: GridtideMemberDead
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, job: gridtide, role: ingest}
            exp_annotations: {summary: "Dead ingest nodes: 1"}

  - name: a certificate comes within 7 days of its end
    interval: 1m
    input_series:
      - {series: 'gridtide_certificate_expiry_timestamp_seconds{job="gridtide", instance="a"}', values: 605100x10}
      - {series: 'gridtide_certificate_expiry_timestamp_seconds{job="gridtide", instance="b"}', values: 1728000x10}
    alert_rule_test:
      - {alertname: GridtideCertificateExpiresThisWeek, eval_time: 4m}
      - alertname: GridtideCertificateExpiresThisWeek
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, job: gridtide, instance: a}
            exp_annotations: {summary: "The certificate of a expires within 7 days"}

  - name: a certificate comes within 30 days of its end
    interval: 1m
    input_series:
      - {series: 'gridtide_certificate_expiry_timestamp_seconds{job="gridtide", instance="a"}', values: 2592300x10}
    alert_rule_test:
      - {alertname: GridtideCertificateExpiresSoon, eval_time: 4m}
      - alertname: GridtideCertificateExpiresSoon
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, job: gridtide, instance: a}
            exp_annotations: {summary: "The certificate of a expires within 30 days"}

  - name: a node stays unready, and another only restarts
    interval: 1m
    input_series:
      - {series: 'gridtide_ready{job="gridtide", instance="a"}', values: 0x10}
      - {series: 'gridtide_ready{job="gridtide", instance="b"}', values: 0x2 1x7}
    alert_rule_test:
      - {alertname: GridtideNodeNotReady, eval_time: 4m}
      - alertname: GridtideNodeNotReady
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, job: gridtide, instance: a}
            exp_annotations: {summary: "a is not ready; its /readyz says why"}

  - name: only a log's leader is believed about its voters
    interval: 1m
    input_series:
      - {series: 'gridtide_raft_voters{job="gridtide", instance="a", log="stream-1"}', values: 2x20}
      - {series: 'gridtide_raft_is_leader{job="gridtide", instance="a", log="stream-1"}', values: 1x20}
      - {series: 'gridtide_raft_voters{job="gridtide", instance="b", log="stream-1"}', values: 3x20}
      - {series: 'gridtide_raft_is_leader{job="gridtide", instance="b", log="stream-1"}', values: 0x20}
      - {series: 'gridtide_raft_voters{job="gridtide", instance="a", log="stream-2"}', values: 3x20}
      - {series: 'gridtide_raft_is_leader{job="gridtide", instance="a", log="stream-2"}', values: 1x20}
    alert_rule_test:
      - {alertname: GridtideTooFewCopies, eval_time: 14m}
      - alertname: GridtideTooFewCopies
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, job: gridtide, log: stream-1}
            exp_annotations: {summary: "The log stream-1 has too few copies to lose one"}

  - name: elections go on, while a new copy only jumps to its log's term
    interval: 1m
    input_series:
      - {series: 'gridtide_raft_term{job="gridtide", instance="a", log="catalogue"}', values: 1+1x10}
      - {series: 'gridtide_raft_term{job="gridtide", instance="b", log="stream-1"}', values: 0 40x9}
    alert_rule_test:
      - {alertname: GridtideFrequentElections, eval_time: 4m}
      - alertname: GridtideFrequentElections
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning, job: gridtide, log: catalogue}
            exp_annotations: {summary: "The log catalogue keeps electing leaders"}

  - name: lag grows
    interval: 1m
    input_series:
      - {series: 'gridtide_stream_lag_events{job="gridtide", stream="trips"}', values: 0+200000x15}
      - {series: 'gridtide_stream_lag_events{job="gridtide", stream="well"}', values: 900000x15}
    alert_rule_test:
      - {alertname: GridtideStreamLags, eval_time: 9m}
      - alertname: GridtideStreamLags
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, job: gridtide, stream: trips}
            exp_annotations: {summary: "Queries are over a million events behind trips"}

  - name: a tenth of the results are slow
    interval: 1m
    input_series:
      - {series: 'gridtide_result_delay_seconds_bucket{job="gridtide", le="1"}', values: 0+900x15}
      - {series: 'gridtide_result_delay_seconds_bucket{job="gridtide", le="10"}', values: 0+1000x15}
      - {series: 'gridtide_result_delay_seconds_bucket{job="gridtide", le="+Inf"}', values: 0+1000x15}
      - {series: 'gridtide_result_delay_seconds_bucket{job="gridtide-well", le="1"}', values: 0+999x15}
      - {series: 'gridtide_result_delay_seconds_bucket{job="gridtide-well", le="10"}', values: 0+1000x15}
      - {series: 'gridtide_result_delay_seconds_bucket{job="gridtide-well", le="+Inf"}', values: 0+1000x15}
    alert_rule_test:
      - {alertname: GridtideResultsLate, eval_time: 9m}
      - alertname: GridtideResultsLate
        eval_time: 13m
        exp_alerts:
          - exp_labels: {severity: warning, job: gridtide}
            exp_annotations: {summary: "One result in a hundred takes over 2.5 s in gridtide"}

  - name: 6% of one stream is rejected, for two reasons, and 4% of another
    interval: 1m
    input_series:
      - {series: 'gridtide_stream_accepted_total{job="gridtide", stream="trips"}', values: 0+94x15}
      - {series: 'gridtide_stream_rejected_total{job="gridtide", stream="trips", reason="late"}', values: 0+3x15}
      - {series: 'gridtide_stream_rejected_total{job="gridtide", stream="trips", reason="jump"}', values: 0+3x15}
      - {series: 'gridtide_stream_accepted_total{job="gridtide", stream="well"}', values: 0+96x15}
      - {series: 'gridtide_stream_rejected_total{job="gridtide", stream="well", reason="late"}', values: 0+4x15}
    alert_rule_test:
      - {alertname: GridtideEventsRejected, eval_time: 9m}
      - alertname: GridtideEventsRejected
        eval_time: 13m
        exp_alerts:
          - exp_labels: {severity: warning, job: gridtide, stream: trips}
            exp_annotations: {summary: "Over 5% of the events of trips are rejected"}

  - name: queries fail
    interval: 1m
    input_series:
      - {series: 'gridtide_queries{job="gridtide", state="failed"}', values: 0x3 2x6}
      - {series: 'gridtide_queries{job="gridtide", state="running"}', values: 5x10}
    alert_rule_test:
      - {alertname: GridtideQueryFailed, eval_time: 4m}
      - alertname: GridtideQueryFailed
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, job: gridtide}
            exp_annotations: {summary: "Failed queries: 2"}

  - name: a connector goes on retrying while the leader changes
    interval: 1m
    input_series:
      - {series: 'gridtide_connectors{job="gridtide", instance="a", state="retrying"}', values: 1x4 stale}
      - {series: 'gridtide_connectors{job="gridtide", instance="b", state="retrying"}', values: _x5 1x10}
      - {series: 'gridtide_connectors{job="gridtide", instance="b", state="running"}', values: 3x15}
    alert_rule_test:
      - {alertname: GridtideConnectorRetrying, eval_time: 9m}
      - alertname: GridtideConnectorRetrying
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, job: gridtide}
            exp_annotations: {summary: "Connectors that cannot reach their peers: 1"}

  - name: many tokens are refused, and a few handshakes
    interval: 1m
    input_series:
      - {series: 'gridtide_refused_total{job="gridtide", reason="token"}', values: 0+300x15}
      - {series: 'gridtide_refused_total{job="gridtide", reason="handshake"}', values: 0+6x15}
    alert_rule_test:
      - {alertname: GridtideCallsRefused, eval_time: 9m}
      - alertname: GridtideCallsRefused
        eval_time: 14m
        exp_alerts:
          - exp_labels: {severity: warning, job: gridtide, reason: token}
            exp_annotations: {summary: "More than one call a second is refused, for the reason token"}

  - name: one node keeps dropping messages, and another did so once
    interval: 1m
    input_series:
      - {series: 'gridtide_peer_dropped_messages_total{job="gridtide", instance="a"}', values: 0+5x20}
      - {series: 'gridtide_peer_dropped_messages_total{job="gridtide", instance="b"}', values: 0 50x19}
    alert_rule_test:
      - {alertname: GridtideMessagesDropped, eval_time: 14m}
      - alertname: GridtideMessagesDropped
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, job: gridtide, instance: a}
            exp_annotations: {summary: "a keeps dropping messages for other nodes"}
