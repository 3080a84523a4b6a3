{{ config(severity='warn') }}

select _batch_id, status, count(*) as orders, min(order_id) as example_order
from {{ ref('int_orders_dedup') }}
where {{ in_this_run() }}
    and status not in ('pending', 'paid', 'shipped', 'delivered', 'cancelled', 'refunded', 'deleted')
group by _batch_id, status
