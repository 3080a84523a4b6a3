-- The sales of the `wanted` days in the facts, added up in the shape of ops.orders_sold.
select
    order_day, currency, count(case when {{ rules.IS_PURCHASE | sql }} then 1 end) as orders,
    sum(subtotal) as subtotal, sum(discount) as discount, sum(tax) as tax,
    sum(shipping) as shipping, sum(total) as total
from {{ marts }}.fct_orders
where {{ wanted }} and {{ rules.IS_SALE | sql }}
group by order_day, currency
