# Production settings; docs/settings.md explains each key.
# Replace the account 111122223333, the prices, and everything with "example" in it.
#
# Secrets come from the environment, never from this file:
#   ORDERS_SLACK__TOKEN, ORDERS_PAGERDUTY__ROUTING_KEY, ORDERS_ALERTS__HEARTBEAT_URL
#   ORDERS_WAREHOUSE__PASSWORD, unless the login is by IAM

env: prod
start_date: 2026-01-01 # the first day that can be loaded
timezone: UTC # the shop's; it cannot change once the warehouse is set up

schedule:
  at: "02:00"
  sla_minutes: 90
  days_per_run: 7 # short backfill runs: a crash repeats little, and a repair waits little

source:
  kind: orders_api
  url: https://api.shop.example
  secret_id: orders/api # Secrets Manager: JSON with client_id and client_secret

# Provisioned Redshift with an IAM login. docs/production.md has the other forms.
warehouse:
  url: redshift://orders_pipeline@example-cluster.example.us-east-1.redshift.amazonaws.com:5439/orders
  cluster_id: example-cluster
  iam_role: arn:aws:iam::111122223333:role/orders-redshift-copy

lake:
  url: s3://example-lake/orders

retention:
  staging_days: 30
  # lake_days: 400 # unset, the lake keeps every batch

checks:
  min_rows: 100000 # a little under your quietest day

slack:
  failure_channel:
    prod: "#orders-alerts"
    staging: "#orders-staging"
  retry_channel:
    prod: "#orders-retries"

# A Slack member id (U…) or group id (S…) is mentioned; anything else is shown as text.
contacts:
  on_call: ""
  lead: ""
  manager: ""
  api_team: ""
  devops: ""
  dba: ""

alerts:
  # Goes before each command in a page, so that it can be pasted. compose.yaml sets its own.
  command_prefix: kubectl -n orders exec deploy/dagster-daemon --
  ui_url: http://127.0.0.1:3000 # through a port-forward or an SSH tunnel
  runbook_url: https://git.example/orders-pipeline/docs/runbook.md

# Placeholders for the cost metrics: take yours from your bill.
prices:
  currency: USD
  run_hour: 0.10 # an hour of one run's compute
  rpu_hour: 0.40 # Redshift Serverless only
