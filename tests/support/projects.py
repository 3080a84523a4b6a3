"""A team's dbt project with one addition of each kind. Tests share it, since a parse takes seconds."""

STG_ORDERS = "models/staging/stg_orders.sql"
RAW_ORDERS = "select * from {{ source('raw', 'orders') }}"
CUSTOMER_VALUE = "models/marts/customer_value.sql"

TEAM = {
    CUSTOMER_VALUE: """
        select customer_id, currency, sum(total - refunded) as net
        from {{ source('marts', 'fct_orders') }} group by 1, 2""",
    "models/marts/orders.sql": "select sum(net) as net from {{ ref('reporting_orders') }}",
    "models/logs/page_views.sql": "select 1 as one",
    "models/staging/stg_order_refunds.sql": "select order_id from {{ ref('stg_orders') }}",
    "seeds/banned.csv": "order_id\nfraud\n",
    "tests/not_banned.sql": """
        select _batch_id, order_id from {{ ref('int_orders_dedup') }}
        where {{ in_this_run() }} and order_id in (select order_id from {{ ref('banned') }})""",
    "tests/no_batch_id.sql": """
        select order_id from {{ ref('stg_orders') }} where order_id = 'unplaced'""",
    "tests/few.sql": "select * from {{ source('marts', 'fct_orders') }} where order_id = 'many'",
    "models/own.yml": """
models:
  - name: customer_value
    config: {meta: {dagster: {group: finance, owners: ["cfo@example.com"]}}}
    columns: [{name: net, data_type: decimal, data_tests: [not_null]}]
  - name: int_orders_dedup
    data_tests:
      - holds: {name: is_modest, arguments: {condition: total < 100}}
      - unique_in_batch: {name: one_each, arguments: {key: [customer_id, order_id]}}
  - name: stg_orders
    data_tests:
      - holds: {name: has-a-hyphen, arguments: {condition: total < 0}, config: {severity: warn}}
      - holds: {name: row_count, arguments: {condition: total < 0}, config: {severity: warn}}
      - holds: {name: twice, arguments: {condition: total > 0}, config: {severity: warn}}
  - name: stg_order_lines
    data_tests:
      - holds: {name: twice, arguments: {condition: amount < 0}, config: {severity: warn}}
""",
}
