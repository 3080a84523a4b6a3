-- The booking rules: a sale counts on the day of its order, and each change on its own day.
-- reporting_daily_sales applies them to whole days. A team's staging model may leave an amount null.
{% set order_columns -%}
    order_id, order_day, status, currency, _buyer_id,
    subtotal, discount, tax, shipping, total, refunded
    {{ orders_pipeline.orders_read_details('orders') }}
{%- endset %}

-- An order's amounts include what was added to it on other days, so that comes off the order's day.
-- So does what was refunded on that same day.
with deductions as (
    select
        order_id,
        order_day,
        sum(case when day = order_day then 0 else charged_subtotal end) as gross_sales,
        sum(case when day = order_day then 0 else charged_discount end) as discounts,
        sum(case when day = order_day then returns else 0 end) as returns,
        sum(case when day = order_day then refunded_tax else charged_tax end) as tax,
        sum(case when day = order_day then refunded_shipping else charged_shipping end) as shipping,
        sum(case when day = order_day then refunded else charged end) as total_sales
    from {{ ref('reporting_adjustments') }}
    group by order_id, order_day
),

changes as (
    select
        order_id,
        order_day,
        day,
        sum(charged_subtotal) as gross_sales,
        sum(charged_discount) as discounts,
        sum(returns) as returns,
        sum(charged_tax - refunded_tax) as tax,
        sum(charged_shipping - refunded_shipping) as shipping,
        sum(charged - refunded) as total_sales
    from {{ ref('reporting_adjustments') }}
    where day <> order_day
    group by order_id, order_day, day
),

on_the_orders_day as (
    select
        orders.order_day as day,
        orders.order_id,
        orders.order_day,
        orders.currency,
        orders._buyer_id,
        case when {{ var('orders_is_purchase') }} then 1 else 0 end as orders,
        coalesce(orders.subtotal, 0) - coalesce(deductions.gross_sales, 0) as gross_sales,
        coalesce(orders.discount, 0) - coalesce(deductions.discounts, 0) as discounts,
        coalesce(deductions.returns, 0) as returns,
        coalesce(orders.tax, 0) - coalesce(deductions.tax, 0) as tax,
        coalesce(orders.shipping, 0) - coalesce(deductions.shipping, 0) as shipping,
        orders.total - coalesce(deductions.total_sales, 0) as total_sales
        {{ orders_pipeline.orders_details('orders', 'orders') }}
    from (select {{ order_columns }} from {{ source('marts', 'fct_orders') }}) as orders
    left join deductions on deductions.order_id = orders.order_id and deductions.order_day = orders.order_day
    where {{ var('orders_is_sale') }}
),

-- These count even if the order's own day is not published.
on_other_days as (
    select
        changes.day,
        orders.order_id,
        orders.order_day,
        orders.currency,
        orders._buyer_id,
        0 as orders,
        changes.gross_sales,
        changes.discounts,
        changes.returns,
        changes.tax,
        changes.shipping,
        changes.total_sales
        {{ orders_pipeline.orders_details('orders', 'orders') }}
    from ({{ orders_pipeline.orders_with_waiting('orders', order_columns) }}) as orders
    inner join changes on changes.order_id = orders.order_id and changes.order_day = orders.order_day
),

bookings as (
    select * from on_the_orders_day
    union all
    select * from on_other_days
)

select
    {{ orders_pipeline.orders_shop() }} as shop,
    day,
    order_id,
    currency,
    orders,
    gross_sales,
    discounts,
    returns,
    gross_sales - discounts - returns as net_sales,
    tax,
    shipping,
    total_sales - (gross_sales - discounts - returns) - tax - shipping as other,
    total_sales,
    order_day,
    {{ orders_pipeline.orders_customer_key() }} as customer_key
    {{ orders_pipeline.orders_details('orders', 'bookings') }}
from bookings
{{ orders_pipeline.orders_join_owner() }}
where {{ orders_pipeline.orders_day_is_published('day') }}
