# Each rule adds up over instances, so that a change of leader restarts no alert.
groups:
  - name: ebb-deployments
    rules:
      - alert: EbbBelowMinimum
        expr: max by (job, deployment) (ebb_deployment_ready_replicas) < max by (job, deployment) (ebb_deployment_min_replicas)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A deployment is below its minimum, with {{ $value }} ready."
          next: "ebb describe {{ $labels.deployment }}"

      - alert: EbbRequestsFailing
        expr: |
          sum by (job, deployment) (rate(ebb_gateway_requests_total{code=~"5.."}[5m]))
            / sum by (job, deployment) (rate(ebb_gateway_requests_total[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of a deployment's requests fail."
          next: "ebb logs {{ $labels.deployment }}"

      # This covers a wake that fails, whose callers get 429 and whose minimum is 0.
      - alert: EbbReplicasFailing
        expr: sum by (job, deployment) (increase(ebb_deployment_replica_failures_total[15m])) >= 3
        labels: {severity: warning}
        annotations:
          summary: "A deployment's replicas keep crashing, or failing to start."
          next: "ebb describe {{ $labels.deployment }}"

      - alert: EbbSignalStale
        expr: max by (job, deployment, metric) (ebb_deployment_signal_unknown) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.metric }} is missing or stale, so a deployment cannot scale down."
          next: "ebb explain {{ $labels.deployment }}"

      # A wake's held requests do not count, as no replica is ready then.
      - alert: EbbAtMaximumWithQueue
        expr: |
          sum by (job, deployment) (avg_over_time(ebb_gateway_queued_requests[2m])) >= 1
            and max by (job, deployment) (ebb_deployment_ready_replicas) >= max by (job, deployment) (ebb_deployment_max_replicas)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A deployment is at its maximum, and {{ $value | humanize }} requests wait. Raise max_replica_count."
          next: "ebb describe {{ $labels.deployment }}"

      - alert: EbbScaleUpBlocked
        expr: max by (job, deployment, cause) (ebb_deployment_blocked) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A deployment is refused a replica, for want of {{ $labels.cause }}."
          next: "ebb explain {{ $labels.deployment }}"

      - alert: EbbNearExpiry
        expr: max by (job, deployment) (ebb_deployment_expiry_timestamp_seconds) - time() < 3600
        labels: {severity: warning}
        annotations:
          summary: "A deployment will be undeployed in {{ $value | humanizeDuration }}."
          next: "ebb describe {{ $labels.deployment }}"

  - name: ebb-installation
    rules:
      # One that is removed at once stops counting within 8 minutes.
      - alert: EbbOrphanedHost
        expr: max by (job, kind) (ebb_orphans{kind=~"host|vm"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A {{ $labels.kind }} runs with no record and has not been removed, so it may be costing money."
          next: "ebb restore status; otherwise the leader's log says why"

      - alert: EbbHostLost
        expr: max by (job, pool) (ebb_hosts{state="LOST"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Pool {{ $labels.pool }} has lost {{ $value }} of its hosts."
          next: "ebb hosts"

      - alert: EbbLoopFailing
        expr: sum by (job) (rate(ebb_loop_step_errors_total[2m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The loop cannot reconcile, so replicas may be neither replaced nor scaled."
          next: "ebb doctor, and the leader's log"

      # The alerts above need a leader's metrics, so they are silent then.
      - alert: EbbNoLeader
        expr: absent(ebb_store_up == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No controller leads, or the leader cannot read its database. Gateways still serve, but nothing scales."
          next: "ebb doctor"
