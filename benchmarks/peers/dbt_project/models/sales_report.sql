{{ config(unique_key='order_day') }}

with orders as (
    select *, status not in ('pending', 'cancelled') as sold
    from {{ ref('fct_orders') }}
    {% if is_incremental() %}
    where order_day in (select order_date::date from {{ source('raw', 'orders') }})
    {% endif %}
)

select
    order_day,
    currency,
    count(*) filter (sold) as orders,
    sum(if(sold, total, 0)) as gross,
    sum(if(sold, refunded, 0)) as refunded,
    sum(if(sold, total - refunded, 0)) as net,
    count(*) filter (status = 'pending') as pending_orders,
    count(*) filter (status = 'cancelled') as cancelled_orders
from orders
group by order_day, currency
