-- The name of each derived table that lacks a row of the `wanted` days.
{% set addresses = none %}
select distinct cast('first_orders' as varchar(32))
from ({% include "orders.sql" %}) as orders
left join {{ ops }}.first_orders as stored
    on stored._buyer_id = orders._buyer_id and stored._address_id = orders._address_id
where stored._buyer_id is null
    -- A load has since put a later order in the place of the lost one.
    or (orders.is_purchase and not stored.is_purchase)
    or (orders.is_purchase = stored.is_purchase and orders.order_date < stored.order_date)
union all
select distinct 'address_owners'
from ({% include "owners.sql" %}) as owners
left join {{ ops }}.address_owners as stored on stored._address_id = owners._address_id
where stored._address_id is null
union all
{% set sums = "order_day, currency, orders, subtotal, discount, tax, shipping, total" | sql %}
select distinct 'orders_sold'
from (
    select {{ sums }}, 1 as side from ({% include "orders_sold.sql" %}) as in_the_facts
    union all
    select {{ sums }}, -1 from {{ ops }}.orders_sold where {{ wanted }}
) as both_sides
group by {{ sums }}
having sum(side) <> 0
union all
select distinct 'products_sold'
from (
    select order_day, amount
    from (
        select order_day, amount, _status as status from {{ marts }}.fct_order_lines
        union all
        select order_day, subtotal, status from {{ marts }}.fct_orders where not _has_lines
    ) as sold
    where {{ rules.IS_SALE | sql }}
    union all
    select order_day, -amount from {{ ops }}.products_sold
) as both_sides
where {{ wanted }}
group by order_day
having sum(amount) <> 0
union all
select distinct 'adjusted_lines'
from (
    select order_day, returns from ({% include "adjustments.sql" %}) as adjustments
    union all
    select order_day, -returns from {{ ops }}.adjusted_lines where {{ wanted }}
) as both_sides
group by order_day
having sum(returns) <> 0
