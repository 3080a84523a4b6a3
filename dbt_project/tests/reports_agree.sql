{{ config(tags=['orders_audit']) }}

-- sales_report counts a change on its order's day, and `sales` on its own. So they differ by
-- just those changes of which only one of the two days is published.
with entries as (
    select currency, net as amount from {{ ref('sales_report') }}
    union all
    select currency, -total_sales from {{ ref('reporting_sales') }}
    union all
    select currency, refunded - charged from {{ ref('reporting_adjustments') }}
    where {{ orders_pipeline.orders_day_is_published('order_day') }}
    union all
    select currency, charged - refunded from {{ ref('reporting_adjustments') }}
    where {{ orders_pipeline.orders_day_is_published('day') }}
)

select currency, sum(amount) as difference from entries group by currency having sum(amount) <> 0
