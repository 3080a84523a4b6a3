select order_id
from {{ ref('fct_orders') }}
left join (
    select order_id, sum(amount) as amount from {{ ref('fct_order_lines') }} group by order_id
) using (order_id)
where subtotal <> coalesce(amount, 0)
