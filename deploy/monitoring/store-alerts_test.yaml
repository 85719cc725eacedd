# Run with: promtool test rules deploy/monitoring/store-alerts_test.yaml
rule_files: [store-alerts.yaml]
tests:
  - name: a busy store with short hitches raises nothing
    interval: 1m
    input_series:
      - {series: 'pawl_store_database_up{instance="a"}', values: 1x40 0 1x48}
      - {series: 'pawl_store_database_writable{instance="a"}', values: 1x50 0 1x38}
      - {series: 'pawl_store_revision{instance="a"}', values: 1000+500x90}
      - {series: 'pawl_store_compacted_revision{instance="a"}', values: 0+500x90}
      - {series: 'pawl_store_lag_seconds{instance="a",loop="follow"}', values: 0.002x60 30 0x28}
      - {series: 'pawl_store_lag_seconds{instance="a",loop="sweep"}', values: 0x60 0+60x5 0x23}
      - {series: 'pawl_store_lag_seconds{instance="a",loop="kine"}', values: 0x60 0+60x10 0x18}
      - {series: 'pawl_store_lag_seconds{instance="a",loop="backup"}', values: 0x60 5+60x3 0x25}
      # An idle store has nothing to compact.
      - {series: 'pawl_store_revision{instance="idle"}', values: 7x90}
      - {series: 'pawl_store_compacted_revision{instance="idle"}', values: 0x90}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[90m])', eval_time: 90m, exp_samples: []}

  - name: each fault raises its alert
    interval: 1m
    input_series:
      - {series: 'pawl_store_database_up{instance="gone"}', values: 1x60 stale}
      - {series: 'pawl_store_database_up{instance="a"}', values: 1x90}
      - {series: 'pawl_store_database_writable{instance="a"}', values: 1x60 0x30}
      - {series: 'pawl_store_revision{instance="a"}', values: 1000+500x90}
      - {series: 'pawl_store_compacted_revision{instance="a"}', values: 900x90}
      - {series: 'pawl_store_lag_seconds{instance="a",loop="commit"}', values: 0+60x90}
      - {series: 'pawl_store_lag_seconds{instance="a",loop="follow"}', values: 0+60x90}
      - {series: 'pawl_store_lag_seconds{instance="a",loop="expire"}', values: 0+60x90}
      - {series: 'pawl_store_lag_seconds{instance="a",loop="compact"}', values: 0+60x90}
      - {series: 'pawl_store_lag_seconds{instance="a",loop="sweep"}', values: 0+60x90}
      - {series: 'pawl_store_lag_seconds{instance="a",loop="tidy"}', values: 0+60x90}
      - {series: 'pawl_store_lag_seconds{instance="a",loop="kine"}', values: 0+60x90}
      - {series: 'pawl_store_lag_seconds{instance="a",loop="backup"}', values: 0+60x90}
    promql_expr_test:
      - expr: count by (alertname, instance, loop) (ALERTS{alertstate="firing"})
        eval_time: 80m
        exp_samples:
          - {labels: '{alertname="PawlStoreDown",instance="gone"}', value: 1}
          - {labels: '{alertname="PawlStoreCannotWrite",instance="a"}', value: 1}
          - {labels: '{alertname="PawlStoreNotCompacted",instance="a"}', value: 1}
          - {labels: '{alertname="PawlStoreBehind",instance="a",loop="commit"}', value: 1}
          - {labels: '{alertname="PawlStoreBehind",instance="a",loop="follow"}', value: 1}
          - {labels: '{alertname="PawlStoreLeasesOverdue",instance="a",loop="expire"}', value: 1}
          - {labels: '{alertname="PawlStoreNotFreeingSpace",instance="a",loop="compact"}', value: 1}
          - {labels: '{alertname="PawlStoreNotFreeingSpace",instance="a",loop="sweep"}', value: 1}
          - {labels: '{alertname="PawlStoreNotFreeingSpace",instance="a",loop="tidy"}', value: 1}
          - {labels: '{alertname="PawlStoreKineUnchecked",instance="a",loop="kine"}', value: 1}
          - {labels: '{alertname="PawlStoreBackupOverdue",instance="a",loop="backup"}', value: 1}

  - name: an outage raises one alert
    interval: 1m
    input_series:
      - {series: 'pawl_store_database_up{instance="a"}', values: 0x30}
      - {series: 'pawl_store_database_writable{instance="a"}', values: 0x30}
      - {series: 'pawl_store_lag_seconds{instance="a",loop="follow"}', values: 0+60x30}
      - {series: 'pawl_store_lag_seconds{instance="a",loop="expire"}', values: 0+60x30}
      - {series: 'pawl_store_lag_seconds{instance="a",loop="sweep"}', values: 0+60x30}
      - {series: 'pawl_store_lag_seconds{instance="a",loop="kine"}', values: 0+60x30}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{alertname="PawlStoreDatabaseDown"}', value: 1}]
