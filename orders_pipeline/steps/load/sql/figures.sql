-- What the orders of some days add to each published day's figures: to `net`, which restates the
-- order's day, and to `total_sales`, which books each change on its own day.
with changes as (
    select order_day, adjustment_day, currency, charged, refunded
    from {marts}.fct_adjustments where order_day in {days} and {is_sale}
    union all
    select order_day, adjustment_day, currency, charged, refunded
    from {ops}.held_adjustments where order_day in {unpublished} and {is_sale}
        and order_id not in (
            select held.order_id from {ops}.held_orders as held join {unusable} as unusable
                on unusable.order_id = held.order_id and unusable._ingested_at >= held._last_fetched_at
        )
)

select order_day, currency, sum(orders), sum(net), sum(total_sales)
from (
    select
        order_day, currency, count(*) as orders, sum(total) - sum(refunded) as net,
        sum(total) as total_sales
    from {marts}.fct_orders where order_day in {republished} and {is_sale}
    group by order_day, currency
    union all
    select order_day, currency, 0, 0, -charged from changes
    union all
    select adjustment_day, currency, 0, 0, charged - refunded from changes
) as entries
where order_day in (select batch_day from {ops}.loads)
group by order_day, currency
