# A Prometheus rule file for pawl-store. docs/reference/store.md describes the metrics.
groups:
  - name: pawl-store
    rules:
      # A process that is gone has no series, so it is known only from the last hour.
      - alert: PawlStoreDown
        expr: max by (job, instance) (max_over_time(pawl_store_database_up[1h])) unless on (job, instance) pawl_store_database_up
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "pawl-store at {{ $labels.instance }} cannot be scraped, or has not loaded its keys."
          description: "Its API server has no datastore. See: journalctl --unit=pawl-store"

      - alert: PawlStoreDatabaseDown
        expr: pawl_store_database_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "pawl-store at {{ $labels.instance }} cannot read its database."
          description: "Requests fail until the database is back. The log gives the cause: journalctl --unit=pawl-store"

      # A disk that is nearly full takes a write now and then, so the share of the time counts.
      - alert: PawlStoreCannotWrite
        expr: avg_over_time(pawl_store_database_writable[2m]) < 0.5 unless on (job, instance) pawl_store_database_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The database of pawl-store at {{ $labels.instance }} is read-only, full or failing commits."
          description: "Reads are served, but nothing in the cluster can change. /readyz says which it is, and the log why."

      # An outage makes every loop lag, and has its own alert.
      - alert: PawlStoreBehind
        expr: pawl_store_lag_seconds{loop=~"follow|commit"} > 10 unless on (job, instance) pawl_store_database_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The {{ $labels.loop }} loop of pawl-store at {{ $labels.instance }} is {{ $value | humanizeDuration }} behind."
          description: "Requests wait for it. Look at the link to the database, its load, and any synchronous standby."

      - alert: PawlStoreLeasesOverdue
        expr: pawl_store_lag_seconds{loop="expire"} > 60 unless on (job, instance) pawl_store_database_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "pawl-store at {{ $labels.instance }} is {{ $value | humanizeDuration }} late in ending leases."
          description: "Events pile up, and stopped API servers stay listed. The log gives the cause: journalctl --unit=pawl-store"

      - alert: PawlStoreNotFreeingSpace
        expr: pawl_store_lag_seconds{loop=~"compact|sweep|tidy"} > 900 unless on (job, instance) pawl_store_database_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.loop }} loop of pawl-store at {{ $labels.instance }} is {{ $value | humanizeDuration }} behind."
          description: "The database grows meanwhile. The log gives the cause: journalctl --unit=pawl-store"

      - alert: PawlStoreKineUnchecked
        expr: pawl_store_lag_seconds{loop="kine"} > 900 unless on (job, instance) pawl_store_database_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "pawl-store at {{ $labels.instance }} cannot tell whether a kine writes to its database."
          description: "Both would acknowledge writes. The log gives the cause: journalctl --unit=pawl-store"

      # By default the API server compacts, every five minutes.
      - alert: PawlStoreNotCompacted
        expr: pawl_store_compacted_revision == pawl_store_compacted_revision offset 1h and delta(pawl_store_revision[1h]) > 1000
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Nothing has compacted pawl-store at {{ $labels.instance }} for an hour."
          description: "The database keeps every revision. Check the API server's --etcd-compaction-interval, or give pawl-store --compact-interval."

      - alert: PawlStoreBackupOverdue
        expr: pawl_store_lag_seconds{loop="backup"} > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The backup of pawl-store at {{ $labels.instance }} is {{ $value | humanizeDuration }} overdue."
          description: "The earlier backups are kept. The log gives the cause: journalctl --unit=pawl-store"
