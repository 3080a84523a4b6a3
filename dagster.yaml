# Keeps Dagster's state under ORDERS_HOME, so that `dagster dev` and `orders` share their runs.
instance_class:
  module: orders_pipeline.local.storage
  class: HomeInstance

telemetry:
  enabled: false

nux:
  enabled: false

# One backfill leaves room for an urgent second, and all of them for the nightly run.
concurrency:
  runs:
    max_concurrent_runs: 5
    tag_concurrency_limits:
      - {key: dagster/backfill, limit: 3}
      - {key: dagster/backfill, value: {applyLimitPerUniqueValue: true}, limit: 2}
      - {key: orders/catch_up, value: {applyLimitPerUniqueValue: true}, limit: 1}  # per shop

run_monitoring:
  enabled: true
  poll_interval_seconds: 30

retention:
  sensor:
    purge_after_days: 7
