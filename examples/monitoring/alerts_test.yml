# promtool test rules alerts_test.yml. Beside each series that should fire is one that comes close, and should not.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: below the minimum, across a change of leader
    interval: 1m
    input_series:
      - {series: 'ebb_deployment_ready_replicas{deployment="short",instance="a"}', values: 1x4 stale}
      - {series: 'ebb_deployment_min_replicas{deployment="short",instance="a"}', values: 2x4 stale}
      - {series: 'ebb_deployment_ready_replicas{deployment="short",instance="b"}', values: _x5 1x10}
      - {series: 'ebb_deployment_min_replicas{deployment="short",instance="b"}', values: _x5 2x10}
      - {series: 'ebb_deployment_ready_replicas{deployment="asleep"}', values: 0x15}
      - {series: 'ebb_deployment_min_replicas{deployment="asleep"}', values: 0x15}
      - {series: 'ebb_deployment_ready_replicas{deployment="deploying"}', values: 0x15}
    alert_rule_test:
      - {alertname: EbbBelowMinimum, eval_time: 9m}
      - alertname: EbbBelowMinimum
        eval_time: 10m
        exp_alerts:
          - exp_labels: {deployment: short, severity: warning}
            exp_annotations: {summary: "A deployment is below its minimum, with 1 ready.", next: ebb describe short}

  - name: requests fail, over two gateways
    interval: 1m
    input_series:
      - {series: 'ebb_gateway_requests_total{deployment="bad",code="200",instance="a"}', values: 0+90x15}
      - {series: 'ebb_gateway_requests_total{deployment="bad",code="503",instance="b"}', values: 0+10x15}
      - {series: 'ebb_gateway_requests_total{deployment="waking",code="429"}', values: 0+100x15}
    alert_rule_test:
      - alertname: EbbRequestsFailing
        eval_time: 10m
        exp_alerts:
          - exp_labels: {deployment: bad, severity: critical}
            exp_annotations: {summary: "10% of a deployment's requests fail.", next: ebb logs bad}

  - name: replicas keep failing
    interval: 1m
    input_series:
      - {series: 'ebb_deployment_replica_failures_total{deployment="loops"}', values: 0+1x20}
      - {series: 'ebb_deployment_replica_failures_total{deployment="once"}', values: 7x10 8x10}
    alert_rule_test:
      - alertname: EbbReplicasFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {deployment: loops, severity: warning}
            exp_annotations: {summary: "A deployment's replicas keep crashing, or failing to start.", next: ebb describe loops}

  - name: a signal stays unknown, and a scale-up blocked
    interval: 1m
    input_series:
      - {series: 'ebb_deployment_signal_unknown{deployment="blind",metric="gpu-duty-cycle"}', values: 1x15}
      - {series: 'ebb_deployment_signal_unknown{deployment="blinks",metric="cpu-usage"}', values: 1x5 0 1x9}
      - {series: 'ebb_deployment_blocked{deployment="capped",cause="quota"}', values: 1x15}
      - {series: 'ebb_deployment_blocked{deployment="capped",cause="capacity"}', values: 0x15}
    alert_rule_test:
      - alertname: EbbSignalStale
        eval_time: 12m
        exp_alerts:
          - exp_labels: {deployment: blind, metric: gpu-duty-cycle, severity: warning}
            exp_annotations: {summary: "gpu-duty-cycle is missing or stale, so a deployment cannot scale down.", next: ebb explain blind}
      - alertname: EbbScaleUpBlocked
        eval_time: 12m
        exp_alerts:
          - exp_labels: {deployment: capped, cause: quota, severity: warning}
            exp_annotations: {summary: "A deployment is refused a replica, for want of quota.", next: ebb explain capped}

  - name: at the maximum with a queue
    interval: 1m
    input_series:
      - {series: 'ebb_gateway_queued_requests{deployment="full",instance="a"}', values: 3x10}
      - {series: 'ebb_gateway_queued_requests{deployment="full",instance="b"}', values: 4x10}
      - {series: 'ebb_deployment_ready_replicas{deployment="full",instance="c"}', values: 8x10}
      - {series: 'ebb_deployment_max_replicas{deployment="full",instance="c"}', values: 8x10}
      - {series: 'ebb_gateway_queued_requests{deployment="waking"}', values: 9x10}
      - {series: 'ebb_deployment_ready_replicas{deployment="waking"}', values: 0x10}
      - {series: 'ebb_deployment_max_replicas{deployment="waking"}', values: 1x10}
      - {series: 'ebb_gateway_queued_requests{deployment="coping"}', values: 0x10}
      - {series: 'ebb_deployment_ready_replicas{deployment="coping"}', values: 1x10}
      - {series: 'ebb_deployment_max_replicas{deployment="coping"}', values: 1x10}
    alert_rule_test:
      - alertname: EbbAtMaximumWithQueue
        eval_time: 6m
        exp_alerts:
          - exp_labels: {deployment: full, severity: warning}
            exp_annotations: {summary: "A deployment is at its maximum, and 7 requests wait. Raise max_replica_count.", next: ebb describe full}

  - name: near expiry
    interval: 1m
    input_series:
      - {series: 'ebb_deployment_expiry_timestamp_seconds{deployment="flex"}', values: 3900x20}
    alert_rule_test:
      - {alertname: EbbNearExpiry, eval_time: 4m}
      - alertname: EbbNearExpiry
        eval_time: 15m
        exp_alerts:
          - exp_labels: {deployment: flex, severity: warning}
            exp_annotations: {summary: "A deployment will be undeployed in 50m 0s.", next: ebb describe flex}

  - name: an orphan that stays, and a lost host
    interval: 1m
    input_series:
      - {series: 'ebb_orphans{kind="vm"}', values: 1x20}
      - {series: 'ebb_orphans{kind="host"}', values: 1x8 0x12}
      - {series: 'ebb_hosts{pool="basement",state="LOST"}', values: 2x20}
      - {series: 'ebb_hosts{pool="attic",state="SILENT"}', values: 1x20}
    alert_rule_test:
      - alertname: EbbOrphanedHost
        eval_time: 15m
        exp_alerts:
          - exp_labels: {kind: vm, severity: warning}
            exp_annotations:
              summary: A vm runs with no record and has not been removed, so it may be costing money.
              next: ebb restore status; otherwise the leader's log says why
      - alertname: EbbHostLost
        eval_time: 15m
        exp_alerts:
          - exp_labels: {pool: basement, severity: warning}
            exp_annotations: {summary: Pool basement has lost 2 of its hosts., next: ebb hosts}

  - name: the database goes away
    interval: 1m
    input_series:
      - {series: ebb_store_up, values: 1x5 0x15}
      - {series: ebb_loop_step_errors_total, values: 3x5 3+60x15}
    alert_rule_test:
      - {alertname: EbbNoLeader, eval_time: 5m}
      - {alertname: EbbLoopFailing, eval_time: 6m}
      - alertname: EbbNoLeader
        eval_time: 9m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No controller leads, or the leader cannot read its database. Gateways still serve, but nothing scales.
              next: ebb doctor
      - alertname: EbbLoopFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "The loop cannot reconcile, so replicas may be neither replaced nor scaled.", next: "ebb doctor, and the leader's log"}
