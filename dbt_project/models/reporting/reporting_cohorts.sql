with sales as (
    select
        shop,
        customer_id,
        currency,
        net,
        {{ var('orders_is_purchase') }} as is_purchase,
        order_day,
        min(order_day) over (partition by customer_id) as first_day
    from {{ ref('reporting_orders') }}
    where is_sale and customer_id is not null
)

select
    shop,
    cast(date_trunc('month', first_day) as date) as first_month,
    cast(
        12 * (extract(year from order_day) - extract(year from first_day))
        + extract(month from order_day) - extract(month from first_day) as integer
    ) as age_months,
    currency,
    count(distinct customer_id) as customers,
    count(case when is_purchase then 1 end) as orders,
    sum(net) as net
from sales
group by 1, 2, 3, 4
