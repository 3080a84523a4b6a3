select
    shop,
    customer_id,
    currency,
    min(order_day) as first_order_day,
    max(order_day) as last_order_day,
    count(case when {{ var('orders_is_purchase') }} then 1 end) as orders,
    sum(net) as lifetime_value
from {{ ref('reporting_orders') }}
where is_sale and customer_id is not null
group by shop, customer_id, currency
