name: peer
profile: peer

flags:
  send_anonymous_usage_stats: false

models:
  peer:
    +materialized: incremental
    +incremental_strategy: delete+insert
