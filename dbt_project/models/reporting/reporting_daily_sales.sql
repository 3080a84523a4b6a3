-- The sums of reporting_sales, without reading an order: the load has added those up by day.
with entries as (
    select
        order_day as day, currency, orders, subtotal as gross_sales, discount as discounts,
        0 as returns, tax, shipping, total as total_sales
    from {{ source('ops', 'orders_sold') }}
    union all
    -- What a change added is within its order's amounts, so it comes off the order's day.
    select
        order_day, currency, 0, -charged_subtotal, -charged_discount, 0,
        -charged_tax, -charged_shipping, -charged
    from {{ ref('reporting_adjustments') }}
    -- Most changes are plain refunds, which added nothing.
    where charged <> 0 or charged_subtotal <> 0 or charged_discount <> 0
        or charged_tax <> 0 or charged_shipping <> 0
    union all
    select
        day, currency, 0, charged_subtotal, charged_discount, returns,
        charged_tax - refunded_tax, charged_shipping - refunded_shipping, charged - refunded
    from {{ ref('reporting_adjustments') }}
)

select
    {{ orders_pipeline.orders_shop() }} as shop,
    day,
    currency,
    cast(sum(orders) as bigint) as orders,
    sum(gross_sales) as gross_sales,
    sum(discounts) as discounts,
    sum(returns) as returns,
    sum(gross_sales - discounts - returns) as net_sales,
    sum(tax) as tax,
    sum(shipping) as shipping,
    sum(total_sales - (gross_sales - discounts - returns) - tax - shipping) as other,
    sum(total_sales) as total_sales
from entries
where {{ orders_pipeline.orders_day_is_published('day') }}
group by day, currency
