-- The sales of the `wanted` days in the facts, added up in the shape of ops.orders_sold.
select
    order_day, currency, count(case when {{ rules.IS_PURCHASE | sql }} then 1 end) as orders,
    {% for amount in ("subtotal", "discount", "tax", "shipping") | map("sql") %}
        coalesce(sum({{ amount }}), 0) as {{ amount }},
    {% endfor %}
    sum(total) as total
from {{ marts }}.fct_orders
where {{ wanted }} and {{ rules.IS_SALE | sql }}
group by order_day, currency
