groups:
  - name: evalq
    rules:
      - alert: EvalqLanePaused
        # A missing worker has its own alert, and a paused judge fires for its own lane.
        expr: max by (run, model, reason) (evalq_lane_state{state="paused", reason!~"no_worker|judge"})
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.model }} is paused in {{ $labels.run }}: {{ $labels.reason }}."
          runbook: >-
            `evalq status {{ $labels.run }}` gives the provider's words and the next step. Mend the
            cause, then `evalq resume {{ $labels.run }} --detach`. A daily quota needs nothing: the
            model goes on when it resets. To give the run up, `evalq cancel {{ $labels.run }}`.

      - alert: EvalqRunStalled
        expr: |
          sum by (run) (increase(evalq_calls_total{outcome="reply"}[5m])) == 0
            and on (run) evalq_run_info{state="running"}
            # A relay whose command asks for nothing is idle, and not stalled.
            unless on (run) (evalq_lane_state unless on (run) evalq_lane_state{reason!="command"})
        # Longer than the default timeout, so one slow call is no stall.
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.run }} is running, but has had no reply for 15 minutes."
          runbook: >-
            `evalq status {{ $labels.run }}` shows what each model waits for. If its oldest call keeps
            ageing, the provider hangs: check it, or lower `timeout_s`. If it waits for a limit,
            check `rpm` and `tpm` in evalq.toml.

      - alert: EvalqBudgetNearlySpent
        expr: |
          sum by (run) (evalq_spent_usd_total + evalq_unconfirmed_usd)
            / max by (run) (evalq_budget_usd) > 0.9
            and on (run) evalq_run_info{state="running"}
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.run }} has used {{ $value | humanizePercentage }} of its budget."
          runbook: >-
            The run pauses before it overspends. If the readings that are left are worth it, raise
            the budget with `evalq resume {{ $labels.run }} --budget USD --detach`.

      - alert: EvalqHighFailureRate
        # Refusals are left out: they cost nothing, and are how a limit is learned.
        expr: |
          (sum by (run, model) (increase(evalq_calls_total{outcome="failed"}[5m])) >= 5)
            / sum by (run, model) (increase(evalq_calls_total{outcome!="refused"}[5m])) > 0.2
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of {{ $labels.model }}'s calls fail in {{ $labels.run }}."
          runbook: >-
            The live page lists the recent failures. Server errors are retried and usually pass. For
            timeouts raise `timeout_s` or lower `concurrency`. Afterwards
            `evalq resume {{ $labels.run }} --detach` asks again for the readings that failed.

      - alert: EvalqNoWorkers
        expr: count by (run) (evalq_lane_state{reason="no_worker"})
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "No worker serves {{ $value }} of the models of {{ $labels.run }}."
          runbook: >-
            Start `evalq worker`. If workers are up, they lack that provider's key or settings, and
            their logs name the model. Nothing is lost meanwhile. To give the run up,
            `evalq cancel {{ $labels.run }}`.

      - alert: EvalqRepliesNotMoving
        expr: max(evalq_unmoved_age_seconds) > 300
        labels:
          severity: warning
        annotations:
          summary: "Replies have waited {{ $value | humanizeDuration }} to leave Redis."
          runbook: >-
            They are safe in Redis, but it fills. `evalq doctor` says whether the place that
            EVALQ_REPLIES_URL names can be written, and the workers' logs say why not. Workers go on
            moving once it is back; with none up, run `evalq cache move`.

      - alert: EvalqRedisNearlyFull
        expr: max(evalq_redis_memory_bytes) / (max(evalq_redis_max_memory_bytes) > 0) > 0.85
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "Redis has used {{ $value | humanizePercentage }} of its memory."
          runbook: >-
            When it is full no call starts, and nothing is lost. If `evalq cache stats` shows no
            files, set EVALQ_REPLIES_URL. Otherwise run `evalq cache prune`, or raise `maxmemory`.

      - alert: EvalqMetricsMissing
        expr: absent(evalq_workers)
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "There are no metrics from evalq, so no other alert can fire."
          runbook: >-
            `evalq serve` is down, or cannot reach Redis; /metrics then answers 503. Runs go on
            without `serve`. Without Redis, workers hold their replies until it is back, so do not
            restart them.
