select
    {{ orders_shop() }} as shop,
    order_day as day,
    currency,
    _load_ts as restated_at,
    _load_id as run_id,
    orders_change,
    net_change,
    total_sales_change
from {{ source('ops', 'restatements') }}
