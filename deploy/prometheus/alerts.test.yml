# Each alert fires for its case and not for the near misses beside it. Annotations are left out of
# the comparison, so that their words can change.
rule_files:
  - alerts.yml
tests:
  - name: a paused lane
    interval: 1m
    input_series:
      - {series: 'evalq_lane_state{run="r", model="a", state="paused", reason="no_credit"}', values: 1x5}
      - {series: 'evalq_lane_state{run="r", model="b", state="paused", reason="judge"}', values: 1x5}
      - {series: 'evalq_lane_state{run="r", model="c", state="paused", reason="no_worker"}', values: 1x5}
      - {series: 'evalq_lane_state{run="r", model="d", state="running", reason="requests"}', values: 1x5}
    promql_expr_test:
      - expr: count by (run, model, reason) (ALERTS{alertname="EvalqLanePaused", alertstate="firing"})
        eval_time: 2m
        exp_samples: [{labels: '{run="r", model="a", reason="no_credit"}', value: 1}]

  - name: a stalled run
    interval: 1m
    input_series:
      - {series: 'evalq_calls_total{run="stuck", outcome="reply"}', values: 7x30}
      - {series: 'evalq_calls_total{run="stuck", outcome="refused"}', values: 0+9x30}
      - {series: 'evalq_run_info{run="stuck", state="running"}', values: 1x30}
      - {series: 'evalq_calls_total{run="slow", outcome="reply"}', values: 1x9 2x9 3x10}
      - {series: 'evalq_run_info{run="slow", state="running"}', values: 1x30}
      - {series: 'evalq_lane_state{run="stuck", model="a", reason="command"}', values: 1x30}
      - {series: 'evalq_lane_state{run="stuck", model="b", reason="requests"}', values: 1x30}
      - {series: 'evalq_calls_total{run="idle", outcome="reply"}', values: 7x30}
      - {series: 'evalq_run_info{run="idle", state="running"}', values: 1x30}
      - {series: 'evalq_lane_state{run="idle", reason="command"}', values: 1x30}
      - {series: 'evalq_calls_total{run="over", outcome="reply"}', values: 7x30}
      - {series: 'evalq_run_info{run="over", state="done"}', values: 1x30}
    promql_expr_test:
      - expr: &stalled count by (run) (ALERTS{alertname="EvalqRunStalled", alertstate="firing"})
        eval_time: 12m
        exp_samples: []
      - expr: *stalled
        eval_time: 19m
        exp_samples: [{labels: '{run="stuck"}', value: 1}]

  - name: a budget nearly spent
    interval: 1m
    input_series:
      - {series: 'evalq_spent_usd_total{run="r", model="a"}', values: 4x5}
      - {series: 'evalq_spent_usd_total{run="r", model="b"}', values: 4x5}
      - {series: 'evalq_unconfirmed_usd{run="r", model="a"}', values: 0x5}
      - {series: 'evalq_unconfirmed_usd{run="r", model="b"}', values: 0 0 1.5x3}
      - {series: 'evalq_budget_usd{run="r"}', values: 10x5}
      - {series: 'evalq_run_info{run="r", state="running"}', values: 1x3 stale}
    promql_expr_test:
      - expr: &spent count by (run) (ALERTS{alertname="EvalqBudgetNearlySpent", alertstate="firing"})
        eval_time: 1m
        exp_samples: []
      - expr: *spent
        eval_time: 3m
        exp_samples: [{labels: '{run="r"}', value: 1}]
      - expr: *spent
        eval_time: 5m
        exp_samples: []

  - name: a high failure rate
    interval: 1m
    input_series:
      - {series: 'evalq_calls_total{run="r", model="failing", outcome="reply"}', values: 0+6x15}
      - {series: 'evalq_calls_total{run="r", model="failing", outcome="failed"}', values: 0+4x15}
      - {series: 'evalq_calls_total{run="r", model="failing", outcome="refused"}', values: 0+90x15}
      - {series: 'evalq_calls_total{run="r", model="busy", outcome="reply"}', values: 0+100x15}
      - {series: 'evalq_calls_total{run="r", model="busy", outcome="failed"}', values: 0+4x15}
      - {series: 'evalq_calls_total{run="r", model="quiet", outcome="reply"}', values: 0x15}
      - {series: 'evalq_calls_total{run="r", model="quiet", outcome="failed"}', values: 0+0.5x15}
    promql_expr_test:
      - expr: count by (model) (ALERTS{alertname="EvalqHighFailureRate", alertstate="firing"})
        eval_time: 12m
        exp_samples: [{labels: '{model="failing"}', value: 1}]

  - name: no workers
    interval: 1m
    input_series:
      - {series: 'evalq_lane_state{run="left", state="paused", reason="no_worker"}', values: 1x5}
      - {series: 'evalq_lane_state{run="restarted", state="paused", reason="no_worker"}', values: _ _ 1 1}
      - {series: 'evalq_lane_state{run="over", state="done", reason="none"}', values: 1x5}
    promql_expr_test:
      - expr: count by (run) (ALERTS{alertname="EvalqNoWorkers", alertstate="firing"})
        eval_time: 3m
        exp_samples: [{labels: '{run="left"}', value: 1}]

  - name: missing metrics
    interval: 1m
    input_series:
      - {series: evalq_workers, values: 0x4 stale}
    promql_expr_test:
      - expr: &missing count(ALERTS{alertname="EvalqMetricsMissing", alertstate="firing"})
        eval_time: 4m
        exp_samples: []
      - expr: *missing
        eval_time: 8m
        exp_samples: [{labels: "{}", value: 1}]

  - name: replies that do not move
    interval: 1m
    input_series:
      - {series: evalq_unmoved_age_seconds, values: 15x9 60+60x9}
    promql_expr_test:
      - expr: &unmoved count(ALERTS{alertname="EvalqRepliesNotMoving", alertstate="firing"})
        eval_time: 12m
        exp_samples: []
      - expr: *unmoved
        eval_time: 17m
        exp_samples: [{labels: '{}', value: 1}]

  - name: a Redis that is nearly full, after it had no limit
    interval: 1m
    input_series:
      - {series: evalq_redis_memory_bytes, values: 90x4 80x4 90x4}
      - {series: evalq_redis_max_memory_bytes, values: 0x4 100x9}
    promql_expr_test:
      - expr: &full count(ALERTS{alertname="EvalqRedisNearlyFull", alertstate="firing"})
        eval_time: 4m
        exp_samples: []
      - expr: *full
        eval_time: 9m
        exp_samples: []
      - expr: *full
        eval_time: 13m
        exp_samples: [{labels: '{}', value: 1}]
